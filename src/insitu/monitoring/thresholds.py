"""The probability from which a two-class model predicts its positive class."""

from collections.abc import Sequence
from dataclasses import dataclass

from insitu.sql.dialects import Dialect


@dataclass(frozen=True)
class Threshold:
    """A probability of `value` or more is positive. `costs` are a false positive's and a false negative's."""

    value: float
    costs: Sequence[float] | None = None

    @staticmethod
    def from_costs(false_positive: float, false_negative: float) -> "Threshold":
        """Returns the probability at which acting and not acting are expected to cost the same.

        >>> Threshold.from_costs(5, 15).value
        0.25
        """
        return Threshold(false_positive / (false_positive + false_negative), (false_positive, false_negative))

    def predicted_sql(self, dialect: Dialect) -> str:
        """Returns 1 or 0 from the column `probability`, or else the column `predicted` as it is."""
        value = dialect.number(self.value)
        return f"CASE WHEN probability >= {value} THEN 1 WHEN probability < {value} THEN 0 ELSE predicted END"
