"""The nearest class mean, against NumPy."""

import keras
import numpy as np
from helpers import blobs, tiny
from numpy.testing import assert_allclose

from pgma_tf import Learner


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def test_its_scores_are_the_cosines_of_the_extractors_own_output():
    shifted = keras.Sequential([keras.Input((6,)), keras.layers.Rescaling(1.0, offset=5.0)])
    learner = Learner(tiny(method="ncm"), backbone=shifted)
    tasks = [blobs([0, 1]), blobs([1, 2], rows=20, seed=1)]
    for x, y in tasks:
        learner.learn(x, y)

    x, y = (np.concatenate(parts) for parts in zip(*tasks, strict=True))
    means = np.stack([(x[y == label] + 5).mean(axis=0) for label in range(3)])
    assert_allclose(learner.decision_function(x) / 30, unit(x + 5) @ unit(means).T, atol=1e-5)


def test_it_says_that_a_class_of_one_example_is_kept():
    x, y = blobs([0, 1], rows=3)
    assert Learner(tiny(method="ncm")).learn(x[:4], y[:4]).method.keeps() == "1 example"
