"""Decides where a table's rows begin, and which of its columns are the label and the inputs."""

import collections
import dataclasses
import re
from collections.abc import Sequence

from pgma_tf import console
from pgma_tf.data.own.records import Columns, Request
from pgma_tf.data.own.sheet import Row, Sheet, key, places_of
from pgma_tf.errors import UserError

_ROW_NAMES = ("", "id", "index", "unnamed: 0")  # Columns that count rows and say nothing of them.
# Digits with signs, separators or a unit's symbol: meant as a number, even if it cannot be read.
_NUMBER_LIKE = re.compile(r"\W*\d[\d\W]*([eE][-+]?\d+)?")
MISSING = ("", "nan", "na", "n/a", "null", "none", "?", "-", "#n/a", "inf", "-inf")


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where things are in one table."""

    first_line: int  # Of the data.
    header: list[str]  # Positions from "1", if the file has none.
    label: int | None
    inputs: list[int]
    is_text: bool
    columns: Columns


def label_name(request: Request) -> str:
    """Returns the label's column: the one asked for, or the one the model was taught with."""
    known = request.known_columns
    return request.label_column or (known and not known.width and known.label) or "label"


def expected_names(request: Request) -> set[str]:
    """Returns the names by which a header is recognised."""
    known = request.known_columns
    inputs = request.columns or (known.names if known and not known.width else ())
    names = {key(name) for name in (label_name(request), *(inputs or ["text"]))}
    return {name for name in names if not name.isdecimal()}


def find_layout(sheet: Sheet, request: Request) -> Layout:
    """Returns the layout, or says what the user must add to settle it."""
    known, start = request.known_columns, _header_row(sheet, request)
    width = collections.Counter(len(cells) for _, cells in sheet.sample).most_common(1)[0][0]
    if start is not None:
        (_, header), *rows = sheet.sample[start:]
        header, has_header = [cell.strip() for cell in header], True
        label = _position(sheet, header, label_name(request), request.labelled)
    else:
        start = next(i for i, (_, cells) in enumerate(sheet.sample) if len(cells) == width)
        rows, header, has_header = sheet.sample[start:], [str(k + 1) for k in range(width)], False
        label = _unnamed_label(sheet, rows, request)
    if start:
        console.say(f"Taking {sheet.path} to have a title above row {sheet.sample[start][0]}.")
    if not rows:
        raise UserError(f"{sheet.path} has a header and no rows.")

    if request.columns:
        inputs = [_required(sheet, header, name) for name in request.columns]
    elif known and (known.width or not has_header):
        inputs = _by_position(sheet, header, label, known)
    elif known:
        inputs = [_required(sheet, header, name) for name in known.names]
    else:
        inputs = _choose_inputs(sheet, header, rows, label, has_header)
    if label in inputs or not inputs:
        raise UserError(f"{sheet.path} needs at least one column of inputs beside the label's.")
    if unused := [name for k, name in enumerate(header) if k not in (*inputs, label) and name]:
        console.say(f"Not using column(s) {_listed(unused)} of {sheet.path}.")

    if request.known_shape is None:
        is_text = any(_is_text(rows, k) for k in inputs)
    else:
        is_text = request.known_shape == ()
    columns = Columns(
        tuple(header[k] for k in inputs),
        None if label is None else header[label],
        None if has_header else width,
    )
    return Layout(rows[0][0], header, label, inputs, is_text, columns)


def _header_row(sheet: Sheet, request: Request) -> int | None:
    """Returns the header's place in the sample, if there is one."""
    known, names, first = request.known_columns, expected_names(request), sheet.sample[0][1]
    matches = [len(names.intersection(map(key, cells))) for _, cells in sheet.sample]
    if max(matches):
        return matches.index(max(matches))
    if known and not known.width:  # Its names may all be numbers.
        return 0 if set(known.names) <= set(first) else None
    if request.known_shape and not request.labelled:  # It takes numbers, and knows no names.
        has_numbers = any(map(_NUMBER_LIKE.fullmatch, first))
        return 0 if _counts_up(first) or not has_numbers else None
    return None


def _counts_up(cells: list[str]) -> bool:
    """Recognises the header 0, 1, 2, ... that pandas gives unnamed columns."""
    return len(cells) > 2 and cells == [str(k) for k in range(len(cells))]


