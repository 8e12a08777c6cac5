"""Finds the classes that `data.class_order` names, and leaves out the others."""

import dataclasses
import unicodedata
from collections.abc import Sequence

import numpy as np

from pgma_tf import console
from pgma_tf.data.dataset import Dataset, Examples, Label
from pgma_tf.errors import UserError, unknown


def positions_of(order: Sequence[Label], names: Sequence[str]) -> tuple[int, ...]:
    """Returns the positions in `names` of the classes in `order`. An empty order has them all.

    Where classes are named by numbers, a number is a name, unless `order` has every position.
    """
    everything = tuple(range(len(names)))
    if not order:
        return everything
    if set(order) == set(everything):
        positions = tuple(map(int, order))
    else:
        by_name = {unicodedata.normalize("NFC", name): k for k, name in enumerate(names)}
        if not any(name.removeprefix("-").isdecimal() for name in names):
            by_name |= {str(position): position for position in everything}
        wanted = [unicodedata.normalize("NFC", str(entry)) for entry in order]
        for name in wanted:
            if name not in by_name:
                raise UserError(f"In config.data.class_order: {unknown('class', name, names)}")
        positions = tuple(by_name[name] for name in wanted)
    if len(set(positions)) < max(len(positions), min(len(names), 2)):
        raise UserError(
            f"config.data.class_order is {order}. It must hold at least two classes, each once."
        )
    return positions


def with_classes(dataset: Dataset, order: Sequence[Label]) -> Dataset:
    """Returns a data set of the classes in `order` alone. They keep their labels and names."""
    if not order:
        return dataset
    names = dataset.class_names
    positions = positions_of(order, names)
    kept = sorted(positions)
    if len(kept) == len(names):
        return dataclasses.replace(dataset, class_order=positions)
    console.say(f"Using {len(kept)} of the {len(names)} classes.")

    def renumbered(examples: Examples) -> Examples:
        part = examples.of_classes(kept)
        return dataclasses.replace(part, y=np.searchsorted(kept, part.y))

    labels = dataset.labels or range(len(names))
    return dataclasses.replace(
        dataset,
        train=renumbered(dataset.train),
        validation=renumbered(dataset.validation),
        test=renumbered(dataset.test),
        class_names=tuple(names[position] for position in kept),
        labels=tuple(labels[position] for position in kept),
        class_order=tuple(kept.index(position) for position in positions),
        origin=dataset.origin | {"same_as_paper": False},
    )
