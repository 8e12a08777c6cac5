"""CSV and TSV files as people save them."""

import csv
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from pgma_tf import UserError, resolve
from pgma_tf.core import Model
from pgma_tf.own import frames, limits, readers
from pgma_tf.own.readers import Request
from pgma_tf.own.readers.labels import lookalikes, typed_labels
from pgma_tf.storage.columns import Columns

CLEAN = "größe,mass,label\n1.5,1200,007\n-2.25,3e-4,café crème\n0.5,7,007\n"
X = np.array([[1.5, 1200], [-2.25, 3e-4], [0.5, 7]])
Y = ["007", "café crème", "007"]
KNOWN = {"known_columns": Columns(("größe", "mass"), "label"), "known_shape": (2,)}


@pytest.fixture
def read(tmp_path):
    def read(content, name="data.csv", **request):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return readers.read(tmp_path / name, Request(**request))

    return read


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"')
    .replace("-2.25", '"-2,25"')
    .replace("0.5", '"0,5"'),
    "bom": CLEAN.encode("utf-8-sig"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n,,\n \n"),
    "title": "Samples, spring 2026\nBy the lab,,\n\n" + CLEAN,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "header case": CLEAN.replace("mass,label", " Mass ,LABEL"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "index column": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    "no last newline": CLEAN.rstrip(),
}


@pytest.mark.parametrize("known", [{}, KNOWN], ids=["first", "later"])
@pytest.mark.parametrize("form", SAVED)
def test_every_way_to_save_a_table_gives_the_same_examples(read, form, known):
    records = read(SAVED[form], **known)
    assert_array_equal(records.x, X)
    assert list(records.y) == Y


def test_gzip_and_a_named_encoding(read):
    assert_array_equal(read(gzip.compress(CLEAN.encode()), "data.csv.gz").x, X)
    records = read("text,label\n中国队赢了,体育\n".encode("gb18030"), encoding="gb18030")
    assert (records.x[0], records.y[0]) == ("中国队赢了", "体育")


def test_columns_are_matched_by_name(read):
    records = read("note,MASS,größe\nhello,7,0.5\n", labelled=False, **KNOWN)
    assert_array_equal(records.x, X[2:])
    with pytest.raises(UserError, match="no column 'mass'"):
        read("größe,weight,label\n1,2,a\n", **KNOWN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,label\n1,2,x\n\n1,inf,y\n", r"data.csv, row 4: column 'b' is 'inf'"),
        ("a,b,label\n1,2,x\n1,3,x\n1,1e99,y\n", r"row 4: column 'b' is '1e99'"),
        ("a,b,label\n1,2,x\n1,3,x\n1,oops,y\n", r"row 4: column 'b' is 'oops'"),
        ("a,b,label\n1,2%,x\n", r"column 'b' holds measures, such as '2%'.*--ignore=b"),
        ("a,b,label\n1,2,x\n1,2\n", "row 3: it has 2 cells, not 3"),
        ("a,b,label\n1,2,x\n1,2,3,x\n", "row 3: it has 4 cells, not 3"),
        ("a,b,label\n1,2,\n", "row 2: the label is empty"),
        ("a;label\n1,234;x\n12;y\n", r"row 2: the ',' in '1,234' may mark"),
        ("a;label\n1,5;x\n1.234;y\n", "row 3: '1.234' has a '.'"),
        ('text,label\n"open,x\nnext,y\n', "row 2: unexpected end of data"),
        ("text,label\nhello,x\n ,y\n", "row 3: the text is empty"),
        ("a,note,label\n1,a few words here,x\n", "'note' holds free text.*--ignore=note"),
        ("a,seen on,label\n1,2026-01-31,x\n", "'seen on' holds dates.*'--ignore=seen on'"),
        ("a,day,label\n1,31.01.2026 9:30,x\n", "'day' holds dates"),
        ("a,day,label\n1,3 Jan 2026,x\n", "'day' holds dates"),
        ("m,n,label\n1 kg,9cm,x\n2 kg,0cm,y\n", "column 'm' holds measures, such as '1 kg'"),
        ('text\tlabel\n"he said\ta\nnext\tb\nsize 5"\ta\nlast\tb\n', "row 2: a quoted cell"),
        ('text,label\n"he said,a\nnext,b\nsize 5",a\nlast,b\n', "row 2: a quoted cell"),
        ("label,a\nx,1\nx,2\nTotal,3\n", "row 4: it looks like a row of totals"),
        ("a,a,label\n1,2,x\n", "2 columns named 'a'"),
        ("a,b,kind\n1,2,x\n", "no column 'label'.*--label_column"),
        ("1,2,0\n3,4,1\n", "no column 'label'.*no header"),
        ("a,label\n", "a header and no rows"),
        ("label\nx\n", "at least one column of inputs"),
        ("", "no rows"),
        (bytes(range(256)) * 9, "not UTF-8 text"),
    ],
)
def test_a_fault_is_named(read, content, message):
    with pytest.raises(UserError, match=message):
        read(content)


