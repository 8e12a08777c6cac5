"""The CNN and its cache, and word vectors."""

import bz2
import gzip
import unicodedata

import numpy as np
import pytest
import scipy.linalg
import tensorflow as tf
from helpers import tiny
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pgma_tf import Learner, UserError, get_config, runtime
from pgma_tf.config import resolve
from pgma_tf.data.vectors import locate_vectors, read_vectors
from pgma_tf.features.cnn import TrainedCNN
from pgma_tf.features.cnn_network import FeatureCNN
from pgma_tf.features.cnn_training import Rotations, whitening_of
from pgma_tf.features.pipeline import Features
from pgma_tf.features.word_vectors import MeanWordVector
from pgma_tf.models.common import Initializers
from pgma_tf.training import driver

IMAGES = np.random.default_rng(0).integers(0, 256, (40, 8, 8, 3), np.uint8)
LABELS = np.arange(40) % 2


def cnn_config(**changes):
    settings = {"features__kind": "cnn", "features__filters": (4, 6), "features__steps": 3}
    return tiny(**settings | changes)


def test_the_cnn_is_frozen_after_the_first_task_and_saved_with_the_model(tmp_path):
    learner = Learner(cnn_config(method="lda")).learn(IMAGES, LABELS)
    rows = learner.extract(IMAGES)
    assert_allclose(learner.extract(IMAGES[3:4]), rows[3:4], atol=1e-4)
    learner.learn(255 - IMAGES // 2, LABELS + 2).save(tmp_path)
    assert_array_equal(Learner.load(tmp_path).extract(IMAGES), rows)


def test_the_cache_key_covers_data_classes_settings_and_seed(tmp_path, monkeypatch):
    calls, fit, transform = [], TrainedCNN.fit, TrainedCNN.transform
    monkeypatch.setattr(TrainedCNN, "fit", lambda *a: calls.append("fit") or fit(*a))
    monkeypatch.setattr(TrainedCNN, "transform", lambda *a: calls.append("x") or transform(*a))

    def work(x=IMAGES, y=LABELS, **changes):
        calls.clear()
        rows = Features.fit(resolve(cnn_config(**changes)), x, y, tmp_path)(IMAGES)
        return set(calls), rows

    done, cold = work()
    assert done == {"fit", "x"}
    done, warm = work(seed=5, method="gr")
    assert not done and (cold == warm).all()
    one_pixel = IMAGES.copy()
    one_pixel[0, 0, 0, 0] ^= 128
    for change in (
        {"x": one_pixel},
        {"y": 1 - LABELS},
        {"features__steps": 4},
        {"features__seed": 1},
    ):
        done, rows = work(**change)
        assert done == {"fit", "x"} and (rows != cold).any(), change


def test_the_cnn_needs_two_classes():
    with pytest.raises(UserError, match="at least two classes"):
        Learner(cnn_config()).learn(IMAGES, np.zeros(40, int))


WORDS = st.text(st.characters(codec="utf-8", exclude_characters=" \r\n\ufeff\ufffd"), min_size=1)
VECTORS = st.lists(st.floats(-9, 9, width=32), min_size=3, max_size=3)


@given(st.dictionaries(WORDS, VECTORS, min_size=1), st.booleans(), st.booleans())
def test_vector_files_read_back(tmp_path_factory, table, is_word2vec, zipped):
    lines = [f"{word} {' '.join(map(repr, vector))}" for word, vector in table.items()]
    text = " \n".join([f"{len(table)} 3", *lines, ""]) if is_word2vec else "\n".join(lines)
    path = tmp_path_factory.mktemp("vectors") / ("v.txt.gz" if zipped else "v.txt")
    path.write_bytes(gzip.compress(text.encode()) if zipped else text.encode())
    words, vectors, _ = read_vectors(path, lambda word: True)
    assert dict(zip(words, vectors.tolist(), strict=True)) == table


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a 1 2\nb 1", "line 2 is not a word and 2 numbers"),
        ("a 1 2\nb 1 nan", "line 2"),
        ("a 1 2\nb 0.1 0.2 0.3", "line 2"),
        ("3 2\na 1 2\nb 3 4", "2 of 3 words"),
        ("", "0 of its words"),
    ],
)
def test_a_bad_vector_file_is_named(tmp_path, text, message):
    (tmp_path / "v.txt").write_text(text)
    with pytest.raises(UserError, match=message):
        read_vectors(tmp_path / "v.txt", bool)


