"""This process's place among the workers that `TF_CONFIG` names. Needs no TensorFlow."""

import json
import os

from pgma_tf.config import Config
from pgma_tf.errors import UserError

_EXAMPLE = {"cluster": {"worker": ["a:2222", "b:2222"]}, "task": {"type": "worker", "index": 0}}


def is_chief(config: Config) -> bool:
    """Tells whether this is the process that writes: the only one, "chief", or else worker 0."""
    if config.train.distribute != "multi_worker":
        return True
    try:
        content = json.loads(os.environ["TF_CONFIG"])
        cluster, role, index = content["cluster"], content["task"]["type"], content["task"]["index"]
        is_member = cluster.keys() <= {"chief", "worker"} and index in range(len(cluster[role]))
    except (AttributeError, KeyError, TypeError, ValueError):
        is_member = False
    if not is_member:
        raise UserError(
            "config.train.distribute=multi_worker needs the variable TF_CONFIG to list all workers "
            f"and to name this one among them, as in\n  TF_CONFIG='{json.dumps(_EXAMPLE)}'"
        )
    return index == 0 and role == ("chief" if "chief" in cluster else "worker")


def refuse_workers(config: Config, advice: str) -> None:
    """Refuses a multi-worker config where only one process takes part."""
    if config.train.distribute == "multi_worker":
        raise UserError(f"config.train.distribute=multi_worker is for the train command. {advice}")
