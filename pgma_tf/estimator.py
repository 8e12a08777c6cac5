"""`Learner` as a scikit-learn estimator."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import scipy.special
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from pgma_tf.config import apply_overrides, get_config
from pgma_tf.learner import Learner
from pgma_tf.own import checks, frames

_CHECKS = {"dtype": (np.float64, np.float32, np.uint8), "ensure_all_finite": "allow-nan"}


class ContinualClassifier(ClassifierMixin, BaseEstimator):
    """Learns a task with each `partial_fit`, from rows of numbers or from images.

    Attributes:
        classes_: The labels so far, sorted.
        learner_: The `Learner` inside.
    """

    def __init__(
        self,
        method: str = "mixture",
        settings: Mapping[str, Any] | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        """Takes any value of `config.method`, and other settings by dotted key."""
        self.method = method
        self.settings = settings
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forgets everything, and learns one task."""
        return self._learn(X, y, is_first=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learns one more task. Classes may arrive at any time, so `classes` is optional."""
        return self._learn(X, y, not hasattr(self, "learner_"), classes)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Returns probabilities, with one column for each of `classes_`."""
        check_is_fitted(self)
        x = validate_data(self, _plain(X), reset=False, allow_nd=True, **_CHECKS)
        logits = np.full((len(x), len(self.classes_)), -np.inf)
        columns = np.searchsorted(self.classes_, self.learner_.classes_)
        logits[:, columns] = self.learner_.decision_function(x)
        return scipy.special.softmax(logits, axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Returns a label for each example."""
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def __sklearn_tags__(self) -> Tags:
        """Declares that it takes missing values, sparse matrices and images."""
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.three_d_array = True
        tags.input_tags.sparse = True
        return tags

    def _learn(
        self, X: ArrayLike, y: ArrayLike, is_first: bool, classes: ArrayLike | None = None
    ) -> Self:
        x, labels = validate_data(
            self, _plain(X), _plain(y), reset=is_first, allow_nd=True, **_CHECKS
        )
        check_classification_targets(labels)
        learner = self._new_learner() if is_first else self.learner_
        declared = [] if classes is None else [np.asarray(classes)]
        everything = unique_labels(labels, *declared, *([] if is_first else [self.classes_]))
        self.learner_: Learner = learner.learn(x, labels)
        self.classes_: np.ndarray = everything
        return self

    def _new_learner(self) -> Learner:
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = int(check_random_state(seed).randint(2**31))
        settings = {"method": self.method, "seed": seed, **(self.settings or {})}
        return Learner(apply_overrides(get_config("custom"), settings))


def _plain(values: Any) -> Any:
    """Returns inputs or labels in a form that scikit-learn's checks can read."""
    if frames.is_frame(values):
        return values.fillna(np.nan) if object in list(values.dtypes) else values
    if isinstance(values, list) and (array := np.asarray(values)).dtype == object:
        return checks.plain(array)
    return checks.plain(values)
