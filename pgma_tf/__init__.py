"""PGMA (Hu et al., ICLR 2019): continual learning by parameter generation and model adaptation."""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from pgma_tf import moved, runtime
from pgma_tf.config import Setting, get_config
from pgma_tf.errors import DivergedError, UserError

if TYPE_CHECKING:
    from pgma_tf.data.dataset import Dataset, Examples
    from pgma_tf.estimator import ContinualClassifier
    from pgma_tf.features.base import Extractor
    from pgma_tf.learner import Learner
    from pgma_tf.methods.adam import SolverMethod
    from pgma_tf.training.method import Method

__version__ = "0.1.0"
__all__ = [
    "ContinualClassifier",
    "Dataset",
    "DivergedError",
    "Examples",
    "Extractor",
    "Learner",
    "Method",
    "Setting",
    "SolverMethod",
    "UserError",
    "get_config",
]

# These are imported on first use, so that `--help` need not wait for TensorFlow.
_LAZY = {
    "ContinualClassifier": "estimator",
    "Dataset": "data.dataset",
    "Examples": "data.dataset",
    "Extractor": "features.base",
    "Learner": "learner",
    "Method": "training.method",
    "SolverMethod": "methods.adam",
}

runtime.set_environment_defaults()
sys.meta_path.append(moved.OldModules())


def __getattr__(name: str) -> Any:
    """Imports a class that needs TensorFlow, or a module by the name that it had before."""
    if name in _LAZY:
        runtime.start_tensorflow()
        return getattr(importlib.import_module(f"{__name__}.{_LAZY[name]}"), name)
    if name in moved.MOVED:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
