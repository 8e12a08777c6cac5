"""Tiny configs and toy data."""

import contextlib
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import tensorflow as tf
from ml_collections import ConfigDict

import pgma_tf
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.config.loading import run_file, shipped_experiments
from pgma_tf.config.resolving import with_defaults
from pgma_tf.methods.quirks import with_quirks
from pgma_tf.runs.workdir import Workdir
from pgma_tf.training.method import InputSpec, Step
from pgma_tf.training.randomness import Noise

ROOT = Path(__file__).parents[1]
PRESETS = [
    f"{name}:{preset}" for name in shipped_experiments() for preset in run_file(name)["PRESETS"]
]

TINY = {
    "solver.hidden": (24, 16),
    "solver.learning_rate": 0.01,
    "hypernetwork.hidden": (8,),
    "wae.hidden": (24,),
    "wae.latent_size": 3,
    "wae.learning_rate": 0.01,
    "loss.eq9": 1.0,
    "replay.bank_size": 300,
    "replay.batch_size": 24,
    "train.batch_size": 32,
    "train.steps_per_task": 30,
    "fisher.examples": 64,
    "lda.frequencies": 50,
}
SHORT = {"train.steps_per_task": 60, "replay.bank_size": 500}


def dotted(changes):
    return {key.replace("__", "."): value for key, value in changes.items()}


def tiny(**changes):
    """A tiny config; `solver__keep=1` sets `solver.keep`."""
    return apply_overrides(ConfigDict(type_safe=False), TINY | dotted(changes))


def short_digits(**changes):
    config = apply_overrides(pgma_tf.get_config("digits"), SHORT)
    config.allow_unread = True  # As in a config file, they may be for another method.
    return apply_overrides(config, dotted(changes))


def build_method(config, width=6, outputs=4):
    config = with_defaults(resolve(config))
    return with_quirks(config)(config, InputSpec((width,), False), outputs)


def bank_of(method, z):
    """The replayed samples of given codes."""
    return method.draw_samples(len(z), SimpleNamespace(standard_normal=lambda *_: np.float32(z)))


def on_mnist(preset, outputs=10, **changes):
    config = resolve(apply_overrides(pgma_tf.get_config(f"mnist:{preset}"), changes))
    return with_quirks(config)(config, InputSpec((28, 28, 1), True), outputs)


def a_step(finished_tasks=1.0):
    return Step(
        Noise(tf.constant(7), tf.constant(0)), tf.constant(0.0), tf.constant(finished_tasks)
    )


def blobs(classes, rows=60, seed=0):
    """Well-separated classes in 6 dimensions."""
    centres = 3 * np.random.default_rng(1).standard_normal((10, 6))
    y = np.repeat(classes, rows)
    noise = np.random.default_rng([seed, *classes]).standard_normal((len(y), 6))
    return (centres[y] + 0.4 * noise).astype(np.float32), y


def assert_same_arrays(a, b):
    assert a.keys() == b.keys()
    for name in a:
        np.testing.assert_array_equal(a[name], b[name], err_msg=name)


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def commands(page):
    """Returns the arguments of each `pgma` or `launch.py` line in a page's code blocks."""
    blocks = re.findall(r"```\w*\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)
    text = "".join(blocks).replace("\\\n", "").replace("$SLURM_ARRAY_TASK_ID", "0")
    lines = re.findall(r"(?:^| )(?:pgma|launch\.py) ([-a-z].*)", text, re.M)
    return [shlex.split(line, comments=True) for line in lines]


def launch_command(*arguments):
    return [sys.executable, str(ROOT / "launch.py"), *map(str, arguments)]


def launch(*arguments, **options):
    return subprocess.run(launch_command(*arguments), capture_output=True, text=True, **options)


@contextlib.contextmanager
def stopped_in_the_second_task():
    """Interrupts a run, as Ctrl-C would, after its first checkpoint within the second task."""
    save = Workdir.save_checkpoint

    def save_and_stop(workdir, history, snapshot=None):
        save(workdir, history, snapshot)
        if snapshot and history.stages:
            raise KeyboardInterrupt

    with mock.patch.object(Workdir, "save_checkpoint", save_and_stop):
        yield
