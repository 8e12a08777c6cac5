"""A mixture of low-rank Student-t clusters (after Tipping and Bishop, 1999). It is not PGMA.

`method.py` is the `Method`, and `model.py` adds a task to what it keeps. docs/mixture.md has the
recipe and its reasons.
"""
