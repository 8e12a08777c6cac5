"""The benchmark's figures as tables."""

from collections.abc import Callable, Mapping
from typing import Any

_Rows = Mapping[str, tuple[str, Callable[[Any], str]]]  # By heading: a field, and how to show it.

_PEAK = {"Peak memory (GB)": ("peak_bytes", lambda value: f"{value / 1e9:.1f}")}
_RATE = {"Matmul rate (GFLOP/s)": ("matmul_rate", lambda value: f"{value / 1e9:.0f}")}
_STEP: _Rows = {
    "Parameters (millions)": ("parameters", lambda value: f"{value / 1e6:.1f}"),
    "Arithmetic (GFLOP)": ("operations", lambda value: f"{value / 1e9:.2f}"),
    **_RATE,
    "Step (ms)": ("step_seconds", lambda value: f"{1e3 * value:,.1f}"),
    "Step / limit": ("ratio_to_limit", "{:.2f}".format),
    "Prediction (rows/s)": ("predicted_rows_per_second", "{:,.0f}".format),
    **_PEAK,
}
_RUN: _Rows = {
    "Test accuracy (%)": ("test_accuracy", lambda value: f"{100 * value:.2f}"),
    "Whole run (s)": ("total_seconds", "{:.1f}".format),
    "Training (s)": ("train_seconds", "{:.1f}".format),
    "Arithmetic (TFLOP)": ("operations", lambda value: f"{value / 1e12:.2f}"),
    **_RATE,
    "Training / limit": ("ratio_to_limit", "{:.2f}".format),
    **_PEAK,
}
_FEATURES: _Rows = {
    "Features": ("width", "{:,}".format),
    "Examples a second": ("examples_per_second", "{:,.0f}".format),
    **_PEAK,
}
_SECONDS = "{:,.3f}".format
_OWN: _Rows = {
    "`learn` in Python (s)": ("learn_seconds", _SECONDS),
    "`predict` in Python (s)": ("predict_seconds", _SECONDS),
    "`pgma learn` (s)": ("learn_command_seconds", _SECONDS),
    "`pgma predict` (s)": ("predict_command_seconds", _SECONDS),
    "Export (s)": ("export_seconds", _SECONDS),
    "The export predicts (s)": ("exported_predict_seconds", _SECONDS),
    "Accuracy (%)": ("accuracy", lambda value: f"{100 * value:.1f}"),
}


def tables(figures: Mapping[str, Any], write: Callable[[list[list[str]]], str]) -> list[str]:
    """Returns the tables of steps, whole runs, extractors and own data, if they were measured."""
    parts = (
        ("One step with replay", _STEP, "steps"),
        ("A whole run", _RUN, "runs"),
        ("Extractor of", _FEATURES, "features"),
        ("Model, rows", _OWN, "own"),
    )
    return [
        write(_cells(title, rows, figures[key])) for title, rows, key in parts if figures.get(key)
    ]


def _cells(title: str, rows: _Rows, by_preset: Mapping[str, Any]) -> list[list[str]]:
    lines = [[title, *by_preset]]
    for heading, (field, show) in rows.items():
        values = (figures.get(field) for figures in by_preset.values())
        lines.append([heading, *("" if value is None else show(value) for value in values)])
    return lines