def _position(sheet: Sheet, header: list[str], name: str, required: bool) -> int | None:
    places = places_of(name, header)
    if len(places) > 1:
        raise UserError(f"{sheet.path} has {len(places)} columns named '{name}'. Rename some.")
    if required and not places:
        raise UserError(
            f"{sheet.path} has no column '{name}'. It has {_listed(header)}. Rename one, or give "
            "--label_column or --columns."
        )
    return places[0] if places else None


def _required(sheet: Sheet, header: list[str], name: str) -> int:
    place = _position(sheet, header, name, required=True)
    assert place is not None
    return place


def _unnamed_label(sheet: Sheet, rows: list[Row], request: Request) -> int | None:
    """Returns the label's position in a table where no header was recognised."""
    known, first, width = request.known_columns, rows[0][1], len(rows[0][1])
    texts = [k for k in range(width) if _is_text(rows, k)]
    label = None
    if request.label_column and request.label_column.isdecimal():
        label = int(request.label_column) - 1
        if not 0 <= label < width:
            raise UserError(f"{sheet.path} has columns 1 to {width}, and no column {label + 1}.")
    elif request.label_column or (known and not known.width):
        pass
    elif known and known.label and width == known.width:
        label = int(known.label) - 1
    elif not request.labelled:
        return None
    elif texts:  # Texts beside one column of few values, as in the public text data sets.
        few = [k for k in range(width) if 0 < len(set(_filled(rows, k))) <= len(rows) / 2]
        if len(few) == 1 and _filled(rows, few[0]).count(first[few[0]].strip()) > 1:
            label = few[0]
            console.say(f"{sheet.path} has no header. Taking column {label + 1} for the label.")
    if label is None:
        wanted = label_name(request) if request.labelled or not known else known.names[0]
        raise UserError(
            f"{sheet.path} has no column '{wanted}'. Its first row is {_listed(first)}. Name the "
            "label's column with --label_column=NAME or, if there is no header, --label_column=N, "
            "counting from 1."
        )
    is_word = not _NUMBER_LIKE.fullmatch(first[label].strip())
    is_alone = len(rows) > 10 and _filled(rows, label).count(first[label].strip()) == 1
    if request.labelled and (_counts_up(first) or (is_word and is_alone)):
        problem = "it looks like a header. Give --label_column a name, or remove the row."
        raise sheet.error(rows[0][0], problem)
    return label


def _by_position(sheet: Sheet, header: list[str], label: int | None, known: Columns) -> list[int]:
    """Returns the inputs where the model's first table or this one has no header."""
    if known.width == len(header) and label is not None and known.label == str(label + 1):
        return [int(name) - 1 for name in known.names]
    if known.width == len(header) + 1 and label is None and known.label:
        return [int(name) - 1 - (int(name) > int(known.label)) for name in known.names]
    inputs = [k for k in range(len(header)) if k != label]
    if len(inputs) != len(known.names):
        raise UserError(
            f"{sheet.path} has {len(inputs)} column(s) of inputs, but the model takes "
            f"{len(known.names)}. Choose them with --columns."
        )
    return inputs


def _choose_inputs(
    sheet: Sheet, header: list[str], rows: list[Row], label: int | None, has_header: bool
) -> list[int]:
    """Returns every other column, if they are all numbers or all texts."""
    inputs = [k for k, name in enumerate(header) if k != label and key(name) not in _ROW_NAMES]
    if has_header:
        repeated = collections.Counter(header[k] for k in inputs).most_common(1)
        for name, _ in repeated:
            _required(sheet, header, name)
    texts = [k for k in inputs if _is_text(rows, k)]
    if not texts:
        return inputs
    if named := [k for k in texts if key(header[k]) == "text"]:
        return named
    if numbers := [k for k in inputs if k not in texts and _filled(rows, k)]:
        line, cells = next(row for row in rows if _filled([row], texts[0]))
        raise sheet.error(
            line,
            f"column '{header[texts[0]]}' holds text, {cells[texts[0]][:40]!r}, but column "
            f"'{header[numbers[0]]}' holds numbers. A model takes one kind: choose with "
            "--columns=NAME,NAME, or turn categories into columns of 0 and 1.",
        )
    return texts


def _filled(rows: list[Row], column: int) -> list[str]:
    cells = (cells[column].strip() for _, cells in rows if column < len(cells))
    return [cell for cell in cells if cell]


def _is_text(rows: list[Row], column: int) -> bool:
    cells = [cell for cell in _filled(rows, column) if cell.lower() not in MISSING]
    return 2 * sum(not _NUMBER_LIKE.fullmatch(cell) for cell in cells) > len(cells)


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:8]) + ", ..." * (len(names) > 8)
