"""Runs the paper's experiments and writes its tables and Figure 3.

  pgma tables --workdir=runs/paper
  pgma tables --workdir=runs/paper --only=table2,mnist-2/gr --seeds=1
  pgma tables --workdir=runs/paper --preset=paper --only='*/pgma'
  pgma tables --workdir=results/runs --report

Finished runs are skipped. --config.KEY=VALUE changes a setting in every run.
"""

from absl import flags

from pgma_tf.cli.arguments import (
    COUNT,
    JOBS,
    LIST,
    OVERWRITE,
    SHARD,
    SWITCH,
    TEXT,
    Flags,
    Overrides,
)
from pgma_tf.errors import UserError, unknown
from pgma_tf.grid import reproduction
from pgma_tf.grid.jobs import print_failures, print_plan, run_jobs, shard
from pgma_tf.storage import user_path

_PRESETS = ("compact", "paper")

FLAGS: Flags = {
    **(SHARD | JOBS | OVERWRITE),
    "workdir": (TEXT, "runs/paper", "The folder of the runs."),
    "only": (LIST, [], f"Runs like mnist-5/gr or '*/pgma', or {', '.join(reproduction.OUTPUTS)}."),
    "preset": (TEXT, "compact", "`compact`, or `paper` for the paper's own configuration."),
    "seeds": (COUNT, 3, "Seeds a cell."),
    "plan": (SWITCH, False, "Print the plan and stop."),
    "report": (SWITCH, False, "Run nothing: print and write the tables of the finished runs."),
}


def run(values: flags.FlagValues, overrides: Overrides) -> int:
    """Fills the grid and writes the reports. The status is 1 if a run failed."""
    workdir = user_path(values.workdir)
    if values.preset not in _PRESETS:
        raise unknown("preset of the tables", values.preset, _PRESETS)
    failures = {}
    if not values.report:
        runs = reproduction.select(values.only, values.preset)
        jobs = reproduction.plan(runs, values.seeds, overrides, workdir)
        pending = print_plan(shard(jobs, values.shard))
        if values.plan:
            return 0
        failures = run_jobs(pending, values.jobs)
    if written := reproduction.write_reports(workdir, values.overwrite, values.preset):
        tables = [path for path in written if path.suffix == ".md" and values.report]
        for path in [path for path in tables if path.stem in values.only] or tables:
            print(path.read_text("utf-8"))
        names = ", ".join(dict.fromkeys(path.stem for path in written))
        print(f"\nWrote {names} in {written[0].parent}")
    elif values.report and any(workdir.rglob("results.json")):
        raise UserError(
            f"The runs in {workdir} fill none of our tables. Use pgma compare {workdir}"
        )
    elif values.report:
        raise UserError(f"{workdir} holds no finished run. Run the command without --report.")
    print_failures(failures)
    return 1 if failures else 0
