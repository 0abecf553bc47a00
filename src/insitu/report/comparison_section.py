"""Which of two versions is better. They are compared only on rows that both predicted and neither learned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from insitu.monitoring.bins import MIN_LEVEL_ROWS
from insitu.phrases import counted
from insitu.report.charts import Chart
from insitu.report.performance_section import trend
from insitu.report.scores import Score, measured_scores, stored_score
from insitu.report.tables import ModelTables
from insitu.report.wording import number, signed

# A gain's standard error comes from 16 parts of the rows. This is Student's t for a 95% interval from them.
_REACH = 2.131
_ROLES = {"challenger": "challenger", "former": "former version"}


@dataclass(frozen=True)
class Comparison:
    """The champion beside an `other` version. `scores` pairs their metrics, with the main one first."""

    other: str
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
    if rows and "gain" not in rows[0]:
        detail = f"An earlier release built {tables.name}__comparison."
        return Comparison(
            other, "The comparison is out of date", detail, "Run `insitu generate` and `dbt build`."
        )
    is_enough = rows and rows[1]["row_count"] >= tables.config.monitor.expect.min_rows
    if not is_enough or rows[1]["gain"] is None or rows[1]["gain_error"] is None:
        return _on_holdout(tables, other) or _undecided(tables, other, rows[0]["row_count"] if rows else 0)
    ours, theirs = (measured_scores(tables, row) for row in rows[:2])
    scores = [(score, theirs[name]) for name, score in ours.items() if name in theirs]
    main, gain, reach = scores[0][0].metric, rows[1]["gain"], _REACH * rows[1]["gain_error"]
    values = f"{main.title} {number(scores[0][1].value)} against the champion's {number(scores[0][0].value)}"
    basis = f"It has {values}, on the {counted(rows[0]['row_count'], 'labelled row')} that both scored."
    if rows[0]["unverified_rows"]:
        basis += f" One of them may have been fitted on {rows[0]['unverified_rows']:,} of these."
    promote = f"Run `insitu promote {tables.name} {other}`, and then `dbt build`." if tables.history else ""
    periods = [row for row in rows[2:] if row["row_count"] >= MIN_LEVEL_ROWS]
    return replace(
        _verdict(tables, other, Score(main, gain, (gain - reach, gain + reach)), basis, promote),
        scores=scores,
        chart=trend(tables, f"{main.title} on shared rows", main, periods) if with_chart else None,
    )


def _on_holdout(tables: ModelTables, other: str) -> Comparison | None:
    """Returns what `promote: best` found, if it held this version against today's champion."""
    contest = tables.registry.last_contest(other) if tables.registry else None
    if not contest or contest.champion != tables.champion:
        return None
    gain = stored_score(tables, contest.metric, contest.gain)
    basis = f"Both were measured on {counted(contest.gain.rows or 0, 'held-out row')} when it was trained."
    # A better version that was not promoted fell short of the margin, or refused more rows.
    advice = f"See `insitu compare {tables.name} champion {other}` before you promote it."
    return _verdict(tables, other, gain, basis, advice) if gain.interval else None


def _verdict(tables: ModelTables, other: str, gain: Score, basis: str, if_better: str) -> Comparison:
    """`gain` is how much better the other version's metric is, so it is positive for a lower error too."""
    assert gain.interval
    name, (low, high) = _ROLES[tables.role(other)], gain.interval
    interval = f"95% interval {signed(low)} to {signed(high)}"
    detail = f"{basis} Its gain in {gain.metric.title} is {signed(gain.value)} ({interval})."
    if low > 0:
        return Comparison(other, f"The {name} is better than the champion", detail, if_better)
    if high < 0:
        return Comparison(other, f"The champion is better than the {name}", detail, "Keep the champion.")
    return Comparison(
        other, f"The {name} is neither clearly better nor worse", detail, "Keep the champion for now."
    )


def _undecided(tables: ModelTables, other: str, shared_rows: int) -> Comparison:
    config, role, actions = tables.config, tables.role(other), []
    if config.train:
        actions.append(f"`insitu compare {tables.name} champion {other}` measures both on one hold-out.")
    if role == "challenger":
        waits = config.shadow and config.monitor.labels
        actions.append(
            "More labels will tell."
            if waits
            else "`shadow: true` and `monitor.labels` judge both on new rows."
        )
    detail = f"The two share {counted(shared_rows, 'labelled row')}, and metrics on other rows say little."
    return Comparison(other, f"Too little is known to judge the {_ROLES[role]}", detail, " ".join(actions))
