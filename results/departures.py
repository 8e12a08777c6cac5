"""python results/departures.py WORKDIR [SEEDS]

Walks from `compact` to what the paper states, one switch at a time, with small networks on two-task
MNIST. It writes each step's validation accuracy to departures.json. Finished runs are skipped.
"""

import itertools
import operator
import sys
from pathlib import Path

from pgma_tf import get_config, storage
from pgma_tf.config import Settings
from pgma_tf.grid.jobs import run_jobs
from pgma_tf.grid.search import Search

FILE = Path(__file__).with_name("departures.json")

# Each step keeps those before it.
STEPS: dict[str, Settings] = {
    "`compact`, with small networks": {
        "solver.hidden": (256, 256),
        "wae.hidden": (256, 128),
        "replay.bank_size": 10000,
        "train.steps_per_task": 700,
    },
    "No penalty on the change of codes": {"loss.encoder": 0.0},
    "Codes from after the WAE's update": {"solver.fresh_codes": True},
    "Hidden layers constrained before the ReLU": {"loss.after_relu": False},
    # These weights are the better of two trials each.
    "Plain norms in Eqs. 8 and 9": {"loss.squared_wae": False, "loss.eq8": 3.0, "loss.eq9": 5.0},
    "Plain norms in Eq. 5": {"loss.squared_solver": False, "loss.hidden": 0.6, "loss.logits": 0.3},
    "Dropout of 0.3": {"solver.keep": 0.7},
    "Rates of 0.001": {"solver.learning_rate": 1e-3, "wae.learning_rate": 1e-3},
    "No decay of the rates": {"train.decay_floor": 1.0},
    "A code of 8": {"wae.latent_size": 8},
}
# These two are costly, so each is added to the last step alone.
BRANCHES: dict[str, Settings] = {
    "That, with 10% of the first layer generated": {
        "solver.generated": (0.1, 0.0, 1 / 3),
        "solver.spread": False,
    },
    "That, with a convolutional WAE of 16, 32 and 64 filters": {
        **{"wae.kind": "conv", "wae.hidden": (16, 32, 64)},
        **{"wae.kernel_size": 4, "wae.batch_norm": True},
    },
}


def main(workdir: str, seeds: str = "3") -> None:
    """Runs the steps, and writes the file."""
    trials = list(itertools.accumulate(STEPS.values(), operator.or_))
    trials += [trials[-1] | branch for branch in BRANCHES.values()]
    search = Search(get_config("mnist"), trials, int(seeds), Path(workdir))
    if failures := run_jobs([job for job in search.jobs if not job.is_finished], None):
        sys.exit(str(failures))
    scores = {str(entry["settings"]): entry["by_seed"] for entry in search.ranking()}
    earlier = [None, *STEPS, *[list(STEPS)[-1]] * (len(BRANCHES) - 1)]
    steps = {
        name: {"follows": before, "validation_accuracy": scores[str(trial)]}
        for name, before, trial in zip(STEPS | BRANCHES, earlier, trials, strict=True)
    }
    storage.write_json(FILE, {"steps": steps})


if __name__ == "__main__":
    main(*sys.argv[1:])
