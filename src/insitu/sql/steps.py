"""Lays computed columns out as a chain of CTEs, each small enough to be a statement on any engine."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from insitu.names import Names
from insitu.sql.dialects import Budget, Dialect
from insitu.sql.plan import RESULT, SOURCE, PlannedCte

_SORT_COMMENT = "-- Rows on the same paths score faster together."

STEP_COST = 2000
STEP_BYTES = 150_000
STEP_COLUMNS = 300
COLUMN_TERMS = 200
_SHARED_TESTS = 200
_LARGEST_SCALE = 20


@dataclass(frozen=True)
class Sql:
    """An expression that is safe to put beside any operator.

    `cost` counts its splits and terms, and `depth` its nesting. `has_text` marks users' text, around which
    numbers have already been typed.
    """

    text: str
    reads: frozenset[str] = frozenset()
    cost: int = 0
    depth: int = 0
    is_condition: bool = False
    has_text: bool = False

    def __str__(self) -> str:
        return self.text


def combine(
    text: str, *parts: Sql, cost: int = 1, depth: int = 1, is_condition: bool = False, has_text: bool = False
) -> Sql:
    """The expression `text`, which was written from `parts`."""
    return Sql(
        text,
        frozenset().union(*(part.reads for part in parts)),
        cost + sum(part.cost for part in parts),
        depth + max((part.depth for part in parts), default=0),
        is_condition,
        has_text or any(part.has_text for part in parts),
    )


def column_sized(expressions: Sequence[Sql]) -> list[list[Sql]]:
    """Runs of expressions that fit in one column together."""
    groups: list[list[Sql]] = []
    cost = 0
    for sql in expressions:
        if not groups or len(groups[-1]) == COLUMN_TERMS or cost + sql.cost > STEP_COST // 2:
            groups.append([])
            cost = 0
        groups[-1].append(sql)
        cost += sql.cost
    return groups


@dataclass
class ColumnGroup:
    """The columns that one step computes."""

    topic: str
    columns: dict[str, Sql] = field(default_factory=dict)
    cost: int = 0
    size: int = 0
    order_by: Sql | None = None

    def has_room(self, sql: Sql, scale: int, most_columns: int) -> bool:
        return self.order_by is None and (
            not self.columns
            or (
                self.cost + sql.cost <= STEP_COST * scale
                and self.size + len(sql.text) <= STEP_BYTES * scale
                and len(self.columns) < most_columns
            )
        )

    def add(self, name: str, sql: Sql) -> None:
        self.columns[name] = sql
        self.cost += sql.cost
        self.size += len(sql.text)


@dataclass(frozen=True)
class SizedCte:
    """A CTE with what it takes of a statement's budget."""

    cte: PlannedCte
    text_bytes: int
    cost: int
    columns: int
    costly_to_store: bool
    starts_block: bool


