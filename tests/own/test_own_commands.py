"""learn, evaluate, predict and export, from files to results."""

import csv
import errno
import json
import os
import re
import shutil
import subprocess
import sys
import time
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_arrays, blobs, launch_command
from sklearn.datasets import load_wine

from pgma_tf import Learner, cli, storage
from pgma_tf.own.unfinished import Unfinished
from pgma_tf.reporting import scores
from pgma_tf.storage.legacy.migration import FORMAT_VERSION

NAMES = np.array(["007", "=cmd|x", "a_b & c"])
PLUS = ("--config.method=plus", "--config.train.steps_per_task=200")


def pgma(command, *rest, **flags):
    return cli.main([command, *rest, *(f"--{name}={value}" for name, value in flags.items())])


def contents(folder):
    return {p.name: p.read_bytes() for p in folder.glob("model*")}


def teach_both_tasks(wine, folder, *flags):
    first = {"data": wine / "one.csv", "label_column": "cultivar"}
    assert pgma("learn", *flags, model=folder / "first", **first) == 0
    shutil.copytree(folder / "first", folder / "second")
    assert pgma("learn", model=folder / "second", data=wine / "two.csv") == 0
    return folder


@pytest.fixture(scope="module")
def wine(tmp_path_factory):
    """A folder with two tasks, a test file, and the model after each task."""
    folder, data = tmp_path_factory.mktemp("wine"), load_wine(as_frame=True)
    table = data.data.assign(cultivar=NAMES[data.target])
    is_test = np.arange(len(table)) % 3 == 0
    table[is_test].to_csv(folder / "test.csv")
    table[~is_test & (data.target < 2)].to_csv(folder / "one.csv", index=False)
    later = table[~is_test & (data.target == 2)].iloc[:, ::-1].rename(columns=str.upper)
    later.to_csv(folder / "two.csv", index=False, sep=";", decimal=",")
    return teach_both_tasks(folder, folder)


@pytest.fixture(scope="module")
def networks(wine, tmp_path_factory):
    """A folder with the model of `plus` after each of those tasks."""
    folder = tmp_path_factory.mktemp("networks")
    return teach_both_tasks(wine, folder, *PLUS, "--config.replay.bank_size=2000")


@pytest.fixture
def model(wine, tmp_path):
    return shutil.copytree(wine / "first", tmp_path / "model")


def test_wine_from_learn_to_predict(wine, tmp_path, capsys):
    given = {"model": wine / "second", "data": wine / "test.csv"}
    assert pgma("predict", output=tmp_path / "out.csv", **given) == 0
    rows = list(csv.DictReader((tmp_path / "out.csv").read_text().splitlines()))
    assert {row["prediction"] for row in rows} == {"007", "'=cmd|x", "a_b & c"}
    truth = pd.read_csv(wine / "test.csv", dtype=str).cultivar
    accuracy = np.mean(truth == [row["prediction"].lstrip("'") for row in rows])
    assert accuracy >= 0.9
    assert pgma("evaluate", output=tmp_path / "out.md", **given) == 0
    assert f"Accuracy: {accuracy:.2%}" in capsys.readouterr().out
    assert r"| =cmd\|x | 24 |" in (tmp_path / "out.md").read_text()


def test_predicting_more_rows_takes_no_more_memory(tmp_path):
    Learner().learn(*blobs([0, 1])).save(tmp_path / "model")
    files = {"model": tmp_path / "model", "data": tmp_path / "x.npz", "output": tmp_path / "y.csv"}
    peaks = []
    for rows in (40_000, 120_000):
        np.savez(files["data"], x=np.ones((rows, 6)))
        tracemalloc.start()
        assert pgma("predict", **files) == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert files["output"].read_text().splitlines()[-1].startswith(f"{rows - 1},")
    assert peaks[1] < peaks[0] + files["data"].stat().st_size / 10


def test_labels_stay_text_in_reports():
    pairs = [(r"\input{x} 5%",) * 2, ("<b>*a* _b_ c_d",) * 2, ("@x", "-1"), ("-1", "-1")]
    counts = scores.Confusion(dict.fromkeys(pairs, 1), [true for true, p in pairs if true == p])
    written = {suffix: write(counts.table()) for suffix, write in scores.FORMATS.items()}
    assert r"\textbackslash{}input\{x\} 5\% & 1 & 100.00" in written[".tex"]
    assert r"| \<b\>\*a\* \_b\_ c_d | 1 |" in written[".md"]
    assert "\n-1,1,100.00," in written[".csv"] and "\n'@x,1,0.00," in written[".csv"]
    assert "counted as wrong: '@x'" in scores.summary(counts)


def test_a_model_is_two_files_with_no_example(wine, networks):
    frame = pd.read_csv(wine / "one.csv").drop(columns="cultivar")
    for model in (wine / "second", networks / "second"):
        manifest, arrays = storage.read_bundle(model / "model.json")
        assert {p.name for p in model.iterdir()} - {".lock"} == {"model.json", manifest["arrays"]}
        stored = b"".join(array.tobytes() for array in arrays.values())
        for row in (*frame.to_numpy(np.float32), *Learner.load(model).extract(frame)):
            assert row[:3].tobytes() not in stored


