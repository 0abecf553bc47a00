"""Reads on past a step that has no SQL, so that one refusal lists all that must change."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from insitu.errors import UnsupportedError
from insitu.frames import Table, is_sparse
from insitu.ir import Input
from insitu.readers.step import Step
from insitu.readers.values import Feature, Frame

# A result that is wider, such as a bag of words, would take long to read as columns of its own.
_MOST_COLUMNS = 2_000


def refusals_after(refused: Any, frame: Frame, step: Step, read_on: Callable[..., Any]) -> list[str] | None:
    """Returns what `read_on(frame=..., step=...)` refuses, on the real result of the function `refused`.

    Returns None where that result cannot be had or read.
    """
    try:
        from insitu.readers.tracing.trial_rows import as_given, trial_columns

        with warnings.catch_warnings(action="ignore"):
            rows = refused(as_given(trial_columns(frame, step), frame))
        if len((table := Table(rows)).names) > _MOST_COLUMNS:
            return None
    except Exception:  # The refused code may be the user's own.
        return None
    features = tuple(Feature(name, Input(name), table.dtype(name)) for name in table.names)
    reading = replace(step.reading, sample=rows, table=table, checks=[])
    try:
        read_on(
            frame=Frame(features, table.is_frame, is_sparse(rows), table.is_column),
            step=replace(step, reading=reading, only_when=None),
        )
    except UnsupportedError as refusal:
        return [str(refusal)]
    return []
