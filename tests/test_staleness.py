"""No result, feature or model outlives the data or the code that it came from."""

import importlib
import json
import shutil
import sys
import types

import numpy as np
import pytest
from helpers import ROOT, blobs, tiny
from PIL import Image

from pgma_tf import Learner, UserError, cli, storage
from pgma_tf.config import resolve
from pgma_tf.grid import groups as grouping
from pgma_tf.runs.identity import sources_of
from pgma_tf.storage import code_hash

LDA = ["--config=custom", "--config.method=lda", "--config.lda.frequencies=200"]
EXTRACTOR = """
import numpy as np, pgma_tf
class E(pgma_tf.Extractor):
    is_costly = True
    def transform(self, x):
        from helper import gain
        return (gain() * x + np.sin(1e3 * x)).astype("f4")
"""
LOADER = """
import numpy as np, pgma_tf
from pgma_tf.data.dataset import hold_out
def load(data):
    file = np.load(data.path)
    held, train = hold_out(pgma_tf.Examples(file["x"], file["y"]), 0.4)
    return pgma_tf.Dataset(train, *hold_out(held, 0.5), class_names=tuple("abcd"))
"""


@pytest.fixture
def write(tmp_path, monkeypatch, empty_cache):
    """Works in a folder with two data sets, and returns a function that edits a module there."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    y, noise = np.arange(400) % 4, np.random.default_rng(0).normal(size=(400, 4))
    np.savez("easy.npz", x=noise + 9 * np.eye(4)[y], y=y)
    np.savez("noise.npz", x=noise, y=y)

    def forget():
        for name in ("mine", "helper"):
            sys.modules.pop(name, None)

    def write(**sources):
        for name, source in sources.items():
            (tmp_path / f"{name}.py").write_text(source)
        sys.path_importer_cache.clear()
        forget()

    yield write
    forget()


def accuracy(workdir, *flags):
    """Returns None if the run is refused."""
    if cli.main([*LDA, *flags, f"--workdir={workdir}"]):
        return None
    with open(f"{workdir}/results.json") as file:  # noqa: PTH123
        return json.load(file)["test"]["average_accuracy"]


def test_changed_code_is_refused_by_a_workdir_and_passes_the_cache_by(write, capsys):
    flags = ["--config.data.path=easy.npz", "--config.features.kind=mine:E"]
    write(mine=EXTRACTOR, helper="def gain(): return 1")
    assert accuracy("a", *flags) == 1
    write(helper="def gain():  # A comment changes nothing.\n    return 1")
    assert accuracy("a", *flags) == 1
    write(helper="def gain(): return 0")
    assert accuracy("a", *flags) is None
    assert "code or file that config.features.kind names" in capsys.readouterr().err
    assert accuracy("b", *flags, "--config.seed=1") < 0.5
    assert len(grouping.group(grouping.find_runs([storage.user_path(w) for w in "ab"]))) == 2


def test_a_saved_model_refuses_changed_code_unless_that_is_accepted(write, capsys):
    write(mine=EXTRACTOR, helper="def gain(): return 1")
    x, y = blobs([0, 1])
    Learner(tiny(method="lda", features__kind="mine:E")).learn(x, y).save("model")
    write(mine=EXTRACTOR + "    'A docstring.'\nclass Other: pass")
    assert Learner.load("model", allow=["mine"]).tasks_learned == 1
    write(helper="def gain(): return -1")
    with pytest.raises(UserError, match="code of mine:E has changed"):
        Learner.load("model", allow=["mine"])
    np.savez("a.npz", x=x, y=y)
    flags = ["--model=model", "--data=a.npz", "--allow=mine"]
    for command in (["learn"], ["evaluate"], ["predict", "--output=o.csv"]):
        assert cli.main([*command, *flags]) == 2
        assert "--accept_changed_code" in capsys.readouterr().err
    assert cli.main(["learn", *flags, "--accept_changed_code"]) == 0
    assert cli.main(["evaluate", *flags]) == 0  # The save has recorded the new code.


MODULE = """
import numpy as np, helper
from helper import scale
TABLE = {"a": 1}
TABLE["b"] = 2
class Base:
    def shift(self): return TABLE["b"]
class A(Base):
    def f(self, config): return np.sin(scale(config)) + helper.offset()
