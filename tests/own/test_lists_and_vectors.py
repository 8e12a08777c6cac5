"""Lists of images, columns of vectors, Parquet and other binary files, and `predict`'s rows."""

import json
import pickle
import tracemalloc
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import scipy.io
import tensorflow as tf
from helpers import blobs
from numpy.testing import assert_array_equal
from PIL import Image

from pgma_tf import Learner, UserError, cli, get_config
from pgma_tf.features.base import Extractor
from pgma_tf.own import frames, limits, readers
from pgma_tf.own.readers import Request, images, tabular

NCM = "--config.method=ncm"
X, Y = blobs([0, 1, 2], rows=20)
KINDS = np.array(["cat", "dog", "owl"])[Y]
PIXELS = np.random.default_rng(0).integers(0, 40, (60, 6, 8, 1), np.uint8)
PIXELS[np.arange(60), 2 * Y] = 255
PATHS = [f"my pictures/{i}.png" for i in range(60)]


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def listed():
    """A list whose paths start from the folder `set`."""
    Path("set/my pictures").mkdir(parents=True)
    for path, pixels in zip(PATHS, PIXELS, strict=True):
        Image.fromarray(pixels[..., 0]).save(Path("set", path))
    return pd.DataFrame({"path": PATHS, "label": KINDS})


def ncm():
    config = get_config("custom")
    config.method = "ncm"
    return Learner(config)


def saved(frame, name, **options):
    writer = {".csv": "to_csv", ".xlsx": "to_excel", ".parquet": "to_parquet"}[Path(name).suffix]
    getattr(frame, writer)(name, index=False, **options)
    return name


def read(name, **request):
    return readers.read(Path(name), Request(**request))


def learn(data, *flags):
    return cli.main(["learn", "--model=m", f"--data={data}", NCM, *flags])


def predicted(data):
    assert cli.main(["predict", "--model=m", f"--data={data}", "--output=out.csv"]) == 0
    return pd.read_csv("out.csv")


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet", ".npz"])
def test_a_list_gives_its_images_from_its_own_folder(listed, suffix):
    if suffix == ".npz":
        np.savez("set/list.npz", x=PATHS, y=KINDS)
    else:
        saved(listed, f"set/list{suffix}")
    records = read(f"set/list{suffix}")
    assert_array_equal(records.x, PIXELS)
    assert_array_equal(records.y, KINDS)


def test_a_list_as_people_write_it(listed):
    for frame in (
        listed.assign(path=listed.path.str.replace("/", "\\")),
        listed.assign(path=[Path("set", path).absolute() for path in PATHS]),
        listed.assign(split=["a", "b"] * 30, user=[f"u{i}" for i in range(60)]),
        listed.rename(columns={"path": "id"}),
    ):
        assert_array_equal(read(saved(frame, "set/list.csv")).x, PIXELS)
    assert_array_equal(read(saved(listed, "set/list.csv", header=False)).x, PIXELS)
    few = listed.iloc[[0, 59] * 10]
    assert_array_equal(read(saved(few, "set/list.csv")).x, PIXELS[few.index])


def test_a_missing_image_is_named(listed, capsys):
    Path("set", PATHS[7]).unlink()
    assert learn(saved(listed, "set/list.csv")) == 2
    assert "row 9: there is no image 'my pictures/7.png'" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"At x\[0\], there is no image 'my pictures/0.png'"):
        ncm().learn(PATHS, Y)


def test_images_beside_a_few_numbers_need_a_choice_and_beside_many_are_identifiers(listed):
    name = saved(listed.assign(width=X[:, 0]), "set/list.csv")
    with pytest.raises(UserError, match=r"'path' holds paths of images.*--ignore=path.*--columns"):
        read(name)
    assert_array_equal(read(name, columns=["path"]).x, PIXELS)
    assert read(name, ignore=["path"]).columns.names == ("width",)
    measured = listed.join(pd.DataFrame(np.c_[X, X]).add_prefix("f"))
    assert read(saved(measured, "set/list.csv")).x.shape == (60, 12)


