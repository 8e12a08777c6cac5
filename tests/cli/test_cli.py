"""Flags, and what the user reads after a mistake."""

import subprocess
import sys

import pytest
from helpers import ROOT, launch

from pgma_tf import __version__, cli


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--config=mnist --config.train.step_per_task=3", "Did you mean 'train.steps_per_task'"),
        ("--config=mnist --config.num_tasks=3", "Did you mean data.num_tasks"),
        ("--config=mnist:papr", "Unknown preset 'papr'. Did you mean 'paper'"),
        ("--config=mnist --config.data.name=digits", "comes with the experiment"),
        ("--config=mnist --config.preset=auto", "Unknown preset 'auto'"),
        ("--config=mnsit", "Did you mean 'mnist'"),
        ("--config=nowhere/mine.py", "There is no file nowhere/mine.py"),
        ("--config=mnist --config.method=ewk", "Did you mean 'ewc'"),
        ("--config=mnist --config.data.num_tasks=11", "10 classes cannot make 11"),
        ("--config=digits --config.data.num_tasks=11", "10 classes cannot make 11"),
        ("--config=mnist --config.data.num_tasks=0", "must be a whole number from 1"),
        ("--config=mnist --config.seed=one", "config.seed is 'one'"),
        ("--config=mnist --config.solver.generated=0,0,2", "each a number from 0 to 1"),
        ("--config=mnist --config.solver.hidden=100", "the solver has 2 layers"),
        ("--config=mnist --config.data.dir=nowhere", "nowhere, which is not a folder"),
        ("--config=digits --config.ewc.strength=5", "ewc.strength has no effect on pgma."),
        ("search --config=digits --grid=ewc.strength=1,2", "has no effect on pgma."),
        ("tables --only=mnist-2/[gp]* --config.ewc.strength=1", "no effect on gr or pgma or plus."),
        ("--config=mnist", "Set PGMA_DATA_DIR to a folder, and put train-images-idx3-ubyte.gz"),
        ("--config=thucnews", "cnews.train.txt"),
        ("--config=mnist --workdri=a", "Did you mean '--workdir'"),
        ("--config=mnist tables", "The command comes first"),
        ("--workdir=a", "Name an experiment"),
        ("--flagfile=absent.txt", "absent.txt"),
        ("tabels", "Did you mean 'tables'"),
        ("tables --only=table5", "selects nothing"),
        ("tables --shard=2/2", "I from 0 to N - 1"),
        ("tables --seeds=0", "seeds"),
        ("tables --config.seed=1", "Use --only, --seeds and --preset"),
        ("tables --report", "holds no finished run"),
        ("search --config=digits", "Say what to vary"),
        ("search --config=digits --grid=loss.mmd", "KEY=VALUE,VALUE"),
        ("search --config=digits --grid=loss.mmd=1,-1", "config.loss.mmd is -1"),
    ],
)
def test_a_mistake_gets_a_short_message(
    arguments, message, capsys, tmp_path, monkeypatch, empty_cache
):
    monkeypatch.chdir(tmp_path)
    assert cli.main(arguments.split()) == 2
    error = capsys.readouterr().err
    assert message in error and len(error.splitlines()) <= 4
    assert not (tmp_path / "runs").exists()


@pytest.mark.process
def test_the_process_exits_with_status_2_and_no_traceback():
    done = launch("--config=mnist:nope")
    assert done.returncode == 2 and done.stderr.startswith("Error: Unknown preset")


@pytest.mark.parametrize("command", cli.COMMANDS)
@pytest.mark.process
def test_help_does_not_wait_for_tensorflow(command):
    code = (
        f"import sys; from pgma_tf import cli; cli.main([{command!r}, '-h']); print(*sys.modules)"
    )
    words = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True).split()
    assert "Flags:" in words
    assert not {"tensorflow", "keras", "sklearn", "matplotlib", "scipy"}.intersection(words)


def test_overrides_work_inside_a_flagfile(tmp_path, capsys):
    file = tmp_path / "flags.txt"
    file.write_text("# Five tasks\n--config=mnist\n--config.data.num_tasks=5\n")
    assert cli.main(["config", f"--flagfile={file}", "--config.seed", "7"]) == 0
    shown = capsys.readouterr().out
    assert "data.num_tasks = 5 " in shown and "seed = 7 " in shown


def test_a_broken_config_file_is_named(tmp_path, capsys):
    file = tmp_path / "mine.py"
    file.write_text(
        "import pgma_tf\ndef get_config():\n    config = pgma_tf.get_config('mnist')\n"
        "    config.train.stepz = 1\n    return config"
    )
    assert cli.main([f"--config={file}"]) == 2
    assert "Unknown config key 'train.stepz'" in capsys.readouterr().err
    file.write_text("get_config = lambda: 1 / 0")
    assert cli.main([f"--config={file}"]) == 2
    assert "mine.py failed" in capsys.readouterr().err


def test_a_config_file_may_set_only_some_keys(tmp_path, capsys):
    file = tmp_path / "mine.py"
    file.write_text(
        "from ml_collections import ConfigDict\nget_config = lambda: ConfigDict({'seed': 4})"
    )
    assert cli.main(["config", f"--config={file}", "--config.solver.keep=0.5"]) == 0
    shown = capsys.readouterr().out
    assert "seed = 4 " in shown and "solver.keep = 0.5 " in shown


def test_the_version_is_the_same_everywhere(capsys):
    assert cli.main(["--version"]) == 0
    assert capsys.readouterr().out == f"pgma_tf {__version__}\n"
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text()
    assert f"\n## {__version__}" in (ROOT / "CHANGELOG.md").read_text()
