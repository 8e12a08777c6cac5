"""Attacks that read training rows back out of a model. None may work on a default one."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_arrays, blobs, build_method, dotted, tiny
from numpy.testing import assert_allclose

from pgma_tf import Learner, UserError, get_config
from pgma_tf.config import apply_overrides
from pgma_tf.methods import hiding
from pgma_tf.methods.covariance import PooledCovariance
from pgma_tf.training.checkpoint import Snapshot

SPARSE = (np.random.default_rng(0).random((60, 1000)) < 0.01).astype(float)
SHORT = {"train.steps_per_task": 20, "replay.bank_size": 500}


def default(**changes):
    return Learner(apply_overrides(get_config("custom"), dotted(changes)))


def rows_recovered(links):
    """Counts the sparse rows that can be guessed, as columns that share a row are linked."""
    rows, found = [set(np.flatnonzero(row)) for row in SPARSE], set()
    for column, strengths in enumerate(links.copy()):
        strengths[column] = np.inf
        order = np.argsort(-strengths)
        guess = set(order[: 3 + np.argmax(-np.diff(strengths[order][2:25]))])
        found |= {i for i, row in enumerate(rows) if len(guess & row) >= 0.9 * len(guess | row)}
    return len(found)


def by_leading_directions(weights):
    directions = np.linalg.svd(weights, full_matrices=False)[0][:, :60]
    return rows_recovered(directions @ directions.T)


def attacks_on_sparse_rows(learner):
    """Returns the rows that each attack recovers."""
    checkpoints = []

    def keep_checkpoint(progress):
        checkpoints[:] = [learner.method.state(mid_task=True)]

    learner.learn(SPARSE, np.arange(60) % 2, on_progress=keep_checkpoint)
    state, found = learner.method.state(), {}
    for name, array in state.items():
        if array.ndim == 2 and 1000 in array.shape:
            by_column = array if array.shape[0] == 1000 else array.T
            found[name] = rows_recovered(by_column @ by_column.T)
    found["samples"] = rows_recovered(np.cov(learner.sample(4000).T))

    (kernel,) = [n for n, a in state.items() if n.startswith("solver") and a.shape[:1] == (1000,)]
    from_the_seed = build_method(learner.config, 1000, learner.method.outputs).state()[kernel]
    found["solver"] = by_leading_directions(state[kernel] - from_the_seed)
    (moments,) = [
        array
        for name, array in checkpoints[0].items()
        if name.startswith("adam/solver") and name.endswith("/m") and array.shape[:1] == (1000,)
    ]
    found["checkpoint"] = by_leading_directions(np.nan_to_num(moments).clip(-1, 1))
    return found


def test_no_sparse_row_comes_back():
    assert set(attacks_on_sparse_rows(default()).values()) == {0}


def test_those_attacks_do_work_on_a_model_that_hides_nothing():
    found = attacks_on_sparse_rows(default(plus__hide_rows=False, plus__held_out=0))
    assert min(found[name] for name in ("samples", "solver", "checkpoint", "plus/directions")) >= 5


def test_a_correction_a_copied_row_and_small_batches_are_not_stored():
    rng = np.random.default_rng(0)
    learner = default(**SHORT).learn(rng.normal(size=(400, 12)), np.arange(400) % 10)
    rows = rng.normal(size=(32, 12))
    learner.learn(rows[:1], [1])
    learner.learn(np.repeat(rows[1:2], 30, axis=0), [2] * 30)
    for batch in np.split(rows[2:], 3):
        learner.learn(batch, rng.integers(0, 10, 10))
    arrays = [*learner.method.state().values(), learner.sample(2000)]
    stored = np.vstack([array for array in arrays if array.shape[1:] == (12,)])
    distances = np.abs(learner.extract(rows)[:, None] - stored).max(axis=2)
    assert distances.min() > 0.2 and not learner.method.keeps()


def test_the_one_row_of_a_rare_category_is_no_column_of_the_covariance():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 20))).add_prefix("x")
    table["job"] = ["clerk", "nurse"] * 299 + ["clerk", "judge"]
    learner = default(**SHORT).learn(table, rng.integers(0, 2, 600))
    features, directions = learner.extract(table), learner.method.state()["plus/directions"]
    judge = np.argmax((features != np.median(features, axis=0)).sum(axis=0) == 1)
    links = (directions.T @ directions)[judge, :20]
    assert np.corrcoef(links, features[-1, :20])[0, 1] < 0.7


def test_a_first_task_that_its_mean_and_scale_would_give_away_is_refused():
    learner = default()
    with pytest.raises(UserError, match="only 2 sample"):
        learner.learn(np.tile([[1.0, 2.0], [3.0, 5.0]], (9, 1)), [0, 1] * 9)
    assert learner.features is None


def test_the_blurred_copy_of_a_large_class_keeps_its_mean_and_covariance():
    rng = np.random.default_rng(0)
    x = np.float32(rng.normal(size=(5000, 4)) @ rng.normal(size=(4, 4)) + 7)
    copy = hiding.blurred(x, np.zeros(5000), PooledCovariance(4), rng)
    assert_allclose(copy.mean(axis=0), x.mean(axis=0), atol=0.01)
    assert_allclose(np.cov(copy.T), np.cov(x.T), atol=0.02 * np.cov(x.T).max())
    assert not (copy == x).all(axis=1).any()


def test_a_sealed_checkpoint_resumes_exactly_and_other_data_starts_again(capsys):
    config = tiny(method="plus", plus__hide_rows=True, plus__held_out=0.1)
    x, y = blobs([0, 1])
    whole, snapshots = Learner(config), []

    def keep(progress):
        snapshots.append(Snapshot(progress.step, 0.0, whole.method.state(mid_task=True)))

    whole.learn(x, y, on_progress=keep)
    resumed = Learner(config).learn(x, y, resume=snapshots[1])
    assert_same_arrays(resumed.method.state(), whole.method.state())
    assert "starts again" not in capsys.readouterr().err
    other = Learner(config).learn(x**3, y, resume=snapshots[1])
    assert "starts again" in capsys.readouterr().err and (other.predict(x**3) == y).mean() > 0.9
