"""Which rows are held out. The warehouse decides, so it can also record them and check a model on them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

from insitu.errors import InsituError
from insitu.features.durations import DAY, parse_duration
from insitu.sql.reading import NUMBERS, TIMES
from insitu.sql.row_identity import joined_key
from insitu.training.input_table import InputTable
from insitu.training.settings import HoldoutRule, TrainingSettings

TRAINED_ON, HELD_OUT, UNKNOWN, IN_GAP = 0, 1, 2, 3

HELD_OUT_WORDS = ("true", "1", "yes", "test", "holdout", "hold-out", "valid", "validation", "val", "eval")
TRAINED_ON_WORDS = ("false", "0", "no", "train", "training")

_EPOCH, _MICROSECOND = datetime(1970, 1, 1), timedelta(microseconds=1)


@dataclass(frozen=True, kw_only=True)
class RowSplit:
    """A hold-out rule applied to one table. `side` is SQL that gives each row's side, such as HELD_OUT.

    A split is `by` a group's columns, by a `time` column with a `gap` in the units of `time_sql`, or by the
    user's own `column`. Under any split, rows that agree in the columns `grouped_by` are not taken to be
    independent, and `group` is SQL for a whole number that they share.
    """

    side: str
    description: str
    by: Sequence[str] = ()
    grouped_by: Sequence[str] = ()
    group: str | None = None
    time: str | None = None
    gap: int = 0
    column: str | None = None
    is_whole: bool = False

    def whole(self) -> "RowSplit":
        """Returns the split of a refit, which also trains on the held-out rows and on those in the gap."""
        side = f"CASE WHEN {self.side} = {UNKNOWN} THEN {UNKNOWN} ELSE {TRAINED_ON} END"
        return replace(self, side=side, is_whole=True)


def choose_split(table: InputTable, settings: TrainingSettings) -> RowSplit:
    """Returns the split that `holdout` asks for or, by default, the one that keeps near copies together."""
    rule, key = settings.recipe.holdout, settings.recipe.key
    named = [*rule.by, *filter(None, [rule.time, rule.column])]
    table.require(named, "which picks the hold-out", "Add it, or correct `holdout`.")
    if rule.column:
        return _with_entities(split_by_column(table, rule.column, rule.value), table, key)
    if not rule.by and (time := rule.time or _default_time(table, settings)):
        return _with_entities(split_by_time(table, settings, time, _gap(table, settings, time)), table, key)
    if rule.gap or rule.since is not None:
        raise InsituError(
            f"`{'gap' if rule.gap else 'since'}` needs a split by time, and the key of {table.name} has no "
            "date that varies. Name the column as `time` under `holdout`."
        )
    if not rule.by:
        table.require(key, "which picks the hold-out", "Add it, or set `holdout`.")
    by = rule.by or [_most_varied(table, key)]
    return split_by_hash([table.key_text(name) for name in by], by, rule.fraction, table)


def split_by_hash(texts: Sequence[str], by: Sequence[str], fraction: float, table: InputTable) -> RowSplit:
    """Holds out a share of the groups. `texts` are the columns `by` as text."""
    hashed = table.dialect("hash_text", joined_key(texts, table.dialect))
    side = f"CASE WHEN {hashed} < {round(fraction * 2**32)} THEN {HELD_OUT} ELSE {TRAINED_ON} END"
    description = f"the rows of {fraction * 100:g}% of the values of {', '.join(by)}"
    return RowSplit(side=side, by=by, grouped_by=by, group=hashed, description=description)


def split_by_column(table: InputTable, column: str, value: str | None) -> RowSplit:
    """Holds out the rows that the user's own column marks."""
    word = f"LOWER(TRIM({table.key_text(column) if value is None else table.text(column)}))"
    if value is None:
        held_out, trained_on = (
            f"{word} IN ({', '.join(map(table.dialect.text, words))})"
            for words in (HELD_OUT_WORDS, TRAINED_ON_WORDS)
        )
    else:
        held_out, trained_on = f"{word} = {table.dialect.text(value.strip().lower())}", "1 = 1"
    side = f"CASE WHEN {held_out} THEN {HELD_OUT} WHEN {trained_on} THEN {TRAINED_ON} ELSE {UNKNOWN} END"
    return RowSplit(side=side, column=column, description=f"the rows that {column} marks")


def split_by_time(table: InputTable, settings: TrainingSettings, column: str, gap: int) -> RowSplit:
    """Holds out the latest rows, and trains on those that are at least `gap` before the first of them."""
    if table.family_of(column) not in (*NUMBERS, *TIMES, "unknown"):
        raise InsituError(
            f"'{column}' is no date or number, so it does not sort as time does. "
            f"Cast it to a date in {table.name}."
        )
    time, first = time_sql(table, column), _first_held_out(table, settings, column)
    if first is None:
        side = f"CASE WHEN {time} IS NOT NULL THEN {TRAINED_ON} ELSE {UNKNOWN} END"
        return RowSplit(side=side, time=column, gap=gap, description=f"the latest rows by {column}")
    start, last = number_sql(first, table), number_sql(first - gap, table)
    side = (
        f"CASE WHEN {time} >= {start} THEN {HELD_OUT} WHEN {time} <= {last} THEN {TRAINED_ON} "
        f"WHEN {time} IS NOT NULL THEN {IN_GAP} ELSE {UNKNOWN} END"
    )
    shown_start, shown_gap = f"{first:.15g}", str(gap)
    if table.is_time(column):
        shown_start = str(_EPOCH + first * _MICROSECOND).removesuffix(" 00:00:00")
        shown_gap = f"{gap / DAY:g}d"
    description = f"the rows with {column} from {shown_start} on" + f", after a gap of {shown_gap}" * bool(
        gap
    )
    return RowSplit(side=side, time=column, gap=gap, description=description)


