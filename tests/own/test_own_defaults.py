"""What users get when they set nothing."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LogisticRegression

from pgma_tf import ContinualClassifier, Learner, cli, experiment, get_config, storage
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.data.dataset import InputSpec
from pgma_tf.features import choose

BOTH = pytest.mark.parametrize("method", ["mixture", "plus", "ridge"])


def overlapping(count, gap, share=0.5, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(count) < share).astype(int)
    return rng.normal(size=(count, 5)) + np.outer(y, [gap, 0, 0, 0, 0]), y


def test_every_way_in_defaults_to_mixture_and_a_model_does_not_determine_its_rows(tmp_path, capsys):
    assert Learner().config.method == ContinualClassifier().method == "mixture"
    x, y = overlapping(300, 1.0)
    pd.DataFrame(x).add_prefix("x").assign(label=y).to_csv(tmp_path / "a.csv", index=False)
    command = ["learn", f"--data={tmp_path / 'a.csv'}"]
    assert cli.main([*command, f"--model={tmp_path / 'm'}"]) == 0
    said = capsys.readouterr()
    assert "Taken from the data" in said.err and "keeps" not in said.out
    content, arrays = storage.read_bundle(tmp_path / "m" / "model.json")
    assert content["config"]["method"] == "mixture"
    assert sum(a.size for name, a in arrays.items() if "evidence" not in name) < x.size / 4

    assert cli.main([*command, f"--model={tmp_path / 'p'}", "--config.method=plus"]) == 0
    said = capsys.readouterr()
    assert "wae.latent_size=5" in said.err and "keeps" not in said.out
    assert cli.main([*command, f"--model={tmp_path / 'r'}", "--config.method=ridge"]) == 0
    assert "keeps sums that can give back its examples" in capsys.readouterr().out


@BOTH
def test_a_table_that_is_taught_again_with_a_few_more_rows_keeps_its_accuracy(method):
    (x, y), test = overlapping(315, 2.0), overlapping(4000, 2.0, seed=1)
    model = ContinualClassifier(method).partial_fit(x[:300], y[:300])
    before = model.score(*test)
    assert model.partial_fit(x, y).score(*test) > max(before - 0.02, 0.8)


def test_ridge_keeps_its_accuracy_when_each_row_comes_twice():
    x, target = load_diabetes(return_X_y=True)
    y, model = target > np.median(target), ContinualClassifier("ridge")
    once = model.fit(x[:250], y[:250]).score(x[250:], y[250:])
    twice = model.fit(np.tile(x[:250], (2, 1)), np.tile(y[:250], 2)).score(x[250:], y[250:])
    assert twice > once - 0.02


def test_ridge_still_learns_a_table_whose_few_rows_repeat_by_nature():
    rng = np.random.default_rng(0)
    x, labels = rng.integers(2, size=(3000, 4)), rng.random(16) < 0.3
    y = labels[x @ [1, 2, 4, 8]]
    assert ContinualClassifier("ridge").fit(x, y).score(x, y) == 1


@BOTH
@pytest.mark.parametrize(("gap", "share"), [(1.0, 0.5), (1.0, 0.2), (0.0, 0.2)])
def test_confidence_matches_accuracy_on_overlapping_classes(method, gap, share):
    model = ContinualClassifier(method).fit(*overlapping(2000, gap, share))
    x, y = overlapping(5000, gap, share, seed=1)
    assert model.predict_proba(x).max(axis=1).mean() == pytest.approx(model.score(x, y), abs=0.05)


def test_new_classes_of_ten_rows_are_learned_as_by_training_on_everything():
    centres = 0.55 * np.random.default_rng(0).normal(size=(15, 64))

    def draw(classes, rows, seed):
        y = np.repeat(classes, rows)
        return centres[y] + np.random.default_rng(seed).normal(size=(len(y), 64)), y

    old, new, test = draw(range(10), 300, 1), draw(range(10, 15), 10, 2), draw(range(10, 15), 99, 9)
    everything = LogisticRegression(max_iter=300).fit(
        *map(np.concatenate, zip(old, new, strict=True))
    )
    model = ContinualClassifier().partial_fit(*old).partial_fit(*new)
    assert model.score(*test) > everything.score(*test) - 0.15


def test_five_rows_under_a_stray_label_take_nothing_from_a_large_class():
    rng = np.random.default_rng(0)
    x = np.r_[rng.normal(0, 1, (3000, 2)), rng.normal(6, 1, (600, 2))]
    later = np.r_[rng.normal(-6, 1, (40, 2)), rng.normal(0, 1, (5, 2))]
    model = ContinualClassifier().partial_fit(x, np.repeat(["common", "other"], [3000, 600]))
    model.partial_fit(later, np.repeat(["new", "stray"], [40, 5]))
    assert np.mean(model.predict(rng.normal(0, 1, (2000, 2))) == "common") > 0.99
    assert np.mean(model.predict(rng.normal(-6, 1, (200, 2))) == "new") > 0.95


def sensor(classes, seed):
    """The last column is absent for classes 0 and 1, and alone tells 2 from 3."""
    y = np.repeat(classes, 150)
    x = np.random.default_rng(seed).normal(size=(len(y), 4))
    x[:, 0] += 6 * np.minimum(y, 2)
    x[:, 3] = np.where(y < 2, np.nan, 5000 + 600 * (y - 2) + 100 * x[:, 3])
    return x, y


@BOTH
def test_a_column_that_the_first_task_lacks_is_learned_later(method, tmp_path):
    learner = Learner(apply_overrides(get_config("custom"), {"method": method}))
    old = learner.learn(*sensor([0, 1], 1)).extract(sensor([0, 1], 1)[0])
    learner.learn(*sensor([2, 3], 2)).save(tmp_path)
    learner, (x, y) = Learner.load(tmp_path), sensor([0, 1, 2, 3], 3)
    np.testing.assert_array_equal(learner.extract(sensor([0, 1], 1)[0]), old)
    assert (learner.predict(x) == y).mean() > 0.97


def test_an_experiment_measures_with_a_column_that_comes_later(tmp_path):
    np.savez(tmp_path / "a.npz", **dict(zip("xy", sensor([0, 1, 2, 3], 1), strict=True)))
    settings = {"method": "ridge", "data.path": str(tmp_path / "a.npz")}
    config = apply_overrides(get_config("custom"), settings)
    assert experiment.run(config, tmp_path / "run", lean=True)["test"]["last_task_accuracy"] > 0.95


@pytest.mark.parametrize(("classes", "rows"), [(10, 200), (150, 13), (0, 20)])
def test_the_papers_method_generates_fewer_rows_for_more_classes(classes, rows):
    config = resolve(get_config("custom:compact"))
    solver = choose.with_networks_for(config, InputSpec((384,), False), classes).solver
    assert round(solver.generated[-1] * solver.hidden[-1]) == rows
