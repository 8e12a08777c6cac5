"""Learning without forgetting, and experience replay."""

import numpy as np
import pytest
import scipy.special
import tensorflow as tf
from helpers import blobs, build_method, short_digits, tiny

from pgma_tf import Learner, experiment
from pgma_tf.grid import compare
from pgma_tf.grid import groups as grouping
from pgma_tf.reporting.terminal import summary
from pgma_tf.training.method import TaskData


def test_distillation_is_over_the_old_classes_alone():
    method = build_method(tiny(method="lwf", lwf__temperature=3.0))
    new, old = np.random.default_rng(0).normal(0, 4, (2, 5, 4)).astype(np.float32)
    assert method.distillation(tf.constant(new), tf.constant(old)) == 0
    method.learned.assign([1, 0, 1, 1])
    p, q = (scipy.special.softmax(each[:, [0, 2, 3]] / 3, axis=1) for each in (old, new))
    expected = 9 * np.mean(np.sum(p * np.log(p / q), axis=1))
    assert float(method.distillation(tf.constant(new), tf.constant(old))) == pytest.approx(
        expected, 1e-4
    )


def test_lwf_starts_each_task_from_the_old_solver_as_its_classes_grow():
    learner = Learner(tiny(method="lwf", solver__keep=1.0, train__steps_per_call=1))
    seen = []
    learner.learn(*blobs([0, 1])).learn(*blobs([2, 3]), on_progress=seen.append)
    first, *later = (progress.losses["distillation"] for progress in seen)
    assert first == pytest.approx(0, abs=1e-6) and max(later) > 1e-4
    assert learner.method.learned.numpy().tolist() == [1, 1, 1, 1, 0]


def test_the_buffer_is_a_uniform_sample_of_all_tasks():
    method = build_method(tiny(method="er", er__buffer_size=400), width=1)
    sizes, first = (300, 2700, 1000), 0
    for index, size in enumerate(sizes):
        x = np.arange(first, first := first + size, dtype=np.float32)[:, None]
        method.end_task(TaskData(index, x, np.full(size, index, np.int32)))
        assert method.examples_kept() == min(first, 400)
    rows, labels = method.x.numpy()[:, 0], method.y.numpy()
    assert len(set(rows)) == 400 and (np.searchsorted([300, 3000], rows, "right") == labels).all()
    assert np.bincount(labels) == pytest.approx([30, 270, 100], abs=25)


def test_er_remembers_and_every_report_says_that_it_keeps_examples(tmp_path):
    config = short_digits(method="er", er__buffer_size=100, train__steps_per_task=200)
    results = experiment.run(config, tmp_path, lean=True)
    assert results["test"]["accuracy_matrix"][-1][0] > 0.8 and results["examples_kept"] == 100
    assert "ER keeping 100 examples" in summary(results)
    assert list(compare.table(grouping.group([results])).rows) == ["ER keeping 100 examples"]


def test_lwf_learns_a_task_of_one_class():
    learner = Learner(tiny(method="lwf")).learn(*blobs([0, 1])).learn(*blobs([2]))
    assert (learner.predict(blobs([2], seed=1)[0]) == 2).all()
