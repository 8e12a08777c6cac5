"""Pretrained extractors, against the outputs of their publishers' libraries."""

import itertools
import json
import shutil
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import blobs, python_blocks, tiny
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from pgma_tf import Learner, UserError, get_config, runtime
from pgma_tf.features import cache
from pgma_tf.features.pretrained import hub

IMAGES = np.random.RandomState(0).randint(0, 256, (2, 70, 70, 3)).astype(np.uint8)
TEXTS = np.array(
    ["A café in Zürich, opened in 1911.", "中国队赢得了比赛", "", "word " * 400], object
)
RESNET, ENGLISH = "timm/resnet18.a1_in1k", "sentence-transformers/all-MiniLM-L6-v2"

# Each example's first three features and its norm, from timm 1.0.32, transformers 5.27.1 and
# sentence-transformers 6.3.0 on PyTorch 2.14.1.
REFERENCE = {
    RESNET: [[0, 0, 0.1665, 4.7231], [0, 0, 0.0872, 4.4741]],
    "timm/resnet50.a1_in1k": [[0.0631, 0, 0, 5.4388], [0.0358, 0, 0, 5.3863]],
    "facebook/dinov2-small": [[2.2281, 0.4277, 3.6463, 39.8989], [1.6861, 0.6629, 3.5007, 40.3132]],
    ENGLISH: [
        [0.0059, 0.0572, -0.0242, 1],
        [0.0237, 0.1011, 0.06, 1],
        [-0.1188, 0.0483, -0.0025, 1],
        [-0.0081, -0.0956, -0.0387, 1],
    ],
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": [
        [-0.1139, -0.0474, 0.0373, 5.4696],
        [0.0055, 0.1862, -0.2316, 4.8479],
        [0.2269, 0.0818, 0.0235, 4.0728],
        [-0.0182, -0.0975, 0.3796, 6.849],
    ],
}


def taught(name, x, **changes):
    config = tiny(method="lda", features__model=str(name), features__image_size=70, **changes)
    config.lda.shrinkage = 1.0
    return Learner(config).learn(x, np.arange(len(x)) % 2)


@pytest.mark.parametrize("name", REFERENCE)
def test_outputs_match_the_reference(pretrained, name):
    pretrained(name)
    x = TEXTS if name.startswith("sentence") else IMAGES
    transform = taught(name, x).model.features.extractor.transform
    if name.startswith("sentence"):  # Their library stops at one window's length.
        x = np.array([*x[:3], "word " * (254 if name == ENGLISH else 126)], object)
    rows = transform(x)
    theirs = rows**2 if "resnet" in name else rows  # We take the roots of a ResNet's features.
    brief = np.c_[theirs[:, :3], np.linalg.norm(theirs, axis=1)]
    assert_allclose(brief, REFERENCE[name], atol=3e-4)
    assert_allclose(transform(x[1:2]), rows[1:2], atol=1e-4)


def test_the_vit_matches_timm_and_resizes_as_pillow_does(pretrained):
    config = get_config("cifar100:vit")
    config.features.precision = "float32"
    pretrained("timm/vit_base_patch16_224.augreg_in21k")
    small = IMAGES[:, :32, :32]
    learner = Learner(config)
    learner.fit_features(small, [0, 1])
    extractor = learner.model.features.extractor

    large = np.random.RandomState(0).randint(0, 256, (2, 224, 224, 3))
    rows = extractor.network(np.float32(large / 255)).numpy()
    from_timm = [[-0.7202, -3.5318, 0.2031, 67.8443], [-0.9151, -2.6579, 0.5037, 67.285]]
    assert_allclose(np.c_[rows[:, :3], np.linalg.norm(rows, axis=1)], from_timm, atol=3e-4)

    by_pillow = np.stack([Image.fromarray(x).resize((224, 224), Image.BICUBIC) for x in small])
    expected = extractor.network(np.float32(by_pillow / 255))
    assert_allclose(extractor.transform(small), expected, atol=0.02)


def test_bfloat16_moves_features_little_and_is_exported_in_float32(pretrained):
    name = "facebook/dinov2-small"
    pretrained(name)
    exact, fastest, rounded = (
        taught(name, IMAGES, features__precision=precision).model.features.extractor
        for precision in ("float32", "fastest", "bfloat16")
    )
    rows = exact.transform(IMAGES)

    def moved(extractor):
        return np.linalg.norm(extractor.transform(IMAGES) - rows) / np.linalg.norm(rows)

    # The presets ask for `fastest`. It never emulates bfloat16, which rounds more often.
    assert moved(fastest) < 0.05
    assert moved(fastest) == (moved(rounded) if runtime.has_fast_bfloat16() else 0)
    assert 0 < moved(rounded) < 0.1
    assert_allclose(rounded.graph().function(np.float32(IMAGES)), rows, atol=1e-3)


@pytest.mark.parametrize("library", ["timm", "transformers"])
def test_an_image_models_own_mean_and_deviation_are_used(pretrained, tmp_path, library):
    folder = shutil.copytree(pretrained(RESNET), tmp_path / "resnet")
    settings = json.loads((folder / "config.json").read_text())
    mean, deviation = [0.5, 0.4, 0.3], [0.5, 0.25, 1.0]
    settings["pretrained_cfg"] = {"mean": mean, "std": deviation} if library == "timm" else {}
    (folder / "config.json").write_text(json.dumps(settings))
    if library == "transformers":
        processor = {"image_mean": mean, "image_std": deviation}
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
    extractor = taught(folder, IMAGES).model.features.extractor
    expected = extractor.network(np.float32((IMAGES / 255 - mean) / deviation))
    assert_allclose(extractor.transform(IMAGES), expected, atol=1e-4)


