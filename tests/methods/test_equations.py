"""Each equation of the paper against NumPy, from the models' raw weights."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import a_step, bank_of, blobs, build_method, tiny
from numpy.testing import assert_allclose

from pgma_tf.methods import losses
from pgma_tf.training.adam import Adam
from pgma_tf.training.method import TaskData

RNG = np.random.default_rng(0)
X = RNG.standard_normal((5, 6)).astype(np.float32)
Y = np.array([0, 1, 2, 3, 1], np.int32)
Z = RNG.standard_normal((7, 3)).astype(np.float32)


def relu(x):
    return np.maximum(x, 0)


def randomized(method, seed):
    """Gives every weight, biases too, a random value, and returns them as float64."""
    rng = np.random.default_rng(seed)
    method.restore({k: 0.3 * rng.standard_normal(v.shape) for k, v in method.state().items()})
    return {name: value.astype(float) for name, value in method.state().items()}


def half(w, name, x):
    h = relu(x @ w[f"wae/{name}/layer_0/kernel"] + w[f"wae/{name}/layer_0/bias"])
    return h @ w[f"wae/{name}/layer_1/kernel"] + w[f"wae/{name}/layer_1/bias"]


def generated_rows(w, layer, z):
    """Eq. 1 for one example's code."""
    blocks = []
    while f"{(net := f'hypernetwork/layer_{layer}_tnet_{len(blocks)}')}/kernel" in w:
        h = np.tanh(z @ w[f"{net}/hidden_0/kernel"] + w[f"{net}/hidden_0/bias"])
        blocks.append(np.tanh(np.tensordot(h, w[f"{net}/kernel"], 1) + w[f"{net}/bias"]))
    return blocks


# Of six inputs, those that the shared rows read and then those that the generated rows read.
SPREAD = {0: [0, 1, 2, 3, 4, 5], 2: [0, 2, 3, 5, 1, 4], 3: [0, 2, 4, 1, 3, 5], 6: list(range(6))}


def solver_outputs(w, x, codes, spread=True):
    """Eq. 2: builds each example's whole matrices, and runs a plain perceptron."""
    outputs = [[], [], []]
    if spread:
        x = np.asarray(x)[:, SPREAD[6 - len(w["solver/layer_0/kernel"])]]
    for h, z in zip(x, codes, strict=True):
        for k in range(3):
            whole = np.vstack([w[f"solver/layer_{k}/kernel"], *generated_rows(w, k, z)])
            outputs[k].append(h @ whole + w[f"solver/layer_{k}/bias"])
            h = relu(outputs[k][-1])
    return [np.array(rows) for rows in outputs]


def norms(a, b, squared):
    return np.mean(np.linalg.norm(a - b, axis=1) ** (2 if squared else 1))


def cross_entropy(logits, y):
    return np.mean(np.log(np.exp(logits).sum(1)) - logits[np.arange(len(y)), y])


def mmd(a, b, weights=None):
    def k(u, v):
        widths = 2 * len(u) * np.array([0.1, 0.2, 0.5, 1, 2, 5, 10])
        return np.sum(widths / (widths + np.sum((u - v) ** 2)))

    def mean(us, vs, wu, wv):
        pairs = [(i, j) for i in range(len(us)) for j in range(len(vs)) if us is not vs or i != j]
        values = [k(us[i], vs[j]) for i, j in pairs]
        return np.average(values, weights=[wu[i] * wv[j] for i, j in pairs])

    wa, wb = np.ones(len(a)) if weights is None else weights, np.ones(len(b))
    return mean(a, a, wa, wa) + mean(b, b, wb, wb) - 2 * mean(a, b, wa, wb)


@pytest.mark.parametrize(
    ("shares", "rows_per_tnet"),
    [((0, 0, 0), None), ((0, 0, 0.5), None), ((0.5, 0.2, 1), 3), ((1, 1, 1), 10)],
)
def test_eqs_1_2_3_adapted_solver(shares, rows_per_tnet):
    method = build_method(tiny(solver__generated=shares, hypernetwork__rows_per_tnet=rows_per_tnet))
    w = randomized(method, 1)
    for k, (share, rows) in enumerate(zip(shares, (6, 24, 16), strict=True)):
        assert sum(map(len, generated_rows(w, k, Z[0]))) == round(share * rows)
    expected = solver_outputs(w, X, half(w, "encoder", X))[-1]
    assert_allclose(method.predict(X), expected, atol=1e-4)


