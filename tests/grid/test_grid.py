"""The `tables` and `search` commands."""

import csv
import json
import multiprocessing
import shlex
import shutil
import subprocess
import threading
import time

import psutil
import pytest
from helpers import ROOT, launch_command, short_digits
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from pgma_tf import cli, storage
from pgma_tf.config import replaced, resolve
from pgma_tf.errors import UserError
from pgma_tf.grid import reproduction
from pgma_tf.grid.jobs import Job, run_jobs, shard
from pgma_tf.grid.search import Search, combinations, parse_grid
from pgma_tf.reporting.tables import Entry, Table, latex, markdown, table_files
from pgma_tf.storage import write_json, write_outputs

TINY_BUDGET = [
    "--config.train.steps_per_task=3",
    "--config.solver.hidden=10,10",
    "--config.hypernetwork.hidden=4",
    "--config.wae.hidden=8",
    "--config.replay.bank_size=64",
    "--config.fisher.examples=16",
    "--config.lda.frequencies=20",
    "--config.features.filters=2,2",
    "--config.features.steps=2",
]
EMPTY = {part: {} for part in ("data", "curves", "seconds", "validation")}  # Of results.json.


def cells(path):
    with path.open(newline="") as file:
        return {(row["row"], row["column"]): row for row in csv.DictReader(file)}


