"""Decides where a table's rows begin, and which of its columns are the label and the inputs."""

import collections
import dataclasses
import shlex
from functools import partial

from pgma_tf import console
from pgma_tf.errors import UserError
from pgma_tf.own.readers import image_lists, kinds
from pgma_tf.own.readers.choice import Candidates
from pgma_tf.own.readers.images import is_image
from pgma_tf.own.readers.records import Request
from pgma_tf.own.readers.sheet import Header, Row, RowSource, key, listed
from pgma_tf.storage.columns import Columns

_TITLE_ROWS = 200  # The most that may stand above a header.


@dataclasses.dataclass(frozen=True)
class SheetLayout:
    """Where things are in one table."""

    first_line: int  # Of the data.
    header: list[str]  # Positions from "1", if the file has none.
    label: int | None
    inputs: dict[int, int]  # By their positions in the model, which may have other, empty ones.
    form: str  # What they make: `kinds.TEXT`, `kinds.IMAGE`, or `kinds.NUMBER` for a table.
    columns: Columns
    coded: list[int]  # The positions of those that the user says hold categories.
    task: int | None


def label_name(request: Request) -> str:
    """Returns the label's column: the one asked for, or the one the model was taught with."""
    known = request.known_columns
    return request.label_column or (known and not known.width and known.label) or "label"


def expected_names(request: Request) -> set[str]:
    """Returns the names by which a header is recognised."""
    known = request.known_columns
    inputs = request.columns or (known.names if known and not known.width else ())
    usual = [] if label_name(request).isdecimal() else ["text"]
    names = {key(name) for name in (label_name(request), *(inputs or usual))}
    return {name for name in names if not name.isdecimal()}


def find_layout(sheet: RowSource, request: Request) -> SheetLayout:
    """Returns the layout, or says what the user must add to settle it."""
    known, start = request.known_columns, _header_row(sheet, request)
    width = collections.Counter(len(cells) for _, cells in sheet.sample).most_common(1)[0][0]
    has_header = start is not None
    if start is not None:
        (header_line, first), *rows = sheet.sample[start:]
        first_line = header_line + 1
        header = [cell.strip() for cell in first]
        rows = [row for row in rows if not repeats_header(row[1], header)]
    else:
        start = next(i for i, (_, cells) in enumerate(sheet.sample) if len(cells) == width)
        rows, header = sheet.sample[start:], [str(k + 1) for k in range(width)]
        first_line = rows[0][0] if start else 1
    names = Header(header, sheet.path, "Rename one, or give --label_column or --columns.")
    if has_header:
        label = min(names.find([label_name(request)], request.labelled), default=None)
    else:
        label = _unnamed_label(sheet, rows, request)
    if start:
        console.say(f"Taking {sheet.path} to have a title above row {sheet.sample[start][0]}.")
    if not rows:
        raise UserError(f"{sheet.path} has a header and no rows.")

    ignored = set(names.find(names.with_parts(request.ignore)))
    given = names.find(names.with_parts(request.categories))
    task = _task_column(names, request, label)
    others = [k for k in range(len(header)) if k not in (label, task) and k not in ignored]
    is_by_name = bool(known and not known.width and has_header and not request.columns)
    if request.columns:
        inputs = dict(enumerate(names.find(names.with_parts(request.columns))))
    elif known and is_by_name:
        inputs = columns_by_name(names, known)
    else:
        inputs = dict(enumerate(_by_position(len(header), others, label, known)))
    form = form_of(known, request.known_shape)
    if not known and label not in inputs.values():
        chosen, form = Candidates(
            header,
            {k: _column(rows, k) for k in inputs.values()},
            given,
            are_chosen=bool(request.columns),
            refuse=partial(refusal, sheet, request),
            root=sheet.path.parent,
            left_out=kinds.ROW_NAMES if request.task_is_input else kinds.NOT_INPUTS,
        ).choose(request.known_shape)
        names.find([header[k] for k in chosen])  # Refuses a name that two of them have.
        inputs = dict(enumerate(chosen))
    if label in inputs.values() or not inputs:
        raise UserError(f"{sheet.path} needs at least one column of inputs beside the label's.")
    takes_any_count = is_by_name or (form == kinds.TEXT and request.columns)
    if known and len(inputs) != len(known.names) and not takes_any_count:
        raise UserError(
            f"{sheet.path} has {len(inputs)} column(s) of inputs, but the model takes "
            f"{len(known.names)}. Choose them with --columns."
        )

    is_open = form == kinds.NUMBER and request.known_shape is None
    columns = dataclasses.replace(
        known or Columns((), empty=tuple(range(len(inputs) * is_open))),
        names=known.names if known and is_by_name else tuple(header[k] for k in inputs.values()),
        label=None if label is None else header[label],
        width=None if has_header else width,
    )
    coded = [i for i, k in inputs.items() if k in given]
    if known and form == kinds.NUMBER:
        _require_still_open(columns, [i for i, k in inputs.items() if k in ignored], coded)
        inputs = {i: k for i, k in inputs.items() if k not in ignored}
    if unused := [header[k] for k in sorted(set(others).difference(inputs.values())) if header[k]]:
        console.say(f"Not using column(s) {listed(unused)} of {sheet.path}.")
    return SheetLayout(first_line, header, label, inputs, form, columns, coded, task)


