"""Google BigQuery. Written from the vendor's documentation."""

from insitu.sql.dialects.record import Budget, Dialect
from insitu.sql.dialects.standard import (
    BACKSLASH_ESCAPES,
    GUARDED_RANGE,
    emulated_float32,
    interpolated,
    split_to_float32,
    templates,
)

BIGQUERY = Dialect(
    name="bigquery",
    adapters=("bigquery",),
    templates=templates(
        **GUARDED_RANGE,
        **emulated_float32("{0}"),
        boolean_type="BOOL",
        double_type="FLOAT64",
        integer_type="INT64",
        text_type="STRING",
        infinity="CAST('inf' AS FLOAT64)",
        instant_to_timestamp="$to_timestamp",
        timestamp_to_instant="$to_timestamp",
        now_utc="CURRENT_TIMESTAMP()",  # a TIMESTAMP is read and written in UTC
        # NaN differs from itself, so NULLIF cannot find it.
        read_double="IF(IS_NAN($to_double), NULL, $to_double)",
        # No cast from BOOL to FLOAT64 exists, and every branch must type-check whatever the column is.
        read_number=(
            "CASE CAST({0} AS STRING) WHEN 'true' THEN 1 WHEN 'false' THEN 0 WHEN 'nan' THEN NULL "
            "ELSE CAST(CAST({0} AS STRING) AS FLOAT64) END"
        ),
        add_narrow=f"WITH(insitu_sum AS {{0}} + {{1}}, {split_to_float32('insitu_sum')})",
        divide="IF(IS_NAN(IEEE_DIVIDE({0}, {1})), NULL, IEEE_DIVIDE({0}, {1}))",
        divide_integers="DIV({0}, NULLIF({1}, 0))",
        md5="TO_HEX(MD5({0}))",
        element="[{0}][ORDINAL(CAST({1} AS INT64))]",
        may_be_boolean="TO_JSON_STRING({0}) IN ('true', 'false')",  # text would be in quotes
        read_boolean="CAST(CAST({0} AS INT64) AS FLOAT64)",
        parse_number="IF(STRPOS({0}, 'x') = 0, SAFE_CAST({0} AS FLOAT64), NULL)",  # it would read hexadecimal
        hash_row="FARM_FINGERPRINT(TO_JSON_STRING(STRUCT({0})))",
        append_strategy="merge",
        current_user="SESSION_USER()",
        each_number="SELECT {0}item FROM {2} CROSS JOIN UNNEST([{1}]) AS item",
        each_piece="SELECT item FROM UNNEST(SPLIT({0}, {1})) AS item",
        period_start="DATE_TRUNC({0}, {1})",
        week_start="DATE_TRUNC({0}, ISOWEEK)",
        instant="UNIX_MICROS(CAST({0} AS TIMESTAMP))",
        midnight_instant="UNIX_MICROS(TIMESTAMP(CAST({0} AS DATE), {1}))",
        wall_clock="UNIX_MICROS(TIMESTAMP(DATETIME(TIMESTAMP_MICROS({0}), {1})))",
        series="(SELECT {2} FROM UNNEST(GENERATE_ARRAY(0, {0} - 1)) AS {2}) AS {1}",
        all_except="{0}.* EXCEPT ({1})",
        add_days="DATE_ADD({0}, INTERVAL {1} DAY)",
        add_months="DATE_ADD({0}, INTERVAL {1} MONTH)",
        quantile=interpolated("ARRAY_AGG({0} ORDER BY {0})[OFFSET(CAST(# AS INT64))]"),
        distinct_rows="SELECT DISTINCT TO_JSON_STRING({0}) AS content FROM {0}",
        text_piece="IF({0} IS NULL, NULL, COALESCE(SPLIT({0}, {2})[SAFE_ORDINAL({1})], ''))",
        text_extract="REGEXP_EXTRACT({0}, {1})",
        text_matches="REGEXP_CONTAINS({0}, {1})",
        to_position="CAST({0} AS INT64)",
    ),
    traits=frozenset(
        {
            "adds_columns_together",
            "keeps_snapshots",
            "names_windows",
            "python_models",
            "raises_out_of_range",
            "subtracts_in_frames",
        }
    ),
    # A query may be 1 MB, but a view only 256 K characters.
    budget=Budget(text_bytes=240_000, tree_splits=6_000, steps=60, columns=10_000),
    text_escapes=BACKSLASH_ESCAPES,
    name_escapes=(("\\", "\\\\"), ("`", "\\`"), ("\n", "\\n"), ("\r", "\\r")),
    name_quote="`",
)
