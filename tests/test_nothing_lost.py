"""No save replaces another model, and no copy or reload changes one."""

import copy
import errno
import pickle
import shutil
from pathlib import Path

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import blobs, tiny
from numpy.testing import assert_allclose, assert_array_equal

from pgma_tf import Learner, UserError, cli, get_config, storage
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.config.resolving import undecided
from pgma_tf.methods.baselines.ncm import NearestClassMean
from pgma_tf.own import readers

X, Y = blobs([0, 1])


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def taught(classes=(0, 1), **options):
    return Learner(tiny(method="ncm"), **options).learn(*blobs(list(classes)))


def stored_classes(folder="m"):
    return Learner.load(folder).classes_.tolist()


def test_a_save_replaces_no_model_that_the_learner_has_not_seen():
    taught().save("m")
    other = taught([2, 3])
    other.save("elsewhere")
    with pytest.raises(UserError, match=r"holds another model.*overwrite=True"):
        other.save("m")
    assert stored_classes() == [0, 1]
    other.save("m", overwrite=True)
    other.learn(*blobs([4])).save("m")
    other.save("elsewhere")
    assert stored_classes() == stored_classes("elsewhere") == [2, 3, 4]


def test_a_renamed_folder_is_replaced_only_as_the_learner_last_saw_it():
    taught().save("old")
    first, second = Learner.load("old"), Learner.load("old")
    Path("old").rename("m")
    twin = copy.copy(first)
    first.learn(*blobs([2])).save("m")
    for late in (second, twin):
        with pytest.raises(UserError, match="has changed since this learner"):
            late.save("m")
    assert stored_classes() == [0, 1, 2]


@keras.saving.register_keras_serializable("tests")
class MadeInBuild(keras.Model):
    def build(self, shape):
        self.dense = keras.layers.Dense(4)

    def call(self, x):
        return self.dense(x)


@keras.saving.register_keras_serializable("tests")
class Forgetful(keras.Model):
    """Its config lacks `power`, which has no weight to show for it."""

    power = 1

    def call(self, x):
        return x**self.power


def called(network, **attributes):
    vars(network).update(attributes)
    network(X)
    return network


@pytest.mark.filterwarnings("ignore:.*built")
@pytest.mark.parametrize(
    "make",
    [
        lambda: called(MadeInBuild()),
        lambda: called(Forgetful(), power=2),
        lambda: keras.Sequential([keras.layers.Dense(4)]),
    ],
)
def test_a_backbone_whose_copy_differs_is_refused(make):
    learner = Learner(tiny(method="ncm"), backbone=make())
    with pytest.raises(UserError, match="other outputs once it has been saved and loaded"):
        learner.learn(X, Y)
    assert learner.model.features is None


def test_a_keras_file_that_loses_its_weights_is_refused():
    called(MadeInBuild()).save("net.keras")
    with pytest.raises(UserError, match="other outputs once it has been saved and loaded"):
        Learner(tiny(method="ncm", features__model="net.keras")).learn(X, Y)


def test_checking_a_backbone_leaves_it_as_its_owner_has_trained_it():
    layers = [keras.Input((6,)), keras.layers.Dense(4), keras.layers.Dropout(0.5)]
    network = keras.Sequential(layers)
    learner = Learner(tiny(method="ncm"), backbone=network)
    trained = [weight + 1 for weight in network.get_weights()]
    network.set_weights(trained)
    learner.learn(X, Y).save("m")
    assert_array_equal(network.get_weights()[0], trained[0])
    assert_allclose(Learner.load("m").extract(X), learner.extract(X))


