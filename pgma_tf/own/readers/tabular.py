"""CSV, TSV, `.xlsx` and Parquet files: from their rows to examples."""

import itertools
import sys
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pgma_tf import console
from pgma_tf.own import limits
from pgma_tf.own.readers import image_lists, kinds, parquet
from pgma_tf.own.readers.cells import Cells, Encoder, as_texts, joined_texts
from pgma_tf.own.readers.images import is_image
from pgma_tf.own.readers.labels import Twins
from pgma_tf.own.readers.layout import (
    SheetLayout,
    expected_names,
    find_layout,
    refusal,
    repeats_header,
)
from pgma_tf.own.readers.records import Records, Request
from pgma_tf.own.readers.sheet import RowSource, Sheet, has_values, key
from pgma_tf.own.readers.workbook import Workbook

_TOTALS = ("total", "totals", "total:", "grand total", "sum")
_ERRORS = {"#REF!", "#VALUE!", "#DIV/0!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!"}
_BLOCK_CELLS = 2**19
_BLOCK_ROWS = 2**14


class _Block(NamedTuple):
    """Some rows of a table."""

    positions: Sequence[int]  # From 0, as pandas counts the rows.
    lines: Sequence[int]  # As messages name them.
    cells: Mapping[int, Cells]  # By column.


def read(path: Path, request: Request) -> Iterator[Records]:
    """Yields a table's examples, some rows at a time."""
    sheet = _opened(path, request)
    layout = find_layout(sheet, request)
    blocks = _records(sheet, layout, request)
    yield from image_lists.read(blocks, path, request) if layout.form == kinds.IMAGE else blocks


def may_list_images(path: Path, request: Request) -> bool:
    """Tells whether a table's first rows name any image."""
    cells = (cell.strip() for _, row in _opened(path, request).sample for cell in row)
    return any(map(is_image, cells))


def _opened(path: Path, request: Request) -> RowSource:
    if path.suffix.lower() in parquet.SUFFIXES:
        return parquet.Parquet(path)
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        return Workbook(path, request.sheet, expected_names(request))
    return Sheet(path, request.encoding, expected_names(request))


def _records(sheet: RowSource, layout: SheetLayout, request: Request) -> Iterator[Records]:
    header, inputs = layout.header, list(layout.inputs.values())
    label = layout.label if request.labelled else None
    used = {*inputs, label} - {None}
    for line, k, problem in sheet.faults():
        if line >= layout.first_line and k in used:
            raise sheet.error(line, problem)
    refuse = partial(refusal, sheet, request)
    judge = partial(kinds.judge, refuse=refuse, is_chosen=bool(request.columns))
    decimal = request.decimal or ""
    encoder = Encoder(layout.columns, layout.coded, request.learns, judge, sheet.error, decimal)
    twins = Twins(inputs if request.learns and request.known_shape is None else ())
    naming = _naming_columns(layout)
    count, classes = 0, set[str]()
    expected = 0 if request.streamed else sheet.count_rows()
    for block in _blocks(sheet, layout, {*used, *naming.values(), layout.task}):
        count += len(block.lines)
        if not request.streamed:
            limits.check_size(sheet.path, (max(expected, count), len(inputs)), itemsize=8)
        _refuse_formula_errors(sheet, header, block, used)
        labels = [] if label is None else _labels(sheet, block, label, "label")
        if labels:
            twins.add(block.cells.__getitem__, labels)
            limits.check_classes(len(classes := classes.union(labels)))
        x = _inputs(sheet, layout, block, encoder)
        names: dict[str, Sequence[object]] = {"row": block.positions}
        for name, k in naming.items():
            names[name] = [cell.strip() for cell in as_texts(block.cells[k])]
        tasks = None
        if layout.task is not None:
            tasks = np.array(_labels(sheet, block, layout.task, "task"), object)
        yield Records(x, np.array(labels, object), encoder.columns, names=names, tasks=tasks)
    encoder.finish(sheet.separator)
    chosen = [k for k in inputs if request.columns or header[k] in request.categories]
    twins.check(header, header[label or 0], chosen, refuse)


