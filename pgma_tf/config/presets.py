"""The parts of presets that several experiments share. docs/fidelity.md gives their sources."""

from pgma_tf.config.editable import Recipe
from pgma_tf.config.schema import Settings

# Every other preset runs `pgma`, unless the user names a method.
METHOD_OF_PRESET = dict.fromkeys(("plus", "fast", "pretrained", "patches"), "plus")

IMAGE_MODEL = "timm/resnet18.a1_in1k"
ENGLISH_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Section 3, Algorithm 1, and the equations as they are printed.
PAPER: Settings = {
    "hypernetwork.hidden": (1000, 1000),
    "hypernetwork.rows_per_tnet": 10,
    "hypernetwork.keep": 1.0,
    "solver.fresh_codes": True,
    "solver.learning_rate": 1e-3,
    "wae.learning_rate": 1e-3,
    "wae.updates": 1,
    "train.shared_adam_count": False,
    "train.decay_floor": 1.0,
    "loss.encoder": 0.0,
    "loss.growth": 0.0,
    "loss.squared_wae": False,
    "loss.squared_solver": False,
    "loss.after_relu": False,
    "replay.codes": "encoded",
}

# Appendix B. It leaves Eq. 1's activation open. With a plain tanh, 250 generated rows swamp the
# logits at Adam's rate of 1e-3 and the cross entropy stays above chance, so they are bounded at
# the size of the shared weights, sqrt(1 / 1000).
PAPER_FEATURES: Settings = PAPER | {"solver.keep": 0.5, "hypernetwork.scale": 0.03}
PAPER_TEXT: Settings = PAPER_FEATURES | {"solver.hidden": (1000,), "solver.generated": (0.1, 0.25)}

# Our changes to replay, with the weights that go with them. docs/plus.md explains each.
PLUS_PIXELS: Settings = {
    "plus.gaussians": 10,
    "plus.temperature": 1.2,
    "plus.feature_noise": 0.7,
    "plus.smoothing": 0.06,
    "solver.generated": (0.0, 0.0, 0.1),
    "solver.learning_rate": 1.5e-3,
    "solver.keep": 0.9,
    "hypernetwork.hidden": (128, 128),
    "wae.hidden": (512,),
    "wae.latent_size": 32,
    "wae.learning_rate": 3e-3,
    "loss.mmd": 1.0,
    "loss.eq8": 0.01,
    "loss.eq9": 0.4,
    "loss.encoder": 0.0,
    "loss.hidden": 0.03,
    "loss.logits": 0.06,
    "loss.growth": 1.0,
    "replay.batch_size": 128,
    "train.batch_size": 128,
    "train.decay_floor": 0.03,
}
PLUS_FEATURES: Settings = PLUS_PIXELS | {
    "plus.gaussians": 3,
    "plus.temperature": 1.1,
    "plus.feature_noise": 1.0,
    "plus.smoothing": 0.0,
    "solver.learning_rate": 3e-4,
    "wae.hidden": (256,),
    "wae.latent_size": 64,
    "wae.learning_rate": 2e-3,
    "loss.mmd": 75.0,
    "loss.eq8": 0.1,
    "loss.eq9": 0.3,
    "loss.hidden": 0.005,
    "loss.growth": 0.9,
    "replay.batch_size": 64,
    "train.batch_size": 64,
    "train.decay_floor": 0.015,
}
PLUS_PRETRAINED: Settings = PLUS_FEATURES | {"plus.temperature": 1.0}
PLUS_SENTENCES: Settings = PLUS_PRETRAINED | {
    "plus.gaussians": 1,
    "plus.smoothing": 0.1,
    "solver.keep": 0.7,
    "loss.mmd": 30.0,
    "loss.logits": 0.2,
}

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


def patches(method: str, num_tasks: int) -> Settings:
    """Label-free features of an image's patches, meant for `ridge`. `plus` is untuned on them."""
    return {"features.kind": "patches"} | (PLUS_FEATURES if method == "plus" else {})


def fast(tuned: Recipe) -> Recipe:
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


def paper_mnist(method: str, num_tasks: int) -> Settings:
    """Appendix B's MNIST model. Where the paper is silent, it starts from the authors' code."""
    appendix = {
        "solver.hidden": (600, 600),
        "solver.generated": (0.1, 0.0, 0.33),
        "solver.keep": 0.7,
        # Appendix B says 2x2, but only this WAE has appendix C's 1,460,361 parameters.
        "wae.kernel_size": 4,
        "wae.latent_size": 8,
        "wae.batch_norm": True,
    }
    # That code's values forget the first task under the printed equations, so these were chosen
    # on validation data with narrow networks. docs/fidelity.md says more.
    tuned = {
        "hypernetwork.scale": 0.03,
        "loss.first_reconstruction": 0.05,
        "loss.eq8": 0.1,
        "loss.eq9": 1.0,
        "loss.hidden": 0.1,
        "loss.logits": 10.0,
    }
    return released(method, num_tasks) | PAPER | appendix | tuned
