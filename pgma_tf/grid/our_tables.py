"""The tables in the docs that the paper does not have."""

from pgma_tf.grid.paper import Cell, Layout, Run, setting_name
from pgma_tf.reporting.published import Problem

_MNIST: Problem = ("mnist", 5)
_CIFAR: Problem = ("cifar10", 5)
# Nine of its patches a side, which is the nearest to the preset's 128 pixels.
_DINO = (("features.model", "facebook/dinov2-small"), ("features.image_size", 126))
_CIFAR_100: Problem = ("cifar100", 10)
_RIVALS = {
    "ER, which keeps 200 examples": "er",
    "LDA": "lda",
    "Ridge, whose sums can give back examples": "ridge",
    "Joint": "joint",
}


def _plus(setting: Problem) -> Run:
    return Run(setting, "plus", preset="plus")


def _figures() -> Layout:
    rows = {}
    for setting in (
        ("mnist", 2),
        _MNIST,
        ("mnist", 10),
        ("shuffled_mnist", 3),
        ("shuffled_mnist", 5),
    ):
        same = min(setting, _MNIST) if setting[0] == "mnist" else setting  # They need no order.
        runs = _plus(setting), Run(same, "lda"), Run(same, "joint")
        rows[setting_name(setting)] = [Cell(run, None) for run in runs]
    return Layout("On pixels: average accuracy (%)", ["PGMA plus", "LDA", "Joint"], rows)


def _cifar100() -> Layout:
    runs = {
        "PGMA": Run(_CIFAR_100, "pgma"),
        "PGMA plus": _plus(_CIFAR_100),
        "GR": Run(_CIFAR_100, "gr"),
    }
    runs |= {name.replace("200", "2,000"): Run(_CIFAR_100, m) for name, m in _RIVALS.items()}
    rows = {name: [Cell(run, None)] for name, run in runs.items()}
    note = "Here † stands for features that the paper lacks; the images are the official ones."
    return Layout("On ResNet-18: average accuracy (%)", [setting_name(_CIFAR_100)], rows, note)


def _features() -> Layout:
    runs = {
        "PGMA, on the CNN": Run(_CIFAR, "pgma"),
        "Ridge, on the CNN": Run(_CIFAR, "ridge"),
        "PGMA plus, on patches": Run(_CIFAR, "plus", is_costly=True, preset="patches"),
        "Ridge, on patches": Run(_CIFAR, "ridge", is_costly=True, preset="patches"),
        "Ridge, on DINOv2-small": Run(_CIFAR, "ridge", "dinov2", _DINO, True, "pretrained"),
    }
    rows = {name: [Cell(run, None)] for name, run in runs.items()}
    note = "Here † stands for other features than the paper's; the images are the official ones."
    return Layout("Methods and features: average accuracy (%)", [setting_name(_CIFAR)], rows, note)


def _rivals() -> Layout:
    settings = (_MNIST, _CIFAR)
    methods = {"LwF": "lwf"} | _RIVALS
    rows = {
        "PGMA": [Cell(Run(s, "pgma"), None) for s in settings],
        "PGMA plus": [Cell(_plus(s), None) for s in settings],
    }
    rows |= {name: [Cell(Run(s, m), None) for s in settings] for name, m in methods.items()}
    title = "Methods that the paper lacks: average accuracy (%)"
    note = "Joint learns all tasks at once, and is the upper bound for PGMA's solver."
    return Layout(title, list(map(setting_name, settings)), rows, note)


def _precision() -> Layout:
    mixed = Run(_MNIST, "pgma", "bfloat16", (("train.precision", "bfloat16"),))
    rows = {"float32": [Cell(Run(_MNIST, "pgma"), None)], "bfloat16": [Cell(mixed, None)]}
    return Layout("PGMA by precision: average accuracy (%)", [setting_name(_MNIST)], rows)


TABLES = {
    "plus": _figures(),
    "cifar100": _cifar100(),
    "features": _features(),
    "rivals": _rivals(),
    "precision": _precision(),
}
