"""Metrics, `results.json`, and what is shown of a run: terminal, TensorBoard, figures, tables."""
