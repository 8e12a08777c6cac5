"""Data sets as arrays, and their division into tasks."""
