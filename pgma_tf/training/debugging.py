"""What lets a user look into a step: eager execution, and `tf.summary`."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import keras
import tensorflow as tf

from pgma_tf import runtime


@contextlib.contextmanager
def eager_if_debugging() -> Iterator[None]:
    """Under `--debug`, runs every `tf.function` as plain Python and hides no line of a traceback.

    It surrounds a method's work alone, so that cached features are those of any other run.
    """
    with contextlib.ExitStack() as stack:
        if runtime.is_debugging():
            stack.callback(tf.config.run_functions_eagerly, tf.config.functions_run_eagerly())
            tf.config.run_functions_eagerly(True)
            for library in (tf.debugging, keras.config):
                if library.is_traceback_filtering_enabled():
                    stack.callback(library.enable_traceback_filtering)
                    library.disable_traceback_filtering()
        yield


def summary_step() -> int:
    """Returns the step that `tf.summary` takes by default. A run sets it at each task's start."""
    step = tf.summary.experimental.get_step()
    return 0 if step is None else int(step)


@contextlib.contextmanager
def summaries_at(step: int | tf.Tensor) -> Iterator[None]:
    """Gives `tf.summary` a default step."""
    before = tf.summary.experimental.get_step()
    tf.summary.experimental.set_step(step)
    try:
        yield
    finally:
        tf.summary.experimental.set_step(before)


@contextlib.contextmanager
def scope_without_tags(name: str) -> Iterator[None]:
    """Opens a name scope, and keeps it and those around it out of the tags of summaries.

    Otherwise each copy of a step would get a chart of its own, such as "while/step_1/drift".
    """
    summary = tf.compat.v2.summary.experimental  # Where TensorBoard's functions look for it.
    scoped = summary.summary_scope

    @contextlib.contextmanager
    def unscoped(*arguments: Any, **options: Any) -> Iterator[tuple[str, str]]:
        with scoped(*arguments, **options) as (tag, scope):
            yield tag.removeprefix(prefix), scope

    with tf.name_scope(name) as prefix, mock.patch.object(summary, "summary_scope", unscoped):
        yield