config = 1
"""
HELPER = "GAIN = 2\ndef scale(x): return GAIN * x\ndef offset(): return 3\ndef other(): return 4"


@pytest.mark.parametrize(
    ("old", "new", "counts"),
    [
        ("class A(Base):", "class A(Base):\n    'A docstring.'", False),
        ("def offset(): return", "def offset(): 'A docstring.'; return", False),
        ("config = 1", "config = 2\nclass B(A): pass\nnp.zeros(3)", False),
        ("import numpy as np,", "import os, numpy as np,", False),
        ("return 4", "return 5", False),
        ("np.sin", "np.cos", True),
        ('TABLE["b"] = 2', 'TABLE["b"] = 3', True),
        ("config = 1", "TABLE.update(b=3)", True),
        ("config = 1", "A.f = None", True),
        ('return TABLE["b"]', 'return TABLE["a"]', True),
        ("GAIN = 2", "GAIN = 3", True),
        ("return 3", "return 6", True),
    ],
)
def test_only_a_change_to_what_a_class_reaches_counts(write, old, new, counts):
    write(mine=MODULE, helper=HELPER)
    before = code_hash.of_class(importlib.import_module("mine").A)
    assert old in MODULE + HELPER
    write(mine=MODULE.replace(old, new), helper=HELPER.replace(old, new))
    assert (code_hash.of_class(importlib.import_module("mine").A) != before) == counts


def test_the_cache_notices_a_change_outside_the_code(write, monkeypatch):
    flags = ["--config.data.path=easy.npz", "--config.features.kind=mine:E"]
    write(mine=EXTRACTOR, helper="import os\ndef gain(): return float(os.environ['GAIN'])")
    monkeypatch.setenv("GAIN", "1")
    assert accuracy("a", *flags) == 1
    monkeypatch.setenv("GAIN", "0")
    assert accuracy("b", *flags) < 0.5


def test_code_in_a_notebook_is_known_by_what_it_does(monkeypatch):
    def hashed(cell):
        module = types.ModuleType("notebook")
        monkeypatch.setitem(sys.modules, "notebook", module)
        exec(f"{cell}\nclass A:\n    def f(self): return [g(k) for k in (1, 2)]", vars(module))
        return code_hash.of_class(module.A)

    cells = "GAIN = 1\ndef g(k): return GAIN * k", "GAIN = 2\ndef g(k): return GAIN * k"
    assert hashed(cells[0]) == hashed(f"other = 3\n{cells[0]}")
    assert hashed(cells[0]) == hashed(cells[0].replace(": return", ": 'A docstring.'; return"))
    assert len({*map(hashed, cells), hashed(cells[0].replace("*", "+"))}) == 3


def test_a_file_of_vectors_is_known_by_its_content(tmp_path):
    config, hashes = (
        resolve(tiny(features__kind="word_vectors", features__vectors=str(tmp_path / "v"))),
        [],
    )
    for content in ("a 1", "a 22", "a 1"):
        (tmp_path / "v").write_text(content)
        hashes.append(sources_of(config))
    assert hashes[0] == hashes[2] != hashes[1]


@pytest.mark.usefixtures("jobs_either_way")
def test_an_outside_loaders_data_is_known_by_its_content(write, capsys):
    write(mine=LOADER)
    loader = "--config.data.name=mine:load"
    assert accuracy("w", loader, "--config.data.path=easy.npz") == 1
    assert accuracy("w", loader, "--config.data.path=noise.npz") is None
    shutil.copy("easy.npz", "data.npz")
    assert accuracy("w", loader, "--config.data.path=data.npz") == 1
    search = ["search", *LDA, loader, "--config.data.path=data.npz", "--workdir=s", "--jobs=1"]
    assert cli.main([*search, "--grid=lda.shrinkage=0.1"]) == 0
    shutil.copy("noise.npz", "data.npz")
    capsys.readouterr()
    assert cli.main([*search, "--grid=lda.shrinkage=0.1"]) == 1
    assert "100.00%" not in capsys.readouterr().out


def test_a_finished_workdir_does_not_answer_for_a_missing_file(write):
    assert accuracy("w", "--config.data.path=easy.npz") == 1
    assert accuracy("w", "--config.data.path=typo.npz") is None


def test_linked_and_nested_folders_of_images_count(write, tmp_path):
    rng = np.random.default_rng(0)
    for name, gap in (("easy", 50), ("noise", 0)):
        (tmp_path / name).mkdir()
        for k, batch, i in np.ndindex(4, 2, 10):
            (folder := tmp_path / f"store/{name}/{k}/{k}{batch}").mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.uint8(rng.integers(0, 40, (8, 8)) + gap * k)).save(
                folder / f"{i}.png"
            )
        for k in range(4):
            (tmp_path / f"{name}/{k}").symlink_to(tmp_path / f"store/{name}/{k}")
    assert accuracy("w", "--config.data.path=easy") == 1
    assert accuracy("w", "--config.data.path=noise") is None
    (tmp_path / "store/easy/0/01").rename(tmp_path / "store/easy/1/01")
    assert accuracy("w", "--config.data.path=easy") is None


def test_compare_parts_seeds_whose_second_data_file_differs():
    runs = grouping.find_runs([ROOT / "results/runs/mnist-5/pgma"])
    assert len(grouping.group(runs)) == 1
    checksums = runs[0]["data"]["sha256"]
    checksums[max(checksums, key=checksums.get)] = "f" * 64
    assert sorted(map(len, grouping.group(runs).values())) == [1, 2]


def test_save_refuses_to_drop_another_writers_task(tmp_path):
    first = Learner(tiny(method="lda")).learn(*blobs([0]))
    first.save(tmp_path)
    first.save(tmp_path)
    notebook = Learner.load(tmp_path)
    Learner.load(tmp_path).learn(*blobs([1])).save(tmp_path)
    for learner in (first, notebook):
        with pytest.raises(UserError, match="saving would drop that change"):
            learner.learn(*blobs([2])).save(tmp_path)
    assert Learner.load(tmp_path).classes_.tolist() == [0, 1]
    notebook.save(tmp_path / "elsewhere")
