"""Images, texts and tables in the forms in which people have them."""

import unicodedata

import keras
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import tensorflow as tf
from helpers import blobs, tiny
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.datasets import load_digits

from pgma_tf import ContinualClassifier, Learner, UserError, cli, get_config
from pgma_tf.features import spelling
from pgma_tf.features.pretrained import hub
from pgma_tf.methods.baselines.lda import LDA
from pgma_tf.own import readers, tf_data

ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RNG = np.random.default_rng(0)
Y = np.arange(60) % 2


def lda():
    config = get_config("custom")
    config.method = "lda"
    config.lda.frequencies = 50
    return Learner(config)


def folder_of(path, shades, **options):
    for name, shade in shades.items():
        (path / name).mkdir(parents=True)
        for i in range(4):
            Image.fromarray(np.uint8(shade + RNG.integers(0, 20, (8, 8)))).save(
                path / name / f"{i}.png"
            )
    options |= {"image_size": (8, 8), "color_mode": "grayscale", "verbose": False}
    return keras.utils.image_dataset_from_directory(path, **options)


@pytest.mark.parametrize("label_mode", ["int", "categorical", "binary"])
def test_two_of_keras_folders_are_four_classes(tmp_path, label_mode):
    first = folder_of(tmp_path / "a", {"cat": 20, "dog": 90}, label_mode=label_mode)
    later = folder_of(tmp_path / "b", {"owl": 160, "yak": 230}, label_mode=label_mode)
    learner = lda().learn(first).learn(later)
    shades = np.array([30, 100, 170, 240], np.uint8)[:, None, None] * np.ones((8, 8), np.uint8)
    assert learner.predict(shades).tolist() == ["cat", "dog", "owl", "yak"]


def test_class_names_pass_through_a_pipeline_unless_it_changes_the_labels(tmp_path):
    animals = folder_of(tmp_path / "a", {"cat": 20, "dog": 90})
    digits = folder_of(tmp_path / "b", {"7": 20, "8": 90})

    def labels(dataset):
        return set(tf_data.labelled(dataset, [])[1].tolist())

    assert labels(animals.map(lambda x, y: (x / 255, y)).cache().prefetch(1)) == {"cat", "dog"}
    assert labels(animals.map(lambda x, y: (x, 1 - y))) == {0, 1}
    assert labels(digits.unbatch()) == {7, 8}
    with pytest.raises(UserError, match="joins folders with different classes"):
        labels(animals.concatenate(digits))


@pytest.mark.parametrize("shape", [(12, 10, 3), (12, 10, 1), (12, 10)])
def test_images_from_0_to_1_or_with_channels_first_give_the_result_of_uint8(shape, monkeypatch):
    monkeypatch.setattr(hub, "has_extra", lambda: False)
    x = RNG.integers(0, 256, (60, *shape), np.uint8)
    forms = [x / 255, np.float32(x)]
    if len(shape) == 3:
        forms += [x.transpose(0, 3, 1, 2), x.transpose(0, 3, 1, 2) / 255]
    expected = lda().learn(x, Y).extract(x)
    for form in forms:
        assert_allclose(lda().learn(form, Y).extract(form), expected, atol=1e-6)


def test_standardised_colour_images_are_refused_by_their_cause():
    with pytest.raises(UserError, match="before any standardising"):
        lda().learn(RNG.normal(size=(60, 3, 12, 12)), Y)


def test_lda_learns_images_whose_values_end_at_16():
    digits = load_digits()
    x, y = digits.images.astype(np.uint8), digits.target
    model = ContinualClassifier("lda", {"lda.frequencies": 500}).fit(x[:1200], y[:1200])
    assert model.score(x[1200:], y[1200:]) > 0.9


def test_the_end_of_a_long_text_counts(pretrained):
    pretrained(ENGLISH)
    filler = "we went over the minutes of the last meeting . " * 30
    texts = [f"{filler} the topic is {('football', 'loans')[k]} {i}" for i, k in enumerate(Y[:12])]
    learner = Learner(tiny(method="lda", features__model=ENGLISH)).learn(texts[:8], Y[:8])
    assert_array_equal(learner.predict(texts[8:]), Y[8:12])


@pytest.mark.parametrize("model", [ENGLISH, MULTILINGUAL])
def test_an_exports_tokenizer_reads_decomposed_letters_as_we_do(pretrained, model):
    pretrained(model)
    learner = Learner(tiny(method="lda", features__model=model))
    text = "Việt 한국어 がぎ café"
    learner.fit_features([text], [0])
    encode = learner.model.features.extractor._encode
    assert list(encode(unicodedata.normalize("NFD", text)).ids) == list(encode(text).ids)


@pytest.fixture(scope="module")
def compose():
    return tf.function(spelling.Composer(), input_signature=[tf.TensorSpec((None,), tf.string)])


# Letters, marks of several ranks, Hangul and its parts, kana, and signs that never compose.
HARD = (
    "aeuoÅÅệ \u0301\u0302\u0323\u0308\u0304\u0345α한가\u1112\u1161\u11abか\u3099क़\u093c\u0b47\u0b3e"
)


@given(st.lists(st.text(HARD, max_size=12), max_size=30))
def test_the_exports_nfc_is_pythons(compose, texts):
    texts = [*texts, "e\u0302\u0323", "\u0301e", "a\u0301", "\u1112\u1161\u11ab"]
    found = [text.decode() for text in compose(tf.constant(texts, tf.string)).numpy()]
    assert found == [unicodedata.normalize("NFC", text) for text in texts]