def test_one_model_takes_lists_folders_and_arrays(listed):
    assert learn(saved(listed[:40], "set/first.csv")) == 0
    assert learn(saved(listed[40:], "set/second.parquet")) == 0
    out = predicted(saved(listed[["path"]], "set/new.csv"))
    assert list(out.columns) == ["row", "file", "prediction", "confidence"]
    assert (out.file.tolist(), out.prediction.tolist()) == (PATHS, KINDS.tolist())
    assert set(predicted("set/my pictures").prediction) == set(KINDS)
    assert_array_equal(Learner.load("m").predict(PIXELS), KINDS)


@pytest.mark.parametrize("header", [True, False])
def test_a_model_that_was_taught_arrays_takes_a_list(listed, header):
    ncm().learn(PIXELS, KINDS).save("m")
    out = predicted(saved(listed[["path"]], "set/new.csv", header=header))
    assert_array_equal(out.prediction, KINDS)


def test_paths_are_images_in_python_too(listed, monkeypatch):
    monkeypatch.chdir("set")
    expected = ncm().learn(PIXELS, KINDS).extract(PIXELS)
    for x in (PATHS, list(map(Path, PATHS)), listed.path, listed[["path"]]):
        learner = ncm().learn(x, KINDS)
        assert_array_equal(learner.extract(x), expected)
        assert_array_equal(learner.extract(x[:1]), expected[:1])


def test_an_experiment_notices_that_a_listed_image_has_changed(listed, capsys):
    data = f"--config.data.path={saved(listed, 'set/list.csv')}"
    command = ["--config=custom", data, NCM, "--workdir=w"]
    assert cli.main(command) == 0 == cli.main(command)
    assert json.loads(Path("w/results.json").read_text())["test"]["final_accuracy"] == 1
    Image.fromarray(PIXELS[59, ..., 0]).save(Path("set", PATHS[0]))
    assert cli.main(command) == 2 and "another copy of the data" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([f"clips/{kind}/{i}.wav" for i, kind in enumerate(KINDS)], "names of files"),
        ([str(row.tolist()) for row in X], "vectors printed as text"),
        ([str(row) for row in X], "vectors printed as text"),
        ([repr(list(row)) for row in X], "vectors printed as text"),
        ([str(np.tile(row, 400)) for row in X], "vectors printed as text"),
        ([" ".join(map(str, row)) for row in X], "vectors printed as text"),
    ],
)
def test_strings_that_stand_for_something_else_are_not_learned_as_prose(values, kind):
    frame = pd.DataFrame({"input": values, "label": Y})
    with pytest.raises(UserError, match=f"'input' holds {kind}"):
        read(saved(frame, "a.csv"))
    for x in (values, frame[["input"]]):
        with pytest.raises(UserError, match=f"holds {kind}"):
            ncm().learn(x, Y)


def test_intervals_domains_and_a_column_named_text_stay_what_they_were():
    frame = pd.DataFrame({"n": X[:, 0], "band": pd.cut(X[:, 1], 2).astype(str), "label": Y})
    assert len(read(saved(frame, "a.csv")).columns.categories) == 1
    for name, form in (("site", "shop{}.example.com"), ("text", "{}.png")):
        texts = list(map(form.format, range(60)))
        assert read(saved(pd.DataFrame({name: texts, "label": Y}), "a.csv")).x.tolist() == texts


@pytest.mark.parametrize("cell", [b"\x89PNG", {"path": "a.png"}, ["some", "words"], [[1], [2]]])
def test_other_objects_are_refused(cell):
    frame = pd.DataFrame({"input": [cell] * 60, "label": Y})
    with pytest.raises(UserError, match="'input' holds lists, bytes or other objects"):
        ncm().learn(frame)
    with pytest.raises(UserError, match="'input' holds lists, bytes or other objects"):
        read(saved(frame, "a.parquet"))


