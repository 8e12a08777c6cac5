"""All that a mixture keeps of its rows, and how a task adds to that."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from pgma_tf.config import Config
from pgma_tf.data import few_rows
from pgma_tf.methods.mixture import grouping
from pgma_tf.methods.mixture.clusters import Arrival, Cluster, Shaper, most_directions
from pgma_tf.methods.mixture.pool import Pool
from pgma_tf.storage import Arrays


@dataclasses.dataclass(frozen=True)
class WeightedRows:
    """A task's different rows."""

    x: np.ndarray
    y: np.ndarray
    copies: np.ndarray  # How often each comes.
    contents: np.ndarray  # Ascending, and equal for rows that differ in their label alone.
    weight: float  # Of one copy.
    categories: int  # So many of the last inputs stand for categories.

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, categories: int = 0) -> "WeightedRows":
        """Every task's average class weighs 1, as a file's size says nothing of its classes."""
        contents = few_rows.first_copies(x)
        pairs = contents * (y.max() + 1) + y
        _, firsts, copies = np.unique(pairs, return_index=True, return_counts=True)
        weight = len(np.unique(y)) / len(y)
        return cls(x[firsts], y[firsts], copies, contents[firsts], weight, categories)

    @property
    def category_columns(self) -> slice:
        """Where the inputs that stand for categories are."""
        return slice(self.x.shape[1] - self.categories, None)

    def select(self, rows: np.ndarray) -> "WeightedRows":
        """Returns some rows, by number or by mask."""
        columns = {name: getattr(self, name)[rows] for name in ("x", "y", "copies", "contents")}
        return dataclasses.replace(self, **columns)

    def without_rare_cells(
        self, x: np.ndarray, copies: np.ndarray, usual: np.ndarray
    ) -> np.ndarray:
        """Returns some of the rows as they may be kept.

        A category that has enough rows to be named is no secret, even if those rows are copies.
        """
        columns = self.category_columns
        is_named = copies @ (x[:, columns] != usual[columns]) >= few_rows.TO_NAME
        usual = usual.copy()
        usual[columns][is_named] = np.nan
        return few_rows.without_rare_cells(x, usual)

    def support(self, copies: np.ndarray) -> np.ndarray:
        """Returns how many rows the mean of some rows rests on, in each column.

        Among numbers, a row with many copies drowns the others, so they count as fewer. Categories
        repeat by nature, so there each copy counts, as it does towards naming them.
        """
        support = np.full(self.x.shape[1], copies.sum() ** 2 / np.square(copies).sum())
        support[self.category_columns] = copies.sum()
        return support


@dataclasses.dataclass(frozen=True)
class Statistics:
    """The clusters of all classes so far, and their pooled covariance."""

    pool: Pool
    clusters: tuple[Cluster, ...]
    usual: np.ndarray  # Each sparse column's usual value, and NaN for the others.

    @classmethod
    def of_no_class(cls, pool: Pool) -> "Statistics":
        """Returns statistics to which a first task can be added."""
        return cls(pool, (), np.full(len(pool.rest), np.nan, np.float32))

    def including(
        self, task: WeightedRows, settings: Config, rng: np.random.Generator, is_kept: bool = True
    ) -> "Statistics":
        """Returns the statistics with one more task. Those of a fold are not kept."""
        usual = self.usual
        if len(task.y) >= few_rows.TO_SHOW_SPARSITY or not self.pool.count:
            usual = few_rows.usual_values(task.x)

        arrivals = []
        for cluster, rows, copies in self._groups(task, settings, rng):
            kept = task.without_rare_cells(rows, copies, usual)
            arrivals.append(Arrival.of(kept, task.weight * copies, task.support(copies), cluster))
        deviations = np.vstack([arrival.deviations for arrival in arrivals])
        freedom = sum(arrival.freedom for arrival in arrivals)
        pool = self.pool.including(deviations, freedom, settings, rng)
        del deviations
        if pool.count < settings.fewest_rows:
            pool = _with_spread_of(task.without_rare_cells(task.x, task.copies, usual), pool)

        # Whoever could draw the noise on a small cluster's mean again could take it off.
        noise = np.random.default_rng() if is_kept and settings.secret_noise else rng
        shaper = Shaper(pool, settings, rng)
        clusters = [cluster for cluster in self.clusters if cluster.label not in task.y]
        for label in np.unique(task.y):
            own = [arrival for arrival in arrivals if arrival.cluster.label == label]
            joined = {id(arrival.cluster) for arrival in own}
            others = [cluster for cluster in self._of_class(label) if id(cluster) not in joined]
            most = most_directions(len(own) + len(others), settings)
            clusters += shaper.fewer(others + [shaper.joined(each, most, noise) for each in own])
        return Statistics(pool, tuple(clusters), usual)

    def _groups(
        self, task: WeightedRows, settings: Config, rng: np.random.Generator
    ) -> Iterator[tuple[Cluster, np.ndarray, np.ndarray]]:
        """Yields each cluster that gets rows, with those rows and their copies.

        A class that returns with too few rows for a cluster adds them to its nearest ones.
        """
        width, shaper = task.x.shape[1], None
        classes = {int(label): task.select(task.y == label) for label in np.unique(task.y)}
        ranges = grouping.usual_ranges([own.x for own in classes.values()], self.pool)
        for label, own in classes.items():
            known = self._of_class(label)
            if known and len(own.y) < grouping.rows_per_cluster(width, settings):
                shaper = shaper or Shaper(self.pool, settings, rng)
                nearest = grouping.nearest_clusters(own.x, known, shaper, settings)
                for number in np.unique(nearest[nearest >= 0]):
                    cluster, joining = known[number], own.select(nearest == number)
                    tame = grouping.near(cluster, joining.x, ranges, settings)
                    yield cluster, tame, joining.copies
                own = own.select(nearest < 0)
            if len(own.y):
                for places, tame in grouping.new_groups(own.x, ranges, settings, rng):
                    yield Cluster.empty(label, width), tame, own.copies[places]

    def _of_class(self, label: int) -> list[Cluster]:
        return [cluster for cluster in self.clusters if cluster.label == label]

    def column(self, field: str) -> np.ndarray:
        """Returns one field of all clusters."""
        return np.array([getattr(cluster, field) for cluster in self.clusters])

    def arrays(self) -> Arrays:
        """Returns what a model stores."""
        directions = [cluster.directions for cluster in self.clusters]
        return {
            **{f"pool_{name}": np.asarray(value) for name, value in vars(self.pool).items()},
            **{name: self.column(name) for name in ("label", "count", "weight", "mean", "rest")},
            "rank": np.array([len(each) for each in directions], int),
            "directions": np.vstack([self.pool.directions[:0], *directions]),
            "usual": self.usual,
        }

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> "Statistics":
        """Undoes `arrays`."""
        pool = Pool(arrays["pool_directions"], arrays["pool_rest"], float(arrays["pool_count"]))
        directions = np.split(arrays["directions"], np.cumsum(arrays["rank"]))[:-1]
        numbers = (arrays[name].tolist() for name in ("label", "count", "weight"))
        clusters = map(Cluster, *numbers, arrays["mean"], directions, arrays["rest"].tolist())
        return cls(pool, tuple(clusters), arrays["usual"])


def _with_spread_of(rows: np.ndarray, pool: Pool) -> Pool:
    """One-shot classes show no spread, so half of that between all rows stands in for it."""
    return Pool(pool.directions, pool.rest + rows.var(axis=0) / 2, max(pool.count, 1))
