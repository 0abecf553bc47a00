"""SQL that matches each true outcome with what every version predicted at the time."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from insitu.monitoring.batches import flag, period_of, segment_aliases, subquery
from insitu.monitoring.performance import USUAL, Measuring
from insitu.monitoring.reading import Readable
from insitu.monitoring.targets import Judging
from insitu.sql.dialects import Dialect
from insitu.sql.query import Cte, Query, aliased, equal, group_by, select, union, where
from insitu.sql.row_identity import column_list, fitted_among, joined_key, row_hash

# The column of the shadow log that holds the champion's `input_hash` for the same row.
CHAMPION_HASH = "champion_hash"
# The row of the label log that says that the log has begun. No hash has this length.
_BEGUN = "'begun'"
_EARLY = "_made < _appeared"


@dataclass(frozen=True)
class Predictions:
    """The champion's table of predictions, then perhaps the challenger's, and what they are filed by.

    `roles` has SQL for the name of the version of each role. `now` is the instant that stands for
    `predicted_at` where the predictions are today's, and not a record.
    """

    tables: Sequence[Readable]
    key: Sequence[str]
    time: str | None
    period: str
    segments: Sequence[str]
    roles: Mapping[str, str]
    now: str | None = None

    @property
    def identity(self) -> list[str]:
        """Returns the columns that tell rows apart over time, as they do in a training input."""
        is_further = self.time and self.time.lower() not in map(str.lower, self.key)
        return [*self.key, str(self.time)] if is_further else [*self.key]


@dataclass(frozen=True)
class LabelTable:
    """A table of outcomes that shares the columns `key` with the predictions."""

    table: Readable
    key: Sequence[str]
    column: str
    time: str | None = None


@dataclass(frozen=True)
class FittedRows:
    """The registry's record of what versions were fitted on, and the columns that group those rows."""

    relation: str
    groups: Sequence[Sequence[str]] = ()


def outcomes_sql(
    predictions: Predictions,
    labels: LabelTable | str,
    judging: Judging,
    dialect: Dialect,
    *,
    label_log: str | None = None,
    fitted: FittedRows | None = None,
    measuring: Measuring = USUAL,
) -> str:
    """Returns a row per outcome, version and class.

    `labels` is a column's name where the predictions hold their own outcomes. With a threshold, `predicted`
    is what that gives for the recorded probability, so that all versions and periods are judged by one rule.
    """
    query = Query(dialect)
    recorded = _recorded(query, predictions, labels, measuring)
    if isinstance(labels, str):
        own = ["*", "_row AS _label", "0 AS _unseen", f"{dialect('to_timestamp', 'NULL')} AS label_seen_at"]
        matched = query.cte("matched", "Each row holds its own label.", own, f"FROM {recorded}")
        comment, chosen = "A row for each class that is judged.", "answer IS NOT NULL"
    else:
        given = _labels(query, labels, predictions.tables[0], label_log)
        matched = _matched(query, recorded, given, labels, predictions.time)
        comment = (
            "A row for each class. A prediction made after the label appeared counts only for the same row."
        )
        chosen = "" if labels.time else f"({_EARLY} OR _row IN ('', _labelled_row))"
    by_class = query.cte(
        "judged", comment, [f"{matched}.*", judging.columns], f"FROM {matched}{judging.join}", where(chosen)
    )
    fitted_on, joins = _fitted_on(query, by_class, predictions, fitted)
    columns = [
        *aliased(_numbered("kept", predictions.key), list(map(dialect.identifier, predictions.key))),
        *("model_version", "version_role", "predicted_at"),
        f"{period_of('_as_of', predictions.period, dialect)} AS batch_period",
        *segment_aliases(predictions.segments),
        *("outcome", "task", "class_label", "actual"),
        f"{measuring.threshold.predicted_sql(dialect)} AS predicted" if measuring.threshold else "predicted",
        *("score", "probability", *measuring.bounds),
        f"{dialect('to_text', fitted_on)} AS fitted_on",
        f"{dialect('md5', joined_key(['_label', '_row'], dialect))} AS judged_row",
        "label_seen_at",
    ]
    return query.write(select(columns, f"FROM {by_class}", *joins))


