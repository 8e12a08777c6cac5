"""python launch.py --config=experiments/digits.py

scikit-learn's 8x8 digits in two tasks: a first run that needs no download.
"""

from pgma_tf.config import Config, Settings, build_config, presets

COMMON: Settings = {
    "name": "digits",
    "data.name": "digits",
    "features.kind": "pixels",
    "features.pixel_max": 16.0,
    "wae.hidden": (128,),
    "solver.hidden": (128,),
    "solver.generated": (0.0, 0.3125),
    "hypernetwork.hidden": (64,),
    "lda.frequencies": 500,
}

TUNED: Settings = {
    "wae.latent_size": 12,
    "train.steps_per_task": 800,
    "wae.learning_rate": 0.0027,
    "solver.learning_rate": 0.001,
    "train.decay_floor": 0.06,
    "loss.mmd": 3.0,
    "loss.eq8": 0.3,
    "loss.eq9": 0.05,
    "loss.encoder": 0.0,
    "loss.hidden": 0.013,
    "loss.logits": 0.05,
    "loss.growth": 0.2,
    "solver.keep": 0.9,
}

PLUS: Settings = presets.PLUS_PIXELS | {
    "solver.generated": (0.0, 0.3125),
    "solver.hidden": (128,),
    "wae.hidden": (128,),
    "wae.latent_size": 12,
    "loss.mmd": 0.1,
    "train.steps_per_task": 800,
}


def tuned(method: str, num_tasks: int) -> Settings:
    """Each method's settings, as chosen on validation data."""
    if method == "plus":
        return PLUS
    return TUNED


def fast(method: str, num_tasks: int) -> Settings:
    """`plus`, shorter. Its networks are small already."""
    return tuned(method, num_tasks) | {"train.steps_per_task": 300, "replay.bank_size": 5000}


PRESETS = {"compact": tuned, "plus": tuned, "fast": fast, "patches": presets.patches}


def get_config(preset: str = "compact") -> Config:
    """Returns the config of a preset."""
    return build_config(__file__, preset)
