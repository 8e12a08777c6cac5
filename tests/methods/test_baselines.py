"""The mathematics of EWC, the Fisher information, IMM and LDA."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import a_step, assert_same_arrays, blobs, build_method, tiny
from numpy.testing import assert_allclose

from pgma_tf.data.dataset import Examples
from pgma_tf.methods.baselines import lda
from pgma_tf.methods.baselines.fisher import diagonal_fisher, task_fisher
from pgma_tf.models.common import named_variables
from pgma_tf.training.method import TaskData

KERNEL = "solver/layer_1/kernel"


def task(index, classes, validation=None):
    return TaskData(index, *blobs(classes), validation)


def move(method, seed):
    """Stands in for training: shifts every solver weight, and returns the new weights."""
    rng = np.random.default_rng(seed)
    for weight in method.solver_weights.values():
        weight.assign_add(0.1 * rng.standard_normal(weight.shape).astype(np.float32))
    return {name: weight.numpy() for name, weight in method.solver_weights.items()}


def test_fisher_of_two_examples_worked_by_hand():
    # Logits (0, x log 3): p = (1/4, 3/4) at x = 1 and (1/10, 9/10) at x = 2. For either class,
    # F is the mean of p0 p1 x^2 for the kernel, and of p0 p1 for the bias.
    solver = build_method(tiny(method="ewc", solver__hidden=()), width=1, outputs=2).solver
    solver.basic_units[0].kernel.assign([[0, np.log(3)]])
    fisher = diagonal_fisher(solver, np.array([[1], [2]], np.float32))
    assert_allclose(fisher["solver/layer_0/kernel"], [[(3 / 16 + 0.36) / 2] * 2], rtol=1e-5)
    assert_allclose(fisher["solver/layer_0/bias"], [(3 / 16 + 0.09) / 2] * 2, rtol=1e-5)


def test_fisher_is_the_same_at_any_batch_size_and_changes_no_weight():
    method = build_method(tiny(method="ewc"))
    x, before = blobs([0, 1], rows=35)[0], method.state()
    one, many = (diagonal_fisher(method.solver, x, size) for size in (1, 64))
    for name in one:
        assert_allclose(one[name], many[name], rtol=1e-4, atol=1e-9)
    assert_same_arrays(method.state(), before)


def test_fisher_equals_squared_per_example_gradients():
    method, x = build_method(tiny(method="ewc")), blobs([0, 1, 2], rows=1)[0]
    with tf.GradientTape() as tape:
        log_p = tf.nn.log_softmax(method.logits(x))
    gradients = tape.jacobian(log_p, method.solver_weights)
    for name, fisher in diagonal_fisher(method.solver, x).items():
        expected = np.tensordot(np.exp(log_p), np.square(gradients[name]), 2) / 3
        assert_allclose(fisher, expected, rtol=1e-4, atol=1e-9)


def test_ewc_penalty_is_lambda_f_d_squared_over_two():
    method = build_method(tiny(method="ewc", ewc__strength=40.0))
    assert method.penalties(a_step(0.0))["ewc"] == 0
    first = task(0, [0, 1])
    fisher = task_fisher(method.solver, first, method.config)[KERNEL].numpy()
    method.end_task(first)
    assert method.penalties(a_step())["ewc"] == 0
    d = np.where(fisher == fisher.max(), 0.25, 0).astype(np.float32)
    method.solver_weights[KERNEL].assign_add(d)
    expected = 40 * fisher.max() * 0.25**2 / 2
    assert float(method.penalties(a_step())["ewc"]) == pytest.approx(expected, rel=1e-5)


def test_ewc_has_the_gradient_of_one_penalty_for_each_old_task():
    method, kept = build_method(tiny(method="ewc", ewc__strength=3.0)), []
    for index in range(3):
        weights, data = move(method, index), task(index, [index, index + 1])
        kept.append((task_fisher(method.solver, data, method.config)[KERNEL], weights[KERNEL]))
        method.end_task(data)
    now = move(method, 9)[KERNEL]
    with tf.GradientTape() as tape:
        penalty = method.penalties(a_step())["ewc"]
    expected = sum(3 * fisher * (now - old) for fisher, old in kept)
    assert_allclose(tape.gradient(penalty, method.solver_weights[KERNEL]), expected, atol=1e-5)


@pytest.mark.parametrize("merge", ["mean", "mode"])
def test_imm_merges_all_solvers_and_continues_from_the_unmerged_one(merge):
    method, weights, precisions = build_method(tiny(method="imm", imm__merge=merge)), [], []
    for index in range(3):
        data = task(index, [index, index + 1])
        method.begin_task(data)
        if weights:
            assert_allclose(method.solver_weights[KERNEL], weights[-1])
        weights.append(move(method, index)[KERNEL])
        fisher = task_fisher(method.solver, data, method.config)[KERNEL].numpy() + 1e-12
        precisions.append(fisher if merge == "mode" else np.ones_like(fisher))
        method.end_task(data)
    expected = np.average(weights, axis=0, weights=precisions)
    assert_allclose(method.solver_weights[KERNEL], expected, atol=1e-5)


def test_imm_picks_the_share_that_scores_best_on_validation():
    # With the new solver's share a, the logits at x are (x (1 - a), a): class 1 if x < a / (1 - a).
    method = build_method(tiny(method="imm", imm__merge="mean", solver__hidden=()), 1, 2)
    unit, x = method.solver.basic_units[0], np.array([[3], [6]], np.float32)
    validation = Examples(x, np.array([1, 0]))
    for index, (kernel, bias) in enumerate([([[1, 0]], [0, 0]), ([[0, 0]], [0, 1])]):
        unit.kernel.assign(kernel)
        unit.bias.assign(bias)
        method.end_task(TaskData(index, x, validation.y, validation))
    assert 3 / 4 < unit.bias.numpy()[1] < 6 / 7


def test_imm_l2_transfer_starts_with_the_second_task():
    method = build_method(tiny(method="imm", imm__l2_transfer=0.5))
    assert method.penalties(a_step(0.0))["l2_transfer"] == 0
    method.end_task(task(0, [0, 1]))
    method.begin_task(task(1, [2, 3]))
    method.solver.basic_units[-1].bias.assign_add([1.0, 2.0, 0, 0])
    assert float(method.penalties(a_step(3.0))["l2_transfer"]) == pytest.approx(0.5 * 5)


def test_imm_drop_transfer_drops_the_change_alone():
    method = build_method(tiny(method="imm", imm__drop_transfer=True, solver__hidden=(4,)))
    old = move(method, 0)
    method.end_task(task(0, [0, 1]))
    new, x, mask = move(method, 1), blobs([2], rows=3)[0], np.array([2, 0, 2, 0], np.float32)
    logits = method.solver(x, dropout=lambda h: h * mask, fallback=method.dropout_fallback())[-1]
    before, now = (x @ w["solver/layer_0/kernel"] + w["solver/layer_0/bias"] for w in (old, new))
    h = np.maximum(before + mask * (now - before), 0)  # The mask is on the layer's outputs.
    assert_allclose(logits, h @ new[KERNEL] + new["solver/layer_1/bias"], atol=1e-5)


def test_lda_task_by_task_equals_lda_on_all_data(monkeypatch):
    monkeypatch.setattr(lda, "BLOCK", 25)
    method = build_method(tiny(method="lda", lda__shrinkage=0.1))
    tasks = [task(0, [0, 1]), task(1, [1, 2])]
    for data in tasks:
        method.end_task(data)
    x, y = np.concatenate([t.x for t in tasks]), np.concatenate([t.y for t in tasks])
    means = np.array([x[y == label].mean(0) for label in range(3)])
    covariance = (x - means[y]).T @ (x - means[y]) / len(x)
    kernel = np.linalg.solve(covariance + 0.1 * np.trace(covariance) / 6 * np.eye(6), means.T)
    logits = method.predict(x)
    expected = x @ kernel - np.diag(means @ kernel) / 2  # Up to a constant for each row.
    assert_allclose(np.diff(logits[:, :3]), np.diff(expected), rtol=1e-3, atol=1e-2)
    assert (logits[:, 3] < -1e20).all()


@pytest.mark.parametrize("name", ["adam", "ewc", "imm", "gr", "joint"])
def test_baselines_have_the_solver_of_pgma_with_nothing_generated(name):
    plain = build_method(tiny(solver__generated=(0, 0, 0)))
    baseline = build_method(tiny(method=name))
    assert_same_arrays(baseline.solver_weights, named_variables(plain.solver))


def test_joint_gets_the_steps_of_all_tasks():
    assert build_method(tiny(method="joint", data__num_tasks=5)).num_steps(0, 1000) == 150
