"""The plan: everything that scoring one model version on one engine needs, as frozen data.

Python decides all of it. A runner adds only what it finds when it runs: the types of the input's columns,
and the columns that the caller wants carried along. `insitu.sql.scoring` is the Python runner's half of
that, and the macros in `integrations/dbt/macros/scoring.sql` are dbt's. A plan is stored as JSON, in which
dbt 2 sorts the keys of a mapping, so whatever has an order is a tuple.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from insitu.sql.reading import Family, Reader

# The shape of the JSON. A runner refuses a plan of a later format.
FORMAT = 1
# Raise this when a fix changes what compiled SQL answers, or when the format changes. A stored plan of an
# earlier revision is compiled again before it scores.
REVISION = 1
# Raise this when plans gain a part that changes no answer. A stored plan that lacks it still scores, and is
# compiled again at the next chance.
PARTS = 4

SOURCE, RESULT, PROBLEM = "insitu_source", "insitu_scored", "insitu_problem"
VERSION_COLUMNS = ("model_version", "input_hash")
THRESHOLD_COLUMN = "decision_threshold"
HISTORY_COLUMNS = ("predicted_at", "dbt_scd_id", "dbt_updated_at", "dbt_valid_from", "dbt_valid_to")

Action = Literal["ignore", "warn", "reject", "block"]
# A guard's kind. Healthy data meets the usual ones, so those have a default action of their own: NULL in a
# column that had gaps in training, and a number that is only a little outside the training range.
Rule = Literal["unseen", "null", "usual_null", "range", "usual_range", "type"]

DEFAULT_ACTIONS: Mapping[Rule, Action] = {
    "unseen": "warn",
    "null": "warn",
    "usual_null": "ignore",
    "range": "warn",
    "usual_range": "ignore",
    "type": "reject",
}


@dataclass(frozen=True)
class PlannedCte:
    """One CTE. The caller's carried columns go between `head` and `body`, each followed by a comma.

    `order_by` sorts rows for speed alone, so it may be left out.
    """

    name: str
    head: str
    body: str
    order_by: str = ""

    def sql(self, carried: str = "", sorts: bool = True) -> str:
        return f"{self.head}{carried}{self.body}{self.order_by * sorts}\n)"


Stage = tuple[PlannedCte, ...]
"""The CTEs of one statement. A runner stores the last one's rows in a table for the next stage to read."""


@dataclass(frozen=True)
class PlannedInput:
    """A column of the input, which is read by the plan's reader of that name and then called `alias`."""

    name: str
    kind: str
    alias: str
    reader: str
    recorded_as: str


@dataclass(frozen=True)
class PlannedOutput:
    """A column of the result, which is called `alias` in the last CTE.

    A prediction that can follow a threshold has a `decision`: the pieces of its SQL around that number.
    """

    name: str
    alias: str
    family: Family
    decision: tuple[str, ...] = ()


@dataclass(frozen=True)
class PlannedProgram:
    """CTEs that read `insitu_source` and end in `insitu_scored`, which has the outputs and `insitu_problem`.

    `source` is the select list that gives the inputs the names that the CTEs read. `room` is the length of
    SQL that the first stage leaves for the rows' own query, which is stored in a table first if it is longer.
    `optional_cuts` counts the ends of stages that are only for speed. If all are, it can be one statement.
    """

    source: tuple[str, ...]
    stages: tuple[Stage, ...]
    outputs: tuple[PlannedOutput, ...]
    room: int
    text_bytes: int
    tree_splits: int
    optional_cuts: int = 0


@dataclass(frozen=True)
class Cause:
    """A reason to reject a row. A guard's `number` is positive, and that of a library's check negative.

    `reason`, `column_name` and `value` are SQL for the columns of those names, and `value` reads `alias`.
    """

    number: int
    reason: str
    column_name: str
    value: str
    alias: str | None


@dataclass(frozen=True)
class Guard(Cause):
    """A test of one input. With a `family`, it applies only while the column's type is of that family."""

    input: str
    rule: Rule
    condition: str
    family: Family | None = None


@dataclass(frozen=True)
class Parity:
    """Made-up rows with their recorded answers, and the SELECT that compares `insitu_scored` with those.

    `carried` are the columns of `rows` that `comparison` reads, and `inputs` describes each row in words.
    """

    rows: str
    carried: tuple[str, ...]
    comparison: str
    inputs: tuple[str, ...]


@dataclass(frozen=True)
class PlanSettings:
    """The part of a plan that comes from `insitu.yml`. It changes with no need to compile a version again.

    `column_actions` is by lower-case column name. `key_names` is SQL for the first part of a row's hash,
    and `threshold` is SQL for the probability from which the positive class is predicted.
    """

    name: str = "the model"
    actions: Mapping[Rule, Action] = field(default_factory=lambda: DEFAULT_ACTIONS)
    column_actions: Mapping[str, Mapping[Rule, Action]] = field(default_factory=dict)
    key_names: str | None = None
    threshold: str | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    """`version_sql` is the version as SQL, and `hashed` the SQL for a row's hash around `key_names`.

    A program of a version that runs in Python joins the CTE `insitu_computed`, which the runner must define.
    """

    version: str
    version_sql: str
    inputs: tuple[PlannedInput, ...]
    readers: Mapping[str, Reader]
    programs: Mapping[str, PlannedProgram]
    guards: tuple[Guard, ...]
    checks: tuple[Cause, ...]
    hashed: tuple[str, str]
    parity: Parity | None = None
    monitoring: Any = None
    joins_computed: bool = False
    settings: PlanSettings = field(default_factory=PlanSettings)
    format: int = FORMAT
    revision: int = REVISION
