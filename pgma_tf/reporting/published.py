"""The figures published in Hu et al. (2019). Accuracies are in percent.

A problem is an experiment's name and its task count.
"""

Problem = tuple[str, int]
Figures = dict[str, dict[Problem, float]]


def _table(settings: list[Problem], **rows: tuple[float, ...]) -> Figures:
    return {method: dict(zip(settings, row, strict=True)) for method, row in rows.items()}


# fmt: off
TABLE_1 = _table(
    [("shuffled_mnist", 3), ("mnist", 2), ("cifar10", 2), ("thucnews", 2), ("dbpedia", 2),
     ("dbpedia", 3)],
    adam=(91.46, 48.64, 41.99, 46.78, 47.66, 41.10),
    ewc=(96.70, 48.96, 37.75, 45.02, 53.95, 35.89),
    gr=(97.57, 89.96, 65.11, 81.55, 88.41, 82.14),
    imm=(97.92, 94.12, 62.98, 80.32, 92.65, 85.31),
    pgma=(98.14, 96.53, 69.51, 85.12, 94.70, 88.06),
)
TABLE_2 = _table(
    [("shuffled_mnist", 5), ("mnist", 5), ("dbpedia", 5), ("cifar10", 5), ("thucnews", 5)],
    gr=(94.54, 75.47, 63.71, 31.09, 47.35),
    imm=(96.09, 67.25, 64.04, 32.36, 46.61),
    pgma=(96.77, 81.70, 69.68, 40.47, 52.93),
)
TABLE_7 = _table(
    [("shuffled_mnist", 3), ("shuffled_mnist", 5), ("mnist", 2), ("mnist", 5), ("cifar10", 2),
     ("thucnews", 2), ("dbpedia", 2), ("dbpedia", 3), ("dbpedia", 5)],
    adam=(98.30, 98.27, 97.28, 95.78, 83.98, 93.56, 95.30, 97.52, 98.45),
    ewc=(98.12, 97.99, 96.97, 95.61, 75.38, 86.72, 96.11, 96.55, 93.32),
    gr=(98.10, 97.18, 96.34, 92.31, 77.82, 87.20, 93.18, 89.40, 98.76),
    imm=(97.06, 95.36, 95.07, 86.94, 48.74, 65.08, 93.84, 85.72, 70.19),
    pgma=(98.15, 97.26, 96.22, 93.47, 73.75, 86.36, 96.01, 91.14, 82.99),
)
# fmt: on

# Table 3 and the text below it, on MNIST in two tasks, by the percentage of generated rows.
TABLE_3_GR = 88.71
TABLE_3_LAST_LAYER = {0: 90.96, 20: 92.44, 40: 93.96, 60: 94.51, 80: 96.07, 100: 96.05}
TABLE_3_FIRST_LAYER = {40: 94.31}  # With 20% of the last layer.

TABLE_4 = {"DPG + DG + constraints": 96.07, "DG + constraints": 90.96, "DG + labels": 88.21}

# Table 6, in seconds on CIFAR-10. Its other cells are not legible in our copy of the paper.
TABLE_6_PER_EPOCH = {"pgma": 10.836}
TABLE_6_TEST = {"ewc": 0.703, "gr": 0.728, "pgma": 0.930}

# Appendix C, in MB. It counts 32 bytes a parameter and 8 a pixel, and gives IMM's for one task.
MEMORY = {"pgma": 151.49, "gr": 70.13, "imm": 38.96, "data": 358.89}


def average_accuracy(setting: Problem, method: str) -> float | None:
    """Returns the figure of Table 1 or 2, if there is one."""
    return (TABLE_1.get(method, {}) | TABLE_2.get(method, {})).get(setting)
