"""python launch.py --config=experiments/custom.py --config.data.path=my.npz

The benchmark on your own .npz file, CSV, TSV or folder of images; or, with
--config.data.tfds=fashion_mnist, on a TFDS set. The classes are split into disjoint tasks.
`Learner()` and the learn command use this config too.
"""

from pgma_tf.config import Config, Settings, build_config, presets

SIZES = ("solver.hidden", "wae.hidden", "wae.latent_size")
FEATURES = ("features.kind", "features.model", "features.image_size", "features.max_side")

COMMON: Settings = {
    "name": "custom",
    "data.name": "custom",
    "train.steps_per_task": None,
    "train.epochs": 5,
    "train.min_steps": 500,
    "train.max_steps": 10000,
}


def tuned(method: str, num_tasks: int) -> Settings:
    """These values hold only until the first task shows what kind of inputs it has."""
    if method == "pgma":  # It has MNIST's loss weights. Expect to tune them.
        return {"follow_data": (*FEATURES, *SIZES)}
    weights = (*presets.PLUS_PIXELS, *presets.PLUS_FEATURES, "loss.labels")
    following = tuple(dict.fromkeys((*FEATURES, *SIZES, *weights)))
    return presets.PLUS_FEATURES | {"replay.dropout": True, "follow_data": following}


def compact(method: str, num_tasks: int) -> Settings:
    """The baselines start from the settings of `pgma`, and not from those of `plus`."""
    return tuned(method if method == "plus" else "pgma", num_tasks)


def get_config(preset: str = "plus") -> Config:
    """Returns the config of a preset."""
    return build_config(preset, COMMON, {"plus": tuned, "compact": compact})
