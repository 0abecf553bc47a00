"""Models that score with one weighted sum per target or class."""

import math
from typing import Any

from insitu.ir import Node, op
from insitu.ir.functions import clip, softmax
from insitu.readers.sklearn.arrays import as_array, floats, library_is_at_least, weighted_sums
from insitu.readers.sklearn.targets import both_classes, by_score, is_multilabel, labels_of, logistic, shares
from insitu.readers.step import Step
from insitu.readers.values import Frame, Prediction, classification, regression


def _scores(model: Any, frame: Frame, step: Step) -> list[Node]:
    return weighted_sums(floats(frame, step), model.coef_, model.intercept_, step)


def read_linear_regressor(model: Any, frame: Frame, step: Step) -> Prediction:
    return regression(_scores(model, frame, step))


def read_quantile_regressor(model: Any, frame: Frame, step: Step) -> Prediction:
    return regression(_scores(model, frame, step), quantiles=[model.quantile])


def read_logistic_regression(model: Any, frame: Frame, step: Step) -> Prediction:
    scores = _scores(model, frame, step)
    # Until scikit-learn 1.8, `multi_class` and the solver chose between softmax and one against the rest.
    scheme = getattr(model, "multi_class", "auto")
    if scheme == "multinomial" and len(scores) == 1:
        probabilities = softmax([-scores[0], scores[0]])
    elif scheme in ("ovr", "warn") or (scheme != "multinomial" and model.solver == "liblinear"):
        probabilities = _one_against_rest(scores)
    else:
        probabilities = logistic(scores)
    return classification(by_score(scores, labels_of(model.classes_, step), probabilities))


def _one_against_rest(scores: list[Node]) -> list[Node]:
    if len(scores) == 1:
        return logistic(scores)
    return shares([op("sigmoid", score) for score in scores], None if library_is_at_least(1, 9) else math.nan)


def read_generalized_linear(model: Any, frame: Frame, step: Step) -> Prediction:
    scores = _scores(model, frame, step)
    is_log = type(model._base_loss.link).__name__ == "LogLink"
    return regression([op("exp", scores[0])] if is_log else scores, scores)


def read_ransac(model: Any, frame: Frame, step: Step) -> Prediction:
    return step.predict(model.estimator_, as_array(frame), "estimator")


def read_linear_classifier(model: Any, frame: Frame, step: Step) -> Prediction:
    """Classifiers that give scores and no probabilities."""
    scores = _scores(model, frame, step)
    if is_multilabel(getattr(model, "_label_binarizer", None)):
        return classification(*(by_score([score], (0, 1)) for score in scores))
    return classification(by_score(scores, labels_of(model.classes_, step)))


def read_sgd_classifier(model: Any, frame: Frame, step: Step) -> Prediction:
    scores = _scores(model, frame, step)
    probabilities = _one_against_rest(scores) if model.loss == "log_loss" else []
    if model.loss == "modified_huber":
        chances = [(clip(score, -1, 1) + 1) / 2 for score in scores]
        probabilities = both_classes(chances[0]) if len(chances) == 1 else shares(chances)
    return classification(by_score(scores, labels_of(model.classes_, step), probabilities))


def read_linear_discriminant(model: Any, frame: Frame, step: Step) -> Prediction:
    scores = _scores(model, frame, step)
    return classification(by_score(scores, labels_of(model.classes_, step), logistic(scores)))
