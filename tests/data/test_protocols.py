"""The field's protocols, as docs/data.md lists them."""

import json

import numpy as np
import pytest
from helpers import blobs, build_method, commands, short_digits, tiny
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from pgma_tf import Learner, UserError, cli, experiment, get_config, storage
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.config.stored import portable
from pgma_tf.data.classes import positions_of
from pgma_tf.data.domains import rotated
from pgma_tf.data.tasks import make_tasks, task_classes
from pgma_tf.datasets import load_dataset
from pgma_tf.grid import compare
from pgma_tf.own import readers
from pgma_tf.runs.identity import changed_keys
from pgma_tf.training.length import task_length

ANIMALS = np.array(["ant", "bee", "cow", "dog", "elk", "fox"])


def configured(name, **data):
    return apply_overrides(get_config(name), {f"data.{key}": value for key, value in data.items()})


def tasks_of(name, seed=0, **data):
    settings = experiment.check(configured(name, **data)).data
    return make_tasks(load_dataset(settings), settings, seed)


def saved(path, tasks=None, **parts):
    arrays = {f"{k}_{part}": v for part in parts for k, v in zip("xy", parts[part], strict=True)}
    np.savez(path, **arrays, **(tasks or {}))
    return str(path)


def run(path, lean=True, **data):
    config = apply_overrides(configured("custom", path=str(path), **data), {"method": "ncm"})
    return experiment.run(config, f"{path}-run", lean)


def few_shot(shots):
    base, novel = blobs([0, 1, 2, 3]), blobs([4, 5], rows=shots)
    return np.concatenate([base[0], novel[0]]), np.concatenate([base[1], novel[1]])


def lengths(config):
    config = resolve(config)
    return [task_length(config, index, 1000) for index in range(config.data.num_tasks)]


def test_unequal_tasks_get_steps_by_their_classes():
    config = configured("cifar100", classes_per_task="50,10,10,10,10,10")
    assert lengths(config) == [1200, 240, 240, 240, 240, 240]
    assert task_length(resolve(config), 6, 1000) == 400  # A task that the model is taught later.
    config.train.steps_by_size = False
    assert lengths(config) == [400] * 6


def test_the_papers_slightly_unequal_tasks_stay_as_long_as_each_other():
    assert lengths(configured("dbpedia", num_tasks=3)) == [500] * 3
    assert lengths(configured("dbpedia", num_tasks=5)) == [400] * 5


@given(st.lists(st.integers(1, 9), min_size=1, max_size=6), st.integers(9, 500))
def test_unequal_tasks_take_as_many_steps_in_all(sizes, steps):
    found = lengths(tiny(data__classes_per_task=sizes, train__steps_per_task=steps))
    assert sum(found) == steps * len(sizes)
    assert_allclose(found, np.array(sizes) * sum(found) / sum(sizes), atol=1)


BY_EPOCHS = {"train__steps_per_task": None, "train__epochs": 2, "train__min_steps": 20}


@pytest.mark.parametrize(
    ("changes", "examples", "steps"),
    [
        ({}, 1600, 54 + 18 + 18),
        (BY_EPOCHS, 1600, 60 + 20 + 20),
        (BY_EPOCHS | {"data__shots": 5}, 980, 60 + 20 + 20),
        (BY_EPOCHS, 800, 30 + 20 + 20),
    ],
)
def test_joint_gets_the_steps_of_all_unequal_tasks(changes, examples, steps):
    config = tiny(method="joint", data__classes_per_task=(6, 2, 2), **changes)
    assert build_method(config, outputs=10).num_steps(0, examples) == steps


def test_a_run_trains_its_large_first_task_for_longer(tmp_path):
    config = short_digits(method="adam", data__classes_per_task="8,2", train__steps_per_task=10)
    assert experiment.run(config, tmp_path, lean=True)["curves"]["steps_per_task"] == [16, 4]


@pytest.mark.parametrize(("sizes", "changed"), [((), []), ((5, 5), []), ((8, 2), [True])])
def test_a_stored_config_without_the_new_keys_keeps_its_meaning(tmp_path, sizes, changed):
    config = resolve(configured("digits", classes_per_task=sizes))
    old = portable(config)
    del old["data"]["shots"], old["data"]["max_angle"], old["train"]["steps_by_size"]
    storage.write_json(tmp_path / "results.json", {"config": old})
    stored = storage.read_json(tmp_path / "results.json")["config"]
    assert lengths(stored) == [800, 800]
    assert [key == "train.steps_by_size" for key in changed_keys(stored, config)] == changed


def test_sessions_have_the_same_shots_for_every_seed_and_all_test_examples():
    whole = tasks_of("digits", classes_per_task="6,2,2")
    first, *sessions = tasks_of("digits", classes_per_task="6,2,2", shots=5)
    assert_array_equal(first.train.x, whole[0].train.x)
    for session, full in zip(sessions, whole[1:], strict=True):
        assert sorted(session.train.y) == sorted(session.classes * 5)
        assert {x.tobytes() for x in session.train.x} < {x.tobytes() for x in full.train.x}
        assert_array_equal(session.test.x, full.test.x)
    again = tasks_of("digits", 1, classes_per_task="6,2,2", shots=5)
    assert_array_equal(again[2].train.x, sessions[1].train.x)


