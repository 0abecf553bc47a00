"""Which of two versions is better. They are compared only on rows that both predicted and neither learned."""

from collections.abc import Sequence
from dataclasses import dataclass

from insitu.report.charts import Chart
from insitu.report.performance_section import trend
from insitu.report.scores import Score, measured_scores
from insitu.report.tables import ModelTables, Row
from insitu.report.wording import counted, number, signed

# A gain's standard error comes from 16 parts of the rows. This is Student's t for a 95% interval from them.
_REACH = 2.131


@dataclass(frozen=True)
class Comparison:
    """The champion beside an `other` version. `scores` pairs their metrics, with the main one first.

    `side` is 1 where the other is clearly better, -1 where it is clearly worse, and otherwise 0.
    """

    other: str
    side: int
    headline: str
    detail: str
    action: str = ""
    scores: Sequence[tuple[Score, Score]] = ()
    chart: Chart | None = None


def comparisons(tables: ModelTables) -> list[Comparison]:
    """Returns the challenger's comparison, and then that of each other version that has labelled rows."""
    challenger = tables.history.challenger if tables.history else None
    measured = [row["model_version"] for row in tables.performance if row["row_count"]]
    others = dict.fromkeys([*([challenger.version] if challenger else []), *measured])
    others.pop(tables.champion, None)
    return [_comparison(tables, other, not place) for place, other in enumerate(others)]


def _comparison(tables: ModelTables, other: str, with_chart: bool) -> Comparison:
    pair = {other, tables.champion}
    rows = [row for row in tables.comparison if {row["model_version"], row["compared_with"]} == pair]
    rows.sort(key=lambda row: (str(row["period"] or ""), row["model_version"] == other))
    if not rows:
        return _on_no_rows(tables, other)
    ours, theirs = (measured_scores(tables, row) for row in rows[:2])
    scores = [(score, theirs[name]) for name, score in ours.items() if name in theirs]
    basis = f"the {counted(rows[0]['row_count'], 'labelled row')} that both scored"
    side, headline, detail, action = _verdict(tables, other, scores, _gain_interval(tables, rows[1]), basis)
    if rows[0]["unverified_rows"]:
        detail += f" One of them may have been fitted on {rows[0]['unverified_rows']:,} of these."
    main = scores[0][0].metric
    chart = trend(tables, f"{main.title} on shared rows", main, rows[2:]) if with_chart else None
    return Comparison(other, side, headline, detail, action, scores, chart)


def _gain_interval(tables: ModelTables, row: Row) -> tuple[float, float] | None:
    if row.get("gain_error") is None or row["row_count"] < tables.config.monitor.expect.min_rows:
        return None
    return row["gain"] - _REACH * row["gain_error"], row["gain"] + _REACH * row["gain_error"]


def _verdict(
    tables: ModelTables,
    other: str,
    scores: Sequence[tuple[Score, Score]],
    gain: tuple[float, float] | None,
    basis: str,
) -> tuple[int, str, str, str]:
    """`gain` is the 95% interval of how much better the other version's main metric is."""
    (ours, theirs), role = scores[0], tables.role(other)
    name = "challenger" if role == "challenger" else "former version"
    measured = f"{ours.metric.title} {number(theirs.value)} against the champion's {number(ours.value)}"
    if gain is None:
        return 0, "Too few rows to say which is better", f"{measured}, on {basis}.", "Wait for more labels."
    side, sign = (gain[0] > 0) - (gain[1] < 0), 1 if ours.metric.better == "higher" else -1
    low, high = sorted(sign * end for end in gain)
    difference = f"{signed(theirs.value - ours.value)} (95% interval {signed(low)} to {signed(high)})"
    detail = f"The {name} has {measured}, on {basis}. The difference is {difference}."
    if side > 0:
        promote = f"`insitu promote {tables.name} {other}`, and then `dbt build`." if tables.history else ""
        return side, f"The {name} is better than the champion", detail, promote and f"Run {promote}"
    if side < 0:
        return side, f"The champion is better than the {name}", detail, "Keep the champion."
    return side, f"The {name} is neither clearly better nor worse", detail, "Keep the champion for now."


def _on_no_rows(tables: ModelTables, other: str) -> Comparison:
    detail = "The two have no labelled row in common, and metrics on different rows say little."
    action = f"`insitu compare {tables.name} champion {other}` measures both on one hold-out." * bool(
        tables.config.train
    )
    if tables.role(other) == "challenger" and not tables.config.shadow:
        action += " With `shadow: true` and `monitor.labels`, both are judged on new rows."
    return Comparison(
        other,
        0,
        "Not yet compared with the " + tables.role(other).replace("former", "former version"),
        detail,
        action.strip(),
    )
