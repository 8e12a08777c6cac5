"""Writes rows of cells for the terminal, or as CSV, Markdown or LaTeX. Labels stay plain text."""

import csv
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from types import SimpleNamespace
from typing import Any

_GREEK = {  # Such as the strength in a label "EWC, λ=10". Unicode spells that letter "lamda".
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψω"
}
_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "*": "{*}"}
    | {"±": r"$\pm$", "†": r"$^\dagger$", "×": r"$\times$", "`": r"\textasciigrave{}"}
    | {'"': r"\texttt{\char34}"}
    | {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
    | {letter: f"$\\{_GREEK[letter.lower()].capitalize()}$" for letter in "ΓΔΘΛΞΠΣΦΨΩ"}
)
_LIGATURE = re.compile(r"([-',])(?=\1)")  # LaTeX would make a dash of "--".
_NUMBER = re.compile(r"[-+]?\d+(\.\d+)?")


def for_terminal(text: str) -> str:
    """Spells out line breaks and other control characters."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def for_latex(text: str) -> str:
    """Escapes what LaTeX would run, or print as something else."""
    return _LIGATURE.sub(r"\1{}", for_terminal(text).translate(_LATEX))


def for_markdown(text: str) -> str:
    """Escapes what Markdown would take for emphasis, code, mathematics, a link, a tag or a cell."""
    return re.sub(r"([\\`*\[\]<>|~$&]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", for_terminal(text))


def for_spreadsheet(text: str) -> str:
    """Puts an apostrophe before what a spreadsheet would run as a formula. -1 is only a number."""
    is_formula = text.lstrip(" ").startswith(tuple("=+-@\t\r\n")) and not _NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def csv_lines(rows: Iterable[Iterable[object]]) -> str:
    """Returns rows as CSV that is safe to open in a spreadsheet."""
    lines: list[str] = []
    # The writer quotes a carriage return only if its lines end with one.
    writer = csv.writer(SimpleNamespace(write=lines.append), lineterminator="\r\n")
    writer.writerows([for_spreadsheet(str(cell)) for cell in row] for row in rows)
    return "".join(line.removesuffix("\r\n") + "\n" for line in lines)


def markdown_lines(rows: Sequence[Sequence[Any]], cell: Callable[[Any], str] = for_markdown) -> str:
    """Returns a header and rows as a Markdown table, with all but the first column flush right."""
    header, *body = ([cell(text) for text in row] for row in rows)
    rule = ["---", *["---:"] * (len(header) - 1)]
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, rule, *body))


def latex_lines(rows: Sequence[Sequence[Any]], cell: Callable[[Any], str] = for_latex) -> str:
    """Returns the same as a LaTeX `tabular`, which needs the package booktabs."""
    header, *body = (" & ".join(map(cell, row)) + r" \\" for row in rows)
    begin = rf"\begin{{tabular}}{{l{'r' * (len(rows[0]) - 1)}}}"
    lines = [begin, r"\toprule", header, r"\midrule", *body, r"\bottomrule", r"\end{tabular}"]
    return "\n".join(lines) + "\n"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Returns rows as columns of text: the first flush left, the others flush right."""
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = [[row[0].ljust(first), *map(str.rjust, row[1:], widths)] for row in rows]
    return "\n".join("  ".join(line).rstrip() for line in lines)
