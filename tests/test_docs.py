"""The manual agrees with the code."""

import re
import sys

import pandas as pd
import pytest
from helpers import ROOT, blobs, commands, python_blocks

from pgma_tf import cli
from pgma_tf.config import plugins

PAGES = ["README.md", "WORKSPACE.md", *sorted(f"docs/{p.name}" for p in ROOT.glob("docs/*.md"))]
OWN_DATA = ("learn", "evaluate", "predict", "export")


def test_the_config_page_lists_every_section_of_ours():
    schema = {}
    for method in plugins.METHODS:
        schema |= plugins.schema_for({"method": method})
    for kind in plugins.EXTRACTORS:
        schema |= plugins.schema_for({"features.kind": kind})
    page = (ROOT / "docs/config.md").read_text("utf-8")
    listed = re.findall(r"`(\w+)`", " ".join(re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)))
    assert [cli.main(command) for command in commands("docs/config.md")] == [0]
    assert set(listed) == {key.partition(".")[0] for key in schema if "." in key}


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in python_blocks("docs/python.md") + python_blocks("docs/config.md"):
        exec(block, names)
    assert (names["learner"].predict(names["x"]) == names["y"]).mean() > 0.9
    assert (names["taster"].predict(names["wine"]) == names["wine"].target).mean() > 0.9
    assert names["results"]["test"]["average_accuracy"] > 0.9
    assert names["get_config"]().solver.generated == (0.1, 0, 0.5)


def test_the_own_data_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parts = {"spring": [0, 1], "autumn": [2], "held_out": [0, 1, 2], "new": [1, 2]}
    for name, classes in parts.items():
        x, y = blobs(classes)
        pd.DataFrame(x).add_prefix("x").assign(species=y).to_csv(f"{name}.csv", index=False)
    for command in commands("docs/own-data.md"):
        if command[0] in OWN_DATA:
            assert cli.main(command) == 0
    names = {"x": x}
    exec(python_blocks("docs/own-data.md")[0], names)
    assert list(names["out"]["prediction"].numpy()) == list(pd.read_csv("out.csv").prediction)
    assert (pd.read_csv("out.csv").prediction == y).mean() > 0.9


def long_commands(page):
    return [command for command in commands(page) if command[0] not in OWN_DATA]


def test_the_pages_commands_are_found():
    assert ["--config=experiments/cifar10.py"] in long_commands("README.md")
    assert sum(len(long_commands(page)) for page in PAGES) >= 20


RUN_IN_FULL = ("docs/extending.md", "docs/tutorial.md", "docs/config.md")


@pytest.mark.parametrize("page", [p for p in PAGES if long_commands(p) and p not in RUN_IN_FULL])
def test_every_long_command_is_accepted_up_to_its_first_run(page, monkeypatch):
    class Reached(Exception):
        pass

    def reach(*arguments, **options):
        raise Reached

    for name in (
        "experiment.run",
        "cli.tables.print_plan",
        "cli.search.print_plan",
        "grid.jobs.run_jobs",
    ):
        monkeypatch.setattr(f"pgma_tf.{name}", reach)
    monkeypatch.setattr("pgma_tf.grid.reproduction.write_reports", reach)
    monkeypatch.setattr("pgma_tf.grid.compare.read_groups", reach)
    monkeypatch.setattr("pgma_tf.benchmark.suite.measure", reach)
    for place in re.findall(r"TF_CONFIG='(.*?)'", (ROOT / page).read_text("utf-8"), re.DOTALL):
        monkeypatch.setenv("TF_CONFIG", place)
    for command in long_commands(page):
        with pytest.raises(Reached):
            cli.main(command)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)", (ROOT / page).read_text("utf-8")
    ):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.usefixtures("jobs_either_way")
def test_the_tutorials_commands_end_in_a_latex_table(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "variant.py").write_text(*python_blocks("docs/tutorial.md"))
    *runs, comparison = commands("docs/tutorial.md")
    short = ["--config.train.steps_per_task=20", "--config.replay.bank_size=500"]
    for command in runs:
        assert cli.main([*command, *short]) == 0
    first_table = capsys.readouterr().out
    assert cli.main(comparison) == 0
    for printed in (first_table, capsys.readouterr().out):
        assert re.findall(r"^\| (PGMA|GR|Linear) ", printed, re.M) == ["PGMA", "GR", "Linear"]
    assert list(tmp_path.glob("runs/first/tensorboard/events*"))
    table = (tmp_path / "report/compare.tex").read_text("utf-8")
    assert "Linear &" in table and "Forgetting" in table and "seeds a cell: 3" in table


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_prose_is_wrapped(page):
    prose = re.sub(r"```.*?```", "", (ROOT / page).read_text("utf-8"), flags=re.DOTALL)
    lines = re.sub(r"\]\([^)]*\)", "]", prose).splitlines()
    assert [line for line in lines if len(line) > 120 and not line.startswith("|")] == []
