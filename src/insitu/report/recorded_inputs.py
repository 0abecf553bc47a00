"""Reads a version's inputs back from the history."""

from insitu.model import Model
from insitu.model.columns import input_readers
from insitu.model.plan import planned_inputs
from insitu.sql.reading import FAMILIES
from insitu.training.input_table import InputTable


def recorded_columns(history: InputTable, name: str) -> list[str]:
    """Returns a column, and those that took its place when its type changed, such as `plan__text`."""
    return list(filter(None, map(history.find, [name, *(f"{name}__{family}" for family in FAMILIES)])))


def recorded_inputs(history: InputTable, model: Model) -> dict[str, str]:
    """Returns SQL for each input as the model reads it. An input that was never recorded is NULL."""
    dialect, found = history.dialect, {}
    names, readers = input_readers(model.graph, model.profile, dialect)
    for each in planned_inputs(model.graph, names):
        reader = readers[each.reader]
        # An input that is also a key or kept is under its own name.
        columns = recorded_columns(history, each.recorded_as) or recorded_columns(history, each.name)
        reads = [
            reader[history.family_of(column)].format(history.column(column))
            for column in columns
            if history.family_of(column) in reader
        ]
        nothing = dialect("to_text" if each.kind == "text" else "to_double", "NULL")
        found[each.name] = f"COALESCE({', '.join([*reads, nothing])})" if reads else nothing
    return found
