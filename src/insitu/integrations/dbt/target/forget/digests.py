"""Finds a person in the tables that hold no key as it is: digests, caches, and keys under other names."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import product

from insitu.features.durations import DAY
from insitu.integrations.dbt.target.forget.entry import EntrySearch
from insitu.integrations.dbt.target.forget.subject import SearchedTable, among, any_of
from insitu.sql.clauses import hashed
from insitu.sql.key_values import typed_key_text
from insitu.sql.row_identity import joined_key

# A digest of a key and a date is tried with this many days, which is as long a series as Trino makes.
_DAYS, _DAYS_AHEAD = 10_000, 730
EVERY_ROW = "1 = 1"


def hidden_conditions(search: EntrySearch, kind: str, table: SearchedTable) -> list[str] | None:
    """Returns the conditions for the person's rows, or None if this is not such a table."""
    if table.has("hashed_columns", "row_hash"):
        return _by_digest(search, table, "row_hash", _fitted_columns(search, table))
    if table.has("label_hash"):
        return _by_digest(search, table, "label_hash", _label_columns(search))
    if table.has("_filed_entity"):
        return _in_cache(search, table)
    if table.has("_stored_key_1"):
        return _in_settled(search, table)
    if kind == "computed":
        # It has the inputs of each row and no key. Every build fills it anew, but a view reads it meanwhile.
        holds_them = any(each.count(found) for each in search.sources for found in search.conditions(each))
        return [EVERY_ROW] * (holds_them and not search.view_reads_computed)
    return None


def _fitted_columns(search: EntrySearch, table: SearchedTable) -> list[Sequence[str]]:
    """Returns the lists of columns that the digests were made of. A group of several people is no one's."""
    lists: list[Sequence[str]] = []
    for unit in ("row", "group"):
        for listed in table.distinct("hashed_columns", f"unit = '{unit}'"):
            names = listed.split(",")
            if unit == "row" or search.subject.names_among(names):
                lists.append(names)
            is_renamed = unit == "row" and not any(source.has(*names) for source in search.sources)
            if is_renamed and len(names) == len(search.key):
                lists.append(sorted(search.key, key=str.lower))
    return lists


def _label_columns(search: EntrySearch) -> list[Sequence[str]]:
    """Returns the lists of columns that labels may have been logged under, today or earlier."""
    key, labels = sorted(search.key, key=str.lower), search.model and search.model.monitor.labels
    # Where the time is unknown, it stands for a column that no table has, and so is tried with each date.
    lists: list[Sequence[str]] = [key, [*key, labels.time if labels and labels.time else ""]] if key else []
    if computed := search.of_kind("labels"):
        lists.append(sorted(computed.columns[:-1], key=str.lower))
    return lists


def _by_digest(
    search: EntrySearch, table: SearchedTable, column: str, lists: list[Sequence[str]]
) -> list[str]:
    """The digests are fetched, since the rows that they are worked out from will be deleted too."""
    found: set[str] = set()
    for candidates in dict.fromkeys(sql for names in lists for sql in _candidates(search, names, table)):
        found |= table.distinct(column, f"{column} IN ({candidates})")
    return list(among(column, found, table.dialect))


def _candidates(search: EntrySearch, names: Sequence[str], searched: SearchedTable) -> Iterator[str]:
    """Yields queries for digests of these columns that can only be the person's."""
    dialect = searched.dialect

    def digests(texts: Sequence[str], rows: str) -> str:
        return f"SELECT {dialect('md5', joined_key(texts, dialect))} AS insitu_digest FROM {rows}"

    if not (own := search.subject.names_among(names)):
        for source in filter(lambda source: source.has(*names), search.sources):
            for condition in search.conditions(source):
                rows = f"{source.relation} AS insitu_table WHERE {condition}"
                yield digests([source.key_text(name) for name in names], rows)
        return
    # The person's rows may be gone from every table, so the other columns take anyone's values.
    others = {name: f"insitu_{number}" for number, name in enumerate(names) if name not in own.values()}
    tables = [] if others else ["(SELECT 1 AS one) AS insitu_others"]
    for source in filter(lambda source: others and source.has(*others), search.sources):
        listed = ", ".join(f"{source.key_text(name)} AS {alias}" for name, alias in others.items())
        tables.append(f"(SELECT DISTINCT {listed} FROM {source.relation} AS insitu_table) AS insitu_others")
    if len(others) == 1:
        first = (date.today() - date(1970, 1, 1)).days + _DAYS_AHEAD - _DAYS
        midnight = dialect("to_text", f"({dialect('to_integer', 'n')} + {first}) * {DAY}")
        days = dialect("series", str(_DAYS), "insitu_days", "n")
        tables.append(f"(SELECT {midnight} AS {min(others.values())} FROM {days}) AS insitu_others")
    for texts in product(*(_key_texts(search, typed) for typed in own)):
        given = others | dict(zip(own.values(), map(dialect.text, texts), strict=True))
        yield from (digests([given[name] for name in names], rows) for rows in tables)


def _key_texts(search: EntrySearch, typed: str) -> set[str]:
    """Returns a value as it was typed, and as each type that the column has would write it."""
    value, texts = search.subject.values[typed], set()
    for source in search.sources:
        if names := search.subject.names_among(source.columns):
            texts.add(typed_key_text(value, source.family_of(names[typed])))
    return {value, *filter(None, texts)}


def _in_cache(search: EntrySearch, cache: SearchedTable) -> list[str]:
    """The cache's hash depends on the key's type and the engine's release, so only the others' rows stay."""
    if not (table := search.of_kind("")):
        return [EVERY_ROW] * (search.has_the_columns or not search.features)
    if not (names := search.subject.names_among(table.columns)):
        return []
    keys = search.features.cutoff_keys if search.features else list(names.values())
    if not table.has(*keys):
        return [EVERY_ROW]
    entity = table.dialect("to_integer", hashed(map(table.column, keys), table.dialect))
    others = f"{table.present(keys)} AND NOT COALESCE({search.subject.in_columns(table)}, FALSE)"
    needed = f"{table.selecting([], f'DISTINCT {entity} AS _needed', '1 AS _found')} WHERE {others}"
    filed = cache.dialect("to_text", "_filed_entity")
    unneeded = cache.connection.fetch(
        f"SELECT DISTINCT {filed} AS insitu_found FROM {cache.relation} AS cached "
        f"LEFT JOIN ({needed}) AS needed ON _filed_entity = _needed WHERE COALESCE(_found, 0) = 0"
    )
    return list(among(filed, unneeded[0].drop_null().to_pylist(), cache.dialect))


def _in_settled(search: EntrySearch, table: SearchedTable) -> list[str]:
    """The first release kept a feature table's keys as _stored_key_1, _stored_key_2 and so on."""
    stored = [name for name in table.columns if name.lower().startswith("_stored_key_")]
    if search.features and len(search.features.cutoff_keys) == len(stored):
        renamed = dict(zip(search.features.cutoff_keys, stored, strict=True))
        places = {typed: [renamed[own]] for typed, own in (search.subject.names_among(renamed) or {}).items()}
    else:
        # Nothing says any longer which is which, and nothing reads the table.
        places = dict.fromkeys(search.subject.values, stored) if search.has_the_columns else {}
    tests = [
        any_of(search.subject.equals(table, name, typed) for name in names) for typed, names in places.items()
    ]
    return [" AND ".join(tests)] if tests else []