def time_sql(table: InputTable, column: str) -> str:
    """Returns a time column as a number. Dates and timestamps become instants, in any session zone."""
    if table.is_time(column):
        return table.dialect("instant", table.column(column))
    return table.dialect(
        "to_integer" if table.family_of(column) in ("small_integer", "integer") else "read_double",
        table.column(column),
    )


def plain_number(value: Any) -> float:
    """Returns a fetched value of `time_sql` as a Python number. A whole one keeps all its digits."""
    return int(value) if abs(value) < 2**63 and value == int(value) else float(value)


def number_sql(value: float, table: InputTable) -> str:
    return str(value) if isinstance(value, int) else table.dialect.number(value)


def microseconds(moment: datetime) -> int:
    """Returns the instant of a time in UTC that has no zone."""
    return (moment - _EPOCH) // _MICROSECOND


def _default_time(table: InputTable, settings: TrainingSettings) -> str | None:
    """Returns the cutoff of a feature table upstream, or else a date in the key, unless it is constant."""
    cutoffs = {each.cutoff_time: name for name, each in settings.feature_tables.items() if each.cutoff_time}
    for names in (cutoffs, settings.recipe.key):
        if times := [name for name in names if table.find(name) and table.is_time(name)]:
            counts = table.distinct_counts(times, table.present(settings.recipe.target))
            return max(counts, key=counts.__getitem__) if max(counts.values()) > 1 else None
    for cutoff, feature_table in cutoffs.items():
        raise InsituError(
            f"{table.name} is built on the cutoffs of {feature_table}, so its latest rows should be "
            f"held out, but it has no date or timestamp called '{cutoff}'. "
            "Select that column, or set `holdout`."
        )
    return None


def _with_entities(split: RowSplit, table: InputTable, key: Sequence[str]) -> RowSplit:
    """Adds the entities that the key names, if it names any, as the groups of a split that has none."""
    taken = str(split.time or split.column).lower()
    if not (names := [name for name in key if table.find(name) and name.lower() != taken]):
        return split
    entity = _most_varied(table, names)
    hashed = table.dialect("hash_text", joined_key([table.key_text(entity)], table.dialect))
    return replace(split, grouped_by=[entity], group=hashed)


def _most_varied(table: InputTable, key: Sequence[str]) -> str:
    """Returns the part of the key that has the most values, which is taken to name the entity."""
    return max(key, key=table.distinct_counts(key).__getitem__) if key[1:] else key[0]


def _gap(table: InputTable, settings: TrainingSettings, time: str) -> int:
    """Returns the gap that the user set, or else the window of the label that is being predicted."""
    gap, is_time = settings.recipe.holdout.gap, table.is_time(time)
    if gap and isinstance(gap, str) != is_time:
        example = "a length of time, such as 14d" if is_time else "a number in that column's units"
        raise InsituError(f"`gap: {gap}` does not suit '{time}' in {table.name}. Write {example}.")
    if gap is not None:
        return parse_duration(gap).micros if isinstance(gap, str) else gap
    windows = [pair for each in settings.feature_tables.values() for pair in each.label_windows.items()]
    if not is_time or not settings.recipe.target or not windows:
        return 0
    # A target under another name may have been made from any label.
    longest = max(window for _, window in windows)
    return max(
        max((window for label, window in windows if label.lower() == target.lower()), default=longest)
        for target in settings.recipe.target
    )


def _first_held_out(table: InputTable, settings: TrainingSettings, column: str) -> float | None:
    """Returns the earliest time that is held out, or None if no row is that late."""
    rule, labelled = settings.recipe.holdout, table.present([*settings.recipe.target, column])
    rows = f"{table.selecting([], f'{time_sql(table, column)} AS moment')} WHERE {labelled}"
    if rule.since is not None:
        found, times = "MIN(moment)", f"({rows}) AS times WHERE moment >= {_since(table, rule, column)}"
    else:
        # Rows of one time stay together, so the last time is held out even if it has more than its share.
        late = f"earlier * 1000000 >= total * {round((1 - rule.fraction) * 1_000_000)}"
        found = f"COALESCE(MIN(CASE WHEN {late} THEN moment END), MAX(moment))"
        earlier = table.dialect(
            "to_integer", "SUM(size) OVER (ORDER BY moment ROWS UNBOUNDED PRECEDING) - size"
        )
        total = table.dialect("to_integer", "SUM(size) OVER ()")
        times = (
            f"(SELECT moment, {earlier} AS earlier, {total} AS total "
            f"FROM (SELECT moment, COUNT(*) AS size FROM ({rows}) AS timed WHERE moment IS NOT NULL "
            "GROUP BY moment) AS counted) AS times"
        )
    first, count = table.first_row(f"SELECT {found} AS earliest, COUNT(*) AS found FROM {times}")
    return plain_number(first) if count else None


def _since(table: InputTable, rule: HoldoutRule, column: str) -> int:
    assert rule.since is not None
    if isinstance(rule.since, str) != table.is_time(column):
        example = "a date, such as 2025-03-01" if table.is_time(column) else "a whole number"
        raise InsituError(f"`since: {rule.since}` does not suit '{column}' in {table.name}. Write {example}.")
    return microseconds(datetime.fromisoformat(rule.since)) if isinstance(rule.since, str) else rule.since