def test_an_export_replaces_only_an_export(wine, tmp_path):
    for _ in range(2):  # The second replaces the first.
        assert pgma("export", model=wine / "second", output=tmp_path / "out") == 0
    assert pgma("export", model=wine / "second", output=wine) == 2


@pytest.mark.multiprocess
def test_the_export_runs_without_the_package(wine, networks, tmp_path):
    assert pgma("export", model=wine / "second", output=tmp_path / "out") == 0
    assert pgma("export", model=networks / "second", output=tmp_path / "plus") == 0
    script = (
        "import sys; sys.modules['pgma_tf'] = None\n"
        "import json, pandas, tensorflow as tf\n"
        "for model in map(tf.saved_model.load, ('out', 'plus')):\n"
        "  x = pandas.read_csv(sys.argv[1])[[name.decode() for name in model.columns.numpy()]]\n"
        "  out = model(x.to_numpy('float32'))\n"
        "  labels = [label.decode() for label in out['prediction'].numpy()]\n"
        "  print(json.dumps([labels, out['probabilities'].numpy().tolist()]))"
    )
    command = [sys.executable, "-c", script, wine / "test.csv"]
    lines = subprocess.check_output(command, cwd=tmp_path).splitlines()
    for folder, line in zip((wine, networks), lines, strict=True):
        labels, probabilities = json.loads(line)
        learner, frame = Learner.load(folder / "second"), pd.read_csv(wine / "test.csv")
        assert labels == learner.predict(frame).tolist()
        np.testing.assert_allclose(probabilities, learner.predict_proba(frame), atol=1e-5)


@pytest.mark.process
def test_a_killed_learn_leaves_the_model_and_resumes_exactly(wine, networks, tmp_path, capsys):
    model = shutil.copytree(networks / "first", tmp_path / "model")
    flags = ("--config.train.checkpoint_seconds=0", f"--data={wine / 'two.csv'}")
    work = Unfinished(model)
    with subprocess.Popen(launch_command("learn", f"--model={model}", *flags)) as process:
        while not work.checkpoint.exists():
            assert process.poll() is None
            time.sleep(0.005)
        assert pgma("learn", *flags, model=model) == 2
        process.kill()
    assert "Another run is writing" in capsys.readouterr().err
    assert contents(model) == contents(networks / "first")
    assert not [path for path in model.iterdir() if path.is_dir()]
    assert work.folder.stat().st_mode & 0o077 == 0
    assert pgma("learn", *flags, model=model) == 0
    assert "Resuming at step" in capsys.readouterr().err
    assert_same_arrays(
        *(storage.read_bundle(m / "model.json")[1] for m in (model, networks / "second"))
    )
    assert not work.exists()


def test_a_finished_task_is_not_learned_twice(wine, model, capsys):
    assert pgma("learn", model=model, data=wine / "one.csv") == 0
    assert "Nothing was changed" in capsys.readouterr().out


def test_a_model_takes_its_own_settings_again_and_no_others(wine, networks, tmp_path, capsys):
    model = shutil.copytree(networks / "first", tmp_path / "model")
    assert pgma("learn", *PLUS, model=model, data=wine / "one.csv") == 0
    assert "Nothing was changed" in capsys.readouterr().out
    assert pgma("learn", "--config.wae.latent_size=3", model=model, data=wine / "two.csv") == 2
    assert "13 there, 3 now" in capsys.readouterr().err
    assert contents(model) == contents(networks / "first")


def test_mistakes_leave_the_model_as_it_was(wine, model, tmp_path, capsys):
    lines = (wine / "two.csv").read_text().splitlines()
    (tmp_path / "bad.csv").write_text("\n".join([*lines[:4], lines[4].rpartition(";")[0]]))
    np.savez(tmp_path / "narrow.npz", x=np.ones((3, 5)), y=[1, 2, 3])
    good = {"model": model, "data": wine / "two.csv"}
    for status, message in [
        (lambda: pgma("learn", model=model, data=tmp_path / "bad.csv"), "bad.csv, row 5"),
        (lambda: pgma("learn", model=model, data=tmp_path / "narrow.npz"), "narrow.npz: The"),
        (lambda: pgma("learn", "--config.mixture.fewest_rows=3", **good), "5 there, 3 now"),
        (lambda: pgma("learn", model=wine, data=wine / "two.csv"), "not empty"),
        (lambda: pgma("learn", model=tmp_path / "new", data=tmp_path / "none"), "no file"),
        (lambda: pgma("predict", output=wine / "two.csv", **good), "Name a new file"),
        (lambda: pgma("predict", **good), "--output is missing"),
    ]:
        assert status() == 2
        assert message in capsys.readouterr().err
    assert contents(model) == contents(wine / "first")
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("failing_write", [1, 2])
def test_a_full_disk_leaves_the_last_good_model(wine, model, monkeypatch, failing_write):
    learner, writes = Learner.load(model), []

    def fsync(_):
        writes.append(None)
        if len(writes) == failing_write:
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(ValueError, match="No space left"):
        learner.save(model)
    assert contents(model) == contents(wine / "first")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "Upgrade"),
        ({"config": {"solver": {"depth": 3}}}, "needs a newer release of pgma_tf, or the ext"),
        ({"config": {"decay": {"strength": 3}}}, "Unknown config key 'decay.strength'"),
        ({"classes": []}, "model.json is missing or damaged"),
        ({"features": {}}, "model.json is missing or damaged"),
        ({"arrays": "gone.npz"}, "gone.npz is missing or damaged"),
    ],
)
def test_a_corrupt_or_newer_model_is_named(wine, model, capsys, change, message):
    path = model / "model.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    before = contents(model)
    assert pgma("learn", "--overwrite", model=model, data=wine / "two.csv") == 2
    assert message in capsys.readouterr().err
    assert contents(model) == before


