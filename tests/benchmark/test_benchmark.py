"""The benchmark's arithmetic and its report. No test here depends on a time."""

import json

import pytest
import tensorflow as tf
from helpers import blobs, build_method, tiny

from pgma_tf import Learner, UserError, cli, get_config
from pgma_tf.benchmark import arithmetic
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.data.dataset import InputSpec
from pgma_tf.methods.pgma import PGMA
from pgma_tf.training.threads import prefers_one_thread


def test_products_are_counted_and_unused_ones_are_not():
    def function(a, b, c):
        tf.matmul(a, a, transpose_a=True)
        return tf.matmul(a, b, transpose_a=True), tf.linalg.matvec(c, a)

    a, b, c = tf.zeros((5, 3)), tf.zeros((5, 7)), tf.zeros((5, 2, 3))
    assert arithmetic.count(function, a, b, c) == 2 * 3 * 5 * 7 + 2 * 5 * 2 * 3


def test_a_convolution_and_each_of_its_gradients_count_alike():
    def function(x, kernel):
        y = tf.nn.conv2d(x, kernel, strides=2, padding="SAME")
        return tf.gradients(tf.reduce_sum(y**2), [x, kernel])

    forward = 2 * (5 * 4 * 4 * 7) * (2 * 2 * 3)
    assert arithmetic.count(function, tf.zeros((5, 8, 8, 3)), tf.zeros((2, 2, 3, 7))) == 3 * forward


@pytest.mark.parametrize("xla", [False, True])
def test_a_plain_step_has_its_hand_counted_arithmetic(xla):
    first, later = 6 * 24, 24 * 16 + 16 * 4  # Weights. The inputs need no gradient.
    step = arithmetic.of_step(build_method(tiny(method="adam", train__xla=xla)), {})
    assert step == 2 * 32 * (2 * first + 3 * later)


def test_a_run_counts_its_steps_and_a_bank_for_each_later_task():
    method = build_method(tiny(method="gr"))
    bank = 2 * 300 * ((3 * 24 + 24 * 6) + (6 * 24 + 24 * 16 + 16 * 4))  # Decoder and solver.
    assert arithmetic.of_run(method, [0, 0, 0]) == 2 * bank
    first, replaying = arithmetic.of_run(method, [1]), arithmetic.of_run(method, [0, 1]) - bank
    assert arithmetic.of_run(method, [5, 7]) == 5 * first + bank + 7 * replaying
    assert replaying > first


def test_the_compiled_part_of_pgmas_bank_is_counted():
    method = build_method(tiny(solver__generated=(0.0, 0.0, 0.25)))
    wae, solver = 2 * (6 * 24 + 24 * 3), 6 * 24 + 24 * 16 + 16 * 4
    assert arithmetic.of_run(method, [0, 0]) == 2 * 300 * (wae + solver + 3 * 8 + 8 * 16)


def test_a_convolutional_wae_without_layers_is_refused():
    config, inputs = resolve(tiny(wae__kind="conv", wae__hidden=())), InputSpec((8, 8), True)
    with pytest.raises(UserError, match="at least one layer"):
        PGMA(config, inputs, 4)


@pytest.mark.parametrize(("eager", "xla"), [(True, False), (False, True)])
def test_the_step_also_runs_eagerly_and_under_xla(eager, xla):
    x, y = blobs([0, 1])
    learner = Learner(tiny(train__xla=xla, train__steps_per_task=10), classes=range(4))
    tf.config.run_functions_eagerly(eager)
    try:
        assert (learner.learn(x, y).predict(x) == y).mean() > 0.9
    finally:
        tf.config.run_functions_eagerly(False)


@pytest.mark.process
def test_the_command_prints_and_stores_every_figure(real_data, tmp_path, capsys):
    real_data("mnist")
    small = ["--config.train.steps_per_task=2", "--config.data.num_tasks=2", "--seconds=0.05"]
    output = tmp_path / "bench.json"
    command = ["benchmark", "--presets=fast", "--runs=fast", f"--output={output}", *small]
    assert cli.main(command) == 0
    figures = json.loads(output.read_text())
    step, run = figures["steps"]["fast"], figures["runs"]["fast"]
    assert figures["format_version"] == 4 and len(figures["matmul_rates"]) == 3
    for part, seconds in ((step, step["step_seconds"]), (run, run["train_seconds"])):
        limit = part["operations"] / part["matmul_rate"]
        assert part["ratio_to_limit"] == pytest.approx(seconds / limit)
    assert run["steps"] == [2, 2] and run["operations"] > 2 * step["operations"]
    printed = capsys.readouterr().out
    assert "Step / limit" in printed and f"{100 * run['test_accuracy']:.2f}" in printed


@pytest.mark.process
def test_ridge_and_an_extractor_are_timed_too(real_data, tmp_path, capsys):
    real_data("mnist")
    output, small = tmp_path / "bench.json", ["--seconds=0.05", "--config.data.num_tasks=2"]
    command = ["benchmark", "--presets=", "--runs=ridge", "--features=mnist:patches", *small]
    own_key = "--config.ridge.penalty=1"  # Only one of the two configs has it.
    assert cli.main([*command, own_key, f"--output={output}"]) == 0
    figures = json.loads(output.read_text())
    assert figures["runs"]["ridge"]["test_accuracy"] > 0.98
    assert figures["runs"]["ridge"]["ratio_to_limit"] is None
    assert figures["features"]["mnist:patches"]["width"] == 2 * 64 * 4 * 4
    assert "2,048" in capsys.readouterr().out


@pytest.mark.multiprocess
def test_own_data_is_timed_on_two_sizes_beside_a_forest(tmp_path, capsys):
    output, small = tmp_path / "bench.json", ["--rows=60", "--seconds=0.001"]
    command = ["benchmark", "--presets=", "--own=mixture,forest", f"--output={output}", *small]
    assert cli.main(command) == 0
    own = json.loads(output.read_text())["own"]
    assert list(own) == ["mixture, 60", "mixture, 6,000", "forest, 60", "forest, 6,000"]
    in_python = {"learn_seconds", "predict_seconds", "accuracy"}
    commands = {"learn_command_seconds", "predict_command_seconds"}
    exports = {"export_seconds", "exported_predict_seconds"}
    assert own["mixture, 60"].keys() == in_python | commands | exports
    assert own["forest, 60"].keys() == in_python
    assert own["mixture, 6,000"]["accuracy"] > own["mixture, 60"]["accuracy"] + 0.2
    assert f"{own['mixture, 6,000']['learn_command_seconds']:.3f}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--own=mixtrue", "Did you mean 'mixture'?"),
        ("--presets=fats", "Did you mean 'fast'?"),
        ("--presets=", "nothing to time"),
        ("--output=.", "is a folder"),
        ("--config.method=lda", "pgma or gr"),
    ],
)
def test_mistakes_are_refused_before_any_timing(flag, message, capsys):
    assert cli.main(["benchmark", flag]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "method", "cores", "expected"),
    [
        ("mnist", "pgma", 2, True),
        ("mnist", "pgma", 8, False),
        ("mnist", "lda", 2, False),
        ("mnist:released", "pgma", 2, False),
        ("cifar10", "pgma", 2, False),
        ("dbpedia:pretrained", "pgma", 2, False),
    ],
)
def test_only_small_dense_steps_on_two_cores_get_one_thread(
    name, method, cores, expected, monkeypatch
):
    monkeypatch.setattr("pgma_tf.runtime.usable_cores", lambda: cores)
    config = resolve(apply_overrides(get_config(name), {"method": method}))
    assert prefers_one_thread(config) == expected