@pytest.mark.parametrize(
    ("tokens", "texts", "means"),
    [
        ("words", ["Cat, DOG dog!", "bird", ""], [[1, 4], [0, 0], [0, 0]]),
        ("characters", ["猫\u3000A狗"], [[1, 2]]),
    ],
)
def test_mean_word_vector(tmp_path, tokens, texts, means):
    (tmp_path / "v.txt").write_text("cat 3 0\ndog 0 6\n. . . 9 9\n猫 2 0\na 0 4\n", "utf-8")
    config = tiny(features__vectors=str(tmp_path / "v.txt"), features__tokens=tokens)
    extractor, x = MeanWordVector(resolve(config), ()), np.array(texts, object)
    extractor.restore(extractor.fit(x, None))
    assert_allclose(extractor.transform(x), means)


@given(st.text("a7_ ,'\n\u00e9\u3000\u0939\u093f\u0301\u200c\U00011000"))
def test_a_word_runs_on_through_marks_and_joiners(text):
    words = [""]
    for character in text:
        is_mark = unicodedata.category(character)[0] == "M" or character == "\u200c"
        if character.isalnum() or character == "_" or (is_mark and words[-1]):
            words[-1] += character
        else:
            words.append("")
    assert MeanWordVector(resolve(tiny()), ())._tokens(text) == list(filter(None, words))


def chinese_config(folder):
    config = get_config("thucnews")
    config.data.dir = str(folder)
    (folder / "vectors").mkdir(exist_ok=True)
    return config


def test_the_papers_chinese_vectors_are_read_as_published(tmp_path):
    """A bzip2 file of words and characters, with spaces for words and a word cut short."""
    entries = ["猫 2 0", "\u3000 7 7", "猫狗 9 9", "狗 0 4", *(f"w{k} 1 1" for k in range(100000))]
    text = " \n".join([f"{len(entries) + 1} 2", *entries, ""]).encode() + b"\xe7\x8c 5 5 \n"
    config = resolve(chinese_config(tmp_path))
    (tmp_path / "vectors" / "sgns.sogou.char.bz2").write_bytes(bz2.compress(text))
    extractor, x = MeanWordVector(config, ()), np.array(["猫狗\u3000"], object)
    arrays = extractor.fit(x, None)
    extractor.restore(arrays)
    assert_allclose(extractor.transform(x), [[1, 2]])
    assert len(arrays["vectors"]) < 10 and not extractor.is_stand_in


def test_chinese_vectors_are_asked_for_by_source_and_never_guessed(tmp_path):
    config = resolve(chinese_config(tmp_path))
    with pytest.raises(UserError, match=r"github\.com/Embedding/Chinese-Word-Vectors"):
        locate_vectors(config)
    for name in ("tencent.char.200d.txt", "sgns.wiki.word.bz2", "sgns.wiki.word"):
        (tmp_path / "vectors" / name).write_bytes("狗 1 2\na 3 4".encode("gbk"))
        assert locate_vectors(config).name == name
    with pytest.raises(UserError, match="line 1 is not UTF-8"):
        read_vectors(locate_vectors(config), bool)
    (tmp_path / "vectors" / "sgns.weibo.word").touch()
    with pytest.raises(UserError, match=r"sgns\.weibo\.word, sgns\.wiki\.word\. Name one"):
        locate_vectors(config)


def test_a_text_model_needs_no_vector_file_once_saved(tmp_path):
    path = tmp_path / "v.txt"
    path.write_text("cat 1 0\ndog 0 1\ncow -1 -1\n")
    config = tiny(method="lda", features__vectors=str(path))
    with pytest.raises(UserError, match="Only 0% of these texts"):
        Learner(config).learn(["猫", "狗"], [0, 1])
    Learner(config).learn(["a cat", "a dog"], ["c", "d"]).save(tmp_path / "model")
    path.unlink()
    learner = Learner.load(tmp_path / "model").learn(["the cow"], ["w"])
    assert learner.predict(["Cow!", "cat"]).tolist() == ["w", "c"]


def test_a_killed_cnn_resumes_to_the_same_weights(tmp_path, monkeypatch, capsys):
    changes = {"features__precision": "fastest", "features__steps": 6}
    config, update = (
        resolve(cnn_config(train__checkpoint_seconds=0.0, **changes)),
        driver.write_checkpoint,
    )
    unbroken = Features.fit(config, IMAGES, LABELS)

    def save_and_die(checkpoint, notes, snapshot):
        update(checkpoint, notes, snapshot)
        if snapshot.step == 4:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(driver, "write_checkpoint", save_and_die)
        Features.fit(config, IMAGES, LABELS, tmp_path)
    assert Features.fit(config, IMAGES, LABELS, tmp_path).fingerprint == unbroken.fingerprint
    assert "Resuming at step 4 of the CNN." in capsys.readouterr().err
    assert not list(tmp_path.glob("*checkpoint*"))


