"""Tables as the monitoring nodes read them: through macros that look up types when dbt runs."""

from dataclasses import dataclass

from insitu.integrations.dbt.nodes.jinja import Expression, call, printed
from insitu.integrations.dbt.nodes.model_nodes import PLAN
from insitu.monitoring.reading import Readable, ReaderName

TABLE = {"materialized": "table"}
TARGET = Expression("judged")


@dataclass(frozen=True)
class MacroTable:
    """A `Readable` whose node has set `variable` to the result of `insitu_table`."""

    variable: str

    @property
    def relation(self) -> str:
        return printed(f"{self.variable}.relation")

    def read(self, column: str, reader: ReaderName | None = None, otherwise: str | None = None) -> str:
        if not reader and not otherwise:
            return printed(call("insitu_read", self._table, column))
        return printed(
            call("insitu_monitored", PLAN, self._table, column, reader or "", *filter(None, [otherwise]))
        )

    def match(self, column: str, other: Readable) -> str:
        assert isinstance(other, MacroTable)
        return printed(call("insitu_match", PLAN, self._table, column, Expression(other.variable)))

    def truth(self, column: str) -> str:
        needs = "labels must be what the model predicts. Convert them there."
        return printed(call("insitu_read", self._table, column, Expression(f"{TARGET}.reader"), needs))

    def answers(self) -> str:
        return printed(call("insitu_answers", TARGET, self._table))

    @property
    def _table(self) -> Expression:
        return Expression(self.variable)


def earlier(like: str) -> str:
    """Returns the rows that a node has recorded, or before its first build no rows of a relation like it."""
    return printed(call("insitu_earlier", like))