@pytest.mark.process
def test_tables_end_to_end_on_a_tiny_budget(real_data, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("pgma_tf.runtime.usable_cores", lambda: 1)  # So all runs share a process.
    monkeypatch.setattr("pgma_tf.grid.workers._JOBS_PER_PROCESS", 99)
    for name in ("mnist", "cifar10", "dbpedia_csv", "cnews", "vectors"):
        real_data(name)
    # Every method, data set and table of the paper, but not their whole product.
    only = "mnist-2/[aegijl]*,table4,mnist-2/*first*,*-[23]/pgma,mnist-5/plus,cifar10-5/ridge"
    only += ",mnist-5/pgma-bfloat16"
    command = ["tables", f"--workdir={tmp_path / 'a'}", f"--only={only}", "--seeds=1", *TINY_BUDGET]
    command.append("--jobs=1")  # The other tests have the other cores.
    assert cli.main([*command, "--config.ridge.width=20"]) == 0
    assert "19 runs, 0 finished, 19 to go" in capsys.readouterr().out
    assert cli.main([*command, "--only=mnist-2/[aegl]*,mnist-2/pgma", "--plan"]) == 0
    assert "5 runs, 5 finished, 0 to go" in capsys.readouterr().out
    of_adam = TINY_BUDGET[:2] + TINY_BUDGET[-2:]
    assert cli.main([*command[:2], "--only=mnist-2/adam", "--seeds=2", *of_adam]) == 0
    assert "2 runs, 1 finished, 1 to go" in capsys.readouterr().out

    made = tmp_path / "a" / "tables"
    names = reproduction.TABLES.keys() - {"cifar100", "vit", "plus", "features"}
    expected = {f"{t}.{suffix}" for t in names for suffix in ("md", "tex", "csv")}
    assert {path.name for path in made.glob("[!.]*")} == expected | {"figure3.png"}
    assert Image.open(made / "figure3.png").height > 1400  # A row for each of six settings.
    table = cells(made / "table1.csv")
    adam = table["Adam", "MNIST, 2 tasks"]
    runs = [json.loads(p.read_text()) for p in tmp_path.glob("a/mnist-2/adam/*/results.json")]
    a, b = (100 * run["test"]["average_accuracy"] for run in runs)
    assert float(adam["mean"]) == pytest.approx((a + b) / 2, abs=1e-3)
    assert float(adam["interval"]) == pytest.approx(12.706 * abs(a - b) / 2, abs=1e-2)
    assert (adam["published"], adam["data_differs"]) == ("48.64", "False")
    text = (made / "table1.md").read_text("utf-8")
    assert "† (94.70)" in text and "not run (41.99)" in text and "train.steps_per_task" in text

    # A cell's command gives the cell, and the results files alone give the tables.
    cell = table["PGMA", "DBPedia, 3 tasks"]
    assert cli.main([*shlex.split(cell["command"])[1:], f"--workdir={tmp_path / 'cell'}"]) == 0
    assert f"Average accuracy  {float(cell['mean']):.2f}%" in capsys.readouterr().out
    shutil.copytree(tmp_path / "a", tmp_path / "b", ignore=shutil.ignore_patterns("tables", ".*"))
    assert {p.name for p in (tmp_path / "b").rglob("*") if p.is_file()} == {"results.json"}
    assert cli.main(["tables", f"--workdir={tmp_path / 'b'}", "--report"]) == 0
    assert (tmp_path / "b" / "tables" / "table1.md").read_text("utf-8") == text


def test_a_key_that_a_class_declares_goes_to_the_runs_of_that_class(tmp_path):
    runs = reproduction.select(["mnist-5/ridge", "mnist-5/er", "mnist-5/gr"])
    jobs = reproduction.plan(runs, 1, {"ridge.width": "20", "er.buffer_size": "7"}, tmp_path)
    ridge, er, gr = (job.config for job in jobs)
    assert (ridge.ridge.width, er.er.buffer_size) == (20, 7)
    assert "ridge" not in gr and "er" not in gr
    with pytest.raises(UserError, match="widht"):
        reproduction.plan(runs, 1, {"ridge.widht": "20"}, tmp_path)


@pytest.mark.usefixtures("jobs_either_way")
def test_failed_runs_are_listed(tmp_path, capsys):
    assert cli.main(["tables", f"--workdir={tmp_path}", "--only=thucnews-2/lda", "--seeds=2"]) == 1
    output = capsys.readouterr().out
    assert "2 failed" in output and "thucnews-2/lda/seed1: The thucnews data is not" in output


@pytest.mark.multiprocess
def test_the_grid_goes_on_after_a_process_dies(tmp_path):
    def kill_first_worker():
        while not (children := multiprocessing.active_children()):
            time.sleep(0.01)
        children[0].kill()

    threading.Thread(target=kill_first_worker, daemon=True).start()
    jobs = [Job(name, resolve(short_digits(method="lda")), tmp_path / name) for name in "ab"]
    assert list(run_jobs(jobs)) == ["a"]
    assert jobs[1].is_finished
    for changes, is_finished in (({"train.eval_every": 5}, True), ({"seed": 1}, False)):
        job = Job("b", replaced(jobs[1].config, changes), tmp_path / "b")
        assert job.is_finished == is_finished


def test_the_plan_has_every_cell_once_and_shards_divide_it(tmp_path):
    jobs = reproduction.plan(reproduction.select([]), 1, {}, tmp_path)
    names = [job.name for job in jobs]
    assert len(set(names)) == len(names) == 11 * 8 + 8
    assert sorted(name for i in range(4) for name in shard(names, f"{i}/4")) == sorted(names)
    assert sum(job.config.train.eval_every == 40 for job in jobs) == 6 * 4


def test_every_run_gets_every_seed_and_all_first_seeds_come_first(tmp_path):
    runs = reproduction.select(["table3", "features", "hypernetwork"])
    jobs = reproduction.plan(runs, 2, {}, tmp_path)
    assert [job.config.seed for job in jobs] == [0] * len(runs) + [1] * len(runs)


def test_special_characters_stay_text():
    entry = Entry(1.0, 0.5, (0, 1), 2.0, "csv", True, "")
    table = Table("T: 5% a_b", ["x|y"], {"a & b": [entry]}, [])
    assert r"a \& b & 1.00 $\pm$ 0.50$^\dagger$ (2.00) \\" in latex(table)
    assert r"5\% a\_b" in latex(table)
    assert r"| x\|y |" in markdown(table)


def test_latex_has_a_minus_sign_for_a_figure_and_a_hyphen_for_a_name():
    table = Table("T: t", ["x"], {"a-1": [Entry(-1.0, None, (0,), None, "csv", False, "")]}, [])
    assert r"a-1 & $-$1.00 \\" in latex(table)


def test_a_table_replaces_one_of_ours_whatever_its_title(tmp_path):
    rows = {"a": [Entry(1.0, None, (0,), None, "csv", False, "")]}
    for title in ("Old: x", "New: y"):
        write_outputs(table_files(Table(title, ["b"], rows, []), tmp_path / "t"))
    assert (tmp_path / "t.md").read_text("utf-8").startswith("**New: y**")
    annotated = (tmp_path / "t.md").read_bytes() + b"\nWhat I make of it.\n"
    (tmp_path / "t.md").write_bytes(annotated)
    with pytest.raises(UserError, match="did not write it"):
        write_outputs(table_files(Table("New: y", ["b"], rows, []), tmp_path / "t"))
    assert (tmp_path / "t.md").read_bytes() == annotated


def test_grids_parse_and_sample():
    grid = parse_grid(["solver.hidden=(8,8), (4,4)", "imm.merge=mean,mode", "loss.mmd=1,2,3e1"])
    assert grid["solver.hidden"] == [(8, 8), (4, 4)] and grid["loss.mmd"] == [1, 2, 30]
    assert len({str(trial) for trial in combinations(grid)}) == 12
    assert combinations(grid, 6)[:3] == combinations(grid, 3)
    assert len({str(trial) for trial in combinations(grid, 11)}) == 11


@pytest.mark.usefixtures("jobs_in_process")
def test_search_ranks_trials(tmp_path, capsys):
    flags = ["--config=digits", "--config.method=lda", f"--workdir={tmp_path}", "--seeds=2"]
    assert cli.main(["search", *flags, "--jobs=1", "--grid=lda.frequencies=1,200"]) == 0
    assert "Best of 2: --config.lda.frequencies=200" in capsys.readouterr().out
    trials = json.loads((tmp_path / "search.json").read_text())["trials"]
    assert [len(trial["by_seed"]) for trial in trials] == [2, 2]

    logged = {}
    for folder in (tmp_path / "tensorboard").iterdir():
        events = EventAccumulator(str(folder)).Reload()
        (content,) = events.PluginTagToContent("hparams").values()
        given = metadata.parse_session_start_info_plugin_data(content).hparams
        assert events.Tags()["scalars"] == ["validation/average_accuracy", "validation/forgetting"]
        key = given["lda.frequencies"].number_value, given["seed"].number_value
        logged[key] = events.Scalars("validation/average_accuracy")[0].value
    assert len(logged) == 4 and logged[200, 1] == pytest.approx(trials[0]["by_seed"][1])


@pytest.mark.multiprocess
def test_seeds_run_side_by_side_and_finished_ones_are_kept(tmp_path, capsys):
    flags = ["--config=digits", "--config.method=lda", "--config.data.classes_per_task=6,3,1"]
    command = [*flags, "--config.seed=4", f"--workdir={tmp_path}", "--seeds=2", "--jobs=2"]
    assert cli.main(command) == 0
    first = capsys.readouterr()
    assert "seed5: Task 3 of 3" in first.err and (tmp_path / "seed4" / "tensorboard").is_dir()
    runs = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("*/results.json"))]
    assert [(run["config"]["seed"], run["tasks"][1]) for run in runs] == [
        (4, [6, 7, 8]),
        (5, [6, 7, 8]),
    ]
    assert f"{50 * sum(run['test']['average_accuracy'] for run in runs):.2f} ±" in first.out
    assert cli.main(command) == 0
    again = capsys.readouterr()
    assert again.out == first.out and "Task" not in again.err

    assert cli.main([*command, "--config.lda.shrinkage=0.5"]) == 2
    assert cli.main([*flags, f"--workdir={tmp_path / 'seed4'}", "--seeds=2"]) == 2
    assert "holds a single run" in capsys.readouterr().err


