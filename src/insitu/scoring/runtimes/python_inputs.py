"""The data frames that a model with `runtime: python` is given."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from insitu.frames import Table
from insitu.ir import Column
from insitu.ir.evaluate import Values
from insitu.ir.graph import ColumnKind
from insitu.model.probes import TIMES, UNSEEN_TEXT
from insitu.model.profile import MIN_SHARED_ROWS, Profile, count_levels

_PROBE_ROWS = 50
_PROBES_WITH_GAPS = 10


def inputs_of(sample: pd.DataFrame) -> tuple[Column, ...]:
    kinds: dict[str, ColumnKind] = {"object": "text", "category": "text", "bool": "boolean"}
    table = Table(sample)
    return tuple(
        Column(name, "time" if table.holds_times(name) else kinds.get(table.dtype(name), "number"))
        for name in table.names
    )


def made_up_rows(
    inputs: Sequence[Column], columns: Mapping[str, Values], profile: Profile
) -> dict[str, list[Any]]:
    """Returns probes by column. They hold only values that several rows share, or that the profile has."""
    random, probes = np.random.default_rng(0), {}
    for column in inputs:
        counts, summary = count_levels(columns[column.name]), profile.inputs[column.name]
        shared = {value: count for value, count in counts.items() if count >= MIN_SHARED_ROWS}
        values = sorted(shared.keys() - {np.inf, -np.inf})
        if column.kind == "time":
            values = [seconds * 1e6 for seconds in TIMES]
        elif column.kind == "number" and 2 * sum(shared.values()) < counts.total():
            are_whole = all(value.is_integer() for value in counts)
            values += [float(round(edge)) if are_whole else edge for edge in summary.edges or ()]
        values = values or [UNSEEN_TEXT if column.kind == "text" else 0.0]
        probes[column.name] = [values[at] for at in random.integers(len(values), size=_PROBE_ROWS)]
        if summary.nulls:
            probes[column.name][random.integers(_PROBES_WITH_GAPS)] = None
    return probes


def plain_frame(columns: Mapping[str, Any], inputs: Sequence[Column]) -> pd.DataFrame:
    """Returns columns of text, doubles or microseconds as a frame in which NaN marks every gap."""
    dtypes = {column.name: object if column.kind == "text" else np.float64 for column in inputs}
    frame = pd.DataFrame({name: pd.Series(columns[name], dtype=dtype) for name, dtype in dtypes.items()})
    return frame.where(frame.notna(), np.nan)


def changes_types(frame: pd.DataFrame, dtypes: Mapping[str, str]) -> Values:
    """Marks the rows with a gap or a fraction in a column that held integers or booleans in training."""
    whole = frame[[name for name, dtype in dtypes.items() if _is_whole(dtype)]].to_numpy(np.float64)
    return np.asarray((~np.isfinite(whole) | (whole != np.floor(whole))).any(axis=1))


def with_types(frame: pd.DataFrame, dtypes: Mapping[str, str]) -> pd.DataFrame:
    """Returns a plain frame with the types of training, since code can tell 1 from 1.0, and a fresh index."""
    typed = frame.reset_index(drop=True)
    for name, dtype in dtypes.items():
        values = typed[name]
        if dtype.startswith("datetime64"):
            microseconds = values.fillna(0).to_numpy().astype("int64").astype("datetime64[us]")
            typed[name] = pd.Series(microseconds).where(values.notna())
        elif dtype in ("str", "category"):
            typed[name] = values.astype(dtype).where(values.notna())
        elif _is_whole(dtype) and (values % 1 == 0).all():
            typed[name] = values.astype("bool" if dtype == "bool" else "int64")
    return typed


def _is_whole(dtype: str) -> bool:
    return dtype == "bool" or dtype.startswith(("int", "uint"))
