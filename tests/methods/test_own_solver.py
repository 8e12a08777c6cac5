"""One solver of a user's, under PGMA and under every baseline that has a solver."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, a_step, blobs, build_method, short_digits, tiny
from numpy.testing import assert_allclose, assert_array_equal

import pgma_tf
from pgma_tf import Learner, UserError, experiment
from pgma_tf.config import plugins
from pgma_tf.methods import losses
from pgma_tf.methods.baselines import fisher


class Normalised(keras.Model):
    def __init__(self, outputs):
        super().__init__()
        self.first = keras.layers.Dense(12, kernel_regularizer=keras.regularizers.L2(1e-4))
        self.norm = keras.layers.BatchNormalization(momentum=0.5)
        self.last = keras.layers.Dense(outputs)

    def call(self, x, generated, dropout=None):
        hidden = self.norm(self.first(x))
        return [hidden, self.last(tf.nn.relu(hidden))]


def with_own_solver(method):
    class Own(plugins.class_for("method", method)):
        def build_solver(self):
            return Normalised(self.outputs)

    globals()[f"Own_{method}"] = Own
    return f"{__name__}:Own_{method}"


@pytest.mark.parametrize("method", ["adam", "ewc", "imm", "gr", "lwf", "er"])
def test_a_baseline_trains_a_users_solver_with_its_batch_norm_and_regularizer(method):
    learner, terms = Learner(tiny(method=with_own_solver(method)), range(4)), set()
    learner.learn(*blobs([0, 1]), on_progress=lambda progress: terms.update(progress.losses))
    x, y = blobs([0, 1], seed=1)
    assert np.mean(learner.decision_function(x)[:, :2].argmax(axis=1) == y) > 0.95
    learner.learn(*blobs([2, 3]))
    assert "solver_layers" in terms
    assert np.abs(learner.method.solver.norm.moving_mean.numpy()).max() > 0.01


def test_drop_transfer_is_refused_for_a_users_solver():
    config = tiny(method=with_own_solver("imm"), imm__drop_transfer=True)
    with pytest.raises(UserError, match="drop_transfer"):
        Learner(config).learn(*blobs([0, 1]))


def test_the_sampled_fisher_information_approaches_the_exact_one():
    solver, x = build_method(tiny(method="ewc")).solver, blobs([0, 1], rows=2)[0]
    exact = fisher.diagonal_fisher(solver, x)
    sampled = fisher.sampled_fisher(solver, np.tile(x, (400, 1)), np.random.default_rng(0))
    for name, values in exact.items():
        assert np.abs(sampled[name] - values).sum() < 0.1 * np.sum(values)


def test_a_distance_sums_over_all_of_a_feature_map():
    ones, zeros = tf.ones((2, 3, 5, 7)), tf.zeros((2, 3, 5, 7))
    assert float(losses.distance(ones, zeros)) == 105
    assert_allclose(losses.distance(ones, zeros, squared=False), 105**0.5, 1e-6)


def test_dropout_takes_feature_maps_and_spares_the_replayed_rows():
    dropped = a_step().noise.dropout(0.5, rows=2)(tf.ones((3, 4, 4, 8))).numpy()
    assert set(np.unique(dropped[:2])) == {0, 2}
    assert_array_equal(dropped[2], 1)


def test_the_example_gives_pgma_and_a_baseline_the_same_convolution(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")
    accuracies = {}
    for name in ("ConvPGMA", "ConvGR"):
        config = short_digits(method=f"convolutional:{name}", train__steps_per_task=150)
        accuracies[name] = experiment.run(config, tmp_path / name)["test"]["average_accuracy"]
        learner = pgma_tf.Learner.load(tmp_path / name / "model", allow="convolutional")
        assert learner.method.solver.convolution.kernel.shape == (3, 3, 1, 16)
    assert min(accuracies.values()) > 0.6  # Forgetting the first task would give 0.5 at most.
