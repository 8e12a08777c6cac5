"""The stored runs open, match the shipped configs, and give the figures in the docs."""

import runpy

import pytest
from helpers import ROOT

from pgma_tf import get_config, storage
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.config.stored import changed_keys
from pgma_tf.grid import paper, reproduction

RUNS = ROOT / "results" / "runs"
DIGITS = paper.Run(("digits", 2), "pgma")  # The README's first command, which is in no table.


def test_the_stored_runs_have_the_shipped_settings():
    differing = {}
    for folder in sorted({path.parents[1] for path in RUNS.rglob("results.json")}):
        key = folder.relative_to(RUNS).as_posix()
        runs = [DIGITS] if key == DIGITS.key else reproduction.select([key])
        paths = sorted(folder.glob("*/results.json"))
        jobs = reproduction.plan(runs, len(paths), {}, RUNS)
        assert [job.workdir for job in jobs] == [path.parent for path in paths]
        for job, path in zip(jobs, paths, strict=True):
            keys = changed_keys(storage.read_json(path)["config"], job.config)
            differing[job.name] = set(keys) - {"train.eval_every"}
    assert differing and {name: keys for name, keys in differing.items() if keys} == {}


@pytest.mark.parametrize(
    "path",
    sorted(ROOT.glob("results/full/*/*/results.json")),
    ids=lambda p: "/".join(p.parts[-3:-1]),
)
def test_a_full_run_has_its_presets_width_and_length(path):
    name, tasks, preset = path.parts[-3].split("-")
    results = storage.read_json(path)
    given = {"data.num_tasks": int(tasks), "seed": int(path.parts[-2].removeprefix("seed"))}
    shipped = resolve(apply_overrides(get_config(f"{name}:{preset}"), given))
    # The docs' table names a precision other than the preset's.
    assert set(changed_keys(results["config"], shipped)) <= {"train.eval_every", "train.precision"}
    assert results["data"]["same_as_paper"]


def test_the_docs_tables_are_those_of_the_stored_runs():
    script = runpy.run_path(str(ROOT / "results" / "update_docs.py"))
    blocks = script["blocks"](reproduction.stored_runs(RUNS))
    pages = {page: page.read_text("utf-8") for page in script["PAGES"]}
    for page, text in pages.items():
        assert text == script["filled"](text, blocks), f"{page.name}: run results/update_docs.py"
    assert all(any(block in text for text in pages.values()) for block in blocks.values())
