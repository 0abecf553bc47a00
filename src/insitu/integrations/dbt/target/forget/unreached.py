"""Says where a forgotten person may still be, which only the user can see to."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from insitu.errors import InsituError
from insitu.integrations.dbt.target.forget.entry import EntrySearch
from insitu.integrations.dbt.target.forget.subject import SearchedTable, Subject
from insitu.integrations.dbt.target.inventory import Inventory, shown
from insitu.integrations.dbt.target.manifest import ManifestNode
from insitu.phrases import counted

_FREE_TEXT = {"versions": "note", "events": "reason"}


def unreached(
    inventory: Inventory, searches: Sequence[EntrySearch], values: Mapping[str, str]
) -> Iterator[str]:
    """Yields a sentence for each kind of place, beginning with those where the person was found."""
    yield from _users_tables(inventory, searches, values)
    for search in searches:
        yield from _of_entry(search)
    if schemas := inventory.other_schemas():
        yield f"Schemas that may be another target's: {', '.join(schemas)}. --schema NAME searches one."
    yield (
        "What a model learned from the person stays in its versions and files, and in figures over many "
        "rows. Train again without them; `insitu drop` removes the old versions."
    )
    yield "Other targets, time travel, backups, query logs and dbt's logs, until those expire."


def mentions(text: str, values: Mapping[str, str]) -> bool:
    """Returns whether a text has one of the values as a whole word."""
    return any(
        re.search(rf"(?<!\w)(?<!\d[.,]){re.escape(value)}(?!\w|[.,]\d)", text) for value in values.values()
    )


def _users_tables(
    inventory: Inventory, searches: Sequence[EntrySearch], values: Mapping[str, str]
) -> Iterator[str]:
    nodes, own = inventory.warehouse.manifest.nodes, {node.unique_id for node in inventory.generated}
    read = [
        (nodes[parent], search.subject)
        for search in searches
        for parent in {parent for node in inventory.generated_for(search.name) for parent in node.parents}
        if parent in nodes and parent not in own
    ]
    if inputs := _holding(inventory, read):
        yield (
            f"Your own tables still have the person: {inputs}. Delete the person there, and in what those "
            "are made from, or the next build brings the person back."
        )
    else:
        yield "Your own tables. While one that insitu reads has the person, a build brings the person back."
    built_on = set(own)
    while added := {name for name, node in nodes.items() if built_on.intersection(node.parents)} - built_on:
        built_on |= added
    subject, later = Subject(values), built_on - own - {node.unique_id for node, _ in read}
    copies = [(nodes[name], subject) for name in later if nodes[name].config.get("materialized") != "view"]
    if found := _holding(inventory, copies):
        yield f"Your tables that are built on insitu's have the person: {found}."
    if found := _holding(inventory, [(table.place, subject) for table in inventory.strangers]):
        yield f"Tables that neither insitu nor this project is known to have made have the person: {found}."


def _holding(inventory: Inventory, places: Sequence[tuple[ManifestNode, Subject]]) -> str:
    """Lists those of the user's tables in which the person's columns are found, with their rows."""
    found: dict[str, int] = {}
    for place, subject in places:
        # A table that is not built, or that this user may not read, says nothing.
        with suppress(InsituError):
            table = SearchedTable(inventory.warehouse, place.name, place.relation_name)
            if place.relation_name and not found.get(shown(place)) and (match := subject.in_columns(table)):
                found[shown(place)] = table.count(match)
    return ", ".join(f"{name} ({counted(rows, 'row')})" for name, rows in sorted(found.items()) if rows)


def _of_entry(search: EntrySearch) -> Iterator[str]:
    name, columns = search.name, ", ".join(search.subject.values)
    key = ", ".join(search.key)
    if not search.has_the_columns:
        advice = f" If its {key} can be the person, forget that too." * bool(key)
        yield f"{name or 'A leftover copy'} has no column {columns}.{advice}"
        return
    if search.links_keys:
        yield (
            f"{name} files its rows by {key}. Any that no table ties to the person any longer, such as a "
            f"rejected row that has left its input, can be forgotten only by {key}."
        )
    history = search.of_kind("history")
    if history and (rows := sum(map(history.count, search.linked(history, of_others=True)))):
        yield (
            f"{history.name} keeps {rows:,} rows of the same {key} with another {columns}. "
            "If those are the person's too, forget them by that key."
        )
    if search.of_kind("computed") and search.view_reads_computed:
        yield f"{name}__computed has each row's inputs, without a key, until the next build."
    if search.of_kind("computed") and not (search.model and search.model.runtime == "native"):
        yield f"The versions of {name} that run in Python may hold training rows, without their keys."
    for kind, column in _FREE_TEXT.items():
        table = search.of_kind(kind)
        texts = table.distinct(column, f"{column} IS NOT NULL") if table else set()
        if table and any(mentions(text, search.subject.values) for text in texts):
            yield f"A {column} in {table.name} has the value in its text. See whether it means the person."
