"""What a reviewer asks for, and tables and figures that go into a paper."""

import copy
import re
import shutil
import subprocess

import numpy as np
import pytest
from helpers import ROOT

import pgma_tf
from pgma_tf import Learner, cli, datasets, experiment, storage
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.grid import compare
from pgma_tf.grid import groups as grouping
from pgma_tf.reporting import figures, metrics, tables
from pgma_tf.reporting.columns import COSTS, METRICS
from pgma_tf.reporting.formats import for_latex
from pgma_tf.reporting.results import problem_name, read_results, task_name, title
from pgma_tf.reporting.terminal import summary

RUNS = ROOT / "results" / "runs"
UNEQUAL = {"method": "ncm", "data.classes_per_task": (5, 1, 1, 1, 1, 1)}


def stored(*names):
    return grouping.find_runs([RUNS / name for name in names])


def changed(run, **settings):
    """A copy of some results; `data__scenario="rotated"` changes `config.data.scenario`."""
    run = copy.deepcopy(run)
    for key, value in settings.items():
        section, _, name = key.rpartition("__")
        (run["config"][section] if section else run["config"])[name] = value
    return run


def saved(runs, folder):
    for number, run in enumerate(runs):
        (folder / str(number)).mkdir(parents=True)
        storage.write_json(folder / str(number) / "results.json", run)
    return str(folder)


def column(table, heading):
    place = table.columns.index(heading) + 1
    return {str(row[0]): row[place] for row in table.texts()[1:]}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """The workdir and results of a run with a large first task."""
    workdir = tmp_path_factory.mktemp("unequal")
    return workdir, experiment.run(apply_overrides(pgma_tf.get_config("digits"), UNEQUAL), workdir)


@pytest.fixture(scope="module")
def fifty(run):
    """Results of 50 tasks of one class, each of which loses a point with every later task."""
    matrix = np.tril(1 - np.subtract.outer(range(50), range(50)) / 100).tolist()
    results = changed(run[1], data__num_tasks=50, data__classes_per_task=[])
    results |= {"tasks": [[k] for k in range(50)], "class_names": list(map(str, range(50)))}
    results["test"] |= metrics.summarize(matrix) | metrics.weighted_by_examples(matrix, [1] * 50)
    return results


def test_task_prediction_counts_any_class_of_the_own_task():
    counts = np.array([[5, 1, 2, 0], [3, 0, 4, 5]])
    assert metrics.task_prediction_accuracy(counts, [(1, 0), (2, 3)]) == (6 + 9) / 20
    assert metrics.task_prediction_accuracy(counts, [(0, 1, 2), (2, 3)]) == (8 + 9) / 20
    assert metrics.task_prediction_accuracy(counts, [(0, 1, 2, 3), (3, 2, 1, 0)]) is None


def test_task_prediction_is_the_saved_models(run):
    workdir, results = run
    test = datasets.load_dataset(resolve(pgma_tf.get_config("digits")).data).test
    task_of = np.array([0, 0, 0, 0, 0, 1, 2, 3, 4, 5])
    predicted = Learner.load(workdir / "model").predict(test.x)
    share = np.mean(task_of[predicted] == task_of[test.y])
    assert results["test"]["task_prediction_accuracy"] == pytest.approx(share)
    assert results["test"]["accuracy_so_far"][-1] == pytest.approx(np.mean(predicted == test.y))
    assert re.search(rf"Given the task .*\nTask prediction +{share:.2%}", summary(results))


def test_an_older_run_gets_the_new_metrics_from_its_confusions(run, tmp_path):
    older = copy.deepcopy(run[1])
    for split in ("validation", "test"):
        del older[split]["task_prediction_accuracy"], older[split]["accuracy_so_far"]
    saved([older], tmp_path)
    read = read_results(tmp_path / "0/results.json")
    assert (read["test"], read["validation"]) == (run[1]["test"], run[1]["validation"])