def label_log_sql(labels: LabelTable, earlier: Callable[[str], str], now: str, dialect: Dialect) -> str:
    """Selects the labels that are not logged yet. `earlier` gives the log, or no rows of a CTE like it.

    Those that are there when the log begins have no time, since nobody saw them appear.
    """
    query = Query(dialect)
    hashes = f"SELECT {_identity(labels, dialect)} AS _hash {_from_labels(labels)} UNION ALL SELECT {_BEGUN}"
    given = query.define(
        "given",
        "Every label that is known now, and a row that says that the log has begun.",
        f"SELECT {dialect('to_text', '_hash')} AS label_hash, {now} AS first_seen_at\n"
        f"FROM ({hashes}) AS hashes",
    )
    log = earlier(str(given))
    # Were the count joined, Postgres might count the whole log again for each new label.
    seen = f"CASE WHEN (SELECT COUNT(*) FROM {log}) > 0 THEN {given}.first_seen_at END"
    return query.write(f"""SELECT DISTINCT label_hash, {seen} AS first_seen_at
FROM {given}
LEFT JOIN (SELECT label_hash AS _known, 1 AS _found FROM {log}) AS known ON label_hash = _known
WHERE COALESCE(_found, 0) = 0""")


def _numbered(stem: str, columns: Sequence[str]) -> list[str]:
    return [f"_{stem}_{number}" for number in range(1, len(columns) + 1)]


def _identity(labels: LabelTable, dialect: Dialect) -> str:
    """Returns the hash that a label is logged under, which is a stored format. Its value is no part of it."""
    names = [*sorted(labels.key, key=str.lower), *filter(None, [labels.time])]
    return dialect("md5", joined_key([labels.table.read(name, "key") for name in names], dialect))


def _from_labels(labels: LabelTable) -> str:
    known = f"LOWER(TRIM({labels.table.read(labels.column, 'text')})) NOT IN ('', 'nan')"
    return f"\nFROM {subquery(labels.table.relation, 'insitu_input')} WHERE {known}"


def _recorded(query: Query, predictions: Predictions, labels: LabelTable | str, measuring: Measuring) -> Cte:
    dialect, key, identity = query.dialect, predictions.key, predictions.identity
    no_text = dialect("to_text", "NULL")

    def rows(table: Readable) -> str:
        made = predictions.now or table.read("predicted_at", "time")
        # A record may be older than the settings that name its time and segments.
        time = (
            table.read(predictions.time, "time", dialect("to_integer", "NULL")) if predictions.time else None
        )
        hashed = "input_hash" if table is predictions.tables[0] else CHAMPION_HASH
        inputs = no_text if predictions.now else table.read(hashed, "text", no_text)
        versions_of_row = [dialect("to_text", time), inputs] if time else [inputs]
        if isinstance(labels, str):
            outcome = [f"{table.read(labels, 'text')} AS outcome", f"{table.truth(labels)} AS _agreed"]
        else:
            matches = [table.match(name, labels.table) for name in labels.key]
            outcome = aliased(matches, _numbered("match", labels.key))
        columns = [
            *aliased([table.read(name) for name in key], _numbered("kept", key)),
            *aliased(
                [table.read(name, "key", None if name in key else no_text) for name in identity],
                _numbered("key", identity),
            ),
            *outcome,
            *aliased(
                [table.read(name, "text", no_text) for name in predictions.segments],
                segment_aliases(predictions.segments),
            ),
            "model_version",
            f"{dialect('now_utc')} AS predicted_at" if predictions.now else "predicted_at",
            f"{made} AS _made",
            f"{time or made} AS _as_of",
            f"COALESCE({', '.join(versions_of_row)}, '') AS _row",
            table.answers(),
            *(
                f"{table.read(name, None, dialect('to_double', 'NULL'))} AS {name}"
                for name in measuring.bounds
            ),
        ]
        return select(columns, f"FROM {subquery(table.relation, 'insitu_input')}")

    roles = " ".join(f"WHEN {version} THEN '{role}'" for role, version in predictions.roles.items())
    return query.cte(
        "predictions",
        "Times are microseconds since 1970. `_row` tells apart the rows that one key has had.",
        [
            "*",
            dialect("to_text", f"CASE model_version {roles} ELSE 'former' END") + " AS version_role",
            f"{dialect.number(measuring.threshold.value if measuring.threshold else 0.5)} AS _threshold",
        ],
        f"FROM ({union(map(rows, predictions.tables))}) AS recorded",
        large=True,
    )


