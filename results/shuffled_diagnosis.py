"""python results/shuffled_diagnosis.py

Shows, on validation data, where PGMA loses accuracy on five tasks of shuffled MNIST when a third
of the output layer is generated.
"""

import json

import numpy as np

import pgma_tf
from pgma_tf.data.tasks import make_tasks
from pgma_tf.datasets import load_dataset
from pgma_tf.methods.pgma import PGMA


def accuracy(method: PGMA, x: np.ndarray, y: np.ndarray, codes: np.ndarray) -> float:
    """Classifies `x` with the weights generated from `codes`."""
    logits = method.solver(x, generated=method.hypernetwork(codes))[-1]
    return round(100 * float(np.mean(np.argmax(logits, axis=1) == y)), 2)


def main() -> None:
    """Trains, and prints one list over the tasks for each measure."""
    config = pgma_tf.get_config("shuffled_mnist")
    config.data.num_tasks = 5
    config.solver.generated = (0.0, 0.0, 0.3333)
    config.train.steps_per_task = 1200
    config.loss.mmd = 78.0
    config = pgma_tf.resolve(config)
    tasks = make_tasks(load_dataset(config.data), config.data)
    learner = pgma_tf.Learner(config, range(10))
    y, inputs, first_codes, when_learned = tasks[0].validation.y, [], [], []
    for task in tasks:
        method = learner.learn(task.train.x, task.train.y).method
        assert isinstance(method, PGMA)
        inputs.append(learner.extract(task.validation.x))
        first_codes.append(method.wae.encode(inputs[-1]).numpy())
        when_learned.append(accuracy(method, inputs[-1], y, first_codes[-1]))

    assert isinstance(method, PGMA)
    rng = np.random.default_rng(0)
    codes = [method.wae.encode(x).numpy() for x in inputs]
    # A sample belongs to the task whose mean image it overlaps most.
    samples = method.draw_samples(5000, rng)["x"].numpy()
    nearest = (samples @ np.stack([x.mean(axis=0) for x in inputs], axis=1)).argmax(axis=1)

    def with_codes(given: list[np.ndarray]) -> list[float]:
        return [accuracy(method, x, y, z) for x, z in zip(inputs, given, strict=True)]

    report = {
        "accuracy when learned": when_learned,
        "accuracy at the end": with_codes(codes),
        "with the codes from when it was learned": with_codes(first_codes),
        "with other examples' codes": with_codes([rng.permutation(z) for z in codes]),
        "with zero codes": with_codes([0 * z for z in codes]),
        "root mean square of its codes": [round(float(np.mean(z**2) ** 0.5), 2) for z in codes],
        "share of replay": (np.bincount(nearest, minlength=5) / 50).round(1).tolist(),
    }
    print(json.dumps(report))


if __name__ == "__main__":
    main()