def _naming_columns(layout: SheetLayout) -> dict[str, int]:
    """Returns the columns that `predict` copies, by the names that it gives them."""
    ids = [k for k, name in enumerate(layout.header) if key(name) == "id"]
    naming = {"id": ids[0]} if ids else {}
    return naming | ({"file": layout.inputs[0]} if layout.form == kinds.IMAGE else {})


def _inputs(sheet: RowSource, layout: SheetLayout, block: _Block, encoder: Encoder) -> np.ndarray:
    """Returns numbers, texts, or the files of images."""
    columns = {i: block.cells[k] for i, k in layout.inputs.items()}
    if layout.form == kinds.NUMBER:
        return encoder.encode(columns, block.lines)
    if layout.form == kinds.IMAGE:
        paths = as_texts(columns[0])
        return image_lists.located(paths, block.lines, sheet.path.parent, sheet.error)
    return joined_texts(columns.values(), block.lines, sheet.error)


def _refuse_formula_errors(
    sheet: RowSource, header: list[str], block: _Block, used: Collection[int | None]
) -> None:
    for k, cells in block.cells.items():
        if k in used and not isinstance(cells, np.ndarray):
            for error in _ERRORS.intersection(cells):
                problem = f"column '{header[k]}' is {error}. Mend the formula behind it."
                raise sheet.error(block.lines[cells.index(error)], problem)


def _blocks(sheet: RowSource, layout: SheetLayout, wanted: set[int | None]) -> Iterator[_Block]:
    """Yields the rows of examples, with at least the `wanted` columns."""
    size = min(_BLOCK_CELLS // len(layout.header) + 1, _BLOCK_ROWS)
    if isinstance(sheet, parquet.Parquet):
        for numbers, cells in sheet.blocks(size, wanted):
            yield _Block(range(numbers.start - 1, numbers.stop - 1), numbers, cells)
        return
    rows = _checked_rows(sheet, layout)
    while block := list(itertools.islice(rows, size)):
        positions, lines, by_row = zip(*block, strict=True)
        yield _Block(positions, lines, dict(enumerate(zip(*by_row, strict=False))))


def _checked_rows(sheet: RowSource, layout: SheetLayout) -> Iterator[tuple[int, int, list[str]]]:
    """Yields the position, line and cells of each example. Rows that are none keep their place.

    It lets pass only empty cells at the end, which spreadsheets add to rows and headers alike.
    """
    header, width = layout.header, len(layout.header)
    has_header, names = not layout.columns.width, set(header)
    repeated = []
    rows = (row for row in sheet.rows() if row[0] >= layout.first_line)
    for position, row in enumerate(rows):
        if not has_values(row):
            continue
        line, cells = row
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
        if layout.form != kinds.NUMBER and _swallows_rows(sheet, layout, cells):
            raise sheet.error(
                line,
                "a quoted cell begins here and runs over lines that look like rows of their own. "
                'Remove the stray quote, or quote the cell and write the quote inside it as "".',
            )
        yield position, line, cells
    if repeated:
        console.say(
            f"Skipping {len(repeated)} row(s) of {sheet.path} that repeat the header, the first "
            f"of them row {repeated[0]}."
        )
    word = key(next(filter(str.strip, cells)))
    is_total = word in _TOTALS and layout.form != kinds.TEXT
    if is_total and sum(word in map(key, row) for _, row in sheet.sample) < 2:  # Labels recur.
        raise sheet.error(line, "it looks like a row of totals. Remove it.")


def _swallows_rows(sheet: RowSource, layout: SheetLayout, cells: list[str]) -> bool:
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


def _labels(sheet: RowSource, block: _Block, column: int, what: str) -> list[str]:
    pairs = zip(block.lines, as_texts(block.cells[column]), strict=True)
    return [_label(sheet, line, cell, what) for line, cell in pairs]


def _label(sheet: RowSource, line: int, cell: str, what: str) -> str:
    if (label := cell.strip()) in ("", "nan", "NaN", "#N/A"):
        raise sheet.error(line, f"the {what} is {label or 'empty'}. Fill it or drop the row.")
    return sys.intern(unicodedata.normalize("NFC", label))