def test_with_unequal_tasks_the_final_accuracy_leads_and_is_plotted_by_classes(run):
    groups = grouping.group([run[1]])
    first, *_ = compare.chosen_metrics(groups).values()
    assert compare.table(groups).columns[:2] == ["Final accuracy", "Average accuracy"]
    axes = figures.groups_over_tasks(groups, metric=first).axes[0]
    matrix, counts = (np.array(run[1]["test"][k]) for k in ("accuracy_matrix", "confusion_matrix"))
    sizes = np.add.reduceat(counts.sum(axis=1), [0, 5, 6, 7, 8, 9])
    expected = 100 * (np.tril(matrix) @ sizes) / sizes.cumsum()
    assert list(axes.lines[0].get_xdata()) == [5, 6, 7, 8, 9, 10]
    assert axes.lines[0].get_ydata() == pytest.approx(expected)
    assert figures.curves(run[1]).axes[0].lines[6].get_ydata() == pytest.approx(expected)
    assert "Final accuracy" not in compare.table(grouping.group(stored("mnist-5/gr"))).columns


@pytest.mark.parametrize("name", METRICS)
def test_the_plot_ends_at_the_tables_first_figure(name):
    groups = grouping.group(stored("cifar100-10/pgma", "cifar100-10/lda"))
    table = compare.table(groups, [name, "size"])
    axes = figures.groups_over_tasks(groups, metric=METRICS[name]).axes[0]
    if name in ("task_incremental_accuracy", "task_prediction_accuracy", *COSTS):
        ends = [bar.lines[0].get_xdata()[0] for bar in axes.containers]
    else:
        ends = [line.get_ydata()[-1] for line in axes.lines]
    assert ends == pytest.approx([row[0].mean for row in table.rows.values()])


def test_a_wide_interval_does_not_stretch_the_axis_past_what_can_be():
    runs = stored("mnist-5/gr")[:2]
    runs[0]["test"]["accuracy_matrix"][0][0] = 0.5
    low, high = figures.groups_over_tasks({"GR": runs}).axes[0].get_ylim()
    assert -5 < low <= 0 and 100 <= high < 105


def test_forgetting_over_two_tasks_is_a_dot_for_each_group():
    groups = grouping.group(stored("mnist-2/pgma", "mnist-2/gr"))
    axes = figures.groups_over_tasks(groups, metric=METRICS["forgetting"]).axes[0]
    assert [label.get_text().partition(":")[0] for label in axes.get_yticklabels()] == list(groups)


def test_a_curve_has_the_metric_of_each_shorter_run(fifty):
    assert METRICS["forgetting"].curve(fifty)[:3] == pytest.approx([None, 1, 1.5])
    assert METRICS["average_accuracy"].curve(fifty)[:3] == pytest.approx([100, 99.5, 99])
    incremental = METRICS["average_incremental_accuracy"].curve(fifty)
    assert incremental[:3] == pytest.approx([100, 99.75, 99.5])


def test_the_command_plots_the_metric_that_it_is_given(run, tmp_path):
    for name in ("average_accuracy", "final_accuracy"):
        flags = [f"--metrics={name}", f"--output={tmp_path / name}"]
        assert cli.main(["compare", str(run[0]), *flags]) == 0
    assert len({path.read_bytes() for path in tmp_path.glob("*/compare.png")}) == 2


def test_parameters_are_a_usual_column():
    table = compare.table(grouping.group(stored("mnist-5/adam")))
    weights = 785 * 600 + 601 * 600 + 601 * 10
    assert str(column(table, "Parameters")["Adam"]) == f"{weights:,}"


def test_a_small_size_is_not_printed_as_zero(run):
    small = run[1] | {"bytes_kept_between_tasks": 2**12}
    assert str(column(compare.table({"NCM": [small]}), "Size (MB)")["NCM"]) == "0.004"


def test_a_methods_own_metric_is_a_column_and_a_curve(tmp_path, capsys):
    ours, theirs = stored("mnist-5/pgma"), stored("mnist-5/gr")
    for seed, results in enumerate(ours):
        results["method_metrics"] = {"drift": [None, 4e-5, 3e-5, 2e-5, seed * 1e-5]}
    folder = saved(ours + theirs, tmp_path / "runs")
    rows = pgma_tf.compare(folder, metrics=["drift"], spread="sd")
    assert [row["drift"] for row in rows] == pytest.approx([1e-5, None])

    flags = ["--metrics=drift", "--spread=sd", f"--output={tmp_path}"]
    assert cli.main(["compare", folder, *flags]) == 0
    assert "| PGMA | 0.00001000 ± 0.00001000 |" in capsys.readouterr().out
    assert "PGMA,drift,1e-05," in (tmp_path / "compare.csv").read_text()
    groups = compare.read_groups([folder])
    metric = compare.chosen_metrics(groups, ["drift"])["drift"]
    line = figures.groups_over_tasks(groups, metric=metric).axes[0].lines[0]
    np.testing.assert_allclose(line.get_ydata(), [np.nan, 4e-5, 3e-5, 2e-5, 1e-5])
    assert cli.main(["compare", folder, "--metrics=dirft"]) == 2
    assert "drift" in capsys.readouterr().err


