"""The library's own answers, which verification compares the SQL with."""

from functools import partial
from typing import Any

import narwhals as nw
import numpy as np

from insitu.frames import Table, dense, is_gap, take_rows
from insitu.readers import boosters
from insitu.readers.sklearn.fitted import is_transformer
from insitu.readers.sklearn.groups import OTHER_GROUPS, PerGroup, all_labels
from insitu.readers.sklearn.targets import plain_labels
from insitu.readers.step import class_key
from insitu.readers.values import Answers

_METHODS = ("predict_proba", "decision_function", "score_samples")


def library_answers(model: Any, data: Any) -> Answers | None:
    """None for a class that has a reader and no methods to compare it with."""
    if class_key(model) in boosters.PREDICTORS:
        return boosters.library_answers(model, data)
    if isinstance(model, PerGroup):
        return _answers_per_group(model, data)
    if is_transformer(model):
        return {"transform": partial(model.transform, data)}
    if not hasattr(model, "predict"):
        return None
    answers: Answers = {
        name: partial(getattr(model, name), data) for name in _METHODS if hasattr(model, name)
    }
    return {"predict": lambda: plain_labels(dense(model.predict(data))), **answers}


def _answers_per_group(groups: PerGroup, data: Any) -> Answers | None:
    table = Table(data)
    models = {None if is_gap(key) else key: model for key, model in groups.models.items()}
    rows_of: dict[Any, list[int]] = {}
    for row, key in enumerate(table.objects(groups.by)):
        rows_of.setdefault(key if key in models else OTHER_GROUPS, []).append(row)
    answers = {}
    for key, rows in rows_of.items():
        own = _columns(take_rows(data, np.array(rows)), groups.positions_for(models[key], table.names))
        if (found := library_answers(models[key], own)) is None:
            return None
        answers[key] = found
    order = np.argsort(np.concatenate(list(rows_of.values())))

    def gather(method: str) -> Any:
        parts = {key: own[method]() for key, own in answers.items()}
        if isinstance(next(iter(parts.values())), list):
            return [np.concatenate(of_target)[order] for of_target in zip(*parts.values(), strict=True)]
        if method == "predict_proba":
            parts = {key: _with_all_classes(part, models[key], groups) for key, part in parts.items()}
        return np.concatenate(list(parts.values()))[order]

    shared = set.intersection(*(set(own) for own in answers.values()))
    return {method: partial(gather, method) for method in shared}


def _columns(data: Any, positions: list[int]) -> Any:
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return frame[:, positions].to_native() if isinstance(frame, nw.DataFrame) else data[:, positions]


def _with_all_classes(chances: Any, model: Any, groups: PerGroup) -> Any:
    if not all(hasattr(one, "classes_") for one in groups.models.values()):
        return chances
    labels = all_labels([plain_labels(one.classes_).tolist() for one in groups.models.values()])
    widened = np.zeros((len(chances), len(labels)))
    widened[:, [labels.index(label) for label in plain_labels(model.classes_).tolist()]] = chances
    return widened
