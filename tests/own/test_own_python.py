"""Users' data from Python, the defaults that follow it, and the custom experiment."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
import tensorflow_datasets as tfds
from helpers import blobs, tiny
from numpy.testing import assert_allclose, assert_array_equal

from pgma_tf import Learner, UserError, cli, experiment, get_config
from pgma_tf.config import apply_overrides, presets, resolve
from pgma_tf.datasets import load_dataset
from pgma_tf.features import choose
from pgma_tf.features.pretrained import hub
from pgma_tf.own import frames
from pgma_tf.training.length import task_length

X, Y = blobs([0, 1, 2])
FRAME = pd.DataFrame(X, columns=list("abcdef")).assign(kind=np.array(["007", "b", "c"])[Y])
RNG = np.random.default_rng(0)


def custom(**changes):
    settings = {key.replace("__", "."): value for key, value in changes.items()}
    return apply_overrides(get_config("custom"), settings)


def test_a_frames_columns_are_matched_by_name(tmp_path):
    Learner(tiny(method="lda")).learn(FRAME, "kind").save(tmp_path)
    learner = Learner.load(tmp_path)
    assert_array_equal(learner.predict(FRAME.iloc[:, ::-1].rename(columns=str.upper)), FRAME.kind)
    assert_array_equal(learner.predict(X), FRAME.kind)
    with pytest.raises(UserError, match="no column 'c'"):
        learner.predict(FRAME.drop(columns="c"))
    assert learner.predict(FRAME.assign(b=FRAME.b.mask(FRAME.index == 4)))[4] == "007"
    assert (
        Learner(tiny(method="lda")).learn(FRAME, FRAME.kind).model.columns == learner.model.columns
    )


def test_a_frame_follows_the_rules_for_a_csv_file(capsys):
    for frame in (
        FRAME,
        FRAME.assign(kind=Y),
        FRAME.assign(kind=Y)[:60].rename(columns={"kind": "y"}),
    ):
        with pytest.raises(UserError, match=f"'{frame.columns[-1]}' repeats the labels"):
            Learner().learn(frame, frame.iloc[:, -1].to_numpy())
    with pytest.raises(UserError, match=r"'day' holds dates.*drop\(columns='day'\)"):
        Learner().learn(FRAME.assign(day=pd.Timestamp("2026-01-31")), "kind")
    frame = FRAME.reset_index().assign(ID=Y, size=pd.Categorical(Y * 5), wet=Y == 1)
    task = frames.task_of(Learner().model, frame, "kind")
    x, columns = task.x, task.columns
    assert (
        columns.names == (*"abcdef", "size", "wet") and "'index', 'ID'" in capsys.readouterr().err
    )
    assert columns.categories == ((6, ("0", "10", "5")),)
    assert_array_equal(x[:, 6:], np.transpose([np.array([0, 2, 1])[Y], Y == 1]))
    for name in ("text", "title"):
        texts = pd.DataFrame({name: ["1984"]})
        assert frames.task_of(Learner().model, texts, [0], learns=False).x.tolist() == ["1984"]


def test_whole_floats_and_booleans_are_int_labels():
    learner = Learner(tiny(method="lda")).learn(X[:120], Y[:120] == 1).learn(X, Y * 1.0)
    assert learner.classes_.tolist() == [0, 1, 2] and learner.classes_.dtype.kind == "i"


def test_float_images_are_images_and_another_scale_is_named(capsys):
    images = RNG.integers(0, 256, (20, 8, 8, 1), np.uint8)
    learners = Learner(), Learner(), Learner()
    for learner, x in zip(learners, (images, images.astype(np.float32), images / 255), strict=True):
        learner.fit_features(x, np.arange(20) % 2)
    assert learners[0].config == learners[1].config
    assert_array_equal(learners[0].extract(images), learners[1].extract(images))
    with pytest.raises(UserError, match="run from 0 to 255, but this model takes them from 0 to 1"):
        learners[2].extract(images)
    numbers = Learner(custom(features__kind="table"))
    numbers.fit_features(images / 255, np.arange(20) % 2)
    with pytest.raises(UserError, match=r"are uint8 and reach about 250, but .* float64"):
        numbers.extract(images)
    numbers.extract(images * 1.0)
    assert "must have the same scaling" in capsys.readouterr().err


def test_a_tables_features_by_hand():
    n = 1 + np.sqrt(1.5) * np.array([-1, 0, 1, np.nan])  # Its mean and its deviation are 1.
    first = pd.DataFrame({"n": n, "same": 5, "c": list("abba"), "label": [0, 1, 0, 1]})
    learner = Learner(custom(method="lda")).learn(pd.concat([first] * 5))
    later = pd.DataFrame({"n": [4, None], "same": [10, 5], "c": ["new", "b"], "label": 2})
    x = frames.inputs_of(learner.learn(pd.concat([later] * 5)).model, later)
    expected = np.zeros((2, 16))
    expected[0, 2:6] = 0.1 / 1.01, 0.01 / 1.0001, 1e-3, 1e-4  # What "same" has for small changes.
    expected[0, [0, 1, 8]] = np.arcsinh(1), np.arcsinh(np.arcsinh(1)), 0.5
    expected[1, 7] = 0.5
    assert_allclose(learner.model.features.extractor.transform(x), expected, atol=1e-6)


def test_a_flag_with_a_missing_cell_is_learned_beside_categories():
    rows = np.arange(200)
    frame = pd.DataFrame({"wet": rows % 2.0, "place": [f"p{row // 20}" for row in rows]})
    frame.loc[0, "wet"] = np.nan
    learner = Learner().learn(frame.assign(label=rows % 2))
    assert np.mean(learner.predict(frame) == rows % 2) > 0.95


def test_the_export_takes_a_tables_raw_columns(tmp_path):
    frame = FRAME.assign(**{"Eye colour": np.array(["red", "green", None])[Y]})
    frame.loc[::7, "a"] = np.nan
    learner = Learner(custom(method="lda")).learn(frame[:60], "kind").learn(frame[60:])
    learner.export(tmp_path)
    frame.loc[3, "Eye colour"] = "never seen"
    x = {name: frame[name].to_numpy("float32") for name in "abcdef"}
    out = tf.saved_model.load(str(tmp_path))(
        x | {"Eye colour": tf.constant(frame["Eye colour"].fillna("").tolist())}
    )
    assert_allclose(out["probabilities"], learner.predict_proba(frame), atol=1e-4)


@pytest.mark.parametrize("batch", [None, 7])
def test_tf_data(batch):
    pairs = tf.data.Dataset.from_tensor_slices((X, FRAME.kind.tolist()))
    pairs = pairs.batch(batch) if batch else pairs
    learner = Learner(tiny(method="lda")).learn(pairs)
    assert_array_equal(learner.predict(pairs), FRAME.kind)
    assert_array_equal(learner.predict(pairs.map(lambda x, _: x)), FRAME.kind)
    with pytest.raises(UserError, match="never ends"):
        learner.learn(pairs.repeat())


@pytest.mark.parametrize(("method", "squash"), [("plus", np.arcsinh), ("mixture", np.positive)])
def test_columns_in_any_unit_give_the_same_features(method, squash):
    features = []
    for units in (1, np.array([1e-20, 1e-3, 1, 10, 1e6, 1e25])):
        learner = Learner(custom(method=method))
        learner.fit_features(X * units, Y)
        features.append(learner.extract(X * units))
    assert_allclose(*features, atol=1e-4)
    squashed = squash((X - X.mean(0)) / X.std(0) / 3)
    squashed -= squashed.mean(0)
    assert_allclose(features[0], squashed / squashed.std(), atol=1e-4)


@pytest.mark.parametrize(
    ("x", "key", "value"),
    [
        (RNG.random((9, 100)), "kind", "table"),
        (np.zeros((2, 28, 28), np.uint8), "model", None),
        (np.zeros((2, 32, 32, 3), np.uint8), "model", presets.IMAGE_MODEL),
        (np.array(["plain words"], object), "model", presets.MULTILINGUAL_MODEL),
        (np.array(["中文"], object), "model", presets.MULTILINGUAL_MODEL),
    ],
)
def test_features_follow_the_kind_of_data(monkeypatch, x, key, value):
    monkeypatch.setattr(hub, "has_extra", lambda: True)
    assert choose.with_features_for(resolve(custom()), x).features[key] == value


def test_large_images_shrink_without_the_extra(monkeypatch):
    monkeypatch.setattr(hub, "has_extra", lambda: False)
    learner, x = Learner(), RNG.integers(0, 256, (2, 128, 64, 3), np.uint8)
    learner.fit_features(x, [0, 1])
    means = x.reshape(2, 32, 4, 16, 4, 3).mean(axis=(2, 4)).reshape(2, -1)
    assert_allclose(learner.extract(x), means / 255, atol=1e-6)


def test_a_setting_of_the_users_does_not_follow_the_data():
    config = get_config("custom:plus")
    config.wae.latent_size = 32
    learners = Learner(config), Learner("custom:plus")
    for learner in learners:
        learner.fit_features(X, Y)
    assert [learner.config.wae.latent_size for learner in learners] == [32, 6]


def test_the_length_follows_the_rows():
    config = resolve(custom(method="pgma"))
    assert [task_length(config, 0, rows) for rows in (100, 64_000, 10**6)] == [500, 2500, 10000]


@pytest.mark.parametrize("kind", ["pixels", "numbers", "cnn", "words", "characters"])
def test_each_extractor_exports(tmp_path, kind):
    x = RNG.integers(0, 256, (4, 8, 8, 3), np.uint8)
    if kind in ("words", "characters"):
        (tmp_path / "v.txt").write_text("é 1 0\nb 0 1\ncafé 3 1\n中 2 2\n, 9 9\n", "utf-8")
        settings = {"features__vectors": str(tmp_path / "v.txt"), "features__tokens": kind}
        x = np.array(["CAFÉ, b", "b\u3000中 é", "zzz", "É-b!"], object)
    else:
        settings = {"features__kind": kind, "features__max_side": 4}
        settings |= {"features__steps": 1, "features__filters": (3,)}
    learner = Learner(tiny(method="lda", lda__shrinkage=1.0, **settings)).learn(x, [9, 3, 9, -1])
    learner.export(tmp_path / "out")
    served = tf.saved_model.load(str(tmp_path / "out")).signatures["serving_default"]
    out = served(x=tf.constant(x, {"numbers": tf.float64}.get(kind, served.inputs[0].dtype)))
    assert_array_equal(out["prediction"], learner.predict(x))
    assert_allclose(out["probabilities"], learner.predict_proba(x), atol=1e-4)


def test_the_custom_experiment_keeps_labels_and_columns(tmp_path):
    FRAME.replace({"b": "$x^$"}).to_csv(tmp_path / "a.csv", index=False)
    settings = {"data__label_column": "kind", "method": "plus"}
    settings |= {"train__steps_per_task": 40, "replay__bank_size": 500}
    results = experiment.run(custom(data__path=str(tmp_path / "a.csv"), **settings), tmp_path / "w")
    assert results["class_names"] == ["$x^$", "007", "c"]
    assert results["data"]["examples"] == {"train": 129, "validation": 15, "test": 36}
    assert results["test"]["average_accuracy"] > 0.9
    assert Learner.load(tmp_path / "w/model").predict(FRAME.iloc[:1, ::-1]).tolist() == ["007"]

    moved = str((tmp_path / "a.csv").rename(tmp_path / "b.csv"))
    assert experiment.run(custom(data__path=moved, **settings), tmp_path / "w") == results
    with pytest.raises(UserError, match=r"wae.latent_size: 6 there, 5 now"):
        experiment.run(custom(data__path=moved, wae__latent_size=5, **settings), tmp_path / "w")
    FRAME[1:].to_csv(moved, index=False)
    with pytest.raises(UserError, match="another copy of the data"):
        experiment.run(custom(data__path=moved, **settings), tmp_path / "w")
    assert "NaN" not in json.dumps(results)


def test_an_npz_files_test_part_stays_whole(tmp_path):
    path = tmp_path / "my.npz"
    np.savez(path, x_train=X, y_train=Y * 5, x_test=X[::10], y_test=Y[::10] * 5)
    dataset = load_dataset(custom(data__path=str(path)).data)
    assert_array_equal(dataset.test.x, X[::10])
    assert (dataset.labels, len(dataset.train.y), len(dataset.validation.y)) == (
        (0, 5, 10),
        162,
        18,
    )
    np.savez(path, x_train=X, y_train=Y, x_test=X[:9], y_test=Y[:9])
    with pytest.raises(UserError, match="The class 1 has 0 example"):
        load_dataset(custom(data__path=str(path)).data)


def test_a_tfds_set(tmp_path, monkeypatch):
    class ToySizes(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self):
            label = tfds.features.ClassLabel(num_classes=2)
            features = tfds.features.FeaturesDict({"x": tfds.features.Image(), "y": label})
            return tfds.core.DatasetInfo(
                builder=self, features=features, supervised_keys=("x", "y")
            )

        def _split_generators(self, dl_manager):
            return {"train": self._generate_examples()}

        def _generate_examples(self):
            for i in range(20):
                yield i, {"x": np.full((5 + i, 9, 3), i % 2, np.uint8), "y": i % 2}

    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    dataset = load_dataset(custom(data__tfds="toy_sizes").data)
    assert dataset.train.x.shape == (14, 128, 128, 3)
    assert_array_equal(dataset.train.x[:, 0, 0, 0], dataset.train.y)
    for name, message in [("fashion_mnist", "Cannot reach"), ("fashion_mnis", "Did you mean")]:
        with pytest.raises(UserError, match=message):
            load_dataset(custom(data__tfds=name).data)


def test_the_custom_experiment_takes_the_tables_flags_and_its_labels_as_an_order(tmp_path):
    FRAME.assign(kind=Y + 1).to_csv(tmp_path / "a.csv", index=False)
    flags = ["--config=custom", f"--config.data.path={tmp_path / 'a.csv'}", "--label_column=kind"]
    flags += ["--config.data.class_order=3,1,2", "--config.method=lda", f"--workdir={tmp_path}/w"]
    assert cli.main([*flags, "--config.train.distribute=none"]) == 0
    assert json.loads((tmp_path / "w/results.json").read_text())["tasks"] == [[2, 0], [1]]


def test_too_narrow_an_array_is_refused_by_a_model_with_an_empty_column():
    x, y = blobs([0, 1])
    frame = pd.DataFrame(x).add_prefix("x").assign(x5=np.nan)
    learner = Learner(tiny(method="lda", features__kind="table")).learn(frame, y)
    with pytest.raises(UserError, match="shape"):
        learner.learn(x[:, :3], y + 2)
