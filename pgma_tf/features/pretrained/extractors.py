"""Frozen pretrained extractors, as appendix B suggests. A saved model holds their weights."""

import dataclasses
import functools
import json
import re
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pgma_tf import runtime, storage
from pgma_tf.errors import UserError
from pgma_tf.features.base import Extractor, Graph, scaled_pixels
from pgma_tf.features.pretrained import hub
from pgma_tf.features.pretrained.backbone import require_same_outputs
from pgma_tf.features.pretrained.networks import ResNet
from pgma_tf.features.pretrained.vision_transformer import (
    VisionTransformer,
    from_timm,
    in_bfloat16,
    is_plain_timm_vit,
)
from pgma_tf.storage import Arrays
from pgma_tf.training.chunks import in_chunks, traced

# The mean and the standard deviation of red, green and blue.
_IMAGENET = np.array([(0.485, 0.456, 0.406), (0.229, 0.224, 0.225)], np.float32)
_UNNORMALISED = np.array([(0, 0, 0), (1, 1, 1)], np.float32)
_IMAGES_AT_ONCE = 16


class Pretrained(Extractor):
    """An extractor that takes nothing from the first task."""

    is_costly = True
    is_stand_in = True

    def unsupported(self, wanted: str) -> UserError:
        """Returns the error for a model of another kind."""
        return UserError(f"config.features.model={self.config.features.model} is not {wanted}.")


class ImageModel(Pretrained):
    """A timm ResNet or ViT, or a DINOv2, on images resized to `features.image_size`."""

    reads_pixels = True
    block = 256
    reads = ("features.pixel_max", "features.image_size")

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Reads the model."""
        if (*self.example_shape, 1)[2:3] not in ((1,), (3,)) or len(self.example_shape) > 3:
            raise UserError(f"An image model takes grey or RGB images, not {self.example_shape}.")
        folder = hub.locate(self.config.features.model)
        settings = hub.read_settings(folder / "config.json")
        is_resnet = re.fullmatch(r"resnet\d+", settings.get("architecture", ""))
        is_dino = settings.get("model_type") == "dinov2" and not settings.get("use_swiglu_ffn")
        is_vit = is_plain_timm_vit(settings)
        if not (is_resnet or is_dino or is_vit):
            raise self.unsupported("a model for images: a plain timm ResNet or ViT, or a DINOv2")
        weights = hub.read_weights(folder)
        if is_vit:
            settings, weights = from_timm(weights)
            settings["resizes_as_pillow"] = True
        if self.config.features.image_size < settings.get("patch_size", 1):
            raise UserError(
                f"config.features.image_size must be at least {settings['patch_size']}."
            )
        if is_resnet:
            settings["takes_roots"] = True
        elif self.config.features.precision != "float32":
            settings["precision"] = self.config.features.precision
        arrays = packed_model(settings, weights)
        normalisation = _normalisation(folder) if self.config.features.normalise else _UNNORMALISED
        if not np.array_equal(normalisation, _IMAGENET):
            arrays["normalisation"] = normalisation
        return arrays

    def restore(self, arrays: Arrays) -> None:
        """Builds the network."""
        settings, weights = unpacked_model(arrays)
        architecture = VisionTransformer if "patch_size" in settings else ResNet
        self._in_float32 = functools.partial(architecture, settings, weights)
        self.precision = runtime.precision_for(settings.get("precision", "float32"))
        if self.precision == "bfloat16":
            weights = in_bfloat16(weights)
        self.network = architecture(settings, weights)
        self._mean, self._deviation = arrays.get("normalisation", _IMAGENET)
        self._resizes_as_pillow = settings.get("resizes_as_pillow", False)
        side = self.config.features.image_size
        self._resizers = [_resizer(size, side) for size in (*self.example_shape, 1)[:2]]
        self._compiled = traced(
            lambda x: self.network(self._prepared(x)), tf.TensorSpec((None, *self.example_shape))
        )

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Runs the network."""
        pixels = scaled_pixels(x, self.config.features.pixel_max)
        return in_chunks(self._compiled, pixels, _IMAGES_AT_ONCE)

    def graph(self) -> Graph:
        """Scales, resizes and runs the network in float32, which is fast on any machine."""
        network = self.network if self.precision == "float32" else self._in_float32()
        white = self.config.features.pixel_max
        graph = self.on_numbers(lambda x: network(self._prepared(x / white)))
        return dataclasses.replace(graph, resources=[network])

    def _prepared(self, pixels: tf.Tensor) -> tf.Tensor:
        images = tf.reshape(pixels, (-1, *(*self.example_shape, 1)[:3]))
        # Broadcasting gives a grey image its three channels.
        return (self._resized(images) - self._mean) / self._deviation

    def _resized(self, images: tf.Tensor) -> tf.Tensor:
        """Pillow rounds to 8 bits after each axis. Without that, a ViT's features move by 6%."""
        rows, columns = self._resizers
        if self._resizes_as_pillow:
            images = _in_8_bits(tf.einsum("bj,nijc->nibc", columns, images))
            return _in_8_bits(tf.einsum("ai,nibc->nabc", rows, images))
        images = tf.einsum("ai,nijc->najc", rows, images)
        return tf.clip_by_value(tf.einsum("bj,najc->nabc", columns, images), 0, 1)


