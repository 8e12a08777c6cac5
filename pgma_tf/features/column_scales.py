"""Finds a scale for each column of numbers that wild cells and heavy tails do not spoil.

A column's feature is gain * asinh((x - mean) / unit), plus ramps for each far-off cluster.
"""

import warnings

import numpy as np

from pgma_tf.storage import Arrays

_LINEAR_RANGE = 3.0  # In standard deviations. Beyond it, a value grows only logarithmically.
_SETTLED = 4.0  # Within so many deviations of the first task's mean, the map never changes.
_FENCE = 3.0  # A cell is wild beyond so many times the range of the middle 80%, outside that.
_SKEW = 4.0  # A heavy tail reaches so many times further above the median than the rest does below.
_ROUNDING = 1e-14
_MANY_COLUMNS = 64
_MOST_CELLS = 2**23  # The statistics are those of a sample of rows.
_FEWEST_ROWS = 1000
_CLUSTER = 10  # So many different values can show a heavy tail, or a cluster of their own.
_SQUASHED = 4.0  # A cluster gets a ramp if its differences would shrink by more than this.
_STEEPER = 4.0  # A network is slow to learn differences far from zero, so they are made larger.
_CLOSED = 0.9  # The share of the gap before such a cluster.


def sample_of(rows: np.ndarray) -> np.ndarray:
    """Returns all rows or, of very many, a fixed random sample."""
    count = max(_MOST_CELLS // max(rows.shape[1], 1), _FEWEST_ROWS)
    if len(rows) > count:
        rows = rows[np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))]
    return rows.astype(np.float64)


def fit(columns: np.ndarray) -> Arrays:
    """Returns each column's scale. An empty column has an infinite unit."""
    tame = _without_wild_cells(columns)
    is_empty = np.isnan(columns).all(axis=0)
    tame[:, is_empty] = 0
    mean = np.nanmean(tame, axis=0)
    deviation = np.nanstd(tame, axis=0)
    high, low = np.nanmax(tame, axis=0), np.nanmin(tame, axis=0)
    is_constant = high - low <= _ROUNDING * np.abs(high)

    size = np.where(mean == 0, 1, np.abs(mean))  # All the scale that a constant column shows.
    unit = np.where(is_constant, size, _LINEAR_RANGE * deviation)
    scale = {"mean": mean, "unit": unit, "gain": np.ones_like(unit), "missing": mean.copy()}
    if _share_a_unit((high - low)[~is_constant]):
        unit[:] = _LINEAR_RANGE * np.sqrt(np.square(deviation[~is_constant]).mean())
    else:
        for k in np.flatnonzero(~is_constant & (low >= 0)):
            for name, value in _logarithmic(columns[:, k]).items():
                scale[name][k] = value

    # The range in which the map is settled, since examples have been learned there.
    reach = np.where(is_constant, np.inf, _SETTLED * deviation)
    scale["settled"] = np.stack([mean - reach, mean + reach]) if len(unit) else np.zeros((2, 0))
    scale["mean"][scale["gain"] != 1] = 0
    unit[is_empty] = np.inf
    return scale | {"is_constant": is_constant & ~is_empty}


def _without_wild_cells(columns: np.ndarray) -> np.ndarray:
    """Returns a copy in which each wild cell is pulled in to its column's fence."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # For empty columns.
        quantile = np.nanquantile if np.isnan(columns).any() else np.quantile
        low, high = quantile(columns, [0.1, 0.9], axis=0)
        spread = high - low
        # Where most cells are equal, the others show how far a value usually lies.
        is_sparse = spread == 0
        gaps = np.abs(columns[:, is_sparse] - low[is_sparse])
        spread[is_sparse] = np.nan_to_num(np.nanmedian(np.where(gaps > 0, gaps, np.nan), axis=0))
    return np.clip(columns, low - _FENCE * spread, high + _FENCE * spread)


def _logarithmic(column: np.ndarray) -> dict[str, float]:
    """Returns the scale of a logarithm for amounts with a heavy tail, and nothing for others."""
    amounts = column[column > 0]
    if len(np.unique(amounts)) < _CLUSTER:
        return {}
    smallest, low, median, high = np.quantile(amounts, [0.02, 0.1, 0.5, 0.9])
    if high - median < _SKEW * (median - low) or high < _SKEW * median:
        return {}
    unit = float(f"{smallest:.1g}")
    logarithms = np.arcsinh(column[~np.isnan(column)] / unit)
    deviation = _without_wild_cells(logarithms[:, None]).std()
    missing = unit * np.sinh(logarithms.mean())
    return {"unit": unit, "gain": 1 / (_LINEAR_RANGE * deviation), "missing": missing}


def _share_a_unit(ranges: np.ndarray) -> bool:
    """Tells whether there are many columns with like ranges, as pixels and embeddings have.

    Scaling each of those apart would blow up the ones that are nearly constant.
    """
    return len(ranges) >= _MANY_COLUMNS and ranges.max() <= 10 * np.quantile(ranges, 0.1)


def _squashed(values: np.ndarray, scale: Arrays, column: int) -> np.ndarray:
    """Returns one column's feature before its ramps."""
    scaled = (values - scale["mean"][column]) / scale["unit"][column]
    return scale["gain"][column] * np.arcsinh(scaled)


def ramps_for(columns: np.ndarray, scale: Arrays) -> Arrays:
    """Returns the arrays that change if a task has clusters far beyond the settled ranges.

    The logarithm would squash the differences within such a cluster. So one ramp closes most of the
    gap before it, and another stretches it. Both are zero wherever an earlier task lay. A row of
    "ramps" is a column, the squashed values at which a ramp starts and ends, and its slope.
    """
    settled = scale["settled"].copy()
    ramps = []
    for side, sign in enumerate((-1, 1)):
        is_beyond = sign * columns > sign * settled[side]
        for k in np.flatnonzero(is_beyond.sum(axis=0) >= _CLUSTER).tolist():
            cluster = _without_wild_cells(columns[is_beyond[:, k], k, None])
            near, far = np.quantile(cluster, [0.01, 0.99])[::sign]
            edge, start, end = _squashed(np.array([settled[side, k], near, far]), scale, k)
            settled[side, k] = far
            if start == end:
                continue
            unit = max(_LINEAR_RANGE * cluster.std(), scale["unit"][k] / scale["gain"][k])
            stretch = (far - near) / unit / (end - start)
            if stretch > _SQUASHED:
                ramps += [(k, edge, start, -_CLOSED), (k, start, end, _STEEPER * stretch)]
    if np.array_equal(settled, scale["settled"]):
        return {}
    return {"settled": settled, "ramps": np.vstack([scale["ramps"], np.reshape(ramps, (-1, 4))])}
