"""Takes over a `plus` model of format 1, which kept Gaussians of codes with no labels or counts.

The rest of the migration is in `storage/legacy/`. This part needs the networks.
"""

from typing import Any

import numpy as np

from pgma_tf.methods.plus.summary import ASSUMED_COUNT
from pgma_tf.models.common import values_of
from pgma_tf.storage import Arrays, under_prefix, with_prefix
from pgma_tf.training.chunks import in_chunks
from pgma_tf.training.randomness import stream


def restore(method: Any, arrays: Arrays) -> None:
    """Restores the networks, and makes a summary of their own samples, with unknown counts."""
    old = under_prefix("unlabelled", arrays)
    networks = {name: array for name, array in arrays.items() if not name.startswith("unlabelled/")}
    kept = values_of(method.summary.variables())
    kept["seen"] = np.ones(method.outputs, np.float32)
    method.restore(networks | with_prefix("plus", kept))
    is_checkpoint = len(kept["labels"]) > 0  # Its model has been read, and has made the summary.
    if is_checkpoint or not len(old["weights"]):  # There are no Gaussians in the first task.
        return

    rng = stream(method.config.seed, "adoption")
    weights = old["weights"].astype(np.float64)  # They add up to the number of classes.
    counts = rng.multinomial(round(ASSUMED_COUNT * weights.sum()), weights / weights.sum())
    codes = []
    for mean, factor, count in zip(old["means"], old["factors"], counts, strict=True):
        codes.append(mean + rng.standard_normal((count, len(mean)), np.float32) @ factor.T)
    z = np.vstack(codes)
    x = in_chunks(method.wae.decode, z)
    y = method.predict(x).argmax(axis=1)
    x += rng.standard_normal(x.shape, np.float32) * np.sqrt(old["squared_error"])
    method.summary.add(x, y, lambda rows: z[rows], method.config.plus.gaussians, rng)
    method.summary.counts.assign(np.zeros_like(method.summary.counts))
