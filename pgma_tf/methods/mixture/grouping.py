"""Decides which of a class's new rows go to which cluster, and pulls in their wild cells."""

import warnings
from collections.abc import Iterator

import numpy as np
import scipy.spatial
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from pgma_tf.config import Config
from pgma_tf.data import few_rows
from pgma_tf.methods.mixture.clusters import Cluster, Shaper
from pgma_tf.methods.mixture.pool import Pool

_TO_SHOW_A_RANGE = 10  # Rows.
_SAMPLE = 500  # Rows from which a range is taken.
_RANGE_IN_DEVIATIONS = 2.56  # That of the middle 80% of a normal distribution.
_K_MEANS_STEPS = 15


def rows_per_cluster(width: int, settings: Config) -> int:
    """Returns the rows that a class needs for each of its clusters."""
    return max(settings.cluster_rows, settings.rows_per_direction * min(width, settings.rank))


def usual_ranges(classes: list[np.ndarray], earlier: Pool) -> np.ndarray:
    """Returns each column's range within a class, for classes too small to show their own.

    It is that of the earlier tasks or, while those have too few rows, of all this task's classes.
    """
    if earlier.count >= _TO_SHOW_A_RANGE:
        return _RANGE_IN_DEVIATIONS * np.sqrt(earlier.variances)
    each = max(_SAMPLE // len(classes), _TO_SHOW_A_RANGE)
    samples = [_sample_of(rows, each) for rows in classes if len(rows) >= few_rows.FEWEST]
    if sum(map(len, samples)) < _TO_SHOW_A_RANGE:
        return np.zeros_like(earlier.rest)
    low, high = _middle(np.vstack([rows - np.median(rows, axis=0) for rows in samples]))
    return high - low


def new_groups(
    rows: np.ndarray, ranges: np.ndarray, settings: Config, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields each new cluster's positions among the rows, and those rows with no wild cell."""
    for part in _subgroups(rows, ranges, settings):
        tame = np.clip(rows[part], *_fences(rows[part], ranges, settings))
        count = min(len(tame) // rows_per_cluster(rows.shape[1], settings), settings.clusters)
        if count <= 1:
            yield part, tame
            continue
        k_means = KMeans(count, n_init=1, max_iter=_K_MEANS_STEPS, random_state=rng.integers(2**31))
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            numbers = k_means.fit_predict(tame)
        for number in np.flatnonzero(np.bincount(numbers) >= settings.fewest_rows):
            yield part[numbers == number], tame[numbers == number]


def nearest_clusters(
    rows: np.ndarray, clusters: list[Cluster], shaper: Shaper, settings: Config
) -> np.ndarray:
    """Returns the cluster that each row joins, or -1 for rows that make new ones."""
    means = np.stack([cluster.mean for cluster in clusters])
    white_rows, white_means = shaper.whiten(rows), shaper.whiten(means)
    distances = scipy.spatial.distance.cdist(white_rows, white_means, "sqeuclidean")
    nearest = distances.argmin(axis=1)
    far = settings.far_margin + settings.far_factor * shaper.usual_distance
    is_far = distances.min(axis=1) > far
    return np.where(is_far, -1, nearest) if is_far.sum() >= settings.fewest_rows else nearest


def near(cluster: Cluster, rows: np.ndarray, ranges: np.ndarray, settings: Config) -> np.ndarray:
    """Returns rows that join a cluster, with no cell that is wild for that cluster."""
    own_ranges = _RANGE_IN_DEVIATIONS * np.linalg.norm(cluster.directions, axis=0)
    reach = _reach(np.maximum(ranges, own_ranges), settings)
    return np.clip(rows, cluster.mean - reach, cluster.mean + reach)


def _subgroups(rows: np.ndarray, ranges: np.ndarray, settings: Config) -> Iterator[np.ndarray]:
    """Yields the rows of each group that lies far off in some column, and then the others.

    Wild cells are such a group if they have several values, which lie closer to each other than to
    the fence. One value that repeats is a code, such as -9999.
    """
    is_left = np.ones(len(rows), bool)
    for sign, fences in zip((-1, 1), _fences(rows, ranges, settings), strict=True):
        is_wild = rows < fences if sign < 0 else rows > fences
        for k in np.flatnonzero(is_wild.sum(axis=0) >= settings.fewest_rows):
            members = np.flatnonzero(is_wild[:, k] & is_left)
            beyond = np.unique(sign * (rows[members, k] - fences[k]))
            if len(beyond) >= settings.fewest_rows and np.ptp(_middle(beyond)) < _middle(beyond)[0]:
                is_left[members] = False
                yield members
    if is_left.any():
        yield np.flatnonzero(is_left)


def _fences(rows: np.ndarray, ranges: np.ndarray, settings: Config) -> tuple[np.ndarray, ...]:
    """Returns the values beyond which a cell of these rows is wild."""
    if len(rows) >= _TO_SHOW_A_RANGE:
        low, high = _middle(_sample_of(rows, _SAMPLE))
        ranges = high - low
    else:
        low = high = np.median(rows, axis=0)
    reach = _reach(ranges, settings)
    return low - reach, high + reach


def _reach(ranges: np.ndarray, settings: Config) -> np.ndarray:
    """A column with no range has no fence, or its rare categories would vanish."""
    return np.where(ranges > 0, settings.fence * ranges, np.inf)


def _middle(rows: np.ndarray) -> np.ndarray:
    """Returns the lowest and the highest of the middle 80% of each column."""
    tenth = len(rows) // 10
    return np.sort(rows, axis=0)[[tenth, -1 - tenth]]


def _sample_of(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.random.default_rng(0).permutation(len(rows))[:most]]
