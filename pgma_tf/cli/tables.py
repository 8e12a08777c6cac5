"""Runs the paper's experiments and writes its tables and Figure 3.

  pgma tables --workdir=runs/paper
  pgma tables --workdir=runs/paper --only=table2,mnist-2/gr --seeds=1
  pgma tables --workdir=results/runs --report

Finished runs are skipped. --config.KEY=VALUE changes a setting in every run.
"""

from absl import flags

from pgma_tf.cli.arguments import Overrides, define_jobs, define_shard
from pgma_tf.errors import UserError
from pgma_tf.grid import reproduction
from pgma_tf.grid.jobs import print_failures, print_plan, run_jobs, shard
from pgma_tf.storage import user_path


def define_flags(values: flags.FlagValues) -> None:
    """Adds the command's flags."""
    define_shard(values)
    define_jobs(values)
    flags.DEFINE_string("workdir", "runs/paper", "The folder of the runs.", flag_values=values)
    text = (
        f"What to run: {', '.join(reproduction.OUTPUTS)}, or runs such as mnist-5/gr or '*/pgma'. "
        "Default: the paper's tables."
    )
    flags.DEFINE_list("only", [], text, flag_values=values)
    flags.DEFINE_integer("seeds", 3, "Seeds a cell.", lower_bound=1, flag_values=values)
    flags.DEFINE_bool("plan", False, "Print the plan and stop.", flag_values=values)
    text = "Run nothing: print and write the tables of the results.json files in the workdir."
    flags.DEFINE_bool("report", False, text, flag_values=values)


def run(values: flags.FlagValues, overrides: Overrides) -> int:
    """Fills the grid and writes the reports. The status is 1 if a run failed."""
    workdir = user_path(values.workdir)
    failures = {}
    if not values.report:
        jobs = reproduction.plan(reproduction.select(values.only), values.seeds, overrides, workdir)
        pending = print_plan(shard(jobs, values.shard))
        if values.plan:
            return 0
        failures = run_jobs(pending, values.jobs)
    if written := reproduction.write_reports(workdir):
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
