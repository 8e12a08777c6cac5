"""CSV, TSV and `.xlsx` files: from their rows to examples."""

import itertools
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pgma_tf.own import limits
from pgma_tf.own.readers.cells import Encoder, joined_text
from pgma_tf.own.readers.layout import Layout, expected_names, find_layout
from pgma_tf.own.readers.records import Records, Request
from pgma_tf.own.readers.sheet import Row, RowSource, Sheet, key
from pgma_tf.own.readers.workbook import Workbook

_TOTALS = ("total", "totals", "total:", "grand total", "sum")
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
    encoder = Encoder(layout.columns, request.decimal, request.learns, sheet.error)
    named = [k for k, name in enumerate(layout.header) if key(name) == "id"][:1]
    size = min(_BLOCK_CELLS // len(layout.header) + 1, _BLOCK_ROWS)
    rows, count = _checked_rows(sheet, layout), 0
    classes: dict[str, str] = {}
    while block := list(itertools.islice(rows, size)):
        lines, cells = zip(*block, strict=True)
        count += len(block)
        if request.labelled:
            limits.check_size(path, (max(sheet.lines, count), len(layout.inputs)))
        if layout.is_text:
            parts = ((line, [row[k] for k in layout.inputs]) for line, row in block)
            x = np.array([joined_text(part, line, sheet.error) for line, part in parts], object)
        else:
            x = encoder.encode(cells, lines, dict(enumerate(layout.inputs)))
        labels = [_label(sheet, layout, row) for row in block] if request.labelled else []
        y = np.array([classes.setdefault(label, label) for label in labels], dtype=object)
        limits.check_classes(len(classes))
        ids = np.array([row[named[0]].strip() for row in cells], object) if named else None
        yield Records(x, y, np.array(lines), encoder.columns, ids=ids)
    encoder.finish()


def _checked_rows(sheet: RowSource, layout: Layout) -> Iterator[Row]:
    """Lets pass only empty cells at the end, which spreadsheets add to rows and headers alike."""
    header, width = layout.header, len(layout.header)
    for line, cells in sheet.rows():
        if line < layout.first_line:
            continue
        if len(cells) != width:
            if any(cells[width:]) or any(header[len(cells) :]):
                advice = "Complete it." if len(cells) < width else "Quote cells with a separator."
                raise sheet.error(line, f"it has {len(cells)} cells, not {width}. {advice}")
            cells += [""] * (width - len(cells))
        if cells == header and not layout.columns.width:
            raise sheet.error(line, "it repeats the header. Remove it.")
        if layout.is_text and _swallows_rows(sheet, layout, cells):
            raise sheet.error(
                line,
                "a quoted cell begins here and runs over lines that look like rows of their own. "
                'Remove the stray quote, or quote the cell and write the quote inside it as "".',
            )
        yield line, cells
    word = key(next(filter(str.strip, cells)))
    if word in _TOTALS and not layout.is_text and _is_alone(sheet, word):
        raise sheet.error(line, "it looks like a row of totals. Remove it.")


def _is_alone(sheet: RowSource, word: str) -> bool:
    """Tells a word that ends a sheet from a label or a category, which would come again."""
    return sum(word in map(key, cells) for _, cells in sheet.sample) < 2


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


def _label(sheet: RowSource, layout: Layout, row: Row) -> str:
    assert layout.label is not None
    label = row[1][layout.label].strip()
    if label in ("", "nan", "NaN", "#N/A"):
        raise sheet.error(row[0], f"the label is {label or 'empty'}. Fill it or drop the row.")
    return unicodedata.normalize("NFC", label)