def test_an_upper_bound_has_no_incremental_accuracy_and_is_never_the_best():
    table = compare.table(grouping.group(stored(*(f"cifar100-10/{m}" for m in ("gr", "lda")))))
    assert column(table, "Average accuracy")["LDA"].is_bold
    runs = stored(*(f"cifar100-10/{method}" for method in ("gr", "lda", "joint")))
    table = compare.table(grouping.group(runs))
    assert table.rows["Joint"][0].mean > table.rows["LDA"][0].mean
    assert column(table, "Average accuracy")["LDA"].is_bold
    assert not any(cell.is_bold for cell in table.texts()[-1])
    assert str(column(table, "Average, incremental")["Joint"]) == "none"


def test_a_difference_of_unequal_seeds_says_which_it_pairs():
    pgma, gr = stored("mnist-5/pgma"), stored("mnist-5/gr")
    table = compare.table(grouping.group(pgma + gr[1:]))
    assert "For GR it pairs only seeds 1 and 2, which PGMA has too" in table.legend()
    gaps = [gr[k]["test"]["average_accuracy"] - pgma[k]["test"]["average_accuracy"] for k in (1, 2)]
    assert table.rows["GR"][-1].mean == pytest.approx(100 * np.mean(gaps))
    assert (
        "GR shares no seed with PGMA" in compare.table(grouping.group(pgma[:1] + gr[1:])).legend()
    )
    assert "pairs only" not in compare.table(grouping.group(pgma + gr)).legend()


def of_code(*hashes, key="method"):
    """Three seeds of an outside method, with a hash for each."""
    runs = [changed(run, method="mine:M") for run in stored("mnist-5/gr")]
    for run, code in zip(runs, hashes, strict=True):
        run["data"]["sources"] = {key: code}
    return runs


def test_changed_code_is_given_as_the_reason_for_a_split_and_can_be_accepted(tmp_path, capsys):
    folder = saved(of_code("a", "a", "b"), tmp_path)
    assert cli.main(["compare", folder]) == 0
    said = capsys.readouterr().out
    assert "M (group 1) and M (group 2) have the same settings, but the code of mine:M" in said
    assert "--accept_changed_code" in said
    assert cli.main(["compare", folder, "--accept_changed_code"]) == 0
    said = capsys.readouterr().out
    assert "group 1" not in said and "M joins runs whose code differs" in said
    assert [row["seeds"] for row in pgma_tf.compare(folder)] == [2, 1]
    assert [row["seeds"] for row in pgma_tf.compare(folder, accept_changed_code=True)] == [3]


def test_accepting_changed_code_joins_nothing_that_differs_otherwise():
    def reason(runs):
        (only,) = grouping.reasons_for_splits(grouping.group(runs, accept_changed_code=True))
        return only

    assert "the file behind features.model" in reason(of_code(*"aab", key="features.model"))
    runs = of_code(*"aab")
    assert "so did the result of seed 0" in reason([*runs[:2], changed(runs[2], seed=0)])
    runs = of_code(*"aaa")
    assert "one seed has two results" in reason([*runs[:2], changed(runs[2], seed=0)])
    runs[2]["data"]["sha256"] = {"other": "file"}
    assert "their data differs" in reason(runs)


def test_no_title_suggests_another_method(run):
    pgma = changed(run[1], method="pgma", preset="plus")
    assert title(pgma) == "digits, 6 tasks: PGMA, seed 0"
    assert title(changed(pgma, preset="mixture")) == title(pgma)
    assert title(changed(pgma, method="mine:PGMA")) == "digits, 6 tasks: mine:PGMA, seed 0"
    groups = grouping.group([pgma, changed(pgma, preset="compact")])
    assert list(groups) == ["PGMA (preset=plus)", "PGMA (compact)"]


