"""Questions about a whole fitted estimator, and the duties that all its readers share."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any

import numpy as np

from insitu.ir import Trees, walk
from insitu.ir.graph import limit_tree_nodes
from insitu.readers import boosters
from insitu.readers.sklearn.arrays import is_float32
from insitu.readers.sklearn.functions import read_function_transformer, read_own_transformer
from insitu.readers.step import Predictor, Step, Transformer, class_key
from insitu.readers.values import Frame, Prediction

PIPELINES = ("sklearn.Pipeline", "imblearn.Pipeline")
SEARCHES = tuple(f"sklearn.{name}SearchCV" for name in ("Grid", "Randomized", "HalvingGrid", "HalvingRandom"))
# These learn nothing of their own, or have steps that are checked one by one, to name the one at fault.
_NEVER_UNFITTED = (*PIPELINES, "sklearn.FeatureUnion", "sklearn.FrozenEstimator")


def check_fitted(estimator: Any, step: Step) -> None:
    if (
        not class_key(estimator).startswith(("sklearn.", "imblearn."))
        or class_key(estimator) in _NEVER_UNFITTED
    ):
        return
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        check_is_fitted(estimator)
    except NotFittedError:
        step.refuse("it is not fitted", "Call fit before compiling")
    if class_key(estimator) in SEARCHES and not estimator.refit:
        step.refuse("it kept no best model", "Search with refit=True")


def pipeline_steps(pipeline: Any) -> list[tuple[str, Any]]:
    """The steps that act on new rows. A resampler acts during training only."""
    return [
        (name, step)
        for name, step in pipeline.steps
        if class_key(step) in PIPELINES or not (isinstance(step, str | None) or hasattr(step, "fit_resample"))
    ]


def is_transformer(model: Any) -> bool:
    if class_key(model) in PIPELINES:
        steps = pipeline_steps(model)
        return not steps or steps[-1][1] is not model.steps[-1][1] or is_transformer(steps[-1][1])
    return hasattr(model, "transform") and not hasattr(model, "predict")


def fitted_columns(model: Any, sample_names: Sequence[str] | None = None) -> list[str] | int | None:
    """The names of the columns that a model was fitted on, or else their number."""
    if class_key(model) in boosters.PREDICTORS:
        return boosters.input_columns(model, sample_names)
    if class_key(model) == "flaml.AutoML":  # It lists the columns that its own preprocessing gives.
        return None
    if (first := _first_reader_of_input(model)) is not None:
        return fitted_columns(first, sample_names)
    if (names := getattr(model, "feature_names_in_", None)) is not None:
        return [str(name) for name in names]
    count = getattr(model, "n_features_in_", 1 if class_key(model) == "sklearn.IsotonicRegression" else None)
    return None if count is None else int(count)


def _first_reader_of_input(model: Any) -> Any:
    """These copy their columns from an inner model, and LightGBM's copy has altered or made-up names."""
    key = class_key(model)
    if key in PIPELINES:
        return next((step for _, step in model.steps if not isinstance(step, str | None)), None)
    if key in SEARCHES:
        return getattr(model, "best_estimator_", None)
    if key.startswith(("sklearn.Voting", "sklearn.Stacking", "sklearn.MultiOutput", "sklearn.OneVsRest")):
        return next((one for one in getattr(model, "estimators_", ()) if fitted_columns(one)), None)
    if key == "sklearn.CalibratedClassifierCV" and hasattr(model, "calibrated_classifiers_"):
        return model.calibrated_classifiers_[0].estimator
    if key == "sklearn.TransformedTargetRegressor":
        return getattr(model, "regressor_", None)
    if key.endswith((".FrozenEstimator", ".NumberedClasses", "ThresholdClassifier", "ThresholdClassifierCV")):
        return getattr(model, "estimator_", model.estimator)
    return None


def as_fitted(estimator: Any, frame: Frame, step: Step) -> Frame:
    """The columns in the order that the estimator was fitted on."""
    columns = fitted_columns(estimator, [feature.name for feature in frame])
    if isinstance(columns, list) and frame.named:
        by_name = {feature.name: feature for feature in frame}
        if len(by_name) == len(frame) and by_name.keys() >= set(columns):
            return frame.holding(by_name[name] for name in columns)
    count = len(columns) if isinstance(columns, list) else columns
    if count not in (None, len(frame)):
        step.refuse(
            f"it was fitted on {count} columns and receives {len(frame)}", "Fit the pipeline as a whole"
        )
    return frame


def gives_data_frames(transformer: Any) -> bool:
    """Whether `set_output` or the global setting wraps this transformer's result."""
    if not hasattr(transformer, "set_output"):
        return False
    from sklearn.utils._set_output import _auto_wrap_is_configured, _get_output_config

    wanted = _get_output_config("transform", transformer)["dense"] != "default"
    return wanted and _auto_wrap_is_configured(transformer)


def as_predictor(reader: Predictor) -> Predictor:
    @wraps(reader)
    def read(estimator: Any, frame: Frame, step: Step) -> Prediction:
        prediction = reader(estimator, as_fitted(estimator, frame, step), step)
        _limit_all_trees(prediction)
        # An ensemble's members each set this, and no one of them speaks for the whole.
        step.reading.prepared = frame
        return prediction

    return read


def _limit_all_trees(prediction: Prediction) -> None:
    """The members of an ensemble can pass the limit together that each one keeps."""
    roots = [node for target in prediction.targets for node in (target.value, *target.margins)]
    sums = [node for node in walk(roots) if isinstance(node, Trees)]
    limit_tree_nodes(sum(len(tree.feature) for node in sums for tree in node.trees))


def as_transformer(reader: Transformer) -> Transformer:
    @wraps(reader)
    def read(transformer: Any, frame: Frame, step: Step) -> Frame:
        frame = as_fitted(transformer, frame, step)
        learned = (getattr(transformer, name, None) for name in ("scale_", "center_", "lambdas_"))
        if not is_float32(frame) and any(getattr(values, "dtype", None) == np.float32 for values in learned):
            step.reading.fitted_on_float32 = True
        result = reader(transformer, frame, step)
        if reader not in (read_function_transformer, read_own_transformer):
            result = result.holding(replace(feature, pandas_dtype=None) for feature in result)
        wrapped = gives_data_frames(transformer)
        # With no names of its own, an array's columns keep the names that they had further up.
        own_names = wrapped or hasattr(transformer, "feature_names_in_")
        if reader is read_own_transformer and result.named and not wrapped:
            return result
        given = None if own_names else np.array([feature.name for feature in frame], dtype=object)
        result = _renamed(result, lambda: transformer.get_feature_names_out(given))
        return replace(result, named=result.named or wrapped)

    return read


def _renamed(frame: Frame, ask: Callable[[], Any]) -> Frame:
    try:
        pairs = list(zip(frame, ask(), strict=True))
    except (AttributeError, TypeError, ValueError):
        # Some step has no names to give, so the readers' own names stay.
        return frame
    return frame.holding(replace(feature, name=str(name)) for feature, name in pairs)
