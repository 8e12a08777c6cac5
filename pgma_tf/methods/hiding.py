"""Keeps a task's rows from being read back out of `plus`. docs/plus.md says how far that goes.

All of it draws on a secret: a hash of the task's data, which is never stored. So a run repeats bit
for bit, but nobody without the data can make the same draws again and take them off.
"""

import hashlib
import os
from collections.abc import Iterable

import numpy as np
import tensorflow as tf

from pgma_tf.errors import UnusableCheckpoint, UserError
from pgma_tf.methods.covariance import MOST_ROWS, ROWS_PER_DIMENSION, PooledCovariance
from pgma_tf.storage import Arrays

_POOLED_ROWS = 4  # A class's own variance is mixed with so many rows' worth of the pooled one.
_CLIP = 3.0  # In a class's deviations.
_NOISE = 6.0  # Over the root of a class's distinct rows, this is the noise in its deviations.
_MOST_NOISE = 2.0
_NOISE_OF_MEAN = 2.0  # A mean of many rows hides them by itself, so it needs less.
_SPARSE = 0.8  # The share of equal values from which an input counts as nearly always the same.
_FEWEST_FIRST_ROWS = 3
_SEAL = "seal"
_NONCE_BYTES = 16


def secret_of(x: np.ndarray, y: np.ndarray, seed: int) -> bytes:
    """Returns a hash of a task. It does not follow from the hashes that files do hold."""
    sha = hashlib.sha256(f"The secret of a task, with the seed {seed}.".encode())
    sha.update(np.ascontiguousarray(x).data)
    sha.update(np.ascontiguousarray(y).data)
    return sha.digest()


def draws_from(secret: bytes, purpose: str) -> np.random.Generator:
    """Returns random numbers that only the holder of a secret can repeat."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(secret + purpose.encode()).digest()))


def row_numbers(x: np.ndarray) -> np.ndarray:
    """Numbers the distinct rows from 0, and returns each row's number."""
    numbers: dict[bytes, int] = {}
    hashes = (hashlib.blake2b(row.tobytes(), digest_size=12).digest() for row in x)
    return np.array([numbers.setdefault(each, len(numbers)) for each in hashes])


def require_enough_rows(x: np.ndarray) -> None:
    """Refuses a first task whose rows could be read off its mean and scale, which a model keeps."""
    if (distinct := row_numbers(x).max() + 1) < _FEWEST_FIRST_ROWS:
        raise UserError(
            f"The first task has only {distinct} sample(s) that differ, and a model would give "
            f"them back. Give at least {_FEWEST_FIRST_ROWS}, or set config.plus.hide_rows=False."
        )


def blurred(
    x: np.ndarray, y: np.ndarray, earlier: PooledCovariance, rng: np.random.Generator
) -> np.ndarray:
    """Returns a copy of a task with about the same means and spread, in which no row shows.

    A value is clipped to near its class's mean, and gets more noise the fewer rows its class has.
    """
    classes = [np.flatnonzero(y == label) for label in np.unique(y)]
    copies = [row_numbers(x[rows]) for rows in classes]
    means = [x[rows].mean(axis=0, dtype=np.float64).astype(np.float32) for rows in classes]
    variances = [x[rows].var(axis=0) for rows in classes]
    freedoms = [int(numbers.max()) for numbers in copies]  # Distinct rows, less one for the mean.
    pooled = _pooled_variances(x, variances, freedoms, earlier)

    result = np.empty_like(x)
    deviations = []
    for rows, mean, variance, freedom in zip(classes, means, variances, freedoms, strict=True):
        mixed = (freedom * variance + _POOLED_ROWS * pooled) / (freedom + _POOLED_ROWS)
        deviations.append(np.sqrt(mixed, dtype=np.float32))
        result[rows] = np.clip(x[rows] - mean, -_CLIP * deviations[-1], _CLIP * deviations[-1])

    correlations = _correlations(result, sum(freedoms), earlier, rng)
    for rows, numbers, mean, deviation in zip(classes, copies, means, deviations, strict=True):
        distinct = numbers.max() + 1
        noise = (
            deviation * correlations.correlated_noise(distinct, rng)[numbers]
        )  # Copies share it.
        strength = _strength(result[rows], distinct)
        noisy = result[rows] + strength * noise
        spread = (noisy - noisy.mean(axis=0)) / (1 + strength**2) ** 0.5
        shift = min(_NOISE_OF_MEAN / distinct**0.5, 1) * noise.mean(axis=0)
        result[rows] = mean + shift + spread
    return result


