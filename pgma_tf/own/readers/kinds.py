"""What a column of a table holds.

Files and DataFrames all come here, with their first rows spelt as text.
"""

import collections
import re
from collections.abc import Callable, Sequence

from pgma_tf import console
from pgma_tf.errors import UserError
from pgma_tf.own.checks import MISSING
from pgma_tf.own.readers import images
from pgma_tf.own.readers.sheet import key

NUMBER, CATEGORY, TEXT, DATE, MEASURE = "numbers", "categories", "free text", "dates", "measures"
IMAGE, FILE, IDENTIFIER = "paths of images", "names of files", "unique names"
VECTOR, OBJECT = "vectors printed as text", "lists, bytes or other objects"
BOOLEANS = {"false": 0.0, "true": 1.0}
# Columns that name rows and say nothing of them. pandas writes the last two.
ROW_NAMES = ("", "id", "index", "unnamed: 0", "index level 0")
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
# Unlike "example.com", these can only be files.
_DATA_FILE = re.compile(
    r".+\.(wav|mp[34]|flac|ogg|m4a|avi|mkv|webm|np[yz]|pth?|mat|h5|hdf5|pkl|bin|dcm|nii|gz|txt|pdf"
    r"|docx?|csv|json|svg|exr)",
    re.IGNORECASE,
)
# What Python, NumPy and PyTorch print between and around a vector's numbers.
_BETWEEN_NUMBERS = re.compile(r"[][\s,;|(){}]|np\.\w+|array|tensor|dtype=[\w.]+|\.\.\.|nan")
_OBJECT = re.compile(r"<\w+ object>")  # As `cells.spelt` writes one.
_NAME_HEADER = re.compile(r"(^| )(\w*name|id|uuid|key|file|\w*path|url|email)$")
_MOSTLY_UNIQUE = 0.9
_REFUSALS = {
    TEXT: "A model takes either text, or numbers and categories",
    DATE: "A model cannot use them as they are",
    MEASURE: "Write them as plain numbers, with no unit or thousands separator",
    IMAGE: "A model takes one column of images, and nothing beside it",
    FILE: "Only images are read from a list. Save other files' features with numpy.savez, or name "
    "the column 'text' to learn from the names themselves",
    VECTOR: "Keep them as arrays, in a DataFrame or a Parquet file, or give each number a column",
    OBJECT: "A cell may hold a number, a text, or a vector of numbers as long as the others",
}

Refuse = Callable[[str, str], UserError]  # Makes the error for a column's name and its problem.


def filled(cells: Sequence[str]) -> list[str]:
    """Returns the cells that have a value."""
    return [cell for cell in map(str.strip, cells) if cell.lower() not in MISSING]


def is_number(cell: str) -> bool:
    """Tells whether a cell is a plain number or a boolean."""
    return bool(_NUMBER.fullmatch(cell)) or cell.lower() in BOOLEANS


def kind_of(cells: Sequence[str]) -> str:
    """Returns what most of a column's cells are. An empty column counts as numbers."""
    values = filled(cells)
    if not values or _mostly(is_number, values):
        return CATEGORY if _are_codes(values) else NUMBER
    if _mostly(_DATE.fullmatch, values):
        return DATE
    distinct = len(set(values))
    is_varied = 2 * distinct > len(values)
    is_long, meant = _mostly(is_long_text, values), stands_for(values)
    if is_varied or distinct > _FEW_VALUES:
        if meant:
            return meant
        if _mostly(_MEASURE.fullmatch, values) and not _mostly(_FILE_NAME.fullmatch, values):
            return MEASURE
    if meant == OBJECT or (meant == VECTOR and is_long):
        return meant
    return TEXT if is_varied and (len(values) >= _MANY_ROWS or is_long) else CATEGORY


def stands_for(cells: Sequence[str]) -> str | None:
    """Returns the kind of strings that are no words, but stand for something else."""
    values = filled(cells)
    tests: dict[str, Callable[[str], object]] = {
        IMAGE: images.is_image,
        FILE: _DATA_FILE.fullmatch,
        VECTOR: _is_vector,
        OBJECT: _OBJECT.fullmatch,
    }
    return next((kind for kind, test in tests.items() if _mostly(test, values)), None)


def judge(name: str, cells: Sequence[str], refuse: Refuse, is_chosen: bool = False) -> str:
    """Returns NUMBER, CATEGORY or IDENTIFIER for a column of a table of numbers and categories.

    It refuses any other kind, and an identifier that the user has chosen as an input.
    """
    kind = kind_of(cells)
    if not is_chosen and is_identifier(name, cells, kind, is_beside_numbers=True):
        return IDENTIFIER
    if kind in _REFUSALS:
        raise refuse(name, problem(kind, cells))
    return kind


def problem(kind: str, cells: Sequence[str]) -> str:
    """Says why a model cannot take some cells."""
    return f"holds {kind}, such as {filled(cells)[0][:40]!r}. {_REFUSALS[kind]}"


def _mostly(test: Callable[[str], object], values: Sequence[str]) -> bool:
    return 2 * sum(bool(test(value)) for value in values) > len(values)


def _is_vector(value: str) -> bool:
    """Tells "[1, 2]" and "0.5 -3 7" from "1,200,000" and from the interval "(1, 2]"."""
    parts = _BETWEEN_NUMBERS.sub(" ", value).split()
    is_list = value.startswith("[") and value.endswith("]")
    is_several = len(parts) > 1 and not _MEASURE.fullmatch(value)
    return (is_list or is_several) and all(map(_NUMBER.fullmatch, parts))


def _are_codes(values: Sequence[str]) -> bool:
    """Recognises a short list such as 2, 3, 4 and 5more. A word that stands once is a slip."""
    counts = collections.Counter(values)
    words = [value for value in counts if not is_number(value)]
    is_short = len(counts) <= min(_FEW_VALUES, len(values) / 2)
    return is_short and bool(words) and all(counts[word] > 1 for word in words)


def is_identifier(name: str, cells: Sequence[str], kind: str, is_beside_numbers: bool) -> bool:
    """Tells whether a column only names its rows, and says so."""
    if kind in (IMAGE, FILE) or (kind == TEXT and _names_rows(name, cells, is_beside_numbers)):
        console.say(f"Column '{name}' holds {IDENTIFIER}, so it is an identifier.")
        return True
    return False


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


def is_long_text(value: str) -> bool:
    """Tells whether a value is more like a sentence than like a category."""
    return len(value) > 24 or len(value.split()) >= 3
