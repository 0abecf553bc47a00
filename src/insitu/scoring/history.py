"""SQL for the tables that only grow: the history of predictions, and of rejections."""

from collections.abc import Sequence

from insitu.sql.dialects import Dialect
from insitu.sql.reading import FAMILIES, NUMBERS, TIMES, Family, shown_reader

# The rows of `{0}` for which the snapshot `{1}` has no open row that meets the conditions `{2}`.
UNLESS_OPEN = (
    "(SELECT * FROM (SELECT * FROM {0}) AS insitu_input WHERE NOT EXISTS "
    "(SELECT 1 FROM {1} AS insitu_open WHERE insitu_open.dbt_valid_to IS NULL{2})) AS insitu_changed"
)


def conversions(dialect: Dialect) -> dict[Family, dict[Family, str]]:
    """Returns the families that can hold each family's values, with SQL that converts `{0}` to type `{1}`.

    Text holds every value. A stored key is converted this way when the input's key no longer fits its type.
    """
    found = {family: {"text": shown_reader(dialect)[family], family: "{0}"} for family in FAMILIES}
    for widening in (NUMBERS, TIMES):
        for position, family in enumerate(widening):
            for wider in widening[position + 1 :]:
                is_instant = wider == "instant"
                found[family][wider] = (
                    dialect("timestamp_to_instant", "{0}") if is_instant else "CAST({0} AS {1})"
                )
    return found


def migrations(dialect: Dialect) -> dict[Family, dict[Family, str]]:
    """Returns the SQL that converts a stored key `{0}` to each wider family, whose own type is `{1}`."""
    types = stored_types(dialect)
    return {
        family: {
            wider: sql.replace("{1}", types[wider][1]) if wider in types else sql
            for wider, sql in found.items()
            if wider != family
        }
        for family, found in conversions(dialect).items()
    }


def stored_types(dialect: Dialect) -> dict[Family, tuple[Family, str]]:
    """Returns the family and type in which a family is stored, so that later and larger values fit too."""
    return {
        "small_integer": ("integer", dialect("integer_type")),
        "integer": ("integer", dialect("integer_type")),
        "number": ("number", dialect("double_type")),
        "boolean": ("boolean", dialect("boolean_type")),
        "text": ("text", dialect("text_type")),
    }


def unrecorded_sql(
    rows: str, history: str, key: Sequence[str], compared: Sequence[str], recorded_at: str = "predicted_at"
) -> str:
    """Selects the `rows` that are new to `history`, or differ in a `compared` column from its last row."""
    old = {column: f"old_{number}" for number, column in enumerate([*key, *compared], 1)}
    same = " AND ".join(
        f"(insitu_now.{column} = {old[column]} OR insitu_now.{column} IS NULL AND {old[column]} IS NULL)"
        for column in compared
    )
    return f"""SELECT insitu_now.* FROM ({rows}) AS insitu_now
LEFT JOIN (
  SELECT * FROM (
    SELECT {", ".join(f"{column} AS {alias}" for column, alias in old.items())},
      ROW_NUMBER() OVER (PARTITION BY {", ".join(key)} ORDER BY {recorded_at} DESC) AS old_rank
    FROM {history}
  ) AS insitu_ranked WHERE old_rank = 1
) AS insitu_latest ON {" AND ".join(f"insitu_now.{column} = {old[column]}" for column in key)}
WHERE NOT COALESCE(old_rank = 1 AND {same}, FALSE)"""


def changed_batch_sql(rows: str, log: str, columns: Sequence[str], recorded_at: str) -> str:
    """Selects all the `rows` if they differ in `columns` from the last batch in `log`, and otherwise none."""
    listed = ", ".join(columns)
    return f"""WITH insitu_now AS ({rows}),
sides AS (
  SELECT {listed}, 1 AS insitu_side FROM insitu_now
  UNION ALL
  SELECT {listed}, -1 FROM {log} WHERE {recorded_at} = (SELECT MAX({recorded_at}) FROM {log})
),
differences AS (SELECT {listed} FROM sides GROUP BY {listed} HAVING SUM(insitu_side) <> 0)
SELECT * FROM insitu_now WHERE (SELECT COUNT(*) FROM differences) > 0"""


def open_rows_repair(key: Sequence[str]) -> dict[str, str | list[str]]:
    """Says how to find keys with several open rows in a snapshot, and how to end all but the last of each.

    Builds that overlap leave such rows, on an engine where writers cannot take turns.
    """
    listed = ", ".join(f"insitu_input.{column}" for column in key)
    following = f"LEAD(dbt_valid_from) OVER (PARTITION BY {listed}, dbt_valid_to ORDER BY dbt_valid_from)"
    several = f"WHERE dbt_valid_to IS NULL GROUP BY {listed} HAVING COUNT(*) > 1 LIMIT 1"
    return {
        "found_by": ["SELECT 1 AS one FROM ", f" AS insitu_input {several}"],  # The table goes between.
        "column": "dbt_valid_to",
        "sql": f"COALESCE(dbt_valid_to, {following})",
    }
