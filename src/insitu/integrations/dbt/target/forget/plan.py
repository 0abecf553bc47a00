"""What forgetting a person will delete, worked out before anything is."""

from collections.abc import Mapping
from dataclasses import dataclass

from insitu.errors import InsituError
from insitu.integrations.dbt.target.forget.digests import hidden_conditions
from insitu.integrations.dbt.target.forget.entry import EntrySearch
from insitu.integrations.dbt.target.forget.subject import SearchedTable
from insitu.integrations.dbt.target.forget.unreached import unreached
from insitu.integrations.dbt.target.inventory import Inventory, OwnTable
from insitu.section import suggestion


@dataclass(frozen=True)
class Deletion:
    """The rows of one table that meet any of the conditions. `found_by` says how, for the user."""

    table: OwnTable
    conditions: tuple[str, ...]
    rows: int
    found_by: str


@dataclass(frozen=True)
class ErasurePlan:
    """`deletions` are in the order in which to run them. `unreached` has a sentence for each limit."""

    columns: tuple[str, ...]
    deletions: tuple[Deletion, ...]
    stages: tuple[OwnTable, ...]
    searched: int
    unreached: tuple[str, ...]


def plan_erasure(inventory: Inventory, values: Mapping[str, str]) -> ErasurePlan:
    """Returns the plan for the person whose rows have all of these values. It only reads."""
    names = dict.fromkeys(table.entry for table in inventory.tables)
    searches = [EntrySearch(inventory, name, values) for name in names]
    _require_columns(inventory, searches, values)
    hidden, linked, direct = list[Deletion](), list[Deletion](), list[Deletion]()
    for search in searches:
        for own, table in search.tables.items():
            if (conditions := hidden_conditions(search, own.kind, table)) is not None:
                hidden += _deletion(own, table, conditions, _hidden_as(own, table))
            elif search.direct(table):
                columns = search.subject.names_among(table.columns)
                found_by = ", ".join(columns.values() if columns else values)
                direct += _deletion(own, table, search.conditions(table), found_by)
            else:
                linked += _deletion(own, table, search.conditions(table), ", ".join(search.key))
    # The rows that lead to others go last, so that a killed run leaves the next one able to find the rest.
    direct.sort(key=lambda deletion: (len(deletion.conditions) == 1, deletion.table.kind == "history"))
    return ErasurePlan(
        columns=tuple(values),
        deletions=(*hidden, *linked, *direct),
        stages=tuple(inventory.stages),
        searched=sum(len(search.tables) for search in searches),
        unreached=tuple(unreached(inventory, searches, values)),
    )


def _deletion(own: OwnTable, table: SearchedTable, conditions: list[str], found_by: str) -> list[Deletion]:
    counts = {condition: count for condition in conditions if (count := table.count(condition))}
    return [Deletion(own, tuple(counts), sum(counts.values()), found_by)] if counts else []


def _hidden_as(own: OwnTable, table: SearchedTable) -> str:
    if own.kind == "computed" or table.has("_filed_entity"):
        return "a cache, which builds fill again"
    return "the stored key" if table.has("_stored_key_1") else "a digest of the key"


def _require_columns(inventory: Inventory, searches: list[EntrySearch], values: Mapping[str, str]) -> None:
    """A mistyped column or target must not pass for a person who is not there."""
    target = inventory.warehouse.target
    if not searches:
        raise InsituError(f"insitu has no tables in the target '{target}'. Check --target, or pass --schema.")
    if any(search.has_the_columns for search in searches):
        return
    known = {name.lower(): name for search in searches for table in search.sources for name in table.columns}
    keys = [name for search in searches for name in search.key]
    for typed in values:
        if typed.lower() not in known:
            raise InsituError(
                f"No table that insitu made in the target '{target}' has a column '{typed}'. "
                + suggestion(typed, keys or known.values())
            )
    raise InsituError(
        f"No table has all of {', '.join(values)}. Rows must match every pair, so run it for one at a time."
    )
