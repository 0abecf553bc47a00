"""Finds a person's rows in the tables of one entry, which may have been removed from insitu.yml."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

from insitu.config.features import FeatureTable
from insitu.errors import InsituError
from insitu.integrations.dbt.target.forget.subject import SearchedTable, Subject, among, any_of
from insitu.integrations.dbt.target.inventory import Inventory
from insitu.names import snake_case

_REJECTION_COLUMNS = ("reason", "column_name", "value", "model_version", "rejected_at")
# A table with one of these holds no row of anyone's, though a column of its own may be named like a key.
_OF_SUMMARIES = ("format_version", "segment_column", "build_number", "usual_rows", "label_hash")


class EntrySearch:
    """The search of one entry's tables for the rows in which the columns have the typed `values`."""

    def __init__(self, inventory: Inventory, name: str, values: Mapping[str, str]) -> None:
        self.name, self._inventory, self._warehouse = name, inventory, inventory.warehouse
        config = inventory.project.config
        self.model = next((each for own, each in config.models.items() if own.lower() == name), None)
        self.features = next((each for own, each in config.features.items() if own.lower() == name), None)
        self.tables = {
            table: SearchedTable(self._warehouse, table.name, table.relation)
            for table in inventory.tables
            if table.entry == name and not table.is_view
        }
        self.subject = Subject(values, {typed: self._aliases(typed) for typed in values})

    def of_kind(self, *kinds: str) -> SearchedTable | None:
        found = (table for own, table in self.tables.items() if own.kind in kinds and not own.is_copy)
        return next(found, None)

    @property
    def view_reads_computed(self) -> bool:
        """Whether the predictions are a view of `__computed`, which a model in SQL no longer builds."""
        views = {(own.entry, own.kind) for own in self._inventory.tables if own.is_view}
        return (self.name, "predictions") in views and not (self.model and self.model.runtime == "sql")

    @cached_property
    def key(self) -> Sequence[str]:
        """Returns the entry's key. That of a removed model is what its rejected rows were filed by."""
        if self.features:
            return self.features.cutoff_keys
        if self.model:
            return self.model.key
        rejected = self.of_kind("rejected", "rejections")
        return (
            [name for name in rejected.columns if name.lower() not in _REJECTION_COLUMNS] if rejected else []
        )

    @cached_property
    def sources(self) -> list[SearchedTable]:
        """Returns the tables whose rows may say which keys and digests are the person's."""
        found = [table for table in self.tables.values() if not is_summary(table)]
        if model := self.model:
            for given in dict.fromkeys(
                each.input for each in (model, model.train, model.monitor.labels) if each
            ):
                # The user's table is only a help, so one that is missing or unreadable is passed over.
                with suppress(InsituError):
                    self._warehouse.columns(given)
                    found.append(SearchedTable(self._warehouse, given, self._warehouse.relation(given)))
        return found

    @property
    def links_keys(self) -> bool:
        """Returns whether this is a model whose key does not hold the typed columns.

        A model of orders keeps the customer in its history, and only the order in its other tables.
        """
        return bool(self.key) and not self.features and not self.subject.names_among(self.key)

    @cached_property
    def linked_keys(self) -> set[str]:
        """Returns the digests of the keys of the rows that hold the typed values."""
        if not self.links_keys:
            return set()
        return {
            digest
            for table in self.sources
            if table.has(*self.key) and (condition := self.direct(table))
            for digest in table.distinct(table.row_hash(self.key), condition)
        }

    def direct(self, table: SearchedTable) -> str | None:
        """Returns the condition for the rows that hold the typed values, if the table can have any."""
        in_columns = None if is_summary(table) else self.subject.in_columns(table)
        conditions = list(filter(None, [in_columns, self.subject.in_values(table)]))
        return any_of(conditions) if conditions else None

    def linked(self, table: SearchedTable, *, of_others: bool = False) -> Iterator[str]:
        """Yields conditions for the further rows of the person's keys, unless they name someone else.

        With `of_others`, it yields those for the rows that do name someone else.
        """
        if not self.linked_keys or not table.has(*self.key) or is_summary(table):
            return
        names = (self.subject.names_among(table.columns) or {}).values()
        named = [any_of(table.present([each]) for each in table.with_retyped(name)) for name in names]
        names_someone = " AND ".join(named) or "1 = 0"
        further = f"({names_someone})" if of_others else f"NOT ({names_someone})"
        if direct := self.direct(table):
            further += f" AND NOT COALESCE({direct}, FALSE)"
        for condition in among(table.row_hash(self.key), self.linked_keys, table.dialect):
            yield f"{condition} AND {further}"

    def conditions(self, table: SearchedTable) -> list[str]:
        """Returns conditions that find the person's rows in a table. No row meets two of them."""
        return [*self.linked(table), *filter(None, [self.direct(table)])]

    @cached_property
    def has_the_columns(self) -> bool:
        return any(map(self.subject.names_among, [self.key, *(table.columns for table in self.sources)]))

    def _aliases(self, typed: str) -> list[str]:
        """Returns a column's other names: in a feature table, any.

        In a model, they are the key's name in its feature tables, and an input's name in `__checked`.
        """
        if self.features:
            return _names_of_key(self.features, typed)
        manifest, node = self._warehouse.manifest, f"{self._own_name}__predictions"
        upstream = manifest.upstream(node) if self.model and manifest.matches(node) else set()
        checked = self.of_kind("checked")
        pattern = rf"in_\d+_{snake_case(typed)}"
        inputs = [
            name for name in (checked.columns if checked else ()) if re.fullmatch(pattern, name.lower())
        ]
        return inputs + [
            alias
            for name, table in self._inventory.project.config.features.items()
            if upstream & {name, f"{name}__current"}
            for alias in _names_of_key(table, typed)[:1]
        ]

    @property
    def _own_name(self) -> str:
        return next(
            (own for own in self._inventory.project.config.names if own.lower() == self.name), self.name
        )


def is_summary(table: SearchedTable) -> bool:
    return any(map(table.find, _OF_SUMMARIES))


def _names_of_key(table: FeatureTable, typed: str) -> list[str]:
    """Returns every name of one of a feature table's entity columns, beginning with the table's own."""
    pairs = [pair for events in table.tables for pair in table.key_pairs(events)]
    if table.current:
        pairs += zip(table.current_table().input_keys, table.cutoff_keys, strict=True)
    for key in table.cutoff_keys:
        names = [key, *(own for own, equal in pairs if equal == key)]
        if typed.lower() in map(str.lower, names):
            return names
    return []
