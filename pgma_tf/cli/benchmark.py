"""Measures how near training comes to this machine's rate of multiplying matrices.

  pgma benchmark --output=bench.json
  pgma benchmark --presets=compact --config.train.xla=True
  pgma benchmark --presets= --runs=fast,plus,compact,ridge
  pgma benchmark --presets= --features=cifar10,cifar10:patches

It times five-task MNIST's networks on random images; only --runs and --features need the data. The
run `ridge` is that method with the preset `fast`. Leave the machine idle meanwhile.
--config.KEY=VALUE changes a setting in every preset.
"""

import math

from absl import flags

from pgma_tf import experiment, storage
from pgma_tf.benchmark import suite
from pgma_tf.cli.arguments import LIST, OVERWRITE, TEXT, Flags, Overrides
from pgma_tf.config import Config, apply_overrides, flatten, get_config
from pgma_tf.config.building import identity
from pgma_tf.config.loading import dealt_out, share_settings
from pgma_tf.errors import UserError
from pgma_tf.reporting import speed
from pgma_tf.reporting.formats import aligned
from pgma_tf.storage import ownership

_OTHER_RUNS = {"ridge": ("mnist:fast", {"method": "ridge"})}  # For --runs, beside the presets.

FLAGS: Flags = {
    **OVERWRITE,
    "output": (TEXT, None, "Also write the figures, as JSON."),
    "presets": (LIST, "fast,compact,plus,paper,released", "Presets to time a step of."),
    "runs": (LIST, [], "Presets to time a whole run of."),
    "features": (LIST, [], "Experiments to time the extractor of."),
    "seconds": (flags.DEFINE_float, 4, "The rough length of each timing."),
}


def run(values: flags.FlagValues, overrides: Overrides) -> None:
    """Prints the tables, and writes the figures if asked to."""
    steps, runs, features = (parts := _configs(values, overrides)).values()
    for config in (*steps.values(), *(runs[name] for name in runs.keys() - _OTHER_RUNS)):
        if "wae.kind" not in identity(config) or config.train.distribute != "none":
            raise UserError("The benchmark times plus, pgma or gr, and on one device.")
    if not (steps or runs or features) or not 0 < values.seconds < math.inf:
        raise UserError(
            "There is nothing to time. Give --presets, --runs or --features, and --seconds over 0."
        )
    output = storage.user_path(values.output) if values.output else None
    if output and output.is_dir():
        raise UserError(f"--output={output} is a folder. Name a file, such as bench.json.")
    if output and not values.overwrite:
        ownership.require_replaceable_json(output, "give --overwrite", with_key="overrides")
    figures = suite.measure(parts, values.seconds) | {"overrides": overrides}
    hardware = figures["hardware"]
    print(f"\n{hardware['processor']}, {hardware['cores']} cores, {hardware['gpus']} GPUs\n")
    print("\n\n".join(speed.tables(figures, aligned)))
    if output:
        storage.write_json(output, figures, values.overwrite)


def _configs(values: flags.FlagValues, overrides: Overrides) -> dict[str, dict[str, Config]]:
    """Returns the configs of the steps, the whole runs and the extractors, by name."""
    experiments = {}
    for preset in values.presets:
        experiments["steps", preset] = f"mnist:{preset}", dict[str, str]()
    for name in values.runs:
        experiments["runs", name] = _OTHER_RUNS.get(name, (f"mnist:{name}", {}))
    for name in values.features:
        experiments["features", name] = name, {}

    configs = {
        key: apply_overrides(get_config(name), fixed) for key, (name, fixed) in experiments.items()
    }
    given = dealt_out(overrides, {key: flatten(config) for key, config in configs.items()})
    for key, (_, fixed) in experiments.items():
        apply_overrides(configs[key], {"data.num_tasks": 5} | given[key] | fixed)
    share_settings(list(configs.values()))
    parts: dict[str, dict[str, Config]] = {"steps": {}, "runs": {}, "features": {}}
    for (part, name), config in configs.items():
        parts[part][name] = experiment.check(config)
    return parts
