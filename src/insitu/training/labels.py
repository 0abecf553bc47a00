"""Chooses a new version's positive class and cluster numbers, so that they mean what the champion's do."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from insitu.errors import InsituError
from insitu.ir import Label
from insitu.model.relabel import (
    NO_WORDS,
    YES_WORDS,
    Labels,
    class_pairs,
    find_label,
    label_text,
    positive_second,
)
from insitu.model.scorer import Scorer
from insitu.readers.extras import require
from insitu.registry.store import Registry
from insitu.training.input_table import InputTable, distinct_names
from insitu.training.serving import load_scorer
from insitu.training.settings import Serving

if TYPE_CHECKING:
    import pandas as pd

ClassCount = Callable[[int, Label], int]
"""Gives the number of training rows that have a class, for the target at a position."""

_MATCHED_ROWS = 20_000


@dataclass(frozen=True)
class Precedent:
    """The champion's classes, with the positive one last, and the champion itself if it has clusters."""

    classes: Mapping[str, Sequence[Label]] = field(default_factory=dict)
    clusters: Scorer | None = None


def precedent_of(registry: Registry, serving: Serving) -> Precedent:
    """Returns what a new version must agree with. A champion that cannot be loaded still has its records."""
    champion = registry.history().champion
    if champion is None or champion.task not in ("classification", "clustering"):
        return Precedent()
    with suppress(InsituError):
        model = load_scorer(registry, champion, serving)
        return Precedent(
            class_pairs(model.task, model.outputs), model if model.task == "clustering" else None
        )
    recorded = registry.definitions(champion.version)
    return Precedent({row.column_name: [row.meaning] for row in recorded if row.kind == "positive_class"})


def choose_classes(
    model: Scorer, positive: Label | None, before: Precedent, count: ClassCount | None = None
) -> Labels:
    """Returns each pair of classes with the positive one second.

    That is the class that `positive` names, or else the champion's. A first version that is trained here,
    and so has a `count`, takes the yes of a pair like no/yes, or else the rarer class.
    """
    chosen = dict(positive_second(model.task, model.outputs, positive))
    predictions = [output.name for output in model.outputs if output.role == "prediction"]
    for name, pair in class_pairs(model.task, model.outputs).items():
        place = _as_before(pair, before.classes.get(name, ()))
        if place is None and count and (place := _yes(pair)) is None:
            first, second = (count(predictions.index(name), label) for label in pair)
            place = int(second <= first)
        chosen.setdefault(name, pair[::-1] if place == 0 else pair)
    return chosen


def keep_cluster_numbers(model: Scorer, before: Precedent, table: InputTable) -> Labels:
    """Numbers each cluster as the champion's cluster that it shares the most rows of the table with.

    No two clusters get the same number, and those left over get the lowest numbers that the champion lacks.
    """
    champion, ours = before.clusters, model.outputs[0]
    if champion is None or model.task != "clustering" or not ours.labels:
        return {}
    spelled = [column.name for column in (*champion.inputs, *model.inputs)]
    names = distinct_names(spelled)
    if not all(map(table.find, names)):
        return {}
    order = table.row_hash(names)
    rows = table.read(f"{table.selecting(names)} ORDER BY {order} LIMIT {_MATCHED_ROWS}", spelled)
    new, old = (each.predict(rows)[each.outputs[0].name] for each in (model, champion))
    taken = champion.outputs[0].labels or tuple(int(number) for number in np.unique(old[~np.isnan(old)]))
    members = np.array([new == label for label in ours.labels], dtype=np.float64)
    shared = members @ np.array([old == number for number in taken], dtype=np.float64).T
    matches = zip(*require("scipy.optimize").linear_sum_assignment(shared, maximize=True), strict=True)
    numbers = {int(place): taken[match] for place, match in matches}
    unused = (number for number in range(len(ours.labels)) if number not in taken)
    return {
        ours.name: tuple(
            numbers[place] if place in numbers else next(unused) for place in range(len(ours.labels))
        )
    }


def positive_classes(model: Scorer) -> dict[str, str]:
    """Returns the positive class of each prediction that has two classes."""
    return {name: label_text(pair[1]) for name, pair in class_pairs(model.task, model.outputs).items()}


def positive_last(labels: "pd.Series", positive: Label | None) -> list[Label]:
    """Returns the classes in order. Of two, the one that a first version takes as positive is second."""
    counts = labels.value_counts().sort_index()
    classes = counts.index.tolist()
    if len(classes) != 2:
        return classes
    place = _yes(classes) if positive is None else find_label(classes, positive)
    is_first = counts.iloc[0] < counts.iloc[1] if place is None else place == 0
    return classes[::-1] if is_first else classes


def _as_before(pair: Sequence[Label], earlier: Sequence[Label]) -> int | None:
    """Returns the position of the earlier positive class, even if one of the two has a new name."""
    for is_negative, label in enumerate(reversed(earlier)):
        if (place := find_label(pair, label)) is not None:
            return 1 - place if is_negative else place
    return None


def _yes(pair: Sequence[Label]) -> int | None:
    """Returns the position of the yes in a pair such as no/yes, 0/1 or not_spam/spam."""
    words = [label_text(label).strip().lower() for label in pair]
    for place, word in enumerate(words):
        other = words[1 - place]
        if (word in YES_WORDS and other in NO_WORDS) or re.fullmatch(
            rf"(no|not|non)[ _-]?{re.escape(word)}", other
        ):
            return place
    return None