@pytest.mark.parametrize("cells", [list(X), X.tolist(), list(map(tuple, X))])
def test_a_column_of_vectors_gives_its_numbers(cells):
    frame = pd.DataFrame({"vector": cells, "label": Y})
    assert_array_equal(read(saved(frame, "a.parquet")).x, X)
    assert_array_equal(frames.task_of(ncm().model, frame, "label").x, X)
    assert_array_equal(ncm().learn(frame.vector, Y).predict(X), Y)


def test_vectors_beside_categories_agree_from_a_file_a_frame_and_an_export():
    cells = [None, *X[1:]]
    frame = pd.DataFrame({"v": cells, "site": ["a", "b"] * 30, "other": list(-X), "label": Y})
    assert learn(saved(frame, "a.parquet"), "--ignore=other") == 0
    learner = Learner.load("m")
    assert learner.model.columns.names == (*(f"v[{i} of 6]" for i in range(1, 7)), "site")
    assert_array_equal(predicted("a.parquet").prediction, learner.predict(frame))
    assert_array_equal(learner.predict(frame[1:]), Y[1:])
    assert_array_equal(read("a.parquet", columns=["other"]).x, -X)
    learner.export("e")
    columns = dict(zip(learner.model.columns.names, [*X.T, tf.constant(frame.site)], strict=True))
    assert_array_equal(tf.saved_model.load("e")(columns)["prediction"], Y)


def test_a_vector_of_another_length_is_named():
    frame = pd.DataFrame({"v": [*X[:59], X[59, :5]], "n": X[:, 0], "label": Y})
    with pytest.raises(UserError, match="row 60: column 'v' is no vector of 6 numbers"):
        read(saved(frame, "a.parquet"))
    assert read("a.parquet", ignore=["v"]).columns.names == ("n",)
    with pytest.raises(UserError, match="index 59 of the DataFrame, column 'v' is no vector"):
        ncm().learn(frame)
    with pytest.raises(UserError, match=r"no column 'v\[1 of 6\]'. It has 'v\[1 of 12\]'"):
        ncm().learn(frame[:59]).predict(frame.assign(v=list(np.c_[X, X])))


def test_parquet_gives_what_csv_does():
    frame = pd.DataFrame(
        {
            "id": 2**60 + np.arange(60),
            "Sepal.Length": np.where(Y == 1, np.nan, X[:, 0]).astype(float),
            "count": pd.array([None, *range(59)], "Int64"),
            "wet": Y > 0,
            "site": pd.Categorical(["a", "b", None] * 20),
            "zip": np.repeat([7, 3], 30),
            "label": ["007", "b"] * 30,
        }
    )
    frame.set_index(np.arange(60)[::-1] ** 2).to_parquet("a.parquet")
    found, expected = (read(n, categories=["zip"]) for n in ("a.parquet", saved(frame, "a.csv")))
    assert_array_equal(found.x, expected.x)
    assert (found.y.tolist(), found.columns) == (expected.y.tolist(), expected.columns)
    assert found.names["id"] == expected.names["id"]


def test_faults_of_a_parquet_file_are_named(monkeypatch):
    frame = pd.DataFrame({"n": X[:, 0], "label": Y})
    for faulty, message in (
        (frame.assign(day=pd.Timestamp("2026-01-31 09:30:00.000000001")), "'day' holds dates"),
        (frame.assign(n=np.r_[X[:59, 0], np.inf]), "row 60: column 'n' is 'inf'"),
        (frame.assign(label=[*Y[:59], None]), "row 60: the label is empty"),
        (frame[:0], "has no rows"),
    ):
        with pytest.raises(UserError, match=message):
            read(saved(faulty, "a.parquet"))
    Path("cut.parquet").write_bytes(Path(saved(frame, "a.parquet")).read_bytes()[:-20])
    with pytest.raises(UserError, match="truncated or corrupt"):
        read("cut.parquet")
    monkeypatch.setattr(limits, "ROWS", 59)
    with pytest.raises(UserError, match="has 60 rows; the limit"):
        read("a.parquet")


