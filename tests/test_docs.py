"""The manual agrees with the code."""

import re

import pytest
from helpers import ROOT, blobs, tiny

from pgma_tf import Learner, learner
from pgma_tf.config.schema import SCHEMA


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_the_config_page_lists_the_schema():
    rows = [f"| `{key}` | `{entry.default!r}` | {entry.meaning} |" for key, entry in SCHEMA.items()]
    page = (ROOT / "docs/config.md").read_text("utf-8")
    assert re.findall(r"^\| `.*", page, re.MULTILINE) == rows


def test_the_python_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in python_blocks("docs/python.md") + python_blocks("docs/config.md"):
        exec(block, names)
    assert (names["learner"].predict(names["x"]) == names["y"]).mean() > 0.9
    assert (names["taster"].predict(names["wine"]) == names["wine"].target).mean() > 0.9
    assert names["results"]["test"]["average_accuracy"] > 0.9
    assert names["get_config"]().solver.generated == (0.1, 0, 0.5)


def test_the_method_in_the_workspace_guide_trains(monkeypatch):
    names, terms = {}, set()
    exec(python_blocks("WORKSPACE.md")[0], names)
    monkeypatch.setattr(learner, "configured_class", lambda _: names["WeightDecay"])
    Learner(tiny()).learn(
        *blobs([0, 1]), on_progress=lambda progress: terms.update(progress.losses)
    )
    assert terms == {"cross_entropy", "decay"}


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!http)([^)#]+)", page.read_text("utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
