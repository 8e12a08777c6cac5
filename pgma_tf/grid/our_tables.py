"""The tables in the docs that the paper does not have."""

from typing import Any

from pgma_tf.grid.paper import Cell, Layout, Run, setting_name
from pgma_tf.reporting.published import Problem

_MNIST: Problem = ("mnist", 5)
_CIFAR: Problem = ("cifar10", 5)
# Nine of its patches a side, which is the nearest to the preset's 128 pixels.
_DINO = (("features.model", "facebook/dinov2-small"), ("features.image_size", 126))
_LONG = {"train.steps_per_task": 1200, "train.warp": 1.0}
_ORDERS = ((9, 8, 7, 6, 5, 4, 3, 2, 1, 0), (4, 7, 3, 0, 9, 5, 1, 8, 2, 6))
_ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "No Gaussians: replay from N(0, I) (1)": ("prior", {"plus.gaussians": 0}),
    "One Gaussian a class (1)": ("one-gaussian", {"plus.gaussians": 1}),
    "No noise on decoded rows (2)": ("no-feature-noise", {"plus.feature_noise": 0.0}),
    "No label smoothing (3)": ("no-smoothing", {"plus.smoothing": 0.0}),
    "No hypernetwork": ("no-hypernetwork", {"solver.generated": (0.0, 0.0, 0.0)}),
}


def _plus(setting: Problem, variant: str = "", changes: dict[str, Any] | None = None) -> Run:
    return Run(setting, "plus", variant, tuple((changes or {}).items()), preset="plus")


def _beside_baselines(run: Run, setting: Problem | None = None) -> list[Cell]:
    """Adds LDA and Joint on the same features. Neither depends on the order of the classes."""
    rivals = [Run(setting or run.setting, method) for method in ("lda", "joint")]
    return [Cell(each, None) for each in (run, *rivals)]


def _figures() -> Layout:
    rows = {setting_name(_MNIST): _beside_baselines(_plus(_MNIST))}
    for order in _ORDERS:
        digits = "".join(map(str, order))
        run = _plus(_MNIST, f"order{digits}", {"data.class_order": order})
        rows[f"The same, in the order {digits}"] = _beside_baselines(run)
    long = _beside_baselines(_plus(_MNIST, "long", _LONG))
    long[-1] = Cell(Run(_MNIST, "joint", "long", tuple(_LONG.items())), None)
    rows["The same, longer and on warped images"] = long
    rows["MNIST, 10 tasks"] = _beside_baselines(_plus(("mnist", 10)), _MNIST)
    for setting in (("shuffled_mnist", 3), ("shuffled_mnist", 5), ("cifar10", 2), ("cifar10", 5)):
        rows[setting_name(setting)] = _beside_baselines(_plus(setting))
    return Layout("Beyond the paper: average accuracy (%)", ["PGMA plus", "LDA", "Joint"], rows)


def _ablation() -> Layout:
    settings = (_MNIST, _CIFAR)
    plus, lda, joint = zip(*(_beside_baselines(_plus(s)) for s in settings), strict=True)
    rows = {"PGMA plus": list(plus)}
    for name, (variant, changes) in _ABLATIONS.items():
        rows[name] = [Cell(_plus(s, variant, changes), None) for s in settings]
    rows["No label smoothing (3)"][1] = plus[1]
    rows |= {"LDA": list(lda), "Joint": list(joint)}
    note = (
        "Each row differs from the first as its name says, with no new tuning. The preset for "
        "five-task CIFAR-10 has no label smoothing to remove."
    )
    return Layout("Ablation: average accuracy (%)", list(map(setting_name, settings)), rows, note)


def _features() -> Layout:
    runs = {
        "PGMA, on the CNN": Run(_CIFAR, "pgma"),
        "PGMA plus, on the CNN": _plus(_CIFAR),
        "Ridge, on the CNN": Run(_CIFAR, "ridge"),
        "Ridge, on patches": Run(_CIFAR, "ridge", is_costly=True, preset="patches"),
        "Ridge, on DINOv2-small": Run(_CIFAR, "ridge", "dinov2", _DINO, True, "pretrained"),
    }
    rows = {name: [Cell(run, None)] for name, run in runs.items()}
    note = "Here † stands for other features than the paper's; the images are the official ones."
    return Layout("Methods and features: average accuracy (%)", [setting_name(_CIFAR)], rows, note)


def _rivals() -> Layout:
    settings = (_MNIST, _CIFAR)
    methods = {
        "LwF": "lwf",
        "ER, which keeps 200 examples": "er",
        "LDA": "lda",
        "Ridge": "ridge",
        "Joint": "joint",
    }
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
    "ablation": _ablation(),
    "features": _features(),
    "rivals": _rivals(),
    "precision": _precision(),
}
