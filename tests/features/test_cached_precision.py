"""Machines with and without bfloat16 can share one cache."""

import numpy as np
import pytest
from helpers import tiny
from numpy.testing import assert_array_equal

from pgma_tf import runtime
from pgma_tf.config import resolve
from pgma_tf.features.pipeline import Features

IMAGES = np.random.default_rng(0).integers(0, 256, (4, 28, 28, 3), np.uint8)
CNN = {"features__kind": "cnn", "features__filters": (4,), "features__steps": 2}
VIT = {"features__model": "facebook/dinov2-small", "features__image_size": 28}


@pytest.mark.parametrize("settings", [CNN, pytest.param(VIT, marks=pytest.mark.pretrained)])
def test_fastest_is_cached_by_the_precision_that_was_used(settings, request, tmp_path, monkeypatch):
    if settings is VIT:
        request.getfixturevalue("pretrained")(VIT["features__model"])
    config = resolve(tiny(features__precision="fastest", **settings))

    def rows(has_bfloat16, cache):
        monkeypatch.setattr(runtime, "has_fast_bfloat16", lambda: has_bfloat16)
        return Features.fit(config, IMAGES, np.arange(4) % 2, cache)(IMAGES)

    rounded, exact = rows(True, tmp_path), rows(False, None)
    assert (rounded != exact).any()
    assert_array_equal(rows(False, tmp_path), exact)
