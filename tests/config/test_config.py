"""Experiments, presets and overrides."""

import copy
import pickle
import sys

import numpy as np
import pytest
from absl import flags
from helpers import PRESETS, ROOT, blobs, on_mnist, tiny
from ml_collections import ConfigDict, FrozenConfigDict, config_flags

from pgma_tf import Learner, UserError, cli, get_config
from pgma_tf.config import apply_overrides, flatten, presets, resolve
from pgma_tf.config.conflicts import run_checks
from pgma_tf.config.loading import shipped_experiments
from pgma_tf.config.plugins import METHODS, class_for
from pgma_tf.config.resolving import with_defaults
from pgma_tf.config.stored import settings_read
from pgma_tf.models.common import Initializers
from pgma_tf.models.wae import conv_wae
from pgma_tf.training.length import task_length
from pgma_tf.training.loop import TaskLoop
from pgma_tf.training.method import InputSpec, TaskData


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_is_valid_for_every_method_and_task_count(name):
    config = get_config(name)
    assert resolve(config).data.num_tasks == {"shuffled_mnist": 3, "cifar100": 10}.get(
        config.name, 2
    )
    for method in METHODS:
        for tasks in (1, 2, 3, 5, 10):
            config.method, config.data.num_tasks = method, tasks
            resolved = resolve(config)
            run_checks(with_defaults(resolved))
        assert resolved.preset == name.partition(":")[2] and resolve(resolved) == resolved


def test_each_experiment_opens_with_its_command():
    for name, path in shipped_experiments().items():
        assert path.read_text().startswith(f'"""python launch.py --config=experiments/{name}.py')


def test_a_path_and_a_short_name_give_the_same_config():
    by_path = get_config(f"{ROOT}/experiments/mnist.py:paper")
    assert resolve(by_path) == resolve(get_config("mnist:paper"))


def test_settings_follow_the_task_count_unless_the_user_set_them():
    config = get_config("mnist")
    config.loss.mmd = 2.0
    other = copy.deepcopy(config)
    other.data.num_tasks = 5
    assert [resolve(each).train.steps_per_task for each in (config, other)] == [1000, 500]
    assert resolve(other).loss.mmd == 2.0


def test_an_experiment_of_ones_own_is_found_again_and_cannot_hold_a_misspelt_key(tmp_path):
    source = (ROOT / "experiments/digits.py").read_text()
    (tmp_path / "mine.py").write_text(source.replace('"loss.mmd": 3.0', '"loss.mmd": 4.0'))
    assert resolve(get_config(f"{tmp_path}/mine.py").to_dict()).loss.mmd == 4
    (tmp_path / "mine.py").write_text(source.replace('"loss.mmd"', '"loss.mmdd"'))
    with pytest.raises(UserError, match=r"Did you mean 'loss\.mmd'"):
        resolve(get_config(f"{tmp_path}/mine.py"))


COPIES = {
    "frozen": FrozenConfigDict,
    "dictionary": ConfigDict.to_dict,
    "rebuilt": lambda config: ConfigDict(config.to_dict()),
    "resolved references": lambda config: config.copy_and_resolve_references(),
    "pickled": lambda config: pickle.loads(pickle.dumps(config)),
    "deep": copy.deepcopy,
}


@pytest.mark.parametrize("how", COPIES)
def test_a_copy_means_the_same(how):
    config = get_config("custom:plus")
    config.solver.hidden = (7,)
    learner = Learner(COPIES[how](config))
    assert learner.config == resolve(config)
    learner.fit_features(*blobs([0, 1]))
    assert (learner.config.solver.hidden, learner.config.wae.latent_size) == ((7,), 6)


def test_a_reference_ties_two_keys():
    config = get_config("mnist")
    config.wae.learning_rate = config.solver.get_ref("learning_rate")
    config.solver.learning_rate = 0.5
    assert resolve(config).wae.learning_rate == 0.5


def test_setting_the_preset_gives_that_preset():
    config = get_config("mnist")
    for preset in ("paper", "plus"):
        config.preset = preset
        assert resolve(config) == resolve(get_config(f"mnist:{preset}"))
    config.preset = "papr"
    with pytest.raises(UserError, match="Did you mean 'paper'"):
        resolve(config)
    with pytest.raises(UserError, match="needs an experiment"):
        resolve({"preset": "paper"})


