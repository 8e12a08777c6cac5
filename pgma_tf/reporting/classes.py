"""How a model does on each class of a file, for the terminal, CSV, Markdown or LaTeX."""

import collections
from collections.abc import Callable, Iterable, Mapping

from pgma_tf.reporting import escaping
from pgma_tf.reporting.terminal import aligned

Scores = Mapping[str, tuple[int, int, bool]]  # By label: right, examples, and if it is known.
Grid = list[list[str]]

# How each report here begins.
HEADS = rb"label,examples,|true / predicted,|\| (label \| examples|true / predicted) \||" + (
    rb"\\begin\{tabular\}\{lr+\}\n(label & examples|true / predicted) &"
)

_WIDEST_MATRIX = 12
_LISTED = 10


class Confusion(dict[str, tuple[int, int, bool]]):
    """Scores that also know what each example was taken for."""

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

    def matrix(self) -> Grid:
        """Returns the counts, with a row for each true label and a column for each predicted."""
        rows = [[true, *(str(self.counts[true, p]) for p in self.labels)] for true in self]
        return [["true / predicted", *self.labels], *rows]

    def measures(self, label: str) -> tuple[float, float, float]:
        """Returns precision, recall and F1. A label that is never predicted has no precision: 0."""
        (right, examples, _), predicted = self[label], self.predicted[label]
        return right / max(predicted, 1), right / examples, 2 * right / (examples + predicted)


def summary(scores: Scores) -> str:
    """Returns the table, the confusions, and the accuracy over all examples."""
    right, total = (sum(score[k] for score in scores.values()) for k in (0, 1))
    rows = _rows(scores)
    lines = [_for_terminal(rows), ""]
    if isinstance(scores, Confusion):
        means = [
            sum(each) / len(scores) for each in zip(*map(scores.measures, scores), strict=True)
        ]
        rows = [row[:2] + row[3:] for row in rows]  # A class's accuracy is its recall.
        rows.append(["mean of classes", "", *(f"{100 * mean:.2f}" for mean in means)])
        lines = [_for_terminal(rows), "", _for_terminal(_confusions(scores)), ""]
    if unknown := [label for label, (_, _, is_known) in scores.items() if not is_known]:
        listed = ", ".join(map(repr, unknown[:_LISTED])) + ", ..." * (len(unknown) > _LISTED)
        lines.append(f"Not learned yet, and so counted as wrong: {listed}")
    return "\n".join([*lines, f"Accuracy: {right / total:.2%} ({right:,} of {total:,})"])


def _rows(scores: Scores) -> Grid:
    header = ["label", "examples", "accuracy (%)"]
    rows = [[name, str(n), f"{100 * right / n:.2f}"] for name, (right, n, _) in scores.items()]
    if isinstance(scores, Confusion):
        header += ["precision (%)", "recall (%)", "F1 (%)"]
        rows = [row + [f"{100 * value:.2f}" for value in scores.measures(row[0])] for row in rows]
    return [header, *rows]


def _confusions(scores: Confusion) -> Grid:
    """Returns the matrix or, if that is too wide to read, its largest mistakes."""
    if len(scores.labels) <= _WIDEST_MATRIX:
        return scores.matrix()
    wrong = [[true, p, str(n)] for (true, p), n in scores.counts.most_common() if true != p]
    return [["most often, this", "was taken for", "times"], *wrong[:_LISTED]]


def _for_terminal(rows: Grid) -> str:
    return aligned([list(map(escaping.for_terminal, row)) for row in rows])


GRID_FORMATS: dict[str, Callable[[Grid], str]] = {
    ".csv": escaping.csv_lines,
    ".md": escaping.markdown_lines,
    ".tex": escaping.latex_lines,
}
FORMATS: dict[str, Callable[[Scores], str]] = {
    suffix: lambda scores, write=write: write(_rows(scores))  # type: ignore[misc]
    for suffix, write in GRID_FORMATS.items()
}
