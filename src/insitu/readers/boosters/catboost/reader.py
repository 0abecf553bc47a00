"""From a CatBoost model to its prediction."""

from typing import Any

from insitu.ir import Const, Node, Trees, op
from insitu.ir.functions import softmax
from insitu.readers.boosters.catboost.document import CatBoostModel, parse
from insitu.readers.boosters.catboost.export import export
from insitu.readers.boosters.catboost.features import read_features
from insitu.readers.boosters.documents import reporting_damage
from insitu.readers.boosters.predictions import check_trained, check_width, numbered_labels, position
from insitu.readers.step import Step, class_key
from insitu.readers.values import Frame, Prediction, Target, classification, regression

_MULTI_LABEL = ("MultiCrossEntropy", "MultiLogloss")
_CLASSIFYING = ("CrossEntropy", "Focal", "Logloss", "MultiClass", "MultiClassOneVsAll", *_MULTI_LABEL)
_LINKED = {"Poisson": "Exponent", "Tweedie": "Exponent", "RMSEWithUncertainty": "RMSEWithUncertainty"}


def model_of(estimator: Any) -> CatBoostModel:
    if isinstance(estimator, CatBoostModel):
        return estimator
    with reporting_damage("The CatBoost model"):
        return parse(export(estimator))


def prediction_type(estimator: Any, loss: str | None, has_classes: bool) -> str:
    """CatBoost's name for what `predict` gives. A file or a plain CatBoost acts as the class for its loss."""
    match class_key(estimator):
        case "catboost.CatBoostClassifier":
            return "Class"
        case "catboost.CatBoostRanker":
            return "RawFormulaVal"
        case "catboost.CatBoostRegressor":
            pass
        case _ if loss in _CLASSIFYING or (loss is None and has_classes):
            return "Class"
    return _LINKED.get(loss or "", "RawFormulaVal")


def read(estimator: Any, frame: Frame, step: Step) -> Prediction:
    check_trained(isinstance(estimator, CatBoostModel) or estimator.is_fitted(), step)
    model = model_of(estimator)
    check_width(frame, model.features, step)
    margins = _margins(model, read_features(model, frame, step))
    match prediction_type(estimator, model.loss, bool(model.labels)):
        case "Class":
            return _classify(model, margins)
        case "Exponent":
            return regression([op("exp", margin) for margin in margins], margins)
        case "RMSEWithUncertainty":
            return regression([margins[0], *(op("exp", margin * 2) for margin in margins[1:])], margins)
    return regression(margins, margins, model.quantiles)


def _margins(model: CatBoostModel, features: list[Node]) -> list[Node]:
    if not model.trees:
        return [Const(bias) for bias in model.bias]
    sums = Trees(tuple(features), model.trees, (0.0,) * len(model.bias)).outputs()
    return [total * model.scale + bias for total, bias in zip(sums, model.bias, strict=True)]


def _classify(model: CatBoostModel, margins: list[Node]) -> Prediction:
    if model.loss in _MULTI_LABEL:
        return classification(*(_binary(margin, model.cutoff, (0, 1)) for margin in margins))
    if len(margins) == 1:
        return classification(
            _binary(margins[0], model.cutoff, model.labels[:2] if model.labels[1:] else (0, 1))
        )
    values = (
        [op("sigmoid", margin) for margin in margins]
        if model.loss == "MultiClassOneVsAll"
        else softmax(margins)
    )
    labels = model.labels or numbered_labels(len(margins))
    outputs = {label: output for output, label in enumerate(model.classes or range(len(margins)))}

    def by_label(nodes: list[Node], absent: float) -> tuple[Node, ...]:
        return tuple(nodes[outputs[at]] if at in outputs else Const(absent) for at in range(len(labels)))

    scores = by_label(margins, -1e300)
    return classification(Target(op("argmax", *scores), labels, by_label(values, 0), margins=scores))


def _binary(margin: Node, cutoff: float, labels: tuple[Any, ...]) -> Target:
    probability = op("sigmoid", margin)
    return Target(position(margin > cutoff), labels, (1 - probability, probability), margins=(margin,))
