import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pgma_tf.reporting import metrics
from pgma_tf.reporting.metrics import mean_and_interval, summarize


def test_one_task_has_no_forgetting():
    metrics = summarize([[0.9]])
    assert (metrics["forgetting"], metrics["backward_transfer"]) == (None, None)
    assert metrics["average_accuracy"] == metrics["last_task_accuracy"] == 0.9


def test_two_tasks():
    metrics = summarize([[0.9, 0.1], [0.6, 0.8]])
    assert metrics["average_accuracy"] == pytest.approx(0.7)
    assert metrics["last_task_accuracy"] == 0.8
    assert metrics["forgetting"] == pytest.approx(0.3)
    assert metrics["backward_transfer"] == pytest.approx(-0.3)


def test_a_task_that_improves():
    # Task 1 has a transfer of +0.3 and a forgetting of -0.2. Task 2 has neither, whatever it
    # scored before it was learned.
    metrics = summarize([[0.6, 0.9, 0], [0.7, 0.5, 0], [0.9, 0.5, 1]])
    assert metrics["backward_transfer"] == pytest.approx(0.3 / 2)
    assert metrics["forgetting"] == pytest.approx(-0.2 / 2)


def square(size):
    row = st.lists(st.floats(0, 1), min_size=size, max_size=size)
    return st.lists(row, min_size=size, max_size=size)


@given(st.integers(2, 6).flatmap(square))
def test_forgetting_is_at_least_the_negated_transfer(matrix):
    metrics = summarize(matrix)
    assert metrics["forgetting"] >= -metrics["backward_transfer"] - 1e-12
    assert min(matrix[-1]) - 1e-12 <= metrics["average_accuracy"] <= max(matrix[-1]) + 1e-12


def test_interval_is_students():
    assert mean_and_interval([1, 2, 3]) == pytest.approx((2, 4.303 / 3**0.5), rel=1e-3)
    assert mean_and_interval([5]) == (5, None)


HAND_WORKED = [[0.9, 0.3, 0.0], [0.6, 1.0, 0.2], [0.5, 0.8, 0.7]]


def test_average_incremental_accuracy_weighs_tasks_by_their_examples():
    after_each = [0.9, (36 + 20) / 80, (30 + 16 + 14) / 100]
    found = metrics.weighted_by_examples(HAND_WORKED, [60, 20, 20])
    assert found["accuracy_so_far"] == pytest.approx(after_each)
    assert found["average_incremental_accuracy"] == pytest.approx(sum(after_each) / 3)
    at_once = metrics.weighted_by_examples(HAND_WORKED[2:], [60, 20, 20])
    assert at_once["final_accuracy"] == pytest.approx(0.6)
    assert at_once["average_incremental_accuracy"] is None


def test_forward_transfer_is_the_lead_over_chance_before_a_task():
    assert metrics.forward_transfer(HAND_WORKED, 10) == pytest.approx((0.2 + 0.1) / 2)
    assert metrics.forward_transfer(HAND_WORKED[2:], 10) is None


def test_giving_the_task_leaves_only_its_classes():
    logits, labels = np.array([[9, 1, 0, 2], [9, 2, 0, 1], [0, 0, 9, 1]]), np.array([3, 3, 3])
    assert metrics.accuracy_among(logits, labels, (3, 1)) == pytest.approx(2 / 3)


def test_the_confusion_matrix_has_true_classes_in_rows():
    predicted, labels = np.array([0, 1, 1, 0]), np.array([0, 0, 0, 2], np.uint8)
    assert metrics.confusion_matrix(predicted, labels, 3) == [[1, 2, 0], [0, 0, 0], [1, 0, 0]]
