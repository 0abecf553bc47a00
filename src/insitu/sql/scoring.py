"""A plan's SQL for one table. Each function has a macro of the same name, which does the same in dbt."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from insitu.errors import InsituError
from insitu.sql.dialects import Dialect
from insitu.sql.plan import PROBLEM, RESULT, Action, Cause, Guard, Plan
from insitu.sql.program import fewest_stages, staged
from insitu.sql.reading import Family, Reader

# A row's cause of rejection, as `Cause.number`, or 0 for a row that is scored.
CAUSE = f"CASE WHEN insitu_guard > 0 THEN insitu_guard ELSE -{PROBLEM} END"
STRICT: tuple[Action, ...] = ("block", "reject")


@dataclass(frozen=True)
class TypedTable:
    """A relation with the family of each column's type. Without `families`, every type is unknown."""

    relation: str
    name: str
    dialect: Dialect
    families: Mapping[str, Family] | None = None

    def find(self, name: str) -> tuple[str, Family]:
        """Returns the SQL and the family of a column, which may be named in any letter case."""
        if self.families is None:
            return f"insitu_input.{self.dialect.identifier(name)}", "unknown"
        found = (
            [name] if name in self.families else [own for own in self.families if own.lower() == name.lower()]
        )
        if found[1:]:
            raise InsituError(
                f"{self.name} has the columns '{found[0]}' and '{found[1]}', and either could be '{name}'. "
                "Rename one."
            )
        if not found:
            near = "".join(f" Did you mean '{own}'?" for own in get_close_matches(name, self.families, 1))
            raise InsituError(f"{self.name} has no column '{name}'.{near or ' Add it there.'}")
        return f"insitu_input.{self.dialect.quoted(found[0])}", self.families[found[0]]

    def read(self, name: str, reader: Reader, kind: str) -> str:
        sql, family = self.find(name)
        if family not in reader:
            raise InsituError(
                f"The column '{name}' of {self.name} is of the kind {family}, but the model was trained on "
                f"{kind} there. Convert it as it was converted for training."
            )
        return reader[family].format(sql)


def guards(plan: Plan, table: TypedTable, actions: Sequence[Action] = STRICT) -> list[Guard]:
    """Returns the guards that have one of these actions, in the order of the actions."""
    settings = plan.settings
    return [
        guard
        for action in actions
        for guard in plan.guards
        if settings.column_actions.get(guard.input.lower(), settings.actions)[guard.rule] == action
        and guard.family in (None, table.find(guard.input)[1])
    ]


def rows(plan: Plan, table: TypedTable, kept: Sequence[str], tested: Sequence[Guard]) -> str:
    """Selects the SQL in `kept` as kept_1, kept_2..., the inputs, and the first guard that a row fails."""
    columns = [f"{sql} AS kept_{number}" for number, sql in enumerate(kept, 1)]
    for each in plan.inputs:
        columns.append(f"{table.read(each.name, plan.readers[each.reader], each.kind)} AS {each.alias}")
        unparsed = plan.readers.get(f"unparsed {each.reader}", {})
        if table.find(each.name)[1] in unparsed:
            columns.append(f"{table.read(each.name, unparsed, each.kind)} AS text_{each.alias}")
    tests = "".join(f"\n      WHEN {guard.condition} THEN {guard.number}" for guard in tested)
    hashed = f"{key.join(plan.hashed)} AS insitu_hash," if (key := plan.settings.key_names) else ""
    listed = ",\n      ".join(columns or ["1 AS one"])
    return f"""SELECT *, {hashed}
    {f"CASE{tests} ELSE 0 END" if tests else "0"} AS insitu_guard
  FROM (
    SELECT
      {listed}
    FROM {table.relation} AS insitu_input
  ) AS insitu_values {table.dialect("from_fence")}"""


def apply(
    plan: Plan,
    name: str,
    rows: str,
    carried: Sequence[str],
    dialect: Dialect,
    store: Callable[[str], str],
    fills_table: bool = False,
) -> str:
    """Returns a WITH clause that runs one of the plan's programs over `rows`, and ends in `insitu_scored`."""
    program = plan.programs[name]
    listed = ", ".join([*carried, *program.source] or ["1 AS one"])
    source = f"{dialect('step_start')}SELECT {listed}\n  FROM ({rows}) AS insitu_rows"
    # A caller who only reads may have no right to store a stage.
    stages = program.stages if fills_table else fewest_stages(program.stages, program.optional_cuts)
    stages = [(), *stages] if len(source) > program.room else stages
    return staged(source, stages, "".join(f"{column}, " for column in carried), store)


def outputs(plan: Plan, dialect: Dialect) -> list[str]:
    """Returns each output of `insitu_scored` under its own name, with NULL for a rejected row."""
    columns, threshold = [], plan.settings.threshold
    for output in plan.programs["score"].outputs:
        sql = threshold.join(output.decision) if threshold and output.decision else f"{RESULT}.{output.alias}"
        masked = dialect("unless_failed", sql, f"insitu_guard + {PROBLEM}")
        columns.append(f"{masked} AS {dialect.identifier(output.name)}")
    return columns


def case(causes: Sequence[Cause], field: str, cause: str = "insitu_cause") -> str:
    """Returns SQL for one field of the cause that has the number `cause`."""
    choices = "".join(f"\n    WHEN {each.number} THEN {getattr(each, field)}" for each in causes)
    return f"CASE {cause}{choices} END" if causes else "NULL"


def score(
    plan: Plan,
    table: TypedTable,
    keep: Sequence[str],
    store: Callable[[str], str],
    further: Sequence[str] = (),
    in_order: bool = False,
    fills_table: bool = False,
) -> str:
    """Selects every row's `keep` columns and outputs, then the `further` columns.

    `in_order` undoes a sort for speed, for an engine whose users rely on the order of rows.
    """
    dialect, program = table.dialect, plan.programs["score"]
    refuse_repeated_names([*(output.name for output in program.outputs), *keep])
    in_order &= any(cte.order_by for stage in program.stages for cte in stage)
    kept = [table.find(name)[0] for name in keep] + ["ROW_NUMBER() OVER ()"] * in_order
    carried = [*(f"kept_{number}" for number in range(1, len(kept) + 1)), "insitu_guard"]
    clause = apply(
        plan, "score", rows(plan, table, kept, guards(plan, table)), carried, dialect, store, fills_table
    )
    named = [f"{RESULT}.kept_{number} AS {dialect.identifier(name)}" for number, name in enumerate(keep, 1)]
    listed = ",\n  ".join([*named, *outputs(plan, dialect), *further])
    return f"{clause}\nSELECT\n  {listed}\nFROM {RESULT}" + f"\nORDER BY kept_{len(kept)}" * in_order


def refuse_repeated_names(names: Sequence[str]) -> None:
    seen = set()
    for name in names:
        if not isinstance(name, str) or not name:
            raise InsituError(f"`keep` takes the names of columns, and {name!r} is not one.")
        if name.lower() in seen:
            raise InsituError(
                f"The result would have two columns called {name!r}. "
                "Leave it out of `keep`, or rename it first."
            )
        seen.add(name.lower())
