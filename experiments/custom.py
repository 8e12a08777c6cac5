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


def plus(method: str, num_tasks: int) -> Settings:
    """These values hold only until the first task shows what kind of inputs it has."""
    return presets.PLUS_FEATURES | {"plus.same_dropout": True}


def compact(method: str, num_tasks: int) -> Settings:
    """The paper's method, with MNIST's loss weights. Expect to tune them."""
    return {}


def get_config(preset: str = "plus") -> Config:
    """Returns the config of a preset."""
    weights = (
        (*presets.PLUS_PIXELS, *presets.PLUS_FEATURES, "loss.labels") if preset == "plus" else ()
    )
    following = {"follow_data": tuple(dict.fromkeys((*FEATURES, *SIZES, *weights)))}
    return build_config(preset, COMMON | following, {"plus": plus, "compact": compact})
