"""Finds a scale for each column of numbers that wild cells and heavy tails do not spoil.

A column's feature is gain * asinh((x - mean) / unit). It is linear while x is near the mean.
"""

import warnings

import numpy as np

from pgma_tf.storage import Arrays

_LINEAR_RANGE = 3.0  # In standard deviations. Beyond it, a value grows only logarithmically.
_STRETCH = 1e4  # Of that range, for a method that takes far values.
_FENCE = 3.0  # A cell is wild beyond so many times the range of the middle 80%, outside that.
_SKEW = 4.0  # A heavy tail reaches so many times further above the median than the rest does below.
_ROUNDING = 1e-14
_MANY_COLUMNS = 64
_MOST_CELLS = 2**23  # The statistics are those of a sample of rows.
_FEWEST_ROWS = 1000
_TAIL = 10  # So many different values can show a heavy tail.
_ZEROS = 0.9  # The share of them in a table of sparse counts.


def sample_of(rows: np.ndarray) -> np.ndarray:
    """Returns all rows or, of very many, a fixed random sample."""
    count = max(_MOST_CELLS // max(rows.shape[1], 1), _FEWEST_ROWS)
    if len(rows) > count:
        rows = rows[np.sort(np.random.default_rng(0).choice(len(rows), count, replace=False))]
    return rows.astype(np.float64)


def fit(columns: np.ndarray, keeps_far_values: bool) -> Arrays:
    """Returns each column's scale. An empty column has an infinite unit."""
    if _are_sparse_counts(columns):
        return _for_counts(columns)
    tame = without_wild_cells(columns)
    is_empty = np.isnan(columns).all(axis=0)
    tame[:, is_empty] = 0
    mean = np.nanmean(tame, axis=0)
    deviation = np.nanstd(tame, axis=0)
    high, low = np.nanmax(tame, axis=0), np.nanmin(tame, axis=0)
    is_constant = high - low <= _ROUNDING * np.abs(high)

    size = np.where(mean == 0, 1, np.abs(mean))  # All the scale that a constant column shows.
    unit = np.where(is_constant, size, _LINEAR_RANGE * deviation)
    if shares_a_unit := _share_a_unit((high - low)[~is_constant]):
        unit[:] = _LINEAR_RANGE * np.sqrt(np.square(deviation[~is_constant]).mean())
    gain = np.where(keeps_far_values & ~is_constant, _STRETCH, 1.0)
    scale = {"mean": mean, "unit": gain * unit, "gain": gain, "missing": mean.copy()}
    for k in () if shares_a_unit else np.flatnonzero(~is_constant & (low >= 0)):
        for name, value in _logarithmic(columns[:, k]).items():
            scale[name][k] = value
    scale["unit"][is_empty] = np.inf
    return scale | {"is_constant": is_constant & ~is_empty}


def _are_sparse_counts(columns: np.ndarray) -> bool:
    is_wide = columns.shape[1] >= _MANY_COLUMNS
    return bool(is_wide and columns.min() == 0 and _ZEROS < np.mean(columns == 0) < 1)


def _for_counts(columns: np.ndarray) -> Arrays:
    """Gives all columns one logarithm, even those whose counts only later tasks will show."""
    unit = float(f"{np.median(columns[columns > 0]) / 2:.1g}")
    zeros, ones = np.zeros(columns.shape[1]), np.ones(columns.shape[1])
    scale = {"mean": zeros, "unit": unit * ones, "gain": ones / _LINEAR_RANGE, "missing": zeros}
    return scale | {"is_constant": zeros.astype(bool)}


def without_wild_cells(columns: np.ndarray) -> np.ndarray:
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
    if len(np.unique(amounts)) < _TAIL:
        return {}
    smallest, low, median, high = np.quantile(amounts, [0.02, 0.1, 0.5, 0.9])
    if high - median < _SKEW * (median - low) or high < _SKEW * median:
        return {}
    unit = float(f"{smallest:.1g}")
    logarithms = np.arcsinh(column[~np.isnan(column)] / unit)
    deviation = without_wild_cells(logarithms[:, None]).std()
    missing = unit * np.sinh(logarithms.mean())
    return {"mean": 0, "unit": unit, "gain": 1 / (_LINEAR_RANGE * deviation), "missing": missing}


def _share_a_unit(ranges: np.ndarray) -> bool:
    """Tells whether there are many columns with like ranges, as pixels and embeddings have.

    Scaling each of those apart would blow up the ones that are nearly constant.
    """
    return len(ranges) >= _MANY_COLUMNS and ranges.max() <= 10 * np.quantile(ranges, 0.1)
