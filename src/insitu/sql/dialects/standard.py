"""An SQL template for every operation that engines write differently, in its most common form.

A record overrides what its engine does otherwise. Arguments are `{0}`, `{1}`...; each must be a name, a
call or in parentheses, and may be written more than once. `$name` stands for another template of the same
record. NULL in gives NULL out. Only `divide` can raise an error for a value: like a plain `*`, where the
result is out of a double's range, on Postgres and Redshift.
"""

from string import Template

TEMPLATES = {
    # --- Types. All of them hold NULL.
    "boolean_type": "BOOLEAN",
    "date_type": "DATE",
    "double_type": "DOUBLE",
    "integer_type": "BIGINT",
    "text_type": "VARCHAR",
    "timestamp_type": "TIMESTAMP",  # microseconds, no time zone
    # --- Constants and conversions
    "double_literal": "{0}",
    "infinity": "CAST('Infinity' AS $double_type)",
    "now_utc": "CAST(CURRENT_TIMESTAMP AT TIME ZONE 'UTC' AS $timestamp_type)",
    "to_boolean": "CAST({0} AS $boolean_type)",
    "to_date": "CAST({0} AS $date_type)",
    "to_double": "CAST({0} AS $double_type)",
    "to_integer": "CAST({0} AS $integer_type)",  # of a whole number
    "to_text": "CAST({0} AS $text_type)",  # not of a boolean, on Redshift
    "to_timestamp": "CAST({0} AS $timestamp_type)",
    # A timestamp that has a zone as one in UTC that has none, and back, whatever the session's zone is
    "instant_to_timestamp": "CAST({0} AT TIME ZONE 'UTC' AS $timestamp_type)",
    "timestamp_to_instant": "($to_timestamp AT TIME ZONE 'UTC')",
    "read_double": "NULLIF($to_double, CAST('NaN' AS $double_type))",  # any number; NaN is NULL
    "read_decimal": "$read_double",  # the same, for a type that may hold more than a double can
    "read_number": "$read_double",  # the same, and booleans too, which is slower on some engines
    # --- float32
    "round_float32": (  # double to double; past the float32 range, infinity
        "CASE WHEN ABS({0}) < 3.4028235677973366e38 THEN CAST($narrow AS $double_type) "
        "ELSE {0} * $infinity END"
    ),
    "narrow": "CAST({0} AS REAL)",  # an operand of add_narrow: within range, and 0 if it rounds to that
    "add_narrow": "{0} + {1}",  # writes {0} once: it is the sum so far
    # --- Arithmetic on doubles, as NumPy does it, with NULL for NaN
    "divide": (
        "NULLIF(CASE WHEN {1} = 0 THEN {0} * $infinity ELSE {0} / {1} END, CAST('NaN' AS $double_type))"
    ),
    # FLOOR or CEIL ({1}) as a double. Spark's return a BIGINT, which large doubles do not fit.
    "whole": "CASE WHEN ABS({0}) < 1e16 THEN CAST({1}({0}) AS $double_type) ELSE {0} END",
    "exp": "EXP({0})",
    "ln": "CASE WHEN {0} > 0 THEN LN({0}) WHEN {0} = 0 THEN -$infinity END",
    "power": "POWER({0}, {1})",  # the base is not negative, or the exponent is whole
    "tanh": "TANH({0})",
    # --- Integers and text
    "divide_integers": "({0} / NULLIF({1}, 0))",  # towards zero; NULL for a zero divisor
    "bit_and": "({0} & {1})",  # of integers that are not negative
    "bit_if": "$to_position * {1}",  # the power of two {1} where the condition {0} holds, or 0
    "bit_separator": " + ",  # between different `bit_if`s, to make one integer of them
    "concat": "({0} || {1})",
    "md5": "MD5({0})",  # of the UTF-8 bytes, as 32 lower-case hex digits
    "hash_text": "CAST('0x' || SUBSTR($md5, 1, 8) AS $integer_type)",  # the MD5's first 32 bits, unsigned
    # Text for a comparison in which trailing spaces count. Both sides are written so.
    "exact_text": "{0}",
    # --- The operations of `ir.text_operations`. Each takes its arguments, numbers as `to_position`, then
    # its settings. A trim also gets a pattern for one of its characters, and a change of case gets the
    # letters that it changes and what those become.
    "text_lower": "LOWER({0})",
    "text_upper": "UPPER({0})",
    "text_trim": "TRIM({0}, {1})",
    "text_trim_start": "LTRIM({0}, {1})",
    "text_trim_end": "RTRIM({0}, {1})",
    "text_substring": "SUBSTR({0}, {1}, {2})",
    "text_piece": "SPLIT_PART({0}, {2}, {1})",
    "text_replace": "REPLACE({0}, {1}, {2})",
    "text_replace_pattern": "REGEXP_REPLACE({0}, {1}, {2})",
    "text_extract": "REGEXP_EXTRACT({0}, {1}, 1)",
    "text_length": "LENGTH({0})",
    "text_contains": "STRPOS({0}, {1}) > 0",
    "text_matches": "REGEXP_LIKE({0}, {1})",
    "to_position": "CAST({0} AS INTEGER)",
    # The YEAR, MONTH or DAY ({1}) of a date from 1900 to 2299
    "date_part": "EXTRACT({1} FROM {0})",
    "first_date": "DATE '1970-01-01'",
    # --- Lists within a row, for text vectorizers. An engine that lacks these templates has no SQL for those.
    # An expression calls an item `insitu_item`.
    "word_character": r"[\p{{L}}\p{{N}}_]",  # a pattern, or nothing where the characters must be listed
    "list_matches": "",  # every match in the text {0} of the pattern {1}, in order
    "list_where": "",  # the items of {0} for which {1} holds, in order
    "list_map": "",  # {1} for each item of {0}
    "list_ngrams": "",  # each {1} neighbouring texts of the column {0}, with spaces between
    "list_concat": "",
    "list_counts": "",  # each different integer of the column {0}, plus {1} times how often it is there
    "list_sum": "",  # the sum of the double {1} for each item of {0}, or 0
    # The position from 1 of `insitu_item` in a vocabulary, or 0. That is given as a list of texts {0} of
    # length
    # {1}, as a JSON object {2}, and as the text {3} of {4} buckets by CRC-32, such as 'a:1,b:2;c:3'.
    # The text {5} has as many buckets, by the first 32 bits of the MD5.
    "term_position": "",
    # --- Scoring
    "element": "[{0}][{1}]",  # {0} lists `literal`s with commas between; {1} counts from 1 and is never NULL
    # With `walks_arrays`: the same for whole numbers, an array of the doubles {0}, and its item {1}
    "integer_element": "[{0}][{1}]",
    "array_of": "[{0}]",
    "item_of": "{0}[{1}]",
    "either": "CASE WHEN {0} THEN {1} ELSE {2} END",
    "unless_failed": "CASE WHEN {1} = 0 THEN {0} END",  # the column {0}, or NULL where {1} is not 0
    "fail_if_null": "",  # for `runtime: native`: the number {0}, or an error with the text {1} if it is NULL
    "inner_product": "",  # with `packs_layers`: of the columns {0} and the `literal`s {1}, none of them NULL
    "searched_text": "{0}",  # the text in CASE {0} WHEN 'a'..., where no WHEN looks for ''
    "isolated": "{0}",  # a large expression that the engine should compile apart; writes {0} once
    "fence": "",  # ends a SELECT whose columns must be computed once, not copied into each use
    "step_start": "",  # goes before such a SELECT instead, where a later one has the `fence`; allows workers
    "from_fence": "",  # follows the table in FROM: keeps its columns' expressions out of this SELECT's
    "before_scoring": "",  # a statement to run first, in the same transaction, or nothing
    "after_scoring": "",  # undoes it, where the end of the transaction does not
    # The same for a connection on which every statement may be a transaction of its own
    "before_scoring_in_session": "$before_scoring",
    "before_scoring_values": "",  # a query for each setting that it changes: its name, and its value as SQL
    # --- Statements
    "outer_join_nulls": "",  # ends a SELECT with an outer join, so that unmatched rows hold NULL
    "create_table_as": "CREATE TABLE {0} AS {1}",
    "drop_table": "DROP TABLE IF EXISTS {0}",
    # Deletes the rows of the table {0} for which {1} holds, or nothing where `sql.deletion` overwrites it.
    "delete_rows": "DELETE FROM {0} WHERE {1}",
    # --- Reading and filtering a model's columns
    # False where a column is known not to be of type boolean.
    "may_be_boolean": "TRUE",
    # Spark and Trino would copy every tree or check into a WHERE on a result, and choke on compiling it.
    # No filter moves below a generator whose column it reads; filters on kept columns still do.
    "filter_fence": "",
    "behind_filter_fence": "{0}",
    # A whole column of a SELECT, which no filter moves below. DuckDB needs it only for thousands of checks.
    "above_filters": "{0}",
    # A boolean, or a whole number that stands for one. Postgres casts a boolean to INTEGER alone.
    "read_boolean": "CAST(CAST({0} AS INTEGER) AS DOUBLE)",
    # --- Guards, incremental scoring and history
    # Trimmed, lower-case text as a double, or NULL when it is no number.
    "parse_number": "TRY_CAST({0} AS $double_type)",
    # A signed 64-bit hash of `hash_part`s with `hash_separator` between them. It need not be stable across
    # engines or their releases. A part tells NULL from every value.
    "hash_row": "HASH({0})",
    "hash_part": "{0}",
    "hash_separator": ", ",
    # What stands for a value in its part, where that may be text which the engine hashes badly.
    "hashable_text": "{0}",
    # NULL for a column of the type {0}, which on ClickHouse may not allow a cast from NULL.
    "null_as": "CAST(NULL AS {0})",
    # A row for each column of the table {0}, with its type second, where dbt 2 loses part of the type.
    "describe": "",
    "add_column": "ALTER TABLE {0} ADD COLUMN {1} {2}",
    # dbt's incremental strategy that only adds rows. A merge with no key does that.
    "append_strategy": "append",
    # --- The registry
    # Makes writers that name the same text wait for each other until their transactions end, or nothing.
    # LOCK TABLE would need the right to update or delete, which a role that only appends lacks.
    "take_turns": "",
    "current_user": "CURRENT_USER",
    # --- Monitoring
    # A statement after which the transaction's joins take linear time, whatever the planner expects
    "before_matching": "",
    # For each row of the CTE {2}, one row per double in the list {1}: the columns {0}, each with its
    # comma, and `item`
    "each_number": "SELECT {0}UNNEST(ARRAY[{1}]) AS item FROM {2}",
    # Stands for a comma in that list, at least once in 250 items. Trino's ARRAY takes 254.
    "list_break": ",",
    # One row, with the column `item`, per piece of the text {0} between the separators {1}, which hold no
    # character that is special in a regular expression
    "each_piece": "SELECT UNNEST(STRING_TO_ARRAY({0}, {1})) AS item",
    # The first day of the month, quarter or year ({1}, a bare word) of the date {0}
    "period_start": "CAST(DATE_TRUNC('{1}', {0}) AS $date_type)",
    # The Monday on or before a date. Snowflake's DATE_TRUNC follows a session setting.
    "week_start": "CAST(DATE_TRUNC('week', {0}) AS $date_type)",
    # An aggregate that keeps its digits when the mean is far from zero
    "population_variance": "VAR_POP({0})",
    # --- Features. An instant is a count of microseconds since 1970 began in UTC.
    # The instant of a date or timestamp. One without a zone is in UTC, whatever the session's zone is,
    # except that Redshift reads a timestamp that has a zone through the session's, which is UTC by default.
    "instant": "EPOCH_US({0})",
    # The instant at which the date {0} begins in the zone {1}
    "midnight_instant": "EPOCH_US(TIMEZONE({1}, CAST({0} AS TIMESTAMP)))",
    # What clocks in the zone {1} show at the instant {0}, as microseconds since they showed 1970
    "wall_clock": "EPOCH_US(TIMEZONE({1}, MAKE_TIMESTAMPTZ({0})))",
    # Whether a column holds dates rather than timestamps
    "is_date": "(LENGTH($to_text) = 10)",
    # Timestamps that `instant` reads correctly: the present, and UTC text. Spark's are instants already.
    "present": "$now_utc",
    "utc_timestamp": "$to_timestamp",
    # The instant of a timestamp that dbt's snapshot_get_time() gave. Some adapters write the session's time.
    "snapshot_instant": "$instant",
    # A table {1} for FROM, whose column {2} counts from 0 to below the constant {0}, which is at most 10,000
    "series": "RANGE({0}) AS {1} ({2})",
    # Every column of the table {0} but {1}, or nothing where the columns must be listed
    "all_except": "",
    # A date, a whole number of days or months later
    "add_days": "CAST(DATEADD(day, {1}, {0}) AS DATE)",
    "add_months": "CAST(DATEADD(month, {1}, {0}) AS DATE)",
    # An integer below 2^53 over a positive constant, rounded down
    "floor_divide": "CAST(FLOOR($to_double / {1}) AS $integer_type)",
    # How many different integers there are, among ones less than 32 apart. Bits are faster than DISTINCT.
    "count_days": "COUNT(DISTINCT {0})",
    # Aggregates of doubles. The standard deviation of one value is NULL or NaN.
    "sample_deviation": "STDDEV_SAMP({0})",
    # Exact and interpolated, as NumPy's default is; {0} is never NULL
    "quantile": "PERCENTILE_CONT({1}) WITHIN GROUP (ORDER BY {0})",
    # After a CTE's AS, on engines that would otherwise store all of a CTE that is read twice
    "not_stored": "",
    # One row for each different row of the CTE {0}, though it may hold JSON or maps, which DISTINCT refuses
    "distinct_rows": "SELECT DISTINCT * FROM {0}",
}