def test_a_model_from_a_folder_travels_inside_the_saved_one(pretrained, tmp_path):
    folder = shutil.copytree(pretrained(RESNET), tmp_path / "resnet")
    grey = IMAGES[:, :32, :32, 0]
    learner = taught(folder, grey)
    learner.save(tmp_path / "model")
    shutil.rmtree(folder)
    loaded = Learner.load(tmp_path / "model")
    assert_array_equal(loaded.extract(grey), learner.extract(grey))
    loaded.export(tmp_path / "out")
    assert tf.saved_model.load(str(tmp_path / "out"))(grey)["prediction"].numpy().tolist() == [0, 1]


def test_a_sentence_model_exports_with_its_tokenizer(pretrained, tmp_path, monkeypatch):
    pretrained(ENGLISH)
    learner = taught(ENGLISH, TEXTS)
    monkeypatch.chdir(tmp_path)
    learner.export("birds_savedmodel")
    names = {"tf": tf, "texts": TEXTS}
    calling, tokenizing = python_blocks("docs/own-data.md")
    exec(tokenizing + calling, names)
    out = names["out"]
    assert_allclose(out["probabilities"], learner.predict_proba(TEXTS), atol=1e-4)


def test_the_wrong_model_is_refused(pretrained, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="not a model for texts"):
        taught(pretrained(RESNET), TEXTS)
    with pytest.raises(UserError, match=r"config.json is missing"):
        taught(tmp_path, IMAGES)
    with pytest.raises(UserError, match="is not a folder"):
        taught(tmp_path / "not/there", IMAGES)
    monkeypatch.setattr(hub, "has_extra", lambda: False)
    with pytest.raises(UserError, match=r"\[pretrained\]"):
        taught(RESNET, IMAGES)


def test_a_keras_model_of_ones_own(tmp_path):
    x, _ = blobs([0, 1])
    layers = [keras.Input((6,)), keras.layers.Dense(4), keras.layers.Dropout(0.5)]
    model = keras.Sequential(layers)
    model.save(tmp_path / "mine.keras")
    with pytest.raises(UserError, match=r"examples of shape \(5,\)"):
        taught(tmp_path / "mine.keras", x[:, :5])
    taught(tmp_path / "mine.keras", x).save(tmp_path / "model")
    (tmp_path / "mine.keras").unlink()
    learner = Learner.load(tmp_path / "model")
    kernel, bias = model.get_weights()
    assert_allclose(learner.model.features.extractor.transform(x), x @ kernel + bias, atol=1e-5)
    learner.export(tmp_path / "out")
    assert_array_equal(
        tf.saved_model.load(str(tmp_path / "out"))(x)["prediction"], learner.predict(x)
    )


def test_extraction_resumes_and_serves_any_other_split(tmp_path):
    x, computed = np.arange(70.0).reshape(35, 2), []

    def transform(block):
        computed.append(len(block))
        if len(computed) == 3:
            raise KeyboardInterrupt
        return 2 * block

    double = SimpleNamespace(transform=transform, block=10)
    with pytest.raises(KeyboardInterrupt):
        cache.extract(x, double, tmp_path)
    assert_array_equal(cache.extract(x, double, tmp_path), 2 * x)
    assert_array_equal(cache.extract(x[[34, 0, 17, 0]], double, tmp_path), 2 * x[[34, 0, 17, 0]])
    assert computed == [10, 10, 10, 10, 5]
    next(tmp_path.iterdir()).write_text("damaged")
    assert_array_equal(cache.extract(x, double, tmp_path), 2 * x)


def test_a_long_extraction_says_how_long_it_will_take(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(
        cache, "time", SimpleNamespace(perf_counter=itertools.count(0, 60).__next__)
    )
    cache.fill(np.arange(50.0)[:, None], SimpleNamespace(transform=abs, block=10), tmp_path)
    assert "30 more examples will take about 3.0 min" in capsys.readouterr().err


def test_a_folder_from_a_later_sentence_transformers_with_bfloat16_weights(pretrained, tmp_path):
    folder = shutil.copytree(pretrained(ENGLISH), tmp_path / "saved")  # It skips without the extra.
    from safetensors.numpy import load_file, save_file

    (folder / "1_Pooling/config.json").write_text('{"pooling_mode": "mean"}')
    (folder / "sentence_bert_config.json").write_text("{}")
    (folder / "tokenizer_config.json").write_text('{"model_max_length": 256}')
    weights = load_file(folder / "model.safetensors")
    narrow = {name: array.astype(tf.bfloat16.as_numpy_dtype) for name, array in weights.items()}
    save_file(narrow, folder / "model.safetensors")
    rows = [
        taught(m, TEXTS).model.features.extractor.transform(np.array(TEXTS, object))
        for m in (folder, ENGLISH)
    ]
    assert_allclose(*rows, atol=0.01)
