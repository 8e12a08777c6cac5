"""PGMA, our variant `plus`, and the baselines. docs/extending.md shows how to write a method."""
