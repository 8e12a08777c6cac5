"""The CNN below the solver for CIFAR-10 (appendix B)."""

from collections.abc import Sequence

import keras
import tensorflow as tf
from keras import layers

from pgma_tf.models.common import Initializers


class FeatureCNN(keras.Model):
    """Blocks of 2x2 convolution, max-pooling, batch norm and ReLU, then 2x2 average pooling.

    Pooling comes before batch norm, which then has a quarter of the values to work on.
    """

    def __init__(
        self,
        image: Sequence[int],
        filters: Sequence[int],
        init: Initializers,
        precision: str = "float32",
    ) -> None:
        """Builds the CNN for images of shape (height, width, channels).

        `precision` is the type that it computes in. Weights and features are always float32.
        """
        policy = {"float32": "float32", "bfloat16": "mixed_bfloat16"}[precision]
        super().__init__(name="cnn")
        self.convolutions = [
            layers.Conv2D(
                outputs,
                2,
                padding="same",
                use_bias=False,
                kernel_initializer=init(4 * inputs),
                dtype=policy,
                name=f"conv_{k}",
            )
            for k, (inputs, outputs) in enumerate(zip((image[-1], *filters), filters, strict=False))
        ]
        self.norms = [
            layers.BatchNormalization(momentum=0.9, dtype=policy, name=f"norm_{k}")
            for k in range(len(filters))
        ]
        self.width = int(self(tf.zeros((1, *image))).shape[1])

    def call(self, pixels: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Returns flat features of images whose pixels are in [0, 1]."""
        x = 4 * pixels - 2
        for convolution, norm in zip(self.convolutions, self.norms, strict=True):
            x = tf.nn.max_pool2d(convolution(x), 2, 2, "SAME")
            x = tf.nn.relu(norm(x, training=training))
        x = tf.nn.avg_pool2d(tf.cast(x, tf.float32), 2, 2, "SAME")
        return tf.reshape(x, (-1, x.shape[1:].num_elements()))
