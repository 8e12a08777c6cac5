"""A method of your own, tuned on validation data and then run: python examples/anchor.py [DIR].

From this folder the command line can name it too:
pgma --config=digits --config.method=anchor:Anchor --config.anchor.strength=0.1
"""

import sys
from pathlib import Path
from typing import Any

import tensorflow as tf

import pgma_tf
from pgma_tf import experiment


class Anchor(pgma_tf.SolverMethod):
    """Penalises the squared distance from the weights at the end of the last task."""

    settings = {"anchor.strength": pgma_tf.Setting(0.01, "Weight of the penalty.")}

    def __init__(self, *arguments: Any) -> None:
        """Adds room for the old weights."""
        super().__init__(*arguments)
        self.old = self.copy_of_solver()

    def variables(self) -> dict[str, tf.Variable]:
        """Returns what outlives a task, and so is saved and resumed."""
        return super().variables() | {f"old/{name}": v for name, v in self.old.items()}

    def penalties(self, step: Any) -> dict[str, tf.Tensor]:
        """Returns what is added to the cross entropy. It is zero in the first task."""
        gaps = [tf.nn.l2_loss(w - self.old[name]) for name, w in self.solver_weights.items()]
        strength = self.config.anchor.strength * tf.sign(step.finished_tasks)
        return {"anchor": strength * tf.add_n(gaps)}

    def end_task(self, task: Any) -> None:
        """Keeps the present weights."""
        for name, weight in self.solver_weights.items():
            self.old[name].assign(weight)


def run(strength: float, folder: Path) -> dict[str, Any]:
    """Learns the digits in two tasks. A finished run is only read again."""
    config = pgma_tf.get_config("digits")
    config.method = f"{__name__}:Anchor"
    config.anchor.strength = strength
    return experiment.run(config, folder / f"strength-{strength}", lean=True)


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "runs/anchor")
    trials = {strength: run(strength, folder) for strength in (0.0, 1.0, 10.0)}
    best = max(trials, key=lambda strength: trials[strength]["validation"]["average_accuracy"])
    print(f"Strength {best} is best, with {trials[best]['test']['average_accuracy']:.1%} on test.")