TRAITS = {
    "adds_columns_together": "One ALTER may add several columns. BigQuery allows five in 10 seconds.",
    "raises_out_of_range": "Arithmetic whose result no double can hold is an error.",
    "swaps_tables": "A deletion cannot read another table, but two tables can swap names in one step.",
    "names_windows": "A SELECT may have a WINDOW clause.",
    "tuning_reaches_views": "`before_scoring` can make a user's view fail, so it is run over tables only.",
    # Plain Spark and most Trino catalogs cannot update rows. dbt-clickhouse's snapshots rewrite the table
    # with today's columns alone, and so blank those of earlier model versions.
    "keeps_snapshots": "dbt snapshots work, and keep every column that they ever had.",
    "drops_before_rebuild": "dbt drops a table before it rebuilds it, so its query cannot read the old rows.",
    "python_models": "The engine's dbt adapter runs Python models. dbt-spark does so on Databricks alone.",
    "commits": "The dbt adapter opens a transaction for a materialization, which must commit it.",
    "pays_per_branch": "Each WHEN that rows reach costs far more than arithmetic, and overflow is no error.",
    "carries_nan": "Scoring raises no error for NaN, and any number can be cast straight to a double.",
    "subtracts_in_frames": "A sliding sum subtracts each row that leaves, or is not known to add afresh.",
    "sums_following_rows": "A window frame may end at UNBOUNDED FOLLOWING at no extra cost.",
    "reduces_lists": "The {1} of `add_narrow` may list many terms, so that a long sum is not nested.",
    "walks_arrays": "A large constant array costs little to plan, and is not copied for each row.",
    "pays_per_split": "Every split costs to compile or to run, even one that no row reaches.",
    "joins_cheaply": "A statement may hold hundreds of joins, and a CTE that many read is computed once.",
    "packs_layers": "An inner product of lists is faster than its terms written out.",
    "computes_all_branches": "Every row computes every branch, so narrow branches are faster.",
    "runs_by_row": "Each row passes all of a statement's trees, so they should fit the CPU's cache.",
    "clusters_rows": "Trees run faster when rows that take the same path are next to each other.",
}