def test_int_labels_become_text_when_a_file_brings_words(tmp_path):
    for name, label in (("a", "7"), ("b", "007")):
        (tmp_path / name).write_text(f"v,label\n1,{label}\n2,{label}\n")
        flags = ("--config.method=lda",)
        assert pgma("learn", *flags, model=tmp_path / "m", data=tmp_path / name) == 0
    assert Learner.load(tmp_path / "m").classes_.tolist() == ["007", "7"]


def test_precision_recall_and_the_confusion_matrix():
    counts = {("a", "a"): 3, ("a", "b"): 1, ("b", "b"): 2, ("new", "b"): 2, ("b", "c"): 1}
    confusion = scores.Confusion(counts, ["b", "a", "c", "unused"])
    assert confusion.measures["b"] == [2 / 5, 2 / 3, 0.5] and confusion.measures["new"] == [0, 0, 0]
    assert confusion.matrix() == [
        ["true / predicted", "b", "a", "c", "new"],
        ["b", "2", "0", "1", "0"],
        ["a", "1", "3", "0", "0"],
        ["new", "2", "0", "0", "0"],
    ]
    assert re.search(r"mean of classes +46.67 +47.22 +45.24", scores.summary(confusion))


def test_a_mixed_table_from_learn_to_predict(tmp_path, capsys):
    rows = [
        f"r{i},{'' if i == 7 else i % 5},{('red', 'green')[i % 2]},{'ab'[i % 2]}" for i in range(40)
    ]
    later = [f"s{i},{'NA' if i == 3 else i % 5},blue,c" for i in range(40)]
    for name, lines in {"one": rows, "two": later, "all": rows + later}.items():
        (tmp_path / name).write_text("\n".join(["id,size,colour,label", *lines]))
    for name in ("one", "two"):
        assert pgma("learn", model=tmp_path / "m", data=tmp_path / name) == 0
    said = capsys.readouterr().out
    assert "1 of them new: 'c'." in said and "just taught: 100.00%" in said
    given = {"model": tmp_path / "m", "data": tmp_path / "all"}
    assert pgma("predict", "--probabilities", output=tmp_path / "out.csv", **given) == 0
    assert "2 row(s) have a missing cell" in capsys.readouterr().err
    out, truth = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(tmp_path / "all")
    assert out.id.equals(truth.id) and out.prediction.equals(truth.label)
    np.testing.assert_allclose(out[["p(a)", "p(b)", "p(c)"]].max(axis=1), out.confidence, atol=1e-4)
    assert pgma("evaluate", confusion=tmp_path / "c.csv", **given) == 0
    assert (tmp_path / "c.csv").read_text().endswith("a,20,0,0\nb,0,20,0\nc,0,0,40\n")


def test_penguins_in_three_tasks_of_one_class(real_data, tmp_path):
    header, *rows = (
        (real_data("tables/penguins.csv") / "tables/penguins.csv").read_text().splitlines()
    )
    train = [row for i, row in enumerate(rows) if i % 3]
    for species in ("Adelie", "Gentoo", "Chinstrap"):
        (tmp_path / "a.csv").write_text("\n".join([header, *(r for r in train if species in r)]))
        assert (
            pgma("learn", model=tmp_path / "m", data=tmp_path / "a.csv", label_column="species")
            == 0
        )
    test = pd.read_csv(real_data("tables/penguins.csv") / "tables/penguins.csv")[::3]
    assert (Learner.load(tmp_path / "m").predict(test) == test.species).mean() >= 0.95


def test_control_characters_stay_text(tmp_path, capsys):
    (tmp_path / "a.csv").write_bytes(b'v\x1b[2J,label\n1,"a\rb"\n2,"a\rb"\nx,"a\rb"\n')
    given = {"model": tmp_path / "m", "data": tmp_path / "a.csv"}
    assert pgma("learn", **given) == 2
    assert r"column 'v\x1b[2J' is 'x'" in capsys.readouterr().err
    (tmp_path / "a.csv").write_bytes(b'v,label\n1,"a\rb"\n2,"a\rb"\n3,"a\rb"\n')
    assert pgma("learn", **given) == 0 == pgma("predict", output=tmp_path / "out.csv", **given)
    assert "teach a class poorly: 'a\\rb'" in capsys.readouterr().err
    assert pd.read_csv(tmp_path / "out.csv").prediction.tolist() == ["a\rb"] * 3
