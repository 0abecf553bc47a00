"""PostgreSQL."""

from insitu.sql.dialects.record import Budget, Dialect
from insitu.sql.dialects.standard import GUARDED_RANGE, MATCHED_NUMBER, templates

_MICROS = "CAST(DATE_PART('epoch', {}) * 1000000 AS BIGINT)"  # EXTRACT gives a slow NUMERIC
_CHANGED_CASE = (
    'CASE WHEN OCTET_LENGTH({0}) = LENGTH({0}) THEN #({0} COLLATE "C") ELSE TRANSLATE({0}, {1}, {2}) END'
)

POSTGRES = Dialect(
    name="postgres",
    adapters=("postgres",),
    templates=templates(
        **GUARDED_RANGE,
        double_type="DOUBLE PRECISION",
        text_type="TEXT",
        double_literal="{0}::float8",  # even 1e-1 is NUMERIC
        # A NUMERIC has no bounds, and a cast that leaves a double's range is an error.
        read_decimal=(
            "CASE WHEN ABS({0}) BETWEEN 2.3e-308 AND 1.7976931348623157e308 THEN $to_double "
            "WHEN ABS({0}) < 1 THEN 0 WHEN {0} <> 'NaN' THEN CAST(SIGN({0}) AS float8) * $infinity END"
        ),
        # No cast from boolean to double exists, and every branch must type-check whatever the column is.
        read_number=(
            "NULLIF(CASE pg_typeof({0}) WHEN 'boolean'::regtype THEN {0}::int4 "
            "WHEN 'integer'::regtype THEN {0}::int4 WHEN 'real'::regtype THEN {0}::text::float4::float8 "
            "ELSE {0}::text::float8 END, 'NaN'::float8)"
        ),
        # A cast that rounds to zero is an error.
        round_float32=(
            "CASE WHEN ABS({0}) <= 7.006492321624085e-46::float8 THEN 0 "
            "WHEN ABS({0}) < 3.4028235677973366e38::float8 THEN CAST($narrow AS float8) "
            "ELSE {0} * $infinity END"
        ),
        hash_text="CAST(CAST('x' || SUBSTR($md5, 1, 8) AS BIT(32)) AS BIGINT)",
        fence="OFFSET 0",
        # The planner merges no subquery that has a WITH. Unlike OFFSET, that can run in parallel.
        step_start="WITH insitu_apart AS (SELECT 1) ",
        # Compiling thousands of branches takes many times longer than running them.
        before_scoring="SET LOCAL jit = off",
        # It expects one row from a join on computed keys, and would then pair every row with every other.
        before_matching=(
            "SELECT set_config('enable_nestloop', 'off', TRUE), set_config('enable_mergejoin', 'off', TRUE)"
        ),
        may_be_boolean="pg_typeof({0}) = 'boolean'::regtype",
        # One string is parsed and planned far faster than as many constants.
        element="(CAST('{{{0}}}' AS float8[]))[{1}]",
        read_boolean="CAST(CAST({0} AS INTEGER) AS DOUBLE PRECISION)",
        parse_number=MATCHED_NUMBER,
        hash_row="HASH_RECORD_EXTENDED(ROW({0}), 8191)",  # with the seed 0, NULL and 0 hash alike
        take_turns="SELECT pg_advisory_xact_lock(hashtext({0}))",
        before_scoring_in_session="SET jit = off",
        before_scoring_values="SELECT name, setting FROM pg_settings WHERE name = 'jit'",
        instant=f"CASE WHEN ISFINITE({{0}}) THEN {_MICROS.format('{0}')} END",
        midnight_instant=_MICROS.format("TIMEZONE({1}, CAST({0} AS TIMESTAMP))"),
        wall_clock=_MICROS.format("TIMEZONE({1}, TIMESTAMPTZ 'epoch' + {0} * INTERVAL '1 microsecond')"),
        is_date="(pg_typeof({0}) = 'date'::regtype)",
        snapshot_instant=f"CASE WHEN ISFINITE({{0}}) THEN {_MICROS.format('CAST({0} AS TIMESTAMPTZ)')} END",
        series="GENERATE_SERIES(0, {0} - 1) AS {1} ({2})",
        add_days="({0} + CAST({1} AS INTEGER))",
        add_months="CAST({0} + {1} * INTERVAL '1 month' AS DATE)",
        count_days="COALESCE(BIT_COUNT(CAST(BIT_OR(1::int8 << CAST({0} & 31 AS INTEGER)) AS BIT(64))), 0)",
        not_stored="NOT MATERIALIZED ",
        distinct_rows="SELECT DISTINCT CAST({0} AS TEXT) AS content FROM {0}",
        # LOWER and UPPER follow the database's locale, and may change ASCII letters alone.
        text_lower=_CHANGED_CASE.replace("#", "LOWER"),
        text_upper=_CHANGED_CASE.replace("#", "UPPER"),
        text_trim="BTRIM({0}, {1})",
        text_replace_pattern="REGEXP_REPLACE({0}, {1}, {2}, 'g')",
        text_extract="SUBSTRING({0} FROM {1})",
        text_matches="{0} ~ {1}",
        date_part="DATE_PART('{1}', CAST({0} AS TIMESTAMP))",
        # Its own classes of characters follow the database's locale.
        word_character="",
        list_matches="ARRAY(SELECT insitu_match[1] FROM REGEXP_MATCHES({0}, {1}, 'g') AS insitu_match)",
        list_where=(
            "ARRAY(SELECT insitu_item FROM UNNEST({0}) WITH ORDINALITY AS insitu_list (insitu_item, "
            "insitu_at) WHERE {1} ORDER BY insitu_at)"
        ),
        list_map="ARRAY(SELECT {1} FROM UNNEST({0}) AS insitu_item)",
        list_ngrams=(
            "ARRAY(SELECT ARRAY_TO_STRING({0}[insitu_at:insitu_at + {1} - 1], ' ') FROM "
            "GENERATE_SERIES(1, CARDINALITY({0}) - {1} + 1) AS insitu_at)"
        ),
        list_concat="({0} || {1})",
        list_counts=(
            "ARRAY(SELECT insitu_item + {1} * COUNT(*) FROM UNNEST({0}) AS insitu_item GROUP BY insitu_item)"
        ),
        list_sum="(SELECT COALESCE(SUM({1}), 0) FROM UNNEST({0}) AS insitu_item)",
        term_position="COALESCE(CAST(CAST({2} AS JSONB) ->> insitu_item AS INTEGER), 0)",
    ),
    traits=frozenset(
        {
            "adds_columns_together",
            "commits",
            "keeps_snapshots",
            "names_windows",
            "raises_out_of_range",
            "runs_by_row",
        }
    ),
    # A row holds 8,160 bytes, so 1,000 doubles.
    budget=Budget(
        text_bytes=100_000_000,
        tree_splits=500_000,
        steps=300,
        columns=1_000,
        inlined_selects=20_000,
        block_splits=8_000,
    ),
)
