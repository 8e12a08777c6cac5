"""Where each learned class lies in the space of codes: a few Gaussians for each."""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from pgma_tf import runtime

_JITTER = 1e-3  # Added to each covariance's diagonal.
_ROWS_PER_DIMENSION = 4  # A class gets one more Gaussian only with this many rows to fit it.
_MAX_ROWS = 20000  # Of one class, for fitting several Gaussians.
_EM_STEPS = 10


class CodeMixture:
    """Gaussians with full covariance. Each class of each task has the same total weight."""

    def __init__(self, size: int) -> None:
        """Starts with no Gaussian, for codes of `size` values."""

        def growing(*row: int) -> tf.Variable:
            return tf.Variable(tf.zeros((0, *row)), shape=(None, *row))

        self.variables = {
            "means": growing(size),
            "factors": growing(size, size),  # Cholesky factors of the covariances.
            "weights": growing(),
        }

    @property
    def groups(self) -> int:
        """The number of classes added; one that came in several tasks counts for each."""
        return round(float(self.variables["weights"].numpy().sum()))

    def add(self, classes: Sequence[np.ndarray], most: int, rng: np.random.Generator) -> None:
        """Fits up to `most` Gaussians to each class's codes, several classes at a time."""
        # On matrices this small, BLAS's own threads only get in each other's way.
        with (
            threadpool_limits(1),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            ThreadPoolExecutor(runtime.own_cores()) as pool,
        ):
            fits = list(pool.map(_fit, classes, [most] * len(classes), rng.spawn(len(classes))))
        for weights, means, covariances in fits:
            added = {
                "means": means,
                "factors": np.linalg.cholesky(covariances),
                "weights": weights / weights.sum(),
            }
            for name, variable in self.variables.items():
                variable.assign(np.concatenate([variable.numpy(), added[name]], dtype=np.float32))

    def draw(self, count: int, spread: float, rng: np.random.Generator) -> np.ndarray:
        """Returns codes. `spread` multiplies each Gaussian's deviations."""
        means, factors, weights = (variable.numpy() for variable in self.variables.values())
        picks = rng.choice(len(weights), count, p=weights / weights.sum(dtype=np.float64))
        z = spread * rng.standard_normal((count, means.shape[1], 1), np.float32)
        return means[picks] + (factors[picks] @ z)[..., 0]


def _fit(
    codes: np.ndarray, most: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns weights, means and covariances."""
    codes = codes.astype(np.float64)
    rows, size = codes.shape
    count = min(most, rows // (_ROWS_PER_DIMENSION * size))
    if count <= 1:
        mean = codes.mean(axis=0)
        covariance = (codes - mean).T @ (codes - mean) / rows + _JITTER * np.eye(size)
        return np.ones(1), mean[None], covariance[None]

    codes = rng.permutation(codes)[:_MAX_ROWS]
    seed = int(rng.integers(2**31))
    fit = GaussianMixture(count, reg_covar=_JITTER, max_iter=_EM_STEPS, random_state=seed)
    with threadpool_limits(1, "openmp"):  # That limit holds for one thread only.
        fit.fit(codes)
    # A Gaussian on a handful of rows would all but store them.
    large = fit.weights_ * len(codes) >= size
    return fit.weights_[large], fit.means_[large], fit.covariances_[large]
