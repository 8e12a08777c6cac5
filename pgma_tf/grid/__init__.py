"""Many runs at once: the paper's grid and its tables, and searches over settings."""
