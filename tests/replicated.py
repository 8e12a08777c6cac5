"""`replicated.py KIND OUT.npz` saves the weights after a few steps under a kind of strategy.

Devices and workers are fixed when TensorFlow starts, so the tests run this in new processes.
"""

import sys

from pgma_tf import Learner  # It starts TensorFlow its own way, so it comes first.

# isort: split
import numpy as np
import tensorflow as tf
from helpers import tiny

from pgma_tf.storage import with_prefix

# No case has plain norms. A constraint starts at zero, where a plain norm's gradient takes its
# direction from rounding, and on some processors that differs with the size of the batch.
CASES = {
    "plus": {
        "method": "plus",
        "plus__gaussians": 1,
        "plus__smoothing": 0.1,
        "plus__hide_rows": True,
    },
    "pgma": {
        "solver__generated": (0.5, 0, 0.5),
        "solver__clip_norm": 0.5,
        "wae__kind": "conv",
        "wae__hidden": (4,),
        "wae__input_noise": 0.01,
        "wae__clip_norm": 3.0,
        "wae__updates": 2,
        "wae__pretrain_steps": 2,
        "wae__shared_prior": True,
        "solver__fresh_codes": True,
        "train__shared_adam_count": True,
        "replay__with_replacement": False,
        "hypernetwork__keep": 0.7,
        "replay__codes": "released",
    },
    "gr": {"method": "gr"},
    "er": {"method": "er"},
    "lwf": {"method": "lwf"},
    "imm": {"method": "imm", "imm__drop_transfer": True},
}


def weights_after_two_tasks(kind):
    images = np.random.default_rng(0).integers(256, size=(2, 80, 4, 4), dtype=np.uint8)
    rates = {"solver__learning_rate": 1e-3, "wae__learning_rate": 1e-3}
    weights = {}
    for name, changes in CASES.items():
        config = tiny(train__distribute=kind, train__steps_per_task=5, **rates, **changes)
        learner = Learner(config, classes=range(4))
        for task, x in enumerate(images):
            learner.learn(x, 2 * task + np.arange(len(x)) % 2)
        weights |= with_prefix(name, learner.method.state())
    return weights | {"replicas": learner.method.strategy.num_replicas_in_sync}


if __name__ == "__main__":
    if sys.argv[1] == "mirrored":
        tf.config.set_visible_devices([], "GPU")
        halves = [tf.config.LogicalDeviceConfiguration()] * 2
        tf.config.set_logical_device_configuration(
            tf.config.list_physical_devices("CPU")[0], halves
        )
    np.savez(sys.argv[2], **weights_after_two_tasks(sys.argv[1]))
