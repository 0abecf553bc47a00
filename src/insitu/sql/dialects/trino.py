"""Trino, and Amazon Athena, which runs it."""

from insitu.sql.dialects.record import Budget, Dialect
from insitu.sql.dialects.standard import interpolated, templates

_MICROS = "CAST(ROUND(TO_UNIXTIME({}) * 1e6) AS BIGINT)"
_LOCAL = "FROM_UNIXTIME(FLOOR({0} / 1e6), {1})"
_OFFSET = f"(TIMEZONE_HOUR({_LOCAL}) * 60 + TIMEZONE_MINUTE({_LOCAL}))"

TRINO = Dialect(
    name="trino",
    adapters=("trino", "athena"),
    templates=templates(
        timestamp_type="TIMESTAMP(6)",
        timestamp_to_instant="WITH_TIMEZONE($to_timestamp, 'UTC')",
        infinity="infinity()",
        # NaN differs from itself, so NULLIF cannot find it.
        read_double="IF(NOT is_nan($to_double), $to_double)",
        round_float32="CAST(CAST({0} AS REAL) AS DOUBLE)",
        divide="IF(NOT is_nan({0} / {1}), {0} / {1})",
        bit_and="BITWISE_AND({0}, {1})",
        md5="LOWER(to_hex(md5(to_utf8({0}))))",
        hash_text="from_base(SUBSTR($md5, 1, 8), 16)",
        # ARRAY[...] takes 254 items at most, so the list is read as JSON, once, by the planner.
        element="CAST(json_parse('[{0}]') AS ARRAY(DOUBLE))[{1}]",
        # A SELECT's expression becomes one Java method, of 64 KB at most. A lambda gets its own.
        isolated="transform(ARRAY[0], insitu_once -> {0})[1]",
        # The planner would copy every tree into the sum that reads it. It merges nothing across an UNNEST.
        from_fence="CROSS JOIN UNNEST(ARRAY[0]) AS insitu_fence (insitu_once)",
        behind_filter_fence="IF(insitu_once = 0, {0})",  # from_fence has made that column
        may_be_boolean="TYPEOF({0}) = 'boolean'",
        parse_number="CASE WHEN NOT REGEXP_LIKE({0}, '[dfx]') THEN TRY_CAST({0} AS DOUBLE) END",
        hash_row="FROM_BIG_ENDIAN_64(XXHASH64(TO_UTF8(JSON_FORMAT(CAST(ROW({0}) AS JSON)))))",
        each_number=(
            "SELECT {0}item FROM {2} $from_fence CROSS JOIN UNNEST(ARRAY[{1}]) AS insitu_items (item)"
        ),
        list_break="] || ARRAY[",
        each_piece="SELECT item FROM UNNEST(SPLIT({0}, {1})) AS insitu_items (item)",
        instant=_MICROS.format(
            "IF(TYPEOF({0}) LIKE '%zone', CAST({0} AS TIMESTAMP(6) WITH TIME ZONE), "
            "WITH_TIMEZONE(CAST({0} AS TIMESTAMP(6)), 'UTC'))"
        ),
        midnight_instant=_MICROS.format("WITH_TIMEZONE(CAST({0} AS TIMESTAMP(6)), {1})"),
        wall_clock=f"({{0}} + {_OFFSET} * 60000000)",
        is_date="(TYPEOF({0}) = 'date')",
        series="(SELECT * FROM UNNEST(SEQUENCE(0, {0} - 1))) AS {1} ({2})",
        add_days="DATE_ADD('day', {1}, {0})",
        add_months="DATE_ADD('month', {1}, {0})",
        quantile=interpolated("ARRAY_SORT(ARRAY_AGG({0}))[CAST(# AS BIGINT) + 1]"),
        text_piece="IF({0} IS NOT NULL, COALESCE(SPLIT_PART({0}, {2}, {1}), ''))",
    ),
    traits=frozenset({"commits", "names_windows", "subtracts_in_frames"}),
    # Trino takes 1,000,000 characters, Athena 262,144 bytes.
    budget=Budget(text_bytes=240_000, tree_splits=4_000, steps=100, columns=1_000, inlined_selects=150),
)