@pytest.mark.parametrize("command", ["predict", "evaluate"])
def test_a_learn_during_a_command_changes_none_of_its_labels(command, monkeypatch):
    taught([1, 2]).save("m")
    x, y = blobs([1, 2])
    np.savez("new.npz", x=x, y=y)
    read_blocks = readers.read_blocks

    def learn_meanwhile(*arguments):
        Learner.load("m").learn(*blobs([0])).save("m")
        return read_blocks(*arguments)

    monkeypatch.setattr(readers, "read_blocks", learn_meanwhile)
    assert cli.main([command, "--model=m", "--data=new.npz", "--output=out.csv"]) == 0
    if command == "predict":
        assert_array_equal(pd.read_csv("out.csv").prediction, y)
    else:
        assert pd.read_csv("out.csv")["recall (%)"].dropna().eq(100).all()


class Roomy(NearestClassMean):
    grows_ahead = 4.0


def test_a_model_loads_however_far_its_method_grows_ahead():
    learner = Learner(tiny(method=f"{__name__}:Roomy")).learn(X, Y).learn(*blobs([2]))
    learner.save("m")
    assert learner.method.outputs == 16
    assert_array_equal(Learner.load("m", allow=__name__).predict(X), Y)


@pytest.mark.parametrize("key", ["path", "dir", "sheet", "label_column", "task_column"])
def test_auto_can_be_a_name(key):
    config = resolve(apply_overrides(get_config("custom"), {f"data.{key}": "auto"}))
    assert config.data[key] == "auto" and f"data.{key}" not in undecided(config)


def test_an_experiment_reads_the_sheet_and_the_column_named_auto():
    frame = pd.DataFrame(X).add_prefix("f").assign(auto=Y)
    with pd.ExcelWriter("a.xlsx") as book:
        frame.assign(auto=Y + 7).to_excel(book, sheet_name="manual", index=False)
        frame.to_excel(book, sheet_name="auto", index=False)
    flags = ["--config.data.path=a.xlsx", "--sheet=auto", "--label_column=auto", "--workdir=w"]
    assert cli.main(["--config=custom", "--config.method=ncm", *flags]) == 0
    assert stored_classes("w/model") == [0, 1]
    config = apply_overrides(get_config("custom"), {"data.ignore": "auto"})
    assert resolve(config).data.ignore == ("auto",)


def held_open(monkeypatch, method, suffix):
    """Fails as Windows does for a file that a reader has open."""
    original = getattr(Path, method)

    def refuse(path, *targets, **options):
        if Path(*targets[:1] or [path]).suffix == suffix:
            raise PermissionError(errno.EACCES, "Access is denied")
        return original(path, *targets, **options)

    monkeypatch.setattr(Path, method, refuse)


def test_a_file_that_is_open_elsewhere_is_not_called_a_full_disk(monkeypatch):
    (learner := taught()).save("m")
    held_open(monkeypatch, "replace", ".json")
    with pytest.raises(UserError, match=r"model.json: Access is denied. Close any program"):
        learner.learn(*blobs([2])).save("m")
    assert stored_classes() == [0, 1]


def test_old_weights_that_are_open_elsewhere_fail_no_save(monkeypatch, capsys):
    (learner := taught()).save("m")
    with monkeypatch.context() as patch:
        held_open(patch, "unlink", ".npz")
        learner.learn(*blobs([2])).save("m")
        assert "Close any program" in capsys.readouterr().err and stored_classes() == [0, 1, 2]
        with pytest.raises(UserError, match=r"Cannot remove.*Close any program"):
            storage.remove_bundle(shutil.copytree(Path("m"), Path("copy")) / "model.json")
    learner.save("m")
    assert len(list(Path("m").glob("*.npz"))) == 1


def test_a_full_disk_is_still_named():
    error = storage.failed("write", "a", OSError(errno.ENOSPC, "No space left on device"))
    assert "Free some space" in str(error)


def test_a_learner_with_a_backbone_can_be_copied_before_its_first_task():
    network = keras.Sequential([keras.Input((6,)), keras.layers.Dense(4)])
    learner = Learner(tiny(method="ncm"), backbone=network)
    copies = copy.deepcopy(learner), pickle.loads(pickle.dumps(learner))
    expected = learner.learn(X, Y).extract(X)
    for each in copies:
        assert_allclose(each.learn(X, Y).extract(X), expected)
