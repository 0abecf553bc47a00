"""The probability from which a two-class model predicts its positive class, and what others would give."""

from collections.abc import Sequence
from dataclasses import dataclass

from insitu.monitoring.batches import flag, ratio, subquery
from insitu.sql.dialects import Dialect
from insitu.sql.query import Query, select

NEEDS_PROBABILITY = (
    "That needs one target, two classes and a probability. Choose such a model, or take `threshold` out."
)
_STEPS = 100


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


def threshold_curve_sql(outcomes: str, dialect: Dialect) -> str:
    """Returns what the champion would have flagged at about 100 thresholds, from the highest down.

    Each step flags another hundredth of the rows that it was not fitted on. `gain` is the share of the
    positive rows that is found, and `in_use` is 1 on the step that today's predictions match.
    """
    query = Query(dialect)
    ranked = query.cte(
        "ranked",
        "Rows with the same probability are in the same step.",
        [
            *("actual", "predicted", "probability"),
            f"FLOOR({_STEPS} * ({dialect('to_double', 'RANK() OVER (ORDER BY probability DESC)')} - 1) "
            "/ COUNT(*) OVER ()) AS _step",
        ],
        f"FROM {subquery(outcomes, 'outcomes')}",
        "WHERE version_role = 'champion' AND task = 'binary' AND fitted_on <> 'yes' "
        "AND actual IS NOT NULL AND probability IS NOT NULL",
    )
    steps = query.cte(
        "steps",
        "The step in which the prediction changes is cut in two.",
        ["MIN(probability) AS threshold", "predicted", "COUNT(*) AS _rows", "SUM(actual) AS _positives"],
        f"FROM {ranked} GROUP BY _step, predicted",
    )
    so_far = "OVER (ORDER BY threshold DESC, predicted DESC ROWS UNBOUNDED PRECEDING)"
    totals = query.cte(
        "totals",
        "Sums down to each step, and over all of them.",
        [
            "threshold",
            f"{dialect('to_integer', f'SUM(_rows) {so_far}')} AS flagged",
            f"{dialect('to_integer', f'SUM(_positives) {so_far}')} AS true_positives",
            f"{dialect('to_integer', 'SUM(_positives) OVER ()')} AS _all_positives",
            f"{dialect('to_integer', 'SUM(_rows) OVER ()')} AS _all_rows",
            "SUM(_rows * predicted) OVER () AS _all_flagged",
        ],
        f"FROM {steps}",
    )
    columns = [
        *("threshold", "flagged", "true_positives", "flagged - true_positives AS false_positives"),
        "_all_positives - true_positives AS false_negatives",
        "_all_rows - _all_positives - flagged + true_positives AS true_negatives",
        f"{ratio('true_positives', '_all_positives', dialect)} AS gain",
        f"{flag('flagged = _all_flagged')} AS in_use",
    ]
    return query.write(select(columns, f"FROM {totals} ORDER BY flagged"))
