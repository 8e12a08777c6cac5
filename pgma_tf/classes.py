"""A model's classes, and the outputs that they need."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from pgma_tf.data.dataset import Label
from pgma_tf.errors import UserError


@dataclasses.dataclass(frozen=True)
class Classes:
    """The labels in the order of the output layer, which is the order in which they arrived.

    A layer that grows has a spare output, which is never a label. It learns what every class yet to
    come would have learned in a full layer, and each new class starts as a copy of it.
    """

    labels: tuple[Label, ...] = ()

    def __len__(self) -> int:
        """Returns the number of classes."""
        return len(self.labels)

    def including(self, labels: Sequence[Label]) -> "Classes":
        """Returns these classes, followed by the new ones among a task's labels."""
        if self.labels and type(labels[0]) is not type(self.labels[0]):
            raise UserError(
                f"The label {labels[0]!r} is not of the type of earlier ones, such as "
                f"{self.labels[0]!r}. Labels must be all ints or all strings."
            )
        new = sorted(set(labels) - set(self.labels))
        return Classes((*self.labels, *new))

    def positions(self, labels: Sequence[Label]) -> np.ndarray:
        """Returns each label's output."""
        positions = {label: position for position, label in enumerate(self.labels)}
        if others := set(labels) - positions.keys():
            raise UserError(
                f"The label {others.pop()!r} is in no task so far. Leave its examples out."
            )
        return np.array([positions[label] for label in labels], np.int32)

    def outputs_needed(self, before: "Classes", outputs: int, grows_ahead: float) -> int:
        """Returns the size for an output layer that had `outputs` for the classes `before`.

        A layer that is not built yet has 0 outputs. `grows_ahead` is that of `Method`.
        """
        has_grown = len(self) > len(before)
        if not outputs:
            return len(self) + 1 if has_grown else len(self)
        if has_grown and len(self) >= outputs:
            return int(len(self) * (1 + grows_ahead)) + 1
        return outputs
