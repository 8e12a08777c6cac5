"""Writes a table as Markdown, LaTeX and CSV."""

import dataclasses
from pathlib import Path

from pgma_tf.reporting.formats import csv_lines, for_latex, latex_lines, markdown_lines
from pgma_tf.storage import write_report


@dataclasses.dataclass(frozen=True)
class Entry:
    """One cell. Its fields are the CSV's columns."""

    mean: float | None
    interval: float | None  # Half of the 95% interval.
    seeds: tuple[int, ...]
    published: float | None
    data_copy: str
    data_differs: bool
    command: str

    def text(self, decimals: int = 2) -> tuple[str, str]:
        """Returns our figure, and the published one in brackets."""
        ours = "none" if self.seeds else "not run"
        if self.mean is not None:
            ours = f"{self.mean:.{decimals}f}"
        if self.interval is not None:
            ours += f" ± {self.interval:.{decimals}f}"
        theirs = "" if self.published is None else f"({self.published:.{decimals}f})"
        return ours + "†" * self.data_differs, theirs


@dataclasses.dataclass(frozen=True)
class Table:
    """Named rows of cells."""

    title: str
    columns: list[str]
    rows: dict[str, list[Entry]]
    notes: list[str]
    decimals: int = 2

    def texts(self) -> list[list[tuple[str, str]]]:
        """Returns the header and the rows. Each cell is two parts, which may go on two lines."""
        header = [(f"{a}{comma}", b) for a, comma, b in (c.partition(",") for c in self.columns)]
        body = [
            [(name, ""), *(entry.text(self.decimals) for entry in entries)]
            for name, entries in self.rows.items()
        ]
        return [[("", ""), *((a, b.strip()) for a, b in header)], *body]

    def legend(self) -> str:
        """Explains the cells."""
        entries = [entry for row in self.rows.values() for entry in row]
        counts = sorted({len(entry.seeds) for entry in entries if entry.seeds}) or [0]
        seeds = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
        parts = [
            f"Our mean ± its 95% interval (seeds a cell: {seeds}; one seed gives no interval).",
        ]
        if any(entry.published is not None for entry in entries):
            parts.append("In brackets: as published by Hu et al. (2019).")
        if any(entry.data_differs for entry in entries):
            parts.append("† Our copy of the data differs from the paper's.")
        return " ".join(filter(None, parts + self.notes))


def write_table(table: Table, stem: Path) -> list[Path]:
    """Writes the table as Markdown, LaTeX and CSV, and returns the paths."""
    texts = {".md": markdown(table), ".tex": latex(table), ".csv": comma_separated(table)}
    for suffix, text in texts.items():
        write_report(stem.with_suffix(suffix), text)
    return [stem.with_suffix(suffix) for suffix in texts]


def markdown(table: Table) -> str:
    """Returns the table with its title and legend."""
    rows = [[" ".join(cell).strip() for cell in row] for row in table.texts()]
    return f"**{table.title}**\n\n{markdown_lines(rows)}\n{table.legend()}\n"


def latex(table: Table) -> str:
    """Returns a float to include in a document that uses booktabs and graphicx."""
    is_wide = len(table.columns) > 2

    def cell(parts: tuple[str, str]) -> str:
        top, bottom = map(for_latex, parts)
        if is_wide and bottom:
            return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{top}\\{bottom}\end{{tabular}}"
        return f"{top} {bottom}".strip()

    caption = for_latex(f"{table.title.partition(': ')[2]}. {table.legend()}")
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        r"\begin{table}[htbp]",
        r"\centering",
        rf"\caption{{{caption[:1].upper()}{caption[1:]}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        latex_lines(table.texts(), cell).rstrip() + "}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def comma_separated(table: Table) -> str:
    """Returns one line a cell, with the command that regenerates it."""

    def shown(value: object) -> object:
        if isinstance(value, tuple):
            return " ".join(map(str, value))
        return round(value, 4) if isinstance(value, float) else "" if value is None else value

    rows: list[list[object]] = [["row", "column", *(f.name for f in dataclasses.fields(Entry))]]
    for name, entries in table.rows.items():
        for column, entry in zip(table.columns, entries, strict=True):
            rows.append([name, column, *map(shown, dataclasses.astuple(entry))])
    return csv_lines(rows)
