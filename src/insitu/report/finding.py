"""The result of one check of a model or a forecast."""

from dataclasses import dataclass
from typing import Literal

Status = Literal["healthy", "unmeasured", "warning", "failing"]

# From best to worst. A model is healthy only if every check was measured.
STATUSES: tuple[Status, ...] = ("healthy", "unmeasured", "warning", "failing")

# The actions that several checks advise.
BUILD = "Run `dbt build`."
RETRY = "Fix the cause, which is in dbt's log, and run `dbt build`."


@dataclass(frozen=True)
class Finding:
    """One check's result, and in `action` what to do next. Only `detail` can hold a value from the data.

    A `stale` finding says no more than that the tables are behind the champion or the input.
    """

    check: str
    status: Status
    headline: str
    detail: str = ""
    action: str = ""
    stale: bool = False

    @property
    def text(self) -> str:
        return " ".join(filter(None, (f"{self.headline}.", self.detail, self.action)))


def worst(statuses: list[Status]) -> Status:
    return max(statuses, key=STATUSES.index)
