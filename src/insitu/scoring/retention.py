"""SQL for `history.keep`: which recorded rows have expired, and how their figures outlive them.

Where there are labels, a version's predictions go a whole period at a time. The period is closed first, then
its figures are copied, and only then are its rows deleted. Times are microseconds since 1970.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from insitu.monitoring.batches import flag, period_of, subquery
from insitu.monitoring.reading import Readable
from insitu.sql.dialects import Dialect
from insitu.sql.query import Query, select, union, where
from insitu.sql.row_identity import joined_key, row_hash

Earlier = Callable[[str], str]
"""Gives the rows that a node has recorded, or before its first build no rows of a relation like them."""


@dataclass(frozen=True)
class Retention:
    """A model's settings. What was replaced before the instant `horizon`, which is SQL, has expired."""

    key: Sequence[str]
    time: str | None
    period: str
    horizon: str
    dialect: Dialect

    def key_hash(self, table: Readable, *further: str) -> str:
        return row_hash({name: table.read(name, "key") for name in (*self.key, *further)}, self.dialect)

    def period_of_row(self, table: Readable) -> str:
        """Returns the period that a prediction is measured in, or else the one that it was made in."""
        instant = table.read("predicted_at", "time")
        if self.time:
            instant = (
                f"COALESCE({table.read(self.time, 'time', self.dialect('to_integer', 'NULL'))}, {instant})"
            )
        return period_of(instant, self.period, self.dialect)


@dataclass(frozen=True)
class Log:
    """A table that only grows. A row is replaced by the next that has its key and its columns `within`.

    `current` is the table of today's rows, whose last records never expire.
    """

    table: Readable
    recorded_at: str
    current: Readable
    within: Sequence[str] = ()


def row_id(key: Sequence[str], recorded_at: str, dialect: Dialect) -> str:
    """Returns what tells a log's rows apart. It names the columns bare, so a DELETE can use it."""
    columns = [*map(dialect.identifier, key), "model_version", recorded_at]
    return dialect("md5", joined_key([dialect("to_text", column) for column in columns], dialect))


def expired_sql(log: Log, retention: Retention, input_is_whole: str, periods: str | None = None) -> str:
    """Selects the `row_id` of each row that was replaced before the horizon, or whose key has left the input.

    A key counts as having left only while the condition `input_is_whole` holds. With `periods`, a query of
    `period_id`s, only the rows in those are selected.
    """
    dialect, table, query = retention.dialect, log.table, Query(retention.dialect)
    recorded = query.cte(
        "recorded",
        "Every recorded row.",
        [
            f"{row_id(retention.key, log.recorded_at, dialect)} AS _id",
            f"{retention.key_hash(table, *log.within)} AS _key",
            f"{dialect('to_integer', table.read(log.recorded_at, 'time'))} AS _made",
            *([f"{period_id(dialect, period=retention.period_of_row(table))} AS _period"] if periods else []),
        ],
        f"FROM {subquery(table.relation, 'insitu_input')}",
    )
    replaced = query.cte(
        "replaced",
        "A row is in force until the next one of its key, so its age is counted from then.",
        ["*", "LEAD(_made) OVER (PARTITION BY _key ORDER BY _made) AS _replaced"],
        f"FROM {recorded}",
    )
    today = query.cte(
        "today",
        "The keys that are there today.",
        [f"DISTINCT {retention.key_hash(log.current, *log.within)} AS _current", "1 AS _found"],
        f"FROM {subquery(log.current.relation, 'insitu_input')}",
    )
    conditions = where(
        f"COALESCE(_replaced, _made) < {retention.horizon}",
        f"(_replaced IS NOT NULL OR COALESCE(_found, 0) = 0 AND {input_is_whole})",
        f"_period IN ({periods})" if periods else "",
    )
    return query.write(select(["_id"], f"FROM {replaced} LEFT JOIN {today} ON _key = _current", conditions))


def period_id(dialect: Dialect, period: str = "period") -> str:
    """Returns a row's version and period as one text, which is never NULL."""
    return joined_key(["model_version", dialect("to_text", period)], dialect)


