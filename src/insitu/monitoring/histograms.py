"""SQL that counts the bins of many columns in one pass, beside their counts in training."""

from collections.abc import Iterator, Sequence
from itertools import count

from insitu.monitoring.batches import by_segment, segment_aliases
from insitu.monitoring.bins import CELLS_PER_COLUMN, BinnedColumn
from insitu.sql.clauses import numbers
from insitu.sql.dialects import Dialect
from insitu.sql.query import Query, group_by, select

_LETTERS = {"below": "b", "range": "r", "above": "a", "level": "l", "rare": "o", "unseen": "u", "null": "n"}
_MAX_LABEL = 200
# Redshift's text holds 65,535 bytes.
_LINES_BYTES = 50_000


def baseline_sql(columns: Sequence[BinnedColumn], dialect: Dialect) -> str:
    """Selects the training histogram, with a row per cell.

    It is written as fixed-width lines of text, since the engines share no way to list thousands of rows.
    """
    names = [f"{column.number:05} {column.role:<6} {column.name}" for column in columns]
    bins = [
        f"{column.number * CELLS_PER_COLUMN + position:07} {_LETTERS[bin.kind]} {bin.training_rows:010} "
        + bin.label[:_MAX_LABEL]
        for column in columns
        for position, bin in enumerate(column.bins)
    ]
    kinds = " ".join(f"WHEN '{letter}' THEN '{kind}'" for kind, letter in _LETTERS.items())

    def number(table: str, start: int, length: int) -> str:
        return dialect("to_integer", f"SUBSTRING({table}.item, {start}, {length})")

    return f"""SELECT
    {number("bins", 1, 7)} AS cell,
    {number("bins", 1, 5)} AS column_number,
    SUBSTRING(names.item, 14, 1000) AS column_name,
    TRIM(SUBSTRING(names.item, 7, 6)) AS column_role,
    {number("bins", 6, 2)} AS bin,
    CASE SUBSTRING(bins.item, 9, 1) {kinds} END AS kind,
    SUBSTRING(bins.item, 22, 1000) AS label,
    {number("bins", 11, 10)} AS training_rows
  FROM ({_rows(bins or ["0000000 n 0000000000 "], dialect)}) AS bins
  JOIN ({_rows(names or ["00001 input  "], dialect)}) AS names
    ON SUBSTRING(bins.item, 1, 5) = SUBSTRING(names.item, 1, 5)"""


def _rows(lines: Sequence[str], dialect: Dialect) -> str:
    everything = "".join(lines)
    separator = next(mark for length in count() if (mark := "~" + "x" * length) not in everything)
    return "\n    UNION ALL ".join(
        dialect("each_piece", dialect.text(separator.join(some)), f"'{separator}'") for some in _chunks(lines)
    )


def _chunks(lines: Sequence[str]) -> Iterator[Sequence[str]]:
    start = size = 0
    for index, line in enumerate(lines):
        size += len(line.encode(errors="replace")) + 1
        if size > _LINES_BYTES:
            yield lines[start : index + 1]
            start, size = index + 1, 0
    if start < len(lines):
        yield lines[start:]


def counts_sql(program: str, cells: str, segments: Sequence[str], dialect: Dialect) -> str:
    """Selects the number of rows in each batch and cell.

    `program` is a WITH clause whose `insitu_scored` has `batch_period`, the segments and the columns `cells`.
    """
    batch = "".join(f"{name}, " for name in ("batch_period", *segment_aliases(segments)))
    return f"""{program}
SELECT {batch}item, COUNT(*) AS found
FROM ({dialect("each_number", batch, cells, "insitu_scored")}) AS cells GROUP BY {batch}item"""


def histograms_sql(
    counts: str, baseline: str, version: str, segments: Sequence[str], dialect: Dialect
) -> str:
    """Selects a row for every bin of every batch, also where it is empty. `counts` unites `counts_sql`s."""
    query, (join, segment) = Query(dialect), by_segment(segments, dialect)
    batch = ["batch_period", "segment_column", "segment"]
    cells = select(["batch_period", *segment, f"{dialect('to_integer', 'item')} AS _cell", "found"])
    batches = query.cte(
        "batches",
        "The rows in each cell, which is one bin of one column. Every row is also in cell 0.",
        [*batch, "_cell", "SUM(found) AS _rows"],
        f"FROM ({cells}\nFROM ({counts}) AS counts{join}) AS segmented {group_by([*batch, '_cell'])}",
    )
    described = ["column_number", "column_name", "column_role", "bin", "kind", "label", "training_rows"]
    bins = query.cte(
        "bins",
        "Each bin meets its own count, and also cell 0 with no weight, so that an empty bin gets a row.",
        ["baseline.*", "sides.n AS _weight", "cell * sides.n AS _wanted"],
        f"FROM ({baseline}) AS baseline CROSS JOIN {numbers(2, 'sides', 'n')}",
    )
    columns = [
        f"{version} AS model_version",
        f"{dialect('now_utc')} AS measured_at",
        *("batch_period AS period", *batch[1:], *described),
        f"{dialect('to_integer', 'SUM(_rows * _weight)')} AS row_count",
    ]
    return query.write(
        select(columns, f"FROM {batches} JOIN {bins} ON _cell = _wanted", group_by([*batch, *described]))
    )
