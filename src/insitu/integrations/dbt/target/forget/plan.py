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
    """The person's rows in one table. `found_by` says how they were found, for the user.

    `direct` is the condition for those that hold the typed values. The `indirect` conditions, for digests and
    linked keys, were worked out from such rows.
    """

    table: OwnTable
    indirect: tuple[str, ...]
    direct: str | None
    rows: int
    found_by: str


@dataclass(frozen=True)
class ErasurePlan:
    """`stages` are dropped whole. `unreached` has a sentence for each limit."""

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
    deletions = (_deletion(search, own) for search in searches for own in search.tables)
    return ErasurePlan(
        columns=tuple(values),
        deletions=tuple(deletion for deletion in deletions if deletion.rows),
        stages=tuple(inventory.stages),
        searched=sum(len(search.tables) for search in searches),
        unreached=tuple(unreached(inventory, searches, values)),
    )


def _deletion(search: EntrySearch, own: OwnTable) -> Deletion:
    table, direct = search.tables[own], None
    if (indirect := hidden_conditions(search, own.kind, table)) is not None:
        found_by = _hidden_as(own, table)
    else:
        indirect, direct = list(search.linked(table)), search.direct(table)
        columns = search.subject.names_among(table.columns)
        found_by = ", ".join(
            columns.values() if columns else search.key if indirect else search.subject.values
        )
    counts = {condition: table.count(condition) for condition in filter(None, [*indirect, direct])}
    return Deletion(
        own,
        tuple(filter(counts.get, indirect)),
        direct if direct and counts[direct] else None,
        sum(counts.values()),
        found_by,
    )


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