def _period_ids(relation: str, dialect: Dialect, condition: str = "") -> str:
    return f"SELECT {period_id(dialect)} FROM {relation} {where(condition)}".rstrip()


def closing_sql(
    recorded: Sequence[Readable],
    outcomes: Readable,
    retention: Retention,
    wait: int,
    labels_recur: bool,
    earlier: Earlier,
) -> str:
    """Selects each version's periods that have expired since the last build. They close in their order.

    One in which a prediction awaits its label stays open for up to `wait` longer. If `labels_recur`, a key
    gets labels again and again, and otherwise once.
    """
    dialect, horizon, query = retention.dialect, retention.horizon, Query(retention.dialect)
    rows = query.define(
        "rows",
        "Every recorded prediction.",
        union(
            select(
                [
                    "model_version",
                    f"{retention.period_of_row(table)} AS _period",
                    f"{retention.key_hash(table)} AS _key",
                    f"{table.read('predicted_at', 'time')} AS _made",
                ],
                f"FROM {subquery(table.relation, 'insitu_input')}",
            )
            for table in recorded
        ),
    )
    labelled = query.cte(
        "labelled",
        "The keys that have a label, each with its latest prediction that was judged.",
        [
            f"{retention.key_hash(outcomes)} AS _labelled_key",
            f"MAX({outcomes.read('predicted_at', 'time')}) AS _judged",
        ],
        f"FROM {subquery(outcomes.relation, 'insitu_input')} GROUP BY 1",
    )
    is_last = "_made = MAX(_made) OVER (PARTITION BY _key, model_version)"
    awaits = "COALESCE(_judged, 0) < _made" if labels_recur else f"COALESCE(_judged, 0) = 0 AND {is_last}"
    marked = query.cte(
        "marked",
        "A prediction awaits its label if one that is yet to come could be matched with it.",
        ["model_version", "_period", "_made", f"{flag(awaits)} AS _awaits"],
        f"FROM {rows} LEFT JOIN {labelled} ON _key = _labelled_key",
    )
    is_young = (
        f"MAX(_made + _awaits * {dialect('to_integer', str(wait))}) >= {horizon}"
        f"\n  OR _period >= {period_of(horizon, retention.period, dialect)}"
    )
    periods = query.cte(
        "periods",
        "A period is open until both it and all its predictions are older than `keep`.",
        ["model_version", "_period AS period", f"{flag(is_young)} AS _open"],
        f"FROM {marked} GROUP BY model_version, _period",
    )
    so_far = "OVER (PARTITION BY model_version ORDER BY period ROWS UNBOUNDED PRECEDING)"
    unclosed = query.cte(
        "unclosed",
        "Were a later period pruned first, its labels would fall to the predictions of an earlier one.",
        ["model_version", "period", f"MAX(_open) {so_far} AS _held"],
        f"FROM {periods} WHERE {period_id(dialect)} NOT IN ({_period_ids(earlier(str(periods)), dialect)})",
    )
    return query.write(select(["model_version", "period"], f"FROM {unclosed} WHERE _held = 0"))


def unarchived_sql(recent: str, closed: str, past: str, dialect: Dialect) -> str:
    """Selects the `recent` figures of closed periods that `past` lacks.

    A version's figures for all time, whose `period` is NULL, go along when its first period closes.
    """
    is_closed = f"{period_id(dialect)} IN ({_period_ids(closed, dialect)})"
    of_all_time = f"period IS NULL AND model_version IN (SELECT model_version FROM {closed})"
    is_new = f"{period_id(dialect)} NOT IN ({_period_ids(past, dialect)})"
    return f"SELECT * FROM {recent}\nWHERE ({is_closed}\n  OR {of_all_time})\n  AND {is_new}"


def archived_periods_sql(closed: str, archives: Sequence[tuple[str, str]], dialect: Dialect) -> str:
    """Selects the `period_id` of each closed period whose figures have all gone from `recent` to `past`."""
    lacking = (
        _period_ids(recent, dialect, f"{period_id(dialect)} NOT IN ({_period_ids(past, dialect)})")
        for recent, past in archives
    )
    return _period_ids(
        closed, dialect, "\n  AND ".join(f"{period_id(dialect)} NOT IN ({sql})" for sql in lacking)
    )


