"""The compare command, on stored runs."""

import csv
import shutil

import numpy as np
import pandas as pd
import pytest
import scipy.stats
from helpers import ROOT

import pgma_tf
from pgma_tf import cli, storage
from pgma_tf.grid import compare
from pgma_tf.grid import groups as grouping
from pgma_tf.reporting import figures

RUNS = ROOT / "results" / "runs"


def accuracies(name):
    paths = sorted((RUNS / name).rglob("results.json"))
    return np.array([100 * storage.read_json(path)["test"]["average_accuracy"] for path in paths])


def test_two_methods_get_a_paired_test_and_their_files(tmp_path, capsys):
    folders = [str(RUNS / "mnist-5" / method) for method in ("pgma", "gr")]
    for _ in range(2):
        assert cli.main(["compare", *folders, f"--output={tmp_path}"]) == 0
    pgma, gr = accuracies("mnist-5/pgma"), accuracies("mnist-5/gr")
    said = capsys.readouterr().out
    assert (
        f"GR, p = {scipy.stats.ttest_rel(pgma, gr).pvalue:.2g}" in said and "their data" not in said
    )
    *_, gap = csv.DictReader((tmp_path / "compare.csv").read_text().splitlines())
    assert (gap["row"], float(gap["mean"])) == ("GR", pytest.approx(np.mean(gr - pgma), abs=1e-4))
    assert {path.suffix for path in tmp_path.glob("[!.]*")} == {
        ".md",
        ".tex",
        ".csv",
        ".png",
        ".pdf",
    }
    assert f"| PGMA | **{pgma.mean():.2f} ±" in said and f"| GR | {gr.mean():.2f} ±" in said
    assert rf"PGMA & \textbf{{{pgma.mean():.2f} $" in (tmp_path / "compare.tex").read_text()
    plot = (tmp_path / "compare.pdf").read_bytes()
    assert b"/Subtype /Image" not in plot and b"/Type3" not in plot


@pytest.mark.parametrize("name", ["compare.md", "compare_settings.md", "compare.pdf"])
def test_a_file_of_the_users_stays(tmp_path, name):
    theirs = b"%PDF-1.5\nA paper that includes a plot with /Creator (pgma_tf)"
    (tmp_path / name).write_bytes(theirs)
    assert cli.main(["compare", str(RUNS / "mnist-5/gr"), f"--output={tmp_path}"]) == 2
    assert (tmp_path / name).read_bytes() == theirs


def test_a_plot_is_replaced_unless_a_viewer_has_added_notes(tmp_path):
    command, plot = ["compare", str(RUNS / "mnist-5/gr"), f"--output={tmp_path}"], "compare.pdf"
    assert cli.main(command) == cli.main(command) == 0
    annotated = (tmp_path / plot).read_bytes() + b"90 0 obj\n<< /Type /Annot >>\nendobj\n%%EOF\n"
    (tmp_path / plot).write_bytes(annotated)
    assert cli.main(command) == 2 and (tmp_path / plot).read_bytes() == annotated


def groups_of(*names):
    return grouping.group(grouping.find_runs([RUNS / name for name in names]))


def test_groups_are_named_by_what_differs_and_unlike_data_is_pointed_out():
    groups = groups_of("mnist-2/pgma-last0", "mnist-2/pgma-last80", "dbpedia-3/lda")
    assert list(groups) == [
        "PGMA (MNIST, 2 tasks, solver.generated=(0.0, 0.0, 0.0))",
        "PGMA (MNIST, 2 tasks, solver.generated=(0.0, 0.0, 0.8))",
        "LDA (DBPedia, 3 tasks)",
    ]
    assert "their data" in compare.warnings(groups)[0] and "features" in compare.warnings(groups)[1]
    groups = groups_of("cifar10-5/plus", "cifar10-5/patches", "cifar10-5/lda")
    assert list(groups) == ["PGMA plus (plus)", "PGMA plus (patches)", "LDA"]
    first_three = list(groups_of("cifar100-10"))[:3]
    assert first_three[:2] == ["PGMA (compact)", "PGMA (vit)"] and "PGMA plus" in first_three[2]


def test_time_and_size_stand_beside_accuracy():
    (runs,) = (groups := groups_of("mnist-5/gr")).values()
    table = compare.table(groups)
    row = dict(zip(table.columns, table.rows["GR"], strict=True))
    assert row["Training (s)"].mean == pytest.approx(np.mean([r["seconds"]["train"] for r in runs]))
    assert row["Size (MB)"].mean == pytest.approx(runs[0]["parameters"]["total"] * 4 / 2**20)


