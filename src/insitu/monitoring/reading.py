"""How monitoring reads the columns of predictions and labels, whatever their types in the warehouse."""

from dataclasses import dataclass
from typing import Literal, Protocol

from insitu.monitoring.targets import PlannedTarget
from insitu.sql.dialects import Dialect
from insitu.sql.reading import TIMES, Reader, named_readers
from insitu.sql.scoring import TypedTable

ReaderName = Literal["key", "time_key", "time", "text"]


def monitoring_readers(dialect: Dialect) -> dict[str, Reader]:
    """A `time` is microseconds since 1970 in UTC. A `time_key` is a key that is a time in another table."""
    instant = dialect("instant", "{0}")
    from_text = dialect("instant", dialect("to_timestamp", "{0}"))
    named = named_readers(dialect)
    return {
        **named,
        "time_key": {**named["key"], "text": dialect("to_text", from_text)},
        "time": {**dict.fromkeys((*TIMES, "unknown"), instant), "text": from_text},
    }


class Readable(Protocol):
    """A table under the alias `insitu_input`. dbt looks up its types in a macro, and a backtest in Python."""

    @property
    def relation(self) -> str: ...

    def read(self, column: str, reader: ReaderName | None = None, otherwise: str | None = None) -> str:
        """Returns SQL for a column. With `otherwise`, that SQL stands in for a column that is not there."""

    def match(self, column: str, other: "Readable") -> str:
        """Returns a key column as text that equals that of the same key in the `other` table."""

    def truth(self, column: str) -> str:
        """Returns a column of labels in the kind that the model predicts."""

    def answers(self) -> str:
        """Returns a select list of `answer`, `score_1`, `score_2`... Those that the table lacks are NULL."""


@dataclass(frozen=True)
class PythonTable:
    """A `Readable` whose types are known. The macros in `monitoring.sql` do the same in dbt.

    Only labels and answers need a `target` to be read.
    """

    table: TypedTable
    target: PlannedTarget | None = None

    @property
    def relation(self) -> str:
        return self.table.relation

    def read(self, column: str, reader: ReaderName | None = None, otherwise: str | None = None) -> str:
        if otherwise and not self._has(column):
            return otherwise
        if not reader:
            return self.table.find(column)[0]
        return self.table.read(column, monitoring_readers(self.table.dialect)[reader], reader)

    def match(self, column: str, other: Readable) -> str:
        assert isinstance(other, PythonTable)
        return self.read(column, "time_key" if other.table.find(column)[1] in TIMES else "key")

    def truth(self, column: str) -> str:
        assert self.target
        return self.table.read(column, self.target.reader, "labels")

    def answers(self) -> str:
        assert self.target
        columns = []
        for answer in self.target.answers:
            name = next(filter(self._has, answer.names), None)
            sql = self.table.read(name, answer.reader, "predictions") if name else answer.nothing
            columns.append(f"{sql} AS {answer.alias}")
        return ", ".join(columns)

    def _has(self, column: str) -> bool:
        return column.lower() in map(str.lower, self.table.families or ())
