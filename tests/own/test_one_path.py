"""A raw value reaches a model by one path, from a file, from Python and in an export."""

import numpy as np
import openpyxl
import pandas as pd
import pytest
import tensorflow as tf
from helpers import tiny
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from sklearn.metrics import roc_auc_score

from pgma_tf import ContinualClassifier, Learner, UserError, cli
from pgma_tf.own import readers
from pgma_tf.own.readers import Request

LDA = "--config.method=lda"
Y = np.arange(200) % 4
NAMES = np.array(["cat", "dog", "eel", "fox"])
NOISE = np.random.default_rng(0).normal(size=len(Y))
SPELLINGS = [
    *("100.0", "100", "-7.0", "1.5", "Zu\u0308rich", "Zürich", "a\u00a0", "\u3000a", "A"),
    *("Vi\u1ec7t", "Viê\u0323t", "한", "\u1112\u1161\u11ab", "\u212b", "Å", "a, b", "NA", ""),
]


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def learn(frame, *flags):
    frame.to_csv("task.csv", index=False)
    return cli.main(["learn", "--model=m", "--data=task.csv", *flags])


def read(tmp_path, content, **request):
    (tmp_path / "a.csv").write_text(content, "utf-8")
    return readers.read(tmp_path / "a.csv", Request(**request))


@pytest.mark.parametrize("seed", range(5))
def test_predict_the_learner_and_the_export_agree(seed):
    rng = np.random.default_rng(seed)
    offset = rng.choice([0, 1.7e9, 2.026e11, -3e13])

    def table(labels, is_first=False):
        y = rng.choice(labels, 120)
        late = rng.choice(SPELLINGS, len(y)) if seed % 2 else 1e10 + rng.normal(y)
        cells = {
            "stamp": offset + 600 * y + rng.integers(0, 500, len(y)),
            "odd": np.array(SPELLINGS)[(4 * y + rng.integers(0, 6, len(y))) % len(SPELLINGS)],
            "late": np.nan if is_first else late,
        }
        frame = pd.DataFrame(cells).mask(rng.random((len(y), 3)) < 0.1)
        return frame.assign(label=NAMES[::-1][y])

    assert learn(table([0, 1], is_first=True), LDA, "--categories=odd") == 0
    assert learn(table([2, 3]), *["--categories=late"] * (seed % 2)) == 0
    (frame := table([0, 1, 2, 3])).to_csv("new.csv", index=False)
    predict = ["predict", "--model=m", "--data=new.csv", "--output=out.csv", "--probabilities"]
    assert cli.main(predict) == 0 == cli.main(["export", "--model=m", "--output=e"])
    written, learner = pd.read_csv("out.csv"), Learner.load("m")
    texts = ["odd", *["late"] * (seed % 2)]
    x = {name: tf.constant(frame[name].fillna("").tolist()) for name in texts}
    x = {name: x[name] if name in x else frame[name].to_numpy() for name in frame.columns[:3]}
    exported = tf.saved_model.load("e")(x)

    assert_array_equal(written.row, frame.index)
    assert_array_equal(written.prediction, learner.predict(frame))
    assert_array_equal(exported["prediction"].numpy().astype(str), written.prediction)
    for probabilities in (written[[f"p({n})" for n in NAMES]], exported["probabilities"]):
        assert_allclose(probabilities, learner.predict_proba(frame), atol=1e-4)
    assert (written.prediction == frame.label).mean() > 0.6


@pytest.mark.parametrize("kind", ["table", "numbers"])
def test_time_stamps_are_centred_before_they_are_rounded(kind):
    stamps = 202601010000 + 600 * Y + np.arange(len(Y)) % 60
    frame, flag = pd.DataFrame({"stamp": stamps, "label": Y}), f"--config.features.kind={kind}"
    assert learn(frame, LDA, flag) == 0
    assert_array_equal(Learner.load("m").predict(frame), Y)
    assert ContinualClassifier("lda").fit(stamps[:, None], Y).score(stamps[:, None], Y) == 1


def test_an_export_of_numbers_also_takes_float32():
    x = np.c_[Y + NOISE / 9, NOISE]
    Learner(tiny(method="lda")).learn(x, Y).export("e")
    for dtype in (np.float32, np.float64):
        assert_array_equal(tf.saved_model.load("e")(x.astype(dtype))["prediction"], Y)


