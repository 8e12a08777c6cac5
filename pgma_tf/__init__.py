"""PGMA (Hu et al., ICLR 2019): continual learning by parameter generation and model adaptation."""

import importlib
from typing import TYPE_CHECKING, Any

from pgma_tf import runtime
from pgma_tf.config import Setting, get_config, resolve
from pgma_tf.errors import DivergedError, UserError
from pgma_tf.version import VERSION

if TYPE_CHECKING:
    from pgma_tf.data.dataset import Dataset, Examples
    from pgma_tf.estimator import ContinualClassifier
    from pgma_tf.features.base import Extractor
    from pgma_tf.grid.compare import compare
    from pgma_tf.learner import Learner
    from pgma_tf.methods.pgma import PGMA
    from pgma_tf.methods.plus.method import PGMAPlus
    from pgma_tf.methods.solver_method import SolverMethod
    from pgma_tf.training.method import Method

__version__ = VERSION

# These are imported on first use, so that `--help` need not wait for TensorFlow.
_LAZY = {
    "ContinualClassifier": "estimator",
    "Dataset": "data.dataset",
    "Examples": "data.dataset",
    "Extractor": "features.base",
    "Learner": "learner",
    "Method": "training.method",
    "PGMA": "methods.pgma",
    "PGMAPlus": "methods.plus.method",
    "SolverMethod": "methods.solver_method",
    "compare": "grid.compare",
}
__all__ = ["DivergedError", "Setting", "UserError", "get_config", "resolve", *_LAZY]

runtime.set_environment_defaults()


def __getattr__(name: str) -> Any:
    """Imports a name that needs TensorFlow."""
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    runtime.start_tensorflow()
    return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
