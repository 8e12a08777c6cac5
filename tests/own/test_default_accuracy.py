"""The default model on ordinary data that is small, correlated, far off or slow to arrive."""

import numpy as np
import pandas as pd
import pytest

from pgma_tf import ContinualClassifier, Learner


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def scattered(counts, width, spread, seed):
    """Round classes, whose centres have the given deviation."""
    y = np.repeat(range(len(counts)), counts)
    centres = np.random.default_rng(7).normal(0, spread, (len(counts), width))
    return np.random.default_rng(seed).normal(centres[y]), y


def on_a_line(places, y, width, rng):
    """Round classes that differ in their first column alone."""
    x = rng.normal(size=(len(y), width))
    x[:, 0] += np.take(places, y)
    return x


def taught(x, y, *tasks):
    learner = Learner()
    for classes in tasks:
        learner.learn(x[np.isin(y, classes)], y[np.isin(y, classes)])
    return learner


def recalls(model, x, y):
    return np.bincount(y, model.predict(x) == y) / np.bincount(y)


def accuracy_and_confidence(model, x, y):
    probabilities = model.predict_proba(x)
    return np.mean(probabilities.argmax(axis=1) == y), probabilities.max(axis=1).mean()


def test_sessions_of_five_shots_are_learned_and_the_large_classes_stay():
    x, y = scattered([300] * 12 + [5] * 8, 64, 0.45, seed=0)
    model = taught(x, y, range(12), range(12, 16), range(16, 20))
    found = recalls(model, *scattered([100] * 20, 64, 0.45, seed=1))
    assert found[:12].mean() >= 0.78 and found[12:].mean() >= 0.7


def test_small_peaks_are_found_on_large_baselines(rng):
    y, wavelengths = np.arange(1800) % 4, np.linspace(0, 1, 200)
    shapes = [wavelengths**0, wavelengths, np.sin(3 * wavelengths), np.cos(7 * wavelengths)]
    peaks = np.exp(-np.square((wavelengths - 0.2 * (1 + y[:, None])) / 0.02))
    x = rng.normal(rng.normal(size=(1800, 4)) @ shapes + 0.1 * peaks, 0.01)
    assert recalls(taught(x[:600], y[:600], (0, 1), (2, 3)), x[600:], y[600:]).min() >= 0.99


def test_it_is_as_sure_as_it_should_be_on_a_small_set(rng):
    y = np.arange(1350) % 6
    places, widths = rng.normal(0.25 + 0.1 * y, 0.05), 0.04 * rng.lognormal(0, 0.4, len(y))
    bumps = np.exp(-np.square((np.linspace(0, 1, 200)[:, None] - places) / widths)).T
    x = rng.normal(bumps, 0.02)
    model = taught(x[:150], y[:150], (0, 3), (1, 4), (2, 5))
    accuracy, confidence = accuracy_and_confidence(model, x[150:], y[150:])
    assert accuracy >= 0.69 and confidence == pytest.approx(accuracy, abs=0.05)


@pytest.mark.parametrize("later", [[(2, 3), (4, 5)], [(2, 3, 4, 5)]])
def test_pairs_of_classes_far_from_the_first_task_stay_apart(later, rng):
    y = np.arange(3600) % 6
    x = on_a_line([0, 6, 5000, 5006, 500, 506], y, 4, rng)
    assert recalls(taught(x[:1800], y[:1800], (0, 1), *later), x[1800:], y[1800:]).min() >= 0.98


def test_small_batches_add_up_to_one_fit(rng):
    y = rng.integers(5, size=3800)
    mixing = np.geomspace(1, 0.1, 12)[:, None] * rng.normal(size=(12, 12))
    x, streamed = rng.normal(rng.normal(0, 0.7, (5, 12))[y]) @ mixing, ContinualClassifier()
    for rows in np.split(np.arange(800), 40):
        streamed.partial_fit(x[rows], y[rows])
    at_once = ContinualClassifier().fit(x[:800], y[:800])
    assert streamed.score(x[800:], y[800:]) >= at_once.score(x[800:], y[800:]) - 0.025


