"""One convolutional solver, for PGMA and for its baselines. From this folder:

pgma --config=digits --methods=convolutional:ConvPGMA,convolutional:ConvGR,convolutional:ConvEWC
"""

from typing import Any

import keras
import tensorflow as tf

import pgma_tf
from pgma_tf.methods.baselines.ewc import EWC
from pgma_tf.methods.baselines.gr import GenerativeReplay
from pgma_tf.models import Solver

_FILTERS = 16


class ConvSolver(keras.Model):
    """A convolution, and then one of our solvers on its feature map."""

    def __init__(self, image_shape: tuple[int, ...], head: Solver) -> None:
        """Only the head has generated rows."""
        super().__init__()
        self.to_image = keras.layers.Reshape(image_shape)
        self.convolution = keras.layers.Conv2D(_FILTERS, 3, strides=2, padding="same")
        self.flatten = keras.layers.Flatten()
        self.head = head

    @property
    def generated_shapes(self) -> dict[str, tuple[int, int]]:
        """What the hypernetwork must generate."""
        return self.head.generated_shapes

    def call(self, x: tf.Tensor, generated: Any, dropout: Any = None) -> list[tf.Tensor]:
        """Returns each layer's output before its ReLU. Eq. 5 holds the whole feature map still."""
        feature_map = self.convolution(self.to_image(x))
        rows = self.flatten(tf.nn.relu(feature_map))
        return [feature_map, *self.head(rows, generated=generated, dropout=dropout)]


class Convolutional(pgma_tf.Method):
    """Gives `ConvSolver` to the method that it is mixed into."""

    def build_solver(self) -> keras.Model:
        """A baseline has the same layers, and learns the rows that PGMA generates."""
        height, width, _ = self.inputs.shape
        values = _FILTERS * ((height + 1) // 2) * ((width + 1) // 2)
        hidden = self.config.solver.hidden
        shares = (0.0,) * (len(hidden) + 1)
        if isinstance(self, pgma_tf.PGMA):
            shares = self.config.solver.generated
        head = Solver((values, *hidden, self.outputs), shares, self.initializers("solver"))
        return ConvSolver(self.inputs.shape, head)


class ConvPGMA(Convolutional, pgma_tf.PGMA):
    """PGMA."""


class ConvGR(Convolutional, GenerativeReplay):
    """Generative replay."""


class ConvEWC(Convolutional, EWC):
    """Elastic weight consolidation."""
