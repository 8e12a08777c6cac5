"""The dynamic parameter generator f, DPG in the paper (section 2.2)."""

import itertools
from collections.abc import Mapping, Sequence

import keras
import tensorflow as tf

from pgma_tf.models.common import Dropout, Initializers, Rebuildable, require_room

_OUTPUT_GAIN = 0.1  # Generated weights start small beside the shared ones.


class TNet(keras.layers.Layer):
    """A perceptron from a code to a block of rows of one solver layer."""

    def __init__(
        self, widths: Sequence[int], block: tuple[int, int], init: Initializers, name: str
    ) -> None:
        """Creates a T-net with `widths` (code, then hidden) that makes a (rows, units) block."""
        super().__init__(name=name)
        self.hidden = [
            keras.layers.Dense(units, kernel_initializer=init(inputs), name=f"hidden_{k}")
            for k, (inputs, units) in enumerate(itertools.pairwise(widths))
        ]
        self.output_shape = (None, *block)
        self._shape = (widths[-1], *block)
        self._initializer = init(widths[-1], _OUTPUT_GAIN)

    def build(self, input_shape: Sequence[int]) -> None:
        """Creates the output layer. Its last axis is the solver's units, so that it can grow."""
        shape = tuple(self._shape)
        self.kernel = self.add_weight(shape=shape, initializer=self._initializer, name="kernel")
        self.bias = self.add_weight(shape=shape[1:], initializer="zeros", name="bias")

    def call(self, z: tf.Tensor, dropout: Dropout | None = None) -> tf.Tensor:
        """Eq. 1, layer upon layer: p = tanh(w z + b), as (batch, rows, units)."""
        drop = dropout or tf.identity
        for layer in self.hidden:
            z = tf.tanh(drop(layer(z)))
        width, rows, units = self._shape
        p = tf.matmul(z, tf.reshape(self.kernel, (width, -1)))
        p = tf.nn.bias_add(p, tf.reshape(self.bias, (-1,)))
        # The reshape keeps oneDNN from fusing its own tanh, which is slow, into the product.
        return tf.tanh(tf.reshape(p, (-1, rows, units)))


@keras.saving.register_keras_serializable("pgma_tf")
class Hypernetwork(Rebuildable):
    """Parallel T-nets that together fill the solver's place holder for each example."""

    def __init__(
        self,
        widths: Sequence[int],
        shapes: Mapping[str, tuple[int, int]],
        rows_per_tnet: int | None,
        scale: float,
        init: Initializers,
        first_scale: float | None = None,
    ) -> None:
        """Builds the hypernetwork.

        Args:
            widths: The sizes of the code and of a T-net's hidden layers.
            shapes: The solver's `generated_shapes`.
            rows_per_tnet: The rows that a T-net makes; a layer's last T-net makes those that
                remain. None gives each layer one T-net.
            scale: The bound of a generated weight, by which the last tanh is multiplied.
            init: The source of initial weights.
            first_scale: The bound in the solver's first layer, if it is another.
        """
        super().__init__(
            "hypernetwork",
            widths=widths,
            shapes=dict(shapes),
            rows_per_tnet=rows_per_tnet,
            scale=scale,
            first_scale=first_scale,
        )
        require_room(widths[-1] * sum(rows * units for rows, units in shapes.values()))
        self._scales = dict.fromkeys(shapes, scale) | {"layer_0": first_scale or scale}
        self.tnets: dict[str, list[TNet]] = {}
        for layer, (rows, units) in shapes.items():
            size = rows_per_tnet or rows
            self.tnets[layer] = [
                TNet(widths, (min(size, rows - start), units), init, name=f"{layer}_tnet_{k}")
                for k, start in enumerate(range(0, rows, size))
            ]
        self(tf.zeros((1, widths[0])))

    def call(self, z: tf.Tensor, dropout: Dropout | None = None) -> dict[str, tf.Tensor]:
        """Returns each adapted layer's generated rows.

        Blocks are joined along the rows, so an example's weights depend on its own code alone.
        `dropout` acts on the T-nets' hidden layers.
        """
        generated = {}
        for layer, tnets in self.tnets.items():
            blocks = [tnet(z, dropout=dropout) for tnet in tnets]
            generated[layer] = self._scales[layer] * tf.concat(blocks, axis=1)
        return generated