def test_small_batches_make_no_large_model():
    model, sizes = Learner(), []
    for call in range(50):
        state = model.learn(*scattered([5] * 10, 128, 0.3, seed=call)).method.state()
        sizes.append(sum(array.nbytes for array in state.values()))
    assert max(sizes) < 3e5 and sizes[-1] < 1.05 * sizes[34]


def test_a_small_far_part_of_a_class_is_not_taken_for_wild_cells(rng):
    part = rng.choice(3, 4000, p=[0.465, 0.5, 0.035])
    x, y = on_a_line([0, 30, 60], part, 4, rng), part % 2
    model = Learner().learn(x[:2000], y[:2000])
    assert np.mean(model.predict(x[2000:][part[2000:] == 2]) == 0) >= 0.98


@pytest.mark.parametrize("batches", [1, 50])
def test_cells_with_a_code_for_missing_spoil_nothing(batches, rng):
    y = np.arange(4000) % 4
    x = rng.normal(4 * np.eye(5)[y])
    x[rng.random(x.shape) < 0.01] = -9999
    model = Learner().learn(x[:1000][y[:1000] < 2], y[:1000][y[:1000] < 2])
    for rows in np.split(np.arange(1000, 2000), batches):
        model.learn(x[rows], y[rows])
    assert np.mean(model.predict(x[2000:]) == y[2000:]) >= 0.95


def test_classes_that_return_elsewhere_are_known_in_both_places(rng):
    def task(rows, shift):
        y = np.arange(rows) % 2
        return on_a_line([shift, shift + 4], y, 8, rng), y

    model = Learner().learn(*task(1000, 0)).learn(*task(40, 20))
    assert min(recalls(model, *task(600, shift)).min() for shift in (0, 20)) >= 0.93


def test_a_rare_class_in_a_stream_stays_about_as_rare_as_in_one_task(rng):
    y = rng.binomial(1, 0.05, 9500)
    x, streamed = on_a_line([0, 2], y, 4, rng), Learner(classes=[0, 1])
    for rows in np.split(np.arange(1500), 15):
        streamed.learn(x[rows], y[rows])
    at_once = Learner().learn(x[:1500], y[:1500])
    expected = recalls(at_once, x[1500:], y[1500:])
    assert recalls(streamed, x[1500:], y[1500:]) == pytest.approx(expected, abs=0.12)


def test_a_first_task_may_have_one_row_a_class():
    model = Learner().learn(*scattered([1] * 20, 32, 2, seed=0))
    accuracy, confidence = accuracy_and_confidence(model, *scattered([50] * 20, 32, 2, seed=1))
    assert accuracy >= 0.9 and confidence == pytest.approx(accuracy, abs=0.08)


def test_rows_that_repeat_by_nature_count_by_how_often_they_come(rng):
    x = rng.integers(2, size=(4000, 4))
    y = rng.binomial(1, 0.15 + 0.7 * x[:, 0])
    accuracy, _ = accuracy_and_confidence(Learner().learn(x[:2000], y[:2000]), x[2000:], y[2000:])
    assert accuracy > 0.82


def test_words_that_only_a_later_task_has_are_learned(rng):
    y = np.arange(1200) % 4
    x = rng.poisson(0.25 * (np.arange(200) // 50 == y[:, None]))
    assert recalls(taught(x[:400], y[:400], (0, 1), (2, 3)), x[400:], y[400:]).min() > 0.97


@pytest.mark.parametrize("batch", [10, 300])
def test_a_table_of_categories_is_learned_though_its_rows_repeat(batch, rng):
    kinds = rng.integers(10, size=600)
    table = pd.DataFrame({"kind": pd.Categorical(kinds), "label": kinds % 3})
    if batch < 300:  # In one so small, no category has the rows to be named.
        table["size"] = rng.normal(size=600)
    model = Learner()
    for start in range(0, 300, batch):
        model.learn(table[start : start + batch])
    assert np.mean(model.predict(table[300:]) == table.label[300:]) > 0.95


def test_a_table_of_common_categories_gives_the_same_right_model_every_time(rng):
    kinds = rng.integers(10, size=300)
    table = pd.DataFrame({"kind": pd.Categorical(kinds), "label": kinds % 3})
    first, second = Learner().learn(table), Learner().learn(table)
    assert (first.predict(table) == table.label).all()
    assert np.array_equal(first.predict_proba(table), second.predict_proba(table))
