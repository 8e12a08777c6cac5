"""How a model does on each class of a file, for the terminal, CSV, Markdown or LaTeX."""

import collections
from collections.abc import Callable, Iterable, Mapping

from pgma_tf.reporting import formats
from pgma_tf.reporting.formats import aligned

Grid = list[list[str]]

_WIDEST_MATRIX = 12
_LISTED = 10


class Confusion(dict[str, tuple[int, int, bool]]):
    """For each label: its right answers, its examples, and whether the model has learned it."""

    def __init__(self, counts: Mapping[tuple[str, str], int], known: Iterable[str]) -> None:
        """Takes the count of each (true, predicted) pair, and the model's classes."""
        self.counts = collections.Counter(counts)
        self.predicted: collections.Counter[str] = collections.Counter()
        seen: collections.Counter[str] = collections.Counter()
        for (true, predicted), count in counts.items():
            seen[true] += count
            self.predicted[predicted] += count
        known = dict.fromkeys(known)
        order = known | dict.fromkeys(sorted(seen))
        self.labels = [label for label in order if seen[label] or self.predicted[label]]
        super().__init__({n: (self.counts[n, n], seen[n], n in known) for n in order if seen[n]})

    def table(self) -> Grid:
        """Returns each label's examples and measures."""
        rows = [["label", "examples", "accuracy (%)", "precision (%)", "recall (%)", "F1 (%)"]]
        for label, (right, examples, _) in self.items():
            shares = (right / examples, *self.measures(label))
            rows.append([label, str(examples), *(f"{100 * share:.2f}" for share in shares)])
        return rows

    def matrix(self) -> Grid:
        """Returns the counts, with a row for each true label and a column for each predicted."""
        rows = [[true, *(str(self.counts[true, p]) for p in self.labels)] for true in self]
        return [["true / predicted", *self.labels], *rows]

    def measures(self, label: str) -> tuple[float, float, float]:
        """Returns precision, recall and F1. A label that is never predicted has no precision: 0."""
        (right, examples, _), predicted = self[label], self.predicted[label]
        return right / max(predicted, 1), right / examples, 2 * right / (examples + predicted)


def summary(scores: Confusion) -> str:
    """Returns the table, the confusions, and the accuracy over all examples."""
    right, total = (sum(score[k] for score in scores.values()) for k in (0, 1))
    means = [sum(each) / len(scores) for each in zip(*map(scores.measures, scores), strict=True)]
    rows = [row[:2] + row[3:] for row in scores.table()]  # A class's accuracy is its recall.
    rows.append(["mean of classes", "", *(f"{100 * mean:.2f}" for mean in means)])
    lines = [_for_terminal(rows), "", _for_terminal(_confusions(scores)), ""]
    if unknown := [label for label, (_, _, is_known) in scores.items() if not is_known]:
        listed = ", ".join(map(repr, unknown[:_LISTED])) + ", ..." * (len(unknown) > _LISTED)
        lines.append(f"Not learned yet, and so counted as wrong: {listed}")
    return "\n".join([*lines, f"Accuracy: {right / total:.2%} ({right:,} of {total:,})"])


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
