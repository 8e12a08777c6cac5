"""Turns raw inputs into the rows that methods learn from. Fitted on the first task, then frozen."""