class KerasModel(Pretrained):
    """A user's `.keras` file. It gets the raw inputs as float32, and does its own scaling."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Reads the file. Weights that Keras fails to load are random, so two loads must agree."""
        path = storage.user_path(self.config.features.model)
        try:
            arrays = {"file": np.frombuffer(path.read_bytes(), np.uint8)}
        except OSError as error:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error
        self.restore(arrays)
        first = self.network
        self.restore(arrays)
        require_same_outputs(first, self, x)
        return arrays

    def restore(self, arrays: Arrays) -> None:
        """Loads the model in Keras' safe mode, and tries it on one example."""
        signature = [tf.TensorSpec((None, *self.example_shape))]
        self._compiled = tf.function(functools.partial(self._rows), input_signature=signature)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "extractor.keras"
            path.write_bytes(arrays["file"].tobytes())
            try:
                self.network = keras.saving.load_model(path, compile=False, safe_mode=True)
                self.transform(np.zeros((1, *self.example_shape)))
            except (MemoryError, tf.errors.ResourceExhaustedError):
                raise
            except Exception as error:
                if lacking := re.search(r"Could not locate \w+ '(\w+)'", str(error)):
                    raise UserError(
                        f"{self.config.features.model} needs '{lacking[1]}', which Keras does not "
                        "know. Define it first, under @keras.saving.register_keras_serializable()."
                    ) from error
                raise UserError(
                    f"{self.config.features.model} is not a Keras model from examples of shape "
                    f"{self.example_shape} to one tensor: {str(error)[:300]}"
                ) from error

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Runs the model and flattens its output."""
        return in_chunks(self._compiled, x.astype(np.float32), _IMAGES_AT_ONCE)

    def graph(self) -> Graph:
        """Runs the model and flattens its output."""
        return self.on_numbers(self._rows)

    def _rows(self, x: tf.Tensor) -> tf.Tensor:
        output = tf.cast(self.network(x, training=False), tf.float32)
        return tf.reshape(output, (-1, output.shape[1:].num_elements()))


def _normalisation(folder: Path) -> np.ndarray:
    """Returns the mean and deviation that an image model names, in timm's way or transformers'."""
    timm = hub.read_settings(folder / "config.json").get("pretrained_cfg", {})
    processor_file = folder / "preprocessor_config.json"
    processor = hub.read_settings(processor_file) if processor_file.exists() else {}
    if not processor.get("do_normalize", True):
        return _UNNORMALISED
    mean = timm.get("mean") or processor.get("image_mean", _IMAGENET[0])
    deviation = timm.get("std") or processor.get("image_std", _IMAGENET[1])
    return np.array([np.broadcast_to(mean, 3), np.broadcast_to(deviation, 3)], np.float32)


def _in_8_bits(images: tf.Tensor) -> tf.Tensor:
    return tf.floor(255 * tf.clip_by_value(images, 0, 1) + 0.5) / 255


def _resizer(old: int, new: int) -> np.ndarray:
    """Returns the antialiased bicubic resize of one axis as a matrix, which a GPU can apply too."""
    identity = tf.eye(old)[:, None, :]
    return tf.image.resize(identity, (new, 1), "bicubic", antialias=True)[:, 0].numpy()


def packed_model(settings: dict[str, Any], weights: Arrays) -> Arrays:
    """Returns a model's settings and weights as the arrays that `fit` returns."""
    packed = storage.pack_texts([json.dumps(settings)])
    return {"settings": packed} | storage.with_prefix("weights", weights)


def unpacked_model(arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """Undoes `packed_model`."""
    settings = json.loads(storage.unpack_texts(arrays["settings"])[0])
    return settings, storage.under_prefix("weights", arrays)