def _strength(deviations: np.ndarray, distinct: int) -> np.ndarray:
    """Returns the noise for each input of a class, in its deviations.

    Where rows far outnumber inputs, a covariance says little of any one row, so less will do. That
    does not hold for an input that is nearly always the same, such as a rare category.
    """
    width = deviations.shape[1]
    full = min(_NOISE / distinct**0.5, _MOST_NOISE)
    relief = min(ROWS_PER_DIMENSION * width / distinct, 1) ** 0.5
    is_usual = deviations == np.median(deviations[:: len(deviations) // 1000 + 1], axis=0)
    return np.where(is_usual.mean(axis=0) > _SPARSE, full, relief * full).astype(np.float32)


def _pooled_variances(
    x: np.ndarray, variances: list[np.ndarray], freedoms: list[int], earlier: PooledCovariance
) -> np.ndarray:
    """Returns the variance within a class so far or, if no class shows any, that of all rows."""
    weights = [*freedoms, float(earlier.examples.numpy())]
    pooled = np.zeros(x.shape[1])
    if sum(weights):
        pooled = np.average([*variances, earlier.variances()], axis=0, weights=weights)
    if pooled.any():
        return pooled
    return np.ones(x.shape[1]) if len(freedoms) == 1 else x.var(axis=0)


def _correlations(
    deviations: np.ndarray, freedom: int, earlier: PooledCovariance, rng: np.random.Generator
) -> PooledCovariance:
    """Returns the covariance whose correlations the noise gets, or it could be filtered out.

    A task's own will do only if it has many rows. That of a few would be made of those very rows.
    """
    width = deviations.shape[1]
    if freedom < ROWS_PER_DIMENSION * width:
        return earlier
    own = PooledCovariance(width)
    own.add(deviations[rng.permutation(len(deviations))[: MOST_ROWS // 4]], freedom, rng)
    return own


def shuffle_initial_weights(weights: Iterable[tf.Variable], rng: np.random.Generator) -> None:
    """Puts each kernel's values in a secret order. Less its start, it would show the rows."""
    for weight in weights:
        if len(weight.shape) > 1:
            weight.assign(rng.permutation(weight.numpy().ravel()).reshape(weight.shape))


def sealed(arrays: Arrays, secret: bytes) -> Arrays:
    """Enciphers a checkpoint, since Adam's moments hold the last few batches."""
    nonce = os.urandom(_NONCE_BYTES)
    seal = np.frombuffer(nonce + _proof(secret, nonce), np.uint8)
    return _enciphered(arrays, secret + nonce) | {_SEAL: seal}


def unsealed(arrays: Arrays, secret: bytes) -> Arrays:
    """Undoes `sealed`. Arrays that were never sealed come back as they are."""
    if _SEAL not in arrays:
        return arrays
    seal = arrays[_SEAL].tobytes()
    nonce, proof = seal[:_NONCE_BYTES], seal[_NONCE_BYTES:]
    if proof != _proof(secret, nonce):
        raise UnusableCheckpoint("The task's features differ from those of its checkpoint.")
    others = {name: array for name, array in arrays.items() if name != _SEAL}
    return _enciphered(others, secret + nonce)


def _proof(secret: bytes, nonce: bytes) -> bytes:
    return hashlib.sha256(b"proof" + secret + nonce).digest()


def _enciphered(arrays: Arrays, key: bytes) -> Arrays:
    """Combines each array's bytes with a stream from the key. Doing it again undoes it."""
    result = {}
    for name, array in arrays.items():
        stream = hashlib.shake_128(key + name.encode()).digest(array.nbytes)
        content = np.frombuffer(array.tobytes(), np.uint8) ^ np.frombuffer(stream, np.uint8)
        result[name] = content.view(array.dtype).reshape(array.shape)
    return result
