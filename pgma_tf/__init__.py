"""PGMA (Hu et al., ICLR 2019): continual learning by parameter generation and model adaptation."""

from typing import TYPE_CHECKING, Any

from pgma_tf import runtime
from pgma_tf.config import get_config
from pgma_tf.errors import DivergedError, UserError

if TYPE_CHECKING:
    from pgma_tf.learner import Learner

__version__ = "0.1.0"
__all__ = ["DivergedError", "Learner", "UserError", "get_config"]

runtime.set_environment_defaults()


def __getattr__(name: str) -> Any:
    """Imports `Learner`, and with it TensorFlow, on first use: `--help` need not wait for it."""
    if name == "Learner":
        runtime.start_tensorflow()
        from pgma_tf.learner import Learner

        return Learner
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
