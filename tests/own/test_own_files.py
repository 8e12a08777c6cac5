"""Folders of images and .npz files."""

import io
import os
import sys
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from pgma_tf import UserError, cli
from pgma_tf.own import limits, readers
from pgma_tf.own.readers import Request

RGB = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)
GREY = RGB[..., 0]


@pytest.fixture
def folder(tmp_path):
    for name in ("007", "cat"):
        (tmp_path / name).mkdir()
        Image.fromarray(RGB).save(tmp_path / name / "a.png")
    return tmp_path


def test_images_as_people_save_them(folder):
    image, exif = Image.fromarray(RGB), Image.Exif()
    exif[0x0112] = 6
    image.convert("RGBA").save(folder / "cat/b.PNG")
    image.transpose(Image.Transpose.ROTATE_90).save(folder / "cat/c.png", exif=exif)
    Image.fromarray(GREY).save(folder / "cat/d.png")
    Image.fromarray(GREY.astype(np.uint16) * 257).save(folder / "cat/e.png")
    Image.new("RGBA", (30, 30), (0, 0, 0, 0)).save(folder / "cat/f.png")
    for clutter in (".DS_Store", "cat/.DS_Store", "cat/._a.png", "cat/Thumbs.db", "notes.txt"):
        (folder / clutter).write_text("clutter")
    (folder / "__MACOSX").mkdir()
    records = readers.read(folder, Request())
    grey = np.dstack([GREY] * 3)
    assert_array_equal(records.x, [RGB, RGB, RGB, RGB, grey, grey, np.full_like(RGB, 255)])
    assert records.y.tolist() == ["007", *["cat"] * 6]
    assert records.names["file"][1] == "cat/a.png"


def test_the_shape_is_the_models_or_follows_the_images(folder):
    assert readers.read(folder, Request(False, known_shape=(4, 4))).x.shape == (2, 4, 4)
    for path in folder.rglob("*.png"):
        Image.fromarray(GREY).convert("RGB").resize((896, 448)).save(path)
    assert readers.read(folder, Request()).x.shape == (2, 112, 224, 1)
    assert len(readers.read(folder / "cat/a.png", Request(labelled=False)).x) == 1


def test_faults_in_a_folder_are_named(folder, monkeypatch):
    (folder / "dog").mkdir()
    with pytest.raises(UserError, match="dog has no images"):
        readers.read(folder, Request())
    (folder / "dog/cut.png").write_bytes((folder / "cat/a.png").read_bytes()[:90])
    with pytest.raises(UserError, match=r"cut.png is not a readable image"):
        readers.read(folder, Request())
    with pytest.raises(UserError, match=r"a.png has no class"):
        readers.read(folder / "cat", Request())
    monkeypatch.setattr(limits, "IMAGE_PIXELS", 40)
    with pytest.raises(UserError, match=r"a.png has over 40 pixels"):
        readers.read(folder, Request())


def test_npz_gives_the_part_asked_for(tmp_path):
    path = tmp_path / "data.npz"
    np.savez(path, X_train=RGB, y_train=np.arange(6.0), x_test=RGB[:1], y_test=[b"007"])
    assert readers.read(path, Request()).y.tolist() == [0, 1, 2, 3, 4, 5]
    assert readers.read(path, Request(split="test")).y.tolist() == ["007"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": [[[1.0]], [[np.nan]]], "y": [0, 1]}, r"data.npz: x\[1\] holds a NaN"),
        ({"x": [[1], [2]], "y": [0, 0.5]}, r"y\[1\] is 0.5"),
        ({"x": [[1], [2]], "y": [0]}, "one label for each example"),
        ({"x": np.array([{}]), "y": [0]}, "pickle"),
        ({"inputs": [[1]]}, "holds inputs, but needs"),
    ],
)
def test_faults_in_npz_are_named(tmp_path, arrays, message):
    np.savez(tmp_path / "data.npz", **arrays)
    with pytest.raises(UserError, match=message):
        readers.read(tmp_path / "data.npz", Request())