def test_every_setting_that_differs_is_listed_for_the_methods_that_read_it():
    lines = grouping.differences(groups_of("mnist-2/pgma", "mnist-2/pgma-labels", "mnist-2/adam"))
    assert [line for line in lines.splitlines() if line.startswith("| ")][2:] == [
        "| method | pgma | pgma | adam |",
        "| loss.hidden | 0.09 | 0.0 |  |",
        "| loss.labels | 0.0 | 1.0 |  |",
        "| loss.logits | 0.02 | 0.0 |  |",
        "| solver.generated | (0.0, 0.0, 0.3333333333333333) | (0.0, 0.0, 0.0) |  |",
    ]


@pytest.mark.parametrize(("labels", "status"), [("Ours,B", 0), ("A", 2), ("A,A", 2), ("A,,B", 2)])
def test_labels_replace_the_names(capsys, labels, status):
    folders = [str(RUNS / "mnist-5" / method) for method in ("pgma", "gr")]
    assert cli.main(["compare", *folders, f"--labels={labels}"]) == status
    out, err = capsys.readouterr()
    assert "in this order: PGMA; GR" in err if status else "| Ours | **" in out and "B, p =" in out


def test_seeds_stay_together_if_only_some_have_a_checksum():
    runs = grouping.find_runs([RUNS / "mnist-5" / "gr"])
    runs[1]["data"]["sources"] = {"features.vectors": "a"}
    runs[2]["data"]["sha256"]["folders"] = "b"
    assert grouping.group(runs) == {"GR": runs}


def test_a_report_prints_its_tables(tmp_path, capsys):
    shutil.copytree(RUNS / "mnist-5", tmp_path / "mnist-5")
    assert cli.main(["tables", "--report", f"--workdir={tmp_path}", "--only=table2"]) == 0
    said = capsys.readouterr().out
    assert (tmp_path / "tables/table2.md").read_text("utf-8") in said and "Table 7" not in said


def test_a_report_on_runs_outside_the_grid_points_to_compare(capsys):
    assert cli.main(["tables", "--report", f"--workdir={RUNS / 'digits-2'}"]) == 2
    assert "pgma compare" in capsys.readouterr().err


def test_a_repeat_with_another_result_is_its_own_group_and_a_copy_is_not():
    runs = grouping.find_runs([RUNS / "mnist-5" / "gr"])
    changed = [run | {"test": run["test"] | {"average_accuracy": 0.5}} for run in runs]
    groups = grouping.group([*runs, *changed, dict(runs[0])])
    assert groups == {"GR (group 1)": runs, "GR (group 2)": changed}


def test_python_gets_the_chosen_metrics_as_rows_for_pandas():
    folders = [RUNS / "mnist-5" / name for name in ("pgma", "gr")]
    rows = pgma_tf.compare(*folders, metrics=["forgetting", "seconds"], spread="sd")
    frame = pd.DataFrame(rows).set_index("group")
    pgma, gr = ([run["test"] for run in grouping.find_runs([folder])] for folder in folders)
    forgetting = 100 * np.array([[test["forgetting"] for test in runs] for runs in (pgma, gr)])
    assert list(frame.seeds) == [3, 3]
    assert frame.forgetting["GR"] == pytest.approx(forgetting[1].mean())
    assert frame.forgetting_sd["GR"] == pytest.approx(forgetting[1].std(ddof=1))
    assert frame.difference["GR"] == pytest.approx(np.diff(forgetting, axis=0).mean())
    assert list(frame)[:5] == ["seeds", "forgetting", "forgetting_sd", "seconds", "seconds_sd"]


def test_the_command_takes_metrics_and_a_spread(capsys):
    command = ["compare", str(RUNS / "mnist-5" / "gr")]
    assert cli.main([*command, "--metrics=backward_transfer", "--spread=sd"]) == 0
    printed = capsys.readouterr().out
    assert "|  | Backward transfer |\n" in printed and "the standard deviation" in printed
    assert cli.main([*command, "--metrics=forgeting"]) == cli.main([*command, "--spread=se"]) == 2
    assert "forgetting" in capsys.readouterr().err


def test_the_plots_band_is_the_tables_spread():
    groups = groups_of("mnist-5/gr")
    for spread in ("interval", "sd"):
        entry = compare.table(groups, spread=spread).rows["GR"][0]
        (band,) = figures.groups_over_tasks(groups, spread).axes[0].collections
        at_the_end = [y for x, y in band.get_paths()[0].vertices if x == 5]
        assert max(at_the_end) == pytest.approx(entry.mean + entry.interval)
        assert min(at_the_end) == pytest.approx(entry.mean - entry.interval)


def test_a_key_that_only_one_groups_class_declares_is_listed():
    (run, *_) = grouping.find_runs([RUNS / "mnist-5" / "adam"])
    own = run | {"config": run["config"] | {"method": "mine:Decay", "decay": {"strength": 0.5}}}
    assert "| decay.strength |  | 0.5 |" in grouping.differences(grouping.group([run, own]))
