"""Nothing of the user's is overwritten or removed, and nothing of ours is left behind."""

import json
import os
import shutil
import signal
import stat
import subprocess
import sys
import threading

import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, assert_same_arrays, blobs, short_digits, tiny

from pgma_tf import Learner, UserError, cli, experiment, storage
from pgma_tf.core import Model
from pgma_tf.runs.sequence import TaskSequence
from pgma_tf.storage import ownership

X, Y = blobs([0, 1])


@pytest.fixture(scope="module")
def learner():
    return Learner(tiny(method="lda")).learn(X, Y)


@pytest.fixture
def here(learner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    learner.save("model")
    np.savez("a.npz", x=X, y=Y)
    return tmp_path


def pgma(command, *flags):
    return cli.main([command, "--model=model", "--data=a.npz", *flags])


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.mark.parametrize("name", ["assets/logo.txt", "saved_model.pb", "variables/notes"])
def test_export_refuses_a_folder_of_the_users(learner, tmp_path, name):
    mine = put(tmp_path / name)
    with pytest.raises(UserError, match="did not write it"):
        learner.export(tmp_path)
    assert mine.read_text() == "mine"


def test_export_keeps_a_file_added_to_an_earlier_one(learner, tmp_path):
    learner.export(tmp_path)
    mine = put(tmp_path / "assets.extra/warmup")
    with pytest.raises(UserError, match="warmup exists"):
        learner.export(tmp_path)
    assert mine.exists()


@pytest.mark.process
def test_saving_keeps_backups_and_permissions_and_clears_what_a_kill_left(learner, here):
    (arrays,) = (here / "model").glob("*.npz")
    backup = shutil.copy(arrays, here / "model/model-20261226.npz")
    storage.write_arrays(orphan := here / "model/model-0123abcd.npz", {})
    script = "import pathlib; from pgma_tf.storage import ownership as o\n"
    script += f"o.partial_beside(pathlib.Path({str(arrays)!r})).touch()"
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)
    (live := ownership.partial_beside(arrays)).touch()
    for path in (arrays, here / "model/model.json"):
        path.chmod(0o600)
    assert pgma("learn") == 0
    new = here / "model" / storage.read_json(here / "model/model.json")["arrays"]
    assert not orphan.exists()
    assert set((here / "model").iterdir()) - {here / "model/.lock"} == {
        backup,
        live,
        new,
        here / "model/model.json",
    }
    assert {stat.S_IMODE(p.stat().st_mode) for p in (new, new.with_name("model.json"))} == {0o600}

    storage.write_arrays(here / "model/.unfinished" / f"{'a' * 32}.npz", {})
    assert pgma("learn") == 0 and not (here / "model/.unfinished").exists()


@pytest.mark.parametrize("text", ['{"format": "layers-model"}', '{"format_version": 1, "a": 2}'])
def test_a_foreign_model_json_is_refused(learner, tmp_path, text):
    mine = put(tmp_path / "model.json", text)
    with pytest.raises(UserError, match="did not write it"):
        learner.save(tmp_path)
    assert mine.read_text() == text


@pytest.mark.parametrize("name", ["config.json", "results.json", "curves.png", "model/a.h5"])
def test_a_workdir_with_the_users_files_is_refused(tmp_path, name):
    mine = put(tmp_path / name)
    with pytest.raises(UserError, match="did not write it"):
        experiment.run(short_digits(), tmp_path)
    assert [path for path in tmp_path.rglob("*") if path.is_file()] == [mine]


@pytest.mark.parametrize("flag", ["predict --output", "evaluate --output", "evaluate --confusion"])
def test_an_output_replaces_only_an_earlier_output(here, flag):
    command = f"{flag}=out.csv".split()
    assert pgma(*command) == 0 == pgma(*command)
    mine = put(here / "out.csv", "label,mine")
    assert pgma(*command) == 2 and mine.read_text() == "label,mine"
    assert pgma(*command, "--overwrite") == 0 and mine.read_text() != "label,mine"


def edit(path):
    path.write_bytes(path.read_bytes() + b"my notes\n")
    return path.read_bytes()


@pytest.mark.parametrize("command", ["predict --output=o.csv", "evaluate --output=o.md"])
def test_an_edited_output_is_kept(here, command, capsys):
    assert pgma(*command.split()) == 0
    path = here / command.partition("=")[2]
    edited = edit(path)
    assert pgma(*command.split()) == 2 and path.read_bytes() == edited
    assert "--overwrite" in capsys.readouterr().err


def test_another_tools_file_with_our_header_is_kept(here):
    mine = put(here / "out.csv", "row,prediction,confidence\n0,from another tool,1\n")
    assert pgma("predict", "--output=out.csv") == 2 and "another tool" in mine.read_text()


def test_an_output_stays_replaceable_when_its_folder_moves(tmp_path):
    storage.write_outputs({tmp_path / "a/out.md": "one"})
    moved = (tmp_path / "a").rename(tmp_path / "b")
    storage.write_outputs({moved / "out.md": "two"})
    assert (moved / "out.md").read_text() == "two"