@pytest.mark.parametrize("spread", [True, False])
def test_the_first_layers_generated_rows_read_spaced_inputs_or_the_last(spread):
    method = build_method(tiny(solver__generated=(1 / 3, 0, 0.5), solver__spread=spread))
    w = randomized(method, 1)
    expected = solver_outputs(w, X, half(w, "encoder", X), spread)[-1]
    assert_allclose(method.predict(X), expected, atol=1e-4)


@pytest.mark.parametrize(("first_scale", "bound"), [(None, 0.5), (0.01, 0.01)])
def test_the_first_layer_may_have_a_bound_of_its_own(first_scale, bound):
    shares = {"solver__generated": (0.5, 0.0, 0.5)}
    scales = {"hypernetwork__scale": 0.5, "hypernetwork__first_scale": first_scale}
    plain, scaled = (build_method(tiny(**shares, **s)).hypernetwork(Z) for s in ({}, scales))
    assert_allclose(scaled["layer_0"], bound * plain["layer_0"].numpy(), rtol=1e-6)
    assert_allclose(scaled["layer_2"], 0.5 * plain["layer_2"].numpy(), rtol=1e-6)


def test_the_scale_bounds_generated_weights():
    plain, scaled = (build_method(tiny(hypernetwork__scale=s)).hypernetwork for s in (1.0, 0.03))
    assert_allclose(scaled(Z)["layer_2"], 0.03 * plain(Z)["layer_2"].numpy(), rtol=1e-6)


def test_eqs_6_7_encoder_and_decoder():
    method = build_method(tiny())
    w = randomized(method, 1)
    assert_allclose(method.wae.encode(X), half(w, "encoder", X), atol=1e-5)
    assert_allclose(bank_of(method, Z)["x"], half(w, "decoder", Z), atol=1e-5)


@pytest.mark.parametrize(
    ("squared", "after_relu", "codes"),
    [(True, True, "encoded"), (False, False, "encoded"), (True, True, "released")],
)
def test_eqs_4_5_solver_loss(squared, after_relu, codes):
    config = tiny(solver__keep=1.0, loss__squared_solver=squared, loss__after_relu=after_relu)
    config.replay.codes = codes
    config.loss.update(hidden=0.3, logits=0.7, labels=0.2, growth=0.5)
    method = build_method(config)
    old = randomized(method, 1)
    bank = bank_of(method, Z)
    new = randomized(method, 2)
    current = method.wae.encode(tf.concat([X, bank["x"]], 0))
    current = method.solver_codes(tf.constant(X), current, bank, a_step(4.0))
    total, terms = method.solver_loss(tf.constant(X), tf.constant(Y), current, bank, a_step(4.0))

    replayed = half(old, "decoder", Z)
    old_codes, new_codes = half(old, "encoder", replayed), half(new, "encoder", replayed)
    if codes == "released":
        old_codes, new_codes = Z, old_codes
    before, after = (
        solver_outputs(old, replayed, old_codes),
        solver_outputs(new, replayed, new_codes),
    )
    held = relu if after_relu else np.asarray
    ce = cross_entropy(solver_outputs(new, X, half(new, "encoder", X))[-1], Y)
    hidden = sum(norms(held(after[k]), held(before[k]), squared) for k in (0, 1))
    logits = norms(after[2], before[2], squared)
    labels = cross_entropy(after[2], before[2].argmax(1))
    expected = {"cross_entropy": ce, "hidden": hidden, "logits": logits, "labels": labels}
    assert {k: float(v) for k, v in terms.items()} == pytest.approx(expected, rel=1e-4)
    assert float(total) == pytest.approx(
        ce + 2 * (0.3 * hidden + 0.7 * logits + 0.2 * labels), 1e-4
    )


@pytest.mark.parametrize("squared", [True, False])
def test_eqs_8_9_wae_loss(squared):
    config = tiny(loss__squared_wae=squared)
    config.loss.update(reconstruction=0.5, mmd=3.0, eq8=0.2, eq9=0.7, encoder=0.4, growth=1.0)
    method = build_method(config)
    old = randomized(method, 1)
    bank = bank_of(method, Z)
    new = randomized(method, 2)
    total, terms, _ = method.wae_loss(tf.constant(X), bank, a_step(3.0))

    replayed, codes = half(old, "decoder", Z), half(new, "encoder", X)
    e = {
        "reconstruction": norms(half(new, "decoder", codes), X, True),
        "mmd": mmd(codes, a_step().noise.normal((5, 3)).numpy()),
        "eq8": norms(Z, half(new, "encoder", replayed), squared),
        "eq9": norms(half(new, "decoder", Z), replayed, squared),
        "encoder": norms(half(new, "encoder", replayed), half(old, "encoder", replayed), squared),
    }
    assert {k: float(v) for k, v in terms.items()} == pytest.approx(e, rel=1e-4)
    kept = 0.2 * e["eq8"] + 0.7 * e["eq9"] + 0.4 * e["encoder"]
    assert float(total) == pytest.approx(0.5 * e["reconstruction"] + 3 * e["mmd"] + 3 * kept, 1e-4)


