"""What the task loop, the model and the reports ask of a method."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import keras
import numpy as np
import tensorflow as tf

from pgma_tf.config import Config, Setting
from pgma_tf.data.dataset import Examples, InputSpec
from pgma_tf.errors import UserError
from pgma_tf.models.common import (
    Initializers,
    assign,
    count_parameters,
    named_variables,
    trained_variables,
    values_of,
)
from pgma_tf.storage import Arrays, with_prefix
from pgma_tf.training.adam import Adam
from pgma_tf.training.chunks import in_chunks, traced
from pgma_tf.training.debugging import eager_if_debugging
from pgma_tf.training.length import task_length
from pgma_tf.training.randomness import Noise, stream

UNSEEN = -1e30  # The logit of a class with no example yet.

Losses = dict[str, tf.Tensor]
Rows = dict[str, tf.Tensor]  # Tensors with one row for each replayed sample.


@dataclasses.dataclass(frozen=True)
class TaskData:
    """All that a method sees of one task."""

    index: int  # The number of finished tasks.
    x: np.ndarray
    y: np.ndarray  # Positions in the output layer.
    validation: Examples | None = None  # Only for a method with `tunes_on_validation`.


@dataclasses.dataclass(frozen=True)
class Step:
    """Where a compiled step stands, and its random draws."""

    noise: Noise
    progress: tf.Tensor  # From 0 to 1 over the task.
    finished_tasks: tf.Tensor

    @classmethod
    def first(cls) -> "Step":
        """Returns a step at the start of the first task, for trying a function out."""
        return cls(Noise(tf.constant(0), tf.constant(0)), tf.constant(0.0), tf.constant(0.0))


class Method(abc.ABC):
    """A way to learn tasks in sequence.

    For each task the loop calls `begin_task`, then `step` inside a `tf.function`, then
    `end_task`. Whatever must outlive a task belongs in `networks` or `variables`.
    """

    # The config keys that it brings: {"decay.strength": Setting(1e-4, "Weight of the penalty.")}.
    settings: ClassVar[Mapping[str, Setting]] = {}
    # The keys and sections of ours that it reads. A user who sets any other is refused.
    reads: ClassVar[tuple[str, ...]] = ("train",)
    takes_wide_features = False  # Thousands of them, as `patches` gives.
    takes_far_values = False  # Then a table's columns are not squashed beyond their usual range.
    # Outputs to add ahead, as a share of the classes, if unused ones have no effect. Each rebuild
    # is compiled again, and TensorFlow keeps some memory of it.
    grows_ahead = 0.0
    # The two declared exceptions to seeing one task's data at a time.
    learns_all_tasks_at_once = False
    tunes_on_validation = False
    needs_rehearsal = True  # A run first tries an outside method on tiny tasks.

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Builds the method's models for `outputs` classes."""
        self.config = config
        self.inputs = inputs
        self.outputs = outputs
        self.strategy = tf.distribute.get_strategy()  # That of the scope in which it is built.
        self.networks: dict[str, keras.Model] = {}
        self.optimizers: dict[str, Adam] = {}

    @classmethod  # noqa: B027 (optional)
    def check(cls, config: Config) -> None:
        """Raises `UserError` for settings that do not go together, before any data is read."""

    def initializers(self, section: str) -> Initializers:
        """Returns seeded initial weights for the network of a config section, such as "wae"."""
        return Initializers(stream(self.config.seed, section), self.config[section].init_scale)

    def adam(self, section: Config, *networks: keras.Model) -> Adam:
        """Returns an optimizer of built networks, with a config section's rate and clipping."""
        train, variables = self.config.train, trained_variables(*networks)
        rate, clip_norm = section.learning_rate, section.clip_norm
        return Adam(variables, rate, train.decay_floor, train.adam_beta1, clip_norm)

    def variables(self) -> dict[str, tf.Variable]:
        """Returns what is kept between tasks. An axis over the classes must be the last one."""
        return {
            f"{role}/{path.removeprefix(f'{role}/')}": variable
            for role, network in self.networks.items()
            for path, variable in named_variables(network).items()
        }

    def parameter_counts(self) -> dict[str, int]:
        """Returns the number of parameters in each model."""
        return {role: count_parameters(network) for role, network in self.networks.items()}

    @abc.abstractmethod
    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Returns the scores of all classes. A row's scores depend on that row alone."""

    def examples_kept(self) -> int:
        """Returns how many examples `variables` holds. If any, `keeps` says so."""
        return 0

    def keeps(self) -> str:
        """Returns what it keeps that gives examples away, in words that every report repeats."""
        return f"{count:,} example{'s' * (count > 1)}" if (count := self.examples_kept()) else ""

    def metrics(self, x: np.ndarray, y: np.ndarray) -> dict[str, float]:
        """Returns numbers to report after a task, from the validation data of the tasks so far."""
        return {}

    def final_metrics(self, tasks: Sequence[Examples]) -> dict[str, Any]:
        """Returns costlier ones for `results.json`, from each task's validation data."""
        return {}

    def replay_generator(self) -> keras.Model | None:
        """Returns the auto-encoder behind its `draw_samples`, if any, for reports to look into."""
        return None

    def generated_weights(self, x: np.ndarray) -> Arrays | None:
        """Returns the weights that it generates, if any, by layer as (examples, rows, units)."""
        return None

    def num_steps(self, task_index: int, examples: int) -> int:
        """Returns the length of a task."""
        return task_length(self.config, task_index, examples)

    def begin_task(self, task: TaskData) -> Rows:
        """Prepares for a task, and returns the bank that each of its steps receives."""
        return {}

    def training_part(self, task: TaskData) -> TaskData:
        """Returns the examples that the steps draw their batches from, after `begin_task`."""
        return task

    def step(self, x: tf.Tensor, y: tf.Tensor, bank: Rows, step: Step) -> Losses:
        """Updates the models on one batch, and returns each loss term before its weight."""
        raise NotImplementedError

    def end_task(self, task: TaskData) -> None:  # noqa: B027 (optional)
        """Updates what is kept for later tasks."""

    def new_output(self, weights: np.ndarray) -> np.ndarray:
        """Returns the weights of a class that was never foreseen, from those of the others."""
        return weights.mean(axis=-1, keepdims=True)

    def predict(self, x: np.ndarray) -> np.ndarray:
        """Returns the logits of any number of rows."""
        with eager_if_debugging():
            return in_chunks(self._compiled_logits, x)

    def state(self, mid_task: bool = False) -> Arrays:
        """Returns a copy of the variables, with Adam's moments if training will need them."""
        with_adam = mid_task or not self.config.train.reset_adam
        return values_of(self._all_variables(with_adam))

    def restore(self, arrays: Arrays) -> None:
        """Assigns what `state` returned."""
        with_adam = any(name.startswith("adam/") for name in arrays)
        assign(self._all_variables(with_adam), arrays)

    def inherit(self, old: "Method", has_spare: bool) -> None:
        """Takes over from a method with fewer outputs; if it `has_spare`, new ones copy that."""
        arrays, is_regrouped = old.state(), False
        for name, variable in self._all_variables(with_adam=True).items():
            if name in arrays and not variable.shape.is_compatible_with(arrays[name].shape):
                # A last axis holds several rows of classes if a layer's output is reshaped.
                *others, last = arrays[name].shape
                rows = last // old.outputs
                has_whole_rows = last % old.outputs == 0
                if not has_whole_rows or variable.shape != (*others, rows * self.outputs):
                    raise _cannot_grow(f"the weight '{name}'")
                weights = arrays[name].reshape(*others, rows, old.outputs)
                new = weights[..., -1:] if has_spare else self.new_output(weights)
                added = np.repeat(new, self.outputs - old.outputs, axis=-1)
                arrays[name] = np.concatenate([weights, added], axis=-1).reshape(variable.shape)
                is_regrouped |= rows > 1
        self.restore(arrays)
        if is_regrouped:  # The order within that axis was a guess.
            x = tf.random.stateless_uniform((4, self.inputs.width), (0, 0))
            if not np.allclose(self.logits(x)[:, : old.outputs], old.logits(x), 1e-3, 1e-3):
                raise _cannot_grow("some weight")

    def _all_variables(self, with_adam: bool) -> dict[str, tf.Variable]:
        variables = self.variables()
        for name, optimizer in self.optimizers.items() if with_adam else ():
            variables |= with_prefix(f"adam/{name}", optimizer.state)
        return variables

    @functools.cached_property
    def _compiled_logits(self) -> Callable[[tf.Tensor], tf.Tensor]:
        return traced(self.logits, tf.TensorSpec((None, self.inputs.width), tf.float32))


def measured(method: Method, validation: Examples) -> dict[str, float | None]:
    """Returns a method's `metrics` as JSON holds them, with None for a NaN or an infinity."""
    with eager_if_debugging():
        found = method.metrics(validation.x, validation.y)
    if not isinstance(found, Mapping):
        raise UserError(f"metrics() of {method.config.method} must return a dictionary of numbers.")
    numbers = {}
    for name, value in found.items():
        array = np.asarray(np.nan if value is None else value)
        if not isinstance(name, str) or array.size != 1 or array.dtype.kind not in "biuf":
            raise UserError(
                f"metrics() of {method.config.method} must map each name to one number, but "
                f"{name!r} is a {type(value).__name__} of shape {array.shape}."
            )
        numbers[name] = float(array.item()) if np.isfinite(array).all() else None
    return numbers


def _cannot_grow(what: str) -> UserError:
    return UserError(
        f"The model cannot take new classes, since they are not the last axis of {what}. Make them "
        "so, or declare all classes at the start: Learner(config, classes)."
    )
