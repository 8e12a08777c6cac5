"""The solver S: a perceptron whose layers mix shared and generated weights (section 2.2)."""

import itertools
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from pgma_tf.models.common import Dropout, Initializers, Rebuildable, require_room, weights_of


class AdaptedDense(keras.layers.Layer):
    """A basic unit. The last `generated_rows` rows of its kernel arrive with each example."""

    def __init__(
        self, inputs: int, units: int, generated_rows: int, init: Initializers, name: str
    ) -> None:
        """Creates a layer from `inputs` to `units` values."""
        super().__init__(name=name)
        self.units = units
        self.generated_rows = generated_rows
        self.shared_rows = inputs - generated_rows
        self.output_shape = (None, units)
        self._initializer = init(inputs)

    def build(self, input_shape: Sequence[int]) -> None:
        """Creates the shared weights, theta_0."""
        shape = (self.shared_rows, self.units)
        self.kernel = self.add_weight(shape=shape, initializer=self._initializer, name="kernel")
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros", name="bias")

    def call(self, x: tf.Tensor, generated: tf.Tensor | None = None) -> tf.Tensor:
        """Eqs. 2 and 3: [theta_0; p] x = theta_0 x1 + p x2, with p as (batch, rows, units)."""
        if not self.generated_rows:
            return tf.nn.bias_add(tf.matmul(x, self.kernel), self.bias)
        x1, x2 = tf.split(x, [self.shared_rows, self.generated_rows], axis=1)
        if self.shared_rows:
            shared = tf.nn.bias_add(tf.matmul(x1, self.kernel), self.bias)
        else:  # oneDNN aborts on a fused product with no rows. These empty sums give its zeros.
            zeros = tf.reduce_sum(x1, axis=1, keepdims=True) * tf.reduce_sum(self.kernel, axis=0)
            shared = zeros + self.bias
        if generated is None:
            return shared
        # With two axes, oneDNN would fuse this sum with the next ReLU, though Eq. 5 needs it too.
        # TensorFlow then logs an error, and drops every fusion in the graph.
        own = tf.matmul(generated, x2[:, :, None], transpose_a=True)
        return tf.squeeze(shared[:, :, None] + own, axis=2)


@keras.saving.register_keras_serializable("pgma_tf")
class Solver(Rebuildable):
    """The classifier of PGMA and, with no generated rows, of the baselines."""

    def __init__(
        self,
        widths: Sequence[int],
        shares: Sequence[float],
        init: Initializers,
        spread: bool = False,
    ) -> None:
        """Builds the solver.

        Args:
            widths: The sizes of the input, of each hidden layer and of the output.
            shares: For each layer, the share of its rows that is generated, from 0 to 1.
            init: The source of initial weights.
            spread: The first layer's generated rows read evenly spaced inputs. Otherwise they read
                the last ones, which may be an image's blank margin. Hidden units have no order,
                so later layers need no such choice.
        """
        super().__init__("solver", widths=widths, shares=shares, spread=spread)
        require_room(weights_of(*widths))
        self.basic_units = [
            AdaptedDense(inputs, units, round(share * inputs), init, name=f"layer_{k}")
            for k, ((inputs, units), share) in enumerate(
                zip(itertools.pairwise(widths), shares, strict=True)
            )
        ]
        rows = self.basic_units[0].generated_rows
        self._input_order = _spaced_ones_last(widths[0], rows) if spread and rows else None
        generated = {k: tf.zeros((1, *shape)) for k, shape in self.generated_shapes.items()}
        self(tf.zeros((1, widths[0])), generated=generated)

    @property
    def generated_shapes(self) -> dict[str, tuple[int, int]]:
        """The place holder H: the (rows, units) to generate for each layer that has any."""
        adapted = [unit for unit in self.basic_units if unit.generated_rows]
        return {unit.name: (unit.generated_rows, unit.units) for unit in adapted}

    def call(
        self,
        x: tf.Tensor | tuple[tf.Tensor, dict[str, tf.Tensor]],
        generated: dict[str, tf.Tensor] | None = None,
        dropout: Dropout | None = None,
        fallback: Sequence[tuple[tf.Tensor, tf.Tensor]] | None = None,
    ) -> list[tf.Tensor]:
        """Returns each layer's output before its ReLU. The last one is the logits.

        Args:
            x: Inputs, as (batch, width); or, for `predict`, a pair of those and `generated`.
            generated: The hypernetwork's output for the same examples. Without it, the shared
                weights work alone.
            dropout: Applied to the hidden layers, in training.
            fallback: A kernel and a bias for each hidden layer. A dropped unit then puts out what
                it would with those, so that dropout acts only on the change from them.
        """
        if isinstance(x, tuple | list):
            x, generated = x
        if self._input_order is not None:
            x = tf.gather(x, self._input_order, axis=1)
        outputs: list[tf.Tensor] = []
        for k, unit in enumerate(self.basic_units):
            inputs = tf.nn.relu(outputs[-1]) if outputs else x
            if dropout and outputs and not fallback:
                inputs = dropout(inputs)
            output = unit(inputs, generated=(generated or {}).get(unit.name))
            if dropout and fallback and k < len(fallback):
                rows, kernel, bias = (tf.cast(t, output.dtype) for t in (inputs, *fallback[k]))
                before = rows @ kernel + bias
                output = before + dropout(output - before)
            outputs.append(output)
        return [tf.cast(output, tf.float32) for output in outputs]


def _spaced_ones_last(inputs: int, count: int) -> np.ndarray:
    """Returns an order of the inputs that ends with the middles of `count` equal stretches."""
    spaced = ((np.arange(count) + 0.5) * inputs / count).astype(int)
    others = np.setdiff1d(np.arange(inputs), spaced)
    return np.concatenate([others, spaced])
