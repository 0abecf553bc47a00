"""Carries a lowered program on with CTEs that no graph can express, such as joins."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from insitu.errors import TooLargeError
from insitu.sql.dialects import Dialect
from insitu.sql.plan import PROBLEM, RESULT, PlannedCte, Stage
from insitu.sql.program import RESERVED_BYTES, Program

_FIRST = "reasons_start"


class Chain:
    """Each step reads the CTE called `last`, and passes on those of its `columns` that are not dropped."""

    def __init__(self, program: Program, dialect: Dialect) -> None:
        self.dialect, self.last, self.columns = dialect, _FIRST, [*program.outputs.values(), PROBLEM]
        self.text_bytes, self.cost = program.text_bytes, program.tree_splits
        self._stages = [list(stage) for stage in program.stages]
        ending = self._stages[-1][-1]
        self._stages[-1][-1] = replace(ending, name=_FIRST, head=_FIRST + ending.head.removeprefix(RESULT))
        self._stage_bytes = sum(_size(cte) for cte in self._stages[-1])
        self._stage_cost = program.tree_splits

    @property
    def stages(self) -> tuple[Stage, ...]:
        return tuple(map(tuple, self._stages))

    def add(
        self,
        name: str,
        computed: Mapping[str, str],
        *,
        dropped: Sequence[str] = (),
        joins: str = "",
        helpers: str = "",
        cost: int = 0,
        reads_a_table: bool = False,
    ) -> None:
        """Adds a step. `helpers` are CTEs that go before it, each ending in a comma.

        With `reads_a_table` it starts a statement, so that it can read `last` many times and compute it once.
        """
        dialect, budget, gone = self.dialect, self.dialect.budget, set(dropped)
        passed = [column for column in self.columns if column not in gone]
        self.columns = [*passed, *computed]
        if len(self.columns) > budget.columns:
            raise TooLargeError(
                f"Reasons need {len(self.columns):,} columns at once, and {dialect.name} allows "
                f"{budget.columns:,}. Use fewer inputs, or remove `reasons`."
            )
        listed = ",\n    ".join([", ".join(passed), *(f"{sql} AS {own}" for own, sql in computed.items())])
        head = f"{helpers}{name} AS (\n  {dialect('step_start') * (name != RESULT)}SELECT "
        source = " ".join(
            [f"FROM {self.last}", joins or dialect("from_fence"), dialect("fence") * (name == RESULT)]
        )
        cte, cost = PlannedCte(name, head, f"{listed}\n  {source.rstrip()}"), cost + len(computed)
        if (
            reads_a_table
            or self._stage_bytes + _size(cte) > budget.text_bytes - RESERVED_BYTES
            or self._stage_cost + cost > budget.tree_splits
            or len(self._stages[-1]) >= budget.steps
        ):
            self._stages.append([])
            self._stage_bytes = self._stage_cost = 0
        self._stages[-1].append(cte)
        self._stage_bytes, self._stage_cost = self._stage_bytes + _size(cte), self._stage_cost + cost
        self.last, self.text_bytes, self.cost = name, self.text_bytes + _size(cte), self.cost + cost


def _size(cte: PlannedCte) -> int:
    return len(cte.sql().encode(errors="replace"))
