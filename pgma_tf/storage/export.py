"""Writes a learner as a SavedModel, which needs TensorFlow and nothing of this package."""

import contextlib
import os
import shutil
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

import tensorflow as tf

from pgma_tf.errors import UserError

if TYPE_CHECKING:
    from pgma_tf.learner import Learner

_OURS = {"saved_model.pb", "fingerprint.pb", "variables", "assets", "assets.extra"}


def export(learner: "Learner", path: str | os.PathLike[str]) -> None:
    """Writes the SavedModel. It replaces an earlier export at `path`, and nothing else."""
    target = Path(path).resolve()
    if target.exists() and (target.is_file() or {p.name for p in target.glob("*")} - _OURS):
        raise UserError(f"{path} exists and is not an earlier export. Choose another folder.")
    method = learner.method
    assert learner.features is not None
    graph, classes = learner.features.graph(), learner.classes_.tolist()
    dtype = tf.string if isinstance(classes[0], str) else tf.int64

    def predict(x: tf.Tensor) -> dict[str, tf.Tensor]:
        logits = method.logits(graph.function(x))[:, : len(classes)]
        labels = tf.gather(module.classes, tf.argmax(logits, axis=1))
        return {"prediction": labels, "probabilities": tf.nn.softmax(logits)}

    module = tf.Module()
    module.classes = tf.Variable(classes, dtype=dtype, trainable=False)
    names = learner.columns.names if learner.columns else ()
    module.columns = tf.Variable(tf.constant(names, tf.string), trainable=False)
    module.__call__ = tf.function(predict, input_signature=[graph.input], autograph=False)
    concrete = module.__call__.get_concrete_function()
    module.resources = [*concrete.variables, *graph.resources]

    new, old = (target.with_name(f".{target.name}.{uuid.uuid4().hex[:8]}") for _ in range(2))
    try:
        tf.saved_model.save(module, str(new), signatures=concrete)
        for name, text in graph.files.items():
            (new / "assets.extra").mkdir(exist_ok=True)
            (new / "assets.extra" / name).write_text(text, "utf-8")
        with contextlib.suppress(FileNotFoundError):
            target.rename(old)
        new.rename(target)
    except (OSError, tf.errors.OpError) as error:
        raise UserError(f"Cannot write {path}: {error}") from error
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for folder in (new, old):
            shutil.rmtree(folder, ignore_errors=True)
