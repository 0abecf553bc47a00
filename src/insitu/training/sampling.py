"""Draws a repeatable sample of a training input, in the warehouse.

A row is drawn by a hash of its key, whatever side of the split it is on, so every engine draws the same rows
and a table that grows keeps most of its sample. Rare classes are drawn more often, and weigh less for it.
"""

from collections.abc import Mapping, Sequence

from insitu.sql.row_identity import joined_key
from insitu.training.input_table import InputTable, distinct_names
from insitu.training.rows import SAMPLE_WEIGHT, TYPICAL, Sample, TrainingRows
from insitu.training.scratch import ScratchTables
from insitu.training.settings import Recipe

_HASHES = 2**32
# An equal split of this part of the sample is kept for the classes, so each of two gets an eighth.
_RESERVED_SHARE = 0.25
_NEARLY_ALL = 0.9


def columns_read(rows: TrainingRows, recipe: Recipe) -> list[str]:
    """Returns the columns that go into memory."""
    return list(dict.fromkeys([*rows.features, *recipe.target, *filter(None, [recipe.weight])]))


def draw_sample(
    rows: TrainingRows, recipe: Recipe, scratch: ScratchTables, size: int, most_classes: int
) -> Sample | None:
    """Stores about `size` rows, or returns None if there are no more than that.

    A target with at most `most_classes` values is taken to hold classes, of which the rare ones are kept.
    """
    table = rows.table
    usable = table.present([*recipe.target, *filter(None, [rows.split.time])])
    if (total := table.count(usable)) <= size:
        return None
    counts = _class_counts(table, recipe.target, usable, most_classes)
    rate, rare = _rates(counts, size) if counts else (size / total, {})
    stored = _store(rows, recipe, scratch, usable, rate, rare, size, total)
    drawn = stored.count()
    description = f"a sample of {drawn:,} of the {total:,} rows of {table.name}"
    description += ", with more of the rare classes and weights that undo that" * bool(rare)
    record = {"rows": drawn, "of": total, "rate": rate, "class_rates": rare, "description": description}
    return Sample(stored, table, bool(rare), record)


def _class_counts(table: InputTable, target: Sequence[str], usable: str, most: int) -> dict[str, int]:
    """Returns the rows of each class, or nothing if the target has too many values."""
    if len(target) != 1 or not most:
        return {}
    labels = f"{table.selecting([], f'{table.column(target[0])} AS insitu_label')} WHERE {usable}"
    # The first rows show most targets of numbers for what they are, and spare a GROUP BY of all values.
    first = InputTable(table.connection, table.name, f"({labels} LIMIT {most * 10})")
    if first.distinct_counts(["insitu_label"])["insitu_label"] > most:
        return {}
    texts = f"{table.selecting([], f'{table.key_text(target[0])} AS label')} WHERE {usable}"
    found = table.connection.fetch(
        f"SELECT label, COUNT(*) AS size FROM ({texts}) AS labels GROUP BY label LIMIT {most + 1}"
    )
    pairs = zip(found[0].to_pylist(), map(int, found[1].to_pylist()), strict=True)
    return dict(sorted(pairs)) if found.num_rows <= most else {}


def _rates(counts: Mapping[str, int], size: int) -> tuple[float, dict[str, float]]:
    """Returns the share that is drawn of common classes, and the larger share of each rare one."""
    reserved = _RESERVED_SHARE * size / len(counts)
    rare: dict[str, float] = {}
    room, rest = float(size), sum(counts.values())
    for label in sorted(counts, key=counts.__getitem__):
        kept = min(counts[label], reserved)
        if kept / counts[label] <= room / rest:
            break
        rare[label], room, rest = kept / counts[label], room - kept, rest - counts[label]
    return room / rest, rare


def _store(
    rows: TrainingRows,
    recipe: Recipe,
    scratch: ScratchTables,
    usable: str,
    rate: float,
    rare: Mapping[str, float],
    size: int,
    total: int,
) -> InputTable:
    """Draws by the key or, where that does not tell rows apart, by all their values."""
    table, split, dialect = rows.table, rows.split, rows.table.dialect
    identity = distinct_names([*filter(table.find, recipe.key), *filter(None, [split.time])])
    needed = [
        *identity,
        *columns_read(rows, recipe),
        *split.grouped_by,
        *filter(None, [split.column]),
    ]
    # A clusterer is matched with the champion, which may read other columns.
    names = distinct_names(needed) if recipe.target else table.columns
    columns, mean_rate = list(map(table.column, names)), size / total

    def by_class(values: Mapping[str, str], otherwise: str) -> str:
        arms = "".join(f" WHEN {dialect.text(label)} THEN {value}" for label, value in values.items())
        return f"CASE {table.key_text(recipe.target[0])}{arms} ELSE {otherwise} END" if arms else otherwise

    def stable_hash(*texts: str) -> str:
        # The word in front makes this hash independent of the one that picks the hold-out.
        return dialect("hash_text", joined_key([dialect.text("sample"), *texts], dialect))

    def drawn(source: str, hashed: str) -> InputTable:
        limits = {label: str(round(share * _HASHES)) for label, share in rare.items()}
        weights = {label: dialect.number(mean_rate / share) for label, share in rare.items()}
        common = str(round(rate * _HASHES))
        further = [
            f"{dialect('to_double', by_class(weights, dialect.number(mean_rate / rate)))} AS {SAMPLE_WEIGHT}",
            f"CASE WHEN {hashed} < {common} THEN 1 ELSE 0 END AS {TYPICAL}",
        ]
        select = (
            f"SELECT {', '.join(columns + further * bool(rare))} FROM {source} AS insitu_table "
            f"WHERE {usable} AND {hashed} < {by_class(limits, common)}"
        )
        return InputTable(table.connection, f"the sample of {table.name}", scratch.store(select))

    if identity:
        # No fitted value depends on the sample of a fit in the warehouse, so a quicker hash will do there.
        quick = f"ABS(MOD({table.quick_hash(identity)}, {_HASHES}))"
        stable = stable_hash(*map(table.key_text, sorted(identity, key=str.lower)))
        sample = drawn(table.relation, quick if recipe.fit == "warehouse" else stable)
        different = f"SELECT DISTINCT * FROM ({sample.selecting(identity)}) AS drawn"
        keys = InputTable(table.connection, sample.name, f"({different})").count()
        if keys >= _NEARLY_ALL * max(sample.count(), size / 2):
            return sample
    # Equal rows are numbered, or they would all be drawn or all be left.
    content = table.row_hash(distinct_names(needed))
    numbered = table.selecting(
        [], *columns, f"ROW_NUMBER() OVER (PARTITION BY {content} ORDER BY {content}) AS insitu_copy"
    )
    return drawn(f"({numbered})", stable_hash(content, dialect("to_text", "insitu_table.insitu_copy")))
