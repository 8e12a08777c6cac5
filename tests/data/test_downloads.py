"""Downloads from a loopback server, and synthetic files of the official formats."""

import dataclasses
import io
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pyarrow.parquet
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import ROOT, assert_same_arrays

from pgma_tf import UserError, get_config, resolve
from pgma_tf.data import builders, files, vectors
from pgma_tf.data.catalog import CATALOG, CIFAR10
from pgma_tf.data.sources import locate
from pgma_tf.data.tasks import task_classes
from pgma_tf.datasets import load_dataset

pytestmark = pytest.mark.usefixtures("empty_cache")

PARQUET, ARCHIVE, BATCHES = CATALOG["cifar10"]


def write_tar(path, members):
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


def serve(monkeypatch, server, name):
    """Points a data set's downloads at the server. Those that it has get its files' checksums."""
    folder, address = server

    def served(download):
        path = folder / download.name
        sha256 = files.sha256(path) if path.exists() else download.sha256
        return dataclasses.replace(download, url=f"{address}/{download.name}", sha256=sha256)

    copies = [
        dataclasses.replace(c, downloads=tuple(map(served, c.downloads))) for c in CATALOG[name]
    ]
    monkeypatch.setitem(CATALOG, name, tuple(copies))


def write_parquet(folder, splits, label_column="label"):
    folder.mkdir(parents=True, exist_ok=True)
    for split, (images, labels) in splits.items():
        pngs = [{"bytes": tf.io.encode_png(image).numpy(), "path": None} for image in images]
        table = pyarrow.table({"img": pngs, label_column: labels})
        pyarrow.parquet.write_table(table, folder / f"{split}-00000-of-00001.parquet")


def test_our_addresses_and_checksums_are_those_of_tfds():
    known = tfds.download.checksums.get_all_url_infos()
    for download in (
        CATALOG["mnist"][0].downloads + ARCHIVE.downloads + CATALOG["cifar100"][1].downloads
    ):
        assert known[download.url].checksum == download.sha256


def test_mnist_is_downloaded_once(server, monkeypatch):
    for name in CATALOG["mnist"][0].files:
        (server[0] / name).write_text(name)
    serve(monkeypatch, server, "mnist")
    _, paths = locate(get_config("mnist").data)
    assert [path.read_text() for path in paths] == list(CATALOG["mnist"][0].files)
    (server[0] / paths[0].name).unlink()
    assert locate(get_config("mnist").data)[1] == paths


def test_a_wrong_or_absent_download_is_refused_and_not_kept(server, monkeypatch, empty_cache):
    serve(monkeypatch, server, "cifar10")
    with pytest.raises(UserError, match=r"(?s)parquet failed.*gz failed.*binary\.tar\.gz in"):
        locate(get_config("cifar10").data)
    (server[0] / "cifar-10-binary.tar.gz").write_text("A login page")
    with pytest.raises(UserError, match="wrong checksum"):
        locate(get_config("cifar10").data)
    assert not list(empty_cache.rglob("*.gz"))


def test_only_the_named_members_of_an_archive_are_unpacked(server, monkeypatch, tmp_path):
    members = {"dbpedia_csv/train.csv": b"a", "dbpedia_csv/test.csv": b"b", "../../out.csv": b"c"}
    write_tar(server[0] / "dbpedia_csv.tgz", members)
    serve(monkeypatch, server, "dbpedia")
    _, paths = locate(get_config("dbpedia").data)
    assert [path.read_text() for path in paths] == ["a", "b"]
    assert set(tmp_path.rglob("*.csv")) == set(paths)


@pytest.mark.parametrize("good", ["a.zip", "b.zip"])
def test_each_glove_source_has_its_own_checksum(server, monkeypatch, good):
    sources = {f"{server[1]}/{name}": "0" * 64 for name in ("a.zip", "b.zip")}
    monkeypatch.setattr(vectors, "GLOVE_SOURCES", sources)
    for name in ("a.zip", "b.zip"):
        with zipfile.ZipFile(server[0] / name, "w") as archive:
            archive.writestr("glove.6B.50d.txt", f"{name} 1 2\n")
    with pytest.raises(UserError, match=r"(?s)a\.zip arrived with a wrong.*b\.zip arrived with"):
        vectors.locate_vectors(resolve(get_config("dbpedia")))
    sources[f"{server[1]}/{good}"] = files.sha256(server[0] / good)
    assert vectors.locate_vectors(resolve(get_config("dbpedia"))).read_text() == f"{good} 1 2\n"


