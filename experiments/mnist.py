"""python launch.py --config=experiments/mnist.py

Disjoint MNIST: each task brings new digits. The paper has 2 and 5 tasks.
"""

from pgma_tf.config import Config, Settings, build_config, presets

COMMON: Settings = {
    "name": "mnist",
    "data.name": "mnist",
    "features.kind": "pixels",
}

TWO_TASKS: Settings = {
    "wae.latent_size": 32,
    "train.steps_per_task": 1000,
    "wae.learning_rate": 0.0027,
    "solver.learning_rate": 0.0009,
    "train.decay_floor": 0.1,
    "loss.mmd": 6.0,
    "loss.eq8": 0.4,
    "loss.eq9": 11.0,
    "loss.encoder": 0.03,
    "loss.hidden": 0.09,
    "loss.logits": 0.02,
    "loss.growth": 0.0,
    "solver.keep": 0.85,
}

FIVE_TASKS: Settings = {
    "wae.latent_size": 32,
    "train.steps_per_task": 500,
    "wae.learning_rate": 0.0027,
    "solver.learning_rate": 0.00075,
    "train.decay_floor": 0.06,
    "loss.mmd": 15.0,
    "loss.eq8": 2.5,
    "loss.eq9": 0.035,
    "loss.encoder": 0.017,
    "loss.hidden": 0.013,
    "loss.logits": 0.1,
    "loss.growth": 0.2,
    "solver.keep": 0.7,
}

BY_METHOD: dict[str, Settings] = {
    "ewc": {"ewc.strength": 1000.0},
    "imm": {"imm.merge": "mean", "imm.l2_transfer": 0.01},
    "gr": {"gr.soft_labels": True, "wae.latent_size": 10, "loss.mmd": 30.0},
    "lwf": {"solver.learning_rate": 2e-5},
    "er": {"solver.learning_rate": 1e-4, "solver.keep": 0.5, "er.strength": 4.0},
    "joint": {"solver.learning_rate": 0.0025},
}
FIVE_TASKS_BY_METHOD = BY_METHOD | {"imm": {"imm.merge": "mode", "imm.l2_transfer": 0.001}}

# What the paper leaves open.
PAPER: Settings = presets.PAPER_MNIST | {
    "wae.latent_size": 12,
    "loss.mmd": 6.0,
    "loss.eq8": 3.0,
    "replay.batch_size": 64,
    "train.batch_size": 64,
}
PAPER_TWO_TASKS: Settings = {
    "hypernetwork.scale": 0.3,
    "hypernetwork.first_scale": 0.05,
    "loss.mmd": 40.0,
    "loss.eq9": 10.0,
    "loss.hidden": 0.2,
    "loss.logits": 0.4,
    "replay.dropout": False,
    "train.epochs": 6,  # The WAE needs them: the better its samples, the less is forgotten.
    "train.last_task_epochs": 2,
    "train.reset_adam": False,
}
PAPER_FIVE_TASKS: Settings = {
    "hypernetwork.scale": 0.05,
    "loss.eq9": 0.8,
    "loss.hidden": 0.3,
    "loss.logits": 0.8,
    "replay.bank_size": 5000,
    "train.epochs": 1,
}

FAST_RIDGE: Settings = {
    "features.kind": "patches",
    "patches.filters": 48,
    "patches.grid": 4,
    "patches.stride": 2,
    "ridge.width": 0,
}


def tuned(method: str, num_tasks: int) -> Settings:
    """Each method's settings, as chosen on validation data."""
    if method == "plus":
        return presets.PLUS_PIXELS | {"train.steps_per_task": max(3500 // num_tasks, 400)}
    if num_tasks <= 2:
        return TWO_TASKS | BY_METHOD.get(method, {})
    return FIVE_TASKS | FIVE_TASKS_BY_METHOD.get(method, {})


def paper(method: str, num_tasks: int) -> Settings:
    """Appendix B's model."""
    return PAPER | (PAPER_TWO_TASKS if num_tasks <= 2 else PAPER_FIVE_TASKS)


def fast(method: str, num_tasks: int) -> Settings:
    """`plus` with small networks; or for `ridge`, a few patches and no random units."""
    return FAST_RIDGE if method == "ridge" else presets.fast(tuned)(method, num_tasks)


def patches(method: str, num_tasks: int) -> Settings:
    """What `learn` chooses for these images."""
    length = {"train.steps_per_task": 4500 // num_tasks} if method == "plus" else {}
    return presets.patches(method, num_tasks) | presets.grey_patches(method) | length


PRESETS = {
    "compact": tuned,
    "plus": tuned,
    "fast": fast,
    "patches": patches,
    "paper": paper,
    "released": presets.released,
}


def get_config(preset: str = "compact") -> Config:
    """Returns the config of a preset."""
    return build_config(__file__, preset)
