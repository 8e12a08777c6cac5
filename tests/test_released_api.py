"""Every released name, parameter and config key still exists."""

import functools
import importlib
import inspect
import json

import pgma_tf
from pgma_tf.config.schema import SCHEMA
from pgma_tf.moved import MOVED


def test_every_released_name_parameter_and_key_is_found(real_data):
    released = json.loads(
        (real_data("../released-api.json").parent / "released-api.json").read_text()
    )
    assert set(released["config_keys"]) <= SCHEMA.keys()
    for place, parameters in released["names"].items():
        module, _, name = place.partition(":")
        found = functools.reduce(getattr, name.split("."), importlib.import_module(module))
        if parameters is not None:
            present = list(inspect.signature(found).parameters.values())
            assert [p.name for p in present[: len(parameters)]] == parameters, place
            added = present[len(parameters) :]
            assert all(p.default is not p.empty or p.kind == p.VAR_KEYWORD for p in added), place


def test_an_old_path_gives_the_very_same_object():
    for old, new in MOVED.items():
        module, _, name = old.partition(":")
        before, after = (importlib.import_module(f"pgma_tf.{path}") for path in (module, new))
        assert getattr(before, name) is getattr(after, name) if name else before is after
    assert pgma_tf.workdir.Workdir.__module__ == "pgma_tf.runs.workdir"