@pytest.mark.usefixtures("jobs_in_process")
def test_methods_run_in_their_folders_and_end_with_their_comparison(tmp_path, capsys):
    flags = ["--config=digits", f"--workdir={tmp_path}", "--jobs=1", "--methods=lda,er"]
    flags += ["--config.er.buffer_size=30", "--config.train.steps_per_task=5"]
    assert cli.main(flags) == 0
    lda, er = (json.loads((tmp_path / m / "seed0/results.json").read_text()) for m in ("lda", "er"))
    assert (er["examples_kept"], er["curves"]["steps_per_task"]) == (30, [5, 5])
    said = capsys.readouterr().out
    assert f"| LDA | **{100 * lda['test']['average_accuracy']:.2f}** |" in said
    assert "| ER keeping 30 examples |" in said
    for mistake, message in {
        "--config.method=gr": "not both",
        "--config.loss.eq8=1": "no effect on er or lda",
        "--methods=lda,rige": "ridge",
    }.items():
        assert cli.main([*flags, mistake]) == 2
        assert message in capsys.readouterr().err


def test_search_picks_on_validation_not_on_test(tmp_path):
    search = Search(short_digits(), [{"loss.mmd": 1.0}, {"loss.mmd": 2.0}], 1, tmp_path)
    for job, score in zip(search.jobs, (0.4, 0.6), strict=True):
        scores = {
            "validation": {"average_accuracy": score, "accuracy_so_far": [score]},
            "test": {"average_accuracy": 1 - score, "accuracy_so_far": [1 - score]},
        }
        job.workdir.mkdir()
        content = {"config": job.config.to_dict(), **EMPTY, **scores}
        write_json(job.workdir / "results.json", content)
    assert [entry["settings"]["loss.mmd"] for entry in search.ranking()] == [2.0, 1.0]


