"""Lets a classifier that takes only the classes 0, 1, 2... learn from any labels.

Models with `runtime: python` are stored with the name of this module and its class, so neither may change.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if


class NumberedClasses(ClassifierMixin, BaseEstimator):
    """Fits `estimator` on each label's place among those of `order` that occur, and answers with labels."""

    def __init__(self, estimator: Any, order: Sequence[Any]) -> None:
        self.estimator, self.order = estimator, order

    def fit(self, X: Any, y: Any, **params: Any) -> "NumberedClasses":
        labels = pd.Series(y)
        present = set(labels.unique())
        classes = pd.Index([label for label in self.order if label in present])
        self.classes_ = classes.to_numpy()
        self.estimator.fit(X, pd.Series(classes.get_indexer(labels), labels.index), **params)
        return self

    def predict(self, X: Any) -> Any:
        return self.classes_[np.ravel(self.estimator.predict(X)).astype(np.intp)]

    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> Any:
        return self.estimator.predict_proba(X)

    @available_if(lambda self: hasattr(self.estimator, "decision_function"))  # type: ignore[untyped-decorator]
    def decision_function(self, X: Any) -> Any:
        return self.estimator.decision_function(X)
