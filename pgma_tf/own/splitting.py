"""Makes an experiment's training, validation and test examples from the parts that a source has."""

from collections.abc import Mapping

import numpy as np

from pgma_tf import console
from pgma_tf.data.dataset import Examples, Label, groups_of, held_rows, hold_out
from pgma_tf.errors import UserError

_TEST_SHARE = 0.2  # Of a source with no test part.
_VALIDATION_SHARE = 0.1  # Of the training examples.
_MOST_SHOTS = 10  # A class with no more examples in a task cannot spare one for validation.


def split(
    parts: Mapping[str, Examples], share: float | None, used: Mapping[int, Label], source: str
) -> tuple[Examples, Examples, Examples]:
    """Returns the three splits. A validation part that is the only held-out one is for testing.

    `share` is `data.validation`, and `used` has the run's classes by their positions.
    """
    train, *held_out = parts.values()
    _check_counts(train, used, 1 if held_out else 3, f"{source} to train on")
    if not held_out:
        test, train = hold_out(train, _TEST_SHARE, at_least=1)
        validation, train = hold_out(train, share or _VALIDATION_SHARE, at_least=1)
        return train, validation, test
    test = held_out[-1]
    _check_counts(test, used, 1, f"{source} to test on")
    if len(held_out) > 1 and not share:
        return train, held_out[0], test
    return *_sparing_shots(train, share), test


def _sparing_shots(train: Examples, share: float | None) -> tuple[Examples, Examples]:
    """Divides a given training part into training and validation. Shots are in both."""
    held = held_rows(train, share or _VALIDATION_SHARE, at_least=1)
    groups = groups_of(train)
    is_shot = np.bincount(groups)[groups] <= (1 if share else _MOST_SHOTS)
    if is_shot.any():
        console.say(
            "Some classes have too few examples to hold one out, so they are validated on their "
            "training examples. That flatters validation accuracy: give a validation part."
        )
    return train.select(~held | is_shot), train.select(held | is_shot)


def _check_counts(examples: Examples, used: Mapping[int, Label], needed: int, where: str) -> None:
    counts = np.bincount(examples.y, minlength=max(used) + 1)
    rarest = min(used, key=lambda position: counts[position])
    if counts[rarest] < needed:
        raise UserError(
            f"The class {used[rarest]!r} has {counts[rarest]} example(s) in {where}, and "
            f"an experiment needs {needed}. Add some, or drop the class."
        )
