"""Finding, checking and reading the data sets."""

import csv
import gzip
import io
import shutil

import numpy as np
import pytest
from helpers import launch

from pgma_tf import UserError, get_config
from pgma_tf.config import apply_overrides
from pgma_tf.data.catalog import CATALOG, CNEWS
from pgma_tf.data.sources import locate
from pgma_tf.datasets import load_dataset


def load(name, folder=None):
    settings = {"data.dir": folder and str(folder)}
    return load_dataset(apply_overrides(get_config(name), settings).data)


def sizes(dataset):
    return [len(split.y) for split in (dataset.train, dataset.validation, dataset.test)]


def write(folder, names, text):
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        data = text if isinstance(text, bytes) else text.encode()
        (folder / name).write_bytes(gzip.compress(data) if name.endswith(".gz") else data)


def dbpedia_text(abstract):
    text = io.StringIO()
    rows = [(label, "A, title", f" {abstract}") for label in range(1, 15)]
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


def test_digits_are_split_once_and_for_all():
    first, second = load("digits"), load("digits")
    assert sum(sizes(first)) == 1797 and first.train.x.shape[1:] == (8, 8, 1)
    assert (first.test.x == second.test.x).all()


@pytest.mark.parametrize(
    ("name", "copy", "folder", "expected", "is_papers"),
    [
        ("mnist", "official", "mnist", [60000, 3000, 7000], True),
        ("cifar10", "official", "cifar10/*-bin", [50000, 3000, 7000], True),
        ("dbpedia", "csv", "dbpedia_csv/*.gz", [23655, 1086, 6514], False),
        ("thucnews", "cnews", "cnews/*.txt", [36670, 5000, 10000], False),
    ],
)
def test_real_data_loads_with_no_network(real_data, name, copy, folder, expected, is_papers):
    dataset = load(name, real_data(folder))
    assert sizes(dataset) == pytest.approx(expected, abs=7)  # Each class's share is rounded.
    assert (dataset.origin["copy"], dataset.origin["same_as_paper"]) == (copy, is_papers)
    assert set(dataset.validation.y) == set(range(len(dataset.class_names)))


def test_mnist_has_the_original_pixels_and_labels(real_data):
    folder = real_data("mnist")
    raw = [gzip.decompress((folder / "mnist" / n).read_bytes()) for n in CATALOG["mnist"][0].files]
    x, y = np.frombuffer(raw[0], np.uint8, offset=16), np.frombuffer(raw[1], np.uint8, offset=8)
    train = load("mnist", folder).train
    for digit in range(10):
        assert train.x[train.y == digit].sum() == x.reshape(-1, 784)[y == digit].sum()


@pytest.mark.process
def test_a_truncated_or_missing_mnist_file_is_named(real_data, tmp_path, empty_cache):
    shutil.copytree(real_data("mnist") / "mnist", tmp_path / "mnist", copy_function=shutil.copyfile)
    (tmp_path / "mnist").chmod(0o755)
    labels = tmp_path / "mnist" / "t10k-labels-idx1-ubyte.gz"
    labels.write_bytes(labels.read_bytes()[:100])
    done = launch("--config=mnist", f"--config.data.dir={tmp_path}", cwd=tmp_path)
    assert done.returncode == 2 and f"{labels} is truncated or corrupt" in done.stderr
    labels.unlink()
    with pytest.raises(UserError, match=f"Put {labels.name} in {labels.parent}"):
        load("mnist", tmp_path)


def test_dbpedia_quotes_with_and_without_gzip(tmp_path):
    abstract = 'He said "no", twice: \\ é'
    write(tmp_path / "dbpedia_csv", ["train.csv.gz", "test.csv"], "\ufeff" + dbpedia_text(abstract))
    dataset = load("dbpedia", tmp_path)
    assert set(dataset.train.x) == set(dataset.test.x) == {abstract}
    assert sorted(dataset.train.y) == list(range(14))


def test_thucnews_keeps_odd_characters(tmp_path):
    text = '他说"好\u3000\u00a0\u2028\ufffd的'
    (cnews,) = CATALOG["thucnews"]
    write(tmp_path / cnews.folder, cnews.files, "".join(f"{k}\t{text}{k}\n" for k in CNEWS))
    articles = load("thucnews", tmp_path)
    assert articles.origin["copy"] == "cnews"
    for x, y in zip(articles.test.x, articles.test.y, strict=True):
        assert x[:-2] == text and CNEWS[x[-2:]] == articles.class_names[y]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (dbpedia_text("a") + '3,"cut","sho', "line 15 is not"),
        (dbpedia_text("a") + '15,"a","b"', "line 15 is not"),
        (dbpedia_text("é").encode("cp1252"), "line 1 is not UTF-8"),
        ('1,"a","b"\n', "no row has the label"),
        ("", "no row has the label"),
    ],
)
def test_a_bad_text_file_is_named_with_its_line(tmp_path, text, message):
    write(tmp_path / "dbpedia_csv", ["train.csv", "test.csv"], text)
    with pytest.raises(UserError, match=rf"train\.csv is truncated or corrupt \({message}"):
        load("dbpedia", tmp_path)


def test_a_damaged_cache_entry_is_made_again(tmp_path, empty_cache):
    write(tmp_path / "dbpedia_csv", ["train.csv", "test.csv"], dbpedia_text("a"))
    before = load("dbpedia", tmp_path)
    (entry,) = empty_cache.glob("datasets/*")
    entry.write_bytes(b"PK")
    assert (load("dbpedia", tmp_path).train.y == before.train.y).all()


def test_the_data_folder_comes_from_the_environment(tmp_path, monkeypatch):
    write(tmp_path / "dbpedia_csv", ["train.csv", "test.csv"], "")
    monkeypatch.setenv("PGMA_DATA_DIR", str(tmp_path))
    assert locate(get_config("dbpedia").data)[1][0] == tmp_path / "dbpedia_csv" / "train.csv"
