"""Fits an estimator so that the sample weights reach the fit of every model inside it.

A search, a calibrator or an ensemble passes weights on only to a `fit` that has a `sample_weight` parameter,
which a pipeline or a search lacks. For the time of the fit, those become subclasses that have it.
scikit-learn's metadata routing would do the same, but several estimators, AdaBoost among them, refuse it.
So it is on only inside the few estimators that know no other way, and off again in the models they hold.
"""

from collections.abc import Iterator
from inspect import signature
from typing import Any

from insitu.errors import InsituError
from insitu.ir.evaluate import Values
from insitu.training.estimator import held_by, is_classifier
from insitu.training.parameters import settings_of

_NEED_ROUTING = {
    *("OneVsRestClassifier", "OneVsOneClassifier", "OutputCodeClassifier"),
    *("TunedThresholdClassifierCV", "FixedThresholdClassifier"),
}


def fit_weighted(estimator: Any, weights: Values, *data: Any) -> None:
    """Fits on `data`. Every model is weighted, and no transformer is.

    Where the estimator's file turns metadata routing on, its own requests say where the weights go.
    """
    from sklearn import get_config

    subclasses: dict[type, type] = {}
    models = [] if get_config()["enable_metadata_routing"] else list(_models(estimator))
    is_routed = any(type(model).__name__ in _NEED_ROUTING for model in models)
    for model in models:
        if "sample_weight" in signature(model.fit).parameters and not is_routed:
            continue
        if not _accepts_weights(model):
            raise InsituError(
                f"{type(model).__name__} takes no sample weights. "
                "Choose another estimator, or take `weight` out."
            )
        if "_unweighted_class" not in vars(type(model)):  # One model may be held in several places.
            model.__class__ = subclasses.setdefault(type(model), _taking_weights(type(model)))
    estimator.fit(*data, sample_weight=weights)
    # Fitting has cloned them, perhaps in other processes, so all are found again by their mark.
    for part in held_by(estimator, set()):
        if original := vars(type(part)).get("_unweighted_class"):
            part.__class__ = original


def can_undo_sampling(estimator: Any) -> bool:
    """Returns whether this is a classifier in which weights undo a sample that favours rare classes.

    An estimator that balances the classes itself counts them in the sample, and would correct them twice.
    """
    from sklearn import get_config

    if not is_classifier(estimator):
        return False
    settings = settings_of(estimator)
    balances = any(
        hasattr(value, "fit_resample")
        or (name.endswith("class_weight") and isinstance(value, str))
        or (name.endswith(("is_unbalance", "auto_class_weights", "sampling_strategy")) and value)
        for name, value in settings.items()
    )
    takes_weights = all(map(_accepts_weights, _models(estimator)))
    return takes_weights and not balances and not get_config()["enable_metadata_routing"]


def _accepts_weights(model: Any) -> bool:
    parameters = signature(model.fit).parameters
    return "sample_weight" in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _taking_weights(original: Any) -> type:
    from sklearn import config_context
    from sklearn.metrics import get_scorer
    from sklearn.utils.metadata_routing import MetadataRequest

    needs_routing = original.__name__ in _NEED_ROUTING

    def fit(self: Any, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Any:
        if sample_weight is not None:
            params[f"{self.steps[-1][0]}__sample_weight" if hasattr(self, "steps") else "sample_weight"] = (
                sample_weight
            )
        with config_context(enable_metadata_routing=needs_routing):
            if not (needs_routing and hasattr(self, "scoring")):
                return original.fit(self, X, y, **params)
            # A tuned threshold is fitted by its scorer, which must ask for the weights too.
            scoring, self.scoring = (
                self.scoring,
                get_scorer(self.scoring).set_score_request(sample_weight=True),
            )
            original.fit(self, X, y, **params)
            self.scoring = scoring
            return self

    def get_metadata_routing(self: Any) -> Any:
        request = MetadataRequest(owner=original.__name__)
        request.fit.add_request(param="sample_weight", alias=True)
        return request

    members = {"fit": fit, "_unweighted_class": original}
    if needs_routing:
        members |= {"__metadata_request__fit": {"sample_weight": True}}
    else:
        members |= {"get_metadata_routing": get_metadata_routing}
    return type(original.__name__, (original,), members)


def _models(value: Any) -> Iterator[Any]:
    """Yields the estimators that the weights pass through, also those that a search's grid may swap in."""
    if isinstance(value, dict | list | tuple):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _models(inner)
    elif hasattr(type(value), "predict") and hasattr(value, "get_params"):
        yield value
        yield from _models(value.steps[-1][1] if hasattr(value, "steps") else value.get_params(deep=False))
