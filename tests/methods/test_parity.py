"""`released` against what the authors' graph computes for one batch, at a reduced width.

The reference file holds the inputs, an old and a new model, and the graph's results. Dropout and
input noise are off in it. The file cannot ship, so the last test pins our own values, which were
taken while the others passed. `pytest -k parity -n0 -s` prints the errors.
"""

from types import SimpleNamespace

import numpy as np
import pytest
import tensorflow as tf
from helpers import a_step, bank_of, on_mnist

from pgma_tf import storage

WHY_ABSENT = (
    "the reference values come from running the authors' code, and cannot ship with ours; "
    "test_released_keeps_its_pinned_losses checks the same step without them"
)
REDUCED = {
    "data.num_tasks": 5,
    "solver.hidden": (24, 24),
    "solver.generated": (0, 0, 10 / 24),
    "solver.keep": 1.0,
    "hypernetwork.hidden": (16, 16),
    "hypernetwork.keep": 1.0,
    "wae.hidden": (4, 8, 16),
    "wae.latent_size": 8,
    "wae.input_noise": 0.0,
    "replay.batch_size": 20,
}


class Case:
    """The new model, the old one's bank, and the batch."""

    def __init__(self, reference, changes=None):
        self.reference = reference
        self.method = on_mnist("released", **REDUCED | (changes or {}))
        self.step = a_step()
        prior = tf.constant(reference["prior"], tf.float32)
        self.step.noise.repeated = lambda: SimpleNamespace(normal=lambda shape: prior)
        self.method.restore(storage.under_prefix("old", reference))
        self.bank = bank_of(self.method, reference["z"])
        self.method.restore(storage.under_prefix("new", reference))
        self.x, self.y = tf.constant(reference["x"] / 255, tf.float32), tf.constant(reference["y"])

    def losses(self):
        wae, terms, codes = self.method.wae_loss(self.x, self.bank, self.step)
        codes = self.method.solver_codes(self.x, codes, self.bank, self.step)
        solver, more = self.method.solver_loss(self.x, self.y, codes, self.bank, self.step)
        return {"wae_total": wae, "solver_total": solver} | terms | more

    def errors_after_a_step(self):
        """Returns each weight's distance from the authors', over the norm of their update."""
        self.method.step(self.x, self.y, self.bank, self.step)
        errors = {}
        for name, variable in self.method.variables().items():
            before, after = self.reference[f"new/{name}"], self.reference[f"after_step/{name}"]
            errors[name] = np.linalg.norm(variable.numpy() - after) / np.linalg.norm(after - before)
        return errors


@pytest.fixture
def reference(real_data):
    return storage.read_arrays(real_data("parity", WHY_ABSENT) / "parity" / "authors_graph.npz")


def assert_agree(ours, theirs, tolerance):
    """Compares each tensor's largest error with its largest value."""
    assert ours.keys() == theirs.keys()
    errors = {k: np.abs(ours[k] - theirs[k]).max() / np.abs(theirs[k]).max() for k in ours}
    print(f"largest error: {max(errors.values()):.1e}")
    assert max(errors.values()) < tolerance, errors


def test_parity_of_the_bank_and_the_logits(reference):
    case = Case(reference)
    ours = {"bank_x": case.bank["x"], "bank_codes": case.bank["codes"]}
    ours["logits"] = case.method.logits(case.x)
    assert_agree(ours, storage.under_prefix("expected", reference), 1e-5)


def test_parity_of_every_loss(reference):
    case = Case(reference)
    terms = case.losses()
    ours = {name: terms[name] for name in ("mmd", "encoder", "cross_entropy")} | {
        "reconstruction": 0.05 * terms["reconstruction"],
        "eq8_plus_eq9": terms["eq8"] + terms["eq9"],
        "hidden_plus_logits": terms["hidden"] + terms["logits"],
        "wae_total": terms["wae_total"],
        "solver_total": terms["solver_total"],
        "wae_total_first_task": case.method.wae_loss(case.x, {}, case.step)[0],
    }
    assert_agree(ours, storage.under_prefix("loss", reference), 1e-5)


def test_parity_of_every_gradient(reference):
    case = Case(reference)
    with tf.GradientTape(persistent=True) as tape:
        terms = case.losses()
    ours = {
        name: tape.gradient(terms["wae_total" if name.startswith("wae/") else "solver_total"], v)
        for name, v in case.method.variables().items()
    }
    assert_agree(ours, storage.under_prefix("gradient", reference), 1e-4)


def test_parity_of_every_weight_after_a_whole_step(reference):
    errors = Case(reference).errors_after_a_step()
    print(f"largest error: {max(errors.values()):.1e}")
    assert len(errors) == 28 and max(errors.values()) < 1e-4, errors


@pytest.mark.parametrize("key", ["solver.fresh_codes", "train.shared_adam_count"])
def test_parity_is_lost_without(reference, key):
    assert max(Case(reference, {key: False}).errors_after_a_step().values()) > 0.01


PINNED = {
    "reconstruction": 66.866,
    "mmd": 1.3506,
    "eq8": 3.2885,
    "eq9": 0.29471,
    "encoder": 0.59347,
    "cross_entropy": 1.9546,
    "logits": 0.53679,
    "hidden": 1.3592,
}


def test_released_keeps_its_pinned_losses():
    """One step on a first task and one with replay, with dropout and noise on; then the losses."""
    wide_start = {f"{network}.init_scale": 0.2 for network in ("solver", "hypernetwork", "wae")}
    sizes = {key: v for key, v in REDUCED.items() if not key.endswith(("keep", "noise"))}
    method, rng = on_mnist("released", **sizes | wide_start), np.random.default_rng(0)
    x, y = tf.constant(rng.random((16, 784), np.float32)), tf.constant(rng.integers(10, size=16))
    method.step(x, y, {}, a_step(0.0))
    bank = method.draw_samples(32, rng)
    method.step(x, y, bank, a_step())
    terms = {name: float(term) for name, term in method.step(x, y, bank, a_step()).items()}
    assert terms == pytest.approx(PINNED, rel=1e-3)
