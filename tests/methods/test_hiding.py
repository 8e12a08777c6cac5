"""Attacks that read training rows back out of a model. None may work on a default one."""

import numpy as np
import pandas as pd
import pytest
from helpers import assert_same_arrays, blobs, build_method, dotted, tiny
from numpy.testing import assert_allclose

from pgma_tf import Learner, UserError, cli, get_config, resolve, storage
from pgma_tf.config import apply_overrides
from pgma_tf.methods.plus import hiding
from pgma_tf.methods.plus.covariance import PooledCovariance
from pgma_tf.own import frames, labelled
from pgma_tf.training.driver import Driver, Snapshot
from pgma_tf.training.method import TaskData

SPARSE = (np.random.default_rng(0).random((60, 1000)) < 0.01).astype(float)
SHORT = {"train.steps_per_task": 20, "replay.bank_size": 500}
BOTH = pytest.mark.parametrize("method", ["mixture", "plus"])


def default(method="mixture", **changes):
    """The noise comes from the seed, so that two models can be compared."""
    settings = {"method": method, "mixture.secret_noise": False} | dotted(changes)
    return Learner(apply_overrides(get_config("custom"), settings))


def short(method):
    return default(method, **SHORT) if method == "plus" else default()


def kept(learner):
    """Returns all arrays of a saved model."""
    return learner.method.state() | learner.model.features.arrays


def vectors(learner, width):
    """Returns all rows of its arrays that have one value for each input."""
    wide = [a.reshape(-1, width) for a in kept(learner).values() if a.shape[-1:] == (width,)]
    return np.nan_to_num(np.vstack(wide).astype(float), posinf=0)


def correlations(rows, others):
    """Returns the size of each row's correlation with the nearest of the others."""
    others = others[others.std(axis=1) > 0]
    return np.abs(np.corrcoef(rows, others)[: len(rows), len(rows) :]).max(axis=1)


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


def attacks_on_statistics(learner):
    """Returns the sparse rows that each attack recovers."""
    found = {"samples": rows_recovered(np.cov(learner.sample(4000).T))}
    for name, array in learner.method.state().items():
        if array.ndim == 2 and 1000 in array.shape:
            by_column = array if array.shape[0] == 1000 else array.T
            found[name] = rows_recovered(by_column @ by_column.T)
    return found


def attacks_on_networks(learner):
    checkpoints = []

    def keep_checkpoint(progress):
        checkpoints[:] = [learner.method.state(mid_task=True)]

    learner.learn(SPARSE, np.arange(60) % 2, on_progress=keep_checkpoint)
    state, found = learner.method.state(), attacks_on_statistics(learner)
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


def test_no_sparse_row_comes_back_from_plus():
    assert set(attacks_on_networks(default("plus")).values()) == {0}


def test_those_attacks_do_work_on_a_model_that_hides_nothing():
    found = attacks_on_networks(default("plus", plus__hide_rows=False))
    assert min(found[name] for name in ("samples", "solver", "checkpoint", "plus/directions")) >= 5


@pytest.mark.parametrize(
    "tasks",
    [[np.arange(60)], [np.arange(180) % 60], np.split(np.arange(60), [12, *range(16, 60, 4)])],
    ids=["once", "three times each", "in small batches"],
)
def test_no_sparse_row_comes_back_from_a_mixture(tasks):
    learner = default()
    for rows in tasks:
        learner.learn(SPARSE[rows], rows % 2)
    assert set(attacks_on_statistics(learner).values()) == {0}


@BOTH
def test_a_correction_a_copied_row_and_small_batches_are_not_stored(method):
    rng = np.random.default_rng(0)
    learner = short(method).learn(rng.normal(size=(400, 12)), np.arange(400) % 10)
    rows = rng.normal(size=(32, 12))
    learner.learn(rows[:1], [1])
    learner.learn(np.repeat(rows[1:2], 30, axis=0), [10] * 30)
    for batch in np.split(rows[2:], 3):
        learner.learn(batch, rng.integers(0, 10, 10))
    stored = np.vstack([vectors(learner, 12), learner.sample(2000)])
    distances = np.abs(learner.extract(rows)[:, None] - stored).max(axis=2)
    assert distances.min() > 0.2 and not learner.method.keeps()


@BOTH
def test_the_one_row_of_a_rare_category_is_no_column_of_the_covariance(method):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(600, 20))).add_prefix("x")
    table["job"] = ["clerk", "nurse"] * 299 + ["clerk", "judge"]
    learner = short(method).learn(table, rng.integers(0, 2, 600))
    features, state = learner.extract(table), learner.method.state()
    judge = np.argmax((features != np.median(features, axis=0)).sum(axis=0) == 1)
    directions = np.vstack([array for name, array in state.items() if "directions" in name])
    links = (directions.T @ directions)[judge, :20]
    assert judge >= 20 and np.corrcoef(links + 1e-9 * rng.random(20), features[-1, :20])[0, 1] < 0.7


@BOTH
def test_a_first_task_that_its_mean_and_scale_would_give_away_is_refused(method):
    learner = default(method)
    with pytest.raises(UserError, match="only 2 sample"):
        learner.learn(np.tile([[1.0, 2.0], [3.0, 5.0]], (9, 1)), [0, 1] * 9)
    assert learner.model.features is None