def test_a_huge_array_is_refused_from_its_header(tmp_path):
    header = io.BytesIO()
    fields = {"descr": "<f4", "fortran_order": False, "shape": (10**7, 10**5)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(tmp_path / "data.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
        archive.writestr("../y.npy", b"")
    with pytest.raises(UserError, match="the limit is 16 GiB"):
        readers.read(tmp_path / "data.npz", Request(labelled=False))


@pytest.mark.parametrize(
    ("name", "message"), [("a.ods", "or CSV"), ("a.xlsx", "corrupt"), ("a.npz", "corrupt")]
)
def test_other_files(tmp_path, name, message):
    (tmp_path / name).write_text("something else")
    with pytest.raises(UserError, match=message):
        readers.read(tmp_path / name, Request())


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_streamed_npz_has_the_rows_of_a_whole_one(tmp_path, monkeypatch, save, order):
    monkeypatch.setattr(readers.arrays, "_BLOCK_ROWS", 4)
    x = np.asarray(np.arange(60).reshape(10, 2, 3), ">f4", order)
    save(tmp_path / "a.npz", x=x, y=np.array(list("abcdefghij"), "S"))
    blocks = list(readers.read_blocks(tmp_path / "a.npz", Request(streamed=True)))
    assert len(blocks) == (3 if order == "C" else 1)
    joined = readers.Records.join(blocks)
    assert_array_equal(joined.x, x)
    assert list(joined.y) == list("abcdefghij")


def test_a_fault_in_a_later_block_is_named_by_its_row(tmp_path, monkeypatch):
    monkeypatch.setattr(readers.arrays, "_BLOCK_ROWS", 4)
    bad = np.where(np.arange(10) == 9, np.inf, 1.0)
    for x, y, message in (
        (bad[:, None], np.ones(10), r"x\[9\]"),
        (np.ones((10, 1)), bad, r"y\[9\]"),
        (np.ones((10, 1)), np.ones(12), "one label for each"),
    ):
        np.savez(tmp_path / "a.npz", x=x, y=y)
        with pytest.raises(UserError, match=message):
            readers.read(tmp_path / "a.npz", Request(streamed=True))


def write_images(folder, levels, dtype=np.uint8):
    for label, level in levels.items():
        (folder / label).mkdir(parents=True)
        for i in range(10):
            Image.fromarray(np.full((8, 8), level + i, dtype)).save(folder / label / f"{i}.png")


@pytest.mark.parametrize("parts", [("train", "val"), ("Train", "Test"), ("train",)])
def test_parts_are_no_classes(tmp_path, parts):
    for number, part in enumerate(parts):
        write_images(tmp_path / part, {"dark": 40 + number, "light": 200})
    train, test = (readers.read(tmp_path, Request(split=split)) for split in ("train", "test"))
    assert set(train.y) == set(test.y) == {"dark", "light"}
    assert (train.x.min(), test.x.min()) == (40, 39 + len(parts))


def test_a_train_among_vehicles_is_a_class(tmp_path):
    write_images(tmp_path, {"train/steam": 1, "car": 2})
    assert set(readers.read(tmp_path, Request()).y) == {"train", "car"}


def test_dim_16_bit_images_keep_their_levels(tmp_path, capsys):
    write_images(tmp_path / "images", {"faint": 150, "bright": 350}, np.uint16)
    flags = [f"--model={tmp_path / 'model'}", f"--data={tmp_path / 'images'}"]
    assert cli.main(["learn", *flags]) == 0 == cli.main(["evaluate", *flags])
    assert "Accuracy: 100.00%" in capsys.readouterr().out


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems refuse such a name.")
def test_a_name_that_is_not_utf_8_is_refused(tmp_path, capsys):
    name = os.fsdecode("café".encode("latin-1"))
    write_images(tmp_path / "images", {name: 1})
    assert cli.main(["learn", f"--model={tmp_path / 'm'}", f"--data={tmp_path / 'images'}"]) == 2
    assert cli.main(["--config=digits", f"--workdir={tmp_path / name}"]) == 2
    assert capsys.readouterr().err.count("is not UTF-8") == 2
