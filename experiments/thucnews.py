"""python launch.py --config=experiments/thucnews.py

THUCNews' 10 classes of Chinese news, on random units of character vectors. The paper has 2 and 5
tasks.
"""

from pgma_tf.config import Config, Settings, build_config, presets

COMMON: Settings = {
    "name": "thucnews",
    "data.name": "thucnews",
    "features.kind": "word_units",
    "features.vectors": "chinese",
    "features.tokens": "characters",
    "units.reach": 200.0,
}

FIVE_TASKS: Settings = {
    "wae.hidden": (256,),
    "wae.latent_size": 32,
    "train.steps_per_task": 400,
    "wae.learning_rate": 0.0022,
    "solver.learning_rate": 0.00017,
    "train.decay_floor": 0.03,
    "loss.mmd": 300.0,
    "loss.eq8": 8.0,
    "loss.eq9": 0.1,
    "loss.encoder": 4.0,
    "loss.hidden": 0.2,
    "loss.logits": 0.67,
    "loss.growth": 0.9,
    "solver.keep": 0.95,
}

TWO_TASKS: Settings = FIVE_TASKS | {
    "train.steps_per_task": 700,
    "loss.mmd": 600.0,
    "loss.eq8": 1.0,
    "loss.eq9": 1.0,
    "loss.hidden": 0.12,
}

BY_METHOD: dict[str, Settings] = {
    "pgma": {"solver.learning_rate": 0.0004, "loss.hidden": 0.03, "loss.logits": 0.1},
    "ewc": {"ewc.strength": 300000.0},
    "imm": {"imm.merge": "mode", "imm.l2_transfer": 0.001, "solver.learning_rate": 0.001},
    "gr": {"gr.soft_labels": True},
    "lda": {"lda.shrinkage": 0.03},
    "joint": {"solver.learning_rate": 0.001, "solver.keep": 0.9},
}
FIVE_TASKS_BY_METHOD: dict[str, Settings] = BY_METHOD | {
    "pgma": {},
    "ewc": {"ewc.strength": 1e6},
    "imm": {"imm.merge": "mode", "imm.l2_transfer": 0.001, "solver.learning_rate": 0.0005},
    "gr": {"gr.soft_labels": True, "wae.latent_size": 16, "solver.learning_rate": 0.00011},
}

PLUS: Settings = presets.PLUS | {
    "wae.latent_size": 64,
    "replay.batch_size": 128,
    "train.batch_size": 64,
    "train.steps_per_task": 400,
}
PRETRAINED: Settings = {"features.model": presets.MULTILINGUAL_MODEL}


def tuned(method: str, num_tasks: int) -> Settings:
    """Each method's settings, as chosen on validation data."""
    if method == "plus":
        return PLUS
    if num_tasks <= 2:
        return TWO_TASKS | BY_METHOD.get(method, {})
    return FIVE_TASKS | FIVE_TASKS_BY_METHOD.get(method, {})


def paper(method: str, num_tasks: int) -> Settings:
    """Appendix B's model. What neither the paper nor our trials decide is as in `compact`."""
    own = presets.PAPER_TEXT if num_tasks <= 3 else presets.PAPER_TEXT_FIVE_TASKS
    return tuned(method, num_tasks) | own


def pretrained(method: str, num_tasks: int) -> Settings:
    """Any method on the features of a sentence encoder."""
    return PRETRAINED | tuned(method, num_tasks)


PRESETS = {
    "compact": tuned,
    "paper": paper,
    "plus": tuned,
    "fast": presets.fast(tuned),
    "pretrained": pretrained,
}


def get_config(preset: str = "compact") -> Config:
    """Returns the config of a preset."""
    return build_config(__file__, preset)
