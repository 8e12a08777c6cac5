"""The look inside PGMA: `encode`, `sample`, `generated_weights` and TensorBoard's measures."""

import nbclient
import nbformat
import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, blobs, short_digits, tiny
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pgma_tf import Learner, UserError, console, experiment
from pgma_tf.data.dataset import Examples
from pgma_tf.methods.baselines.ncm import NearestClassMean
from pgma_tf.reporting.metrics import replay_shares
from pgma_tf.storage import with_prefix


@pytest.fixture(scope="module")
def learner():
    return Learner(tiny(), classes=range(4)).learn(*blobs([0, 1])).learn(*blobs([2, 3]))


def logits_in_numpy(learner, x, generated):
    h = learner.extract(x)
    *hidden, last = learner.method.solver.basic_units
    for unit in hidden:
        h = np.maximum(h @ unit.kernel.numpy() + unit.bias.numpy(), 0)
    shared = h[:, : last.shared_rows] @ last.kernel.numpy() + last.bias.numpy()
    return shared, np.einsum("nr,nru->nu", h[:, last.shared_rows :], generated)


def test_the_generated_weights_are_those_that_predict(learner):
    x, _ = blobs([0, 3], rows=300)
    (generated,) = learner.generated_weights(x).values()
    assert generated.shape == (600, 5, 4) and learner.encode(x).shape == (600, 3)
    expected = sum(logits_in_numpy(learner, x, generated))
    np.testing.assert_allclose(learner.decision_function(x), expected, atol=1e-4)


def test_the_weights_effects_match_numpy(learner):
    x, y = (part[np.random.default_rng(0).permutation(240)] for part in blobs([0, 1, 2, 3]))
    generated = learner.generated_weights(x)["layer_2"]
    shared, added = logits_in_numpy(learner, x, generated)
    order = np.random.default_rng(0).permutation(240)  # Each gets the weights of the one before.
    of_others = np.roll(generated[order], 1, axis=0)[np.argsort(order)]
    swapped = sum(logits_in_numpy(learner, x, of_others))
    sizes = [np.linalg.norm(p - p.mean(axis=1, keepdims=True)) for p in (added, shared)]
    expected = {
        "spread": np.sqrt(np.mean((generated - generated.mean(axis=0)) ** 2)),
        "share_of_logits": sizes[0] / sum(sizes),
        "accuracy_with_own": np.mean(learner.predict(x) == y),
        "accuracy_with_others": np.mean(swapped.argmax(axis=1) == y),
    }
    found = learner.method.metrics(learner.extract(x), y)
    assert found == pytest.approx(with_prefix("generated_weights", expected), abs=1e-4)


def test_the_cost_of_zeroing_a_layer_is_that_of_a_hypernetwork_that_puts_out_zeros():
    config = tiny(solver__generated=(0.5, 0.0, 0.8))
    method = Learner(config, classes=range(4)).learn(*blobs([0, 1, 2, 3])).method
    tasks = [Examples(*blobs([0, 1], rows=20)), Examples(*blobs([2, 3], rows=300))]

    def average():
        return np.mean([np.mean(method.predict(t.x).argmax(axis=1) == t.y) for t in tasks])

    found = method.final_metrics(tasks)["cost_of_zeroing"]
    whole, state = average(), method.state()
    expected = {}
    for layer in ("layer_0", "layer_2"):
        zeros = {k: 0 * v for k, v in state.items() if k.startswith(f"hypernetwork/{layer}_")}
        method.restore(state | zeros)
        expected[layer] = whole - average()
    assert found == pytest.approx(expected) and len(set(found.values())) == 2


def test_replay_is_shared_out_by_class_or_by_the_nearest_task():
    tasks = [Examples(np.full((2, 1), k), np.array([2 * k, 2 * k + 1])) for k in (0, 1)]
    samples, predicted = np.array([[0.1], [0.9], [0.8], [2.0]]), np.array([0, 1, 3, 4])
    assert replay_shares(samples, predicted, tasks, True).tolist() == [0.5, 0.25]
    assert replay_shares(samples, predicted, tasks, False).tolist() == [0.25, 0.75]


def test_samples_follow_their_seed(learner):
    first, again, other = learner.sample(5), learner.sample(5), learner.sample(5, seed=1)
    assert first.shape == (5, 6) and (first == again).all() and (first != other).all()
    with pytest.raises(UserError, match="positive integer"):
        learner.sample(0)


def test_a_method_with_no_such_part_says_so_and_a_terminal_gets_a_bar(capsys, monkeypatch):
    x, y = blobs([0, 1])
    plain = Learner(tiny(method="adam")).learn(x, y)
    assert not capsys.readouterr().err
    monkeypatch.setattr(console, "is_terminal", lambda: True)
    plain.learn(x, y)
    assert "Task 2" in capsys.readouterr().err
    for call in (plain.encode, plain.generated_weights):
        with pytest.raises(UserError, match="'pgma'"):
            call(x)


@pytest.mark.multiprocess
def test_the_notebook_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    notebook = nbformat.read(ROOT / "examples" / "digits.ipynb", as_version=4)
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 3
    assert any("| GR |" in output.get("data", {}).get("text/markdown", "") for output in outputs)
    assert any("Task 1" in output.get("text", "") for output in outputs)


class Counting(NearestClassMean):
    def metrics(self, x, y):
        return super().metrics(x, y) | {"classes_so_far": len(set(y))}


def test_a_methods_own_metrics_reach_tensorboard(tmp_path):
    experiment.run(short_digits(method=f"{__name__}:Counting"), tmp_path)
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Tensors("classes_so_far")
    assert [tf.make_ndarray(event.tensor_proto) for event in events] == [5, 10]
