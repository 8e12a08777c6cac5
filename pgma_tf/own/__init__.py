"""What serves users' own files and arrays: readers, checks, and the learn and predict commands."""
