"""CSV, TSV and `.xlsx` files: from their rows to examples."""

import itertools
import sys
import unicodedata
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf import console
from pgma_tf.own import limits
from pgma_tf.own.readers.cells import Encoder, joined_text
from pgma_tf.own.readers.labels import Twins
from pgma_tf.own.readers.layout import Layout, expected_names, find_layout, refusal, repeats_header
from pgma_tf.own.readers.records import Records, Request
from pgma_tf.own.readers.sheet import Row, RowSource, Sheet, key
from pgma_tf.own.readers.workbook import Workbook

_TOTALS = ("total", "totals", "total:", "grand total", "sum")
_ERRORS = {"#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
_BLOCK_CELLS = 2**19
_BLOCK_ROWS = 2**14


def read(path: Path, request: Request) -> Iterator[Records]:
    """Yields a table's examples, some rows at a time."""
    names, sheet = expected_names(request), RowSource()
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        sheet = Workbook(path, request.sheet, names)
    else:
        sheet = Sheet(path, request.encoding, names)
    layout = find_layout(sheet, request)
    header, inputs, label = layout.header, layout.inputs, layout.label
    for line, k, problem in sheet.faults():
        if line >= layout.first_line and (k in inputs or (k == label and request.labelled)):
            raise sheet.error(line, problem)
    fail, decimal = sheet.error, request.decimal or ""
    encoder = Encoder(layout.columns, layout.coded or (), request.learns, fail, decimal)
    twins = Twins(inputs if request.learns and request.known_shape is None else ())
    named = [k for k, name in enumerate(header) if key(name) == "id"]
    size = min(_BLOCK_CELLS // len(header) + 1, _BLOCK_ROWS)
    rows, count, classes = _checked_rows(sheet, layout), 0, set[str]()
    while block := list(itertools.islice(rows, size)):
        lines, by_row = zip(*block, strict=True)
        cells, count, labels = list(zip(*by_row, strict=False)), count + len(block), []
        for k in (*inputs, *([label] if request.labelled and label is not None else [])):
            for error in _ERRORS.intersection(cells[k]):
                problem = f"column '{header[k]}' is {error}. Mend the formula behind it."
                raise fail(lines[cells[k].index(error)], problem)
        if request.labelled and label is not None:
            limits.check_size(path, (max(sheet.lines, count), len(inputs)), itemsize=8)
            labels = [_label(sheet, *pair) for pair in zip(lines, cells[label], strict=True)]
            twins.add(cells.__getitem__, labels)
            limits.check_classes(len(classes := classes.union(labels)))
        if layout.coded is None:
            parts = ((line, [row[k] for k in inputs]) for line, row in block)
            x = np.array([joined_text(part, line, fail) for line, part in parts], object)
        else:
            x = encoder.encode({i: cells[k] for i, k in enumerate(inputs)}, lines)
        ids: Any = {"id": [cell.strip() for cell in cells[named[0]]]} if named else {}
        tasks = None
        if layout.task is not None:
            pairs = zip(lines, cells[layout.task], strict=True)
            tasks = np.array([_label(sheet, line, cell, "task") for line, cell in pairs], object)
        yield Records(x, np.array(labels, object), encoder.columns, names=ids, tasks=tasks)
    encoder.finish(sheet.separator)
    chosen = [k for k in inputs if request.columns or header[k] in request.categories]
    twins.check(header, header[label or 0], chosen, partial(refusal, sheet, request))


def _checked_rows(sheet: RowSource, layout: Layout) -> Iterator[Row]:
    """Lets pass only empty cells at the end, which spreadsheets add to rows and headers alike."""
    header, width = layout.header, len(layout.header)
    has_header, names = not layout.columns.width, set(header)
    repeated = []
    for line, cells in sheet.rows():
        if line < layout.first_line:
            continue
        if len(cells) != width:
            if any(cells[width:]) or any(header[len(cells) :]):
                advice = "Complete it." if len(cells) < width else "Quote cells with a separator."
                raise sheet.error(line, f"it has {len(cells)} cells, not {width}. {advice}")
            cells += [""] * (width - len(cells))
        if has_header and repeats_header(cells, header):
            repeated.append(line)
            continue
        if has_header and cells[0] in names and set(cells) == names:
            raise sheet.error(line, "it is the header in another order. Give all rows one order.")
        if layout.coded is None and _swallows_rows(sheet, layout, cells):
            raise sheet.error(
                line,
                "a quoted cell begins here and runs over lines that look like rows of their own. "
                'Remove the stray quote, or quote the cell and write the quote inside it as "".',
            )
        yield line, cells
    if repeated:
        console.say(
            f"Skipping {len(repeated)} row(s) of {sheet.path} that repeat the header, the first "
            f"of them row {repeated[0]}."
        )
    is_total = (word := key(next(filter(str.strip, cells)))) in _TOTALS and layout.coded is not None
    if is_total and sum(word in map(key, row) for _, row in sheet.sample) < 2:  # Labels recur.
        raise sheet.error(line, "it looks like a row of totals. Remove it.")


def _swallows_rows(sheet: RowSource, layout: Layout, cells: list[str]) -> bool:
    """Recognises two stray quotes that happen to pair up, by the whole rows between them."""
    if not sheet.separator or not any("\n" in cell for cell in cells):
        return False
    rows = [line.split(sheet.separator) for line in sheet.separator.join(cells).splitlines()]
    if any(len(row) != len(cells) or not all(map(str.strip, row)) for row in rows) or not cells[1:]:
        return False
    if sheet.separator == "\t" or layout.label is None:
        return sheet.separator == "\t"
    labels = {row[layout.label] for _, row in sheet.sample if len(row) == len(cells)}
    return all(row[layout.label] in labels for row in rows)


def _label(sheet: RowSource, line: int, cell: str, what: str = "label") -> str:
    if (label := cell.strip()) in ("", "nan", "NaN", "#N/A"):
        raise sheet.error(line, f"the {what} is {label or 'empty'}. Fill it or drop the row.")
    return sys.intern(unicodedata.normalize("NFC", label))
