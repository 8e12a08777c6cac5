"""python launch.py --config=experiments/dbpedia.py

DBPedia's 14 classes of abstracts, on random units of GloVe. The paper has 2, 3 and 5 tasks.
"""

from pgma_tf.config import Config, Settings, build_config, presets

COMMON: Settings = {
    "name": "dbpedia",
    "data.name": "dbpedia",
    "features.kind": "word_units",
    "features.vectors": "glove.6B.50d.txt",
    "units.count": 1024,
}

NETWORKS: Settings = {
    "wae.hidden": (256,),
    "wae.latent_size": 32,
    "wae.learning_rate": 0.0022,
    "solver.learning_rate": 0.00017,
    "train.decay_floor": 0.03,
    "loss.mmd": 150.0,
    "loss.eq8": 1.0,
    "loss.eq9": 1.0,
    "loss.encoder": 4.0,
    "loss.hidden": 0.12,
    "loss.logits": 0.67,
    "loss.growth": 0.6,
    "solver.keep": 0.95,
}

BY_METHOD: dict[str, Settings] = {
    "ewc": {"ewc.strength": 10000.0},
    "imm": {"imm.merge": "mode", "imm.l2_transfer": 0.003},
    "gr": {"gr.soft_labels": True},
    "joint": {"solver.learning_rate": 0.001},
}
THREE_TASKS_BY_METHOD: dict[str, Settings] = BY_METHOD | {
    "imm": {"imm.merge": "mode", "imm.l2_transfer": 0.02},
    "gr": {"gr.soft_labels": True, "wae.latent_size": 16},
}
FIVE_TASKS_BY_METHOD: dict[str, Settings] = THREE_TASKS_BY_METHOD | {
    "pgma": {"solver.learning_rate": 0.0003, "loss.hidden": 0.03, "loss.logits": 0.1},
}

PLUS: Settings = presets.PLUS | {
    "wae.latent_size": 64,
    "replay.batch_size": 128,
    "train.batch_size": 64,
    "train.steps_per_task": 800,
    "solver.keep": 0.5,
    "solver.learning_rate": 0.0005,
    "plus.smoothing": 0.04,
}
PRETRAINED: Settings = {"features.model": presets.ENGLISH_MODEL}


def tuned(method: str, num_tasks: int) -> Settings:
    """Each method's settings, as chosen on validation data."""
    if method == "plus":
        return PLUS
    if num_tasks <= 2:
        return NETWORKS | {"train.steps_per_task": 700} | BY_METHOD.get(method, {})
    if num_tasks == 3:
        return NETWORKS | {"train.steps_per_task": 500} | THREE_TASKS_BY_METHOD.get(method, {})
    return NETWORKS | {"train.steps_per_task": 400} | FIVE_TASKS_BY_METHOD.get(method, {})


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
