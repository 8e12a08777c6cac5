"""The task loop that every method shares, with its optimizer and its randomness."""
