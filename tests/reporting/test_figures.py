"""What the figures show."""

import numpy as np
import pytest
from helpers import ROOT
from matplotlib import font_manager

from pgma_tf.grid import compare, reproduction
from pgma_tf.grid import groups as grouping
from pgma_tf.reporting import figures, fonts, tables
from pgma_tf.reporting.results import task_name


def labels_of(figure):
    return [label.get_text() for label in figure.axes[0].get_yticklabels()]


@pytest.mark.parametrize(("classes", "tasks"), [(1, 1), (3, 2), (77, 77), (1000, 4)])
def test_any_number_of_classes_can_be_drawn(classes, tasks):
    parts = np.array_split(range(classes), tasks)
    figure = figures.confusion(np.eye(classes), [f"类{k}" for k in range(classes)], parts, 20)
    figures.rendered(figure)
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


def test_figure_3_has_a_panel_for_each_task_and_a_scale_for_each_data_set():
    rows = reproduction.figure3_rows(reproduction.stored_runs(ROOT / "results/runs"))
    panels = figures.figure3(rows).axes
    assert len(panels) == 3 + 2 + 2 + 2 + 2 + 3 and all(len(axes.lines) == 4 for axes in panels)
    assert len({axes.get_ylim() for axes in panels}) == 5


def test_labels_in_any_script_stay_text(recwarn):
    names = ["café", "кот", "猫", "plain"]
    figure = figures.confusion(np.eye(4), names, [range(4)], 20)
    figures.rendered(figure)
    assert labels_of(figure) == names and not recwarn.list


def test_a_letter_that_the_usual_font_lacks_comes_from_another():
    script_letter = "\U0001d49c"  # Matplotlib ships it in its STIX fonts alone.
    font = font_manager.get_font(fonts.file_for(script_letter))
    assert font.get_char_index(ord(script_letter))


def test_a_groups_label_stays_in_the_legend_and_is_escaped_in_the_note():
    runs = grouping.find_runs([ROOT / "results/runs/mnist-5" / name for name in ("pgma", "gr")])
    groups = grouping.labelled(grouping.group(runs), ["_ours", "*GR*"])
    legend = figures.groups_over_tasks(groups).legends[0]
    assert [text.get_text().partition(":")[0] for text in legend.texts] == ["_ours", "*GR*"]
    assert r"paired by seed: \*GR\*, p =" in tables.markdown(compare.table(groups))
