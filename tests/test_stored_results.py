"""The stored runs open, match the shipped configs, and give the figures in the docs."""

import shutil

import pytest
from helpers import ROOT

from pgma_tf import get_config, storage
from pgma_tf.config import apply_overrides, freeze
from pgma_tf.grid.reproduction import write_reports
from pgma_tf.workdir import changed_keys

RUNS = ROOT / "results" / "runs"


@pytest.mark.parametrize(
    "path", sorted(RUNS.rglob("results.json")), ids=lambda p: p.parent.relative_to(RUNS).as_posix()
)
def test_a_stored_run_has_the_shipped_settings(path):
    stored = storage.read_json(path)["config"]
    own = {key: stored[key] for key in ("method", "seed")}
    own["data.num_tasks"] = stored["data"]["num_tasks"]
    shipped = freeze(apply_overrides(get_config(stored["name"]), own))
    assert set(changed_keys(stored, shipped)) <= {"train.eval_every"}


def test_the_docs_tables_are_those_of_the_stored_runs(tmp_path):
    write_reports(shutil.copytree(RUNS, tmp_path / "runs"))
    page = (ROOT / "docs" / "reproduction.md").read_text("utf-8")
    for name in ("table1", "table2"):
        assert (tmp_path / "runs" / "tables" / f"{name}.md").read_text("utf-8") in page
