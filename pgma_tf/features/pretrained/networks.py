"""Forward passes of published networks, from weights under their publishers' names."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

_BATCH_NORM_EPSILON = 1e-5


class Frozen(tf.Module):
    """A network that is never trained."""

    def __init__(self, settings: Mapping[str, Any], weights: Mapping[str, np.ndarray]) -> None:
        """Takes the publisher's config.json and weights."""
        super().__init__()
        self._settings = dict(settings)
        self._w = {name: tf.Variable(value, trainable=False) for name, value in weights.items()}

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """Returns one row of features for each example."""
        raise NotImplementedError

    def _dense(self, name: str, x: tf.Tensor) -> tf.Tensor:
        """Computes in the type of the layer's weights."""
        kernel = self._w[f"{name}.weight"]
        product = tf.matmul(tf.cast(x, kernel.dtype), kernel, transpose_b=True)
        return tf.nn.bias_add(product, self._w[f"{name}.bias"])

    def _layer_norm(self, name: str, x: tf.Tensor) -> tf.Tensor:
        centred = x - tf.reduce_mean(x, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        normal = centred * tf.math.rsqrt(variance + self._settings["layer_norm_eps"])
        return normal * self._w[f"{name}.weight"] + self._w[f"{name}.bias"]

    def _attention(
        self, name: str, x: tf.Tensor, length: tf.Tensor | int, only_first: bool = False
    ) -> tf.Tensor:
        """Self-attention within sequences of one `length`, given as (all tokens, width).

        With `only_first`, it returns a row for each sequence's first token alone.
        """
        heads, width = self._settings["num_attention_heads"], self._settings["hidden_size"]

        def by_head(part: str, tokens: tf.Tensor, count: tf.Tensor | int) -> tf.Tensor:
            projected = self._dense(f"{name}.{part}", tokens)
            split = tf.reshape(projected, (-1, count, heads, width // heads))
            return tf.transpose(split, (0, 2, 1, 3))

        query = by_head("query", x[::length], 1) if only_first else by_head("query", x, length)
        key = by_head("key", x, length)
        value = by_head("value", x, length)
        # A softmax magnifies the rounding of its inputs, so the scores are always in float32.
        scores = tf.matmul(tf.cast(query, tf.float32), tf.cast(key, tf.float32), transpose_b=True)
        shares = tf.nn.softmax(scores * (width // heads) ** -0.5)
        mixed = tf.matmul(tf.cast(shares, value.dtype), value)
        return tf.reshape(tf.transpose(mixed, (0, 2, 1, 3)), (-1, width))


class ResNet(Frozen):
    """timm's plain ResNets (He et al., 2016). The features are the pooled last stage."""

    def __init__(self, settings: Mapping[str, Any], weights: Mapping[str, np.ndarray]) -> None:
        """Folds each batch norm into the convolution before it."""
        folded = {}
        for name, kernel in weights.items():
            if kernel.ndim == 4:
                conv = name.removesuffix(".weight")
                norm = conv.replace("conv", "bn").replace("downsample.0", "downsample.1")
                deviation = np.sqrt(weights[f"{norm}.running_var"] + _BATCH_NORM_EPSILON)
                gain = weights[f"{norm}.weight"] / deviation
                folded[name] = kernel.transpose(2, 3, 1, 0) * gain
                shift = gain * weights[f"{norm}.running_mean"]
                folded[f"{conv}.bias"] = weights[f"{norm}.bias"] - shift
        super().__init__(settings, folded)

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """Takes normalised images."""
        x = tf.nn.relu(self._conv("conv1", x, 2))
        x = tf.nn.max_pool2d(_padded(x, 1), 3, 2, "VALID")  # After a ReLU, zeros never win.
        for stage in range(1, 5):
            for block in itertools.count():
                if f"layer{stage}.{block}.conv1.weight" not in self._w:
                    break
                x = self._block(f"layer{stage}.{block}", x, 2 if stage > 1 and not block else 1)
        pooled = tf.reduce_mean(x, axis=(1, 2))
        # Means of ReLUs are skewed. Their roots are nearer to a Gaussian, and easier to classify.
        return tf.sqrt(pooled) if self._settings.get("takes_roots") else pooled

    def _block(self, name: str, x: tf.Tensor, stride: int) -> tf.Tensor:
        strides = (1, stride, 1) if f"{name}.conv3.weight" in self._w else (stride, 1)
        y = x
        for k, step in enumerate(strides, 1):
            y = self._conv(f"{name}.conv{k}", y if k == 1 else tf.nn.relu(y), step)
        if f"{name}.downsample.0.weight" in self._w:
            x = self._conv(f"{name}.downsample.0", x, stride)
        return tf.nn.relu(y + x)

    def _conv(self, name: str, x: tf.Tensor, stride: int) -> tf.Tensor:
        kernel = self._w[f"{name}.weight"]
        if stride == 1:
            y = tf.nn.conv2d(x, kernel, 1, "SAME")
        else:  # "SAME" would pad one side more than the other, which PyTorch does not.
            y = tf.nn.conv2d(_padded(x, kernel.shape[0] // 2), kernel, stride, "VALID")
        return tf.nn.bias_add(y, self._w[f"{name}.bias"])


class SentenceBERT(Frozen):
    """A BERT encoder whose features are its tokens' mean (Reimers and Gurevych, 2019)."""

    @property
    def width(self) -> int:
        """The number of features."""
        return self._settings["hidden_size"]

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """Takes the token ids of texts of one length, with no padding."""
        w, length, width = self._w, tf.shape(x)[1], self.width
        x = tf.gather(w["embeddings.word_embeddings.weight"], x)
        x += w["embeddings.position_embeddings.weight"][:length]
        x += w["embeddings.token_type_embeddings.weight"][0]
        x = self._layer_norm("embeddings.LayerNorm", tf.reshape(x, (-1, width)))
        for k in range(self._settings["num_hidden_layers"]):
            layer = f"encoder.layer.{k}"
            y = self._attention(f"{layer}.attention.self", x, length)
            y = self._dense(f"{layer}.attention.output.dense", y)
            x = self._layer_norm(f"{layer}.attention.output.LayerNorm", y + x)
            y = tf.nn.gelu(self._dense(f"{layer}.intermediate.dense", x))
            y = self._dense(f"{layer}.output.dense", y)
            x = self._layer_norm(f"{layer}.output.LayerNorm", y + x)
        return tf.reduce_mean(tf.reshape(x, (-1, length, width)), axis=1)

    def finished(self, means: tf.Tensor) -> tf.Tensor:
        """Scales texts' means to length 1, if the model does so."""
        if self._settings["normalize"]:
            return tf.math.l2_normalize(means, axis=-1)
        return tf.convert_to_tensor(means)


def _padded(x: tf.Tensor, pixels: int) -> tf.Tensor:
    return tf.pad(x, ((0, 0), (pixels, pixels), (pixels, pixels), (0, 0))) if pixels else x
