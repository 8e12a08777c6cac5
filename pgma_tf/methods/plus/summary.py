"""What `plus` keeps of the examples that it has learned. docs/plus.md gives the reasons.

A group is the examples of one class in one task. Each group has its count, its exact mean and a
few Gaussians of its codes. All groups share one covariance about their means, of bounded rank.
"""

import dataclasses
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf
from sklearn.exceptions import ConvergenceWarning
from sklearn.mixture import GaussianMixture
from threadpoolctl import threadpool_limits

from pgma_tf import runtime
from pgma_tf.methods.plus.covariance import MOST_ROWS, ROWS_PER_DIMENSION, PooledCovariance
from pgma_tf.training.chunks import CHUNK

Codes = Callable[[np.ndarray], np.ndarray]  # From the numbers of some examples to their codes.

ASSUMED_COUNT = 300  # The fewest examples that a group of unknown size is taken to have had.
_JITTER = 1e-3  # Added to the diagonal of each Gaussian's covariance.
_RELATIVE_JITTER = 1e-9  # Of the largest variance, where that is more.
_EM_STEPS = 10
_FEWEST_DRAWS = 16  # Of a group, on average.


@dataclasses.dataclass(frozen=True)
class Mixture:
    """The Gaussians of one group's codes."""

    shares: np.ndarray
    means: np.ndarray
    covariances: np.ndarray


@dataclasses.dataclass(frozen=True)
class Draws:
    """Codes drawn from the summary, in random order."""

    codes: np.ndarray
    groups: np.ndarray  # The group that each was drawn from.
    weights: np.ndarray  # With these, each group counts by its examples. Their mean is 1.