def test_a_column_that_was_empty_takes_categories_and_old_features_stay(capsys):
    healthy = pd.DataFrame({"age": NOISE, "rash": "None", "label": "healthy"})
    ill = healthy.assign(rash=["Mild", "Severe"] * 100, label=["measles", "pox"] * 100)
    assert learn(healthy, LDA) == 0
    before = Learner.load("m").extract(healthy)
    for flag in ("--ignore=age", "--categories=age"):
        assert learn(ill, flag) == 2 and "as its first task had it" in capsys.readouterr().err
    assert learn(ill) == 0
    learner, both = Learner.load("m"), pd.concat([healthy, ill])
    assert_array_equal(learner.extract(healthy), before)
    assert_array_equal(learner.predict(both), both.label)


def test_a_column_that_numbers_have_filled_takes_no_categories():
    frame = pd.DataFrame({"age": NOISE, "dose": np.nan, "label": 0})
    learner = Learner(tiny(method="lda", features__kind="table")).learn(frame)
    learner.learn(np.c_[NOISE, NOISE], Y)
    with pytest.raises(UserError, match="column 'dose' is 'high'"):
        learner.learn(frame.assign(dose="high"))


def test_categories_may_begin_after_the_first_thousand_rows(tmp_path):
    records = read(tmp_path, "a,rash,label\n" + "1,,x\n" * 1200 + "2,mild,x\n" * 5)
    assert records.columns.categories == ((1, ("mild",)),)


@pytest.mark.parametrize(
    "columns",
    [
        {"noise": NOISE, "label_name": NAMES[Y], "label": Y},
        {"noise": NOISE, "label_id": Y % 2, "label": NAMES[Y % 2]},
        {"noise": NOISE, "animal": NAMES[Y], "label": Y},
        {"noise": np.sort(NOISE), "code": np.sort(Y) + 7, "label": np.sort(Y)},
        {"sentence": [f"words of row {i}" for i in range(200)], "as": NAMES[Y], "label": NAMES[Y]},
    ],
)
def test_the_label_under_another_name_is_refused(columns, capsys):
    frame, twin = pd.DataFrame(columns), list(columns)[1]
    assert learn(frame, LDA) == 2
    assert f"'{twin}' repeats the labels" in capsys.readouterr().err
    with pytest.raises(UserError, match=f"'{twin}' repeats the labels"):
        Learner().learn(frame)


def test_a_column_that_happens_to_part_two_classes_is_pointed_out(capsys):
    assert learn(pd.DataFrame({"n": NOISE, "wings": Y % 2, "label": NAMES[Y % 2]}), LDA) == 0
    assert "'wings' gives away the labels" in capsys.readouterr().err


def test_classes_are_sorted_whatever_their_order_of_arrival():
    x, y = (NOISE + 3 * (Y % 2))[:, None], Y % 2
    learner = Learner(tiny(method="lda")).learn(x[y == 1], y[y == 1]).learn(x[y == 0], y[y == 0])
    assert learner.classes_.tolist() == [0, 1]
    assert roc_auc_score(y, learner.predict_proba(x)[:, 1]) > 0.95


def test_the_row_of_a_prediction_is_its_position_in_any_file():
    assert learn(pd.DataFrame({"a": NOISE, "label": Y}), LDA) == 0
    np.savez("new.npz", x=NOISE[:, None])
    for data in ("task.csv", "new.npz"):
        assert cli.main(["predict", "--model=m", f"--data={data}", "--output=out.csv"]) == 0
        assert pd.read_csv("out.csv").row.tolist() == list(range(len(Y)))


@pytest.mark.parametrize("separator", ";,")
def test_points_that_may_mark_thousands_need_a_word_from_the_user(tmp_path, separator):
    content = "preis;label\n950;a\n1.200;b\n12.500;b\n".replace(";", separator)
    with pytest.raises(UserError, match=r"row 3: the '.' in '1.200'.*--decimal"):
        read(tmp_path, content)
    assert read(tmp_path, content, decimal=",").x[:, 0].tolist() == [950, 1200, 12500]
    assert read(tmp_path, content, decimal=".").x[:, 0].tolist() == [950, 1.2, 12.5]
    assert read(tmp_path, content + f"0.125{separator}a\n").x[1, 0] == 1.2


@pytest.mark.parametrize("error", ["#REF!", "#VALUE!", "#DIV/0!"])
@pytest.mark.parametrize("column", ["colour", "label"])
def test_a_spreadsheets_error_is_no_class_or_category(tmp_path, error, column):
    frame = pd.DataFrame({"n": NOISE, "colour": "red", "label": NAMES[Y]})
    frame.loc[5, column] = error
    frame.to_csv("a.csv", index=False)
    frame.to_excel("a.xlsx", index=False)
    for name in ("a.csv", "a.xlsx"):
        with pytest.raises(UserError, match=f"row 7: column '{column}' is {error}"):
            readers.read(tmp_path / name, Request())


