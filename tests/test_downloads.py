"""Downloads from a loopback server, and synthetic files of the official formats and sizes."""

import dataclasses
import io
import subprocess
import sys
import tarfile
import zipfile

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import ROOT

from pgma_tf import UserError, get_config
from pgma_tf.data import builders, files, vectors
from pgma_tf.data.catalog import CATALOG, CIFAR10
from pgma_tf.data.sources import load_dataset, locate

pytestmark = pytest.mark.usefixtures("empty_cache")


def write_tar(path, members):
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for name, data in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))


def serve(monkeypatch, server, name, true_checksum=True):
    """Points a data set's downloads at the server's files."""
    folder, address = server
    copy, *others = CATALOG[name]
    downloads = tuple(
        dataclasses.replace(
            download,
            url=f"{address}/{download.name}",
            sha256=files.sha256(folder / download.name) if true_checksum else download.sha256,
        )
        for download in copy.downloads
    )
    monkeypatch.setitem(CATALOG, name, (dataclasses.replace(copy, downloads=downloads), *others))


def test_our_addresses_and_checksums_are_those_of_tfds():
    known = tfds.download.checksums.get_all_url_infos()
    for download in CATALOG["mnist"][0].downloads + CATALOG["cifar10"][0].downloads:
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
    serve(monkeypatch, server, "cifar10", true_checksum=False)
    with pytest.raises(UserError, match=r"(?s)failed.*put cifar-10-binary\.tar\.gz in"):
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


def test_glove_is_downloaded(server, monkeypatch):
    with zipfile.ZipFile(server[0] / "glove.6B.zip", "w") as archive:
        archive.writestr("glove.6B.50d.txt", "the 1 2\n")
    monkeypatch.setattr(vectors, "GLOVE_URL", f"{server[1]}/glove.6B.zip")
    assert vectors.locate_vectors(get_config("dbpedia")).read_text() == "the 1 2\n"


def test_official_cifar10_at_full_size(server, monkeypatch):
    labels = (np.arange(10000)[:, None] % 10).astype(np.uint8)
    planes = np.repeat(20 * labels + np.arange(3, dtype=np.uint8), 1024, axis=1)
    batch = np.hstack([labels, planes]).tobytes()
    members = dict.fromkeys(
        [*(f"data_batch_{k}.bin" for k in range(1, 6)), "test_batch.bin"], batch
    )
    members["batches.meta.txt"] = "\n".join(CIFAR10).encode()
    path = server[0] / "cifar-10-binary.tar.gz"
    write_tar(path, {f"cifar-10-batches-bin/{name}": data for name, data in members.items()})
    official = CATALOG["cifar10"][0].downloads[0].url
    info = tfds.download.checksums.compute_url_info(path)
    monkeypatch.setattr(builders.Cifar10, "url_infos", {official: info})
    serve(monkeypatch, server, "cifar10")

    dataset = load_dataset(get_config("cifar10").data)
    assert dataset.train.x.shape == (50000, 32, 32, 3)
    assert (len(dataset.validation.y), len(dataset.test.y)) == (3000, 7000)
    assert (dataset.test.x[:, 5, 7] == 20 * dataset.test.y[:, None] + np.arange(3)).all()
    assert (dataset.origin["copy"], dataset.origin["same_as_paper"]) == ("official", True)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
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