def test_an_export_of_characters_reads_decomposed_letters_as_predict_does(tmp_path):
    (tmp_path / "v").write_text("é 1 0\ne 0 1\n한 3 1\n가 -1 2\n", "utf-8")
    features = {"features__vectors": str(tmp_path / "v"), "features__tokens": "characters"}
    texts = ["é", "한é", "e", "가e"]
    learner = Learner(tiny(method="lda", **features)).learn(texts, [0, 0, 1, 1])
    learner.export(tmp_path / "out")
    apart = [unicodedata.normalize("NFD", text) for text in texts]
    out = tf.saved_model.load(str(tmp_path / "out"))(apart)
    assert_allclose(out["probabilities"], learner.predict_proba(apart), atol=1e-5)


def test_a_failed_learn_leaves_no_vectors_of_its_texts(
    pretrained, empty_cache, tmp_path, monkeypatch
):
    pretrained(ENGLISH)
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"text": ["a private note", "another one"], "label": [0, 1]}).to_csv("t.csv")

    def fail(method, task):
        assert list(empty_cache.rglob("*.npz"))
        raise UserError("It failed.")

    monkeypatch.setattr(LDA, "end_task", fail)
    flags = ["--config.method=lda", f"--config.features.model={ENGLISH}"]
    assert cli.main(["learn", "--model=m", "--data=t.csv", *flags]) == 2
    assert not (tmp_path / "m").exists() and not list(tmp_path.rglob("*.npz"))


def test_pandas_na_is_missing_in_frames_arrays_and_lists(capsys):
    frame = pd.DataFrame({"a": pd.array([1, None, 9, 8] * 15, "Int64"), "b": 1.0 * Y})
    frame.b += RNG.random(60)
    floats, objects = frame.to_numpy(float, na_value=np.nan), frame.to_numpy(object)
    expected = lda().learn(floats, Y).predict_proba(floats)
    assert "15 row(s) have a missing cell or an unknown category, in x[:, 0] (15)." in (
        capsys.readouterr().err
    )
    for x in (frame, frame.astype(object), objects, objects.tolist()):
        assert_allclose(lda().learn(x, Y).predict_proba(x), expected, atol=1e-5)
        assert_allclose(ContinualClassifier("lda").fit(x, Y).predict_proba(x), expected, atol=1e-5)
    assert "unknown category, in 'a' (15)." in capsys.readouterr().err


def test_a_sparse_matrix_is_learned_within_the_size_limit():
    x, y = blobs([0, 1])
    sparse = scipy.sparse.csr_matrix(x)
    expected = lda().learn(x, y).predict_proba(x)
    assert_allclose(lda().learn(sparse, y).predict_proba(sparse), expected)
    estimator = ContinualClassifier("lda").fit(sparse, y)
    assert_allclose(estimator.predict_proba(sparse), expected, atol=1e-7)
    with pytest.raises(UserError, match="as a dense array, would take 75 GiB"):
        ContinualClassifier().fit(scipy.sparse.csr_matrix((10**5, 10**5)), np.arange(10**5) % 2)


def read(tmp_path, text=None, **columns):
    if text is None:
        text = pd.DataFrame({**columns, "label": Y}).to_csv(index=False)
    (tmp_path / "t.csv").write_text(text, "utf-8")
    return readers.read(tmp_path / "t.csv", readers.Request())


@pytest.mark.parametrize(
    ("name", "form"),
    [("clip", "a.{}.wav"), ("photo", "{}.jpg"), ("user", "U{}x"), ("Name", "Doe, Mr. J{}")],
)
def test_a_column_of_unique_names_is_an_identifier(tmp_path, capsys, name, form):
    columns = {"a": RNG.random(60), name: [form.format(i) for i in range(60)]}
    assert read(tmp_path, **columns).columns.names == ("a",)
    assert f"Column '{name}' holds unique names" in capsys.readouterr().err
    assert lda().learn(pd.DataFrame(columns), Y).model.columns.names == ("a",)


@pytest.mark.parametrize(("name", "value"), [("task", 1), ("Task", "spring")])
def test_a_column_of_tasks_is_an_input_only_if_asked_for(tmp_path, capsys, name, value):
    columns = {"a": RNG.random(60), name: [value] * 60}
    assert read(tmp_path, **columns).columns.names == ("a",)
    assert name in capsys.readouterr().err
    assert lda().learn(pd.DataFrame(columns), Y).model.columns.names == ("a",)
    asked = readers.Request(categories=[name])
    assert readers.read(tmp_path / "t.csv", asked).columns.names == ("a", name)


def test_unique_names_are_the_text_if_nothing_else_is_there(tmp_path):
    names = [f"Doe {i}" for i in range(60)]
    files = [f"{i}.txt" for i in range(60)]
    assert read(tmp_path, file=files, name=names).x.tolist() == names


def test_a_few_repeated_codes_are_categories(tmp_path, capsys):
    records = read(tmp_path, doors=["2", "3", "4", "5more"] * 15, a=RNG.random(60))
    assert records.columns.categories == ((0, ("2", "3", "4", "5more")),)
    assert "Reading column 'doors' as categories" in capsys.readouterr().err
    with pytest.raises(UserError, match=r"row 61: column 'doors' is '3o'.*--categories"):
        read(tmp_path, doors=["2", "3", "4"] * 19 + ["2", "3", "3o"])


def test_a_repeated_header_is_skipped_unless_its_order_differs(tmp_path, capsys):
    export = "a,b,label\n" + "1,2,x\n3,1,y\n2,2,y\n" * 5
    records = read(tmp_path, f"{export}\ufeff{export}{export.replace('a,b', 'A, B')}")
    assert records.x.tolist() == [[1, 2], [3, 1], [2, 2]] * 15
    assert "Skipping 2 row(s)" in capsys.readouterr().err
    with pytest.raises(UserError, match="row 17: it is the header in another order"):
        read(tmp_path, export + export.replace("a,b", "b,a"))