class Steps:
    """Step 0 is the caller's source. A column goes in the first step with room after those it reads."""

    def __init__(self, short_names: bool, budget: Budget) -> None:
        # Steps are as large as the engine takes. Each lists the columns that it passes on, so planning a
        # wide model costs its columns times its steps. Postgres also copies a step for each later one.
        self.scale = min(max(1, budget.tree_splits // 25_000), _LARGEST_SCALE)
        self._most_columns = min(STEP_COLUMNS * self.scale, budget.columns * 3 // 10)
        self.names = Names()
        self._short_names = short_names
        self._steps = [ColumnGroup("source")]
        self._step_of: dict[str, int] = {}
        self._stored: dict[str, Sql] = {}
        self._shared: set[str] = set()
        self._costly: set[str] = set()
        self._blocks: list[int] = []
        self.after_sorting = 1

    def source_column(self, wanted: str) -> Sql:
        name = self._claim(wanted)
        self._step_of[name] = 0
        return Sql(name, frozenset({name}))

    def store(self, sql: Sql, wanted: str, topic: str, not_before: int = 1) -> Sql:
        """The column that holds an expression. A `wanted` name that ends in _ gets a number."""
        index = max(not_before, self.after([sql]))
        stored = self._stored.get(sql.text)
        if stored is not None and self._step_of[stored.text] >= not_before:
            return stored
        while index < len(self._steps) and not self._steps[index].has_room(
            sql, self.scale, self._most_columns
        ):
            index += 1
        if index == len(self._steps):
            self._steps.append(ColumnGroup(topic))
        name = self._claim(wanted)
        self._steps[index].add(name, sql)
        self._step_of[name] = index
        self._stored[sql.text] = Sql(name, frozenset({name}))
        return self._stored[sql.text]

    def store_array(self, sql: Sql, wanted: str, not_before: int) -> Sql:
        """Like `store`, for a column that is slow to write to a table between two statements."""
        stored = self.store(sql, wanted, "trees", not_before)
        self._costly.add(stored.text)
        return stored

    def share(self, test: Sql, wanted: str) -> Sql | None:
        """A column for a test that trees repeat, or None once there are as many as a step should carry."""
        if len(self._shared) < _SHARED_TESTS:
            self._shared.add(test.text)
        if test.text not in self._shared:
            return None
        stored = self.store(test, wanted, "tests", self.block_start)
        if self._blocks:
            self._costly.add(stored.text)
        return stored

    @property
    def block_start(self) -> int:
        """The first step for trees and their shared tests."""
        return max([self.after_sorting, *self._blocks])

    def start_block(self, step: int) -> None:
        """Shared tests are computed anew from this step on, so a statement can end cheaply before it."""
        self._blocks.append(step)

    def sort_by(self, key: Sql) -> None:
        """Add a step that engines which gain by it sort, and that holds no columns of its own."""
        self._steps.append(ColumnGroup("sorted", order_by=key))
        self.after_sorting = len(self._steps)

    def after(self, expressions: Iterable[Sql]) -> int:
        """The first step that can read all of these."""
        return 1 + max((self._step_of[name] for sql in expressions for name in sql.reads), default=0)

    def _claim(self, wanted: str) -> str:
        if self._short_names:
            return f"{wanted[0]}{len(self._step_of)}"
        return self.names.claim(wanted, numbered=wanted.endswith("_"))

    def finish(self, results: dict[str, Sql], dialect: Dialect, last_fence: str) -> list[SizedCte]:
        """Each step passes on just the columns that later ones read."""
        last = ColumnGroup("results")
        for name, sql in results.items():
            fits = last.has_room(sql, self.scale, self._most_columns) or not sql.cost
            last.add(name, sql if fits else self.store(sql, "result_", "results"))
        steps = [*self._steps, last]
        names = [SOURCE, *(f"step_{n}_{step.topic}" for n, step in enumerate(steps[1:-1], 1)), RESULT]
        order = {name: position for position, name in enumerate(self._step_of)}
        ctes, needed = [], set(results)
        for index in range(len(steps) - 1, 0, -1):
            step = steps[index]
            columns = {name: sql for name, sql in step.columns.items() if name in needed}
            carried = sorted(needed - set(columns), key=order.__getitem__)
            head = f"{names[index]} AS (\n  {dialect('step_start') * (step is not last)}SELECT "
            source = " ".join(
                [f"FROM {names[index - 1]}", dialect("from_fence"), last_fence * (step is last)]
            )
            body = f"{_select_list(carried, columns, dialect)}\n  {' '.join(source.split())}"
            order_by = f"\n  {_SORT_COMMENT}\n  ORDER BY {step.order_by}" if step.order_by else ""
            cte = PlannedCte(names[index], head, body, order_by)
            text_bytes = len(cte.sql().encode(errors="replace"))
            is_costly = bool(self._costly & needed)
            ctes.append(SizedCte(cte, text_bytes, step.cost, len(needed), is_costly, index in self._blocks))
            needed = set(carried).union(*(sql.reads for sql in [*columns.values(), step.order_by] if sql))
        return ctes[::-1]


def _select_list(carried: list[str], columns: dict[str, Sql], dialect: Dialect) -> str:
    def listed(has_text: bool) -> str:
        return ",".join(f"\n    {sql} AS {name}" for name, sql in columns.items() if sql.has_text == has_text)

    numeric = listed(has_text=False)
    parts = [", ".join(carried), listed(has_text=True), numeric and dialect.doubles(numeric)]
    return ",".join(filter(None, parts))
