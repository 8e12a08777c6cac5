"""Brings what earlier releases stored to the present format, in memory. No file is rewritten."""
