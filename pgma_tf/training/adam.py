"""Adam with cosine decay and clipping, on TensorFlow's fused kernel.

Keras' Adam is a dozen separate operations for each variable, which on a CPU makes a step half as
long again. This one also has TensorFlow 1's epsilon, as the authors' code has.
"""

import math
from collections.abc import Mapping, Sequence

import tensorflow as tf

from pgma_tf.training import replicas

_BETA2, _EPSILON = 0.999, 1e-8


class Adam:
    """The optimizer of one loss."""

    def __init__(
        self,
        variables: Mapping[str, tf.Variable],
        learning_rate: float,
        decay_floor: float = 1.0,
        beta1: float = 0.9,
        clip_norm: float | None = None,
    ) -> None:
        """Creates zero moments for `variables`.

        Args:
            variables: What to train, by name.
            learning_rate: The rate at the start of a task.
            decay_floor: The share of that rate which is left at the end of the task.
            beta1: The decay of the first moment.
            clip_norm: The limit of the gradients' global norm, if any.
        """
        self._variables = {name: v for name, v in variables.items() if v.shape.num_elements()}
        self._learning_rate = learning_rate
        self._decay_floor = decay_floor
        self._beta1 = beta1
        self._clip_norm = clip_norm
        self.state = {"updates": tf.Variable(0.0)}
        for name, variable in self._variables.items():
            for moment in ("m", "v"):
                self.state[f"{name}/{moment}"] = tf.Variable(tf.zeros_like(variable))

    @property
    def variables(self) -> list[tf.Variable]:
        """What it trains."""
        return list(self._variables.values())

    def reset(self) -> None:
        """Forgets the moments."""
        for variable in self.state.values():
            variable.assign(tf.zeros_like(variable))

    def minimize(self, tape: tf.GradientTape, loss: tf.Tensor, progress: tf.Tensor) -> None:
        """Takes one step. `progress` runs from 0 to 1 over a task."""
        gradients = tape.gradient(loss, self.variables, unconnected_gradients="zero")
        gradients = replicas.mean([tf.convert_to_tensor(gradient) for gradient in gradients])
        if self._clip_norm:
            gradients, _ = tf.clip_by_global_norm(gradients, self._clip_norm)
        cosine = (1 + tf.cos(math.pi * progress)) / 2
        rate = self._learning_rate * (self._decay_floor + (1 - self._decay_floor) * cosine)
        self.apply(gradients, rate)

    def apply(self, gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
        """Takes one step at the given rate, along the gradients of `variables`."""
        updates = self.state["updates"].assign_add(1.0)
        beta1_power, beta2_power = self._beta1**updates, _BETA2**updates
        for (name, variable), gradient in zip(self._variables.items(), gradients, strict=True):
            tf.raw_ops.ResourceApplyAdam(
                var=variable.handle,
                m=self.state[f"{name}/m"].handle,
                v=self.state[f"{name}/v"].handle,
                beta1_power=beta1_power,
                beta2_power=beta2_power,
                lr=rate,
                beta1=self._beta1,
                beta2=_BETA2,
                epsilon=_EPSILON,
                grad=gradient,
            )