def test_config_flags_loads_an_experiment_file(monkeypatch):
    arguments = ["main", f"--config={ROOT}/experiments/mnist.py:paper", "--config.seed=3"]
    arguments += ["--config.data.num_tasks=5", "--config.solver.hidden=(9, 9)"]
    monkeypatch.setattr(sys, "argv", arguments)
    values = flags.FlagValues()
    config_flags.DEFINE_config_file("config", flag_values=values)
    values(arguments)
    settings = {"seed": 3, "data.num_tasks": 5, "solver.hidden": (9, 9)}
    assert resolve(values.config) == resolve(apply_overrides(get_config("mnist:paper"), settings))


@pytest.mark.parametrize("name", ["digits", "mnist:paper", "custom:plus"])
def test_the_users_epochs_set_the_length(name):
    for epochs in (1, 9):
        settings = {"train.epochs": epochs, "train.batch_size": 10}
        config = resolve(apply_overrides(get_config(name), settings))
        assert task_length(config, 0, examples=100) == 10 * epochs


def test_the_users_epochs_set_the_length_of_a_saved_models_next_task(tmp_path):
    Learner(tiny(method="adam", train__steps_per_task=2)).learn(*blobs([0, 1])).save(tmp_path / "m")
    np.savez(tmp_path / "a.npz", **dict(zip("xy", blobs([2]), strict=True)))
    command = ["learn", f"--model={tmp_path}/m", f"--data={tmp_path}/a.npz"]
    assert cli.main([*command, "--config.train.epochs=8"]) == 0
    assert task_length(Learner.load(tmp_path / "m").config, 1, examples=60) == 15


def test_the_users_extractor_takes_the_place_of_the_presets_model():
    features = resolve(
        apply_overrides(get_config("cifar100"), {"features.kind": "pixels"})
    ).features
    assert (features.kind, features.model) == ("pixels", None)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"train.epochs": 2, "train.steps_per_task": 9}, "epochs has no effect while"),
        ({"train.max_steps": 9}, "max_steps has no effect while"),
        ({"features.kind": "cnn", "features.model": "a/b"}, "not both"),
    ],
)
def test_two_keys_for_one_thing_are_refused(settings, message):
    with pytest.raises(UserError, match=message):
        resolve(apply_overrides(get_config("mnist"), settings))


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
    assert apply_overrides(get_config("digits"), {key: text})[key] == value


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


def test_the_tasks_sizes_bring_their_count_and_its_settings():
    config = get_config("mnist")
    config.data.classes_per_task = (6, 1, 1, 1, 1)
    resolved = resolve(config)
    assert (resolved.data.num_tasks, resolved.train.steps_per_task) == (5, 500)
    config.train.steps_per_task = 0.5
    with pytest.raises(UserError, match="must be a whole number"):
        resolve(config)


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
    config = resolve(tiny(method=method, train__steps_per_task=2))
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
    assert bool(seen) == (method != "ncm")  # That one has no settings.
    assert seen <= settings_read(config).keys()


def test_a_config_file_may_hold_settings_for_several_methods(tmp_path):
    text = "import pgma_tf\ndef get_config():\n    c = pgma_tf.get_config('digits')\n"
    (tmp_path / "c.py").write_text(text + "    c.ewc.strength, c.loss.eq8 = 5, 2\n    return c")
    config = get_config(str(tmp_path / "c.py"))
    assert resolve(config).loss.eq8 == 2
    config.method = "ewc"
    assert resolve(config).ewc.strength == 5


@pytest.mark.parametrize("name", ["dbpedia", "thucnews", "mnist:patches"])
def test_an_experiments_extractor_can_be_replaced_though_it_sets_its_keys(name):
    config = resolve(apply_overrides(get_config(name), {"features.kind": "word_vectors"}))
    assert config.features.kind == "word_vectors" and not {"units", "patches"} & set(config)


@pytest.mark.parametrize("method", ["plus", "pgma"])
def test_the_keys_that_are_left_to_the_data_are_those_that_it_can_decide(method):
    shapes = [(width, is_pixels) for width in (1, 1000, 3000, 9999) for is_pixels in (False, True)]
    decided = {key for shape in shapes for key in presets.for_data(method, *shape, classes=0)[0]}
    assert decided == set(presets.left_to_data(method))
