"""Finds the method, extractor or data loader that a config names, ours or the user's.

Ours have short names. The user's are written `module:Name`. Only `resolve` imports anything.
"""

import functools
import pkgutil
import re
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pgma_tf import runtime
from pgma_tf.config.schema import SCHEMA, Key, Setting
from pgma_tf.errors import UserError, unknown

# "module.Class", in `pgma_tf.methods` and in `pgma_tf.features`.
METHODS = {
    "pgma": "pgma.PGMA",
    "adam": "adam.SolverMethod",
    "ewc": "ewc.EWC",
    "imm": "imm.IMM",
    "gr": "gr.GenerativeReplay",
    "lwf": "lwf.LearningWithoutForgetting",
    "er": "er.ExperienceReplay",
    "lda": "lda.LDA",
    "joint": "joint.Joint",
    "ridge": "ridge.Ridge",
}
EXTRACTORS = {
    "pixels": "base.Pixels",
    "numbers": "base.Numbers",
    "columns": "base.ScaledColumns",
    "table": "table.Table",
    "patches": "patches.Patches",
    "cnn": "cnn.TrainedCNN",
    "word_vectors": "word_vectors.MeanWordVector",
    "image_model": "pretrained.ImageModel",
    "sentence_model": "pretrained.SentenceModel",
    "keras_model": "pretrained.KerasModel",
}
# For each key that names a class: its short names, their package, and its base class.
_KINDS = {
    "method": (METHODS, "pgma_tf.methods", "pgma_tf.training.method:Method"),
    "features.kind": (EXTRACTORS, "pgma_tf.features", "pgma_tf.features.base:Extractor"),
}
CLASS_KEYS = tuple(_KINDS)

# Every config holds the settings of these, as in format 1. So the schema has their keys, and
# reading a config need not import the classes, and with them TensorFlow.
_IN_SCHEMA = {
    "method": ("pgma", "adam", "ewc", "imm", "gr", "lda", "joint"),
    "features.kind": (
        *("auto", "pixels", "numbers", "columns", "table", "cnn", "word_vectors"),
        *("image_model", "sentence_model", "keras_model"),
    ),
}

Schema = Mapping[str, Key]


def is_outside(name: Any) -> bool:
    """Tells whether a value of `method`, `features.kind` or `data.name` is a `module:Name`."""
    return isinstance(name, str) and ":" in name


def resolve(key: str, name: str) -> Any:
    """Imports what `name`, the value of `config.<key>`, stands for."""
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise UserError(f"config.{key}={name} must be module:Name, as in my_package.decay:Decay.")
    runtime.start_tensorflow()
    if runtime.owns_process() and str(Path.cwd()) not in sys.path:  # As `python -m` would have it.
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        raise UserError(
            f"Cannot import config.{key}={name}: {error}. Its module must be installed, on "
            "PYTHONPATH, or in the folder where the command runs."
        ) from error


def check_name(key: str, name: str) -> None:
    """Refuses a short name that is not ours, and imports nothing."""
    short_names = _KINDS[key][0]
    if not is_outside(name) and name not in short_names:
        raise UserError(f"{unknown(key, name, short_names)} Your own is written module:Name.")


def class_for(key: str, name: str) -> Any:
    """Returns the class that `name` stands for, as a value of `method` or `features.kind`."""
    check_name(key, name)
    short_names, package, base_name = _KINDS[key]
    path = name if is_outside(name) else f"{package}.{short_names[name].replace('.', ':')}"
    found, base = resolve(key, path), resolve(key, base_name)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"config.{key}={name} is not a subclass of pgma_tf.{base.__name__}.")
    return found


def run_checks(config: Any) -> None:
    """Runs the checks that a frozen config's method and extractor declare."""
    class_for("method", config.method).check(config)
    if config.features.kind != "auto" and not config.features.model:
        class_for("features.kind", config.features.kind).check(config)


def schema_for(settings: Mapping[str, Any]) -> Schema:
    """Returns the schema, with the keys that the method and the extractor in `settings` declare."""
    schema = SCHEMA
    for key in CLASS_KEYS:
        name = settings.get(key, SCHEMA[key].default)
        if isinstance(name, str) and name not in _IN_SCHEMA[key]:
            schema = schema | declared_keys(class_for(key, name))
    return schema


@functools.cache
def declared_keys(owner: type) -> dict[str, Key]:
    """Returns the keys in the `settings` of a class and its bases that the schema lacks."""
    taken = {key.partition(".")[0] for key in SCHEMA}
    keys = {}
    for base in reversed(owner.__mro__):
        settings = vars(base).get("settings")
        for key, setting in settings.items() if isinstance(settings, Mapping) else ():
            if setting is SCHEMA.get(key):
                continue
            is_free = re.fullmatch(r"[a-z]\w*\.[a-z]\w*", key) and key.split(".")[0] not in taken
            if not (is_free and isinstance(setting, Setting)):
                raise UserError(
                    f"{base.__name__}.settings has '{key}'. Each entry must be a pgma_tf.Setting "
                    "in a section of its own, such as 'decay.strength'."
                )
            keys[key] = setting.as_key()
    return keys


def modules_of(names: Iterable[Any]) -> list[str]:
    """Returns the outside modules that some values name."""
    return [name.partition(":")[0] for name in names if is_outside(name)]


def require_allowed(names: Iterable[Any], allow: Iterable[str], where: object) -> None:
    """Refuses names from a stored file unless the user has allowed their module or its package."""
    allowed = ["pgma_tf", *([allow] if isinstance(allow, str) else allow)]
    prefixes = tuple(f"{name.partition(':')[0]}." for name in allowed)
    needed = [m for m in dict.fromkeys(modules_of(names)) if not f"{m}.".startswith(prefixes)]
    if needed:
        raise UserError(
            f"{where} needs the Python module {' and '.join(needed)}, and importing a module runs "
            f"its code. If you trust it, give --allow={','.join(needed)}, or allow={needed} in "
            "Python."
        )
