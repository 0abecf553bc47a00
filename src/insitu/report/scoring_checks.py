"""Queries that check today's input and predictions as dbt's guards and history do."""

from collections.abc import Sequence

from insitu.monitoring.bins import MIN_LEVEL_ROWS
from insitu.monitoring.reading import monitoring_readers
from insitu.sql import scoring
from insitu.sql.plan import Guard, Plan
from insitu.sql.row_identity import joined_key
from insitu.sql.scoring import TypedTable

_NAMED_LEVELS = 5


def guard_counts_sql(plan: Plan, table: TypedTable, guards: Sequence[Guard]) -> str:
    """Counts the rows under the first of the guards that they meet, commonest first."""
    return f"""SELECT insitu_cause, {scoring.case(guards, "reason")} AS reason, found FROM (
  SELECT insitu_guard AS insitu_cause, COUNT(*) AS found
  FROM ({scoring.rows(plan, table, [], guards)}) AS guarded GROUP BY insitu_guard
) AS counted ORDER BY found DESC, insitu_cause"""


def unseen_levels_sql(plan: Plan, table: TypedTable, guard: Guard) -> str:
    """Counts the rows of the commonest levels that meet a guard. A last row, with NULL, holds the others.

    A level that few rows share could point to a person, so it never leaves the warehouse.
    """
    is_named = f"found >= {MIN_LEVEL_ROWS} AND place <= {_NAMED_LEVELS}"
    return f"""SELECT named AS unseen_level, SUM(found) AS row_count, COUNT(*) AS level_count FROM (
  SELECT CASE WHEN {is_named} THEN unseen END AS named, found, place FROM (
    SELECT *, ROW_NUMBER() OVER (ORDER BY found DESC, unseen) AS place FROM (
      SELECT {guard.alias} AS unseen, COUNT(*) AS found
      FROM ({scoring.rows(plan, table, [], [])}) AS guarded WHERE {guard.condition} GROUP BY {guard.alias}
    ) AS counted
  ) AS ranked
) AS chosen GROUP BY named ORDER BY MIN(place)"""


def unrecorded_predictions_sql(now: TypedTable, past: TypedTable, columns: Sequence[str]) -> str:
    """Counts today's predictions that the history lacks, by those of the `columns` that both have."""
    stored = set(map(str.lower, past.families or ()))
    shared = [name for name in columns if name.lower() in stored & set(map(str.lower, now.families or ()))]
    readers = monitoring_readers(now.dialect)

    def identities(table: TypedTable) -> str:
        # A column that the history has had to store as text holds what the `text` reader gives.
        texts = [
            table.read(name, readers["text" if past.find(name)[1] == "text" else "key"], "key")
            for name in shared
        ]
        identity = joined_key(texts, now.dialect)
        return f"SELECT {identity} AS row_identity FROM {table.relation} AS insitu_input"

    return f"""SELECT COUNT(*) AS found FROM (
  SELECT MIN(side) AS first_side
  FROM (SELECT row_identity, 1 AS side FROM ({identities(now)}) AS today
    UNION ALL SELECT row_identity, 0 FROM ({identities(past)}) AS recorded) AS sides
  GROUP BY row_identity
) AS matched WHERE first_side = 1"""
