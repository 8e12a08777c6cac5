"""PGMA with our changes to replay. `method.py` is the `Method`; docs/plus.md has the reasons."""
