"""The parts of presets that several experiments share. docs/fidelity.md gives their sources."""

from collections.abc import Callable

from pgma_tf.config.values import Settings

Preset = Callable[[str, int], Settings]  # From the method and the number of tasks.

# Every other preset runs `pgma`, unless the user names a method.
METHOD_OF_PRESET = dict.fromkeys(("plus", "fast", "pretrained", "patches"), "plus")
METHOD_OF_PRESET["mixture"] = "mixture"

IMAGE_MODEL = "timm/resnet18.a1_in1k"
ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Section 3, Algorithm 1, and the equations as they are printed. What they leave open comes last,
# and in each experiment's file. It was chosen on validation data.
PAPER: Settings = {
    "hypernetwork.hidden": (1000, 1000),
    "hypernetwork.rows_per_tnet": 10,
    "solver.fresh_codes": True,
    "solver.learning_rate": 1e-3,
    "wae.learning_rate": 1e-3,
    "train.decay_floor": 1.0,
    "loss.encoder": 0.0,
    "loss.growth": 0.0,
    "loss.squared_wae": False,
    "loss.squared_solver": False,
    "loss.after_relu": False,
    "replay.bank_size": 10000,
    "replay.dropout": True,
}
PAPER_LENGTH: Settings = {
    "train.steps_per_task": None,
    "train.epochs": 2,
    "train.last_task_epochs": 1,  # A longer one forgets more than it learns.
}
# Appendix B. It leaves Eq. 1's activation open. With a plain tanh, the generated rows swamp the
# shared ones at Adam's rate of 1e-3, so they are bounded near the size of those.
PAPER_MNIST: Settings = PAPER | {
    **PAPER_LENGTH,
    "solver.generated": (0.1, 0.0, 0.33),
    "solver.keep": 0.7,
    "wae.kind": "conv",
    "wae.hidden": (64, 128, 256),
    "hypernetwork.scale": 0.1,
    "hypernetwork.first_scale": 0.01,
}
PAPER_FEATURES: Settings = PAPER | {"solver.keep": 0.5, "hypernetwork.scale": 0.03}
PAPER_TEXT: Settings = PAPER_FEATURES | {
    "solver.hidden": (1000,),
    "solver.generated": (0.1, 0.25),
    # The paper leaves the rest open.
    "replay.bank_size": 4000,
    "replay.batch_size": 64,
    "train.batch_size": 64,
    "train.steps_per_task": 150,
}
PAPER_TEXT_FIVE_TASKS: Settings = PAPER_TEXT | {
    "loss.mmd": 200.0,
    "loss.eq8": 0.7,
    "loss.eq9": 5.0,
    "loss.hidden": 0.3,
    "loss.logits": 1.0,
}

# `plus` on features. These and the next were chosen on validation data.
PLUS: Settings = {
    "solver.hidden": (512,),
    "solver.generated": (0.0, 0.02),
    "solver.keep": 0.8,
    "solver.learning_rate": 1e-3,
    "hypernetwork.hidden": (64,),
    "wae.hidden": (),
    "wae.latent_size": 128,
    "wae.learning_rate": 5e-3,
    "loss.mmd": 1.0,
    "loss.eq8": 0.1,
    "loss.eq9": 3.0,
    "loss.encoder": 0.0,
    "loss.hidden": 0.0,
    "loss.logits": 0.0,
    "replay.batch_size": 96,
    "replay.dropout": True,  # Or the solver could take dropout to mean "new".
    "train.batch_size": 32,
    "train.decay_floor": 0.02,
}
_WITH_QUADRATIC: Settings = {"plus.weights": (0.8, 0.0, 0.2)}
# A linear decoder gives poor images, so pixels get a hidden layer in the WAE, and Eq. 5.
PLUS_PIXELS: Settings = PLUS | {
    "plus.gaussians": 10,
    "plus.temperature": 1.2,
    "plus.smoothing": 0.03,
    "solver.hidden": (600, 600),
    "solver.generated": (0.0, 0.0, 0.02),
    "solver.keep": 0.9,
    "solver.learning_rate": 1.5e-3,
    "wae.hidden": (512,),
    "wae.latent_size": 32,
    "wae.learning_rate": 3e-3,
    "loss.eq8": 0.01,
    "loss.eq9": 0.4,
    "loss.hidden": 0.03,
    "loss.logits": 0.06,
    "replay.batch_size": 128,
    "train.batch_size": 128,
}
_PLUS_NARROW: Settings = PLUS | {
    "plus.gaussians": 10,
    "solver.hidden": (256, 256),
    "solver.keep": 0.7,
    "solver.learning_rate": 3e-3,
    "replay.batch_size": 128,
    "train.batch_size": 64,
    "train.epochs": 25,
    "train.min_steps": 150,
}
# Thousands of features, as `patches` gives.
PLUS_WIDE: Settings = PLUS | {
    "plus.smoothing": 0.04,
    "plus.weights": (0.5, 0.5, 0.0),
    "solver.keep": 0.5,
    "solver.learning_rate": 5e-4,
    "wae.learning_rate": 5e-4,
    "loss.eq8": 0.01,
    "loss.eq9": 0.1,
    "replay.bank_size": 10000,
    "train.batch_size": 64,
    "train.epochs": 3,
}
_NARROW, _WIDE = 32, 2048
# The paper's method and the baselines on a user's features. The MMD's weight follows their width.
_ON_FEATURES: Settings = {
    "wae.hidden": (256,),
    "loss.eq8": 2.0,
    "loss.eq9": 1.0,
    "loss.encoder": 4.0,
    "loss.hidden": 0.03,
    "loss.growth": 0.9,
}
_MOST_GENERATED = 2000  # Values for each example, in the paper's method.
_ASSUMED_CLASSES = 100  # If none are declared, as in `learn`.

