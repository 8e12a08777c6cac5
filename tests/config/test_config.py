"""Experiments, presets and overrides."""

import copy

import numpy as np
import pytest
from helpers import ROOT, blobs, on_mnist, tiny

from pgma_tf import Learner, UserError, get_config
from pgma_tf.config import apply_overrides, build_config, flatten, freeze
from pgma_tf.config.building import identity
from pgma_tf.config.loading import parse_value, shipped_experiments
from pgma_tf.config.plugins import METHODS, class_for, run_checks
from pgma_tf.models.common import Initializers
from pgma_tf.models.wae import conv_wae
from pgma_tf.training.loop import TaskLoop
from pgma_tf.training.method import InputSpec, TaskData

PRESETS = [
    *(f"digits:{preset}" for preset in ("compact", "plus", "fast", "patches")),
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
            run_checks(frozen)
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


def test_released_has_the_parameters_and_schedule_of_the_authors_code():
    method = on_mnist("released", **{"data.num_tasks": 5})
    assert sum(method.parameter_counts().values()) == 11_768_075
    assert [method.num_steps(task, 12000) for task in range(5)] == [600, 600, 600, 600, 2400]
    assert len(method.hypernetwork.tnets["layer_2"]) == 8


@pytest.mark.parametrize("image", [(28, 28, 1), (9, 14, 3)])
def test_the_convolutional_wae_gives_back_the_images_shape(image):
    wae = conv_wae(image, (4, 4, 4), 2, 5, Initializers(np.random.default_rng(0)))
    x = np.ones((2, np.prod(image)), np.float32)
    assert wae.encode(x).shape == (2, 5) and wae(x).shape == x.shape


def test_a_preset_may_set_the_seed_and_the_data_but_not_what_it_follows():
    config = build_config("a", {}, {"a": lambda method, tasks: {"seed": 4, "data.sheet": "a"}})
    assert (freeze(config).seed, freeze(config).data.sheet) == (4, "a")
    with pytest.raises(UserError, match=r"follows config\.data\.num_tasks"):
        freeze(build_config("a", {}, {"a": lambda method, tasks: {"data.num_tasks": 7}}))


def test_a_section_that_was_taken_out_still_sets_and_follows():
    config = get_config("mnist")
    data, train = config.data, config.train
    data.classes_per_task = (6, 1, 1, 1, 1)
    assert (config.data.num_tasks, train.steps_per_task) == (5, 500)
    with pytest.raises(UserError, match="must be a whole number"):
        train.steps_per_task = 0.5
    assert flatten(copy.deepcopy(config)) == flatten(config)


@pytest.mark.parametrize(
    ("method", "key", "value"),
    [
        ("pgma", "ewc.strength", 5),
        ("pgma", "plus.gaussians", 2),
        ("gr", "loss.eq8", 1),
        ("gr", "solver.generated", (0, 0, 1)),
        ("er", "replay.bank_size", 9),
        ("ridge", "train.steps_per_task", 9),
        ("lda", "solver.keep", 1),
    ],
)
def test_a_key_that_the_method_does_not_read_is_refused(method, key, value):
    config = apply_overrides(get_config("digits"), {key: value})
    config.method = method
    with pytest.raises(UserError, match=rf"config\.{key} has no effect on {method}\."):
        Learner(config)


@pytest.mark.parametrize("method", METHODS)
def test_a_method_reads_no_key_that_it_does_not_list(method, monkeypatch):
    config = freeze(tiny(method=method, train__steps_per_task=2))
    sections = {id(section): name for name, section in config.items()}
    seen, get = set(), type(config).__getattribute__

    def noting(section, name):
        seen.add(f"{sections.get(id(section))}.{name}")
        return get(section, name)

    monkeypatch.setattr(type(config), "__getattribute__", noting)
    loop = TaskLoop(class_for("method", method)(config, InputSpec((6,), False), 4))
    for index in range(2):
        x, y = blobs([2 * index, 2 * index + 1])
        loop.run(TaskData(index, x, y.astype(np.int32)))
    monkeypatch.undo()
    seen &= flatten(config).keys()
    if method == "plus":  # It replaces what PGMA makes of these two.
        seen -= {"loss.labels", "replay.dropout"}
    if not loop.method.num_steps(0, 9):  # The loop looks at these, and takes no step with them.
        seen = {key for key in seen if not key.startswith("train.")}
    assert seen and seen <= identity(config).keys()


def test_a_config_file_may_hold_settings_for_several_methods(tmp_path):
    text = "import pgma_tf\ndef get_config():\n    c = pgma_tf.get_config('digits')\n"
    (tmp_path / "c.py").write_text(text + "    c.ewc.strength, c.loss.eq8 = 5, 2\n    return c")
    config = get_config(str(tmp_path / "c.py"))
    assert freeze(config).loss.eq8 == 2
    config.method = "ewc"
    assert freeze(config).ewc.strength == 5


@pytest.mark.parametrize("name", ["dbpedia", "thucnews", "mnist:patches"])
def test_an_experiments_extractor_can_be_replaced_though_it_sets_its_keys(name):
    config = freeze(apply_overrides(get_config(name), {"features.kind": "word_vectors"}))
    assert config.features.kind == "word_vectors" and not {"units", "patches"} & set(config)
