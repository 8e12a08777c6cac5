"""SI and DER++, the examples of outside methods."""

import re

import numpy as np
import pytest
import scipy.special
import tensorflow as tf
from helpers import ROOT, a_step, blobs, build_method, short_digits, tiny

from pgma_tf import experiment
from pgma_tf.training.method import TaskData

PLAIN = {"solver.hidden": (), "solver.keep": 1.0}  # A linear solver, whose gradient is known.


@pytest.fixture(autouse=True)
def _examples(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples")


def kernel_of(arrays):
    return next(value.numpy() for value in arrays.values() if value.shape == (6, 4))


def test_sis_importance_and_penalty_are_those_of_the_papers_equations():
    method = build_method(tiny(method="si:SI", **PLAIN))
    x, y = blobs([0, 1], rows=8)
    start, credit = kernel_of(method.solver_weights), 0
    for _ in range(3):
        errors = scipy.special.softmax(method.logits(x), axis=1) - np.eye(4)[y]
        before = kernel_of(method.solver_weights)
        method.step(tf.constant(x), tf.constant(y), {}, a_step())
        credit -= x.T @ errors / len(x) * (kernel_of(method.solver_weights) - before)
    method.end_task(None)
    expected = credit / ((kernel_of(method.solver_weights) - start) ** 2 + 0.1)
    np.testing.assert_allclose(kernel_of(method.importance), expected, rtol=1e-3, atol=1e-6)

    for weight in method.solver_weights.values():
        weight.assign_add(tf.fill(weight.shape, 2.0))
    penalty = method.step(tf.constant(x), tf.constant(y), {}, a_step())["si"]
    assert float(penalty) == pytest.approx(4 * method.metrics(x, y)["importance"], rel=1e-4)


def test_ders_buffer_is_a_fair_sample_with_the_logits_of_its_time():
    method = build_method(tiny(method="der:DERPlusPlus", **PLAIN))
    for index, (label, rows) in enumerate([(0, 3000), (1, 1000)]):
        method.end_task(TaskData(index, *blobs([label], rows)))
    bank = method.begin_task(None)
    assert len(bank["y"]) == 200 and 35 < np.sum(bank["y"]) < 65  # A quarter of them.
    np.testing.assert_allclose(bank["logits"], method.logits(bank["x"]), atol=1e-5)

    one = {name: column[:1] for name, column in bank.items()}
    log_shares = scipy.special.log_softmax(one["logits"][0])
    terms = method.step(bank["x"], bank["y"], one | {"logits": one["logits"] + 3}, a_step())
    assert float(terms["old_logits"]) == pytest.approx(9, rel=1e-4)
    assert float(terms["old_labels"]) == pytest.approx(-log_shares[int(one["y"][0])], rel=1e-4)


def test_both_pass_their_rehearsal_and_der_remembers(tmp_path, capsys):
    settings = {"solver.hidden": (32,), "solver.learning_rate": 0.02, "train.steps_per_task": 200}
    si, der = (
        experiment.run(short_digits(method=name, **settings), tmp_path / name[:2], lean=True)
        for name in ("si:SI", "der:DERPlusPlus")
    )
    assert "resumed run" not in capsys.readouterr().err
    first, second = si["method_metrics"]["importance"]
    assert 0 < first < second
    assert der["examples_kept"] == 200 and der["test"]["average_accuracy"] > 0.85


@pytest.mark.parametrize("name", ["si", "der"])
def test_an_example_uses_only_what_the_manual_names(name):
    source = (ROOT / f"examples/{name}.py").read_text("utf-8")
    manual = (ROOT / "docs/extending.md").read_text("utf-8")
    used = set(re.findall(r"\b(?:self|step|task|noise|replicas)\.(\w+)", source))
    used |= set(re.findall(r"^    def (\w+)", source, re.MULTILINE))
    own = set(re.findall(r"self\.(\w+) = ", source))
    assert [each for each in used - own if not re.search(rf"[`. ]{each}\b", manual)] == []
