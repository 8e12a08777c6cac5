"""How a model does on each class of a file, for the terminal, CSV, Markdown or LaTeX."""

import collections
import warnings
from collections.abc import Callable, Iterable, Mapping

import numpy as np

from pgma_tf.reporting import formats
from pgma_tf.reporting.formats import aligned

Grid = list[list[str]]

_WIDEST_MATRIX = 12
_LISTED = 10


class Confusion:
    """How often each label was taken for each class, and each label's precision, recall and F1."""

    def __init__(self, counts: Mapping[tuple[str, str], int], known: Iterable[str]) -> None:
        """Takes the count of each (true, predicted) pair, and the model's classes."""
        from sklearn.metrics import precision_recall_fscore_support

        self.counts = collections.Counter(counts)
        true, predicted = zip(*counts, strict=True)
        known, occurring = list(known), {*true, *predicted}
        self.unknown = sorted(set(true).difference(known))
        self.labels = [label for label in (*known, *self.unknown) if label in occurring]
        with warnings.catch_warnings(action="ignore"):  # It takes few pairs a label for regression.
            *measures, sizes = precision_recall_fscore_support(
                true, predicted, labels=self.labels, sample_weight=list(counts.values())
            )
        self.examples = {n: int(size) for n, size in zip(self.labels, sizes, strict=True) if size}
        self.measures = dict(zip(self.labels, np.transpose(measures).tolist(), strict=True))

    def table(self) -> Grid:
        """Returns each label's examples and measures. A class's accuracy is its recall."""
        rows = [["label", "examples", "accuracy (%)", "precision (%)", "recall (%)", "F1 (%)"]]
        for label, examples in self.examples.items():
            precision, recall, f1 = _in_percent(self.measures[label])
            rows.append([label, str(examples), recall, precision, recall, f1])
        return rows

    def matrix(self) -> Grid:
        """Returns the counts, with a row for each true label and a column for each predicted."""
        rows = [[true, *(str(self.counts[true, p]) for p in self.labels)] for true in self.examples]
        return [["true / predicted", *self.labels], *rows]


def summary(scores: Confusion) -> str:
    """Returns the table, the confusions, and the accuracy over all examples."""
    right, total = sum(scores.counts[n, n] for n in scores.labels), scores.counts.total()
    means = np.mean([scores.measures[label] for label in scores.examples], axis=0)
    rows = [row[:2] + row[3:] for row in scores.table()]
    rows.append(["mean of classes", "", *_in_percent(means)])
    lines = [_for_terminal(rows), "", _for_terminal(_confusions(scores)), ""]
    if unknown := scores.unknown:
        listed = ", ".join(map(repr, unknown[:_LISTED])) + ", ..." * (len(unknown) > _LISTED)
        lines.append(f"Not learned yet, and so counted as wrong: {listed}")
    return "\n".join([*lines, f"Accuracy: {right / total:.2%} ({right:,} of {total:,})"])


def _in_percent(shares: Iterable[float]) -> list[str]:
    return [f"{100 * share:.2f}" for share in shares]


def _confusions(scores: Confusion) -> Grid:
    """Returns the matrix or, if that is too wide to read, its largest mistakes."""
    if len(scores.labels) <= _WIDEST_MATRIX:
        return scores.matrix()
    wrong = [[true, p, str(n)] for (true, p), n in scores.counts.most_common() if true != p]
    return [["most often, this", "was taken for", "times"], *wrong[:_LISTED]]


def _for_terminal(rows: Grid) -> str:
    return aligned([list(map(formats.for_terminal, row)) for row in rows])


FORMATS: dict[str, Callable[[Grid], str]] = {
    ".csv": formats.csv_lines,
    ".md": formats.markdown_lines,
    ".tex": formats.latex_lines,
}
