"""python launch.py --config=experiments/custom.py --config.data.path=my.npz

The benchmark on your own .npz file, CSV, TSV or folder of images; or, with
--config.data.tfds=fashion_mnist, on a TFDS set. Unless the file gives the tasks, its classes
are split into disjoint ones.
`Learner()` and the learn command use this config too.
"""

from pgma_tf.config import AUTO, Config, Settings, build_config, presets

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
    "plus.hide_rows": True,
}


def tuned(method: str, num_tasks: int) -> Settings:
    """The first task decides the features, and all that `presets.for_data` sets for the method."""
    return dict.fromkeys([*FEATURES, "solver.generated", *presets.left_to_data(method)], AUTO)


PRESETS = {"mixture": tuned, "plus": tuned, "compact": tuned}


def get_config(preset: str = "mixture") -> Config:
    """Returns the config of a preset. They differ only in their method."""
    return build_config(__file__, preset)
