"""Compares finished runs, grouped by what differs in their configs.

  pgma compare runs/a runs/b --labels=Ours,GR --output=report

It reads every results.json under the folders, and sets each group against the first.
"""

from pathlib import Path

from absl import flags

from pgma_tf.cli.arguments import LIST, OVERWRITE, SWITCH, TEXT, Flags, Overrides
from pgma_tf.errors import UserError
from pgma_tf.grid import compare
from pgma_tf.grid.groups import differences
from pgma_tf.reporting.columns import METRICS
from pgma_tf.reporting.tables import markdown, table_files
from pgma_tf.storage import user_path, write_outputs

FLAGS: Flags = {
    **OVERWRITE,
    "folders": (flags.DEFINE_multi_string, [], "A folder of runs. The flag's name is optional."),
    "labels": (LIST, [], "The groups' names, in the order in which they are printed."),
    "metrics": (
        LIST,
        [],
        f"The columns, from {', '.join(METRICS)} and a method's own. The plot shows the first.",
    ),
    "spread": (TEXT, "interval", "What follows a mean: its 95% `interval`, or the seeds' `sd`."),
    "output": (TEXT, None, "A folder for the table, the plot and the list of settings."),
    "accept_changed_code": (SWITCH, False, "Group runs although your own code changed between."),
}


def run(values: flags.FlagValues, overrides: Overrides) -> None:
    """Prints the table, and writes the files if asked to."""
    if overrides or not values.folders:
        raise UserError("Give the folders of finished runs, and no settings: pgma compare DIR DIR.")
    groups = compare.read_groups(values.folders, values.labels, values.accept_changed_code)
    metrics = compare.chosen_metrics(groups, values.metrics or None)
    table = compare.table(groups, list(metrics), values.spread)
    settings = differences(groups)
    print(f"{settings}\n" * (len(groups) > 1) + markdown(table))
    if values.output:
        from pgma_tf.reporting import figures

        stem = user_path(values.output) / "compare"
        first_metric, *_ = metrics.values()
        plot = figures.groups_over_tasks(groups, values.spread, first_metric)
        files: dict[Path, str | bytes] = {
            **table_files(table, stem),
            stem.with_name("compare_settings.md"): settings,
            stem.with_suffix(".png"): figures.rendered(plot, "png"),
            stem.with_suffix(".pdf"): figures.rendered(plot, "pdf"),
        }
        write_outputs(files, values.overwrite)
        print(f"Wrote {stem}.md, .tex, .csv, .png and .pdf, and compare_settings.md")
