"""Starts fakesnow with the few things added that insitu and dbt use and it lacks. It runs in fakesnow's own
environment, with the arguments of the `fakesnow` program.
"""

import re
import runpy
import sys
from pathlib import Path

from fakesnow import cli, macros
from fakesnow.cursor import FakeSnowflakeCursor
from snowflake.connector.errors import ProgrammingError
from sqlglot import exp

UDFS = runpy.run_path(str(Path(__file__).with_name("snowflake_udfs.py")))
# By the names that they have once translated to DuckDB's SQL.
FUNCTIONS = {
    "m_d5_number_upper64(x)": "('0x' || md5(x)[:16])::UBIGINT",
    "signed(x)": "(x >> 1)::BIGINT",
    "is_boolean(x)": "json_type(x) = 'BOOLEAN'",
    "is_date(x)": "length(x ->> '$') = 10",
}
REWRITES = {
    # dbt names its temporary tables in full, which DuckDB refuses.
    r"(?i)\b(create\s+or\s+replace)\s+(scoped\s+)?temporary\b": r"\1",
    # A function that Python gives to DuckDB is in no schema.
    r'("?\w+"?\.){2}(?=SNOWPARK_TEMP_FUNCTION)': "",
    # Snowpark reads the columns of a VALUES by their positions.
    r'\$(\d+)(?= AS ")': r"COLUMN\1",
}


def with_functions(catalog, original=macros.creation_sql):
    added = (f"CREATE OR REPLACE MACRO {catalog}.{name} AS {body};" for name, body in FUNCTIONS.items())
    return original(catalog) + "".join(added)


def with_signed_hashes(cursor, *arguments, original=FakeSnowflakeCursor._transform):
    """Snowflake's HASH fits a BIGINT, and DuckDB's is unsigned."""
    statement = original(cursor, *arguments)
    for call in [call for call in statement.find_all(exp.Anonymous) if call.name.upper() == "HASH"]:
        call.replace(exp.func("signed", call.copy()))
    return statement


def of_the_source(columns):
    return re.sub(r'"[^"]+"', r"DBT_INTERNAL_SOURCE.\g<0>", columns)


def execute(cursor, command, *arguments, original=FakeSnowflakeCursor.execute, **named):
    if "when not matched" in command:
        # fakesnow takes several statements for a MERGE, which DuckDB refuses in one transaction.
        original(cursor, "COMMIT")
        # The inserted values can only be the source's, yet fakesnow finds their names ambiguous.
        command = re.sub(r"(?<=values \().*", lambda found: of_the_source(found[0]), command)
    for pattern, replacement in REWRITES.items():
        command = re.sub(pattern, replacement, command)
    try:
        if statement := UDFS["CREATE_FUNCTION"].search(command):
            UDFS["create_function"](cursor._duck_conn, statement)
            command = "SELECT 'created'"
        return original(cursor, command, *arguments, **named)
    except ProgrammingError:
        raise
    except Exception as error:  # It would be HTTP 500, which the connector retries without end.
        raise ProgrammingError(msg=f"{type(error).__name__}: {error}", errno=1, sqlstate="XX000") from None


if __name__ == "__main__":
    macros.creation_sql, FakeSnowflakeCursor.execute = with_functions, execute
    FakeSnowflakeCursor._transform = with_signed_hashes
    sys.exit(cli.main())
