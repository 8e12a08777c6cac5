"""The stored runs open, match the shipped configs, and give the figures in the docs."""

import csv
import itertools
import runpy
import shutil
import subprocess

import numpy as np
import pytest
from helpers import ROOT

from pgma_tf import cli, get_config, storage
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.grid import paper, reproduction
from pgma_tf.runs.identity import changed_keys

RUNS = ROOT / "results" / "runs"
DIGITS = paper.Run(("digits", 2), "pgma")  # The README's first command, which is in no table.


def test_the_stored_runs_have_the_shipped_settings():
    differing = {}
    in_tables = [*reproduction.select(["*"]), *reproduction.select(["*"], "paper")]
    by_key = {run.key: run for run in [DIGITS, *in_tables]}
    for folder in sorted({path.parents[1] for path in RUNS.rglob("results.json")}):
        run = by_key[folder.relative_to(RUNS).as_posix()]
        paths = sorted(folder.glob("*/results.json"))
        jobs = reproduction.plan([run], len(paths), {}, RUNS)
        assert [job.workdir for job in jobs] == [path.parent for path in paths]
        for job, path in zip(jobs, paths, strict=True):
            keys = changed_keys(storage.read_json(path)["config"], job.config)
            differing[job.name] = set(keys) - {"train.eval_every"}
    assert differing and {name: keys for name, keys in differing.items() if keys} == {}


@pytest.mark.parametrize(
    "only, preset", [([], "compact"), (["generated"], "compact"), (["*-[235]/pgma"], "paper")]
)
def test_the_papers_tables_and_the_ablation_have_three_seeds_in_every_cell(only, preset):
    stored, runs = reproduction.stored_runs(RUNS, preset), reproduction.select(only, preset)
    seeds = {run.key: [results["config"]["seed"] for results in stored[run]] for run in runs}
    assert len({run.setting for run in runs}) == 11
    assert seeds == {run.key: [0, 1, 2] for run in runs}


@pytest.mark.parametrize("tasks", [2, 5])
def test_a_run_of_released_has_that_presets_settings(tasks):
    results = storage.read_json(ROOT / f"results/released/mnist-{tasks}/seed0/results.json")
    shipped = resolve(apply_overrides(get_config("mnist:released"), {"data.num_tasks": tasks}))
    assert set(changed_keys(results["config"], shipped)) <= {"train.eval_every"}
    assert results["data"]["same_as_paper"]


@pytest.mark.parametrize("preset", ["compact", "paper"])
def test_the_stored_runs_of_one_setting_have_the_same_features(preset):
    stored = reproduction.stored_runs(RUNS) | reproduction.stored_runs(RUNS, preset)
    reproduction.require_same_features(stored)
    five_tasks = [seeds for run, seeds in stored.items() if run.setting == ("cifar10", 5)]
    on_the_cnn = [
        results["data"]["features"]
        for results in itertools.chain(*five_tasks)
        if results["config"]["preset"] not in ("patches", "pretrained")
    ]
    assert len(set(on_the_cnn)) == 1


def test_tables_refuses_a_column_with_two_cnns(tmp_path, capsys):
    for method in ("pgma", "gr"):
        shutil.copytree(RUNS / "cifar10-5" / method, tmp_path / "cifar10-5" / method)
    command = ["tables", f"--workdir={tmp_path}", "--report"]
    assert cli.main(command) == 0
    path = tmp_path / "cifar10-5/gr/seed1/results.json"
    results = storage.read_json(path)
    results["data"]["features"] = "0" * 32
    storage.write_json(path, results)
    assert cli.main(command) == 2
    assert "cifar10-5/gr/seed1 have different features" in capsys.readouterr().err


def git(*arguments):
    return subprocess.check_output(["git", *arguments], cwd=ROOT, text=True).split()


def test_every_stored_run_comes_from_a_commit_in_the_history():
    if not (ROOT / ".git").exists() or git("rev-parse", "--is-shallow-repository") == ["true"]:
        pytest.skip("This copy lacks the history.")
    history = {commit[:12] for commit in git("rev-list", "HEAD")}
    paths = sorted(ROOT.glob("results/**/results.json"))
    unknown = [path for path in paths if storage.read_json(path)["commit"] not in history]
    assert paths and unknown == []


def test_the_docs_tables_are_those_of_the_stored_runs():
    script = runpy.run_path(str(ROOT / "results" / "update_docs.py"))
    blocks = script["blocks"](reproduction.stored_runs(RUNS))
    pages = {page: page.read_text("utf-8") for page in script["PAGES"]}
    for page, text in pages.items():
        assert text == script["filled"](text, blocks), f"{page.name}: run results/update_docs.py"
    assert all(any(block in text for text in pages.values()) for block in blocks.values())


def test_the_gain_of_generated_rows_is_paired_by_seed_and_follows_the_best_trial():
    layout, stored = reproduction.TABLES["generated"], reproduction.stored_runs(RUNS)
    table = reproduction.fill(layout, stored)
    with (ROOT / "results" / "trials.csv").open(encoding="utf-8") as file:
        trials = [row for row in csv.DictReader(file) if "=(0.0,0.0,0.0)" in row["settings"]]
    assert len(layout.rows) == 12
    for name, (without, gain) in layout.rows.items():
        pairs = zip(stored[gain.run], stored[without.run], strict=True)
        gaps = [a["test"]["average_accuracy"] - b["test"]["average_accuracy"] for a, b in pairs]
        entry = table.rows[name][1]
        assert entry.seeds == (0, 1, 2) and entry.mean == pytest.approx(100 * np.mean(gaps))
        assert entry.interval == pytest.approx(430.27 * np.std(gaps, ddof=1) / 3**0.5, rel=1e-3)

        own = [t for t in trials if (t["experiment"], int(t["tasks"])) == without.run.setting]
        is_full = without.run.preset == "paper"
        own = [t for t in own if ("preset=paper" in t["settings"].split()) == is_full]
        best = max(float(t["validation_accuracy"]) for t in own if t["method"] == "pgma")
        chosen = 100 * stored[without.run][0]["validation"]["average_accuracy"]
        assert chosen == pytest.approx(best, abs=0.005)
