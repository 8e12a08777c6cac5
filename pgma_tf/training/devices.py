"""Finds the GPUs and their free memory, and says where a run computes."""

import os
import platform
import shutil
import subprocess

from pgma_tf import runtime


def gpus() -> list[str]:
    """Returns the GPUs that TensorFlow can use, as `CUDA_VISIBLE_DEVICES` would name them."""
    count, named = len(_models()), os.getenv("CUDA_VISIBLE_DEVICES")
    return named.split(",")[:count] if named else list(map(str, range(count)))


def _models() -> list[str]:
    runtime.start_tensorflow()
    import tensorflow as tf

    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    return [each.get("device_name", "unnamed") for each in details]


def free_bytes(gpu: str) -> int:
    """Returns a GPU's free memory, or 0 if NVIDIA's driver does not say."""
    query = [f"--id={gpu}", "--query-gpu=memory.free", "--format=csv,noheader,nounits"]
    try:
        return int(subprocess.check_output(["nvidia-smi", *query])) * 2**20
    except (OSError, subprocess.CalledProcessError, ValueError):
        return 0


def notice(runs: int = 1) -> str:
    """Says where some runs compute, and how to learn why a GPU that is there goes unused."""
    start = "Computing" if runs == 1 else f"Computing {runs} runs at a time"
    if models := _models():
        return f"{start} on {', '.join(models[:runs])}. GPUs that TensorFlow sees: {len(models)}."
    cores = runtime.own_cores()
    text = f"{start} on the CPU, with {cores} core{'s' * (cores > 1)}."
    if not shutil.which("nvidia-smi") or os.getenv("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return text
    text += " NVIDIA's driver is there, but TensorFlow could not load a GPU."
    if platform.system() == "Windows":
        return f"{text} On Windows it uses one only under WSL2, so install pgma_tf there."
    return (
        f"{text} Install the extra `gpu`. To see which library is missing, set "
        "TF_CPP_MIN_LOG_LEVEL=0 and TF_CPP_MAX_VLOG_LEVEL=1."
    )
