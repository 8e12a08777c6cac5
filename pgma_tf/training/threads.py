"""Chooses how many threads each TensorFlow operation gets."""

import contextlib
import os

from pgma_tf import runtime
from pgma_tf.config import Config, plugins
from pgma_tf.config.resolving import undecided
from pgma_tf.config.stored import settings_read


def prefers_one_thread(config: Config) -> bool:
    """Tells whether a run is faster with one thread an operation.

    A dense WAE and a solver make many small products that do not wait for each other. On two cores
    it is fastest to run two at a time and split none. Costly features need both cores for each.
    """
    features = config.features
    if features.model or undecided(config) or runtime.usable_cores() != 2:
        return False
    if features.kind and plugins.class_for("features.kind", features.kind).is_costly:
        return False
    return settings_read(config).get("wae.kind") == "dense"


def choose_threads(config: Config) -> None:
    """Sets the threads of a command's own process, unless the user has or TensorFlow has begun."""
    if not runtime.owns_process() or "TF_NUM_INTRAOP_THREADS" in os.environ:
        return
    threads = 1 if prefers_one_thread(config) else runtime.usable_cores()
    if threads != os.cpu_count():  # TensorFlow would not see a container's quota by itself.
        import tensorflow as tf

        with contextlib.suppress(RuntimeError):
            tf.config.threading.set_intra_op_parallelism_threads(threads)
