"""Fixtures: a private cache, no network, the real data if it is there, and tiny configs."""

import functools
import gc
import http.server
import os
import pickle
import random
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from hypothesis import settings

from pgma_tf import runtime
from pgma_tf.grid import workers

os.environ["CUDA_VISIBLE_DEVICES"] = "-1"  # The expected values are those of a CPU.

REAL_DATA = os.environ.get("PGMA_DATA_DIR")
OWN_ENVIRONMENT = dict(os.environ)
TRAINED_ONCE = {"networks", "run", "trained", "learner", "trained_method"}  # Fixtures of a module.

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

# The workers already fill the cores. This must come before NumPy is imported, or a worker would
# keep its threads and round unlike its subprocesses.
if "PYTEST_XDIST_WORKER" in os.environ:
    for variable in ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[variable] = "1"


def pytest_collection():
    os.environ.pop("TF_CPP_MIN_LOG_LEVEL", None)  # The tests expect a command's own default.
    runtime.own_process()
    runtime.start_tensorflow()  # As a command starts it, and before a test module can.


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Gives one worker all tests on real data, or on one trained model, to make each only once."""
    for item in items:
        if "pretrained" in item.fixturenames:  # It downloads in a process of its own.
            item.add_marker(pytest.mark.pretrained)
        if item.get_closest_marker("pretrained") or item.get_closest_marker("multiprocess"):
            item.add_marker(pytest.mark.process)
        if "real_data" in item.fixturenames:
            item.add_marker(pytest.mark.data)
            item.add_marker(pytest.mark.xdist_group("real_data"))
        elif TRAINED_ONCE.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(item.path.stem))


@pytest.fixture(scope="module", autouse=True)
def _short_collections():
    """Hides what earlier modules left from the garbage collector, which a growing model calls."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _isolated(tmp_path_factory):
    """Sends every request for another host to a closed loopback port, in subprocesses too."""
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            patch.setenv(name, f"http://127.0.0.1:{closed.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            patch.setenv(name, "127.0.0.1")
        patch.setenv("PGMA_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        for name in ("PGMA_DATA_DIR", "HF_ENDPOINT"):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(autouse=True)
def _seeded_system_noise(monkeypatch):
    """Seeds what NumPy takes from the system, so that a mixture's noise fails no test by chance."""
    monkeypatch.setattr("numpy.random.bit_generator.randbits", random.Random(0).getrandbits)


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("PGMA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def jobs_in_process(monkeypatch):
    """Runs a grid's jobs in this process, which spares each worker's start of TensorFlow."""

    def run_all(jobs, processes):
        for job in jobs:
            kind, text = workers._outcome(pickle.loads(pickle.dumps(job.run)))
            yield job.name, text if kind == "failure" else None

    monkeypatch.setattr(workers, "run_all", run_all)


@pytest.fixture(params=["in_process", pytest.param("in_workers", marks=pytest.mark.multiprocess)])
def jobs_either_way(request):
    """Runs a test with a grid's jobs in this process, and again with real workers."""
    if request.param == "in_process":
        request.getfixturevalue("jobs_in_process")


@pytest.fixture
def real_data(monkeypatch):
    """Returns a function that makes a file or folder of the real data available, or skips."""

    def need(name, why="see docs/data.md"):
        if not REAL_DATA or not list(Path(REAL_DATA).glob(name)):
            reason = f"needs {name} under PGMA_DATA_DIR ({why})"
            (pytest.fail if os.environ.get("PGMA_REQUIRE_DATA") else pytest.skip)(reason)
        monkeypatch.setenv("PGMA_DATA_DIR", REAL_DATA)
        return Path(REAL_DATA)

    return need


@pytest.fixture(scope="session")
def pretrained():
    """Returns a function that downloads a model and gives its folder, or skips.

    These are the only requests that leave the machine, so they get a process of their own.
    """

    @functools.cache
    def need(name):
        script = f"from pgma_tf.features.pretrained import hub; print(hub.locate({name!r}))"
        options = {"env": OWN_ENVIRONMENT, "cwd": Path(__file__).parents[1], "text": True}
        done = subprocess.run([sys.executable, "-c", script], capture_output=True, **options)
        if done.returncode:
            reason = done.stderr.strip().splitlines()[-1]
            (pytest.fail if os.environ.get("PGMA_REQUIRE_DATA") else pytest.skip)(reason)
        return Path(done.stdout.strip())

    return need


@pytest.fixture
def server(tmp_path):
    """A loopback web server: yields its folder and its address."""
    folder = tmp_path / "served"
    folder.mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as httpd:
        threading.Thread(target=httpd.serve_forever, daemon=True).start()
        yield folder, f"http://127.0.0.1:{httpd.server_port}"
        httpd.shutdown()