def test_reports_tell_shots_and_other_classes_from_the_whole_data(tmp_path):
    def results(name, **changes):
        return experiment.run(short_digits(method="ncm", **changes), tmp_path / name, lean=True)

    whole = results("whole", data__class_order="0,1")
    shots = results("shots", data__class_order="0,1", data__shots=3)
    others = results("others", data__class_order="2,3")
    assert shots["data"]["examples"]["train"] == 125 + 3
    assert "These runs differ in their tasks." in compare.warnings({"a": [whole], "b": [shots]})
    assert "These runs differ in their data." in compare.warnings({"a": [whole], "b": [others]})


@pytest.mark.parametrize("shots", [5, 1])
@pytest.mark.parametrize("word", ["val", "validation"])
def test_every_shot_is_trained_on_and_the_validation_part_is_used(tmp_path, shots, word):
    train, validation = few_shot(shots), blobs(range(6), 10, seed=2)
    parts = {"train": train, word: validation, "test": blobs(range(6), 20, seed=1)}
    path = saved(tmp_path / "a.npz", **parts)
    sizes = run(path, classes_per_task="4,2")["data"]["examples"]
    assert sizes == {"train": 240 + 2 * shots, "validation": 60, "test": 120}
    session = tasks_of("custom", path=path, classes_per_task="4,2")[1]
    assert_array_equal(session.train.x, train[0][240:])
    assert_array_equal(session.validation.x, validation[0][40:])


@pytest.mark.parametrize("shots", [10, 1])
def test_shots_are_trained_on_without_a_validation_part_too(tmp_path, capsys, shots):
    path = saved(tmp_path / "a.npz", train=few_shot(shots), test=blobs(range(6), 20, seed=1))
    base, session = tasks_of("custom", path=path, classes_per_task="4,2")
    assert (len(base.train.y), len(base.validation.y), len(session.train.y)) == (216, 24, 2 * shots)
    assert_array_equal(session.validation.x, session.train.x)
    assert "flatters validation" in capsys.readouterr().err


def test_a_share_for_validation_takes_the_place_of_the_part(tmp_path):
    parts = {"train": blobs([0, 1]), "val": blobs([0, 1], 3, 2), "test": blobs([0, 1], 4, 1)}
    sizes = run(saved(tmp_path / "a.npz", **parts), validation=0.25)["data"]["examples"]
    assert sizes == {"train": 90, "validation": 30, "test": 8}


def test_a_validation_part_alone_is_for_testing(tmp_path):
    saved(path := tmp_path / "a.npz", train=blobs([0, 1]), val=blobs([0, 1], 3, 2))
    assert run(path)["data"]["examples"] == {"train": 108, "validation": 12, "test": 6}
    assert len(readers.read(path, readers.Request(split="test")).y) == 6


def test_a_validation_part_that_lacks_a_task_is_refused(tmp_path):
    parts = {"train": blobs([0, 1]), "val": blobs([0], 3), "test": blobs([0, 1], 4)}
    with pytest.raises(UserError, match=r"task '2' .* none to validate on"):
        run(saved(tmp_path / "a.npz", **parts))


def test_a_folders_validation_part_is_used(tmp_path):
    for level, part in enumerate(("train", "val", "test")):
        for name in ("a", "b"):
            (folder := tmp_path / part / name).mkdir(parents=True)
            Image.new("L", (4, 4), level).save(folder / "0.png")
    dataset = load_dataset(configured("custom", path=str(tmp_path)).data)
    splits = dataset.train, dataset.validation, dataset.test
    assert [split.x[:, 0, 0, 0].tolist() for split in splits] == [[0, 0], [1, 1], [2, 2]]


def test_test_rows_go_to_tasks_by_their_class(tmp_path):
    train, test = blobs(range(6)), blobs(range(6), 20, seed=1)
    path = saved(tmp_path / "a.npz", {"task_train": train[1] % 3}, train=train, test=test)
    for index, task in enumerate(tasks_of("custom", path=path, scenario="given")):
        assert_array_equal(task.test.x, test[0][test[1] % 3 == index])