def test_other_binary_files_get_advice_that_works(capsys):
    scipy.io.savemat("a.mat", {"x": X, "y": Y})
    with h5py.File("a.h5", "w") as file:
        file["x"] = X
    for name in ("a.pt", "a.joblib", "features"):
        Path(name).write_bytes(pickle.dumps(X))
    Path("a.bin").write_bytes(bytes(2**25))
    for name in ("a.mat", "a.h5", "a.pt", "a.joblib", "features", "a.bin"):
        assert learn(name) == 2
        said = capsys.readouterr().err
        assert "numpy.savez(path, x=..., y=...)" in said and "--encoding" not in said
    np.savez("a.npz", x=X, y=Y)
    assert learn("a.npz") == 0


@pytest.mark.parametrize(
    ("content", "separator"),
    [
        ("a,b\n,\n1,2\n\n  \n3,4\n,\n , \n5,6\n,\n", ","),
        ("a\tb\n1\t2\n\t\n\n3\t4\n", "\t"),
        ("a,b\r\n1,2\r\na,b\r\n\r\n3,4\r\n", ","),
        ('a\n1\n""\n\n3\n', ","),
    ],
)
def test_a_predictions_row_is_that_of_pandas(content, separator):
    Path("new.csv").write_bytes(content.encode())
    rows = pd.read_csv("new.csv", sep=separator).apply(pd.to_numeric, errors="coerce").dropna()
    ncm().learn(pd.DataFrame(X[:, : rows.shape[1]], columns=rows.columns), Y).save("m")
    assert predicted("new.csv").row.tolist() == rows.index.tolist()


@pytest.mark.parametrize("name", ["new.xlsx", "new.parquet"])
def test_an_empty_row_shifts_no_prediction_of_a_typed_file(name):
    frame = pd.DataFrame(X).add_prefix("f")
    ncm().learn(frame, Y).save("m")
    frame.loc[3] = np.nan
    out = predicted(saved(frame, name)).query("row != 3")
    assert len(out) == 59 and (out.prediction == Y[out.row]).all()


@pytest.mark.parametrize("name", ["set/a.csv", "set/a.parquet", "set/list.csv"])
def test_predict_and_evaluate_take_more_than_a_task_may_have(listed, name, monkeypatch, capsys):
    frame = listed if "list" in name else pd.DataFrame(X).add_prefix("f").assign(label=KINDS)
    assert learn(saved(frame, name)) == 0
    saved(pd.concat([frame] * 20), name)
    monkeypatch.setattr(limits, "ROWS", 100)
    monkeypatch.setattr(tabular, "_BLOCK_ROWS", 100)
    assert_array_equal(predicted(name).row, np.arange(1200))
    assert cli.main(["evaluate", "--model=m", f"--data={name}"]) == 0
    assert learn(name) == 2 and "limit" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["set/a.parquet", "set/list.csv"])
def test_a_longer_file_takes_no_more_memory_to_stream(listed, name, monkeypatch):
    frame = listed if "list" in name else pd.DataFrame({"v": list(X), "label": Y})
    first = read(saved(frame, name))
    request = Request(known_columns=first.columns, known_shape=first.x.shape[1:], streamed=True)
    monkeypatch.setattr(tabular, "_BLOCK_ROWS", 100)
    monkeypatch.setattr(images, "_BLOCK", 50)
    peaks = []
    for copies in (20, 80):
        saved(pd.concat([frame] * copies), name)
        tracemalloc.start()
        sizes = [len(block.x) for block in readers.read_blocks(Path(name), request)]
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert sum(sizes) == 60 * copies and max(sizes) <= 100
    assert peaks[1] < 1.3 * peaks[0]


class NameLengths(Extractor):
    reads_text = True

    def transform(self, x):
        return np.float32([[len(path), 5] for path in x])


def test_a_users_extractor_of_strings_gets_the_paths_themselves():
    config = get_config("custom")
    config.method, config.features.kind = "ncm", f"{__name__}:NameLengths"
    paths = ["a.wav", "longer.wav"] * 10
    assert Learner(config).learn(paths, [0, 1] * 10).predict(paths[:2]).tolist() == [0, 1]