def test_the_decimal_mark_can_be_named(read):
    assert read("a;label\n1,234;x\n", decimal=",").x[0, 0] == 1.234


def test_texts_with_no_header_as_in_dbpedia(read):
    rows = "".join(f'{i % 2 + 1},""," Text {i}, ""quoted"""\n' for i in range(8))
    records = read(rows)
    assert (records.x[3], records.y[3]) == ('Text 3, "quoted"', "2")
    known = {"known_columns": records.columns, "known_shape": ()}
    assert read('1,"A title"," Later"\n', **known).x.tolist() == ["Later"]
    for unlabelled in ('"A title"," Later"\n', "Later\n", "text\nLater\n"):
        assert read(unlabelled, labelled=False, **known).x.tolist() == ["Later"]


def test_numbers_with_no_header(read):
    records = read("a,1,2\nb,3,4\n", label_column="1")
    known = {"known_columns": records.columns, "known_shape": (2,)}
    assert read("5,6\n", labelled=False, **known).x.tolist() == [[5, 6]]
    assert read("c,5,6\n", **known).y.tolist() == ["c"]
    with pytest.raises(UserError, match="row 1: it looks like a header"):
        read("kind,words\n" + "a,some text\n" * 12, label_column="1")


def test_a_model_taught_from_arrays_takes_columns_in_order(read):
    for content in ("a,b\n5,6\n", "5,6\n", "b,label,a\n5,x,6\n"):
        assert read(content, labelled=False, known_shape=(2,)).x.tolist() == [[5, 6]]


def test_a_header_of_numbers_is_no_example(read):
    known = read("0,1,2,label\n7,8,9,x\n").columns
    for columns in (known, None):
        records = read("0,1,2\n4,5,6\n", labelled=False, known_columns=columns, known_shape=(3,))
        assert records.x.tolist() == [[4, 5, 6]]


def test_tab_separated_text_may_have_bare_quotes(read):
    records = read('label\ttext\na\t"Yes, he said\nb\t"No" was the answer\n')
    assert records.x.tolist() == ['"Yes, he said', '"No" was the answer']


@given(
    st.lists(st.text(st.sampled_from('ab ,;"|\t\né中'), min_size=1).filter(str.strip), min_size=1),
    st.sampled_from(",;\t|"),
)
def test_texts_survive_a_round_trip(tmp_path_factory, texts, separator):
    assume(
        not any("\t" in text and "\n" in text for text in texts)
    )  # As rows between stray quotes.
    path = tmp_path_factory.mktemp("table") / "data.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = [("text", "label"), *((f"w{text}", "x") for text in texts)]
        csv.writer(file, delimiter=separator).writerows(rows)
    assert readers.read(path, Request()).x.tolist() == [" ".join(f"w{t}".split()) for t in texts]