def with_past_sql(recent: str, past: str, columns: str, past_columns: str, dialect: Dialect) -> str:
    """Selects the figures of closed periods as they were, and of the others as they are.

    A version's figures for all time cannot be added up from its periods'. Those from before any pruning are
    given for as long as no outcome has been added, and after that those of the predictions that are left.
    """
    query = Query(dialect)
    is_closed = f"{period_id(dialect)} IN ({_period_ids(past, dialect, 'period IS NOT NULL')})"
    counted = query.define(
        "counted",
        "The rows behind each figure. Those of a closed period are counted once.",
        union(
            [
                f"SELECT model_version, period, row_count, 1 AS _past FROM {past}",
                f"SELECT model_version, period, row_count, 0 AS _past FROM {recent} WHERE NOT {is_closed}",
            ]
        ),
    )
    by_period = "SUM(CASE WHEN period IS NOT NULL THEN row_count ELSE 0 END)"
    then = "SUM(CASE WHEN period IS NULL THEN _past * row_count ELSE 0 END)"
    unchanged = query.cte(
        "unchanged",
        "The versions that have had no outcome since pruning began, or have none left.",
        ["model_version"],
        f"FROM {counted} GROUP BY model_version",
        f"HAVING MAX(_past) = 1 AND (MIN(_past) = 1 OR {by_period} <= {then})",
    )
    is_unchanged = f"model_version IN (SELECT model_version FROM {unchanged})"
    return query.write(
        union(
            [
                f"SELECT {columns} FROM {recent}\nWHERE NOT {is_closed}\n"
                f"  AND NOT (period IS NULL AND {is_unchanged})",
                f"SELECT {past_columns} FROM {past}\nWHERE period IS NOT NULL OR {is_unchanged}",
            ]
        )
    )


def closing_labels_sql(outcomes: Readable, closed: str, retention: Retention, earlier: Earlier) -> str:
    """Selects the rows that each label was judged on, once it has been judged in a closed period.

    With that prediction gone, the label would be matched with a later one that was made knowing the outcome.
    """
    dialect, query = retention.dialect, Query(retention.dialect)
    is_closed = f"{period_id(dialect, 'batch_period')} IN ({_period_ids(closed, dialect)})"
    judged = query.cte(
        "judged",
        "Each outcome, and whether its period is closed.",
        [
            f"{dialect('to_text', retention.key_hash(outcomes))} AS label_hash",
            "judged_row",
            f"{flag(is_closed)} AS _closed",
        ],
        f"FROM {subquery(outcomes.relation, 'insitu_input')}",
    )
    labels = query.cte(
        "labels",
        "A label is closed with its first outcome.",
        ["*", "MAX(_closed) OVER (PARTITION BY label_hash) AS _any"],
        f"FROM {judged}",
    )
    known = f"(SELECT DISTINCT label_hash AS _known, 1 AS _found FROM {earlier(str(judged))}) AS known"
    return query.write(
        select(
            ["DISTINCT label_hash", "judged_row"],
            f"FROM {labels} LEFT JOIN {known} ON label_hash = _known",
            "WHERE _any = 1 AND COALESCE(_found, 0) = 0",
        )
    )


def without_rematched_sql(outcomes: Readable, columns: str, closed_labels: str, retention: Retention) -> str:
    """Selects the outcomes, without those of a closed label and another row than it was judged on."""
    return f"""SELECT {columns} FROM {subquery(outcomes.relation, "insitu_input")}
LEFT JOIN (SELECT DISTINCT label_hash AS _closed_label, 1 AS _closed FROM {closed_labels}) AS closed
  ON {retention.key_hash(outcomes)} = _closed_label
LEFT JOIN (SELECT DISTINCT judged_row AS _closed_row, 1 AS _same FROM {closed_labels}) AS same
  ON judged_row = _closed_row
WHERE COALESCE(_closed, 0) = COALESCE(_same, 0)"""
