"""Apache Spark, with ANSI mode on or off."""

from insitu.sql.dialects.record import Budget, Dialect
from insitu.sql.dialects.standard import BACKSLASH_ESCAPES, templates

SPARK = Dialect(
    name="spark",
    adapters=("spark",),
    templates=templates(
        text_type="STRING",
        # Hive tables cannot hold TIMESTAMP_NTZ, so times are read and written in the session's zone.
        instant_to_timestamp="$to_timestamp",
        timestamp_to_instant="$to_timestamp",
        now_utc="TO_UTC_TIMESTAMP(CURRENT_TIMESTAMP(), CURRENT_TIMEZONE())",
        narrow="CAST({0} AS FLOAT)",
        divide_integers="({0} DIV NULLIF({1}, 0))",
        hash_text="CAST(CONV(SUBSTR($md5, 1, 8), 16, 10) AS BIGINT)",
        # One string is parsed and planned far faster than as many constants.
        element="ELEMENT_AT(CAST(SPLIT('{0}', ',') AS ARRAY<DOUBLE>), CAST({1} AS INT))",
        integer_element="ELEMENT_AT(CAST(SPLIT('{0}', ',') AS ARRAY<INT>), {1})",
        array_of="ARRAY({0})",
        item_of="ELEMENT_AT({0}, {1})",
        # Whole-stage code puts all trees in one method, too long for the JVM to compile to machine code.
        before_scoring="SET spark.sql.codegen.wholeStage = false",
        after_scoring="RESET spark.sql.codegen.wholeStage",
        before_scoring_values="SET spark.sql.codegen.wholeStage",
        may_be_boolean="TYPEOF({0}) = 'boolean'",
        filter_fence="LATERAL VIEW EXPLODE(ARRAY(0)) insitu_fence AS insitu_once",
        behind_filter_fence="IF(insitu_once = 0, {0}, NULL)",
        # Java would read 5d, 2f and hexadecimal as numbers.
        parse_number="CASE WHEN {0} NOT RLIKE '[dfx]' THEN TRY_CAST({0} AS DOUBLE) END",
        fail_if_null="COALESCE({0}, RAISE_ERROR({1}))",
        hash_row="XXHASH64({0})",
        hash_part="{0}, {0} IS NULL",  # XXHASH64 skips NULL
        delete_rows="",  # Its plain tables have no DELETE.
        current_user="CURRENT_USER()",
        each_number="SELECT {0}EXPLODE(ARRAY({1})) AS item FROM {2}",
        each_piece="SELECT EXPLODE(SPLIT({0}, {1})) AS item",
        instant=(
            "CASE TYPEOF({0}) WHEN 'timestamp' THEN UNIX_MICROS(CAST({0} AS TIMESTAMP)) "
            "WHEN 'date' THEN UNIX_DATE(CAST({0} AS DATE)) * 86400000000 "
            "ELSE UNIX_MICROS(CAST(CAST(CAST({0} AS TIMESTAMP_NTZ) AS STRING) || 'Z' AS TIMESTAMP)) END"
        ),
        midnight_instant=(
            "UNIX_MICROS(CAST(CAST(CAST({0} AS DATE) AS STRING) || ' 00:00:00 ' || {1} AS TIMESTAMP))"
        ),
        wall_clock="UNIX_MICROS(FROM_UTC_TIMESTAMP(TIMESTAMP_MICROS({0}), {1}))",
        is_date="(TYPEOF({0}) = 'date')",
        present="CURRENT_TIMESTAMP()",
        utc_timestamp="CAST({0} || 'Z' AS TIMESTAMP)",
        add_days="DATE_ADD({0}, CAST({1} AS INT))",
        add_months="ADD_MONTHS({0}, CAST({1} AS INT))",
        count_days="COALESCE(BIT_COUNT(BIT_OR(SHIFTLEFT(1L, CAST({0} & 31 AS INT)))), 0)",
        distinct_rows="SELECT DISTINCT CAST(STRUCT(*) AS STRING) AS content FROM {0}",
        text_trim="TRIM(BOTH {1} FROM {0})",
        text_trim_start="TRIM(LEADING {1} FROM {0})",
        text_trim_end="TRIM(TRAILING {1} FROM {0})",
        text_contains="INSTR({0}, {1}) > 0",
        list_matches="REGEXP_EXTRACT_ALL({0}, {1}, 0)",
        list_where="FILTER({0}, insitu_item -> {1})",
        list_map="TRANSFORM({0}, insitu_item -> {1})",
        list_ngrams=(
            "TRANSFORM(SLICE({0}, 1, GREATEST(SIZE({0}) - {1} + 1, 0)), (insitu_item, insitu_at) -> "
            "ARRAY_JOIN(SLICE({0}, insitu_at + 1, {1}), ' '))"
        ),
        list_concat="CONCAT({0}, {1})",
        list_counts=(
            "TRANSFORM(ARRAY_DISTINCT({0}), insitu_item -> insitu_item + {1}L * (SIZE({0}) - "
            "SIZE(ARRAY_REMOVE({0}, insitu_item))))"
        ),
        list_sum="AGGREGATE({0}, 0e0, (insitu_sum, insitu_item) -> insitu_sum + {1})",
        # A map's lookup reads all its keys, so each bucket is a small map of its own.
        term_position=(
            "COALESCE(CAST(TRY_ELEMENT_AT(STR_TO_MAP(SPLIT({3}, ';')[CAST(CRC32(insitu_item) % {4} AS "
            "INT)]), insitu_item) AS INT), 0)"
        ),
    ),
    traits=frozenset({"drops_before_rebuild", "names_windows", "pays_per_split", "walks_arrays"}),
    # The default driver, of 1 GB, runs out of memory at 20,000 splits.
    budget=Budget(
        text_bytes=4_000_000,
        tree_splits=6_000,
        steps=100,
        columns=2_000,
        array_values_per_split=100,
        splits_per_array_step=20,
    ),
    # Spark replaces ${name} with a setting or an environment variable, even inside a string.
    text_escapes=(*BACKSLASH_ESCAPES, ("${", "\\u0024{")),
    name_escapes=(("`", "``"),),
    name_quote="`",
)
