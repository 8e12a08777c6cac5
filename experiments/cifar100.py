"""python launch.py --config=experiments/cifar100.py

CIFAR-100 in 10 tasks, on the features of a frozen ResNet-18 or, with the preset `vit`, of ViT-B/16.
It is not in the paper. The classes come in the field's usual order, that of seed 1993.
"""

from pgma_tf.config import Config, Settings, build_config, presets

COMMON: Settings = {
    "name": "cifar100",
    "data.name": "cifar100",
    "data.sort_rows": True,  # Both forms of the data then give the same result.
    "data.validation": 0.05,  # So all 10,000 test images are for testing, as in other papers.
    "data.num_tasks": 10,
    "data.order_seed": 1993,
    "features.model": presets.IMAGE_MODEL,
    "features.image_size": 64,
}

# Every method starts from the same solver, batches and length.
SHARED: Settings = presets.PLUS | {"train.steps_per_task": 400, "replay.bank_size": 40000}
FROM_THE_PRIOR: Settings = {"wae.hidden": (256,), "wae.latent_size": 64, "wae.learning_rate": 0.002}

TUNED: dict[str, Settings] = {
    "pgma": FROM_THE_PRIOR
    | {
        "solver.learning_rate": 0.0003,
        "loss.mmd": 1000.0,
        "loss.eq8": 8.0,
        "loss.eq9": 0.1,
        "loss.encoder": 4.0,
        "loss.hidden": 0.05,
        "loss.logits": 0.1,
        "loss.growth": 0.9,
        "replay.dropout": False,
    },
    "gr": FROM_THE_PRIOR
    | {
        "gr.soft_labels": True,
        "wae.latent_size": 16,
        "loss.mmd": 300.0,
        "solver.learning_rate": 3e-4,
        "solver.keep": 1.0,
    },
    "plus": {"solver.keep": 0.5, "plus.weights": (0.4, 0.0, 0.1)},
    "er": {"er.buffer_size": 2000},
}


# The backbone of today's papers. As in RanPAC's code, it gets pixels from 0 to 1.
VIT: Settings = {
    "features.model": "timm/vit_base_patch16_224.augreg_in21k",
    "features.image_size": 224,
    "features.normalise": False,
    "features.precision": "fastest",
}
TUNED_ON_VIT: dict[str, Settings] = {
    "pgma": {"loss.eq8": 2.0},
    "gr": {"solver.learning_rate": 1e-4},
}


def tuned(method: str, num_tasks: int) -> Settings:
    """Each method's settings, as chosen on validation data."""
    return SHARED | TUNED.get(method, {})


def vit(method: str, num_tasks: int) -> Settings:
    """Each method's settings on the features of ViT-B/16."""
    return tuned(method, num_tasks) | VIT | TUNED_ON_VIT.get(method, {})


PRESETS = {"compact": tuned, "plus": tuned, "vit": vit}


def get_config(preset: str = "compact") -> Config:
    """Returns the config of a preset."""
    return build_config(__file__, preset)
