"""Chooses a model's extractor, and the settings that follow from its first task.

docs/own-data.md lists the rules.
"""

import numpy as np

from pgma_tf import console
from pgma_tf.config import Config, Settings, flatten, freeze, plugins, presets
from pgma_tf.config.presets import ENGLISH_MODEL, IMAGE_MODEL, MULTILINGUAL_MODEL
from pgma_tf.features import hub
from pgma_tf.features.base import Extractor

_SMALL_SIDE = 40  # Up to this, plain pixels are few enough to learn from.
_NARROW = 64
_FEW_ROWS = 2000
_AGAINST_OVERFITTING = {
    "plus.smoothing": 0.1,
    "plus.temperature": 1.0,
    "solver.keep": 0.7,
    "loss.logits": 0.2,
}


def extractor_class(kind: str) -> type[Extractor]:
    """Returns the class that a value of `features.kind` stands for."""
    return plugins.class_for("features.kind", kind)


def kind_for(features: Config, x: np.ndarray) -> str:
    """Returns the extractor that `config.features` means for raw inputs `x`."""
    if features.model:
        if features.model.endswith(".keras"):
            return "keras_model"
        return "sentence_model" if x.dtype == object else "image_model"
    if features.kind != "auto":
        return features.kind
    if x.dtype == object:
        return "word_vectors"
    return "pixels" if x.dtype == np.uint8 and x.ndim > 2 else "numbers"


def with_features_for(config: Config, x: np.ndarray) -> Config:
    """Chooses the extractor for raw inputs, unless the user has."""
    if "features.kind" not in config.follow_data:
        return config
    settings: Settings = {}
    wanted = None
    if x.dtype == object:
        letters = [
            letter for text in x[:: len(x) // 1000 + 1] for letter in text if letter.isalpha()
        ]
        is_english = sum(map(str.isascii, letters)) >= 0.995 * len(letters)
        wanted = ENGLISH_MODEL if is_english else MULTILINGUAL_MODEL
    elif x.dtype == np.uint8 and x.ndim in (3, 4) and (*x.shape, 1)[3] in (1, 3):
        side = max(x.shape[1:3])
        settings["features.image_size"] = min(max(side, 128), 224)
        settings["features.max_side"] = 32 if side > _SMALL_SIDE else None
        if side > _SMALL_SIDE or x.shape[3:] == (3,):
            wanted = IMAGE_MODEL
    else:
        settings["features.kind"] = "numbers" if _share_a_unit(x) else "columns"
    if wanted and "features.model" in config.follow_data:
        if hub.has_extra():
            console.say(f"Using the pretrained {wanted}; see config.features.model.")
            settings["features.model"] = wanted
        else:
            console.say('A new model would do better after pip install ".[pretrained]".')
    return _following(config, settings)


def with_networks_for(config: Config, width: int, is_pixels: bool, per_class: float) -> Config:
    """Chooses the networks and loss weights, for `per_class` rows of `width` features a class."""
    settings = dict(presets.PLUS_PIXELS if is_pixels else presets.PLUS_FEATURES)
    if not is_pixels:
        settings["wae.latent_size"] = min(width, max(width // 6, 16), 64)
        settings["loss.mmd"] = round(0.075 * width, 3)  # The reconstruction error is a sum.
        if per_class < _FEW_ROWS:
            settings |= _AGAINST_OVERFITTING
    if width <= _NARROW:
        settings |= {"solver.hidden": (256, 256), "wae.hidden": (128,)}
    return _following(config, settings)


def _following(config: Config, settings: Settings) -> Config:
    free = {key: value for key, value in settings.items() if key in config.follow_data}
    return freeze(flatten(config) | free)


def _share_a_unit(x: np.ndarray) -> bool:
    """Tells whether there are many columns with like ranges, as pixels and embeddings have.

    Scaling each of those apart would blow up the ones that are nearly constant.
    """
    ranges = (x.max(axis=0).astype(np.float64) - x.min(axis=0)).ravel()
    varying = ranges[ranges > 0]
    return len(varying) >= _NARROW and varying.max() <= 10 * np.quantile(varying, 0.1)
