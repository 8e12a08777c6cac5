"""python results/cold_run.py > results/cold_run.json

Times the README's CIFAR-10 command in the present folder, with an empty cache and the data on disk.
Leave the machine idle meanwhile.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        command = ["launch.py", "--config=experiments/cifar10.py", f"--workdir={scratch}/run"]
        cold, start = os.environ | {"PGMA_CACHE_DIR": f"{scratch}/cache"}, time.perf_counter()
        subprocess.run([sys.executable, *command], env=cold, stdout=sys.stderr, check=True)
        figures = {"seconds": round(time.perf_counter() - start)}
        results = json.loads(Path(scratch, "run", "results.json").read_bytes())
    figures["peak_bytes"] = 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    figures["test_accuracy"] = results["test"]["average_accuracy"]
    print(json.dumps(figures | {name: results[name] for name in ("commit", "hardware")}, indent=1))
