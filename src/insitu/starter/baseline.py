"""A first model for a file: what it predicts, and from which columns."""

from dataclasses import dataclass, replace

from insitu.errors import InsituError
from insitu.starter.checks import CellCheck
from insitu.starter.keys import check_key, has_key
from insitu.starter.reader import Reader, quoted
from insitu.starter.request import Request
from insitu.starter.source import Source, open_source
from insitu.starter.staging import Role, StagedColumn, staging_columns
from insitu.training.settings import MOST_CLASSES, are_few_enough_for_classes

_FEWEST_ROWS = 10


@dataclass(frozen=True)
class Baseline:
    """`copied` says that DuckDB reads a UTF-8 copy of the file. `classes` is 0 for a regression."""

    reader: Reader
    copied: bool
    columns: list[StagedColumn]
    rows: int
    keyless: int
    labelled: int
    classes: int

    def names(self, role: Role, *kinds: str) -> list[str]:
        """Returns the columns of a role: of these kinds, or else of any."""
        return [each.name for each in self.columns if each.role == role and (each.kind in kinds or not kinds)]

    @property
    def has_key(self) -> str:
        """A condition on the staging model's rows."""
        return " and ".join(f"{quoted(name)} is not null" for name in self.names("key"))


def plan_baseline(request: Request) -> Baseline:
    with open_source(request) as source:
        columns = staging_columns(source, request)
        keyless = check_key(source, columns)
        at, label = next((at, column) for at, column in enumerate(columns) if column.role == "label")
        columns[at], labelled, classes = _target(source, label, request.task, has_key(columns))
    baseline = Baseline(source.reader, source.copied, columns, source.rows, keyless, labelled, classes)
    if not baseline.names("feature"):
        unused = "".join(f" '{each.name}': {each.note}." for each in columns if each.role == "unused")
        raise InsituError(
            f"{request.location.name} has no column to learn from beside the key and the label.{unused} "
            "Join the features to it first."
        )
    return baseline


def _target(
    source: Source, label: StagedColumn, task: str | None, keyed: str
) -> tuple[StagedColumn, int, int]:
    """Returns the label as it is staged, the number of rows that have one, and the number of classes."""
    if label.kind in ("date", "other") or (task == "regression" and label.kind != "number"):
        wanted = "numbers" if task == "regression" else "numbers or classes"
        raise InsituError(f"The label '{label.name}' does not hold {wanted}. Choose another column.")
    values = f"(select {label.sql} as cell from cells where {keyed})"
    is_whole = "bool_and(cell = floor(cell) and abs(cell) < 1e15)" if label.kind == "number" else "true"
    ((labelled, distinct, whole),) = source.fetch(
        f"select count(cell), count(distinct cell), {is_whole} from {values}"
    )
    if labelled < _FEWEST_ROWS or distinct < 2:
        found = (
            f"a value in only {labelled} rows" if labelled < _FEWEST_ROWS else "the same value in every row"
        )
        raise InsituError(
            f"The label '{label.name}' has {found}. Training needs {_FEWEST_ROWS} rows or more, "
            "with at least two different values."
        )
    few = whole and are_few_enough_for_classes(distinct, labelled)
    if task == "regression" or (task is None and label.kind == "number" and not few):
        return label, labelled, 0
    if distinct > min(MOST_CLASSES, labelled / 2) or not whole:
        raise InsituError(
            f"The label '{label.name}' has {distinct:,} different values in {labelled:,} rows, which are not "
            f"classes: those are texts or whole numbers that repeat, {MOST_CLASSES} at most. "
            "Group its values, or choose another column."
        )
    if label.kind == "number":
        problem = "is not a whole number like the other classes. Correct it"
        check = CellCheck(label.name, "cell <> floor(cell) or abs(cell) >= 1e15", problem, label.sql)
        label = replace(label, sql=f"cast({label.sql} as bigint)", checks=(*label.checks, check))
    return label, labelled, distinct
