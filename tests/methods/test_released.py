"""What `released` and `paper` do that the reference values of test_parity.py cannot show."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import a_step, bank_of, blobs, build_method, on_mnist, tiny
from numpy.testing import assert_allclose, assert_array_equal

from pgma_tf import Learner, UserError, get_config
from pgma_tf.config import resolve
from pgma_tf.methods import losses
from pgma_tf.training.method import TaskData
from pgma_tf.training.randomness import independent_batches

NARROW = {"hypernetwork.hidden": (64, 64)}
X, Y = map(tf.constant, blobs([0, 1], rows=16))


def test_appendix_cs_wae_is_that_of_paper_with_larger_kernels_and_batch_norm():
    changes = {"wae.kernel_size": 4, "wae.latent_size": 8, "wae.batch_norm": True}
    assert on_mnist("paper", **NARROW | changes).parameter_counts()["wae"] == 1_460_361


@pytest.mark.parametrize("tasks", [2, 3, 5])
@pytest.mark.parametrize(
    ("name", "hidden", "generated", "keep"),
    [
        ("mnist", (600, 600), (0.1, 0.0, 0.33), 0.7),
        ("shuffled_mnist", (600, 600), (0.1, 0.0, 0.33), 0.7),
        ("cifar10", (1000, 1000), (0.1, 0.0, 0.25), 0.5),
        ("dbpedia", (1000,), (0.1, 0.25), 0.5),
        ("thucnews", (1000,), (0.1, 0.25), 0.5),
    ],
)
def test_paper_keeps_what_the_paper_states(name, hidden, generated, keep, tasks):
    config = get_config(f"{name}:paper")
    config.data.num_tasks = tasks
    config = resolve(config)
    solver, wae, loss = config.solver, config.wae, config.loss
    assert (solver.hidden, solver.generated, solver.keep) == (hidden, generated, keep)
    assert solver.learning_rate == wae.learning_rate == 0.001 and config.train.decay_floor == 1
    assert config.hypernetwork.hidden == (1000, 1000) and solver.fresh_codes and wae.updates == 1
    assert not (loss.squared_wae or loss.squared_solver or loss.after_relu or loss.encoder)
    if "mnist" in name:
        assert (wae.kind, wae.hidden, wae.kernel_size) == ("conv", (64, 128, 256), 2)


def test_every_kernel_of_released_starts_as_a_truncated_normal_at_a_hundredth():
    kernels = {
        k: w.numpy() for k, w in on_mnist("released", **NARROW).variables().items() if "kernel" in k
    }
    assert {name.partition("/")[0] for name in kernels} == {"solver", "hypernetwork", "wae"}
    for name, kernel in kernels.items():
        assert abs(kernel).max() <= 0.02 and kernel.std() == pytest.approx(0.0088, rel=0.15), name


def test_dropout_spares_the_generated_weights():
    method = build_method(tiny(hypernetwork__hidden=(64,)))
    z, dropout = method.wae.encode(X), a_step().noise.dropout(0.5)
    (dropped,) = method.hypernetwork(z, dropout=dropout).values()
    (whole,) = method.hypernetwork(z).values()
    assert not np.allclose(dropped, whole) and np.mean(dropped == 0) == 0


@pytest.mark.parametrize("is_shared", [False, True])
def test_two_wae_updates_can_share_their_prior(monkeypatch, is_shared):
    priors, mmd = [], losses.mmd
    monkeypatch.setattr(losses, "mmd", lambda codes, p: priors.append(p) or mmd(codes, p))
    build_method(tiny(wae__updates=2, wae__shared_prior=is_shared)).step(X, Y, {}, a_step())
    assert np.array_equal(*priors[-2:]) == is_shared


def test_fresh_codes_are_those_of_the_updated_encoder_for_real_and_replayed_rows():
    method, seen = build_method(tiny(solver__fresh_codes=True)), []
    bank, solver_loss = bank_of(method, np.ones((1, 3))), method.solver_loss
    method.solver_loss = lambda *given: seen.append(given[2]) or solver_loss(*given)
    method.step(X, Y, bank, a_step())
    assert_allclose(seen[0], method.wae.encode(tf.concat([X, *[bank["x"]] * 24], 0)), atol=1e-6)


def test_independent_batches_repeat_no_row_but_ignore_each_other():
    batches = independent_batches(np.random.default_rng(0), 20, 200, 10)
    assert all(len(set(batch)) == 10 for batch in batches)
    shared = [len({*a} & {*b}) for a, b in zip(batches[::2], batches[1::2], strict=True)]
    assert np.mean(shared) == pytest.approx(5, abs=0.4)  # Two batches of an epoch would share none.
    assert sorted(a_step().noise.distinct_integers(9, 9).numpy()) == list(range(9))
    with pytest.raises(UserError, match="Without replacement"):
        Learner(tiny(replay__with_replacement=False, replay__bank_size=5))


def test_pretraining_against_a_sample_is_unclipped():
    codes, prior = np.random.default_rng(0).standard_normal((2, 50, 3), np.float32)
    means, covariances = codes.mean(0) - prior.mean(0), np.cov(codes.T) - np.cov(prior.T)
    expected = np.mean(means**2) + np.mean(covariances**2)
    assert_allclose(losses.moment_mismatch(tf.constant(codes), tf.constant(prior)), expected, 1e-5)

    method = build_method(tiny(wae__pretrain_steps=1, wae__clip_norm=1e-12))
    before = method.state()
    method.begin_task(TaskData(0, X.numpy(), Y.numpy()))
    moved = max(abs(w - before[name]).max() for name, w in method.state().items())
    assert moved == pytest.approx(0.01, rel=0.01)


def test_with_batch_norm_a_prediction_still_depends_on_its_example_alone(tmp_path):
    images = np.random.default_rng(0).integers(256, size=(40, 8, 8), dtype=np.uint8)
    config = tiny(wae__kind="conv", wae__hidden=(4, 4), wae__batch_norm=True)
    learner = Learner(config).learn(images, np.arange(40) % 2)
    statistics = [w for name, w in learner.method.state().items() if "moving_mean" in name]
    assert len(statistics) == 3 and all(w.any() for w in statistics)
    logits = learner.decision_function(images)
    assert_allclose(learner.decision_function(images[:1]), logits[:1], atol=1e-5)
    learner.save(tmp_path)
    assert_array_equal(Learner.load(tmp_path).decision_function(images), logits)
