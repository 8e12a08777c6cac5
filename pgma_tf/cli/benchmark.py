"""Times training, extractors, and what you wait for with your own data.

  pgma benchmark --output=bench.json
  pgma benchmark --presets=compact --config.train.xla=True
  pgma benchmark --presets= --runs=fast,plus,compact,ridge
  pgma benchmark --presets= --features=cifar10,cifar10:patches
  pgma benchmark --presets= --own=mixture,ranpac,forest

It times five-task MNIST's networks on random images; only --runs and --features need the data. The
run `ridge` is that method with the preset `fast`. Leave the machine idle meanwhile.
--config.KEY=VALUE changes a setting in every preset. --own times learn, predict and export on a
made-up table. It takes methods, `ranpac` for that frozen head, and scikit-learn's random `forest`.
"""

import math

from absl import flags

from pgma_tf import experiment, storage
from pgma_tf.benchmark import suite
from pgma_tf.cli.arguments import COUNT, LIST, OVERWRITE, TEXT, Flags, Overrides
from pgma_tf.config import Config, apply_overrides, get_config, plugins
from pgma_tf.config.resolving import share_settings
from pgma_tf.config.stored import settings_read
from pgma_tf.errors import UserError
from pgma_tf.reporting import speed
from pgma_tf.reporting.formats import aligned
from pgma_tf.storage import ownership

FLAGS: Flags = {
    **OVERWRITE,
    "output": (TEXT, None, "Also write the figures, as JSON."),
    "presets": (LIST, "fast,compact,plus,paper,released", "Presets to time a step of."),
    "runs": (LIST, [], "Presets to time a whole run of."),
    "features": (LIST, [], "Experiments to time the extractor of."),
    "own": (LIST, [], "Methods to time on a table, by command and from Python."),
    "rows": (COUNT, 1000, "The rows of the small table. The large one has 100 times as many."),
    "seconds": (flags.DEFINE_float, 4, "The rough length of each timing."),
}


def run(values: flags.FlagValues, overrides: Overrides) -> None:
    """Prints the tables, and writes the figures if asked to."""
    parts = _configs(values, overrides)
    output = storage.user_path(values.output) if values.output else None
    if output and output.is_dir():
        raise UserError(f"--output={output} is a folder. Name a file, such as bench.json.")
    if output and not values.overwrite:
        ownership.require_replaceable_json(output, "give --overwrite", with_key="overrides")
    figures = suite.measure(parts, values.seconds) | {"overrides": overrides}
    figures["own"] = suite.on_own_data(values.own, values.rows, values.seconds)
    hardware = figures["hardware"]
    print(f"\n{hardware['processor']}, {hardware['cores']} cores, {hardware['gpus']} GPUs\n")
    print("\n\n".join(speed.tables(figures, aligned)))
    if output:
        storage.write_json(output, figures, values.overwrite)


def _configs(values: flags.FlagValues, overrides: Overrides) -> dict[str, dict[str, Config]]:
    """Returns the configs of the steps, the whole runs and the extractors, by name."""

    def config(name: str, **fixed: str) -> Config:
        return apply_overrides(get_config(name), {"data.num_tasks": 5} | overrides | fixed)

    steps = {preset: config(f"mnist:{preset}") for preset in values.presets}
    runs = {
        name: config("mnist:fast", method="ridge") if name == "ridge" else config(f"mnist:{name}")
        for name in values.runs
    }
    features = {name: config(name) for name in values.features}
    if not (steps or runs or features or values.own) or not 0 < values.seconds < math.inf:
        raise UserError(
            "There is nothing to time. Give --presets, --runs, --features or --own, and "
            "--seconds over 0."
        )
    if overrides and not (steps or runs or features):
        raise UserError("--own times the defaults. Leave out the settings of --config.")
    for name in set(values.own) - {suite.FOREST}:
        plugins.class_for("method", suite.settings_of(name)["method"])
    share_settings([*steps.values(), *runs.values(), *features.values()], overrides)

    parts = {"steps": steps, "runs": runs, "features": features}
    for part, configs in parts.items():
        for name in configs:
            configs[name] = experiment.check(configs[name])
            if part != "features" and name != "ridge":
                _require_timeable(configs[name])
    return parts


def _require_timeable(config: Config) -> None:
    if "wae.kind" not in settings_read(config) or config.train.distribute != "none":
        raise UserError("The benchmark times plus, pgma or gr, and on one device.")
