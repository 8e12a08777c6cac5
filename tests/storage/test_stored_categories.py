"""Models that named every value of a column go on with their lists."""

import shutil

import numpy as np
import pytest
from helpers import ROOT
from numpy.testing import assert_array_equal
from test_stored_formats import mixed

from pgma_tf import Learner


@pytest.mark.parametrize("model", ["format1/categories", "format3/hidden"])
def test_a_stored_model_keeps_its_lists_and_adds_no_rare_value(model, tmp_path):
    learner = Learner.load(shutil.copytree(ROOT / "tests" / model, tmp_path / "m"))
    lists, old = learner.model.columns.categories, learner.extract(mixed([0, 1]))
    name = learner.model.columns.names[lists[0][0]]
    later = mixed([3])
    later[name] = [f"rare {i // 2}" for i in range(len(later))]
    learner.learn(later)
    assert learner.model.columns.categories[0] == lists[0]
    assert_array_equal(learner.extract(mixed([0, 1])), old)
    varied = later.iloc[[0] * 4].assign(**{name: ["rare 0", "rare 1", "rare 2", None]})
    assert len(np.unique(learner.extract(varied), axis=0)) == 4
