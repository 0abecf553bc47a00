"""Reads the training rows into memory, split into their two sides, in a fixed order and fingerprinted."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from insitu.errors import InsituError
from insitu.ir.evaluate import Values
from insitu.training.holdout import HELD_OUT, IN_GAP, TRAINED_ON, UNKNOWN, time_sql
from insitu.training.input_table import as_frame
from insitu.training.rows import SAMPLE_WEIGHT, TYPICAL, Progress, TrainingRows
from insitu.training.sampling import columns_read
from insitu.training.settings import Recipe, TrainingSettings

SIDE, TIME, GROUP = "insitu_side", "insitu_time", "insitu_group"


@dataclass(frozen=True)
class Dataset:
    """The same rows in memory. `fingerprint` changes when any value that training reads does."""

    train: pd.DataFrame
    holdout: pd.DataFrame
    features: list[str]
    fingerprint: str
    weight: str | None = None

    def weights(self, rows: pd.DataFrame) -> Values | None:
        """Returns the user's weight times the sample's for some rows, or None if there is neither."""
        weights = rows[SAMPLE_WEIGHT].to_numpy("float64") if SAMPLE_WEIGHT in rows else None
        if not self.weight:
            return weights
        given = pd.to_numeric(rows[self.weight], errors="coerce").to_numpy("float64")
        refuse_bad_weights(int((~np.isfinite(given) | (given < 0)).sum()), self.weight)
        return given if weights is None else given * weights

    def typical(self, rows: pd.DataFrame) -> Values:
        """Marks those of some rows in which the classes have the shares that they have in the whole input."""
        return rows[TYPICAL].to_numpy() == 1 if TYPICAL in rows else np.ones(len(rows), dtype=bool)


def refuse_bad_weights(count: int, column: str) -> None:
    if count:
        raise InsituError(
            f"In {count:,} rows, the weight '{column}' is NULL, negative or no number. Correct it in SQL."
        )


def read_dataset(rows: TrainingRows, settings: TrainingSettings, say: Progress) -> Dataset:
    """Reads the whole input, or its sample if it has one."""
    split, recipe, sample = rows.split, settings.recipe, rows.sample
    table, names = sample.table if sample else rows.table, columns_read(rows, recipe)
    required = [*recipe.target, *filter(None, [split.time])]
    total = table.count()
    say(f"Reading {total:,} rows and {len(names)} columns of {table.name}")
    further = {SIDE: split.side} | ({TIME: time_sql(table, split.time)} if split.time else {})
    further |= {GROUP: split.group} if split.group else {}
    if sample and sample.is_weighted:
        further |= {name: f"insitu_table.{name}" for name in (SAMPLE_WEIGHT, TYPICAL)}
    select = table.selecting(names, *(f"{sql} AS {name}" for name, sql in further.items()))
    fetched = table.connection.fetch(f"{select} WHERE {table.present(required)}")
    frame = without_nan_labels(as_frame(fetched.rename_columns([*names, *further])), recipe)
    del fetched
    if skipped := total - len(frame):
        say(f"Leaving out {skipped:,} rows that have no {' or '.join(required)}")
    order, fingerprint = order_and_fingerprint(frame)
    sides = frame[SIDE].to_numpy()[order]
    _check_sides(sides, rows, required)
    train, holdout = (
        frame.take(order[sides == side]).reset_index(drop=True) for side in (TRAINED_ON, HELD_OUT)
    )
    return Dataset(train, holdout, rows.features, fingerprint, recipe.weight)


def without_nan_labels(frame: pd.DataFrame, recipe: Recipe) -> pd.DataFrame:
    return frame.dropna(subset=list(recipe.target)) if recipe.target else frame


def order_and_fingerprint(frame: pd.DataFrame) -> tuple[Values, str]:
    """Engines return rows in any order, and most estimators depend on it. Neither of these results does."""
    values = frame.drop(columns=GROUP, errors="ignore")
    hashes = pd.util.hash_pandas_object(values, index=False).to_numpy()
    order = np.lexsort((frame[GROUP], hashes)) if GROUP in frame else np.argsort(hashes)
    digest = hashlib.sha256(repr(list(values.columns)).encode() + hashes[order].tobytes())
    if TIME in frame:
        order = order[frame[TIME].take(order).argsort(kind="stable").to_numpy()]
    return order, digest.hexdigest()[:16]


def _check_sides(sides: Values, rows: TrainingRows, required: Sequence[str]) -> None:
    name, split = (rows.sample or rows).table.name, rows.split
    trained_on, held_out, in_gap = (int((sides == side).sum()) for side in (TRAINED_ON, HELD_OUT, IN_GAP))
    if split.column and (unknown := rows.whole.count(rows.on_side(UNKNOWN))):
        raise InsituError(
            f"In {unknown:,} rows of {rows.whole.name}, '{split.column}' says neither train nor test. "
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