def _labels(query: Query, labels: LabelTable, predictions: Readable, log: str | None) -> Cte:
    dialect, table = query.dialect, labels.table
    event = _label_event(labels)
    values = [
        *(table.match(name, predictions) for name in labels.key),
        _identity(labels, dialect),
        *(table.read(name, "time") for name in filter(None, [labels.time])),
    ]
    outcome = [f"{table.read(labels.column, 'text')} AS _written", f"{table.truth(labels.column)} AS _truth"]
    # Postgres would otherwise hash each label again for every clause that names the hash.
    given = dialect("step_start") + select([*aliased(values, event), *outcome]) + _from_labels(labels)
    seen = "MIN(first_seen_at)" if log else dialect("to_timestamp", "NULL")
    return query.cte(
        "labels",
        "Each label with the time when it first appeared. Labels that contradict each other count as none.",
        [
            *event,
            "MIN(_written) AS outcome",
            "CASE WHEN MIN(_truth) = MAX(_truth) THEN MIN(_truth) END AS _agreed",
            f"{seen} AS label_seen_at",
            f"{dialect('instant', seen)} AS _appeared",
        ],
        f"FROM ({given}) AS given",
        f"LEFT JOIN {subquery(log, 'logged')} ON _label = label_hash {group_by(event)}"
        if log
        else group_by(event),
    )


def _matched(query: Query, recorded: Cte, given: Cte, labels: LabelTable, time: str | None) -> Cte:
    same_key = _same_key(labels)
    possible = where("answer IS NOT NULL", "_as_of <= _happened" * bool(labels.time))
    # A key that holds no time may have a prediction for every day, which would be slow to sort.
    if not time or time.lower() not in map(str.lower, labels.key):
        given = (_latest_before if labels.time else _nearest)(query, recorded, given, labels)
        moment = "_as_of" if labels.time else "_made"
        same_key += f" AND model_version = _nearest_version AND {moment} = _nearest_time"
    order = "_as_of DESC, " * bool(labels.time)
    order += f"{flag(_EARLY)} DESC, CASE WHEN {_EARLY} THEN -_made ELSE _made END, _as_of, _row DESC"
    ranked = query.cte(
        "ranked",
        "A version's last prediction before the label appeared comes first, or else its first after it.",
        ["*", f"ROW_NUMBER() OVER (PARTITION BY _label, model_version\n  ORDER BY {order}) AS _choice"],
        f"FROM {recorded} JOIN {given} ON {same_key} {possible}",
    )
    serving = f"SELECT model_version AS _served, MIN(_made) AS _serving_since FROM {recorded} GROUP BY 1"
    first = f"FIRST_VALUE(_row) OVER (PARTITION BY _label\n  ORDER BY {order} ROWS UNBOUNDED PRECEDING)"
    return query.cte(
        "matched",
        "No version can have been fitted on a label that appeared after it began to serve.",
        [
            "*",
            f"{flag('_serving_since < _appeared')} AS _unseen",
            *[f"{first} AS _labelled_row"] * (not labels.time),
        ],
        f"FROM {ranked} JOIN ({serving}) AS serving ON model_version = _served WHERE _choice = 1",
    )


