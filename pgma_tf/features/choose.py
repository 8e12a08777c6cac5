"""Chooses a model's extractor, and the settings that are left to its first task.

docs/own-data.md lists the rules.
"""

from collections.abc import Collection

import numpy as np

from pgma_tf import console
from pgma_tf.config import AUTO, Config, Settings, plugins, presets, replaced
from pgma_tf.config.resolving import undecided, with_defaults
from pgma_tf.config.stored import settings_read
from pgma_tf.data.dataset import InputSpec
from pgma_tf.errors import UserError
from pgma_tf.features import image_layouts
from pgma_tf.features.pretrained import hub
from pgma_tf.storage.columns import Columns

_SMALL_SIDE = 40  # Up to this, plain pixels are few enough to learn from.
_OF_IMAGES = ("features.image_size", "features.pixel_max")
_SMALLEST_SIDE = 12  # For patches.


def kind_for(features: Config, x: np.ndarray) -> str:
    """Returns the extractor that `config.features` means for raw inputs `x`."""
    if features.model:
        if features.model.endswith(".keras"):
            return "keras_model"
        return "sentence_model" if x.dtype == object else "image_model"
    if features.kind:
        return features.kind
    if x.dtype == object:
        return "word_vectors"
    if features.categorical:
        return "table"
    return "pixels" if x.dtype == np.uint8 and x.ndim > 2 else "numbers"


def with_features_for(config: Config, x: np.ndarray, columns: Columns | None = None) -> Config:
    """Decides every key of `config.features` that is still "auto", from raw inputs."""
    if columns and columns.categories:
        config = replaced(config, {"features.categorical": tuple(dict(columns.categories))})
    if config.features.kind == AUTO:
        if x.dtype == object:
            config = _with_model(config, presets.MULTILINGUAL_MODEL)
        elif white := image_layouts.white_of(x):
            config = _for_images(config, image_layouts.channels_last(x).shape[1:], white)
        else:
            config = _decided(config, {"features.kind": "table"})
    config = with_defaults(config, "features.")
    require_table(kind_for(config.features, x), config.features.categorical)
    return config


def _for_images(config: Config, shape: tuple[int, ...], white: float) -> Config:
    shorter_side, side = sorted(shape[:2])
    is_large, is_colour = side > _SMALL_SIDE, shape[2:] == (3,)
    sizes = {
        "features.pixel_max": white,
        "features.image_size": min(max(side, 128), 224),
        "features.max_side": 32 if is_large else None,
    }
    config = _decided(config, sizes)
    if is_large or is_colour:
        config = _with_model(config, presets.IMAGE_MODEL)

    has_model = config.features.model not in (AUTO, None)
    takes_patches = plugins.class_for("method", config.method).takes_wide_features
    if has_model or is_large or shorter_side < _SMALLEST_SIDE or not takes_patches:
        return replaced(config, {"features.kind": "pixels"})
    console.say("Using features of the images' patches; see config.features.kind.")
    patches = {} if is_colour else presets.grey_patches(plugins.tuned_as(config.method))
    return replaced(config, {"features.kind": "patches"} | patches)


def _with_model(config: Config, model: str) -> Config:
    """Chooses a pretrained model, if the user has left that open and has installed the extra."""
    if config.features.model != AUTO:
        return config
    if not hub.has_extra():
        console.say('A new model would do better after pip install ".[pretrained]".')
        return config
    console.say(f"Using the pretrained {model}; see config.features.model.")
    return replaced(config, {"features.model": model})


def require_table(kind: str, categorical: Collection[int]) -> None:
    """Refuses columns of categories for any other extractor."""
    if categorical and kind != "table":
        raise UserError(f"Columns of categories need config.features.kind=table, not {kind}.")


def with_networks_for(config: Config, inputs: InputSpec, classes: int) -> Config:
    """Decides all that is still "auto", from the features and the classes declared so far."""
    method = plugins.tuned_as(config.method)
    settings, rows = presets.for_data(method, inputs.width, inputs.is_pixels, classes)
    if config.solver.generated != AUTO:  # The user's shares fix the layers.
        settings = {key: value for key, value in settings.items() if key != "solver.hidden"}
    hidden = with_defaults(_decided(config, settings)).solver.hidden
    rows_of_last_layer = hidden[-1] if hidden else inputs.width
    share = round(min(rows / rows_of_last_layer, 1 / 3), 4)
    shares = (0.0,) * len(hidden) + (share,)
    return with_defaults(_decided(config, settings | {"solver.generated": shares}))


def note_choices(before: Config, after: Config, kind: str) -> None:
    """Says what the first task has decided."""
    read = settings_read(after)
    if not plugins.class_for("features.kind", kind).reads_pixels:
        read = {key: value for key, value in read.items() if key not in _OF_IMAGES}
    chosen = [f"{key}={read[key]}" for key in undecided(before) if read.get(key) is not None]
    if chosen:
        console.say(f"Taken from the data, unless you set them: {', '.join(chosen)}")


def _decided(config: Config, settings: Settings) -> Config:
    """Takes those of some settings that the config has left open."""
    return replaced(config, {key: settings[key] for key in undecided(config) if key in settings})
