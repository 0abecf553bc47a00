"""DuckDB."""

from insitu.sql.dialects.record import Budget, Dialect
from insitu.sql.dialects.standard import templates

DUCKDB = Dialect(
    name="duckdb",
    adapters=("duckdb",),
    templates=templates(
        divide_integers="({0} // NULLIF({1}, 0))",
        # A product or a sum of integers is checked for overflow, and takes four times as long.
        bit_if="(-CAST({0} AS INTEGER) & {1})",
        bit_separator=" | ",
        may_be_boolean="TYPEOF({0}) = 'BOOLEAN'",
        # One string is parsed and planned far faster than as many constants.
        element="CAST('[{0}]' AS DOUBLE[])[{1}]",
        integer_element="CAST('[{0}]' AS INTEGER[])[{1}]",
        inner_product="LIST_INNER_PRODUCT([{0}], CAST('[{1}]' AS DOUBLE[]))",
        above_filters="UNNEST([{0}])",
        fail_if_null="COALESCE({0}, ERROR({1}))",
        hash_row="CAST(HASH({0}) >> 1 AS BIGINT)",
        # HASH takes 8 bytes at a time. Texts that differ only in the last of each have just 256 hashes.
        hashable_text=(
            "CASE WHEN TYPEOF({0}) = 'VARCHAR' AND STRLEN($to_text) > 8 "
            "THEN CAST_TO_TYPE(MD5($to_text), {0}) ELSE {0} END"
        ),
        # dbt 2 calls a timestamp `datetime` with or without a zone, and a 4-byte float `double`.
        describe="DESCRIBE SELECT * FROM {0}",
        is_date="(TYPEOF({0}) = 'DATE')",
        snapshot_instant="EPOCH_US(CAST({0} AS TIMESTAMPTZ))",
        all_except="{0}.* EXCLUDE ({1})",
        add_days="({0} + CAST({1} AS INTEGER))",
        add_months="CAST({0} + TO_MONTHS(CAST({1} AS INTEGER)) AS DATE)",
        count_days="COALESCE(BIT_COUNT(BIT_OR(CAST(1 AS BIGINT) << ({0} & 31))), 0)",
        not_stored="NOT MATERIALIZED ",
        whole="{1}({0})",
        # A TRIM of given characters takes six times as long as a pattern. Most text has nothing to trim.
        text_trim=(
            "CASE WHEN NOT (CONTAINS({1}, {0}[1]) OR CONTAINS({1}, {0}[-1])) THEN {0} "
            "ELSE REGEXP_REPLACE({0}, '^' || {2} || '+|' || {2} || '+$', '', 'g') END"
        ),
        text_trim_start="REGEXP_REPLACE({0}, '^' || {2} || '+', '')",
        text_trim_end="REGEXP_REPLACE({0}, {2} || '+$', '')",
        text_replace_pattern="REGEXP_REPLACE({0}, {1}, {2}, 'g')",
        text_contains="CONTAINS({0}, {1})",
        text_matches="REGEXP_MATCHES({0}, {1})",
        list_matches="REGEXP_EXTRACT_ALL({0}, {1})",
        list_where="LIST_FILTER({0}, lambda insitu_item: {1})",
        list_map="LIST_TRANSFORM({0}, lambda insitu_item: {1})",
        list_ngrams=(
            "LIST_TRANSFORM(RANGE(1, LEN({0}) - {1} + 2), lambda insitu_at: "
            "ARRAY_TO_STRING({0}[insitu_at:insitu_at + {1} - 1], ' '))"
        ),
        list_concat="LIST_CONCAT({0}, {1})",
        list_counts=(
            "LIST_TRANSFORM(MAP_ENTRIES(LIST_HISTOGRAM({0})), lambda insitu_entry: insitu_entry.key + {1}"
            " * CAST(insitu_entry.value AS BIGINT))"
        ),
        list_sum="COALESCE(LIST_SUM(LIST_TRANSFORM({0}, lambda insitu_item: {1})), 0)",
        # A map's lookup reads all its keys, and a cast to an ENUM is very slow for a word that it lacks.
        term_position=(
            "CAST('0' || SPLIT_PART(SPLIT_PART(',' || STRING_SPLIT({5}, ';')"
            "[CAST('0x' || SUBSTR(MD5(insitu_item), 1, 8) AS BIGINT) % {4} + 1], "
            "',' || insitu_item || ':', 2), ',', 1) AS BIGINT)"
        ),
    ),
    traits=frozenset(
        {
            "carries_nan",
            "clusters_rows",
            "commits",
            "joins_cheaply",
            "keeps_snapshots",
            "names_windows",
            "packs_layers",
            "pays_per_branch",
            "python_models",
            "sums_following_rows",
            "walks_arrays",
        }
    ),
    budget=Budget(
        text_bytes=200_000_000,
        tree_splits=2_000_000,
        steps=300,
        columns=10_000,
        inlined_selects=20_000,
        counted_columns=25,
    ),
)
