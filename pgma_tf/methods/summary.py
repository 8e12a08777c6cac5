"""What `plus` keeps of the examples that it has learned. docs/plus.md gives the reasons.

A group is the examples of one class in one task. Each group has its count, its exact mean and a
few Gaussians of its codes. All groups share one covariance about their means, of bounded rank.
"""

import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from pgma_tf import runtime

Codes = Callable[[np.ndarray], np.ndarray]  # From the numbers of some examples to their codes.

_JITTER = 1e-3  # Added to the diagonal of each Gaussian's covariance.
_ROWS_PER_DIMENSION = 4  # A Gaussian or a direction needs this many, so that it never spans them.
_MAX_ROWS = 20000  # For fitting a group's Gaussians, or a task's covariance.
_EM_STEPS = 10
_RANK = 128
_FEWEST_DRAWS = 16  # Of a group, on average.


class Summary:
    """Grows with the groups, and not with their examples."""

    def __init__(self, width: int, size: int) -> None:
        """Starts with no group, for inputs of `width` values and codes of `size`."""

        def growing(*row: int) -> tf.Variable:
            return tf.Variable(tf.zeros((0, *row)), shape=(None, *row))

        self.variables = {
            **{"labels": growing(), "counts": growing(), "centres": growing(width)},
            # For each Gaussian: its group, its share of that, and its covariance's Cholesky factor.
            **{"groups": growing(), "shares": growing()},
            **{"means": growing(size), "factors": growing(size, size)},
            # The covariance is directions' directions + diag(rest), from so many examples.
            **{"directions": growing(width), "rest": tf.Variable(tf.zeros(width))},
            "examples": tf.Variable(0.0),
        }

    def __getitem__(self, name: str) -> np.ndarray:
        """Returns a variable's value."""
        return self.variables[name].numpy()

    def add(
        self, x: np.ndarray, y: np.ndarray, codes_of: Codes, most: int, rng: np.random.Generator
    ) -> None:
        """Adds a task's groups, each with up to `most` Gaussians."""

        def fit(label: int, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
            rows = np.flatnonzero(y == label)
            return _fit(codes_of(rows[:: len(rows) // _MAX_ROWS + 1]), most, rng)

        labels, groups, counts = np.unique(y, return_inverse=True, return_counts=True)
        centres = np.stack([x[y == label].mean(axis=0, dtype=np.float64) for label in labels])
        # On matrices this small, BLAS's own threads only get in each other's way.
        with (
            threadpool_limits(1),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            ThreadPoolExecutor(runtime.own_cores()) as pool,
        ):
            fits = pool.map(fit, labels, rng.spawn(len(labels)))
            weights, means, covariances = zip(*fits, strict=True)
        added = {
            **{"labels": labels, "counts": counts, "centres": centres},
            "groups": len(self["labels"]) + np.repeat(range(len(labels)), list(map(len, weights))),
            "shares": np.concatenate([each / each.sum() for each in weights]),
            "means": np.concatenate(means),
            "factors": np.linalg.cholesky(np.concatenate(covariances)),
        }
        for name, values in added.items():
            self.variables[name].assign(np.concatenate([self[name], values], dtype=np.float32))
        some = rng.permutation(len(x))[:_MAX_ROWS]
        self._pool(x[some] - centres.astype(np.float32)[groups[some]], len(x) - len(labels), rng)

    def _pool(self, deviations: np.ndarray, examples: int, rng: np.random.Generator) -> None:
        """Averages the kept covariance with a task's, and keeps the leading directions of that."""
        if not examples:
            return
        total = self.variables["examples"].assign_add(examples).numpy()
        share = float(examples / total)
        old, new = (1 - share) ** 0.5 * self["directions"], (share / len(deviations)) ** 0.5
        rows = np.vstack([old, new * deviations])
        variances = (1 - share) * self["rest"] + np.square(rows).sum(axis=0)
        directions = rows[:0]
        if rank := min(len(old) + examples // _ROWS_PER_DIMENSION, _RANK, *rows.shape):
            _, sizes, axes = randomized_svd(rows, rank, n_iter=2, random_state=rng.integers(2**31))
            directions = sizes[:, None] * axes
        self.variables["directions"].assign(directions)
        self.variables["rest"].assign((variances - np.square(directions).sum(axis=0)).clip(0))

    def draw(
        self, count: int, spread: float, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Returns at least `count` codes in random order, their groups and their weights.

        Groups are drawn by the root of their counts, so that a small one is never missed. The
        weights, whose mean is 1, make up for that. `spread` multiplies the Gaussians' deviations.
        """
        counts, owners = self["counts"].clip(1).astype(np.float64), self["groups"].astype(int)
        roots, shares = np.sqrt(counts), self["shares"].astype(np.float64)
        sizes = np.ceil(max(count, _FEWEST_DRAWS * len(counts)) * roots / roots.sum()).astype(int)
        parts = [shares[owners == group] for group in range(len(counts))]
        draws = [rng.multinomial(n, p / p.sum()) for n, p in zip(sizes, parts, strict=True)]
        gaussians = zip(self["means"], self["factors"], np.concatenate(draws), strict=True)
        z = [
            m + spread * rng.standard_normal((n, len(m)), np.float32) @ f.T for m, f, n in gaussians
        ]
        order = rng.permutation(sizes.sum())
        groups = np.repeat(range(len(counts)), sizes)[order]
        weights = (counts / sizes)[groups]
        return np.concatenate(z)[order], groups, (weights / weights.mean()).astype(np.float32)

    def corrected(
        self, decoded: np.ndarray, groups: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Gives samples their groups' exact means, and as noise the covariance that they lack."""
        x, directions = decoded.copy(), self["directions"]
        for group in range(len(self["labels"])):
            x[groups == group] -= x[groups == group].mean(axis=0)
        sizes = np.linalg.norm(directions, axis=1)
        axes, shares = directions / sizes[:, None].clip(1e-20), weights / len(x)
        along = x @ axes.T
        values, turn = np.linalg.eigh(np.diag(sizes**2) - (shares * along.T) @ along)
        lacking = (turn * np.sqrt(values.clip(0))).T @ axes
        rest = np.sqrt((self["rest"] - shares @ np.square(x - along @ axes)).clip(0))
        x += rng.standard_normal(along.shape, np.float32) @ lacking
        x += rng.standard_normal(x.shape, np.float32) * rest
        return x + self["centres"][groups]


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

    codes = rng.permutation(codes)
    seed = int(rng.integers(2**31))
    fit = GaussianMixture(count, reg_covar=_JITTER, max_iter=_EM_STEPS, random_state=seed)
    with threadpool_limits(1, "openmp"):  # That limit holds for one thread only.
        fit.fit(codes)
    # A Gaussian on a handful of rows would all but store them.
    large = fit.weights_ * len(codes) >= size
    return fit.weights_[large], fit.means_[large], fit.covariances_[large]
