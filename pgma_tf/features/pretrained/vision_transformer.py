"""Vision transformers (Dosovitskiy et al., 2021): timm's plain ViT, and DINOv2."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from pgma_tf.features.pretrained.networks import Frozen

_TIMM_HEAD_WIDTH = 64
_TIMM_EPSILON = 1e-6
# timm's names for the parts that DINOv2 names otherwise.
_TIMM_NAMES = {
    "cls_token": "embeddings.cls_token",
    "pos_embed": "embeddings.position_embeddings",
    r"patch_embed\.proj": "embeddings.patch_embeddings.projection",
    r"blocks\.(\d+)\.attn\.proj": r"encoder.layer.\1.attention.output.dense",
    r"blocks\.(\d+)\.attn": r"encoder.layer.\1.attention.attention",
    "blocks": "encoder.layer",
    "norm": "layernorm",
}
_PATCHES = "embeddings.patch_embeddings.projection"


class VisionTransformer(Frozen):
    """A vision transformer under DINOv2's names (Oquab et al., 2024). It gives its class token."""

    def __call__(self, x: tf.Tensor) -> tf.Tensor:
        """Takes normalised square images."""
        tokens = self._embedded(x)
        length, width = tokens.shape[1:]
        x = tf.reshape(tokens, (-1, width))
        layers = self._settings["num_hidden_layers"]
        for k in range(layers):
            # Nothing reads the last block's patches, so it computes the class token alone.
            x = self._block(f"encoder.layer.{k}", x, length, only_first=k == layers - 1)
        return self._layer_norm("layernorm", x)

    def _embedded(self, images: tf.Tensor) -> tf.Tensor:
        """Returns each image's class token and patches, with their positions added."""
        width = self._settings["hidden_size"]
        kernel = tf.transpose(self._w[f"{_PATCHES}.weight"], (2, 3, 1, 0))
        patches = tf.nn.conv2d(images, kernel, self._settings["patch_size"], "VALID")
        side = patches.shape[1]

        positions = self._w["embeddings.position_embeddings"][0]
        trained_side = round((positions.shape[0] - 1) ** 0.5)
        grid = tf.reshape(positions[1:], (trained_side, trained_side, width))
        resize = _bicubic_matrix(trained_side, side)
        patches += self._w[f"{_PATCHES}.bias"] + tf.einsum("ai,bj,ijc->abc", resize, resize, grid)

        class_token = self._w["embeddings.cls_token"] + positions[0]
        class_tokens = tf.repeat(class_token, tf.shape(images)[0], axis=0)
        return tf.concat([class_tokens, tf.reshape(patches, (-1, side**2, width))], axis=1)

    def _block(self, name: str, x: tf.Tensor, length: int, only_first: bool) -> tf.Tensor:
        y = self._layer_norm(f"{name}.norm1", x)
        y = self._attention(f"{name}.attention.attention", y, length, only_first)
        y = self._dense(f"{name}.attention.output.dense", y)
        if only_first:
            x = x[::length]
        x += self._scaled(f"{name}.layer_scale1", y)

        y = self._layer_norm(f"{name}.norm2", x)
        y = tf.nn.gelu(self._dense(f"{name}.mlp.fc1", y))
        y = self._dense(f"{name}.mlp.fc2", y)
        return x + self._scaled(f"{name}.layer_scale2", y)

    def _scaled(self, name: str, x: tf.Tensor) -> tf.Tensor:
        """Returns a branch's output in float32, with the layer scale that only DINOv2 has."""
        x = tf.cast(x, tf.float32)
        scale = self._w.get(f"{name}.lambda1")
        return x if scale is None else scale * x


def in_bfloat16(weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Rounds the blocks' dense layers. The norms and the sum of the blocks stay in float32."""
    rounded = dict(weights)
    for name, weight in weights.items():
        if ".attention." in name or ".mlp." in name:
            rounded[name] = weight.astype(tf.bfloat16.as_numpy_dtype)
    return rounded


def is_plain_timm_vit(settings: Mapping[str, Any]) -> bool:
    """Tells whether a config.json is that of a ViT which `from_timm` can translate."""
    architecture = settings.get("architecture", "")
    is_plain = re.fullmatch(r"vit_(tiny|small|base|large)_patch\d+_\d+", architecture)
    return bool(is_plain) and settings.get("global_pool", "token") == "token"


def from_timm(weights: Mapping[str, np.ndarray]) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Returns the settings and the weights of a timm ViT, under DINOv2's names."""
    renamed = {}
    for name, weight in weights.items():
        if name.startswith("head."):
            continue
        for theirs, ours in _TIMM_NAMES.items():
            name = re.sub(f"^{theirs}", ours, name)
        if ".qkv." in name:
            for part, third in zip(("query", "key", "value"), np.split(weight, 3), strict=True):
                renamed[name.replace("qkv", part)] = third
        else:
            renamed[name] = weight
    width, _, patch_size, _ = renamed[f"{_PATCHES}.weight"].shape
    settings = {
        "hidden_size": width,
        "patch_size": patch_size,
        "num_attention_heads": width // _TIMM_HEAD_WIDTH,
        "num_hidden_layers": sum(name.endswith(".norm1.weight") for name in renamed),
        "layer_norm_eps": _TIMM_EPSILON,
    }
    return settings, renamed


def _bicubic_matrix(old: int, new: int) -> np.ndarray:
    """Returns the (new, old) weights of PyTorch's bicubic resize; TensorFlow's kernel differs."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d, a = np.abs(taps - centres), -0.75
    weights = np.where(d <= 1, ((a + 2) * d - (a + 3)) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old), np.float32)
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix
