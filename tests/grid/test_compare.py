"""The compare command, on stored runs of format 1."""

import csv

import numpy as np
import pytest
import scipy.stats
from helpers import ROOT

from pgma_tf import cli, storage
from pgma_tf.grid import compare

RUNS = ROOT / "results" / "runs"


def accuracies(name):
    paths = sorted((RUNS / name).rglob("results.json"))
    return np.array([100 * storage.read_json(path)["test"]["average_accuracy"] for path in paths])


def test_two_methods_get_a_paired_test_and_four_files(tmp_path, capsys):
    folders = [str(RUNS / "mnist-5" / method) for method in ("pgma", "gr")]
    for _ in range(2):
        assert cli.main(["compare", *folders, f"--output={tmp_path}"]) == 0
    pgma, gr = accuracies("mnist-5/pgma"), accuracies("mnist-5/gr")
    said = capsys.readouterr().out
    assert (
        f"gr, p = {scipy.stats.ttest_rel(pgma, gr).pvalue:.2g}" in said and "differ in" not in said
    )
    *_, gap = csv.DictReader((tmp_path / "compare.csv").read_text().splitlines())
    assert (gap["row"], float(gap["mean"])) == ("gr", pytest.approx(np.mean(gr - pgma), abs=1e-4))
    assert {path.suffix for path in tmp_path.iterdir()} == {".md", ".tex", ".csv", ".png"}
    (tmp_path / "compare.md").write_text("My notes")
    assert cli.main(["compare", *folders, f"--output={tmp_path}"]) == 2


def test_groups_are_named_by_what_differs_and_unlike_data_is_pointed_out():
    names = ("mnist-2/pgma-last0", "mnist-2/pgma-last80", "dbpedia-2/lda")
    groups = compare.group(compare.find_runs([RUNS / name for name in names]))
    assert list(groups) == [
        "pgma name=mnist solver.generated=(0.0, 0.0, 0.0)",
        "pgma name=mnist solver.generated=(0.0, 0.0, 0.8)",
        "lda name=dbpedia",
    ]
    assert "their data" in compare.warnings(groups)[0] and "features" in compare.warnings(groups)[1]


def test_a_report_on_runs_outside_the_grid_points_to_compare(capsys):
    assert cli.main(["tables", "--report", f"--workdir={RUNS / 'digits-2'}"]) == 2
    assert "pgma compare" in capsys.readouterr().err


def test_a_repeat_with_another_result_is_its_own_group_and_a_copy_is_not():
    runs = compare.find_runs([RUNS / "mnist-5" / "gr"])
    changed = [run | {"test": run["test"] | {"average_accuracy": 0.5}} for run in runs]
    groups = compare.group([*runs, *changed, dict(runs[0])])
    assert groups == {"gr repeat=1": runs, "gr repeat=2": changed}
