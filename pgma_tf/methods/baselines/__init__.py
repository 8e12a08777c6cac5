"""The methods that PGMA is compared with, one a file."""
