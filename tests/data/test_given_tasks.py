"""Tasks that a file gives, and a class order for each seed."""

import numpy as np
import pandas as pd
import pytest
from helpers import blobs

import pgma_tf
from pgma_tf import UserError, cli, experiment, storage
from pgma_tf.config import apply_overrides
from pgma_tf.grid import compare

X, Y = blobs([0, 1, 2], rows=40)
# Class 1 is in both tasks. The file names the later task first.
TASK = np.where((Y == 0) | ((Y == 1) & (np.arange(120) % 2 == 0)), 10, 9)


def run(path, **changes):
    settings = {"data.path": str(path), "method": "lda"} | changes
    config = apply_overrides(pgma_tf.get_config("custom"), settings)
    return experiment.run(config, path.with_name(f"{path.name}-run"), lean=True)


def table(path, **columns):
    pd.DataFrame(X).add_prefix("x").assign(label=Y, **columns).to_csv(path, index=False)
    return path


def test_an_array_and_a_column_give_the_same_tasks_and_are_no_input(tmp_path):
    np.savez(tmp_path / "a.npz", x=X, y=Y, task=TASK)
    from_array, from_table = run(tmp_path / "a.npz"), run(table(tmp_path / "a.csv", Task=TASK))
    for results in (from_array, from_table):
        assert results["tasks"] == [[1, 2], [0, 1]]
        assert results["test"]["accuracy_matrix"] == [[1.0, pytest.approx(1 / 3)], [1.0, 1.0]]
    assert from_table["parameters"] == from_array["parameters"]


def test_a_run_without_a_column_of_tasks_reads_it_as_an_input(tmp_path):
    by_class = {"data.task_column": None, "data.num_tasks": 1}
    named_task = run(table(tmp_path / "a.csv", task=TASK), **by_class)
    named_otherwise = run(table(tmp_path / "b.csv", room=TASK), **by_class)
    assert named_task["parameters"] == named_otherwise["parameters"]


def test_a_finished_run_with_another_number_of_tasks_is_found_again(tmp_path):
    path = table(tmp_path / "a.csv", task=np.array(["noon", "dawn", "dusk"])[Y])
    results = run(path)
    assert results["tasks"] == [[0], [1], [2]] and results["config"]["data"]["num_tasks"] == 3
    assert results["data"]["task_names"] == ["noon", "dawn", "dusk"]
    assert run(path) == results
    with pytest.raises(UserError, match="num_tasks, or give"):
        run(table(tmp_path / "b.csv", task=Y), **{"data.num_tasks": 2})


def test_a_test_part_has_its_own_array_of_tasks(tmp_path):
    parts = {"x_train": X, "y_train": Y, "task_train": TASK, "x_test": X[::3], "y_test": Y[::3]}
    np.savez(tmp_path / "half.npz", **parts, task_test=TASK)
    with pytest.raises(UserError, match="needs an array task_test"):
        run(tmp_path / "half.npz")
    np.savez(tmp_path / "one.npz", x=X, y=Y, x_test=X[::3], y_test=Y[::3], task_test=TASK[::3])
    with pytest.raises(UserError, match="needs task_train"):
        run(tmp_path / "one.npz")
    np.savez(tmp_path / "whole.npz", **parts, task_test=TASK[::3])
    assert run(tmp_path / "whole.npz")["data"]["examples"]["test"] == 40


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"data.num_tasks": 3}, "gives its own 2 tasks"),
        ({"data.order_seed": 1}, "--ignore=task"),
        ({"data.task_column": "domain"}, "lacks 'domain'"),
        ({"data.ignore": ("task",), "data.scenario": "given"}, "needs data with a 'task'"),
    ],
)
def test_settings_that_contradict_the_file_are_refused(tmp_path, changes, message):
    with pytest.raises(UserError, match=message):
        run(table(tmp_path / "a.csv", task=TASK), **changes)


def test_a_task_of_one_example_is_refused(tmp_path):
    with pytest.raises(UserError, match="The task '99' has too few"):
        run(table(tmp_path / "a.csv", task=[99, *TASK[1:]]))


def test_each_seed_has_its_own_order_which_all_methods_share(tmp_path):
    for method in ("ncm", "lda"):
        for seed in (0, 1):
            flags = {"method": method, "seed": seed, "data.order_seed": "seed"}
            flags |= {"lda.frequencies": 0} if method == "lda" else {}
            workdir = tmp_path / f"{method}{seed}"
            experiment.run(apply_overrides(pgma_tf.get_config("digits"), flags), workdir, True)
            order = np.random.RandomState(seed).permutation(10).tolist()
            assert storage.read_json(workdir / "results.json")["tasks"] == [order[:5], order[5:]]
    groups = compare.read_groups([tmp_path])
    assert [len(runs) for runs in groups.values()] == [2, 2] and not compare.warnings(groups)
    assert cli.main(["config", "--config=digits", "--config.data.order_seed=other"]) == 2
