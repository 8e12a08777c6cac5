"""The tables in the docs that the paper does not have."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pgma_tf.grid.paper import Cell, Layout, Run, setting_name
from pgma_tf.reporting.published import Problem
from pgma_tf.reporting.results import METHOD_NAMES

_MNIST, _CIFAR, _CIFAR100 = ("mnist", 5), ("cifar10", 5), ("cifar100", 10)
# Nine of its patches a side, which is the nearest to the preset's 128 pixels.
_DINO = (("features.model", "facebook/dinov2-small"), ("features.image_size", 126))
_PLUS = Run(_MNIST, "plus", preset="plus")
_CLOSED_FORMS = {"Mixture": "mixture", "Ridge, whose sums can give back examples": "ridge"}
_ON_CIFAR_100: dict[str, Run | str] = {"PGMA": "pgma", "PGMA plus": _PLUS, "GR": "gr"}
_HEAD = Run(_CIFAR100, "ridge", "relu", (("ridge.units", "relu"), ("ridge.width", 10000)))
_RIVALS: dict[str, Run | str] = {
    "ER, keeping 2,000 examples": "er",
    "LDA": "lda",
    **_CLOSED_FORMS,
    "RanPAC's frozen head": _HEAD,
    "Joint": "joint",
}
_ON_VIT = {
    METHOD_NAMES[method]: Run(_CIFAR100, method, preset="vit")
    for method in ("pgma", "plus", "gr", "ncm", "lda", "mixture", "ridge")
} | {
    "RanPAC's frozen head": replace(_HEAD, preset="vit"),
    "Joint": Run(_CIFAR100, "joint", preset="vit"),
}
_FEATURES = {
    "PGMA plus": Run(_CIFAR, "plus", preset="patches"),
    "Mixture": Run(_CIFAR, "mixture", preset="patches"),
    "Ridge": Run(_CIFAR, "ridge", preset="patches"),
    "Ridge, on DINOv2-small": Run(_CIFAR, "ridge", "dinov2", _DINO, "pretrained"),
}
# With no generated rows, the best of three listed trials of `loss.hidden` and `loss.logits`.
_EQ5_WEIGHTS: dict[Problem, tuple[float, float]] = {
    ("mnist", 2): (0.09, 0.02),
    ("mnist", 5): (0.013, 0.1),
    ("shuffled_mnist", 3): (0.0033, 0.053),
    ("shuffled_mnist", 5): (0.0033, 0.053),
    ("cifar10", 2): (0.1, 0.0833),
    ("cifar10", 5): (0.5, 0.3),
    ("dbpedia", 2): (0.04, 0.223),
    ("dbpedia", 3): (0.04, 0.223),
    ("dbpedia", 5): (0.01, 0.0333),
    ("thucnews", 2): (0.03, 0.1),
    ("thucnews", 5): (0.2, 0.67),
}
_EQ5_WEIGHTS_IN_PAPER = (0.0667, 0.133)


def _table(title: str, settings: Sequence[Problem], rows: Mapping[str, Run | str]) -> Layout:
    """Each row is a method or a run, repeated in every setting."""
    runs = {name: Run(_MNIST, r) if isinstance(r, str) else r for name, r in rows.items()}
    cells = {n: [Cell(replace(run, setting=s), None) for s in settings] for n, run in runs.items()}
    return Layout(f"{title}: average accuracy (%)", list(map(setting_name, settings)), cells)


def _generated_rows_in_pgma() -> Layout:
    def cells(run: Run, variant: str, hidden: float, logits: float) -> list[Cell]:
        changes = {"solver.generated": (0.0,) * 3, "loss.hidden": hidden, "loss.logits": logits}
        without = replace(run, variant=variant, changes=tuple(changes.items()))
        return [Cell(without, None), Cell(run, None, minus=without)]

    rows = {
        setting_name(setting): cells(Run(setting, "pgma"), "ungenerated", *weights)
        for setting, weights in _EQ5_WEIGHTS.items()
    }
    full = Run(("mnist", 2), "pgma", preset="paper")
    rows[f"{setting_name(full.setting)}, full size"] = cells(full, "shared", *_EQ5_WEIGHTS_IN_PAPER)
    return Layout("Average accuracy (%)", ["No generated rows", "Gain with them"], rows)


def _generated_rows_in_plus() -> Layout:
    """Its accuracies are on validation data, since they choose a setting."""

    def cells(setting: Problem, hidden_layers: int, percent: int) -> list[Cell]:
        run = Run(setting, "plus", preset="plus")
        if percent != 2:  # The shipped share.
            shares = (0.0,) * hidden_layers + (percent / 100,)
            run = replace(run, variant=f"last{percent}", changes=(("solver.generated", shares),))
        return [
            Cell(run, None, lambda results: 100 * results["validation"]["average_accuracy"]),
            Cell(run, None, lambda results: results["seconds"]["train"]),
        ]

    rows = {f"{p}%": cells(_MNIST, 2, p) + cells(_CIFAR100, 1, p)[:1] for p in (0, 2, 33, 100)}
    columns = ["MNIST (%)", "its seconds", "CIFAR-100 (%)"]
    return Layout("Generated rows of the last layer", columns, rows)


TABLES = {
    "generated": _generated_rows_in_pgma(),
    "plus": _table("With one new digit a task", [("mnist", 10)], {"PGMA plus": _PLUS}),
    "cifar100": _table("On ResNet-18", [_CIFAR100], {**_ON_CIFAR_100, **_RIVALS}),
    "vit": _table("On ViT-B/16", [_CIFAR100], _ON_VIT),
    "hypernetwork": _generated_rows_in_plus(),
    "features": _table("On patches, or on a pretrained model", [_CIFAR], _FEATURES),
    "rivals": _table(
        "More baselines",
        [_MNIST, _CIFAR],
        {"LwF": "lwf", "ER, keeping 200 examples": "er", **_CLOSED_FORMS},
    ),
    "precision": _table(
        "In bfloat16",
        [_MNIST],
        {"PGMA": Run(_MNIST, "pgma", "bfloat16", (("train.precision", "bfloat16"),))},
    ),
}