def test_every_form_and_row_order_of_cifar10_gives_the_same_splits(server, monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    x, y = rng.integers(0, 256, (600, 32, 32, 3), np.uint8), np.arange(600, dtype=np.uint8) % 10
    records = np.column_stack([y, x.transpose(0, 3, 1, 2).reshape(600, -1)])
    folder = tmp_path / "mine" / "cifar-10-batches-bin"
    folder.mkdir(parents=True)
    for name, batch in zip(BATCHES.files, np.split(records, 6), strict=True):
        (folder / name).write_bytes(batch.tobytes())
    config = get_config("cifar10")
    config.data.dir = str(folder.parent)
    with pytest.raises(UserError, match=r"data_batch_1\.bin is truncated or corrupt \(its SHA"):
        load_dataset(config.data)
    for name in BATCHES.files:
        monkeypatch.setitem(BATCHES.sha256, name, files.sha256(folder / name))
    unpacked = load_dataset(config.data)
    assert {(a.tobytes(), b) for a, b in zip(unpacked.train.x, unpacked.train.y, strict=True)} == {
        (a.tobytes(), b) for a, b in zip(x[:500], y[:500], strict=True)
    }

    rows = {"train": rng.permutation(500), "test": 500 + rng.permutation(100)}
    write_parquet(server[0], {split: (x[order], y[order]) for split, order in rows.items()})
    serve(monkeypatch, server, "cifar10")
    # The count of rows decides whether a copy is the paper's, so here the paper has as few.
    assert PARQUET.paper_rows == 50000 and not unpacked.origin["same_as_paper"]
    as_small = [dataclasses.replace(copy, paper_rows=500) for copy in CATALOG["cifar10"]]
    monkeypatch.setitem(CATALOG, "cifar10", tuple(as_small))
    downloaded = load_dataset(get_config("cifar10").data)
    assert downloaded.origin["same_as_paper"]
    assert tuple(downloaded.origin["sha256"]) == PARQUET.files
    assert downloaded.origin["copy"] == unpacked.origin["copy"] == "official"
    for split in ("train", "validation", "test"):
        assert_same_arrays(vars(getattr(downloaded, split)), vars(getattr(unpacked, split)))


@pytest.mark.parametrize("folder", ["cifar10/plain_text", "cifar10", "plain_text", "."])
def test_parquet_files_are_found_where_people_keep_them_and_checked(tmp_path, folder):
    one = np.zeros((1, 32, 32, 3), np.uint8), [0]
    write_parquet(tmp_path / folder, {"train": one, "test": one})
    config = get_config("cifar10")
    config.data.dir = str(tmp_path)
    with pytest.raises(UserError, match=r"00001\.parquet is truncated or corrupt \(its SHA"):
        load_dataset(config.data)


def test_cifar100_comes_from_the_hub_first(server, monkeypatch):
    assert all("huggingface.co" in d.url for d in CATALOG["cifar100"][0].downloads)
    y = np.arange(200) % 100
    x = np.broadcast_to(np.uint8(y)[:, None, None, None], (200, 32, 32, 3))
    write_parquet(server[0], {"train": (x, y), "test": (x, y)}, "fine_label")
    serve(monkeypatch, server, "cifar100")
    dataset = load_dataset(get_config("cifar100").data)
    train = dataset.train
    assert sorted([*train.y, *dataset.validation.y]) == sorted(dataset.test.y) == sorted(y)
    assert (train.x[:, 3, 4, 1] == train.y).all()


def test_without_the_hub_cifar10_comes_from_its_own_host(server, monkeypatch):
    labels = (np.arange(100)[:, None] % 10).astype(np.uint8)
    planes = np.repeat(20 * labels + np.arange(3, dtype=np.uint8), 1024, axis=1)
    batch = np.hstack([labels, planes]).tobytes()
    members = dict.fromkeys(
        [*(f"data_batch_{k}.bin" for k in range(1, 6)), "test_batch.bin"], batch
    )
    members["batches.meta.txt"] = "\n".join(CIFAR10).encode()
    path = server[0] / "cifar-10-binary.tar.gz"
    write_tar(path, {f"cifar-10-batches-bin/{name}": data for name, data in members.items()})
    official = ARCHIVE.downloads[0].url
    info = tfds.download.checksums.compute_url_info(path)
    monkeypatch.setattr(builders.Cifar10, "url_infos", {official: info})
    serve(monkeypatch, server, "cifar10")

    dataset = load_dataset(get_config("cifar10").data)
    assert dataset.train.x.shape == (500, 32, 32, 3)
    assert (len(dataset.validation.y), len(dataset.test.y)) == (30, 70)
    assert (dataset.test.x[:, 5, 7] == 20 * dataset.test.y[:, None] + np.arange(3)).all()
    assert (dataset.origin["copy"], dataset.origin["same_as_paper"]) == ("official", False)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
@pytest.mark.slow
def test_full_dbpedia_and_glove_fit_in_4_gb(tmp_path):
    rng = np.random.default_rng(0)
    for folder in ("dbpedia_csv", "vectors"):
        (tmp_path / folder).mkdir()
    with (tmp_path / "vectors" / "glove.6B.50d.txt").open("w") as file:
        values = [" ".join(f"{v:.5f}" for v in row) for row in rng.standard_normal((997, 50))]
        file.writelines(f"w{k} {values[k % 997]}\n" for k in range(400000))
    texts = [" ".join(f"w{k}" for k in row) for row in rng.integers(0, 400000, (9973, 40))]
    for name, rows in (("train", 560000), ("test", 70000)):
        with (tmp_path / "dbpedia_csv" / f"{name}.csv").open("w") as file:
            file.writelines(
                f'{1 + 14 * k // rows},"T"," {texts[k % 9973]} é"\n' for k in range(rows)
            )

    flags = ["--config=dbpedia", f"--config.data.dir={tmp_path}", f"--workdir={tmp_path / 'run'}"]
    flags += ["--config.train.steps_per_task=2", "--config.train.eval_every=9"]
    code = f"from pgma_tf import cli; cli.main({flags}); print(open('/proc/self/status').read())"
    output = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert "560,000 examples" in output and "(Hu et al., 2019)" in output
    assert int(output.partition("VmHWM:")[2].split()[0]) * 1024 < 4e9


def test_cifar100_is_the_same_from_its_archive_and_from_folders(server, monkeypatch, tmp_path):
    archive = CATALOG["cifar100"][1]
    x, y = (
        np.random.default_rng(0).integers(0, 256, (500, 32, 32, 3), np.uint8),
        np.arange(500) % 100,
    )
    records = np.column_stack([0 * y, y, x.transpose(0, 3, 1, 2).reshape(500, -1)]).astype(np.uint8)
    members = {
        "train.bin": records[:100].tobytes(),
        "test.bin": records[100:].tobytes(),
        "fine_label_names.txt": "\n".join(archive.class_names).encode(),
        "coarse_label_names.txt": "\n".join(map(str, range(20))).encode(),
    }
    path = server[0] / archive.files[0]
    write_tar(path, {f"cifar-100-binary/{name}": data for name, data in members.items()})
    info = tfds.download.checksums.compute_url_info(path)
    monkeypatch.setattr(builders.Cifar100, "url_infos", {archive.downloads[0].url: info})
    serve(monkeypatch, server, "cifar100")
    config = get_config("cifar100")
    downloaded = load_dataset(config.data)

    for row, (image, label) in enumerate(zip(x, y, strict=True)):
        folder = tmp_path / "cifar100" / ("test", "train")[row < 100] / archive.class_names[label]
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"{row}.png").write_bytes(tf.io.encode_png(image).numpy())
    config.data.dir = str(tmp_path)
    unpacked = load_dataset(config.data)
    assert tuple(unpacked.origin["sha256"]) == ("train", "test")
    for split in ("train", "validation", "test"):
        assert_same_arrays(vars(getattr(downloaded, split)), vars(getattr(unpacked, split)))
    assert task_classes(100, resolve(config).data)[0] == (68, 56, 78, 8, 23, 84, 90, 65, 74, 76)
