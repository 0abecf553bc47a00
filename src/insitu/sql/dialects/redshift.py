"""Amazon Redshift. Written from the vendor's documentation."""

from insitu.sql.dialects.record import Budget, Dialect
from insitu.sql.dialects.standard import GUARDED_RANGE, MATCHED_NUMBER, templates

_EACH = (
    "SELECT {kept}CAST(insitu_item AS {type}) AS item "
    "FROM (SELECT {kept}{array} AS items{source}) AS insitu_row, insitu_row.items AS insitu_item"
)
_MICROS = "DATEDIFF(microsecond, TIMESTAMP '1970-01-01', {})"

REDSHIFT = Dialect(
    name="redshift",
    adapters=("redshift",),
    templates=templates(
        **GUARDED_RANGE,
        double_type="DOUBLE PRECISION",
        text_type="VARCHAR(MAX)",  # a plain VARCHAR cuts at 256 bytes
        double_literal="'{0}'::float8",  # without the quotes it is a DECIMAL of 38 digits first
        now_utc="CAST(CONVERT_TIMEZONE(CURRENT_SETTING('timezone'), 'UTC', SYSDATE) AS TIMESTAMP)",
        # No cast from boolean to double exists, and every branch must type-check whatever the column is.
        read_number=(
            "CASE WHEN IS_BOOLEAN(CAST({0} AS SUPER)) THEN CAST({0} AS INTEGER) "
            "ELSE NULLIF(CAST(CAST({0} AS SUPER) AS $double_type), 'NaN'::float8) END"
        ),
        # A cast to a value below the smallest normal float32 is an error.
        narrow="CAST(CASE WHEN ABS({0}) < '1.1754943508222875e-38'::float8 THEN 0 ELSE {0} END AS REAL)",
        tanh="CASE WHEN ABS({0}) > 20 THEN SIGN({0}) ELSE 1 - 2 / (EXP(2 * {0}) + 1) END",
        hash_text="STRTOL(SUBSTRING($md5, 1, 8), 16)",
        element=(
            "CAST(JSON_EXTRACT_ARRAY_ELEMENT_TEXT(JSON_SERIALIZE("
            "SUBARRAY(ARRAY({0}), CAST({1} AS INTEGER) - 1, 1)), 0) AS $double_type)"
        ),
        read_boolean="CAST(CAST({0} AS INTEGER) AS DOUBLE PRECISION)",
        parse_number=MATCHED_NUMBER,
        hash_row="FNV_HASH({0})",
        hash_part="CASE WHEN {0} IS NULL THEN '' ELSE CAST(FNV_HASH({0}) AS VARCHAR) END",
        hash_separator=" || ',' || ",
        each_number=_EACH.format(kept="{0}", type="$double_type", array="ARRAY({1})", source=" FROM {2}"),
        each_piece=_EACH.format(kept="", type="$text_type", array="SPLIT_TO_ARRAY({0}, {1})", source=""),
        # GENERATE_SERIES runs on the leader node alone, so it cannot be joined with a table.
        series=(
            "(SELECT CAST(insitu_at AS BIGINT) AS {2} "
            "FROM (SELECT SPLIT_TO_ARRAY(REPEAT('0,', {0} - 1) || '0', ',') AS items) AS insitu_row, "
            "insitu_row.items AS insitu_item AT insitu_at) AS {1}"
        ),
        instant=_MICROS.format("CAST({0} AS TIMESTAMP)"),
        midnight_instant=_MICROS.format("CONVERT_TIMEZONE({1}, 'UTC', CAST({0} AS TIMESTAMP))"),
        # DATEADD takes a 32-bit integer, so the minutes and the rest are added apart.
        wall_clock=_MICROS.format(
            "CONVERT_TIMEZONE('UTC', {1}, DATEADD(microsecond, CAST({0} % 60000000 AS INTEGER), "
            "DATEADD(minute, CAST({0} / 60000000 AS INTEGER), TIMESTAMP '1970-01-01')))"
        ),
        # Its comparisons ignore trailing spaces.
        exact_text="({0} || '|')",
        text_trim="BTRIM({0}, {1})",
        text_substring="SUBSTRING({0}, {1}, {2})",
        text_extract="REGEXP_SUBSTR({0}, {1}, 1, 1, 'ep')",
        text_replace_pattern="REGEXP_REPLACE({0}, {1}, {2}, 1, 'p')",
        text_matches="REGEXP_INSTR({0}, {1}, 1, 1, 0, 'p') > 0",
    ),
    traits=frozenset({"commits", "keeps_snapshots", "raises_out_of_range", "subtracts_in_frames"}),
    # A statement may be 16 MB and a table 1,600 columns. Each statement is compiled to machine code.
    budget=Budget(text_bytes=4_000_000, tree_splits=10_000, steps=100, columns=1_600),
    text_escapes=(("\\", "\\\\"), ("'", "''")),
)
