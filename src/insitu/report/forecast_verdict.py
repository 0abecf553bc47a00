"""Whether a forecast is healthy. The page and `insitu status` show the same findings."""

from functools import partial

from insitu.errors import InsituError
from insitu.forecasts.periods import TOO_NEW
from insitu.phrases import counted, listed
from insitu.report.dbt_results import bad_results
from insitu.report.finding import BUILD, RETRY, Finding, Status
from insitu.report.forecast_tables import ForecastTables
from insitu.report.wording import moment, percent

# Fewer errors than this cannot tell a good forecast from a bad one.
_ENOUGH_ERRORS = 10
_SOURCES = {"history": "the forecasts made", "backtest": "the backtest"}


def forecast_findings(tables: ForecastTables) -> list[Finding]:
    if not tables.is_built:
        return [_failed_build(tables) or Finding("forecast", "failing", "Not built", action=BUILD)]
    return [
        _failed_build(tables) or _forecast(tables),
        _series(tables),
        _accuracy(tables),
        _anomalies(tables),
    ]


def _failed_build(tables: ForecastTables) -> Finding | None:
    """Returns what dbt said of a last run that failed. A forecast's own tests have findings of their own."""
    results = bad_results(tables, "forecast")
    failed = [f"{each.name} failed: {each.message}." for each in results if each.status == "error"]
    skipped = any(each.status == "skipped" and each.name == f"{tables.name}__forecast" for each in results)
    if not failed and not skipped:
        return None
    detail = " ".join(failed) or f"dbt skipped {tables.name}__forecast, because something before it failed."
    return Finding("forecast", "failing", "The last build failed", detail, RETRY)


def _forecast(tables: ForecastTables) -> Finding:
    config, span, found = tables.config, tables.span, partial(Finding, "forecast")
    reload = f"Check the load that feeds {config.input}."
    if not span["first_at"]:
        detail = f"No series of {config.input} has a value in a complete {config.period}."
        return found("failing", "No forecast", detail, reload)
    headline = f"{tables.series.get(None, 0):,} series, {counted(config.horizon, config.period)} ahead"
    if span["first_at"] != span["due_at"]:
        return found("failing", headline, f"The last build stopped before {tables.name}__forecast.", BUILD)
    try:
        if unread := tables.unread_rows:
            change = f"{'gained' if unread > 0 else 'lost'} {counted(abs(unread), 'row')}"
            detail = f"{config.input} has {change} since the last build."
            return found("warning", headline, detail, BUILD, stale=True)
    except InsituError as error:
        return found("failing", "The input cannot be read", str(error), reload)
    first, last = (moment(span[end], config.period) for end in ("first_at", "last_at"))
    return found("healthy", headline, f"From {first} to {last}.")


def _series(tables: ForecastTables) -> Finding:
    skipped = {reason: count for reason, count in tables.series.items() if reason}
    notes = [f"{count:,} because {reason}." for reason, count in skipped.items()]
    if timeless := tables.rows_without_time:
        notes.append(f"Left out for want of a time: {counted(timeless, 'row')}.")
    headline = f"{sum(skipped.values()):,} not forecast" if skipped else "All forecast"
    if not timeless and set(skipped) <= {TOO_NEW}:
        return Finding("series", "healthy", headline, " ".join(notes))
    action = f"`dbt show -s {tables.name}__usable_rows` lists them. Mend or filter them in the input."
    return Finding("series", "warning", headline, " ".join(notes), action)


def _accuracy(tables: ForecastTables) -> Finding:
    """Judges the forecasts that were really made where there are enough, and otherwise the backtest."""
    found = partial(Finding, "accuracy")
    for source, name in _SOURCES.items():
        rows = [row for row in tables.accuracy if row["source"] == source]
        if (count := int(sum(row["found"] for row in rows))) < _ENOUGH_ERRORS:
            continue
        own, naive = (
            sum(int(r["found"]) * r[f"mean_{error}"] for r in rows) for error in ("mae", "naive_mae")
        )
        detail = f"By the mean absolute error of {counted(count, 'period')} in {name}."
        if tables.worst and tables.config.series:
            detail += f" Worst: {listed([tables.label(row) for row in tables.worst[:3]])}."
        if own <= naive + count * tables.rounding:
            better = f"{percent(1 - own / naive)} better than" if own < naive else "As good as"
            return found("healthy", f"{better} the seasonal naive forecast", detail)
        worse = f"{percent(own / naive - 1)} worse" if naive else "Worse"
        action = (
            "Look at the worst series in `insitu report`. If their peaks were known ahead, name them under "
            "`holidays`, `events` or `regressors`."
        )
        return found("warning", f"{worse} than the seasonal naive forecast", detail, action)
    return found(
        "unmeasured", "Too short a history to measure", action="Build again when there are more periods."
    )


def _anomalies(tables: ForecastTables) -> Finding:
    config = tables.config
    latest = (
        config.period if config.anomalies.latest == 1 else counted(config.anomalies.latest, config.period)
    )
    if not tables.anomaly_count:
        return Finding("anomalies", "healthy", f"None in the latest {latest}")
    statuses: dict[str, Status] = {"ignore": "healthy", "warn": "warning", "block": "failing"}
    names = list(dict.fromkeys(map(tables.label, tables.anomalies)))[:3]
    return Finding(
        "anomalies",
        statuses[config.anomalies.action],
        f"{tables.anomaly_count:,} in the latest {latest}",
        f"Largest: {'; '.join(names)}.",
        f"Check that {config.input} was loaded in full. `{tables.name}__anomalies` has each one's bounds.",
    )