def test_each_rotation_of_each_class_has_its_own_label():
    images = np.zeros((128, 8, 12, 1), np.uint8) + np.arange(8, dtype=np.uint8)[:, None, None]
    labels, rng = np.arange(128) % 3, np.random.default_rng(0)
    recipe = Rotations(FeatureCNN((8, 12, 1), (2,), Initializers(rng)), images, labels, 1, rng)
    batch, targets = recipe.augmented(images, labels)
    assert batch.shape == (128, 6, 6, 1) and (targets // 4 == labels).all()
    upright = np.array(
        [np.rot90(image, -turns) for image, turns in zip(batch, targets % 4, strict=True)]
    )
    assert (np.diff(upright, axis=1) == 1).all() and set(upright[:, 0].ravel()) == {0, 1, 2}


def test_the_first_layer_sees_whitened_patches():
    rng = np.random.default_rng(0)
    pixels = (rng.random((400, 2, 2, 3)) + rng.random((400, 1, 1, 1))) / 2
    patches = (4 * pixels - 2).reshape(400, 12)  # In the order of a kernel's rows.
    whitening, covariance = whitening_of(pixels), np.cov(patches.T) + 0.005 * np.eye(12)
    assert_allclose(whitening @ covariance @ whitening, np.eye(12), atol=1e-4)


def test_training_the_cnn_lowers_its_loss_and_keeps_appendix_bs_layers():
    rng = np.random.default_rng(0)
    ramps = np.linspace(0, 0.5, 8)[:, None, None] * (1 + LABELS)[:, None, None, None] / 2
    cnn = FeatureCNN((8, 8, 3), (8, 8), Initializers(rng))
    recipe = Rotations(cnn, np.float32(ramps + IMAGES / 2550), LABELS, 150, rng)
    update = tf.function(recipe.update, autograph=False)
    losses = [update(*batch, tf.constant(step)) for step, batch in enumerate(recipe.batches())]
    assert losses[-1] < 0.7 * losses[0]
    assert [tuple(layer.kernel.shape) for layer in cnn.convolutions] == [(2, 2, 3, 8), (2, 2, 8, 8)]


def test_word_units_by_hand_and_in_an_export(tmp_path):
    vectors = dict(
        zip("abcdef", np.random.default_rng(0).normal(size=(6, 3)).round(3), strict=True)
    )
    (tmp_path / "v").write_text("".join(f"{w} {x} {y} {z}\n" for w, (x, y, z) in vectors.items()))
    settings = {"features__kind": "word_units", "features__vectors": str(tmp_path / "v")}
    first, texts = ["a b c a", "d e unknown"], np.array(["F a, unknown f b", "unknown"], object)
    learner = Learner(tiny(method="lda", units__reach=2.0, **settings)).learn(first, [0, 1])

    seen = np.array([vectors[word] for word in "abcade"])
    covariance = np.cov(seen.T, bias=True)
    covariance += 1e-3 * np.trace(covariance) / 3 * np.eye(3)
    white = np.array([vectors[word] for word in "fafb"]) - seen.mean(axis=0)
    white = white @ np.linalg.inv(scipy.linalg.sqrtm(covariance))
    white /= np.linalg.norm(white, axis=1, keepdims=True)
    units = np.maximum(white @ learner.model.features.arrays["extractor/directions"] - 1.06, 0)
    expected = np.average(units, axis=0, weights=np.exp(-np.arange(4) / 2))
    assert_allclose(
        learner.model.features.extractor.transform(texts) ** 2, [expected, 0 * expected], atol=1e-4
    )

    learner.export(tmp_path / "out")
    exported = tf.saved_model.load(str(tmp_path / "out"))(tf.constant(texts))
    assert_allclose(exported["probabilities"], learner.predict_proba(texts), atol=1e-4)


@pytest.mark.parametrize(("flags", "expected"), [("avx2 avx512f", False), ("avx2 amx_bf16", True)])
def test_bfloat16_is_chosen_only_on_a_processor_that_has_it(flags, expected, monkeypatch):
    monkeypatch.setattr(runtime, "_cpu_info", lambda field: flags)
    monkeypatch.setattr(tf.config, "list_logical_devices", lambda kind: [])
    assert runtime.has_fast_bfloat16() == expected
