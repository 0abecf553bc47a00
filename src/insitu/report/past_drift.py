"""The query for drift over time. The log keeps the periods that the input no longer holds."""

from collections.abc import Sequence

from insitu.sql.query import union

_COLUMN = "segment_column, segment, column_role, column_name"


def past_drift_sql(relations: Sequence[str], moment: str, recent: int) -> str:
    """Selects every column of the `recent` batches, and each column that ever drifted, newest first.

    A batch's last record counts, unless it is over a tenth smaller than an earlier one. An input that is a
    sliding window holds less of a month at each build, and its last day must not speak for the whole.
    """
    records = union(
        f"SELECT {moment} AS moment, measured_at, {_COLUMN}, row_count, psi, drifted "
        f"FROM {relation} WHERE {moment} IS NOT NULL"
        for relation in relations
    )
    return f"""SELECT * FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY moment, {_COLUMN} ORDER BY measured_at DESC) AS place,
    DENSE_RANK() OVER (ORDER BY moment DESC) AS age
  FROM (
    SELECT *, MAX(row_count) OVER (PARTITION BY moment, {_COLUMN}) AS most_rows FROM ({records}) AS records
  ) AS sized WHERE 10 * row_count >= 9 * most_rows
) AS ranked WHERE place = 1 AND (drifted OR segment_column IS NULL AND age <= {recent})
ORDER BY moment DESC, column_role, psi DESC"""
