"""The data generator DG: a Wasserstein auto-encoder (section 2.3).

Both kinds take and return flat rows, so the code around them is the same for every input.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import keras
import tensorflow as tf
from keras import layers

from pgma_tf.models.common import Initializers, require_room, weights_of


@keras.saving.register_keras_serializable("pgma_tf")
class Stack(keras.Model):
    """Layers in a row, named by position."""

    def __init__(self, width: int, stack: Sequence[keras.Layer], name: str) -> None:
        """Builds the layers for inputs of `width` values."""
        super().__init__(name=name)
        for k, layer in enumerate(stack):
            layer.name = f"layer_{k}"
        self.stack = list(stack)
        self.width = width
        self.output_shape = (None, self(tf.zeros((1, width))).shape[1])
        self.call(keras.Input((width,)))  # From this, `summary` knows each layer's shape.

    def get_config(self) -> dict[str, Any]:
        """Returns the constructor's arguments, for a `.keras` file."""
        stack = [keras.saving.serialize_keras_object(layer) for layer in self.stack]
        return {"width": self.width, "stack": stack, "name": self.name}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        """Undoes `get_config`. The layers are built here, so that their weights get our names."""
        unbuilt = [layer | {"build_config": None} for layer in config["stack"]]
        return cls(config["width"], keras.saving.deserialize_keras_object(unbuilt), config["name"])

    def call(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Applies the layers in order. Outside training, a row's result depends on it alone."""
        for layer in self.stack:
            x = layer(x, training=training)
        return keras.ops.cast(x, "float32")


@keras.saving.register_keras_serializable("pgma_tf")
class WAE(keras.Model):
    """An encoder DG_E and a decoder DG_D."""

    def __init__(self, encoder: Stack, decoder: Stack) -> None:
        """Joins two built halves."""
        super().__init__(name="wae")
        self.encoder = encoder
        self.decoder = decoder
        self.built = True

    def get_config(self) -> dict[str, Any]:
        """Returns the two halves, for a `.keras` file."""
        return {"encoder": self.encoder.get_config(), "decoder": self.decoder.get_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        """Undoes `get_config`."""
        return cls(Stack.from_config(config["encoder"]), Stack.from_config(config["decoder"]))

    def encode(self, x: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Eq. 6: z = DG_E(x)."""
        return self.encoder(x, training=training)

    def decode(self, z: tf.Tensor, training: bool = False) -> tf.Tensor:
        """Eq. 7: x' = DG_D(z)."""
        return self.decoder(z, training=training)

    def call(self, x: tf.Tensor) -> tf.Tensor:
        """Returns the reconstruction of `x`."""
        return self.decode(self.encode(x))


def dense_wae(widths: Sequence[int], is_pixels: bool, init: Initializers) -> WAE:
    """Returns a WAE whose encoder has `widths`, from input to code, and whose decoder mirrors it.

    Pixels are decoded into [0, 1]; other features are unbounded.
    """

    def half(sizes: Sequence[int], last: str | None, name: str) -> Stack:
        activations = ["relu"] * (len(sizes) - 2) + [last]
        stack = [
            layers.Dense(units, activation, kernel_initializer=init(inputs))
            for (inputs, units), activation in zip(
                itertools.pairwise(sizes), activations, strict=True
            )
        ]
        return Stack(sizes[0], stack, name)

    require_room(2 * weights_of(*widths))
    last = "sigmoid" if is_pixels else None
    return WAE(half(widths, None, "encoder"), half(widths[::-1], last, "decoder"))


def conv_wae(
    image: tuple[int, ...],
    filters: Sequence[int],
    kernel: int,
    latent: int,
    init: Initializers,
    batch_norm: bool = False,
) -> WAE:
    """Returns a convolutional WAE for images of shape (height, width, channels).

    Each encoder layer halves the image. As in the authors' code, the decoder doubles it one time
    fewer and ends with a layer of stride 1: 28, 14, 7, 4 down and 7, 14, 28, 28 up for MNIST.
    """
    height, width, channels = image
    is_shared = tf.distribute.has_strategy()  # Replicas then take their statistics together.

    def conv(
        kind: type, inputs: int, outputs: int, stride: int, activation: str | None
    ) -> keras.Layer:
        start = init(kernel * kernel * inputs)
        return kind(
            outputs, kernel, stride, "same", activation=activation, kernel_initializer=start
        )

    def hidden(kind: type, sizes: Sequence[int]) -> Iterator[keras.Layer]:
        for inputs, outputs in itertools.pairwise(sizes):
            yield conv(kind, inputs, outputs, 2, None if batch_norm else "relu")
            if batch_norm:
                yield layers.BatchNormalization(momentum=0.9, epsilon=1e-5, synchronized=is_shared)
                yield layers.ReLU()

    def grid(halvings: int) -> tuple[int, int, int]:
        return math.ceil(height / 2**halvings), math.ceil(width / 2**halvings), filters[-1]

    encoder = [
        layers.Reshape(image),
        *hidden(layers.Conv2D, (channels, *filters)),
        layers.Flatten(),
        layers.Dense(latent, kernel_initializer=init(math.prod(grid(len(filters))))),
    ]
    doublings = len(filters) - 1
    seed = grid(doublings)
    excess = ((0, seed[0] * 2**doublings - height), (0, seed[1] * 2**doublings - width))
    decoder = [
        layers.Dense(math.prod(seed), "relu", kernel_initializer=init(latent)),
        layers.Reshape(seed),
        *hidden(layers.Conv2DTranspose, filters[::-1]),
        conv(layers.Conv2DTranspose, filters[0], channels, 1, "sigmoid"),
        layers.Cropping2D(excess),
        layers.Flatten(),
    ]
    return WAE(Stack(math.prod(image), encoder, "encoder"), Stack(latent, decoder, "decoder"))
