"""What each column of a table holds, and so which columns a new model reads and how.

CSV files, workbooks and DataFrames all come here, with their first rows spelt as text.
"""

import collections
import math
import re
from collections.abc import Callable, Collection, Mapping, Sequence

from pgma_tf import console
from pgma_tf.errors import UserError
from pgma_tf.own.checks import MISSING
from pgma_tf.own.readers.sheet import key

NUMBER, CATEGORY, TEXT, DATE, MEASURE = "numbers", "categories", "free text", "dates", "measures"
BOOLEANS = {"false": 0.0, "true": 1.0}
ROW_NAMES = ("", "id", "index", "unnamed: 0")  # Columns that name rows and say nothing of them.
NOT_INPUTS = (*ROW_NAMES, "task")  # A model is never told the task.

_NUMBER = re.compile(r"[-+\u2212]?((\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?|inf)")
_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](\d\d){1,2}|\d{4}-\d\d"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DAY_IN_WORDS = rf"(\d\d?[- ]{_MONTH}|{_MONTH} \d\d?),?[- ]\d{{2,4}}"
_TIME = r"\d\d?:\d\d[-+:.\d]* ?(z|utc|am|pm)?"
_DATE = re.compile(rf"({_DAY}|{_DAY_IN_WORDS})([t ]{_TIME})?|{_TIME}", re.IGNORECASE)
# A number with a unit, a currency or thousands separators.
_MEASURE = re.compile(r"(\W{0,3}|[A-Z]{3} )\d[\d\s.,'\u2019]{0,30}[^\d\s]{0,8}\d?")
_FEW_VALUES = 10  # So few measures, such as "36 months" and "60 months", are categories.
_MANY_ROWS = 20
_FILE_NAME = re.compile(r"\S+\.[A-Za-z][A-Za-z0-9]{2,3}")
_NAME_HEADER = re.compile(r"(^| )(\w*name|id|uuid|key|file|\w*path|url|email)$")
_MOSTLY_UNIQUE = 0.9
_REFUSALS = {
    TEXT: "A model takes either text, or numbers and categories",
    DATE: "A model cannot use them as they are",
    MEASURE: "Write them as plain numbers, with no unit or thousands separator",
}


def filled(cells: Sequence[str]) -> list[str]:
    """Returns the cells that have a value."""
    return [cell for cell in map(str.strip, cells) if cell.lower() not in MISSING]


def is_number(cell: str) -> bool:
    """Tells whether a cell is a plain number or a boolean."""
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in BOOLEANS


def kind_of(cells: Sequence[str]) -> str:
    """Returns what most of a column's cells are. An empty column counts as numbers."""
    values = filled(cells)

    def mostly(test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(test(value)) for value in values) > len(values)

    if not values or mostly(is_number):
        return CATEGORY if _are_codes(values) else NUMBER
    if mostly(_DATE.fullmatch):
        return DATE
    distinct = len(set(values))
    is_varied = 2 * distinct > len(values)
    if (
        mostly(_MEASURE.fullmatch)
        and not mostly(_FILE_NAME.fullmatch)
        and (is_varied or distinct > _FEW_VALUES)
    ):
        return MEASURE
    return TEXT if is_varied and (len(values) >= _MANY_ROWS or mostly(_is_long)) else CATEGORY


def _are_codes(values: Sequence[str]) -> bool:
    """Recognises a short list such as 2, 3, 4 and 5more. A word that stands once is a slip."""
    counts = collections.Counter(values)
    words = [value for value in counts if not is_number(value)]
    is_short = len(counts) <= min(_FEW_VALUES, len(values) / 2)
    return is_short and bool(words) and all(counts[word] > 1 for word in words)


def _names_rows(name: str, cells: Sequence[str], is_beside_numbers: bool) -> bool:
    """Recognises a column of identifiers, such as file names.

    Beside numbers, any unique word is one, and so are unique names under a header that says so.
    Elsewhere those could be the text to learn from, so an identifier needs a digit or a suffix.
    """
    values = filled(cells)
    if len(values) < 2 or len(set(values)) < _MOSTLY_UNIQUE * len(values):
        return False
    if is_beside_numbers and _NAME_HEADER.search(key(name)):
        return True
    words = [value for value in values if value.isascii() and len(value.split()) == 1]
    if not is_beside_numbers:
        words = [word for word in words if re.search(r"\d", word) or _FILE_NAME.fullmatch(word)]
    return len(words) >= _MOSTLY_UNIQUE * len(values)


def choose_inputs(
    header: Sequence[str],
    samples: Mapping[int, Sequence[str]],
    given: Collection[int],
    shape: tuple[int, ...] | None,
    takes_all: bool,
    refuse: Callable[[str, str], UserError],
    left_out: Collection[str] = NOT_INPUTS,
) -> tuple[list[int], list[int] | None]:
    """Returns the columns to read, and the positions of those with categories; None for text.

    Args:
        header: The names of all columns.
        samples: The first cells of each column that may be an input.
        given: The columns that the user or the source says hold categories.
        shape: That of an example, if the model was taught from arrays.
        takes_all: The user has chosen these columns, so none is left out.
        refuse: Makes the error for a column's name and its problem.
        left_out: The names of columns that are inputs only if the user asks for them.
    """
    takes_all = takes_all or bool(shape and len(samples) == math.prod(shape))
    inputs = [k for k in samples if takes_all or k in given or key(header[k]) not in left_out]
    if shape:
        return inputs, []
    kinds = {k: CATEGORY if k in given else kind_of(samples[k]) for k in inputs}
    named = [k for k in inputs if key(header[k]) == "text" and k not in given]
    if named and (len(inputs) == 1 or not (takes_all or kinds[named[0]] == NUMBER)):
        return named, None
    if not takes_all:
        has_numbers = any(kinds[k] == NUMBER and filled(samples[k]) for k in inputs)
        for k in [k for k in inputs if kinds[k] == TEXT]:
            is_last = sum(bool(filled(samples[other])) for other in inputs) == 1
            if not is_last and _names_rows(header[k], samples[k], has_numbers):
                console.say(f"Column '{header[k]}' holds unique names, so it is an identifier.")
                inputs.remove(k)
                del kinds[k]
    if shape is not None:
        return [k for k in inputs if takes_all or kinds[k] != NUMBER] or inputs, None
    present = [k for k in inputs if filled(samples[k])]
    if len(present) == 1 and kinds[present[0]] == CATEGORY and present[0] not in given:
        values = filled(samples[present[0]])  # Alone, categories must be short and repeated.
        if 2 * len(set(values)) > len(values) or any(map(_is_long, values)):
            return present, None
    if TEXT in kinds.values() and {kinds[k] for k in present} <= {TEXT, CATEGORY}:
        return present, None
    for k in inputs:
        if kinds[k] in _REFUSALS:
            example = filled(samples[k])[0][:40]
            raise refuse(header[k], f"holds {kinds[k]}, such as {example!r}. {_REFUSALS[kinds[k]]}")
        if kinds[k] == CATEGORY and k not in given and _has_numbers_and_words(samples[k]):
            codes = ", ".join(sorted(set(filled(samples[k])))[:_FEW_VALUES])
            console.say(f"Reading column '{header[k]}' as categories: {codes}.")
    return inputs, [i for i, k in enumerate(inputs) if kinds[k] == CATEGORY]


def _has_numbers_and_words(cells: Sequence[str]) -> bool:
    return len(set(map(is_number, filled(cells)))) == 2


def _is_long(value: str) -> bool:
    return len(value) > 24 or len(value.split()) >= 3