# `plus`, smaller: for trying ideas.
FAST: Settings = {
    "solver.hidden": (256, 256),
    "solver.generated": (0.0, 0.0, 0.25),
    "hypernetwork.hidden": (128,),
    "wae.hidden": (256,),
    "replay.bank_size": 5000,
    "replay.batch_size": 80,
    "train.batch_size": 80,
    "train.steps_per_task": 200,
    "train.eval_every": 100,
}


def left_to_data(method: str) -> tuple[str, ...]:
    """Returns every key that `for_data` can set for a method."""
    if method == "plus":
        return (*PLUS_PIXELS, *_PLUS_NARROW, *PLUS_WIDE)
    return (*_ON_FEATURES, "wae.latent_size", "loss.mmd")


def for_data(method: str, width: int, is_pixels: bool, classes: int) -> tuple[Settings, int]:
    """Returns a method's settings for a user's data, and the rows that it should generate."""
    if method == "plus":
        return {"train.min_steps": 500} | _plus_for(width, is_pixels), 10
    rows = max(_MOST_GENERATED // (classes or _ASSUMED_CLASSES), 1)
    if is_pixels:
        return {}, rows
    code_size = min(width, max(width // 6, 16), 32)
    return _ON_FEATURES | {"wae.latent_size": code_size, "loss.mmd": 0.3 * width}, rows


def _plus_for(width: int, is_pixels: bool) -> Settings:
    if is_pixels:
        return PLUS_PIXELS
    if width <= _NARROW:
        return _PLUS_NARROW | _WITH_QUADRATIC | {"wae.latent_size": width}
    if width < _WIDE:
        return PLUS | _WITH_QUADRATIC | {"wae.latent_size": min(width, PLUS["wae.latent_size"])}
    if width < 2 * _WIDE:  # A step is still cheap.
        return PLUS_WIDE | {"train.epochs": 5}
    return PLUS_WIDE


def grey_patches(method: str) -> Settings:
    """`plus` and `mixture` take fewer features than `ridge` does."""
    fewer = {"patches.filters": 64, "patches.grid": 4}
    return {"plus": fewer | {"patches.stride": 2}, "mixture": fewer}.get(method, {})


def patches(method: str, num_tasks: int) -> Settings:
    """Label-free features of an image's patches, for `plus`, `mixture` or `ridge`."""
    for_plus = PLUS_WIDE if method == "plus" else {}
    return {"features.kind": "patches"} | for_plus


def fast(tuned: Preset) -> Preset:
    """Returns the `fast` preset of an experiment, given its tuned settings."""
    return lambda method, num_tasks: tuned(method, num_tasks) | FAST


def released(method: str, num_tasks: int) -> Settings:
    """The settings of the authors' public MNIST code, which are the same for every method."""
    width = 600 if num_tasks > 3 else 100
    return {
        "solver.hidden": (width, width),
        "solver.generated": (0.0, 0.0, 80 / width),
        "solver.keep": 0.8,
        "solver.init_scale": 0.01,
        "solver.fresh_codes": True,
        "solver.learning_rate": 1e-3,
        "hypernetwork.hidden": (1000, 1000),
        "hypernetwork.rows_per_tnet": 10,
        "hypernetwork.keep": 0.7,
        "hypernetwork.init_scale": 0.01,
        "wae.kind": "conv",
        "wae.hidden": (64, 128, 256),
        "wae.kernel_size": 4,
        "wae.latent_size": 32 if num_tasks > 3 else 64,
        "wae.input_noise": 0.01,
        "wae.init_scale": 0.01,
        "wae.learning_rate": 1e-3,
        "wae.clip_norm": 3.0,
        "wae.updates": 2,
        "wae.shared_prior": True,
        "wae.pretrain_steps": 200,
        "loss.first_reconstruction": 0.05 * 0.1,
        "loss.reconstruction": 0.05 * 0.5 * num_tasks,
        "loss.mmd": 1.0,
        "loss.eq8": 0.01,
        "loss.eq9": 0.01,
        "loss.encoder": 1.0,
        "loss.hidden": 0.01 * num_tasks,
        "loss.logits": 0.01 * num_tasks,
        "loss.growth": 0.0,
        "loss.squared_wae": False,
        "replay.bank_size": 40000,
        "replay.batch_size": 400,
        "replay.with_replacement": False,
        "replay.codes": "released",
        "train.steps_per_task": None,
        "train.epochs": 5,
        "train.last_task_epochs": 20,
        "train.batch_size": 100,
        "train.batches": "independent",
        "train.decay_floor": 1.0,
        "train.adam_beta1": 0.5,
        "train.shared_adam_count": True,
        "train.reset_adam": False,
    }
