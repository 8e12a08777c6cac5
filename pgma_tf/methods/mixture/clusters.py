"""One cluster of a class, and how rows and other clusters join it."""

import dataclasses
import itertools
import math

import numpy as np

from pgma_tf.config import Config
from pgma_tf.methods.mixture.pool import Pool, Whitening, allowed_rank, leading_blends


@dataclasses.dataclass(frozen=True)
class Cluster:
    """Its covariance is directions.T @ directions, plus `rest` times the pool's."""

    label: int
    count: float  # Its different rows.
    weight: float  # How common it is. The average class of a task weighs 1.
    mean: np.ndarray
    directions: np.ndarray
    rest: float

    @classmethod
    def empty(cls, label: int, width: int) -> "Cluster":
        """Returns a cluster for rows to join."""
        return cls(label, 0, 0, np.zeros(width, np.float32), np.zeros((0, width), np.float32), 0)


@dataclasses.dataclass(frozen=True)
class Arrival:
    """Some different rows that join a cluster."""

    cluster: Cluster
    mean: np.ndarray  # The cluster's, with them.
    deviations: np.ndarray  # Their products are what the rows add to its scatter.
    weight: float
    rows_in_mean: np.ndarray  # How many rows each column's mean rests on.

    @classmethod
    def of(
        cls, rows: np.ndarray, weights: np.ndarray, support: np.ndarray, cluster: Cluster
    ) -> "Arrival":
        """Measures the rows, which count as `support` in each column. Copies add to `weights`."""
        shares = (weights / weights.sum()).astype(np.float32)
        from_first = rows - rows[0]  # So equal cells have exactly their own value as their mean.
        own_mean = rows[0] + shares @ from_first
        old_share = cluster.count / (cluster.count + len(rows))
        gap = own_mean - cluster.mean
        deviations = rows - own_mean + math.sqrt(old_share) * gap
        deviations *= np.sqrt(len(rows) * shares)[:, None]
        mean = own_mean - old_share * gap
        return cls(cluster, mean, deviations, weights.sum(), cluster.count + support)

    @property
    def freedom(self) -> int:
        """The degrees of freedom that it adds."""
        return len(self.deviations) - (not self.cluster.count)


def hiding_variance(count: float | np.ndarray, settings: Config) -> np.ndarray:
    """Returns the noise on a mean of few rows, as a share of the pool's covariance."""
    return np.maximum(1 / count - 1 / settings.fewest_rows, 0)


class Shaper:
    """Finds clusters' own directions, among rows that a pool has whitened."""

    def __init__(self, pool: Pool, settings: Config, rng: np.random.Generator) -> None:
        """Prepares the whitening."""
        self._settings, self._rng = settings, rng
        self.covariance = pool.shrunk(settings.whitening, settings)
        self.whiten = Whitening(self.covariance)
        self.usual_distance = self.whiten.total_variance(pool) or 1.0  # Squared, from the mean.

    def joined(self, arrival: Arrival, most: int, noise: np.random.Generator) -> Cluster:
        """Returns a cluster with its new rows, and with at most so many directions."""
        old, added = arrival.cluster, len(arrival.deviations)
        grown = dataclasses.replace(
            old, count=old.count + added, weight=old.weight + arrival.weight, mean=arrival.mean
        )
        variances = hiding_variance(arrival.rows_in_mean, self._settings)
        if variances.any():
            shift = np.sqrt(variances, dtype=np.float32) * self.covariance.draw(1, noise)[0]
            grown = dataclasses.replace(grown, mean=grown.mean + shift)
        rank = allowed_rank(len(old.directions), added, grown.count, most, self._settings)
        return self._shaped(grown, [old], arrival.deviations, rank)

    def fewer(self, clusters: list[Cluster]) -> list[Cluster]:
        """Returns a class's clusters within its limits. The nearest two merge while it has more."""
        settings, clusters = self._settings, list(clusters)
        while len(clusters) > settings.clusters:
            means = self.whiten(np.stack([cluster.mean for cluster in clusters])).numpy()
            pairs = itertools.combinations(range(len(clusters)), 2)
            first, second = min(pairs, key=lambda p: np.square(means[p[0]] - means[p[1]]).sum())
            clusters[first] = self._merged(clusters[first], clusters.pop(second))
        most = most_directions(len(clusters), settings)
        return [
            self._shaped(each, [each], each.directions[:0], most)
            if len(each.directions) > most
            else each
            for each in clusters
        ]

    def _merged(self, first: Cluster, second: Cluster) -> Cluster:
        count = first.count + second.count
        mean = first.mean + second.count / count * (second.mean - first.mean)
        both = dataclasses.replace(
            first, count=count, weight=first.weight + second.weight, mean=mean
        )
        # About the new mean, each part has one more direction: that to its own mean.
        parts = [
            dataclasses.replace(part, directions=np.vstack([part.directions, part.mean - mean]))
            for part in (first, second)
        ]
        rank = int(min(count // self._settings.rows_per_direction, self._settings.rank))
        return self._shaped(both, parts, first.directions[:0], rank)

    def _shaped(
        self, cluster: Cluster, parts: list[Cluster], deviations: np.ndarray, rank: int
    ) -> Cluster:
        """Gives a cluster the covariance of some earlier clusters and new deviations together."""
        old = [math.sqrt(part.count) * part.directions for part in parts]
        rows = np.vstack([*old, deviations])
        white = self.whiten(rows).numpy()
        blends = leading_blends(white, len(rows) - len(deviations), rank, self._rng)
        lost = max(float(np.square(white).sum() - np.square(blends @ white).sum()), 0)
        rest = sum(part.count * part.rest for part in parts) + lost / self.usual_distance
        directions = blends @ rows / math.sqrt(cluster.count)
        return dataclasses.replace(cluster, directions=directions, rest=rest / cluster.count)


def most_directions(clusters: int, settings: Config) -> int:
    """Returns the directions that each of a class's clusters may have."""
    return min(settings.rank, settings.class_rank // min(clusters, settings.clusters))
