"""Reads the training rows into memory, split into their two sides, in a fixed order and fingerprinted."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from insitu.errors import InsituError, TooLargeError
from insitu.ir.evaluate import Values
from insitu.training.holdout import HELD_OUT, IN_GAP, TRAINED_ON, UNKNOWN, time_sql
from insitu.training.input_table import InputTable, as_frame
from insitu.training.rows import Progress, TrainingRows
from insitu.training.settings import Recipe, TrainingSettings

SIDE, TIME, GROUP = "insitu_side", "insitu_time", "insitu_group"


@dataclass(frozen=True)
class Dataset:
    """The same rows in memory. `fingerprint` changes when any value that training reads does."""

    train: pd.DataFrame
    holdout: pd.DataFrame
    features: list[str]
    fingerprint: str


def read_dataset(rows: TrainingRows, settings: TrainingSettings, say: Progress) -> Dataset:
    table, split, recipe = rows.table, rows.split, settings.recipe
    names = list(dict.fromkeys([*rows.features, *recipe.target, *filter(None, [recipe.weight])]))
    required = [*recipe.target, *filter(None, [split.time])]
    total = count_within(table, settings.max_rows)
    say(f"Reading {total:,} rows and {len(names)} columns of {table.name}")
    further = {SIDE: split.side} | ({TIME: time_sql(table, split.time)} if split.time else {})
    further |= {GROUP: split.group} if split.group else {}
    select = table.selecting(names, *(f"{sql} AS {name}" for name, sql in further.items()))
    fetched = table.connection.fetch(f"{select} WHERE {table.present(required)}")
    frame = without_nan_labels(as_frame(fetched.rename_columns([*names, *further])), recipe)
    if skipped := total - len(frame):
        say(f"Leaving out {skipped:,} rows that have no {' or '.join(required)}")
    order, fingerprint = _order_and_fingerprint(frame)
    sides = frame[SIDE].to_numpy()[order]
    _check_sides(sides, rows, required)
    train, holdout = (
        frame.take(order[sides == side]).reset_index(drop=True) for side in (TRAINED_ON, HELD_OUT)
    )
    return Dataset(train, holdout, rows.features, fingerprint)


def without_nan_labels(frame: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    return frame.dropna(subset=list(recipe.target)) if recipe.target else frame


def count_within(table: InputTable, most: int) -> int:
    """Returns the number of rows, which must be few enough to read into memory."""
    total = table.count()
    if total > most:
        raise TooLargeError(
            f"{table.name} has {total:,} rows, and training reads {most:,} at most, into memory. "
            "Sample or filter it in SQL, or raise `max_rows` under `train`."
        )
    return total


def _order_and_fingerprint(frame: pd.DataFrame) -> tuple[Values, str]:
    """Engines return rows in any order, and most estimators depend on it. Neither of these results does."""
    values = frame.drop(columns=GROUP, errors="ignore")
    hashes = pd.util.hash_pandas_object(values, index=False).to_numpy()
    order = np.lexsort((frame[GROUP], hashes)) if GROUP in frame else np.argsort(hashes)
    digest = hashlib.sha256(repr(list(values.columns)).encode() + hashes[order].tobytes())
    if TIME in frame:
        order = order[frame[TIME].take(order).argsort(kind="stable").to_numpy()]
    return order, digest.hexdigest()[:16]


def _check_sides(sides: Values, rows: TrainingRows, required: Sequence[str]) -> None:
    name, split = rows.table.name, rows.split
    trained_on, held_out, unknown, in_gap = (
        int((sides == side).sum()) for side in (TRAINED_ON, HELD_OUT, UNKNOWN, IN_GAP)
    )
    if unknown and split.column:
        raise InsituError(
            f"In {unknown:,} rows of {name}, '{split.column}' says neither train nor test. "
            "Name the value to hold out: `holdout: {column: ..., value: ...}`."
        )
    if in_gap and not trained_on:
        raise InsituError(
            f"{name} has no rows to train on. It holds out {split.description}, and all {in_gap:,} earlier "
            "rows are in that gap, so their labels overlap the hold-out. Add earlier rows, or set `holdout` "
            "to a shorter `gap` or to whole entities with `by`."
        )
    if not trained_on or not (held_out or split.is_whole):
        raise InsituError(
            f"{name} gives {trained_on:,} rows to train on and {held_out:,} to hold out "
            f"({split.description}), and both need some. "
            f"Add rows with a {' and '.join(required) or 'key'}, or change `holdout`."
        )
