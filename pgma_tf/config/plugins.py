"""Finds the method, extractor or data loader that a config names, ours or the user's.

Ours have short names. The user's are written `module:Name`. Only `imported` imports anything.
"""

import functools
import pkgutil
import re
import sys
import traceback
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any

from pgma_tf import runtime
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.values import Schema, Setting
from pgma_tf.errors import UserError, unknown, unknown_key

# "module:Class", in `pgma_tf.methods` and in `pgma_tf.features`.
METHODS = {
    "pgma": "pgma:PGMA",
    "plus": "plus.method:PGMAPlus",
    "adam": "solver_method:SolverMethod",
    "ewc": "baselines.ewc:EWC",
    "imm": "baselines.imm:IMM",
    "gr": "baselines.gr:GenerativeReplay",
    "lwf": "baselines.lwf:LearningWithoutForgetting",
    "er": "baselines.er:ExperienceReplay",
    "ncm": "baselines.ncm:NearestClassMean",
    "lda": "baselines.lda:LDA",
    "joint": "baselines.joint:Joint",
    "ridge": "baselines.ridge:Ridge",
    "mixture": "mixture.method:Mixture",
}
EXTRACTORS = {
    "pixels": "base:Pixels",
    "numbers": "base:Numbers",
    "table": "table:TableFeatures",
    "patches": "patches:Patches",
    "cnn": "cnn:TrainedCNN",
    "word_vectors": "word_vectors:MeanWordVector",
    "word_units": "word_units:WordUnits",
    "image_model": "pretrained.extractors:ImageModel",
    "sentence_model": "pretrained.sentences:SentenceModel",
    "keras_model": "pretrained.extractors:KerasModel",
}
# For each key that names a class: its short names, their package, and its base class.
_KINDS = {
    "method": (METHODS, "pgma_tf.methods", "pgma_tf.training.method:Method"),
    "features.kind": (EXTRACTORS, "pgma_tf.features", "pgma_tf.features.base:Extractor"),
}
CLASS_KEYS = tuple(_KINDS)

OUR_SECTIONS = {key.partition(".")[0] for key in SCHEMA}

# Every config holds all keys of these, so reading one imports neither them nor TensorFlow. Any
# other class is asked for its `settings`, so a new one does not belong here.
_IN_THE_SCHEMA = (
    *("pgma", "plus", "adam", "ewc", "imm", "gr", "ncm", "lda", "joint", "mixture"),
    *("pixels", "numbers", "table", "cnn", "word_vectors"),
    *("image_model", "sentence_model", "keras_model"),
)
# The keys and sections that a run reads whatever its method.
_ALWAYS_READ = (
    "name",
    "preset",
    "method",
    "seed",
    "retired",
    "data",
    "features",
    "train.distribute",
    "train.eval_every",
    "train.checkpoint_seconds",
    "train.keep_stages",
)


def is_outside(name: Any) -> bool:
    """Tells whether a value of `method`, `features.kind` or `data.name` is a `module:Name`."""
    return isinstance(name, str) and ":" in name


def imported(key: str, name: str) -> Any:
    """Imports what `name`, the value of `config.<key>`, stands for."""
    if not re.fullmatch(r"\w+(\.\w+)*:\w+", name):
        raise UserError(f"config.{key}={name} must be module:Name, as in my_package.decay:Decay.")
    runtime.start_tensorflow()
    if runtime.owns_process() and str(Path.cwd()) not in sys.path:  # As `python -m` would have it.
        sys.path.append(str(Path.cwd()))
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError) as error:
        advice = "Its module must be installed, on PYTHONPATH, or in the present folder."
        frames = traceback.extract_tb(error.__traceback__)
        if within := [frame for frame in frames if frame.name == "<module>"]:
            advice = f"That is at line {within[0].lineno} of {within[0].filename}."
        raise UserError(f"Cannot import config.{key}={name}: {error}. {advice}") from error


def class_for(key: str, name: str) -> Any:
    """Returns the class that `name` stands for, as a value of `method` or `features.kind`."""
    short_names, package, base_name = _KINDS[key]
    if not is_outside(name) and name not in short_names:
        raise UserError(f"{unknown(key, name, short_names)} Your own is written module:Name.")
    path = name if is_outside(name) else f"{package}.{short_names[name]}"
    found, base = imported(key, path), imported(key, base_name)
    if not (isinstance(found, type) and issubclass(found, base)):
        raise UserError(f"config.{key}={name} is not a subclass of pgma_tf.{base.__name__}.")
    return found


def tuned_as(method: str) -> str:
    """Returns the method whose tuned settings `method` gets: its nearest parent among ours."""
    if not is_outside(method):
        return method
    short_names = {f"pgma_tf.methods.{path}": name for name, path in METHODS.items()}
    parents = (f"{base.__module__}:{base.__name__}" for base in class_for("method", method).__mro__)
    return next((short_names[path] for path in parents if path in short_names), method)


def keys_read(settings: Mapping[str, Any]) -> list[str]:
    """Returns the keys that a run with `settings` reads."""
    read = (*_ALWAYS_READ, *class_for("method", settings["method"]).reads)
    return [key for key in schema_for(settings) if key not in SCHEMA or _is_among(key, read)]


def require_read(keys: Iterable[str], *runs: Mapping[str, Any]) -> None:
    """Refuses keys that the user has set, if none of some runs would read them."""
    for key in sorted(keys):
        if _is_among(key, _ALWAYS_READ) or any(key in keys_read(run) for run in runs):
            continue
        if not any(key in run for run in runs):
            raise unknown_key(key, runs[0])
        methods = sorted({run["method"] for run in runs})
        advice = "Leave it out, or name a config.method that reads it"
        if any(map(is_outside, methods)):
            advice = "Leave it out, or add it to the `reads` of your class"
        raise UserError(f"config.{key} has no effect on {' or '.join(methods)}. {advice}.")


def _is_among(key: str, names: Collection[str]) -> bool:
    return key in names or key.partition(".")[0] in names


def schema_for(settings: Mapping[str, Any]) -> Schema:
    """Returns the schema, with the keys that the method and the extractor in `settings` declare."""
    schema = SCHEMA
    for key, (short_names, _, _) in _KINDS.items():
        name = str(settings.get(key))
        if is_outside(name) or (name in short_names and name not in _IN_THE_SCHEMA):
            schema = schema | declared_keys(class_for(key, name))
    return schema


@functools.cache
def declared_keys(owner: type) -> Schema:
    """Returns the keys in the `settings` of a class and its bases."""
    keys = {}
    for base in reversed(owner.__mro__):
        settings = vars(base).get("settings", {})
        for key in settings:
            setting = settings[key] if isinstance(settings, Mapping) else None
            is_free = re.fullmatch(r"[a-z]\w*\.[a-z]\w*", key) and not _is_among(key, OUR_SECTIONS)
            if not (is_free and isinstance(setting, Setting)):
                raise UserError(
                    f"{base.__name__}.settings has '{key}'. Each entry must be a pgma_tf.Setting "
                    "in a section of its own, such as 'decay.strength'. Ours go into `reads`."
                )
            keys[key] = setting
    return keys


def modules_of(names: Iterable[Any]) -> list[str]:
    """Returns the outside modules that some values name."""
    return [name.partition(":")[0] for name in names if is_outside(name)]
