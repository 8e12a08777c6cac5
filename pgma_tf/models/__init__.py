"""Keras models, with no training logic. Import this package before loading one's `.keras` file."""

from pgma_tf.models.hypernetwork import Hypernetwork
from pgma_tf.models.solver import Solver
from pgma_tf.models.wae import WAE