def form_of(known: Columns | None, shape: tuple[int, ...] | None) -> str:
    """Returns what the columns of a model's first table made."""
    if shape == ():
        return kinds.TEXT
    has_one_column = known is not None and len(known.names) == 1
    is_of_images = has_one_column and shape is not None and image_lists.takes_images(shape)
    return kinds.IMAGE if is_of_images else kinds.NUMBER


def columns_by_name(names: Header, known: Columns) -> dict[int, int]:
    """Returns the table's column for each of a model's. One that is still empty may be absent."""
    empty = set(known.empty)
    found = (names.find([name], required=i not in empty) for i, name in enumerate(known.names))
    return {i: places[0] for i, places in enumerate(found) if places}


def _require_still_open(columns: Columns, ignored: list[int], coded: list[int]) -> None:
    """Refuses to leave out a column, or to take it as categories, once a task has filled it."""
    changed = {*ignored, *set(coded).difference(dict(columns.categories))}
    if fixed := changed.difference(columns.empty):
        raise UserError(
            f"The model reads column '{columns.names[min(fixed)]}' as its first task had it. "
            "Leave it out of --ignore and --categories, or begin a new model."
        )


def _task_column(names: Header, request: Request, label: int | None) -> int | None:
    """Returns the column that gives the tasks, unless the user has another use for it."""
    if not request.task_column:
        return None
    asked = [*request.ignore, *request.columns, *request.categories]
    taken = {label, *names.find(names.with_parts(asked))}
    found = set(names.find([request.task_column], False))
    return min(found - taken, default=None)


def repeats_header(cells: list[str], header: list[str]) -> bool:
    """Tells whether a row is the header again, as where two exports have been joined."""
    if cells[0].strip().casefold() != header[0].casefold():  # Most rows end here, cheaply.
        return False
    return _names_in(cells) == _names_in(header)


def _names_in(cells: list[str]) -> str:
    return "\n".join(map(key, cells)).rstrip()


def refusal(sheet: RowSource, request: Request, name: str, problem: str) -> UserError:
    """Returns the error for a column that cannot be an input."""
    flag = shlex.quote(f"--ignore={','.join([*request.ignore, name])}")
    advice = f"Leave it out with {flag}, or choose the inputs with --columns."
    return UserError(f"{sheet.path}: column '{name}' {problem}. {advice}")


def _header_row(sheet: RowSource, request: Request) -> int | None:
    """Returns the header's place in the sample, if there is one."""
    if sheet.has_header:
        return 0
    known, names, first = request.known_columns, expected_names(request), sheet.sample[0][1]
    matches = [len(names.intersection(map(key, cells))) for _, cells in sheet.sample[:_TITLE_ROWS]]
    if max(matches):
        return matches.index(max(matches))
    if known and not known.width:  # Its names may all be numbers.
        return 0 if set(known.names) <= set(first) else None
    if request.known_shape and not request.labelled:  # It takes no text, and knows no names.
        has_inputs = any(kinds.is_number(cell.strip()) or is_image(cell.strip()) for cell in first)
        is_example = has_inputs or (known is not None and bool(known.categories))
        return 0 if _counts_up(first) or not is_example else None
    return None


def _counts_up(cells: list[str]) -> bool:
    """Recognises the header 0, 1, 2, ... that pandas gives unnamed columns."""
    return len(cells) > 2 and cells == [str(k) for k in range(len(cells))]


def _unnamed_label(sheet: RowSource, rows: list[Row], request: Request) -> int | None:
    """Returns the label's position in a table where no header was recognised."""
    known, first, width = request.known_columns, rows[0][1], len(rows[0][1])
    has_texts = any(kinds.kind_of(_column(rows, k)) != kinds.NUMBER for k in range(width))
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
    elif has_texts:  # Texts beside one column of few values, as in the public text data sets.
        few = [k for k in range(width) if 0 < len({*_column(rows, k)} - {""}) <= len(rows) / 2]
        if len(few) == 1 and _column(rows, few[0]).count(first[few[0]].strip()) > 1:
            label = few[0]
            console.say(f"{sheet.path} has no header. Taking column {label + 1} for the label.")
    if label is None:
        wanted = label_name(request) if request.labelled or not known else known.names[0]
        raise UserError(
            f"{sheet.path} has no column '{wanted}'. Its first row is {listed(first)}. Name the "
            "label's column with --label_column=NAME or, if there is no header, --label_column=N, "
            "counting from 1."
        )
    is_word = not kinds.is_number(first[label].strip())
    is_alone = len(rows) > 10 and _column(rows, label).count(first[label].strip()) == 1
    if request.labelled and (_counts_up(first) or (is_word and is_alone)):
        problem = "it looks like a header. Give --label_column a name, or remove the row."
        raise sheet.error(rows[0][0], problem)
    return label


def _by_position(
    width: int, others: list[int], label: int | None, known: Columns | None
) -> list[int]:
    """Returns the inputs where the model has no names, or this table has no header."""
    if known is None:
        return others
    if known.width == width and label is not None and known.label == str(label + 1):
        return [int(name) - 1 for name in known.names]
    if known.width == width + 1 and label is None and known.label:
        return [int(name) - 1 - (int(name) > int(known.label)) for name in known.names]
    return others


def _column(rows: list[Row], column: int) -> list[str]:
    return [cells[column].strip() for _, cells in rows if column < len(cells)]
