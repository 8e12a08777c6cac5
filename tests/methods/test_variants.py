"""Subclasses of PGMA, and networks that a researcher swaps in."""

import random

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import (
    PRESETS,
    assert_same_arrays,
    blobs,
    build_method,
    stopped_in_the_second_task,
    tiny,
)

from pgma_tf import Learner, UserError, cli, get_config
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.config.stored import settings_read

PARENTS = {"pgma": "variants:SamePGMA", "plus": "variants:SamePlus"}
QUIRKS = {"wae__updates": 2, "wae__pretrain_steps": 2, "replay__codes": "released"}


@pytest.mark.parametrize("name", PRESETS)
def test_a_subclass_gets_its_parents_settings(name):
    def settings(method, tasks):
        given = {"method": method, "data.num_tasks": tasks}
        return settings_read(resolve(apply_overrides(get_config(name), given))) | {"method": None}

    for parent, child in PARENTS.items():
        assert all(settings(child, tasks) == settings(parent, tasks) for tasks in (2, 5))


@pytest.mark.parametrize(("parent", "changes"), [("pgma", QUIRKS), ("plus", {})])
def test_an_empty_subclass_gives_its_parents_weights(parent, changes):
    learners = [
        Learner(tiny(method=method, train__steps_per_task=4, **changes), range(4))
        for method in (parent, PARENTS[parent])
    ]
    assert_same_arrays(
        *(each.learn(*blobs([0, 1])).learn(*blobs([2, 3])).method.state() for each in learners)
    )


@pytest.mark.parametrize("role", ["solver", "hypernetwork", "generator"])
def test_a_builders_network_is_trained_counted_grown_saved_and_exported(role, tmp_path):
    config = tiny(method=f"variants:Other{role.title()}", train__steps_per_task=150)
    learner = Learner(config).learn(*blobs([0, 1]))
    name = role.replace("generator", "wae")
    network, start = learner.method.networks[name], build_method(config, outputs=3).networks[name]
    assert type(network).__module__ == "variants"
    pairs = zip(network.trainable_weights, start.trainable_weights, strict=True)
    assert not any(np.array_equal(a, b) for a, b in pairs)
    counted = sum(np.prod(weight.shape) for weight in network.trainable_weights)
    assert learner.method.parameter_counts()[name] == counted

    learner.learn(*blobs([2, 3])).save(tmp_path / "model")
    x, y = blobs([0, 1, 2, 3], seed=1)
    assert (learner.predict(x) == y).mean() > 0.9
    loaded = Learner.load(tmp_path / "model", allow=["variants"])
    np.testing.assert_array_equal(loaded.predict_proba(x), learner.predict_proba(x))
    loaded.export(tmp_path / "export")
    exported = tf.saved_model.load(str(tmp_path / "export"))(x)["probabilities"]
    np.testing.assert_allclose(exported, learner.predict_proba(x), atol=1e-5)


def test_unnamed_layers_get_the_same_names_and_seeds_whatever_came_before():
    first, state = build_method(tiny(method="variants:AllOther")).state(), random.getstate()
    assert_same_arrays(build_method(tiny(method="variants:AllOther")).state(), first)
    assert random.getstate() == state
    before = keras.layers.Dense(1).name
    other = build_method(tiny(method="variants:AllOther", seed=1)).state()
    assert other.keys() == first.keys() and keras.layers.Dense(1).name != before
    assert not any((other[name] == first[name]).all() for name in first if "kernel" in name)


def test_all_three_are_stopped_and_resumed_exactly(tmp_path, capsys):
    flags = [
        "--config=digits",
        "--config.method=variants:AllOther",
        "--config.replay.bank_size=500",
    ]
    flags += ["--config.train.steps_per_task=40", "--config.train.checkpoint_seconds=0"]
    with stopped_in_the_second_task():
        assert cli.main([*flags, f"--workdir={tmp_path / 'a'}"]) == 130
    for name in "ab":
        assert cli.main([*flags, f"--workdir={tmp_path / name}"]) == 0
    assert "of task 2." in capsys.readouterr().err
    models = (Learner.load(tmp_path / name / "model", allow=["variants"]) for name in "ab")
    assert_same_arrays(*(model.method.state() for model in models))
    events = b"".join(path.read_bytes() for path in tmp_path.glob("b/tensorboard/events*"))
    assert b"loss/solver_layers" in events  # The regularizer.


def test_a_network_of_the_wrong_shape_is_named():
    with pytest.raises(UserError, match=r"weights for 'layer_2' must have the shape \(2, 5, 4\)"):
        build_method(tiny(method="variants:Misshapen"))


def test_a_network_that_cannot_grow_is_refused_and_not_scrambled():
    learner = Learner(tiny(method="variants:Transposed", train__steps_per_task=2))
    learner.learn(*blobs([0, 1]))
    with pytest.raises(UserError, match="cannot take new classes"):
        learner.learn(*blobs([2]))
