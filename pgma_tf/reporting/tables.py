"""Writes a table as Markdown, LaTeX and CSV."""

import dataclasses
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from pgma_tf.reporting.formats import (
    csv_lines,
    for_latex,
    for_markdown,
    latex_lines,
    markdown_lines,
)


class Style(NamedTuple):
    """How a column's figures are printed."""

    decimals: int = 2
    best: Callable[[list[float]], float] | None = None  # `max` or `min`, to put one in bold.


class Text(NamedTuple):
    """A cell in print. Its two parts may go on two lines."""

    top: str
    bottom: str = ""
    is_bold: bool = False

    def __str__(self) -> str:
        """Returns the cell on one line."""
        return f"{self.top} {self.bottom}".strip()


@dataclasses.dataclass(frozen=True)
class Entry:
    """One cell. Its fields are the CSV's columns."""

    mean: float | None
    interval: float | None  # Half of the 95% interval, or the table's other spread.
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
    styles: Mapping[str, Style] = dataclasses.field(default_factory=dict)  # By column.
    spread: str = "interval"  # What follows a mean: one of `metrics.SPREADS`.

    def texts(self) -> list[tuple[Text, ...]]:
        """Returns the header and the rows."""
        columns = [[Text(name) for name in ("", *self.rows)]]
        for name, *entries in zip(self.columns, *self.rows.values(), strict=True):
            decimals, pick = self.styles.get(name, Style())
            means = [None if e.mean is None else round(e.mean, decimals) for e in entries]
            known = [mean for mean in means if mean is not None]
            best = [pick(known)] if pick and len(set(known)) > 1 else []
            top, comma, bottom = name.partition(",")
            cells = [Text(*e.text(decimals)) for e in entries]
            cells = [c._replace(is_bold=m in best) for c, m in zip(cells, means, strict=True)]
            columns.append([Text(top + comma, bottom.strip()), *cells])
        return list(zip(*columns, strict=True))

    def legend(self) -> str:
        """Explains the cells."""
        entries = [entry for row in self.rows.values() for entry in row]
        counts = sorted({len(entry.seeds) for entry in entries if entry.seeds}) or [0]
        seeds = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
        spread = "the standard deviation" if self.spread == "sd" else "its 95% interval"
        single = "; one seed gives no interval" * (1 in counts)
        parts = [f"Our mean ± {spread} (seeds a cell: {seeds}{single})."]
        if any(entry.published is not None for entry in entries):
            parts.append("In brackets: as published by Hu et al. (2019).")
        if any(entry.data_differs for entry in entries):
            parts.append("† The data or its features are not the paper's.")
        return " ".join(filter(None, parts + self.notes))


def table_files(table: Table, stem: Path) -> dict[Path, str]:
    """Returns the table as Markdown, LaTeX and CSV, by the path of each."""
    texts = {".md": markdown(table), ".tex": latex(table), ".csv": comma_separated(table)}
    return {stem.with_suffix(suffix): text for suffix, text in texts.items()}


def markdown(table: Table) -> str:
    """Returns the table with its title and legend."""

    def cell(text: Text) -> str:
        plain = for_markdown(str(text))
        return f"**{plain}**" if text.is_bold else plain

    title, legend = for_markdown(table.title), for_markdown(table.legend())
    return f"**{title}**\n\n{markdown_lines(table.texts(), cell)}\n{legend}\n"


def latex(table: Table) -> str:
    """Returns a float to include in a document that uses booktabs and graphicx."""
    is_wide = len(table.columns) > 2
    kind = "table*" if is_wide else "table"  # The first spans both columns of a page with two.

    def cell(text: Text) -> str:
        top, bottom = re.sub(r"^-(?=\d)", "$-$", for_latex(text.top)), for_latex(text.bottom)
        top = rf"\textbf{{{top}}}" if text.is_bold else top
        if is_wide and bottom:
            return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{top}\\{bottom}\end{{tabular}}"
        return f"{top} {bottom}".strip()

    caption = for_latex(f"{table.title.partition(': ')[2]}. {table.legend()}")
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        rf"\begin{{{kind}}}[tbp]",
        r"\centering",
        rf"\caption{{{caption[:1].upper()}{caption[1:]}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        latex_lines(table.texts(), cell).rstrip() + "}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def comma_separated(table: Table) -> str:
    """Returns one line a cell, with the command that regenerates it."""

    def shown(value: object) -> object:
        if isinstance(value, tuple):
            return " ".join(map(str, value))
        return round(value, 4) if isinstance(value, float) else "" if value is None else value

    names = [field.name.replace("interval", table.spread) for field in dataclasses.fields(Entry)]
    rows: list[list[object]] = [["row", "column", *names]]
    for name, entries in table.rows.items():
        for column, entry in zip(table.columns, entries, strict=True):
            rows.append([name, column, *map(shown, dataclasses.astuple(entry))])
    return csv_lines(rows)