@pytest.mark.parametrize("scenario", ["shuffled", "rotated"])
def test_tasks_that_share_their_classes_are_not_taken_for_the_papers_disjoint_ones(scenario):
    (disjoint, *_) = stored("mnist-2/pgma")
    assert "96.53% (Hu et al." in summary(disjoint)
    results = changed(disjoint, data__scenario=scenario) | {"tasks": [list(range(10))] * 2}
    assert title(results).startswith(f"{scenario.capitalize()} MNIST, 2 tasks")
    assert task_name(results, 1) == "Task 2" and "Published" not in summary(results)
    assert "Published" not in summary(disjoint | {"tasks": [[0, 1], [2, 3]]})
    assert "Published" not in summary(changed(disjoint, data__shots=5))


def test_a_rotated_run_predicts_no_task_and_its_curve_counts_tasks(tmp_path):
    settings = {"method": "ncm", "data.scenario": "rotated", "data.num_tasks": 3}
    config = apply_overrides(pgma_tf.get_config("digits"), settings)
    results = experiment.run(config, tmp_path, lean=True)
    assert results["test"]["task_prediction_accuracy"] is None
    assert "Task prediction" not in summary(results)
    figure = figures.groups_over_tasks({"NCM": [results]}, metric=METRICS["final_accuracy"])
    assert list(figure.axes[0].lines[0].get_xdata()) == [1, 2, 3]
    assert problem_name(results) == "Rotated digits, 3 tasks of 10 classes"


def test_a_caption_names_the_data_and_its_tasks(run):
    assert problem_name(run[1]) == "digits, 6 tasks of 5 + 5 × 1 classes"
    assert problem_name(changed(run[1], data__shots=5)).endswith(", 5-shot after the first")
    own = changed(run[1], name="custom", data__name="custom", data__path="data/birds.npz")
    assert problem_name(own).startswith("birds.npz, 6 tasks")
    for names in (["mnist-5/gr"], ["mnist-5/gr", "mnist-5/pgma"]):
        text = tables.latex(compare.table(grouping.group(stored(*names))))
        assert r"\caption{MNIST, 5 tasks of 2 classes. " in text


def test_latex_keeps_the_characters_that_it_would_join():
    assert for_latex("a--b---c-d") == "a-{}-b-{}-{}-c-d"
    assert for_latex("λ=1, Δ") == r"$\lambda$=1, $\Delta$"


@pytest.fixture
def report(tmp_path):
    folders = [str(RUNS / "mnist-5" / method) for method in ("pgma", "gr")]
    flags = ["--labels=--ours 5%,λ_1 & co", f"--output={tmp_path / 'main_results'}"]
    assert cli.main(["compare", *folders, *flags]) == 0
    return tmp_path / "main_results"


def test_the_latex_has_a_label_of_its_folder(report):
    text = (report / "compare.tex").read_text("utf-8")
    assert re.search(r"\\caption.*\n\\label\{tab:main-results-compare\}", text)
    assert "-{}-ours" in text and "--" not in text


@pytest.mark.skipif(not all(map(shutil.which, ("pdflatex", "pdftotext"))), reason="It needs TeX.")
def test_the_latex_compiles_within_the_page(report):
    start = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    body = r"\includegraphics[width=\linewidth]{compare.pdf}\input{compare.tex}\end{document}"
    (report / "paper.tex").write_text(start + "\\noindent" + body)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    assert b"Overfull" not in subprocess.check_output(command, cwd=report)
    assert b"--ours 5%" in subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=report)


def test_fifty_tasks_get_a_heat_map(fifty):
    figure = figures.curves(fifty)
    shown = figure.axes[0].images[0].get_array()
    assert shown.shape == (50, 50) and shown.count() == 50 * 51 / 2
    assert shown[49, 0] == pytest.approx(51)
    assert figure.axes[1].lines[0].get_ydata()[-1] == pytest.approx(75.5)


def test_a_summary_fits_the_terminal(run, fifty, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    printed = summary(fifty)
    assert max(map(len, printed.splitlines())) <= 80 and len(printed.splitlines()) <= 25
    assert re.search(r"after task 50 +51.00 +100.00 +51.00 +75.50", printed)
    assert re.search(r"task 5 +task 6\n", summary(run[1]))
