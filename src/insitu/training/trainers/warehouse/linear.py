"""Fits scikit-learn's linear models in the warehouse, to the optimum of the library's own objective."""

import math
import warnings
from typing import Any

import numpy as np

from insitu.errors import InsituError
from insitu.frames import Table, read_columns
from insitu.ir import Node
from insitu.ir.evaluate import evaluate
from insitu.ir.graph import input_names
from insitu.readers.sklearn.arrays import floats
from insitu.training.trainers.warehouse import losses
from insitu.training.trainers.warehouse.design import OUTCOME, Design, score_nodes
from insitu.training.trainers.warehouse.last_step import LastStep
from insitu.training.trainers.warehouse.solver import Objective, Solver

_POWERS = {"PoissonRegressor": 1.0, "GammaRegressor": 2.0}
LINEAR_MODELS = {
    f"sklearn.{name}"
    for name in ("LinearRegression", "Ridge", "LogisticRegression", "TweedieRegressor", *_POWERS)
}
_MOST_CLASSES = 50


def unsupported_setting(model: Any) -> str | None:
    """Returns the setting that asks for another objective than a smooth loss with an L2 penalty."""
    settings = model.get_params()
    penalty = settings.get("penalty", "l2")
    unsupported = {
        "positive": settings.get("positive"),
        "alpha": np.ndim(settings.get("alpha")),
        "penalty": penalty in ("l1", "elasticnet"),
        "l1_ratio": penalty == "deprecated" and settings.get("l1_ratio"),
        "solver": settings.get("solver") == "liblinear",  # It penalises the intercept too.
        "multi_class": settings.get("multi_class") in ("ovr", "multinomial"),
        "link": settings.get("link") == "identity" and settings["power"] != 0,
        "power": settings.get("link") == "auto" and settings["power"] < 0,
    }
    return next((name for name, is_set in unsupported.items() if is_set), None)


def fit_linear(last: LastStep) -> None:
    model, rows, weight = last.model, last.rows, last.weight()
    features = floats(last.given.frame, last.reader).nodes
    outcome = last.outcome()
    if texts := [feature.name for feature in last.given.frame if rows.is_text(feature.node)]:
        raise InsituError(
            f"These columns are text: {', '.join(texts)}. Encode them, or list them under `exclude`."
        )
    if len(last.classes) > _MOST_CLASSES:
        raise last.cannot_fit(f"it has more than {_MOST_CLASSES} classes")
    design = Design(rows, features, last.reader.reading.checks, outcome, weight)
    if not design.total_weight > 0:
        raise InsituError(f"Every training row has the weight 0 in '{rows.weight}'. Correct it in SQL.")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # This fit is only for the library's checks and bookkeeping.
        last.fit_on_a_few_rows()
    inputs = [column for column in rows.inputs if column.name in input_names(design.nodes)]
    sample = evaluate(design.nodes, *read_columns(Table(last.raw_sample), inputs))
    sample[-1] = sample[-1] * last.sample_weights
    if not sample[-1].any():
        sample[-1] = last.sample_weights
    solution = Solver(design, _objective(model, last, design, outcome), sample, last.say).solve()
    model.coef_ = solution.coefficients.reshape(model.coef_.shape)
    model.intercept_ = solution.intercepts if np.ndim(model.intercept_) else solution.intercepts[0]
    if hasattr(model, "n_iter_"):
        model.n_iter_ = np.array([solution.passes]) if np.ndim(model.n_iter_) else solution.passes


def _objective(model: Any, last: LastStep, design: Design, outcome: Node) -> Objective:
    settings, classes = model.get_params(), len(last.classes)
    common = {"has_intercept": bool(model.fit_intercept)}
    if classes:
        scores = score_nodes(classes if classes > 2 else 1)
        loss = (
            losses.multinomial_loss(scores, OUTCOME)
            if classes > 2
            else losses.logistic_loss(scores[0], OUTCOME)
        )
        return Objective(
            loss=loss, penalty=0 if settings.get("penalty", "l2") is None else 1 / model.C, **common
        )
    variance = last.rows.table.dialect("population_variance", "{0}")
    (mean,), (spread,) = last.rows.aggregate([outcome], "AVG({0})", variance)
    (score,), penalty = score_nodes(1), settings.get("alpha", 0)
    is_generalised = hasattr(model, "_base_loss")
    penalty *= design.total_weight if is_generalised else 1  # Their loss is a mean, and Ridge's a sum.
    if is_generalised and type(model._base_loss.link).__name__ == "LogLink":
        power = settings.get("power", _POWERS.get(type(model).__name__))
        loss = losses.tweedie_loss(score, OUTCOME, power)
        return Objective(loss=loss, penalty=penalty, start=math.log(mean) if mean > 0 else 0, **common)
    # Predictions are held to a relative error, or to an absolute one where they are near 0.
    unit = max(min(math.sqrt(spread), 1), math.sqrt(spread) / 100) or abs(mean) or 1
    loss = losses.squared_loss(score, OUTCOME)
    return Objective(loss=loss, penalty=penalty, is_quadratic=True, unit=unit, start=mean, **common)
