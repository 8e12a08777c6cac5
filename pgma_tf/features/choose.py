"""Chooses a model's extractor, and the settings that follow from its first task.

docs/own-data.md lists the rules.
"""

from collections.abc import Collection

import numpy as np

from pgma_tf import console
from pgma_tf.config import Config, Settings, flatten, freeze, plugins, presets
from pgma_tf.config.building import identity
from pgma_tf.data.dataset import Columns, InputSpec
from pgma_tf.errors import UserError
from pgma_tf.features import hub, image_layouts

_SMALL_SIDE = 40  # Up to this, plain pixels are few enough to learn from.
_SMALLEST_SIDE = 12  # For patches.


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
    if features.categorical:
        return "table"
    return "pixels" if x.dtype == np.uint8 and x.ndim > 2 else "numbers"


def with_features_for(config: Config, x: np.ndarray, columns: Columns | None = None) -> Config:
    """Chooses the extractor for raw inputs, unless the user has."""
    if columns and columns.categories:
        config = freeze(flatten(config) | {"features.categorical": tuple(dict(columns.categories))})
    features = config.features
    require_table(kind_for(features, x), features.categorical)
    if "features.kind" not in config.follow_data:
        return config
    settings: Settings = {}
    wanted = None
    if x.dtype == object:
        wanted = presets.MULTILINGUAL_MODEL
    elif white := image_layouts.white_of(x):
        x = image_layouts.channels_last(x)
        settings["features.pixel_max"] = white
        settings["features.kind"] = "pixels"
        side = max(x.shape[1:3])
        settings["features.image_size"] = min(max(side, 128), 224)
        settings["features.max_side"] = 32 if side > _SMALL_SIDE else None
        if side > _SMALL_SIDE or x.shape[3:] == (3,):
            wanted = presets.IMAGE_MODEL
    else:
        settings["features.kind"] = "table"
    if wanted and "features.model" in config.follow_data:
        if hub.has_extra():
            console.say(f"Using the pretrained {wanted}; see config.features.model.")
            settings["features.model"] = wanted
        else:
            console.say('A new model would do better after pip install ".[pretrained]".')
    is_small = (
        x.ndim > 2 and _SMALLEST_SIDE <= min(x.shape[1:3]) <= max(x.shape[1:3]) <= _SMALL_SIDE
    )
    has_model = features.model or settings.get("features.model")
    takes_patches = plugins.class_for("method", config.method).takes_wide_features
    if settings.get("features.kind") == "pixels" and is_small and takes_patches and not has_model:
        console.say("Using features of the images' patches; see config.features.kind.")
        sizes = {} if x.shape[3:] == (3,) else presets.grey_patches(plugins.tuned_as(config.method))
        return freeze(flatten(_following(config, settings)) | {"features.kind": "patches"} | sizes)
    return _following(config, settings)


def require_table(kind: str, categorical: Collection[int]) -> None:
    """Refuses columns of categories for any other extractor."""
    if categorical and kind != "table":
        raise UserError(f"Columns of categories need config.features.kind=table, not {kind}.")


def with_networks_for(config: Config, inputs: InputSpec, classes: int) -> Config:
    """Chooses the networks and loss weights for some features, and the classes declared so far."""
    method = plugins.tuned_as(config.method)
    settings, rows = presets.for_data(method, inputs.width, inputs.is_pixels, classes)
    if "solver.generated" not in config.follow_data:  # The user's shares fix the layers.
        settings = {key: value for key, value in settings.items() if key != "solver.hidden"}
    hidden = _following(config, settings).solver.hidden
    share = round(min(rows / (inputs.width, *hidden)[-1], 1 / 3), 4)
    chosen = _following(config, settings | {"solver.generated": (*[0.0] * len(hidden), share)})
    if taken := [key for key in identity(chosen) if key in chosen.follow_data]:
        listed = ", ".join(f"{key}={chosen[key]}" for key in taken if chosen[key] is not None)
        console.say(f"Taken from the data, unless you set them: {listed}")
    return chosen


def _following(config: Config, settings: Settings) -> Config:
    free = {key: value for key, value in settings.items() if key in config.follow_data}
    return freeze(flatten(config) | free)