# For engines that raise an error where the result is out of range. Results below the smallest normal double
# become zero, so that a later product or quotient does not underflow either.
GUARDED_RANGE = {
    "exp": "CASE WHEN {0} > 709.782712893384 THEN $infinity WHEN {0} < -708.4 THEN 0 ELSE EXP({0}) END",
    "power": (
        "CASE WHEN {0} = 0 AND {1} < 0 THEN $infinity "
        "WHEN {0} = 0 OR {1} = 0 OR ABS({0}) = 1 THEN POWER({0}, {1}) "
        "WHEN {1} * LN(ABS({0})) > 709.782712893 THEN POWER(SIGN({0}), {1}) * $infinity "
        "WHEN {1} * LN(ABS({0})) < -708.4 THEN 0 ELSE POWER({0}, {1}) END"
    ),
}

BACKSLASH_ESCAPES = (("\\", "\\\\"), ("'", "\\'"), ("\n", "\\n"), ("\r", "\\r"))


def templates(**overrides: str) -> dict[str, str]:
    """The standard templates with an engine's own in their place, and every `$name` written out."""
    merged = TEMPLATES | overrides

    def written_out(text: str) -> str:
        template = Template(text)
        used = merged.keys() & template.get_identifiers()
        return template.safe_substitute({name: written_out(merged[name]) for name in used})

    return {name: written_out(text) for name, text in merged.items()}


