"""Experiments, presets and overrides."""

import copy

import numpy as np
import pytest
from helpers import ROOT

from pgma_tf import UserError, get_config
from pgma_tf.config import apply_overrides, build_config, flatten, freeze
from pgma_tf.config.loading import parse_value, shipped_experiments
from pgma_tf.methods import METHODS, method_class
from pgma_tf.models.common import Initializers
from pgma_tf.models.wae import conv_wae
from pgma_tf.training.method import InputSpec

PRESETS = [
    "digits",
    *(
        f"{name}:{preset}"
        for name in ("cifar10", "dbpedia", "thucnews")
        for preset in ("compact", "paper")
    ),
    *(
        f"{name}:{preset}"
        for name in ("mnist", "shuffled_mnist")
        for preset in ("compact", "paper", "released")
    ),
]


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_valid_for_every_method_and_task_count(name):
    config = get_config(name)
    assert config.data.num_tasks == (3 if "shuffled" in name else 2)
    for method in METHODS:
        for tasks in (1, 2, 3, 5, 10):
            frozen = freeze(apply_overrides(config, {"method": method, "data.num_tasks": tasks}))
            assert frozen.preset == (name.partition(":")[2] or "compact")


def test_each_experiment_opens_with_its_command():
    for name, path in shipped_experiments().items():
        assert path.read_text().startswith(f'"""python launch.py --config=experiments/{name}.py')


def test_a_path_and_a_short_name_give_the_same_config():
    by_path = get_config(f"{ROOT}/experiments/mnist.py:paper")
    assert flatten(by_path) == flatten(get_config("mnist:paper"))


def test_settings_follow_the_task_count_unless_the_user_set_them():
    config = get_config("mnist")
    config.loss.mmd = 2.0
    other = copy.deepcopy(config)
    other.data.num_tasks = 5
    assert (config.train.steps_per_task, other.train.steps_per_task) == (1000, 500)
    assert other.loss.mmd == 2.0


def test_a_recipe_cannot_hold_a_misspelt_key():
    with pytest.raises(UserError, match=r"Did you mean 'loss\.mmd'"):
        freeze(build_config("a", {}, {"a": lambda method, tasks: {"loss.mmdd": 1.0}}))


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("solver.hidden", "(600, 600)", (600, 600)),
        ("solver.hidden", "[600,600]", (600, 600)),
        ("solver.hidden", "600", (600,)),
        ("data.class_order", "9,3,0", (9, 3, 0)),
        ("data.class_order", "", ()),
        ("loss.mmd", "1e-3", 0.001),
        ("solver.clip_norm", "None", None),
        ("imm.drop_transfer", "true", True),
        ("data.dir", "2019", "2019"),
    ],
)
def test_values_are_read_as_people_type_them(key, text, value):
    assert parse_value(key, text) == value


def mnist_method(preset, tasks):
    config = freeze(apply_overrides(get_config(f"mnist:{preset}"), {"data.num_tasks": tasks}))
    return method_class("pgma")(config, InputSpec((28, 28, 1), True), 10)


def test_released_has_the_parameters_and_schedule_of_the_authors_code():
    method = mnist_method("released", 5)
    assert sum(method.parameter_counts().values()) == 11_768_075
    assert [method.num_steps(task, 12000) for task in range(5)] == [600, 600, 600, 600, 2400]
    assert len(method.hypernetwork.tnets["layer_2"]) == 8


@pytest.mark.parametrize("image", [(28, 28, 1), (9, 14, 3)])
def test_the_convolutional_wae_gives_back_the_images_shape(image):
    wae = conv_wae(image, (4, 4, 4), 2, 5, Initializers(np.random.default_rng(0)))
    x = np.ones((2, np.prod(image)), np.float32)
    assert wae.encode(x).shape == (2, 5) and wae(x).shape == x.shape


def test_a_preset_may_set_the_seed_and_the_data_but_not_what_it_follows():
    config = build_config("a", {}, {"a": lambda method, tasks: {"seed": 4, "data.copy": "jpeg"}})
    assert (freeze(config).seed, freeze(config).data.copy) == (4, "jpeg")
    with pytest.raises(UserError, match=r"follows config\.data\.num_tasks"):
        freeze(build_config("a", {}, {"a": lambda method, tasks: {"data.num_tasks": 7}}))
