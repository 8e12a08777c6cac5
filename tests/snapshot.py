"""python tests/snapshot.py FILE

Writes what every preset resolves to, and a hash of its weights after two tiny tasks. A change that
should alter no result leaves the file as it was, on one machine and at one thread count. It uses
the documented interface alone, so it also runs on an earlier commit, through PYTHONPATH.
The text presets need the word vectors under PGMA_DATA_DIR, and some presets download a model.
"""

import hashlib
import itertools
import json
import sys
from pathlib import Path

import numpy as np

import pgma_tf

PRESETS = {
    "mnist": ("compact", "paper", "released", "plus", "fast", "patches"),
    "shuffled_mnist": ("compact", "paper", "released", "plus", "fast"),
    "cifar10": ("compact", "paper", "plus", "fast", "pretrained", "patches"),
    "cifar100": ("compact", "plus"),
    "dbpedia": ("compact", "paper", "plus", "fast", "pretrained"),
    "thucnews": ("compact", "paper", "plus", "fast", "pretrained"),
    "digits": ("compact", "plus", "fast", "patches"),
    "custom": ("compact", "plus", "mixture"),
}
CLOSED_FORMS = ("lda", "ridge", "mixture")
METHODS = ("pgma", "plus", "adam", "ewc", "imm", "gr", "lwf", "er", "joint", *CLOSED_FORMS)
TASK_COUNTS = (1, 2, 3, 5, 10)
WORDS = {"dbpedia": "the river town album film school plant", "thucnews": "中 国 队 比 赛 房 价"}
SHAPES = {"mnist": (28, 28, 1), "digits": (8, 8, 1), "cifar": (32, 32, 3)}
LABELS = np.repeat(np.arange(4), 20)


def inputs_for(experiment):
    rng = np.random.default_rng(0)
    if experiment in WORDS:
        return np.array([" ".join(rng.choice(WORDS[experiment].split(), 9)) for _ in LABELS])
    if experiment == "custom":
        return rng.normal(size=(len(LABELS), 5)) + LABELS[:, None]
    shape = next(shape for name, shape in SHAPES.items() if name in experiment)
    white = 16 if experiment == "digits" else 255
    return rng.integers(0, white, (len(LABELS), *shape), np.uint8)


def resolved(name, method, tasks):
    config = pgma_tf.get_config(name)
    config.method = method
    config.data.num_tasks = tasks
    return pgma_tf.Learner(config).config.to_dict()


def trained(name, x, method=None):
    config = pgma_tf.get_config(name)
    if method:
        config.method = method
    config.features.steps = 4
    method = pgma_tf.Learner(config).config.method
    if method not in CLOSED_FORMS:
        config.train.steps_per_task = 2
    if method in ("pgma", "plus", "gr"):
        config.replay.bank_size = 400
    if method in ("mixture", "plus"):
        config.mixture.secret_noise = False
    learner = pgma_tf.Learner(config)
    for rows in [LABELS >= 0] if method == "joint" else [LABELS < 2, LABELS >= 2]:
        learner.learn(x[rows], LABELS[rows])
    weights = hashlib.sha256()
    for _, array in sorted(learner.method.state().items()):
        weights.update(array.tobytes())
    return {"config": learner.config.to_dict(), "weights": weights.hexdigest()}


def main(path):
    found = {}
    for experiment, presets in PRESETS.items():
        for preset in presets:
            name = f"{experiment}:{preset}"
            for method, tasks in itertools.product(METHODS, TASK_COUNTS):
                found[f"{name} {method} {tasks}"] = resolved(name, method, tasks)
            found[f"{name} trained"] = trained(name, inputs_for(experiment))
    for method in METHODS:
        found[f"digits {method} trained"] = trained("digits", inputs_for("digits"), method)
    on_users_data = ("mixture", "plus", "pgma", "gr")
    for like, method in itertools.product(("custom", "mnist", "cifar10"), on_users_data):
        found[f"custom {method} on {like}"] = trained("custom", inputs_for(like), method)
    Path(path).write_text(json.dumps(found, indent=1, sort_keys=True))


if __name__ == "__main__":
    main(sys.argv[1])