def split_to_float32(value: str) -> str:
    """Round a double to 24 bits, ties to even, without a 4-byte type (Veltkamp's split, by 2^29 + 1)."""
    return f"({value} * 536870913 - ({value} * 536870913 - {value}))"


def emulated_float32(double_literal: str) -> dict[str, str]:
    """The rounding templates of an engine whose only float type is the double."""
    smallest_normal, overflow = map(
        double_literal.format, ("1.1754943508222875e-38", "3.4028235677973366e38")
    )
    # Doubles near 1.5 * 2^-97 are as far apart as subnormal float32 values are.
    shift = double_literal.format("9.466330862652142e-30")
    return {
        "narrow": "$round_float32",
        "round_float32": (
            f"CASE WHEN ABS({{0}}) < {smallest_normal} THEN {{0}} + {shift} - {shift} "
            f"WHEN ABS({{0}}) < {overflow} THEN {split_to_float32('{0}')} ELSE {{0}} * $infinity END"
        ),
    }


# At most two exponent digits, because a cast that overflows is an error on these engines.
MATCHED_NUMBER = (
    "CASE WHEN LENGTH({0}) < 200 AND {0} ~ '^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][-+]?[0-9][0-9]?)?$' "
    "THEN $to_double END"
)


def interpolated(element: str) -> str:
    """A quantile of sorted values, where `element` reads the one at a position from 0."""
    position = "({1} * (COUNT({0}) - 1))"
    below, above = (element.replace("#", f"{rounding}{position}") for rounding in ("FLOOR", "CEIL"))
    return f"({below} + ({above} - {below}) * ({position} - FLOOR{position}))"
