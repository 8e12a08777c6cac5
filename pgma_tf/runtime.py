"""Starts TensorFlow quietly and describes the machine."""

import contextlib
import functools
import gc
import importlib.metadata
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from absl import logging

from pgma_tf.errors import UserError
from pgma_tf.version import VERSION

_NEEDED = {
    "KERAS_BACKEND": "tensorflow",
    "NO_GCE_CHECK": "true",  # TFDS would otherwise look for Google Cloud credentials.
    "TF_FORCE_GPU_ALLOW_GROWTH": "true",  # Take a GPU's memory as needed, not all at once.
}
_PACKAGES = ("tensorflow", "keras", "tensorflow-datasets", "numpy")

_owns_process = False
_is_debugging = False


def own_process() -> None:
    """Declares that this process runs a command of ours, and no user's program."""
    global _owns_process
    _owns_process = True
    logging.set_verbosity(logging.ERROR)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


def owns_process() -> bool:
    """Tells whether this process is a command of ours. If not, its log and threads are not ours."""
    return _owns_process


@contextlib.contextmanager
def debugging(is_on: bool = True) -> Iterator[None]:
    """Does as `--debug`: within it, methods run eagerly, and all runs stay in this process."""
    global _is_debugging
    before, _is_debugging = _is_debugging, is_on
    try:
        yield
    finally:
        _is_debugging = before


def is_debugging() -> bool:
    """Tells whether `debugging` is on."""
    return _is_debugging


@functools.cache
def _first_process() -> int:
    return os.getpid()


def is_forked() -> bool:
    """Tells whether this process was forked from one that had asked, and so used TensorFlow."""
    return _first_process() != os.getpid()


def refuse_fork() -> None:
    """Raises where TensorFlow would wait for ever for threads that a fork has left behind."""
    if is_forked():
        raise UserError(
            "TensorFlow does not work in a forked process. Start yours with "
            'multiprocessing.get_context("spawn"), or use joblib.'
        )


@functools.cache
def usable_cores() -> int:
    """Returns the cores that this process may use, within its affinity and its container."""
    import joblib

    return joblib.cpu_count()


def own_cores() -> int:
    """Returns the usable cores, or this process's share of them if it has been given one."""
    share = int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0)
    return min(share, usable_cores()) if share > 0 else usable_cores()


def set_environment_defaults() -> None:
    """Sets the variables that TensorFlow reads on import, unless the user has set them."""
    for name, value in _NEEDED.items():
        os.environ.setdefault(name, value)
    if platform.machine() in ("x86_64", "AMD64"):
        # Off by default on AMD processors, where it halves the time of convolutions.
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def start_tensorflow() -> None:
    """Imports TensorFlow. In a command, that hides the lines that its log level does not."""
    is_quiet = _owns_process and os.environ.get("TF_CPP_MIN_LOG_LEVEL") == "3"
    if is_quiet and "tensorflow" not in sys.modules:
        with _stderr_shown_only_on_failure(), _never_collected():
            import tensorflow as tf

            tf.config.list_physical_devices()
        tf.get_logger().setLevel("ERROR")
    _make_gpus_exact()


@functools.cache
def _make_gpus_exact() -> None:
    """Makes float32 mean float32 and, in a command, makes runs repeat. A CPU needs neither.

    Recent GPUs would multiply with 10 bits of mantissa, which moves features and trips our checks.
    """
    import tensorflow as tf

    tf.config.experimental.enable_tensor_float_32_execution(False)
    is_wanted = _owns_process and os.environ.get("TF_DETERMINISTIC_OPS") != "0"
    if is_wanted and tf.config.list_physical_devices("GPU"):
        tf.config.experimental.enable_op_determinism()


@contextlib.contextmanager
def _never_collected() -> Iterator[None]:
    """Spares the garbage collector the many objects of an import, now and at exit."""
    was_enabled = gc.isenabled()
    gc.collect()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


@contextlib.contextmanager
def _stderr_shown_only_on_failure() -> Iterator[None]:
    sys.stderr.flush()
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as held:
        os.dup2(held.fileno(), 2)
        try:
            yield
        except Exception:
            held.seek(0)
            os.write(terminal, held.read())
            raise
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)


def describe(replicas: int = 1) -> dict[str, Any]:
    """Returns the versions, commit and hardware that a result depends on."""
    import tensorflow as tf

    versions = {"pgma_tf": VERSION, "python": platform.python_version()}
    for package in _PACKAGES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[package] = importlib.metadata.version(package)
    threads = tf.config.threading.get_intra_op_parallelism_threads()
    hardware = {
        "system": f"{platform.system()} {platform.machine()}",
        "processor": _cpu_info("model name") or platform.processor(),
        "cores": usable_cores(),
        "threads": threads or int(os.environ.get("TF_NUM_INTRAOP_THREADS") or 0) or usable_cores(),
        "gpus": len(tf.config.list_physical_devices("GPU")),
        "replicas": replicas,
    }
    return {"versions": versions, "commit": _commit(), "hardware": hardware}


def has_fast_bfloat16() -> bool:
    """Tells whether TensorFlow computes on a processor with bfloat16 instructions.

    Without them bfloat16 is slower than float32. Only Linux says which a processor has.
    """
    import tensorflow as tf

    uses_onednn = os.environ.get("TF_ENABLE_ONEDNN_OPTS") != "0"
    has_instructions = bool({"avx512_bf16", "amx_bf16"} & set(_cpu_info("flags").split()))
    return uses_onednn and has_instructions and not tf.config.list_logical_devices("GPU")


def precision_for(setting: str) -> str:
    """Returns the type that a value of `features.precision` means on this machine."""
    if setting == "fastest":
        return "bfloat16" if has_fast_bfloat16() else "float32"
    return setting


def _cpu_info(field: str) -> str:
    with contextlib.suppress(OSError):
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith(field):
                return line.partition(":")[2].strip()
    return ""


def _commit() -> str | None:
    """Returns the checkout's commit, or None for an installed copy."""
    root = Path(__file__).parents[1]
    if not (root / ".git").exists():
        return None
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12", "--exclude=*"]
    try:
        return subprocess.check_output(command, cwd=root, text=True, stderr=subprocess.PIPE).strip()
    except (OSError, subprocess.CalledProcessError):
        return None