def store(job, accuracy, checksums):
    data = {"copy": "csv", "same_as_paper": False, "sha256": checksums}
    test = {"average_accuracy": accuracy, "last_task_accuracy": accuracy}
    splits = dict.fromkeys(("validation", "test"), test | {"accuracy_so_far": [accuracy]})
    content = EMPTY | {"config": job.config.to_dict(), "data": data} | splits
    write_json(job.workdir / "results.json", content)


def test_a_cell_pools_only_seeds_with_the_same_settings_and_data(tmp_path, capsys):
    runs = reproduction.select(["dbpedia-5/gr"])
    jobs = reproduction.plan(runs, 4, {}, tmp_path)
    jobs[2] = reproduction.plan(runs, 4, {"loss.mmd": 0.5}, tmp_path)[2]
    for job, accuracy, copy in zip(jobs, (0.6, 0.8, 0.1, 0.1), "aaab", strict=True):
        store(job, accuracy, {"train.csv": copy})
    reproduction.write_reports(tmp_path)
    cell = cells(tmp_path / "tables" / "table2.csv")["GR", "DBPedia, 5 tasks"]
    assert (cell["mean"], cell["seeds"]) == ("70.0", "0 1")
    assert capsys.readouterr().err.count("Leaving out") == 2


def test_a_run_on_another_copy_of_the_data_is_not_finished(tmp_path, monkeypatch):
    (job,) = reproduction.plan(reproduction.select(["dbpedia-5/gr"]), 1, {}, tmp_path)
    store(job, 0.5, {"train.csv": "a", "test.csv": "b"})
    assert job.is_finished
    (tmp_path / "dbpedia_csv").mkdir()
    for name in ("train.csv", "test.csv"):
        (tmp_path / "dbpedia_csv" / name).touch()
    monkeypatch.setenv("PGMA_DATA_DIR", str(tmp_path))
    assert not job.is_finished


@pytest.mark.parametrize("how", ["terminate", "kill"])
@pytest.mark.multiprocess
def test_no_worker_outlives_a_stopped_search(tmp_path, how):
    flags = ["--config=digits", "--grid=train.steps_per_task=999999", f"--workdir={tmp_path}"]
    flags += ["--seeds=2", "--jobs=2"]
    with subprocess.Popen(launch_command("search", *flags)) as process:
        while len(list(tmp_path.glob("*/config.json"))) < 2:
            assert process.poll() is None
            time.sleep(0.05)
        children = psutil.Process(process.pid).children()
        getattr(process, how)()
    _, alive = psutil.wait_procs(children, timeout=3)
    assert children and all(child.status() == psutil.STATUS_ZOMBIE for child in alive)


def test_the_tables_can_be_planned_and_reported_in_the_papers_own_preset(tmp_path, capsys):
    runs = reproduction.select(["*/pgma"], "paper")
    jobs = reproduction.plan([r for r in runs if r.preset == "paper"], 1, {}, tmp_path)
    assert len(jobs) == 11
    assert {job.config.hypernetwork.hidden for job in jobs} == {(1000, 1000)}

    command = ["tables", "--preset=paper", f"--workdir={tmp_path}"]
    assert cli.main([*command, "--only=table1", "--plan", "--seeds=1"]) == 0
    plan = capsys.readouterr().out
    assert "mnist-2/paper-gr/seed0" in plan and "mnist-2/lda/seed0" in plan

    run = "cifar10-2/paper-pgma/seed0"
    shutil.copytree(ROOT / "results/runs" / run, tmp_path / run)
    accuracy = storage.read_json(tmp_path / run / "results.json")["test"]["average_accuracy"]
    assert cli.main([*command, "--only=table1", "--report"]) == 0
    assert f"{100 * accuracy:.2f} (69.51)" in (tmp_path / "tables-paper/table1.md").read_text(
        "utf-8"
    )
    assert cli.main(["tables", "--config.preset=paper", "--plan"]) == 2
    assert "--preset" in capsys.readouterr().err