def test_the_first_task_can_have_its_own_reconstruction_weight():
    method = build_method(tiny(loss__first_reconstruction=0.1, loss__mmd=0.0))
    total, terms, _ = method.wae_loss(tf.constant(X), {}, a_step(0.0))
    assert float(total) == pytest.approx(0.1 * float(terms["reconstruction"]))


@pytest.mark.parametrize("soft", [False, True])
def test_generative_replay_weights_real_data_by_one_over_t(soft):
    method = build_method(tiny(method="gr", solver__keep=1.0, gr__soft_labels=soft))
    old = randomized(method, 1)
    bank = bank_of(method, Z)
    new = randomized(method, 2)
    terms, codes = method.update_generator(tf.constant(X), bank, a_step(3.0))
    total, _ = method.solver_loss(tf.constant(X), tf.constant(Y), bank, a_step(3.0))

    replayed = half(old, "decoder", Z)
    errors = [norms(half(new, "decoder", half(new, "encoder", x)), x, True) for x in (X, replayed)]
    assert float(terms["reconstruction"]) == pytest.approx(errors[0] / 4 + 3 * errors[1] / 4, 1e-4)
    weights = np.array([1 / 4 / 5] * 5 + [3 / 4 / 7] * 7)
    prior = a_step().noise.normal((5, 3)).numpy()
    assert float(terms["mmd"]) == pytest.approx(mmd(codes.numpy(), prior, weights), abs=1e-4)

    before, after = solver_outputs(old, replayed, Z)[-1], solver_outputs(new, replayed, Z)[-1]
    labels = np.exp(before) if soft else np.eye(4)[before.argmax(1)]
    labels /= labels.sum(1, keepdims=True)
    kept = np.mean(np.log(np.exp(after).sum(1)) - (labels * after).sum(1))
    real = cross_entropy(solver_outputs(new, X, X)[-1], Y)
    assert float(total) == pytest.approx(real / 4 + 3 * kept / 4, rel=1e-4)


def test_constraints_start_at_zero_with_finite_gradients_despite_dropout():
    config = tiny(solver__keep=0.5, hypernetwork__keep=0.5, loss__squared_solver=False)
    method = build_method(config)
    bank = bank_of(method, Z)
    codes = method.wae.encode(tf.concat([X, bank["x"]], 0))
    with tf.GradientTape() as tape:
        total, terms = method.solver_loss(tf.constant(X), tf.constant(Y), codes, bank, a_step())
    assert float(terms["hidden"] + terms["logits"]) < 1e-4
    assert all(np.isfinite(g).all() for g in tape.gradient(total, method.solver.trainable_weights))


def test_pretraining_moves_the_codes_towards_the_prior():
    x, y = blobs([0, 1, 2, 3])
    method = build_method(tiny(wae__pretrain_steps=200))
    prior = np.random.default_rng(0).standard_normal((9999, 3), np.float32)
    decoder = [w.numpy() for w in method.wae.decoder.weights]
    assert losses.moment_mismatch(method.wae.encode(x), prior) > 0.2
    method.begin_task(TaskData(0, x, y))
    assert losses.moment_mismatch(method.wae.encode(x), prior) < 0.11
    assert all(map(np.array_equal, decoder, method.wae.decoder.get_weights()))


def test_adam_with_clipping_and_cosine_decay():
    w = tf.Variable([3.0, -4.0])
    adam = Adam({"w": w}, learning_rate=0.1, decay_floor=0.2, beta1=0.5, clip_norm=4.9)
    expected, m, v = np.array([3.0, -4.0]), 0, 0
    for t in range(1, 5):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(w * w) / 2
        adam.minimize(tape, loss, tf.constant((t - 1) / 4))
        g = expected * min(1, 4.9 / np.linalg.norm(expected))
        m, v = 0.5 * m + 0.5 * g, 0.999 * v + 0.001 * g * g
        rate = 0.1 * (0.2 + 0.8 * (1 + np.cos(np.pi * (t - 1) / 4)) / 2)
        expected = expected - rate * np.sqrt(1 - 0.999**t) / (1 - 0.5**t) * m / (np.sqrt(v) + 1e-8)
    assert_allclose(w.numpy(), expected, rtol=1e-5)
