"""python launch.py --config=experiments/custom.py --config.data.path=my.npz

The benchmark on your own .npz file, CSV, TSV or folder of images; or, with
--config.data.tfds=fashion_mnist, on a TFDS set. The classes are split into disjoint tasks.
`Learner()` and the learn command use this config too.
"""

from pgma_tf.config import Config, Settings, build_config, presets

FEATURES = (
    "features.kind",
    "features.model",
    "features.image_size",
    "features.max_side",
    "features.pixel_max",
)

COMMON: Settings = {
    "name": "custom",
    "data.name": "custom",
    "train.steps_per_task": None,
    "train.epochs": 5,
    "train.min_steps": 500,
    "train.max_steps": 10000,
    "gr.soft_labels": True,
}


def tuned(method: str, num_tasks: int) -> Settings:
    """The first task decides the features, and all that `presets.for_data` sets for the method."""
    kinds = [(1, False), (1000, False), (9999, False), (1000, True)]
    keys = [key for kind in kinds for key in presets.for_data(method, *kind, classes=0)[0]]
    return {"follow_data": tuple(dict.fromkeys((*FEATURES, "solver.generated", *keys)))}


def get_config(preset: str = "plus") -> Config:
    """Returns the config of a preset. The two differ only in their method."""
    return build_config(preset, COMMON, {"plus": tuned, "compact": tuned})
