"""Takes over a `plus` model of format 1, which kept Gaussians of codes with no labels or counts.

The rest of the migration is in `storage/migration.py`. This part needs the networks.
"""

import dataclasses

import numpy as np

from pgma_tf.methods.plus import PGMAPlus
from pgma_tf.methods.summary import Summary
from pgma_tf.storage import Arrays, under_prefix, with_prefix
from pgma_tf.training.checkpoint import Snapshot
from pgma_tf.training.chunks import in_chunks
from pgma_tf.training.method import Method, TaskData
from pgma_tf.training.randomness import stream

_SAMPLES_A_CLASS = 300


def restore(method: Method, arrays: Arrays) -> None:
    """Is `method.restore`. A model of format 1 makes its summary from its own samples.

    Its classes' counts are unknown, and stay 0 until `before_task`.
    """
    old = under_prefix("unlabelled", arrays)
    if not (old and isinstance(method, PGMAPlus)):
        method.restore(arrays)
        return
    empty = Summary(method.inputs.width, method.config.wae.latent_size)
    method.restore(_with_summary(arrays, empty, method.outputs))
    if not len(old["weights"]):  # It was stopped in its first task.
        return

    rng = stream(method.config.seed, "adoption")
    weights = old["weights"].astype(np.float64)  # They add up to the number of classes.
    counts = rng.multinomial(round(_SAMPLES_A_CLASS * weights.sum()), weights / weights.sum())
    codes = []
    for mean, factor, count in zip(old["means"], old["factors"], counts, strict=True):
        codes.append(mean + rng.standard_normal((count, len(mean)), np.float32) @ factor.T)
    z = np.vstack(codes)
    x = in_chunks(method.wae.decode, z)
    y = method.predict(x).argmax(axis=1)
    x += rng.standard_normal(x.shape, np.float32) * np.sqrt(old["squared_error"])
    method.summary.add(x, y, lambda rows: z[rows], method.config.plus.gaussians, rng)
    method.summary.counts.assign(np.zeros_like(method.summary.counts))


def before_task(method: Method, task: TaskData, resume: Snapshot | None) -> Snapshot | None:
    """Gives unknown counts a value, and returns the task's snapshot in the present format.

    An old class counts as much as a class of this task, but a tiny task does not make it tiny.
    """
    if not isinstance(method, PGMAPlus):
        return resume
    counts = method.summary.counts.numpy()
    usual = max(len(task.y) / len(np.unique(task.y)), _SAMPLES_A_CLASS)
    method.summary.counts.assign(np.where(counts > 0, counts, usual))
    if resume and any(name.startswith("unlabelled/") for name in resume.arrays):
        arrays = _with_summary(resume.arrays, method.summary, method.outputs)
        return dataclasses.replace(resume, arrays=arrays)
    return resume


def _with_summary(arrays: Arrays, summary: Summary, outputs: int) -> Arrays:
    kept = {name: variable.numpy() for name, variable in summary.variables().items()}
    return arrays | with_prefix("plus", kept | {"seen": np.ones(outputs, np.float32)})
