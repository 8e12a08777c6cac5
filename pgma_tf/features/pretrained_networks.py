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
        product = tf.matmul(x, self._w[f"{name}.weight"], transpose_b=True)
        return tf.nn.bias_add(product, self._w[f"{name}.bias"])

    def _layer_norm(self, name: str, x: tf.Tensor) -> tf.Tensor:
        centred = x - tf.reduce_mean(x, -1, keepdims=True)
        variance = tf.reduce_mean(tf.square(centred), -1, keepdims=True)
        normal = centred * tf.math.rsqrt(variance + self._settings["layer_norm_eps"])
        return normal * self._w[f"{name}.weight"] + self._w[f"{name}.bias"]

    def _attention(self, name: str, x: tf.Tensor, length: tf.Tensor | int) -> tf.Tensor:
        """Self-attention within sequences of one `length`, given as (all tokens, width)."""
        heads, width = self._settings["num_attention_heads"], self._settings["hidden_size"]
        shape = (-1, length, heads, width // heads)
        query, key, value = (
            tf.transpose(tf.reshape(self._dense(f"{name}.{part}", x), shape), (0, 2, 1, 3))
            for part in ("query", "key", "value")
        )
        scores = tf.matmul(query, key, transpose_b=True) * (width // heads) ** -0.5
        mixed = tf.transpose(tf.matmul(tf.nn.softmax(scores), value), (0, 2, 1, 3))
        return tf.reshape(mixed, (-1, width))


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
        return tf.reduce_mean(x, axis=(1, 2))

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


class DINOv2(Frozen):
    """A DINOv2 vision transformer (Oquab et al., 2024). The features are its class token."""

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """Takes normalised square images."""
        w, patch, width = self._w, self._settings["patch_size"], self._settings["hidden_size"]
        projection = "embeddings.patch_embeddings.projection"
        x = tf.nn.conv2d(x, tf.transpose(w[f"{projection}.weight"], (2, 3, 1, 0)), patch, "VALID")
        side, positions = x.shape[1], w["embeddings.position_embeddings"][0]
        trained_side = round((positions.shape[0] - 1) ** 0.5)
        grid = tf.reshape(positions[1:], (trained_side, trained_side, width))
        resize = _bicubic_matrix(trained_side, side)
        x += w[f"{projection}.bias"] + tf.einsum("ai,bj,ijc->abc", resize, resize, grid)
        first = tf.repeat(w["embeddings.cls_token"] + positions[0], tf.shape(x)[0], axis=0)
        x = tf.reshape(tf.concat([first, tf.reshape(x, (-1, side**2, width))], 1), (-1, width))
        length = side**2 + 1
        for k in range(self._settings["num_hidden_layers"]):
            layer = f"encoder.layer.{k}"
            y = self._layer_norm(f"{layer}.norm1", x)
            y = self._attention(f"{layer}.attention.attention", y, length)
            y = self._dense(f"{layer}.attention.output.dense", y)
            x += w[f"{layer}.layer_scale1.lambda1"] * y
            y = tf.nn.gelu(self._dense(f"{layer}.mlp.fc1", self._layer_norm(f"{layer}.norm2", x)))
            x += w[f"{layer}.layer_scale2.lambda1"] * self._dense(f"{layer}.mlp.fc2", y)
        return self._layer_norm("layernorm", x[::length])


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
        mean = tf.reduce_mean(tf.reshape(x, (-1, length, width)), axis=1)
        return tf.math.l2_normalize(mean, axis=1) if self._settings["normalize"] else mean


def _padded(x: tf.Tensor, pixels: int) -> tf.Tensor:
    return tf.pad(x, ((0, 0), (pixels, pixels), (pixels, pixels), (0, 0))) if pixels else x


def _bicubic_matrix(old: int, new: int) -> np.ndarray:
    """Returns the (new, old) weights of PyTorch's bicubic resize; TensorFlow's kernel differs."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d, a = np.abs(taps - centres), -0.75
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix
