"""Whether scoring has moved on so far past the last judged period that its verdict is out of date.

Labels always lag. They are overdue once the lag has grown well past what it was when that period got its own.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any

from insitu.monitoring.batches import flag, period_of
from insitu.monitoring.reading import Readable
from insitu.sql.dialects import Dialect

# Where nobody saw the labels arrive, they are taken to need this long after their window.
USUAL_DELAY = timedelta(days=90)

_DAYS = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
# One period passes before the next has any labels. Daily labels may also pause over a long weekend.
_GRACE_DAYS = {**_DAYS, "day": 7, "week": 14}


@dataclass(frozen=True)
class Judged:
    """The last period that is judged, or None if all time is. It needed `min_rows` labels."""

    period: date | None
    min_rows: int


@dataclass(frozen=True)
class Scored:
    """The record of predictions. `time` names its column of periods, and `is_history` says it has times."""

    table: Readable
    time: str | None
    period: str
    is_history: bool


def overdue_period(
    fetch: Callable[[str], dict[str, Any] | None],
    outcomes: str,
    judged: Judged,
    scored: Scored,
    delay: timedelta | None,
    dialect: Dialect,
    window: timedelta = timedelta(0),
) -> date | None:
    """Returns the newest period that was scored if labels are overdue, and otherwise None.

    `fetch` gives a query's one row, if it has one. `delay` is how long labels take, where the settings say.
    `window` is the time that a label covers, before which it cannot be known.
    """
    if not scored.time and not scored.is_history:
        return None
    row = fetch(_periods_sql(outcomes, judged, scored, dialect))
    if not row or not row["last_judged"] or not row["newest"]:
        return None
    last, newest, then = row["last_judged"], row["newest"], row["newest_then"]
    if delay is None:
        delay = max(then - last, timedelta(0)) if then else USUAL_DELAY + window
    else:
        delay += timedelta(_DAYS[scored.period])
    return newest if newest - last > delay + timedelta(_GRACE_DAYS[scored.period]) else None


def _periods_sql(outcomes: str, judged: Judged, scored: Scored, dialect: Dialect) -> str:
    within = f" AND batch_period = {dialect('to_date', repr(str(judged.period)))}" if judged.period else ""
    first = f"{flag('label_seen_at IS NOT NULL')}, label_seen_at LIMIT {judged.min_rows}"
    labels = (
        "SELECT DISTINCT judged_row, batch_period, label_seen_at "
        f"FROM {outcomes}\n"
        f"WHERE version_role = 'champion' AND fitted_on <> 'yes' AND actual IS NOT NULL{within}"
    )
    # The labels that made a period fit to judge. Those that trickle in later must not keep it fresh.
    labels = f"SELECT * FROM ({labels}) AS given ORDER BY {first}" if judged.period else labels
    seen = f"MAX({dialect('instant', 'label_seen_at')})"
    made = scored.table.read("predicted_at", "time") if scored.is_history else dialect("to_integer", "NULL")
    as_of = scored.table.read(scored.time, "time") if scored.time else made
    return f"""SELECT last_judged, {period_of("_newest", scored.period, dialect)} AS newest,
  {period_of("_newest_then", scored.period, dialect)} AS newest_then
FROM (
  SELECT last_judged, MAX({as_of}) AS _newest, MAX(CASE WHEN {made} <= _seen THEN {as_of} END) AS _newest_then
  FROM {scored.table.relation} AS insitu_input
  CROSS JOIN (SELECT MAX(batch_period) AS last_judged, {seen} AS _seen FROM ({labels}) AS labels) AS judged
  GROUP BY last_judged
) AS spans"""
