"""python launch.py --config=experiments/shuffled_mnist.py

Shuffled MNIST: each task has all digits under its own order of pixels. The paper has 3 and 5 tasks.
"""

from pgma_tf.config import Config, Settings, build_config, presets

COMMON: Settings = {
    "name": "shuffled_mnist",
    "data.name": "mnist",
    "data.scenario": "shuffled",
    "data.num_tasks": 3,
    "features.kind": "pixels",
}

# Only 20 rows are generated: docs/reproduction.md says why more of them hurt here.
THREE_TASKS: Settings = {
    "solver.generated": (0.0, 0.0, 0.033),
    "wae.latent_size": 64,
    "train.steps_per_task": 2000,
    "wae.learning_rate": 0.0018,
    "solver.learning_rate": 0.0009,
    "train.decay_floor": 0.16,
    "loss.mmd": 78.0,
    "loss.eq8": 1.4,
    "loss.eq9": 0.044,
    "loss.encoder": 0.28,
    "loss.hidden": 0.0033,
    "loss.logits": 0.053,
    "loss.growth": 1.1,
    "solver.keep": 0.9,
}

FIVE_TASKS: Settings = THREE_TASKS | {"train.steps_per_task": 1500, "loss.mmd": 250.0}

BY_METHOD: dict[str, Settings] = {
    "adam": {"solver.learning_rate": 0.0002},
    "ewc": {"ewc.strength": 1000.0},
    "imm": {"imm.merge": "mode", "imm.l2_transfer": 0.001},
    "gr": {"gr.soft_labels": True, "wae.latent_size": 16, "loss.mmd": 30.0},
}
LONGER: Settings = {"train.steps_per_task": 3000, "train.decay_floor": 0.02}
THREE_TASKS_BY_METHOD = BY_METHOD | {
    "pgma": LONGER,
    "gr": BY_METHOD["gr"] | LONGER,
    "imm": BY_METHOD["imm"] | {"solver.keep": 0.75},
}

# What the paper leaves open.
PAPER: Settings = presets.PAPER_MNIST | {
    "hypernetwork.scale": 0.01,
    "loss.mmd": 50.0,
    "loss.eq8": 3.0,
    "loss.eq9": 0.5,
    "replay.bank_size": 5000,
    "replay.batch_size": 64,
    "replay.dropout": False,
    "train.batch_size": 512,  # At a constant rate, a smaller batch ends less accurate.
    "train.last_task_epochs": None,
    "train.reset_adam": False,
}
PAPER_THREE_TASKS: Settings = {"loss.hidden": 0.03, "loss.logits": 0.05, "train.epochs": 8}
PAPER_FIVE_TASKS: Settings = {"loss.hidden": 0.06, "loss.logits": 0.08, "train.epochs": 4}

PLUS: Settings = presets.PLUS_PIXELS | {
    "plus.gaussians": 3,
    "plus.labels": 0.0,  # No task brings a new class, so Eq. 5 is enough.
    "plus.smoothing": 0.06,
    "plus.temperature": 1.1,
    "solver.learning_rate": 0.0014,
    "wae.hidden": (256,),
    "wae.latent_size": 48,
    "wae.learning_rate": 0.0018,
    "loss.hidden": 0.05,
    "loss.logits": 0.035,
    "replay.batch_size": 48,
    "replay.dropout": False,
    "train.steps_per_task": 1400,
}


def tuned(method: str, num_tasks: int) -> Settings:
    """Each method's settings, as chosen on validation data."""
    if method == "plus":
        return PLUS
    if num_tasks <= 3:
        return THREE_TASKS | THREE_TASKS_BY_METHOD.get(method, {})
    return FIVE_TASKS | BY_METHOD.get(method, {})


def paper(method: str, num_tasks: int) -> Settings:
    """Appendix B's model."""
    return PAPER | (PAPER_THREE_TASKS if num_tasks <= 3 else PAPER_FIVE_TASKS)


PRESETS = {
    "compact": tuned,
    "plus": tuned,
    "fast": presets.fast(tuned),
    "paper": paper,
    "released": presets.released,
}


def get_config(preset: str = "compact") -> Config:
    """Returns the config of a preset."""
    return build_config(__file__, preset)
