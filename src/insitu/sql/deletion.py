"""Deleting some rows of a table so that a kill loses no other, also where there is no DELETE.

There, the other rows are copied, the copy is renamed once it is whole, and the table is overwritten from it.
The table keeps its grants, format and location. Whoever finds a whole copy repeats the overwrite.

In the statements, {0} is the table, {1} the whole copy, {2} the unfinished one and {3} the condition.
"""

import hashlib

from insitu.sql.dialects import Dialect

# Each prefix is followed by `table_digest`. The macros write the same names.
WHOLE_COPY, UNFINISHED_COPY = "insitu_rest_", "insitu_stage_rest_"


def table_digest(identifier: str) -> str:
    """Returns what stands for a table in the names of its copies."""
    return hashlib.md5(identifier.encode(), usedforsecurity=False).hexdigest()[:16]


def restoring_statement(dialect: Dialect) -> str:
    """Returns the statement that fills a table from its whole copy, or nothing where none is ever made."""
    return "" if dialect("delete_rows", "", "") else "INSERT OVERWRITE TABLE {0} SELECT * FROM {1}"


def deleting_statements(dialect: Dialect, *, has_subquery: bool = True) -> list[str]:
    """Returns the statements in order. `has_subquery` says whether the condition may read another table."""
    others = "SELECT * FROM {0} WHERE NOT COALESCE({3}, FALSE)"
    if has_subquery and "swaps_tables" in dialect.traits:
        clear = dialect("drop_table", "{2}")
        return [
            clear,
            "CREATE TABLE {2} AS {0}",
            f"INSERT INTO {{2}} {others}",
            "EXCHANGE TABLES {0} AND {2}",
            clear,
        ]
    if not (restore := restoring_statement(dialect)):
        return [dialect("delete_rows", "{0}", "{3}")]
    return [
        dialect("drop_table", "{2}"),
        dialect("create_table_as", "{2}", others),
        "ALTER TABLE {2} RENAME TO {1}",
        restore,
        dialect("drop_table", "{1}"),
    ]
