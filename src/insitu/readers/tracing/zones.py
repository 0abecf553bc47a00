"""Local times. A zone's changes of offset go into the model, so no engine needs a database of zones."""

from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from insitu.ir import Node, Trees, op
from insitu.ir.operations import Floats
from insitu.readers.packages.grids import grid_tree
from insitu.readers.tracing.state import current
from insitu.readers.tracing.values import Value

_SECOND, _DAY = 1e6, 86_400
_FIRST_YEAR, _END_YEAR = 1900, 2100


def has_zone(value: Value) -> bool:
    return str(getattr(value.dtype, "tz", None)) not in ("None", "UTC")


def wall_clock(value: Value) -> Node:
    """Returns what clocks in a column's own zone show, as the microseconds since they showed 1970."""
    if not has_zone(value):
        return value.node
    changes, offsets = _offsets(value.dtype.tz)
    tree = grid_tree([0], [changes * _SECOND], np.append(0, offsets)[:, None] * _SECOND)
    first, end = (pd.Timestamp(year, 1, 1).timestamp() * _SECOND for year in (_FIRST_YEAR, _END_YEAR))
    return current().limit(
        value.node + Trees((value.node,), (tree,)).outputs()[0],
        op("outside", value.node, first, end),
        f"insitu has a zone's offsets from {_FIRST_YEAR} to {_END_YEAR - 1} only",
    )


@cache
def _offsets(zone: Any) -> tuple[Floats, Floats]:
    """Returns the seconds since 1970 at which the offset changes, and the offset before and after each."""

    def offset_at(seconds: Any) -> Any:
        times = pd.DatetimeIndex(seconds.astype("datetime64[s]"), tz="UTC")
        return (times.tz_convert(zone).tz_localize(None) - times.tz_localize(None)).total_seconds().to_numpy()

    days = np.arange(f"{_FIRST_YEAR}", f"{_END_YEAR}-01-02", dtype="datetime64[D]").astype(np.int64) * _DAY
    daily = offset_at(days)
    changed = np.flatnonzero(np.diff(daily))
    before, after = days[changed], days[changed + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_old = offset_at(middle) == daily[changed]
        before, after = np.where(is_old, middle, before), np.where(is_old, after, middle)
    return after.astype(np.float64), np.append(daily[0], daily[changed + 1])
