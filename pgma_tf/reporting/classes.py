"""A model's accuracy on each class of a file, for the terminal, CSV, Markdown or LaTeX."""

from collections.abc import Callable, Mapping

from pgma_tf.reporting import escaping
from pgma_tf.reporting.terminal import aligned

Scores = Mapping[str, tuple[int, int, bool]]  # By label: right, examples, and if it is known.


def summary(scores: Scores) -> str:
    """Returns the table, and the accuracy over all examples."""
    right, total = (sum(score[k] for score in scores.values()) for k in (0, 1))
    lines = [aligned(_rows(scores, escaping.for_terminal)), ""]
    if unknown := [label for label, (_, _, is_known) in scores.items() if not is_known]:
        listed = ", ".join(map(repr, unknown[:10])) + ", ..." * (len(unknown) > 10)
        lines.append(f"Not learned yet, and so counted as wrong: {listed}")
    return "\n".join([*lines, f"Accuracy: {right / total:.2%} ({right:,} of {total:,})"])


def _rows(scores: Scores, escape: Callable[[str], str] = str) -> list[list[str]]:
    rows = [[name, str(n), f"{100 * right / n:.2f}"] for name, (right, n, _) in scores.items()]
    return [list(map(escape, row)) for row in (["label", "examples", "accuracy (%)"], *rows)]


def _markdown(scores: Scores) -> str:
    header, *body = _rows(scores, escaping.for_markdown)
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---", "---:", "---:"], *body))


def _latex(scores: Scores) -> str:
    header, *body = (" & ".join(row) + r" \\" for row in _rows(scores, escaping.for_latex))
    return "\n".join([r"\begin{tabular}{lrr}", header, r"\hline", *body, r"\end{tabular}", ""])


FORMATS: dict[str, Callable[[Scores], str]] = {
    ".csv": lambda scores: escaping.csv_lines(_rows(scores)),
    ".md": _markdown,
    ".tex": _latex,
}