def test_tasks_that_share_classes_are_scored_on_the_one_test_set(tmp_path):
    train = blobs([0, 1, 1, 2])
    parts = {"train": train, "val": blobs(range(3), 5, 2), "test": blobs(range(3), 20, 1)}
    path = saved(tmp_path / "a.npz", {"task_train": np.arange(240) // 120}, **parts)
    test = run(path)["test"]
    assert_allclose(test["accuracy_matrix"], [[2 / 3, 2 / 3], [1, 1]])
    assert test["average_incremental_accuracy"] == pytest.approx(5 / 6)
    first, _ = tasks_of("custom", path=path, scenario="given")
    assert set(first.validation.y) == {0, 1}  # A method may tune on these.


def test_some_classes_by_name_make_a_model_of_those_alone(tmp_path):
    x, y = (part[:-29] for part in blobs(range(6), 30))  # One "elk" is too few, but is not used.
    names = ANIMALS[[0, 1, 2, 3, 5, 4]][y]
    np.savez(path := tmp_path / "a.npz", x=x, y=names)
    results = run(path, lean=False, class_order="fox,ant,cow,bee")
    named = [[results["class_names"][k] for k in task] for task in results["tasks"]]
    assert named == [["fox", "ant"], ["cow", "bee"]] and results["data"]["examples"]["test"] == 24
    used = np.isin(names, named)
    model = Learner.load(f"{path}-run/model")
    assert_array_equal(model.predict(x[used]), names[used])
    assert model.predict_proba(x).shape[1] == 4
    assert run(path, class_order="fox,ant,cow,bee") == results


def test_some_digits_keep_their_labels():
    settings = resolve(configured("digits", class_order="7,2,9,1")).data
    dataset, whole = load_dataset(settings), load_dataset(get_config("digits").data)
    first, _ = make_tasks(dataset, settings)
    assert [dataset.labels[position] for position in first.classes] == [7, 2]
    assert_array_equal(first.test.x, whole.test.x[np.isin(whole.test.y, (7, 2))])


def test_the_papers_classes_are_checked_by_name_before_any_download():
    settings = experiment.check(configured("cifar10", class_order="ship,cat,9,dog")).data
    assert task_classes(10, settings) == [(8, 3), (9, 5)]
    with pytest.raises(UserError, match="Did you mean 'ship'"):
        experiment.check(configured("cifar10", class_order="shp,cat"))


@pytest.mark.parametrize(
    ("text", "names", "positions"),
    [
        ("2,1", ["1", "2", "3"], (1, 0)),
        ("2,1,0", ["1", "2", "3"], (2, 1, 0)),
        ("1,-1", ["-1", "1"], (1, 0)),
        ("True,007,1.50,none", ["007", "1.50", "True", "none"], (2, 0, 1, 3)),
        ("['a, b', 'c']", ["c", "d", "a, b"], (2, 0)),
    ],
)
def test_classes_are_found_as_they_are_spelt(text, names, positions):
    order = resolve(configured("custom", class_order=text)).data.class_order
    assert positions_of(order, names) == positions


def test_rotated_tasks_turn_every_split_by_their_angle():
    tasks = tasks_of("digits", scenario="rotated", num_tasks=4, max_angle=360)
    for turns, task in enumerate(tasks):
        assert task.classes == tuple(range(10))
        for split in ("train", "validation", "test"):
            upright, turned = getattr(tasks[0], split), getattr(task, split)
            assert_array_equal(turned.x, np.rot90(upright.x, turns, axes=(1, 2)))
            assert_array_equal(turned.y, upright.y)


def test_a_rotation_is_bilinear_in_every_layout():
    data = resolve(configured("digits", scenario="rotated", num_tasks=4)).data
    dot = np.zeros((1, 5, 5), np.float16)
    dot[0, 2, 3] = (
        1  # At 45 degrees, the pixel above it reads from a root of 2 right of the centre.
    )
    turned = rotated(dot, 1, data)
    assert turned[0, 1, 3] == pytest.approx(2 - 2**0.5, abs=1e-3) and turned[0, 3, 3] == 0
    for channels in (1, 3):
        coloured = rotated(np.stack([dot] * 3, channels), 1, data)
        assert_array_equal(coloured, np.stack([turned] * 3, channels))
    with pytest.raises(UserError, match="needs images"):
        rotated(dot.reshape(1, 25), 0, data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ({"scenario": "rotated", "shots": 5}, "Each rotated task has all classes"),
        ({"max_angle": 90}, "goes with config.data.scenario=rotated"),
        ({"shots": 5, "num_tasks": 1}, "there are none"),
        ({"shots": 500}, "the class '5' has only 127"),
        ({"class_order": "1,2,3", "classes_per_task": "2,2"}, "class_order has 3 classes"),
    ],
)
def test_a_protocol_that_cannot_be_is_refused(data, message):
    with pytest.raises(UserError, match=message):
        tasks_of("digits", **data)


def test_the_manuals_commands_run_on_small_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    whole_run = experiment.run
    monkeypatch.setattr(experiment, "run", lambda *given, **_: whole_run(*given[:2], lean=True))
    parts = {"train": blobs(range(4)), "test": blobs(range(4), 5, 1)}
    saved("parts.npz", **parts, val=blobs(range(4), 5, 2))
    saved("sessions.npz", {"task_train": np.arange(240) % 3}, **parts)
    counts = []
    for experiment_flag, *flags in commands("docs/data.md"):
        if "custom" not in experiment_flag:
            experiment_flag = "--config=digits"
        flags = [flag.replace("ship,cat,truck,dog", "8,3,9,5") for flag in flags]
        method = "adam" if "--config.train.epochs=1" in flags else "ncm"
        workdir = tmp_path / f"run{len(counts)}"
        flags += [f"--config.method={method}", f"--workdir={workdir}"]
        assert cli.main([experiment_flag, *flags]) == 0
        counts.append(len(json.loads((workdir / "results.json").read_text())["tasks"]))
    assert counts == [6, 3, 5, 5, 2, 2, 3]