def _nearest(query: Query, recorded: Cte, given: Cte, labels: LabelTable) -> Cte:
    """Is for labels with no time, of which a key has one."""
    carried = _label_columns(labels)
    best = f"COALESCE(MAX(CASE WHEN {_EARLY} THEN _made END), MIN(_made))"
    return query.cte(
        "nearest",
        "Each label with the time of the one prediction that it can meet, for each version.",
        [*carried, "model_version AS _nearest_version", f"{best} AS _nearest_time"],
        f"FROM {recorded} JOIN {given} ON {_same_key(labels)} WHERE answer IS NOT NULL",
        group_by([*carried, "model_version"]),
    )


def _latest_before(query: Query, recorded: Cte, given: Cte, labels: LabelTable) -> Cte:
    """Is `_nearest` for labels with a time. A join would pair each with all the predictions of its key."""
    scored, carried = [*_numbered("match", labels.key), "model_version"], _label_columns(labels)
    # Were the timeline sorted by the label's own columns, Postgres would join it by the key alone.
    line, versions = _numbered("line", scored), f"SELECT DISTINCT {', '.join(scored)} FROM {recorded}"
    of_labels = select(
        [
            *aliased(scored, line),
            "_happened AS _at",
            "1 AS _is_label",
            *carried,
            "model_version AS _nearest_version",
        ],
        f"FROM {given} JOIN ({versions}) AS versions ON {_same_key(labels)} WHERE _happened IS NOT NULL",
    )
    of_predictions = select(
        [*scored, "_as_of", "0", *["NULL"] * (len(carried) + 1)],
        f"FROM {recorded} WHERE answer IS NOT NULL AND _as_of IS NOT NULL",
    )
    timeline = query.define(
        "timeline",
        "Each label once for every version that has scored its key, and the time of every prediction.",
        union([of_labels, of_predictions]),
    )
    latest = (
        "MAX(CASE WHEN _is_label = 0 THEN _at END)\n"
        f"  OVER (PARTITION BY {', '.join(line)} ORDER BY _at, _is_label ROWS UNBOUNDED PRECEDING)"
    )
    return query.cte(
        "nearest",
        "Each label with the time of the one prediction that it can meet, for each version.",
        [*carried, "_nearest_version", "_nearest_time"],
        f"FROM (SELECT *, {latest} AS _nearest_time FROM {timeline}) AS placed WHERE _is_label = 1",
    )


def _same_key(labels: LabelTable) -> str:
    return equal(_numbered("match", labels.key), _numbered("label", labels.key))


def _label_columns(labels: LabelTable) -> list[str]:
    return [*_label_event(labels), "outcome", "_agreed", "label_seen_at", "_appeared"]


def _label_event(labels: LabelTable) -> list[str]:
    """Returns the columns that tell labels apart."""
    return [*_numbered("label", labels.key), "_label", *["_happened"] * bool(labels.time)]


def _fitted_on(
    query: Query, chosen: Cte, predictions: Predictions, fitted: FittedRows | None
) -> tuple[str, list[str]]:
    """Returns SQL for whether the version was fitted on the row, and the joins that it reads."""
    if not fitted:
        return "CASE WHEN _unseen = 1 THEN 'no' ELSE 'unknown' END", []
    dialect, record = query.dialect, f"(SELECT * FROM {fitted.relation})"
    identity = predictions.identity
    texts = dict(zip(identity, _numbered("key", identity), strict=True))
    among = query.define(
        "fitted",
        "The rows that each version was fitted on, itself or through another row of its group.",
        fitted_among(str(chosen), texts, record, dialect, [predictions.key, *fitted.groups]),
    )
    # A record of other columns, from before the key was changed, says nothing about these rows.
    usable = (identity, predictions.key, *([name] for name in identity))
    lists = ", ".join(dict.fromkeys(dialect.text(column_list(part)) for part in usable))
    return (
        "CASE WHEN row_hash <> '' THEN 'yes' WHEN _unseen = 1 OR _known = 1 THEN 'no' ELSE 'unknown' END",
        [
            f"LEFT JOIN {among} ON version = model_version AND row_hash = {row_hash(texts, dialect)}",
            f"LEFT JOIN (SELECT DISTINCT version AS _version, 1 AS _known FROM {fitted.relation}\n"
            f"  WHERE hashed_columns IN ({lists})) AS records ON _version = model_version",
        ],
    )