class Summary:
    """The statistics of all groups so far. It grows with the groups, not with their examples."""

    def __init__(self, width: int, code_size: int) -> None:
        """Starts with no group, for inputs of `width` values."""
        # A row for each group.
        self.labels = _growing()
        self.counts = _growing()  # 0 if it is unknown.
        self.centres = _growing(width)
        # A row for each Gaussian.
        self.groups = _growing()  # The group that it belongs to.
        self.shares = _growing()  # Its share of that group.
        self.means = _growing(code_size)
        self.factors = _growing(code_size, code_size)  # The Cholesky factor of its covariance.
        self.covariance = PooledCovariance(width)

    def variables(self) -> dict[str, tf.Variable]:
        """Returns every field, by the name under which it is saved."""
        own = {name: field for name, field in vars(self).items() if name != "covariance"}
        return own | vars(self.covariance)

    def add(
        self,
        x: np.ndarray,
        y: np.ndarray,
        codes_of: Codes,
        most_gaussians: int,
        rng: np.random.Generator,
        draws_per_example: int = 1,
    ) -> None:
        """Adds a task's groups. `x` is its examples, or so many draws in place of each."""
        labels, group_of_row, counts = np.unique(y, return_inverse=True, return_counts=True)
        centres = np.stack([x[y == label].mean(axis=0, dtype=np.float64) for label in labels])

        def fit(label: int, rng: np.random.Generator) -> Mixture:
            rows = np.flatnonzero(y == label)
            some_rows = rows[:: len(rows) // MOST_ROWS + 1]
            return _fit_mixture(codes_of(some_rows), most_gaussians, rng)

        # On matrices this small, BLAS's own threads only get in each other's way.
        with (
            threadpool_limits(1),
            warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
            ThreadPoolExecutor(runtime.own_cores()) as pool,
        ):
            mixtures = list(pool.map(fit, labels, rng.spawn(len(labels))))

        first_group = len(self.labels.numpy())
        sizes = [len(mixture.shares) for mixture in mixtures]
        covariances = np.concatenate([mixture.covariances for mixture in mixtures])
        _append(self.labels, labels)
        _append(self.counts, counts // draws_per_example)
        _append(self.centres, centres)
        _append(self.groups, first_group + np.repeat(range(len(labels)), sizes))
        _append(self.shares, np.concatenate([mixture.shares for mixture in mixtures]))
        _append(self.means, np.concatenate([mixture.means for mixture in mixtures]))
        _append(self.factors, np.linalg.cholesky(covariances))

        some_rows = rng.permutation(len(x))[:MOST_ROWS]
        deviations = x[some_rows] - centres.astype(np.float32)[group_of_row[some_rows]]
        self.covariance.add(deviations, len(x) // draws_per_example - len(labels), rng)

    def assume_counts(self, y: np.ndarray) -> None:
        """Lets each group of unknown size count as much as a class of the labels `y` does."""
        counts = self.counts.numpy()
        usual = max(len(y) / len(np.unique(y)), ASSUMED_COUNT)
        self.counts.assign(np.where(counts > 0, counts, usual))

    def draw(self, at_least: int, temperature: float, rng: np.random.Generator) -> Draws:
        """Draws codes. `temperature` multiplies the Gaussians' deviations.

        Groups are drawn by the root of their counts, so that a small one gets its share.
        """
        counts = self.counts.numpy().clip(1).astype(np.float64)
        total = max(at_least, _FEWEST_DRAWS * len(counts))
        roots = np.sqrt(counts)
        draws_of_group = np.ceil(total * roots / roots.sum()).astype(int)

        owners, shares = self.groups.numpy(), self.shares.numpy().astype(np.float64)
        draws_of_gaussian: list[int] = []
        for group, draws in enumerate(draws_of_group):
            own_shares = shares[owners == group]
            draws_of_gaussian.extend(rng.multinomial(draws, own_shares / own_shares.sum()))

        means, factors = self.means.numpy(), self.factors.numpy()
        codes = []
        for mean, factor, draws in zip(means, factors, draws_of_gaussian, strict=True):
            noise = temperature * rng.standard_normal((draws, len(mean)), np.float32)
            codes.append(mean + noise @ factor.T)

        order = rng.permutation(draws_of_group.sum())
        groups = np.repeat(range(len(counts)), draws_of_group)[order]
        weights = (counts / draws_of_group)[groups]
        weights /= weights.mean()
        return Draws(np.concatenate(codes)[order], groups, weights.astype(np.float32))

    def corrected(self, decoded: np.ndarray, draws: Draws, rng: np.random.Generator) -> np.ndarray:
        """Gives samples their groups' exact means, and as noise the covariance that they lack."""
        centres = self.centres.numpy()
        x = decoded.copy()
        for group in range(len(centres)):
            x[draws.groups == group] -= x[draws.groups == group].mean(axis=0)
        shares = draws.weights / len(x)

        # Along the kept directions, what is lacking is a full covariance.
        directions = self.covariance.directions.numpy()
        sizes = np.linalg.norm(directions, axis=1)
        axes = directions / sizes[:, None].clip(1e-20)
        along = x @ axes.T  # (samples, directions)
        covariance_along = (shares * along.T) @ along
        variances, rotation = np.linalg.eigh(np.diag(sizes**2) - covariance_along)
        lacking_along = (rotation * np.sqrt(variances.clip(0))).T @ axes

        # Across them, it is a variance for each input.
        across = along @ axes
        across -= x
        variances_across = shares @ np.square(across, out=across)
        del across
        lacking_across = np.sqrt((self.covariance.rest.numpy() - variances_across).clip(0))

        x += rng.standard_normal(along.shape, np.float32) @ lacking_along
        for start in range(0, len(x), CHUNK):  # A wide bank is too large to hold several times.
            rows = slice(start, start + CHUNK)
            x[rows] += rng.standard_normal(x[rows].shape, np.float32) * lacking_across
            x[rows] += centres[draws.groups[rows]]
        return x


def _growing(*row_shape: int) -> tf.Variable:
    return tf.Variable(tf.zeros((0, *row_shape)), shape=(None, *row_shape))


def _append(variable: tf.Variable, rows: np.ndarray) -> None:
    variable.assign(np.concatenate([variable.numpy(), rows], dtype=np.float32))


def _fit_mixture(codes: np.ndarray, most_gaussians: int, rng: np.random.Generator) -> Mixture:
    codes = codes.astype(np.float64)
    rows, size = codes.shape
    count = min(most_gaussians, rows // (ROWS_PER_DIMENSION * size))
    jitter = max(_JITTER, _RELATIVE_JITTER * codes.var(axis=0).max())
    if count <= 1:
        mean = codes.mean(axis=0)
        covariance = (codes - mean).T @ (codes - mean) / rows + jitter * np.eye(size)
        return Mixture(np.ones(1), mean[None], covariance[None])

    codes = rng.permutation(codes)
    seed = int(rng.integers(2**31))
    fit = GaussianMixture(count, reg_covar=jitter, max_iter=_EM_STEPS, random_state=seed)
    with threadpool_limits(1, "openmp"):  # That limit holds for one thread only.
        fit.fit(codes)
    is_large = fit.weights_ * rows >= size  # One on a handful of rows would all but store them.
    weights = fit.weights_[is_large]
    return Mixture(weights / weights.sum(), fit.means_[is_large], fit.covariances_[is_large])
