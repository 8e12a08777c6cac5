"""Writes a table as Markdown, LaTeX and CSV."""

import dataclasses
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from pgma_tf.reporting.formats import (
    csv_lines,
    for_latex,
    for_markdown,
    for_terminal,
    latex_lines,
    markdown_lines,
)


class Style(NamedTuple):
    """How a column's figures are printed."""

    decimals: int = 2
    best: Callable[[list[float]], float] | None = None  # `max` or `min`, to put one in bold.
    shows_zero_spread: bool = True  # A size is the same for every seed, and needs no "± 0".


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

    def text(self, style: Style) -> tuple[str, str]:
        """Returns our figure, and the published one in brackets."""
        form = f".{style.decimals}f" if style.decimals else ",.0f"
        ours = "none" if self.seeds else "not run"
        if self.mean is not None:
            ours = f"{self.mean:{form}}"
        if self.interval is not None and (self.interval or style.shows_zero_spread):
            ours += f" ± {self.interval:{form}}"
        theirs = "" if self.published is None else f"({self.published:{form}})"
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
    bounds: Collection[str] = ()  # Rows that do not compete, and so are never the best.
    advice: Sequence[str] = ()  # For whoever made the table, and not for a paper's caption.

    def texts(self) -> list[tuple[Text, ...]]:
        """Returns the header and the rows."""
        columns = [[Text(name) for name in ("", *self.rows)]]
        for name, *entries in zip(self.columns, *self.rows.values(), strict=True):
            style = self.styles.get(name, Style())
            top, comma, bottom = name.partition(",")
            printed = [entry.text(style) for entry in entries]
            pairs = zip(printed, self._are_best(entries, style), strict=True)
            cells = [Text(ours, theirs, is_best) for (ours, theirs), is_best in pairs]
            columns.append([Text(top + comma, bottom.strip()), *cells])
        return list(zip(*columns, strict=True))

    def _are_best(self, column: Sequence[Entry], style: Style) -> list[bool]:
        """Tells which of a column's figures are the best in print. If all are equal, none is."""
        means = [
            None if entry.mean is None or row in self.bounds else round(entry.mean, style.decimals)
            for row, entry in zip(self.rows, column, strict=True)
        ]
        known = [mean for mean in means if mean is not None]
        best = [style.best(known)] if style.best and len(set(known)) > 1 else []
        return [mean in best for mean in means]

    def legend(self) -> str:
        """Explains the cells."""
        entries = [entry for row in self.rows.values() for entry in row]
        counts = sorted({len(entry.seeds) for entry in entries if entry.seeds}) or [0]
        seeds = f"{counts[0]} to {counts[-1]}" if len(counts) > 1 else str(counts[0])
        spread = "the standard deviation" if self.spread == "sd" else "its 95% interval"
        single = "; one seed gives no interval" * (1 in counts)
        parts = [f"Our mean ± {spread} (seeds a cell: {seeds}{single})."]
        if any(text.is_bold for row in self.texts() for text in row):
            parts.append("The best is in bold.")
        if any(entry.published is not None for entry in entries):
            parts.append("In brackets: as published by Hu et al. (2019).")
        if any(entry.data_differs for entry in entries):
            parts.append("† The data or its features are not the paper's.")
        return " ".join(filter(None, parts + self.notes))


def table_files(table: Table, stem: Path) -> dict[Path, str]:
    """Returns the table as Markdown, LaTeX and CSV, by the path of each."""
    label = f"{stem.absolute().parent.name}-{stem.name}"  # Two folders' tables may share a paper.
    texts = {".md": markdown(table), ".tex": latex(table, label), ".csv": comma_separated(table)}
    return {stem.with_suffix(suffix): text for suffix, text in texts.items()}


def markdown(table: Table) -> str:
    """Returns the table with its title and legend."""

    def cell(text: Text) -> str:
        plain = for_markdown(str(text))
        return f"**{plain}**" if text.is_bold else plain

    title, legend = for_markdown(table.title), for_markdown(table.legend())
    advice = "".join(f"\n{for_markdown(line)}\n" for line in table.advice)
    return f"**{title}**\n\n{markdown_lines(table.texts(), cell)}\n{legend}\n{advice}"


def latex(table: Table, label: str = "results") -> str:
    """Returns a float to include in a document that uses booktabs and graphicx."""
    is_wide = len(table.columns) > 2
    kind = "table*" if is_wide else "table"  # The first spans both columns of a page with two.

    def cell(text: Text) -> str:
        top, bottom = re.sub(r"^-(?=\d)", "$-$", for_latex(text.top)), for_latex(text.bottom)
        top = rf"\textbf{{{top}}}" if text.is_bold else top
        if is_wide and bottom:
            return rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{top}\\{bottom}\end{{tabular}}"
        return f"{top} {bottom}".strip()

    # LaTeX gives its own number.
    title = re.sub(r"^(?:Table|Appendix) \w+: (.)", lambda match: match[1].upper(), table.title)
    caption = for_latex(f"{title}. {table.legend()}")
    key = "-".join(re.findall(r"[A-Za-z0-9]+", label))
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        *(f"% {for_terminal(line)}" for line in table.advice),
        rf"\begin{{{kind}}}[tbp]",
        r"\centering",
        rf"\caption{{{caption}}}",
        rf"\label{{tab:{key}}}",
        r"\smallskip",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        latex_lines(table.texts(), cell).rstrip() + "}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines) + "\n"


def comma_separated(table: Table) -> str:
    """Returns one line a cell, with the command that regenerates it."""

    def shown(value: object, decimals: int) -> object:
        if value is None:
            return ""
        if isinstance(value, tuple):
            return " ".join(map(str, value))
        return round(value, decimals) if isinstance(value, float) else value

    names = [field.name.replace("interval", table.spread) for field in dataclasses.fields(Entry)]
    rows: list[list[object]] = [["row", "column", *names]]
    for name, entries in table.rows.items():
        for column, entry in zip(table.columns, entries, strict=True):
            decimals = max(4, table.styles.get(column, Style()).decimals + 1)
            rows.append([name, column, *(shown(v, decimals) for v in dataclasses.astuple(entry))])
    return csv_lines(rows)
