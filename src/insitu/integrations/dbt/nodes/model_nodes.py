"""What the nodes of one model are written with: refs, config, and calls of the runner's macros.

Every node that scores opens by setting `plan`, and `input` if it reads the model's input.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from insitu.config.schema import ModelConfig
from insitu.integrations.dbt.nodes.configs import tests_config
from insitu.integrations.dbt.nodes.jinja import Expression, assigned, call, call_block, config_call, printed
from insitu.integrations.dbt.project import Project
from insitu.sql.dialects import Dialect
from insitu.sql.plan import RESULT

PLAN, INPUT, GUARDS = Expression("plan"), Expression("input"), Expression("guards")
CAUSES = Expression("guards + plan.checks")
ACTIVE_GUARDS = call("insitu_guards", PLAN, INPUT, ["block", "reject", "warn"])
# A model reads a time as a number, which would mean nothing to a reader of the history.
TIME_INPUTS = Expression("plan.inputs | selectattr('kind', 'eq', 'time') | map(attribute='name') | list")
VERSION = f"{printed('plan.version_sql')} AS model_version"


@dataclass(frozen=True)
class ModelNodes:
    name: str
    config: ModelConfig
    project: Project
    dialect: Dialect

    @property
    def input(self) -> Expression:
        return Expression(self.project.ref(self.config.input, ("models", self.name, "input")))

    def ref(self, node: str) -> Expression:
        return call("ref", f"{self.name}__{node}")

    def table(self, node: str) -> str:
        return printed(self.ref(node))

    @property
    def has_checked(self) -> bool:
        """Whether a build reads the input once, into `__checked`. A view has to read the input itself."""
        return self.config.materialized != "view"

    @property
    def live_input(self) -> Expression:
        return call("insitu_table", self.input, True)

    @property
    def checked_input(self) -> Expression:
        """The rows of `__checked` where this build has made it, and otherwise the input's own."""
        checked = call("insitu_model_input", self.name, self.input, self.ref("checked"))
        return checked if self.has_checked else self.live_input

    def opening(self, *version: str, live: bool = False) -> str:
        """Sets `plan`, by default to the champion's, and `input`."""
        table = self.live_input if live else self.checked_input
        return assigned(plan=call(f"{self.name}__bundle", *version), input=table)

    @property
    def joining_by_hash(self) -> str:
        """Opens a node whose joins the engine might take for small ones, and then run row by row."""
        setting = self.dialect("before_matching")
        return setting and f"{{%- do {call('run_query', setting)} if insitu_running() %}}"

    def reporting(self, node: str, condition: str = "1 = 1") -> dict[str, str]:
        """Returns the config by which a node tells later ones whether any of its rows meet a condition."""
        return {"post_hook": printed(call("insitu_report_rows", self.name, node, condition))}

    def model(self, config: Mapping[str, Any], *parts: str, after: Sequence[str] = ()) -> str:
        """Returns a model's text. It gets the shared config too, and runs `after` these nodes."""
        return self._node({**self.config.shared_config, **config}, parts, after)

    def test(self, config: Mapping[str, Any], *parts: str, after: Sequence[str] = ()) -> str:
        return self._node({**tests_config(self.config.config), **config}, parts, after)

    def named(self, names: Sequence[str], table: str = RESULT) -> str:
        """Returns a select list that gives kept_1, kept_2... their names back."""
        pairs = zip(kept(names), names, strict=True)
        return ", ".join(f"{table}.{alias} AS {self.dialect.identifier(name)}" for alias, name in pairs)

    def _node(self, config: Mapping[str, Any], parts: Sequence[str], after: Sequence[str]) -> str:
        order = [f"-- depends_on: {' '.join(map(self.table, after))}"] if after else []
        return "\n".join([*([config_call(config)] if config else []), *order, *parts]) + "\n"


def kept(names: Sequence[str]) -> list[str]:
    return [f"kept_{number}" for number in range(1, len(names) + 1)]


def rows(keep: Sequence[str], guards: Any = GUARDS) -> str:
    """Selects the input's `keep` columns as kept_1, kept_2..., its inputs, insitu_hash and insitu_guard."""
    return printed(call("insitu_rows", PLAN, INPUT, keep, guards))


def passing_rows(keep: Sequence[str]) -> str:
    """Selects the same of the rows that no guard rejects."""
    guarded = rows(keep, call("insitu_guards", PLAN, INPUT))
    return f"SELECT * FROM ({guarded}) AS insitu_guarded WHERE insitu_guard = 0"


def applied(program: str, source: str, carried: Any, **options: Any) -> str:
    """Returns a WITH clause that runs a program over the query `source`, and ends in `insitu_scored`."""
    return f"{{% call {call('insitu_apply', PLAN, program, carried, **options)} %}}{source}{{% endcall %}}"


def outputs(program: str, keep: Sequence[str]) -> str:
    return printed(call("insitu_outputs", PLAN, program, keep))


def read(table: Expression, name: str, reader: Any = None) -> str:
    """Returns the SQL for a column of `table`, which the query must call `insitu_input`."""
    return printed(call("insitu_read", table, name, *filter(None, [reader])))


def stop_if(gate: str, **options: Any) -> str:
    return call_block(call("insitu_stop_if", **options), gate)