def test_an_edit_made_while_we_write_is_kept(tmp_path):
    with pytest.raises(UserError, match="did not write it"), storage.output_file(tmp_path / "o"):
        put(tmp_path / "o")
    assert (tmp_path / "o").read_text() == "mine"


@pytest.mark.parametrize("suffix", ["tex", "pdf"])
def test_compare_writes_nothing_over_or_beside_an_edited_file(tmp_path, suffix):
    runs = [str(ROOT / "results/runs/mnist-5" / name) for name in ("pgma", "gr")]
    command = ["compare", *runs, f"--output={tmp_path}"]
    assert cli.main(command) == 0 == cli.main([*command, "--labels=A,B"])
    edit(tmp_path / f"compare.{suffix}")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert cli.main(command) == 2
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    assert cli.main([*command, "--overwrite"]) == 0
    assert b"my notes" not in (tmp_path / f"compare.{suffix}").read_bytes()


def test_tables_keeps_an_edited_table(tmp_path):
    shutil.copytree(ROOT / "results/runs/mnist-5/pgma", tmp_path / "mnist-5/pgma")
    command = ["tables", "--report", f"--workdir={tmp_path}"]
    assert cli.main(command) == 0
    edited = edit(tmp_path / "tables/table2.tex")
    assert cli.main(command) == 2 and (tmp_path / "tables/table2.tex").read_bytes() == edited
    assert cli.main([*command, "--overwrite"]) == 0


def test_an_edited_model_json_is_kept_but_new_line_endings_are_no_edit(learner, here):
    path = here / "model/model.json"
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert pgma("learn") == 0
    path.write_text(json.dumps(json.loads(path.read_text()) | {"notes": "mine"}))
    with pytest.raises(UserError, match="overwrite=True"):
        Learner.load("model").save("model")
    np.savez("a.npz", x=X + 1, y=Y)
    assert pgma("learn") == 2 and "mine" in path.read_text()
    assert pgma("learn", "--overwrite") == 0


def test_an_edited_export_is_kept(learner, tmp_path):
    learner.export(tmp_path)
    learner.export(tmp_path)
    edited = edit(tmp_path / "saved_model.pb")
    with pytest.raises(UserError, match=r"saved_model\.pb exists"):
        learner.export(tmp_path)
    assert (tmp_path / "saved_model.pb").read_bytes() == edited
    learner.export(tmp_path, overwrite=True)
    mine = put(tmp_path / "notes.txt")
    with pytest.raises(UserError, match="choose another folder"):
        learner.export(tmp_path, overwrite=True)
    assert mine.exists()


def test_links_pipes_and_devices_are_written_through(here, capfd):
    (here / "link.csv").symlink_to("real.csv")
    os.mkfifo("pipe")
    piped = []
    reader = threading.Thread(target=lambda: piped.append((here / "pipe").read_text()), daemon=True)
    reader.start()
    for output in ("link.csv", "pipe", "/dev/stdout"):
        capfd.readouterr()
        assert pgma("predict", f"--output={output}") == 0
    reader.join()
    assert (here / "link.csv").is_symlink() and (here / "pipe").is_fifo()
    assert piped[0] == (here / "real.csv").read_text() == capfd.readouterr().out


def test_a_tilde_is_the_home_folder(learner, here, monkeypatch):
    monkeypatch.setenv("HOME", str(here / "home"))
    learner.save("~/m")
    assert (here / "home/m/model.json").exists() and Learner.load("~/m").tasks_learned == 1


def test_sigterm_leaves_no_partial_file(here, monkeypatch):
    monkeypatch.setattr(Model, "logits", lambda *_: signal.raise_signal(signal.SIGTERM))
    assert pgma("predict", "--output=out.csv") == 130
    assert {path.name for path in here.iterdir()} == {"model", "a.npz"}


def test_no_flipped_bit_gives_other_values(tmp_path):
    arrays = {"a": np.arange(6.0).reshape(2, 3), "b": np.ones(2, np.int32)}
    storage.write_bundle(tmp_path / "m.json", {}, arrays)
    (path,) = tmp_path.glob("*.npz")
    whole = path.read_bytes()
    for place in range(8 * len(whole)):
        content = bytearray(whole)
        content[place // 8] ^= 1 << place % 8
        path.write_bytes(content)
        try:
            assert_same_arrays(storage.read_bundle(tmp_path / "m.json")[1], arrays)
        except UserError as error:
            assert "damaged" in str(error)


def test_a_full_disk_too_little_memory_and_broken_results_are_named(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="does not fit in memory"):
        Learner(tiny(solver__hidden=(2000000, 2000000))).learn(X, Y)
    put(tmp_path / "a/results.json", json.dumps({"format_version": 1}))
    with pytest.raises(UserError, match="it has no 'config'"):
        experiment.run(short_digits(), tmp_path / "a")

    def full(self):
        raise tf.errors.ResourceExhaustedError(None, None, "events; No space left on device")

    monkeypatch.setattr(TaskSequence, "run", full)
    with pytest.raises(UserError, match="disk is full"):
        experiment.run(short_digits(), tmp_path / "b")
