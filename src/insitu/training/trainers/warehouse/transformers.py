"""Fits imputers, scalers and encoders from aggregates.

The engine gives a step's statistics. The step is then fitted by its own `fit`, on a few made-up rows that
have those statistics, so that it ends in the state that all the rows would have left.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from insitu.ir import Node
from insitu.training.trainers.warehouse.stored_rows import StoredRows

Fit = Callable[[Sequence[Sequence[Any]]], None]
"""Fits the step on the values that are given for each of its columns. A shorter column is repeated."""


def fit_to_range(step: Any, nodes: Sequence[Node], rows: StoredRows, fit: Fit) -> None:
    fit([[extent.low, extent.high] for extent in rows.extents(nodes)])


def fit_standard_scaler(scaler: Any, nodes: Sequence[Node], rows: StoredRows, fit: Fit) -> None:
    variance = rows.table.dialect("population_variance", "{0}")
    means, variances, lows, highs = rows.aggregate(nodes, "AVG({0})", variance, "MIN({0})", "MAX({0})")
    spreads = np.sqrt(np.maximum(variances, 0))
    # An infinite value is passed on, for the scaler to refuse.
    is_plain = (lows < highs) & np.isfinite(highs - lows)
    fit(np.where(is_plain, [means - spreads, means + spreads], [lows, highs]).T.tolist())
    scaler.n_samples_seen_ = rows.count


def fit_robust_scaler(scaler: Any, nodes: Sequence[Node], rows: StoredRows, fit: Fit) -> None:
    low, high = (level / 100 for level in scaler.quantile_range)
    found = np.array([rows.quantiles(node, [low, 0.5, high]) for node in nodes])
    # The scale of the values 0 and 1 shows what the scaler divides a range by.
    fit([[0.0, 1.0]] * len(nodes))
    if scaler.with_centering:
        scaler.center_ = found[:, 1]
    if scaler.with_scaling:
        ranges = found[:, 2] - found[:, 0]
        scaler.scale_ *= np.where(ranges < 10 * np.finfo(np.float64).eps, 1, ranges) / (high - low)


def fit_imputer(imputer: Any, nodes: Sequence[Node], rows: StoredRows, fit: Fit) -> None:
    """Also fits a MissingIndicator, which has no strategy and learns only which columns have gaps."""
    strategy = getattr(imputer, "strategy", "constant")
    (present,) = rows.aggregate(nodes, "COUNT({0})")
    if strategy == "mean":
        values = list(rows.aggregate(nodes, "AVG({0})")[0])
    elif strategy == "median":
        values = [rows.quantiles(node, [0.5])[0] for node in nodes]
    elif strategy == "most_frequent":
        values = [rows.commonest(node) for node in nodes]
    else:
        values = ["any" if rows.is_text(node) else 0 for node in nodes]
    pairs = zip(values, present, strict=True)
    fit([[value] * bool(count) + [np.nan] * bool(count < rows.count) for value, count in pairs])


def fit_encoder(encoder: Any, nodes: Sequence[Node], rows: StoredRows, fit: Fit) -> None:
    counts = [rows.level_counts(node) for node in nodes]
    find_rare, columns = encoder._fit_infrequent_category_mapping, range(len(nodes))

    def with_true_counts(_rows: int, _counts: Any, *rest: Any) -> None:
        ordered = [counts[n].reindex(pd.Index(encoder.categories_[n]), fill_value=0) for n in columns]
        find_rare(rows.count, [each.to_numpy() for each in ordered], *rest)

    # The made-up rows hold each level once, which would make all of them rare.
    encoder._fit_infrequent_category_mapping = with_true_counts
    fit([list(each.index) for each in counts])
    del encoder._fit_infrequent_category_mapping


def _by_name(names: str, fitter: Any) -> dict[str, Any]:
    return {f"sklearn.{name}": fitter for name in names.split()}


FITTERS: dict[str, Callable[[Any, Sequence[Node], StoredRows, Fit], None]] = {
    **_by_name("SimpleImputer MissingIndicator", fit_imputer),
    **_by_name("StandardScaler", fit_standard_scaler),
    **_by_name("RobustScaler", fit_robust_scaler),
    **_by_name("MinMaxScaler MaxAbsScaler KBinsDiscretizer SplineTransformer", fit_to_range),
    **_by_name("OneHotEncoder OrdinalEncoder", fit_encoder),
}
# These learn nothing but the names of their columns.
STATELESS = set(_by_name("FunctionTransformer PolynomialFeatures Normalizer Binarizer FrozenEstimator", None))


def unsupported_setting(step: Any) -> str | None:
    """Returns the setting for which aggregates are not enough, if the step has one."""
    settings = step.get_params(deep=False)
    if not pd.isna(settings.get("missing_values")):
        return "missing_values"
    if "strategy" in settings and (callable(step.strategy) or step.strategy in ("quantile", "kmeans")):
        return "strategy"
    return "knots" if isinstance(settings.get("knots"), str) and step.knots != "uniform" else None
