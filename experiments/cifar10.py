"""python launch.py --config=experiments/cifar10.py

Disjoint CIFAR-10, on the features of a CNN that the first task trains. The paper has 2 and 5 tasks.
"""

from pgma_tf.config import Config, Settings, build_config, presets

COMMON: Settings = {
    "name": "cifar10",
    "data.name": "cifar10",
    "data.sort_rows": True,  # Every form of the official data then gives the same result.
    "features.kind": "cnn",
    "features.steps": 2500,
    "features.precision": "fastest",
}

TWO_TASKS: Settings = {
    "wae.hidden": (256,),
    "wae.latent_size": 64,
    "train.steps_per_task": 800,
    "wae.learning_rate": 0.002,
    "solver.learning_rate": 0.0001,
    "train.decay_floor": 0.024,
    "loss.mmd": 200.0,
    "loss.eq8": 0.045,
    "loss.eq9": 2.2,
    "loss.encoder": 2.3,
    "loss.hidden": 0.3,
    "loss.logits": 0.25,
    "loss.growth": 0.0,
    "solver.keep": 0.94,
}

FIVE_TASKS: Settings = {
    "wae.hidden": (256,),
    "wae.latent_size": 64,
    "train.steps_per_task": 500,
    "wae.learning_rate": 0.0022,
    "solver.learning_rate": 0.00017,
    "train.decay_floor": 0.03,
    "loss.mmd": 600.0,
    "loss.eq8": 8.0,
    "loss.eq9": 0.1,
    "loss.encoder": 4.0,
    "loss.hidden": 0.5,
    "loss.logits": 0.3,
    "loss.growth": 0.9,
    "solver.keep": 0.95,
}

BY_METHOD: dict[str, Settings] = {
    "ewc": {"ewc.strength": 100.0},
    "imm": {
        "imm.merge": "mode",
        "imm.l2_transfer": 0.005,
        "solver.learning_rate": 0.00025,
        "solver.keep": 0.7,
    },
    "gr": {"gr.soft_labels": True, "wae.latent_size": 32, "solver.learning_rate": 5e-05},
    "er": {"solver.learning_rate": 2e-5, "solver.keep": 0.5, "er.strength": 4.0},
    "lda": {"lda.shrinkage": 0.03},
    "joint": {"solver.learning_rate": 0.001, "solver.keep": 0.9},
}
FIVE_TASKS_BY_METHOD: dict[str, Settings] = BY_METHOD | {
    "pgma": {"train.steps_per_task": 800, "solver.learning_rate": 0.0001},
    "imm": {
        "imm.merge": "mode",
        "imm.l2_transfer": 0.03,
        "solver.learning_rate": 5e-05,
        "train.steps_per_task": 800,
    },
    "gr": {
        "gr.soft_labels": True,
        "wae.hidden": (512, 256),
        "wae.latent_size": 16,
        "solver.learning_rate": 1.5e-05,
        "train.steps_per_task": 800,
    },
}

PAPER: Settings = presets.PAPER_FEATURES | {
    "solver.hidden": (1000, 1000),
    "solver.generated": (0.1, 0.0, 0.25),
    # The paper leaves the rest open.
    **presets.PAPER_LENGTH,
    "wae.hidden": (256,),
    "loss.mmd": 200.0,
    "loss.eq8": 0.7,
    "loss.eq9": 22.0,
    "loss.hidden": 1.0,
    "loss.logits": 1.0,
}
PAPER_TWO_TASKS: Settings = {"replay.batch_size": 256, "train.batch_size": 256}
PAPER_FIVE_TASKS: Settings = {
    "loss.eq9": 5.0,
    "replay.bank_size": 5000,
    "replay.dropout": False,
    "train.epochs": 1,
}

PLUS: Settings = presets.PLUS | {
    "wae.latent_size": 64,
    "replay.batch_size": 128,
    "train.batch_size": 64,
    "train.steps_per_task": 700,
}
PRETRAINED: Settings = {"features.model": presets.IMAGE_MODEL, "features.image_size": 128}


def tuned(method: str, num_tasks: int) -> Settings:
    """Each method's settings, as chosen on validation data."""
    if method == "plus":
        return PLUS
    if num_tasks <= 2:
        return TWO_TASKS | BY_METHOD.get(method, {})
    return FIVE_TASKS | FIVE_TASKS_BY_METHOD.get(method, {})


def paper(method: str, num_tasks: int) -> Settings:
    """Appendix B's model."""
    return PAPER | (PAPER_TWO_TASKS if num_tasks <= 2 else PAPER_FIVE_TASKS)


def pretrained(method: str, num_tasks: int) -> Settings:
    """Any method on the features of ResNet-18."""
    return PRETRAINED | tuned(method, num_tasks)


PRESETS = {
    "compact": tuned,
    "paper": paper,
    "plus": tuned,
    "fast": presets.fast(tuned),
    "pretrained": pretrained,
    "patches": presets.patches,
}


def get_config(preset: str = "compact") -> Config:
    """Returns the config of a preset."""
    return build_config(__file__, preset)