@pytest.mark.parametrize("limit", ["ROWS", "COLUMNS", "CLASSES", "BYTES"])
def test_limits(read, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    with pytest.raises(UserError, match="limit"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("cells", "classes", "expected"),
    [
        ("1 -2", [], [1, -2]),
        ("0.0 1.00 2.000000e+00", [0], [0, 1, 2]),
        ("0.0 1", ["0.0", "1.0"], ["0.0", "1.0"]),
        ("0.0 0", ["0", "0.0"], ["0.0", "0"]),
        ("True False", [0, 1], [1, 0]),
        ("True 1.5", [], ["True", "1.5"]),
        ("007 7", [], ["007", "7"]),
        ("1 2", ["cat"], ["1", "2"]),
        ("1 cat", [0], ["1", "cat"]),
    ],
)
def test_labels_become_ints_only_if_nothing_is_lost(read, cells, classes, expected):
    records = read("a,label\n" + "".join(f"1,{cell}\n" for cell in cells.split()))
    assert typed_labels(records, classes).tolist() == expected


def test_lookalike_labels():
    assert lookalikes(["Cat", 1, "cat", "1.0", "007", "7", "10"]) == [("Cat", "cat"), (1, "1.0")]


def test_booleans_categories_and_missing_cells(read):
    rows = "r1,True,,red,a\nr2,FALSE,NA,green,b\nr3,?,2,,a\n"
    first = read("id,wet,n,colour,label\n" + rows * 5)
    assert_array_equal(first.x, [[1, np.nan, 1], [0, np.nan, 0], [np.nan, 2, np.nan]] * 5)
    assert first.names["id"] == ["r1", "r2", "r3"] * 5
    later = "colour,n,wet,label\n" + "blue,1,0,c\nred,1,1,c\n" * 5
    known = {"known_columns": first.columns}
    assert read(later, known_shape=(3,), **known).columns.categories == (
        (2, ("green", "red", "blue")),
    )
    unlabelled = read(later, known_shape=(3,), labelled=False, **known)
    assert_array_equal(unlabelled.x[:, 2], [np.nan, 1] * 5)
    assert read("wet,cold,label\nTrue,False,x\n").x.tolist() == [[1, 0]]


def test_columns_can_be_left_out_or_taken_as_categories(read):
    content = "day,zip,n,label\n" + "2026-01-01,7,1,a\n2026-01-02,3,2,a\n" * 5
    records = read(content, ignore=("day",), categories=("zip",))
    assert records.x.tolist() == [[1, 1], [0, 2]] * 5 and records.columns.names == ("zip", "n")


def test_columns_between_spaces(read):
    records = read(" 0.50  0  1\n 5.02  1  2 \n10.04  2  3\n", "a.data", label_column="3")
    assert_array_equal(records.x, [[0.5, 0], [5.02, 1], [10.04, 2]])
    assert records.y.tolist() == ["1", "2", "3"]


@pytest.mark.parametrize("encoding", ["cp1252", "cp1250", "gb18030", "utf-16", "utf-16-le"])
def test_another_encoding_is_refused_by_its_line_until_it_is_named(read, encoding):
    content = ("u,label\n" + "1,a\n" * 5000 + "2,größer\n").encode(encoding)
    line = 1 if encoding.startswith("utf-16") else 5002
    with pytest.raises(UserError, match=f"row {line}: it is not UTF-8 text.*--encoding"):
        read(content)
    assert read(content, encoding=encoding).y[-1] == "größer"


def test_one_stray_byte_in_utf_8_is_refused_by_its_line(read):
    with pytest.raises(UserError, match="row 3: it is not UTF-8 text"):
        read("u,label\n1,café\n".encode() + b"4,caf\xe9\n")


def test_a_workbooks_sheet_is_found_or_asked_for(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "a.xlsx"
    book.active.append(["Read me"])
    for title in ("spring", "autumn"):
        sheet = book.create_sheet(title)
        for row in (["A title"], [], ["label", "a", "b"], [title, 1.5, None], [7, True, 2]):
            sheet.append(row)
    book.save(path)
    with pytest.raises(UserError, match=r"\['spring', 'autumn'\]. Choose one with --sheet"):
        readers.read(path, Request())
    records = readers.read(path, Request(sheet="autumn"))
    assert_array_equal(records.x, [[1.5, np.nan], [1, 2]])
    assert records.y.tolist() == ["autumn", "7"]


CELLS = {
    "number": st.floats(-1e6, 1e6).map(lambda value: round(value, 4)),
    "count": st.integers(-99, 99),
    "flag": st.booleans(),
    "colour": st.sampled_from(["red", "dark green", "bleu clair", "中"]),
}


@given(
    st.lists(
        st.fixed_dictionaries({name: st.none() | cell for name, cell in CELLS.items()}),
        min_size=1,
        max_size=30,
    ),
    st.sampled_from([("a", "b c"), (0, 7), (0.0, 1.0)]),
)
def test_a_csv_a_sheet_and_a_frame_give_the_same_task(tmp_path_factory, rows, classes):
    folder, frame = tmp_path_factory.mktemp("forms"), pd.DataFrame(rows, columns=[*CELLS])
    frame.loc[0, "number"] = 0.5  # Beside nothing but empty columns, a colour would be a text.
    frame["label"] = [classes[i % 2] for i in range(len(rows))]
    frame.insert(0, "id", range(len(rows)))
    frame.to_csv(folder / "a.csv", index=False)
    frame.to_excel(folder / "a.xlsx", index=False)
    task = frames.task_of(Model(resolve({})), frame, "label")
    x, y, columns = task.x, task.y.tolist(), task.columns
    assert_array_equal(x[:, :3], frame[["number", "count", "flag"]].astype("float64"))
    for name in ("a.csv", "a.xlsx"):
        records = readers.read(folder / name, Request())
        assert_array_equal(records.x, x)
        assert (typed_labels(records).tolist(), records.columns) == (y, columns)
