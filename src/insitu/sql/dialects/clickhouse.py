"""ClickHouse. An alias hides a column of the same name in its whole SELECT, so never reuse one."""

from insitu.sql.dialects.record import Budget, Dialect
from insitu.sql.dialects.standard import BACKSLASH_ESCAPES, templates

CLICKHOUSE = Dialect(
    name="clickhouse",
    adapters=("clickhouse",),
    templates=templates(
        boolean_type="Nullable(Bool)",
        date_type="Nullable(Date32)",
        double_type="Nullable(Float64)",
        integer_type="Nullable(Int64)",
        text_type="Nullable(String)",
        timestamp_type="Nullable(DateTime64(6, 'UTC'))",
        infinity="inf",
        instant_to_timestamp="$to_timestamp",
        timestamp_to_instant="$to_timestamp",
        now_utc="now64(6, 'UTC')",
        # NaN differs from itself, so NULLIF cannot find it.
        read_double="if(isNaN($to_double), NULL, $to_double)",
        round_float32="toFloat64(toFloat32({0}))",
        narrow="toFloat32({0})",
        add_narrow="toFloat32({0} + {1})",  # Float32 + Float32 is Float64
        divide="if(isNaN({0} / {1}), NULL, {0} / {1})",
        ln="if({0} >= 0, log({0}), NULL)",
        divide_integers="intDiv({0}, NULLIF({1}, 0))",
        bit_and="bitAnd({0}, {1})",
        md5="lower(hex(MD5({0})))",
        hash_text="toInt64(reinterpretAsUInt32(reverse(substring(MD5({0}), 1, 4))))",
        outer_join_nulls="SETTINGS join_use_nulls = 1",  # otherwise they hold 0 and ''
        create_table_as="CREATE TABLE {0} ENGINE = MergeTree ORDER BY tuple() AS {1}",
        # Its DELETE would only hide the rows. This writes the parts again without them, and waits for that.
        delete_rows="ALTER TABLE {0} DELETE WHERE {1} SETTINGS mutations_sync = 2",
        may_be_boolean="position(toTypeName({0}), 'Bool') > 0",
        # A CASE masks the rows for each branch, and for all that the branch reads, at ten times the cost of
        # computing every branch. `if` over plain columns and an array's element do not.
        either="if({0}, {1}, {2})",
        inner_product="arrayDotProduct(CAST([{0}] AS Array(Float64)), [{1}])",
        unless_failed="[{0}, NULL][1 + ({1} != 0)]",
        # The fourth run of a query would compile its trees, which takes longer than scoring millions of rows.
        # Merging the steps of a plan takes time by the square of their number.
        before_scoring=(
            "SET short_circuit_function_evaluation = 'disable', compile_expressions = 0, "
            "query_plan_merge_expressions = 0"
        ),
        after_scoring=(
            "SET short_circuit_function_evaluation = DEFAULT, compile_expressions = DEFAULT, "
            "query_plan_merge_expressions = DEFAULT"
        ),
        before_scoring_values=(
            "SELECT name, concat('''', value, '''') FROM system.settings "
            "WHERE name IN ('short_circuit_function_evaluation', 'compile_expressions', "
            "'query_plan_merge_expressions')"
        ),
        searched_text="ifNull({0}, '')",  # five times as fast as with a type that allows NULL
        read_boolean="toFloat64({0})",
        parse_number="toFloat64OrNull({0})",
        hash_row="reinterpretAsInt64(cityHash64({0}))",
        hash_part="isNull({0}), ifNull({0}, defaultValueOfArgumentType(assumeNotNull({0})))",
        null_as="NULL",
        current_user="currentUser()",
        each_number="SELECT {0}arrayJoin([{1}]) AS item FROM {2}",
        each_piece="SELECT arrayJoin(splitByString({1}, {0})) AS item",
        population_variance="varPopStable({0})",
        instant="toUnixTimestamp64Micro(toDateTime64({0}, 6, 'UTC'))",
        midnight_instant="toUnixTimestamp64Micro(toDateTime64({0}, 6, {1}))",
        wall_clock="({0} + timeZoneOffset(fromUnixTimestamp64Micro({0}, {1})) * 1000000)",
        is_date="(position(toTypeName({0}), 'DateTime') = 0)",
        series="(SELECT toInt64(number) AS {2} FROM numbers({0})) AS {1}",
        all_except="{0}.* EXCEPT ({1})",
        add_days="addDays({0}, {1})",
        add_months="addMonths({0}, {1})",
        sample_deviation="stddevSampStable({0})",
        quantile="quantileExactInclusive({1})({0})",
        text_lower="lowerUTF8({0})",
        text_upper="upperUTF8({0})",
        # Its own trims take bytes, not characters.
        text_trim="replaceRegexpAll({0}, '^' || {2} || '+|' || {2} || '+$', '')",
        text_trim_start="replaceRegexpOne({0}, '^' || {2} || '+', '')",
        text_trim_end="replaceRegexpOne({0}, {2} || '+$', '')",
        text_substring="substringUTF8({0}, {1}, {2})",
        text_piece="if({0} IS NULL, NULL, splitByString({2}, ifNull({0}, ''))[{1}])",
        text_replace="replaceAll({0}, {1}, {2})",
        text_replace_pattern="replaceRegexpAll({0}, {1}, {2})",
        text_extract="extract({0}, {1})",
        text_length="lengthUTF8({0})",
        text_contains="position({0}, {1}) > 0",
        text_matches="match({0}, {1})",
        to_position="toInt32({0})",
        first_date="toDate32('1970-01-01')",
        list_matches="extractAll({0}, {1})",
        list_where="arrayFilter(insitu_item -> {1}, {0})",
        list_map="arrayMap(insitu_item -> {1}, {0})",
        list_ngrams=(
            "if(length({0}) < {1}, [], arrayMap(insitu_words -> arrayStringConcat(insitu_words, ' '), "
            "arrayShingles(arrayResize({0}, greatest(length({0}), {1})), {1})))"
        ),
        list_concat="arrayConcat({0}, {1})",
        list_counts=(
            "arrayMap(insitu_item -> toInt64(insitu_item + {1} * countEqual({0}, insitu_item)), "
            "arrayDistinct({0}))"
        ),
        list_sum="arraySum(insitu_item -> assumeNotNull(toFloat64({1})), {0})",
        term_position="transform(insitu_item, [{0}], range(1, {1} + 1), 0)",
    ),
    traits=frozenset(
        {
            "carries_nan",
            "computes_all_branches",
            "names_windows",
            "packs_layers",
            "pays_per_split",
            "swaps_tables",
            "tuning_reaches_views",
            "walks_arrays",
        }
    ),
    # max_query_size is 262,144 bytes and max_ast_elements 50,000. A query cannot raise either.
    # An array of numbers is one element.
    budget=Budget(
        text_bytes=240_000,
        tree_splits=4_000,
        steps=80,
        columns=2_000,
        array_values_per_split=100,
        block_splits=2_000,
    ),
    text_escapes=BACKSLASH_ESCAPES,
    name_escapes=(("\\", "\\\\"), ('"', '\\"')),
)
