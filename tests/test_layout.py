"""The package's shape, and what WORKSPACE.md says of it."""

import graphlib
import re
import subprocess
import sys
import traceback
from pathlib import Path

import grimp
import pytest
from helpers import PRESETS, ROOT, python_blocks

from pgma_tf import PGMA, cli, experiment, get_config, storage
from pgma_tf.config import apply_overrides, plugins
from pgma_tf.methods import baselines

PACKAGE = ROOT / "pgma_tf"
WORKSPACE = (ROOT / "WORKSPACE.md").read_text("utf-8")


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("pgma_tf", cache_dir=None)  # It sees imports under TYPE_CHECKING too.
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert len(list(graphlib.TopologicalSorter(imports).static_order())) == len(imports)


def modules_after(code):
    script = f"import sys; from pgma_tf import cli; {code}; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", script], cwd=ROOT, text=True).split()


def test_the_root_has_at_most_ten_modules():
    assert len(list(PACKAGE.glob("*.py"))) <= 10


@pytest.mark.multiprocess
def test_a_run_on_the_papers_data_imports_nothing_of_own(real_data, tmp_path):
    real_data("mnist")
    short = ["--config.train.steps_per_task=2", "--config.replay.bank_size=200"]
    command = ["--config=mnist", f"--workdir={tmp_path}", *short]
    modules = modules_after(f"assert cli.main({command}) == 0")
    assert "pgma_tf.methods.pgma" in modules
    assert not [each for each in modules if each.startswith(("pgma_tf.own", "pgma_tf.learner"))]


def test_the_walk_to_a_step_is_the_one_that_a_run_takes(tmp_path, monkeypatch):
    calls = []

    def step(*arguments):
        calls.extend(f for f in traceback.extract_stack() if PACKAGE in Path(f.filename).parents)
        raise KeyboardInterrupt

    monkeypatch.setattr(PGMA, "step", step)
    assert cli.main(["--config=digits", f"--workdir={tmp_path}"]) == 130
    walk = WORKSPACE.partition("## Tests")[0]
    *names, last = re.findall(r"^\d+\. `([\w.]+)`", walk, re.MULTILINE)
    assert [call.name for call in calls] == [name.rpartition(".")[2] for name in names]
    assert all(f"`{Path(call.filename).relative_to(PACKAGE).as_posix()}`" in walk for call in calls)
    assert last == "PGMA.step" and len(names) < 10


def test_the_recipe_for_a_baseline_works(tmp_path, monkeypatch):
    (source,) = python_blocks("WORKSPACE.md")
    (tmp_path / "shrink.py").write_text(source)
    monkeypatch.setattr(baselines, "__path__", [*baselines.__path__, str(tmp_path)])
    entry = re.search(r'^    "(\w+)": "(.*)",$', WORKSPACE, re.MULTILINE)
    monkeypatch.setitem(plugins.METHODS, *entry.groups())
    command = re.search(r"Now `pgma (.*?)`", WORKSPACE)[1].split()

    assert cli.main([*command, f"--workdir={tmp_path / 'run'}"]) == 0
    results = storage.read_json(tmp_path / "run/results.json")
    assert results["config"]["shrink"] == {"strength": 0.001}
    assert results["test"]["last_task_accuracy"] > 0.9
    for preset in PRESETS:
        config = apply_overrides(get_config(preset), {"method": "shrink"})
        assert experiment.check(config).shrink.strength == 1e-4


def test_no_class_that_is_never_asked_for_its_settings_has_any():
    for name in plugins._IN_THE_SCHEMA:
        key = "method" if name in plugins.METHODS else "features.kind"
        assert not plugins.declared_keys(plugins.class_for(key, name))


@pytest.mark.process
def test_a_mistake_in_a_config_does_not_wait_for_tensorflow():
    mistakes = [["--config=cifar10", "--config.seed=-1"], ["--config=custom", "--config.sede=1"]]
    modules = modules_after(f"assert list(map(cli.main, {mistakes})) == [2, 2]")
    assert "tensorflow" not in modules
