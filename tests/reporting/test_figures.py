"""What the figures show."""

import io
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from pgma_tf.grid import reproduction
from pgma_tf.reporting import figures
from pgma_tf.reporting.results import task_name


def labels_of(figure):
    return [label.get_text() for label in figure.axes[0].get_yticklabels()]


@pytest.mark.parametrize(("classes", "tasks"), [(1, 1), (3, 2), (77, 77), (1000, 4)])
def test_any_number_of_classes_can_be_drawn(classes, tasks):
    parts = np.array_split(range(classes), tasks)
    figure = figures.confusion(np.eye(classes), [f"类{k}" for k in range(classes)], parts, 20)
    figure.savefig(io.BytesIO())
    np.testing.assert_array_equal(figure.axes[0].images[0].get_array(), 100 * np.eye(classes))
    assert 1 <= len(labels_of(figure)) <= 20


def test_the_confusion_matrix_is_in_the_order_of_the_tasks():
    counts, tasks = np.array([[3, 1, 0], [0, 2, 2], [5, 0, 0]]), [(2, 0), (1,)]
    figure = figures.confusion(counts, "abc", tasks, 3)
    shown = figure.axes[0].images[0].get_array()
    assert shown.tolist() == [[0, 100, 0], [0, 75, 25], [50, 0, 50]]
    assert labels_of(figure) == ["c", "a", "b"]
    by_task = figures.confusion(counts, "abc", tasks, 2)
    assert labels_of(by_task) == ["Task 1", "Task 2"]
    assert by_task.axes[0].get_yticks().tolist() == [0.5, 2]


def test_a_tasks_name_is_true_in_any_order_of_classes():
    results = {
        "config": {"data": {"scenario": "disjoint"}},
        "class_names": [str(k) for k in range(200)],
        "tasks": [[113, *range(100, 110), 23], [7, 2]],
    }
    assert [task_name(results, k) for k in (0, 1)] == ["Task 1 (12 classes)", "Task 2 (7, 2)"]


def test_figure_3_has_a_panel_for_each_task_and_a_scale_for_each_data_set(monkeypatch):
    drawn = []
    monkeypatch.setattr(figures, "_save", lambda figure, path: drawn.append(figure))
    rows = reproduction.figure3_rows(reproduction.stored_runs(ROOT / "results/runs"))
    figures.save_comparison(rows, Path("unused.png"))
    panels = drawn[0].axes
    assert len(panels) == 3 + 2 + 2 + 2 + 2 + 3 and all(len(axes.lines) == 4 for axes in panels)
    assert len({axes.get_ylim() for axes in panels}) == 5
