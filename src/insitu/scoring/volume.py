"""The number of input rows over time, and the check that the input has not shrunk. Arguments are SQL."""

from insitu.scoring.gates import UNCHANGED
from insitu.sql.dialects import Dialect
from insitu.sql.gate import Shown, message_columns

ACCEPTING_VARIABLE = "insitu_accept_volume"
# The usual number of rows is the median of this many earlier counts.
_RECENT = 7


def no_volume_sql(dialect: Dialect) -> str:
    """Selects no rows, with the columns that `volume_sql` reads of the earlier ones."""
    columns = {
        "measured_at": "to_timestamp",
        "row_count": "to_integer",
        "shrunk": "to_boolean",
        "accepted": "to_boolean",
    }
    listed = ", ".join(f"{dialect(cast, 'NULL')} AS {name}" for name, cast in columns.items())
    return f"(SELECT {listed} FROM (SELECT 1 AS one) AS nothing WHERE 1 = 0)"


def volume_sql(
    relation: str, earlier: str, now: str, accepted: str, max_shrink: float, dialect: Dialect
) -> str:
    """Selects a row to add to `earlier`, unless the count is the same as last time. An empty input adds none.

    `accepted` is true when the user accepts today's count, which then replaces all earlier ones as the usual.
    """
    usual = f"CASE WHEN {accepted} THEN found ELSE COALESCE(median_rows, found) END"
    return f"""WITH earlier AS (
  SELECT measured_at, row_count, shrunk, ROW_NUMBER() OVER (ORDER BY measured_at DESC) AS age,
    MAX(CASE WHEN accepted THEN measured_at END) OVER () AS accepted_at
  FROM {earlier} AS recorded
),
-- The counts that say what is usual. One that had shrunk does not, however often it comes.
recent AS (
  SELECT {dialect("to_double", "row_count")} AS counted FROM earlier
  WHERE measured_at >= COALESCE(accepted_at, measured_at) AND NOT shrunk ORDER BY age LIMIT {_RECENT}
),
today AS (
  SELECT found, same, {dialect("to_double", usual)} AS usual
  FROM (SELECT COUNT(*) AS found FROM {relation}) AS input_rows
  CROSS JOIN (SELECT {dialect("quantile", "counted", "0.5")} AS median_rows FROM recent) AS usual_rows
  CROSS JOIN (
    SELECT MAX(CASE WHEN age = 1 AND NOT (shrunk AND {accepted}) THEN row_count END) AS same FROM earlier
  ) AS last_rows
)
SELECT {now} AS measured_at, {dialect("to_integer", "found")} AS row_count, usual AS usual_rows,
  {dialect("to_boolean", _has_shrunk("found", "usual", max_shrink, dialect))} AS shrunk,
  {dialect("to_boolean", accepted)} AS accepted
FROM today
WHERE found > 0 AND found <> COALESCE(same, 0)"""


def latest_volume_sql(volume: str) -> str:
    return f"SELECT * FROM {volume} ORDER BY measured_at DESC LIMIT 1"


def volume_gate(
    relation: str, volume: str, name: str, table: str, max_shrink: float, dialect: Dialect
) -> str:
    """Counts the input again, since a run of the predictions alone has not recorded today's count."""
    words = [
        f"{table} has ",
        Shown("found"),
        " rows, where it usually has ",
        Shown(dialect("to_integer", "FLOOR(usual_rows)")),
        f".{UNCHANGED}Load the missing rows or, if none are missing, build with "
        f"--vars '{{{ACCEPTING_VARIABLE}: {name}}}'.",
    ]
    return f"""SELECT {message_columns(dialect, words)}
FROM (SELECT COUNT(*) AS found FROM {relation}) AS input_rows
CROSS JOIN ({latest_volume_sql(volume)}) AS latest
WHERE found > 0 AND {_has_shrunk("found", "usual_rows", max_shrink, dialect)}"""


def _has_shrunk(found: str, usual: str, max_shrink: float, dialect: Dialect) -> str:
    return f"{found} < {usual} * {dialect.number(1 - max_shrink)}"