@pytest.mark.parametrize("batch", [1, 4])
def test_no_direction_is_a_row_at_any_time_in_a_stream(batch):
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(80, 100)), np.arange(80) % 2
    x[[5, 50]] *= 4
    learner = default().learn(x[:40], y[:40])
    for rows in np.split(np.arange(40, 80), 40 // batch):
        learner.learn(x[rows], y[rows])
        assert correlations(learner.extract(x), vectors(learner, 100)).max() < 0.8


def test_a_row_with_many_copies_is_not_its_classes_mean():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(206, 50))
    learner = default().learn(x[:200], np.arange(200) % 2)
    learner.learn(np.repeat(x[200:], [500, 1, 1, 1, 1, 1], axis=0), [2] * 505)
    errors = vectors(learner, 50)[:, None] - learner.extract(x[200:])
    assert errors.std(axis=2).min() > 0.5


def test_categories_get_noise_by_their_rows_and_numbers_by_their_different_rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"size": rng.normal(size=200), "kind": rng.choice(list("abc"), 200)})
    learner = default().learn(table, np.arange(200) % 2)
    later = pd.DataFrame({"size": [0.5, 1.5], "kind": ["a", "b"]})
    learner.learn(later.iloc[[0] * 30 + [1]], [2] * 30 + [3])
    of_copies, of_one_row = learner.method.state()["mixture/mean"][-2:] - learner.extract(later)
    assert of_copies[0] and not of_copies[1:].any()
    assert of_one_row[:4].all()


def test_one_shot_classes_of_a_first_task_are_not_their_means():
    x = np.random.default_rng(0).normal(size=(20, 50))
    learner = default().learn(x, range(20))
    errors = learner.method.state()["mixture/mean"] - learner.extract(x)
    assert errors.std(axis=1).min() > 0.4


@pytest.mark.parametrize("label", [0, 2], ids=["a correction", "a new class"])
def test_one_sparse_row_leaves_no_trace(label):
    first, second = (
        default().learn(SPARSE[:50], np.arange(50) % 2).learn(SPARSE[[row]], [label])
        for row in (58, 59)
    )
    assert_same_arrays(*(kept(each) | {"mixture/evidence": 0} for each in (first, second)))


def test_cells_that_rest_on_one_row_leave_no_trace_in_the_scales_or_the_clusters():
    def taught(secret):
        x = np.zeros((400, 7))
        x[:, :3] = np.random.default_rng(0).normal(size=(400, 3))
        x[:, 5:] = np.nan
        x[17, [3, 5]] = secret  # In a column of zeros, and in an empty one.
        x[317, [4, 6]] = secret  # The same, in a later task.
        y = np.arange(400) % 2
        learner = default().learn(x[:200], y[:200]).learn(x[200:], y[200:] + 2)
        return kept(learner) | {"mixture/evidence": 0}

    assert_same_arrays(taught(48213.0), taught(51877.0))


def test_the_words_of_one_document_have_no_mean_of_their_own():
    rng = np.random.default_rng(0)
    rare = np.kron(np.diag(rng.uniform(0.5, 1, 100)), np.ones(4))
    learner = default().learn(np.c_[rare, rng.poisson(0.3, (100, 30))], np.arange(100) % 2)
    assert np.ptp(vectors(learner, 430)[:, :400], axis=1).max() in (0, 399)  # Or their numbers.


def test_a_task_of_few_rows_leaves_no_hash(tmp_path):
    x, y = blobs([0, 1])
    hashes = []
    for rows in (np.arange(120), np.arange(30) % 3):
        np.savez(tmp_path / "a.npz", x=x[rows], y=y[rows])
        assert cli.main(["learn", f"--model={tmp_path / 'm'}", f"--data={tmp_path / 'a.npz'}"]) == 0
        hashes.append(storage.read_json(tmp_path / "m/model.json")["last_task"])
    assert hashes[0] and hashes[1] is None


def test_the_draws_for_a_task_keep_its_classes_means_and_covariance():
    rng, y = np.random.default_rng(0), np.r_[np.zeros(4999, int), 1]
    x = np.float32(rng.normal(size=(5000, 4)) @ rng.normal(size=(4, 4)) + 7)
    draws = hiding.drawn(TaskData(0, x, y), PooledCovariance(4), resolve({}))
    assert np.bincount(draws.y).tolist() == [4 * 4999, 4]
    large = draws.x[draws.y == 0]
    assert_allclose(large.mean(axis=0), x.mean(axis=0), atol=0.04)
    assert_allclose(np.cov(large.T), np.cov(x.T), atol=0.03 * np.cov(x.T).max())
    assert not {row.tobytes() for row in x} & {row.tobytes() for row in draws.x}


def test_a_task_that_is_learned_from_draws_resumes_exactly_and_counts_its_rows():
    config = tiny(method="plus", plus__hide_rows=True, plus__weights=(0.5, 0.1, 0.1))
    x, y = blobs([0, 1])
    whole, snapshots = Learner(config), []

    def keep(progress):
        snapshots.append(Snapshot(progress.step, 0.0, whole.method.state(mid_task=True)))

    whole.learn(x, y, on_progress=keep)
    resumed = Learner(config).model
    labelled.learn(resumed, frames.task_of(resumed, x, y), driver=Driver("task 1", snapshots[1]))
    assert_same_arrays(resumed.method.state(), whole.method.state())
    assert whole.method.summary.counts.numpy().tolist() == [60, 60]
