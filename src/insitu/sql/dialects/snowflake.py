"""Snowflake. Written from the vendor's documentation."""

from insitu.sql.dialects.record import Budget, Dialect
from insitu.sql.dialects.standard import (
    GUARDED_RANGE,
    emulated_float32,
    split_to_float32,
    templates,
)

# Without the quotes a literal is read as a fixed-point number first, and may round twice.
_DOUBLE_LITERAL = "'{0}'::DOUBLE"

_MICROS = "DATE_PART(epoch_microsecond, {})"

SNOWFLAKE = Dialect(
    name="snowflake",
    adapters=("snowflake",),
    templates=templates(
        **GUARDED_RANGE,
        **emulated_float32(_DOUBLE_LITERAL),
        timestamp_type="TIMESTAMP_NTZ(6)",
        double_literal=_DOUBLE_LITERAL,
        infinity="CAST('inf' AS DOUBLE)",
        instant_to_timestamp="CAST(CONVERT_TIMEZONE('UTC', {0}) AS $timestamp_type)",
        timestamp_to_instant="TO_TIMESTAMP_TZ(DATE_PART(epoch_microsecond, $to_timestamp), 6)",
        now_utc="CAST(SYSDATE() AS $timestamp_type)",
        # A boolean converts to a double only from inside a VARIANT.
        read_number="NULLIF(CAST(TO_VARIANT({0}) AS DOUBLE), CAST('NaN' AS DOUBLE))",
        add_narrow=(
            "REDUCE(ARRAY_CONSTRUCT({1}), {0}, (insitu_sum DOUBLE, insitu_term DOUBLE) -> "
            f"{split_to_float32('(insitu_sum + insitu_term)')})::DOUBLE"
        ),
        # A quotient of integers is rounded to six decimals, so take the remainder away first.
        divide_integers="CAST(({0} - MOD({0}, NULLIF({1}, 0))) / NULLIF({1}, 0) AS BIGINT)",
        # The error quotes the text that is no number.
        fail_if_null="CAST(COALESCE(CAST({0} AS VARCHAR), {1}) AS DOUBLE)",
        bit_and="BITAND({0}, {1})",
        hash_text="BITSHIFTRIGHT(MD5_NUMBER_UPPER64({0}), 32)",
        element="CAST(GET(ARRAY_CONSTRUCT({0}), CAST({1} - 1 AS INTEGER)) AS DOUBLE)",
        current_user="CURRENT_USER()",
        may_be_boolean="IS_BOOLEAN(TO_VARIANT({0}))",
        each_number=(
            "SELECT {0}CAST(insitu_items.value AS DOUBLE) AS item "
            "FROM {2}, LATERAL FLATTEN(INPUT => ARRAY_CONSTRUCT({1})) AS insitu_items"
        ),
        each_piece=(
            "SELECT CAST(insitu_items.value AS VARCHAR) AS item FROM (SELECT {0} AS whole) AS insitu_text, "
            "LATERAL FLATTEN(INPUT => SPLIT(insitu_text.whole, {1})) AS insitu_items"
        ),
        week_start="CAST(DATEADD(day, 1 - DAYOFWEEKISO({0}), {0}) AS DATE)",
        instant=_MICROS.format("DATEADD(microsecond, 0, {0})"),  # makes a date a timestamp
        midnight_instant=_MICROS.format("CONVERT_TIMEZONE({1}, 'UTC', CAST({0} AS TIMESTAMP_NTZ))"),
        series=(
            "(SELECT ROW_NUMBER() OVER (ORDER BY SEQ4()) - 1 AS {2} "
            "FROM TABLE(GENERATOR(ROWCOUNT => {0}))) AS {1}"
        ),
        all_except="{0}.* EXCLUDE ({1})",
        is_date="IS_DATE(TO_VARIANT({0}))",  # a date's text follows the session's DATE_OUTPUT_FORMAT
        wall_clock=_MICROS.format("CONVERT_TIMEZONE('UTC', {1}, TO_TIMESTAMP_NTZ({0}, 6))"),
        text_extract="REGEXP_SUBSTR({0}, {1}, 1, 1, 'e', 1)",
        text_contains="CONTAINS({0}, {1})",
        # REGEXP_LIKE must match the whole text.
        text_matches="REGEXP_INSTR({0}, {1}) > 0",
    ),
    traits=frozenset(
        {"keeps_snapshots", "python_models", "raises_out_of_range", "reduces_lists", "subtracts_in_frames"}
    ),
    # A statement past 1 MB runs, but is logged in part and cannot be retried.
    budget=Budget(text_bytes=950_000, tree_splits=10_000, steps=100, columns=1_000),
    text_escapes=(("\\", "\\\\"), ("'", "''")),
    folds_to_upper_case=True,
)