@pytest.mark.parametrize("fault", ["B1100", "B3:B5"])
def test_a_workbooks_cell_that_only_looks_empty_is_named(tmp_path, fault):
    book = openpyxl.Workbook()
    for row in (["Title"], ["a", "b", "label"], *([k, k, k % 2] for k in range(1200))):
        book.active.append(row)
    book.active.merge_cells("A1:C1")
    if ":" in fault:
        book.active.merge_cells(fault)
    else:
        book.active[fault] = "=A3*2"
    book.save("a.xlsx")
    with pytest.raises(UserError, match=fault):
        readers.read(tmp_path / "a.xlsx", Request())
    assert len(readers.read(tmp_path / "a.xlsx", Request(ignore=["b"])).x) == 1200


@pytest.mark.parametrize("label", ["NA", "None", "NULL", "n/a", "<NA>"])
def test_a_label_that_looks_missing_gets_a_notice(label, capsys):
    assert learn(pd.DataFrame({"a": NOISE, "label": ["x", label] * 100}), LDA) == 0
    assert f"Note that {label!r} is a class" in capsys.readouterr().err


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)


@pytest.mark.parametrize("suffix", ["tif", "png"])
def test_a_turned_image_comes_out_upright(tmp_path, suffix):
    upright, exif = np.arange(48, dtype=np.uint8).reshape(6, 8), Image.Exif()
    exif[0x0112] = 6
    save(tmp_path / f"d/a/1.{suffix}", np.rot90(upright), exif=exif)
    assert_array_equal(readers.read(tmp_path / "d", Request()).x[0, :, :, 0], upright)


def test_hot_pixels_leave_16_bit_images_their_levels(tmp_path):
    images = np.random.default_rng(0).integers(150, 350, (6, 10, 10), np.uint16)
    images[:, 0, 0], images[0, :5] = 65535, 5000
    for i, image in enumerate(images):
        save(tmp_path / f"d/a/{i}.png", image)
    assert_array_equal(readers.read(tmp_path / "d", Request()).x[..., 0], images)


def test_colour_is_not_dropped_in_silence(tmp_path, capsys):
    save(tmp_path / "grey/a/1.png", np.full((8, 8, 3), 20, np.uint8))
    save(tmp_path / "colour/b/1.png", np.full((8, 8, 3), (200, 0, 0), np.uint8))
    assert cli.main(["learn", "--model=m", "--data=grey", LDA, "--config.lda.frequencies=9"]) == 0
    for command, status in (("learn", 2), ("evaluate", 0)):
        assert cli.main([command, "--model=m", "--data=colour"]) == status
        assert "1.png is in colour" in capsys.readouterr().err


def on_vectors(tmp_path, words, **changes):
    lines = (f"{word} {k} 1\n" for k, word in enumerate(words))
    (tmp_path / "v.txt").write_text("".join(lines), "utf-8")
    return Learner(tiny(method="lda", lda__shrinkage=1.0, features__vectors="v.txt", **changes))


def test_words_keep_their_combining_marks(tmp_path):
    texts = ["हिन्दी, भाषा", "தமிழ்", "CAFE\u0301\u2764\ufe0fभाषा"]
    learner = on_vectors(tmp_path, ["हिन्दी", "भाषा", "தமிழ்", "café"]).learn(texts, [0, 1, 1])
    means = (
        learner.extract(texts) * learner.model.features.arrays["scale"]
        + learner.model.features.arrays["mean"]
    )
    assert_allclose(means[:, 0], [0.5, 2, 2], atol=1e-6)
    learner.export("e")
    exported = tf.saved_model.load("e")(tf.constant(texts))["probabilities"]
    assert_allclose(exported, learner.predict_proba(texts), atol=1e-5)


def test_texts_with_few_known_tokens_are_refused(tmp_path):
    texts, words = ["中国队赢了比赛，好", "股市今天大跌"], list("中国队赢了比赛好股市")
    with pytest.raises(UserError, match=r"Only 7% of these texts.*tokens=characters"):
        on_vectors(tmp_path, words).learn(texts, [0, 1])
    learner = on_vectors(tmp_path, words, features__tokens="characters").learn(texts, [0, 1])
    assert learner.predict(texts).tolist() == [0, 1]
