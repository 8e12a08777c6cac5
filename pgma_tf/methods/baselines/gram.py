"""Sums of outer products, and ridge regression from those sums alone.

A sum G is symmetric, so only one triangle is kept, in LAPACK's rectangular full packed format.
Its width must be even.
"""

import functools
import math
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from pgma_tf.errors import UserError

_PROBES = 32  # Random vectors that estimate the degrees of freedom.
_CAUTION = 1.2  # Degrees of freedom count this many times, since the criterion tends to overfit.
_EXPONENTS = range(-10, 9)  # The penalties are 10 ** (exponent / 2).
_START = -2


class Fit(NamedTuple):
    """A solution, with its mean squared residual and its degrees of freedom."""

    weights: np.ndarray
    penalty: float
    residual: float
    freedom: float

    def error(self, rows: float) -> float:
        """Returns the estimate of its squared error on a new example, from so many examples."""
        left = 1 - _CAUTION * self.freedom / rows
        # Where no freedom is left, the error is huge, and still falls as the penalty rises.
        return self.residual / left**2 if left > 1e-3 else 1e9 / self.penalty**0.1


def size(width: int) -> int:
    """Returns the number of values in a packed sum."""
    return width * (width + 1) // 2


def added(gram: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Returns the sum with each row's outer product added. It overwrites `gram`."""
    count, width = rows.shape
    return lapack.dsfrk(width, count, 1.0, rows.T, 1.0, gram, overwrite_c=True)


def solve(
    gram: np.ndarray, targets: np.ndarray, rows: float, distinct: float, penalty: float | None
) -> Fit:
    """Returns W of (G + r I) W = B, for one-hot targets and rows whose last value is 1.

    With no `penalty`, r is that of generalised cross-validation: from a fixed start, it moves
    by half a decade at a time for as long as the estimated error falls. A repeated row would
    vouch for itself there, so r then rises further if the `distinct` rows alone call for that. It
    stops at the mean number of repeats, since some tables do repeat by nature.
    """
    at = functools.cache(lambda exponent: _fit(gram, targets, penalty or 10 ** (exponent / 2)))
    exponent, highest = _START, min(2 * math.log10(rows / distinct), _EXPONENTS[-1])
    for move in () if penalty else (1, -1):
        while (k := exponent + move) in _EXPONENTS and at(k).error(rows) < at(exponent).error(rows):
            exponent = k
    while not penalty and distinct < rows and exponent + 1 <= highest:
        if at(exponent + 1).error(distinct) >= at(exponent).error(distinct):
            break
        exponent += 1
    if not np.isfinite(at(exponent).weights).all():
        raise UserError("The sums of ridge are singular. Raise config.ridge.penalty.")
    return at(exponent)


def _fit(gram: np.ndarray, targets: np.ndarray, penalty: float) -> Fit:
    width, half = len(targets), len(targets) // 2
    shifted, diagonal = gram.copy(), half + np.arange(half) * (width + 2)
    shifted[np.concatenate([diagonal, diagonal + 1])] += penalty
    factor, failed = lapack.dpftrf(width, shifted, overwrite_a=True)
    if failed:
        return Fit(targets * np.nan, penalty, math.inf, 0)
    probes = np.random.default_rng(0).choice([-1.0, 1.0], (width, _PROBES))
    solved, _ = lapack.dpftrs(width, factor, np.hstack([targets, probes]))
    weights = solved[:, :-_PROBES]
    freedom = width - penalty * np.sum(probes * solved[:, -_PROBES:]) / _PROBES
    total = targets[-1].sum()  # Of the rows' weights.
    residual = total - np.sum(weights * targets) - penalty * np.sum(weights**2)
    return Fit(weights, penalty, max(residual, 0) / total, freedom)
