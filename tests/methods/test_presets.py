"""`paper` and `released` on real MNIST, with narrow layers so that the test is quick."""

import pytest

from pgma_tf import Learner, get_config, resolve
from pgma_tf.config import apply_overrides
from pgma_tf.data.tasks import make_tasks
from pgma_tf.datasets import load_dataset

NARROW = {
    "solver.hidden": (40, 40),
    "hypernetwork.hidden": (16, 16),
    "wae.hidden": (4, 8, 8),
    "replay.bank_size": 200,
    "replay.batch_size": 20,
    "train.steps_per_task": 60,
    "train.steps_per_call": 4,
}


@pytest.mark.parametrize("preset", ["paper", "released"])
def test_losses_fall_in_both_tasks(real_data, preset):
    real_data("mnist")
    config = resolve(apply_overrides(get_config(f"mnist:{preset}"), NARROW))
    learner, reports = Learner(config, range(10)), []
    for task in make_tasks(load_dataset(config.data), config.data):
        reports.clear()
        learner.learn(task.train.x, task.train.y, on_progress=reports.append)
        for term in ("reconstruction", "cross_entropy"):
            assert reports[-1].losses[term] < reports[0].losses[term]
    assert {"eq8", "eq9", "hidden", "logits"} <= reports[-1].losses.keys()
