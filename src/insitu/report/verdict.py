"""Whether a model is healthy. The page and `insitu status` show the same findings."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from insitu.config.training_settings import feature_summaries
from insitu.errors import InsituError
from insitu.integrations.dbt.nodes.registry.python_platforms import PLATFORMS
from insitu.integrations.dbt.target.run_dbt import find_program
from insitu.monitoring.batches import ENOUGH_ROWS
from insitu.phrases import counted, listed
from insitu.report.dbt_results import bad_results
from insitu.report.finding import BUILD, RETRY, Finding, Status, worst
from insitu.report.overdue_labels import scored_without_labels
from insitu.report.tables import ModelTables, Row
from insitu.report.wording import during, levels, metric_name, moment, number, percent, segment
from insitu.scoring.volume import ACCEPTING_VARIABLE
from insitu.training.definitions import changed_features

_BY_SEVERITY: dict[str, Status] = {"warn": "warning", "error": "failing"}
# The tests whose result the findings work out again from the tables, in more detail.
_RESTATED_TESTS = (
    *("no_rejected_rows", "accepted_values", "not_null", "in_range", "steady_volume"),
    *("no_drift", "usable_labels", "meets_limits"),
)
_BASES = {
    "holdout": "its hold-out had",
    "reported": "it was registered with",
    "first period": "it began with",
}


_WITHOUT_OUTCOME = ("clustering", "transformation")


class _Found(NamedTuple):
    status: Status
    headline: str
    detail: str = ""
    action: str = ""
    stale: bool = False


class _Problem(NamedTuple):
    status: Status
    detail: str
    action: str


def findings(tables: ModelTables) -> list[Finding]:
    checks = {"scoring": _scoring, "rejected": _rejected, "drift": _drift, "performance": _performance}
    return [Finding(name, *check(tables)) for name, check in checks.items()]


def _scoring(tables: ModelTables) -> _Found:
    name, scored = tables.name, sum(tables.scored.values())
    if not tables.champion or not tables.has("predictions"):
        headline = "Not built" if tables.champion else "No version"
        start = f"`dbt build -s +{name}__predictions+`" if tables.champion else _first_version(tables)
        errors = _errors(tables)
        return _Found("failing", headline, errors, f"{'Fix that, and run' if errors else 'Run'} {start}.")
    headline = f"{counted(scored, 'row')} scored"
    failures = list(_failures(tables))
    # After a failure, that the tables are behind is no news.
    has_failed = any(each.status == "failing" for each in failures)
    if problems := failures + [each for each in _staleness(tables) if each[0] == "failing" or not has_failed]:
        statuses, details, actions = zip(*problems, strict=True)
        action = " ".join(dict.fromkeys(actions))
        # An alert has the headline and no detail, so the headline must not sound like a success.
        headline = "The last build failed" if RETRY in actions else headline
        return _Found(worst(list(statuses)), headline, " ".join(details), action, stale=not failures)
    built = f", built {moment(tables.built_at)} UTC" if tables.built_at else ""
    return _Found("healthy", headline, f"Version {tables.champion}{built}.")


def _errors(tables: ModelTables) -> str:
    failed = [each for each in bad_results(tables) if each.status in ("error", "fail")]
    return " ".join(f"{each.name} failed: {each.message}." for each in failed[:3])


def _failures(tables: ModelTables) -> Iterator[_Problem]:
    """Yields what dbt said of the last run, and what the tables show where its results are not at hand."""
    name, guards, given = tables.name, tables.config.guards, tables.config.input
    restated = [f"{name}__{test}" for test in _RESTATED_TESTS]
    results = [each for each in bad_results(tables) if each.status == "error" or each.name not in restated]
    failed = [each for each in results if each.status in ("error", "fail")]
    if differing := tables.query("parity", "SELECT COUNT(*) AS found FROM $node HAVING COUNT(*) > 0"):
        probes = counted(differing[0]["found"], "probe row")
        yield _Problem(
            "failing",
            f"The test {name}__parity failed: this engine's answers differ on {probes}.",
            f"Do not use these predictions. `insitu verify {name}` shows the rows that differ.",
        )
    for each in failed[:3]:
        if not (differing and each.name == f"{name}__parity"):
            yield _Problem("failing", f"{each.name} failed: {each.message}.", RETRY)
    if failed[3:]:
        yield _Problem("failing", f"So did {listed([each.name for each in failed[3:]], 2)}.", RETRY)
    if not failed and (skipped := [each.name for each in results if each.status == "skipped"]):
        detail = f"dbt skipped {listed(skipped, 2)}, because something before it failed."
        yield _Problem("failing", detail, RETRY)
    if warned := [each.name for each in results if each.status == "warn"]:
        yield _Problem("warning", f"dbt warned of {listed(warned)}.", f"See `dbt show -s {warned[0]}`.")
    if f"{name}__predictions" in (each.name for each in failed):
        return  # The gate's own message has said why.
    features = feature_summaries(tables.project.config.features, tables.project.root)
    if changed := [f"{row.node}.{row.column_name}" for row in changed_features(tables.definitions, features)]:
        detail = f"A new definition of {listed(changed)} stops scoring."
        yield _Problem("failing", detail, f"Undo the change, or {_retrain(tables)}.")
    reload = f"Check the load that feeds {given}."
    if not tables.input_rows and not guards.allow_empty:
        yield _Problem("failing", f"{given} has no rows, which stops the build.", reload)
    elif guards.volume != "ignore" and tables.volume and tables.volume["shrunk"]:
        found, usual = counted(tables.volume["row_count"], "row"), f"{tables.volume['usual_rows']:,.0f}"
        yield _Problem(
            "failing" if guards.volume == "block" else "warning",
            f"{given} has shrunk to {found}, where it usually has {usual}.",
            f"{reload} If that size is right, run `dbt build --vars '{ACCEPTING_VARIABLE}: {name}'`.",
        )


def _staleness(tables: ModelTables) -> Iterator[_Problem]:
    hours, scored = tables.config.monitor.max_age_hours, sum(tables.scored.values())
    age = datetime.now(UTC).replace(tzinfo=None) - tables.built_at if tables.built_at else None
    if hours and age and age > timedelta(hours=hours):
        detail = f"Last built {moment(tables.built_at)} UTC, over {hours:g} hours ago."
        yield _Problem("failing", detail, "Check the job that runs dbt.")
    if others := sorted(set(tables.scored) - {tables.champion}):
        yield _Problem("warning", f"By {listed(others)}, but the champion is {tables.champion}.", BUILD)
    elif scored + sum(row["found"] for row in tables.rejected) != tables.input_rows:
        detail = f"{tables.config.input} now has {counted(tables.input_rows, 'row')}."
        yield _Problem("warning", detail, BUILD)
    elif tables.config.history and (missing := tables.unrecorded_predictions):
        yield _Problem("warning", f"{tables.name}__history lacks {counted(missing, 'prediction')}.", BUILD)


def _first_version(tables: ModelTables) -> str:
    train = tables.config.train
    if not train:
        return f"`insitu register {tables.name} FILE`"
    # `insitu train` always works. dbt may lack a setting that it needs, or be dbt 2, which trains nothing.
    platform = PLATFORMS.get(tables.warehouse.dialect.name)
    in_dbt = train.in_dbt and platform and not platform.needs and not find_program()
    return "`dbt build`, which trains one" if in_dbt else f"`insitu train {tables.name}`"


def _retrain(tables: ModelTables) -> str:
    """Returns the end of a sentence that says how this model gets a new version."""
    if tables.config.file:
        return f"fit again, save to {tables.config.file} and run `insitu generate`"
    if tables.config.train:
        return f"retrain with `insitu train {tables.name}`"
    return f"fit again and run `insitu register {tables.name} FILE`"


def _out_of_date(status: Status, version: str) -> _Found:
    return _Found(status, "Out of date", f"It was measured for {version}.", BUILD, stale=True)


def _rejected(tables: ModelTables) -> _Found:
    if not tables.has("rejected") or not tables.champion:
        return _Found("unmeasured", "Not built")
    try:
        _ = tables.served_model
    except InsituError as error:
        return _Found("unmeasured", "The champion cannot be loaded here", str(error))
    name, given = tables.name, tables.config.input
    try:
        guards = tables.guard_counts
    except InsituError as error:
        return _Found("failing", "The input cannot be scored", str(error), f"Fix {given}. {BUILD}")

    def causes(reasons: Sequence[str]) -> str:
        named = [
            f"{each} ({levels(found)})" if (found := guards.unseen.get(each)) else each for each in reasons
        ]
        return listed(named, 2)

    rejected, warned = sum(row["found"] for row in tables.rejected), sum(guards.warned.values())
    share, limit = rejected / max(tables.input_rows, rejected, 1), tables.config.guards.max_rejected
    headline = f"{counted(rejected, 'row')} rejected ({percent(share)})" if rejected else "No rows rejected"
    refused = causes([row["reason"] for row in tables.rejected])
    action = f"Fix the values in {given}"
    action += f" or, if a new level is real, {_retrain(tables)}." if guards.unseen else ", or set `guards`."
    action += f" The rejected rows are in {name}__rejected." * bool(rejected)
    if guards.blocked:
        return _Found("failing", headline, f"A guard blocks the build: {causes([*guards.blocked])}.", action)
    if others := [row["model_version"] for row in tables.rejected if row["model_version"] != tables.champion]:
        return _out_of_date("warning", others[0])
    if share > limit:
        return _Found("failing", headline, f"More than {percent(limit)} stops the build: {refused}.", action)
    warning = f"{counted(warned, 'row')} met a guard that warns: {causes([*guards.warned])}."
    if details := [f"{refused}."] * bool(rejected) + [warning] * bool(warned):
        return _Found("warning", headline, " ".join(details), action)
    return _Found("healthy", headline, "Every row passed its guards.")


def _drift(tables: ModelTables) -> _Found:
    monitor, rows = tables.config.monitor, tables.drift
    if not monitor.drift:
        return _Found("unmeasured", "Turned off")
    if not tables.has("predictions"):
        return _Found("unmeasured", "Not built")
    if not rows:
        return _Found(
            "unmeasured", "Not measured", "", "It needs a build, and a model compiled with `sample=`."
        )
    if rows[0]["model_version"] != tables.champion:
        return _out_of_date("warning", rows[0]["model_version"])
    batch = during(rows[0]["period"], monitor.period) if monitor.time else ""
    status = _BY_SEVERITY[monitor.drift.severity]
    action = (
        f"Look for a fault upstream of {tables.config.input}. If the change is real, {_retrain(tables)}; "
        "if it is harmless, add the column to `monitor.drift.ignore`."
    )
    if drifted := [_column_name(tables, row) for row in rows if row["drifted"]]:
        headline = f"{len(drifted)} of {counted(len(rows), 'column')} drifted"
        return _Found(status, headline, f"{listed(drifted)}{batch}.", action)
    if segments := tables.drifted_segments:
        named = [f"{_column_name(tables, row)} where {segment(row)}" for row in segments]
        headline = f"Drift in {counted(len(set(map(segment, segments))), 'segment')}"
        return _Found(status, headline, f"{listed(named)}{batch}.", action)
    if tables.scores_its_training_rows:
        detail = f"{tables.config.input} still holds mostly the rows that this version learned from."
        return _Found("unmeasured", "No new rows to compare", detail, "Score new rows to measure it.")
    size = max(row["row_count"] for row in rows)
    compared = f"{counted(len(rows), 'column')} compared with training, over {counted(size, 'row')}{batch}."
    if size < ENOUGH_ROWS:
        return _Found("unmeasured", "Too few rows to rule out drift", compared)
    return _Found("healthy", "No drift", compared)


def _column_name(tables: ModelTables, row: Row) -> str:
    is_probability = (row["column_role"], row["column_name"]) == ("output", "probability")
    return row["column_name"] + f" of class {tables.positive_class}" * (
        is_probability and tables.positive_class is not None
    )


def _performance(tables: ModelTables) -> _Found:
    monitor, name = tables.config.monitor, tables.name
    if not monitor.labels:
        has_outcome = not tables.champion_model or tables.champion_model.task not in _WITHOUT_OUTCOME
        return _Found(
            "unmeasured", "No labels", "", "Add `monitor.labels` to measure it on new rows." * has_outcome
        )
    if not tables.has("comparison") or not tables.has("performance"):
        return _Found("unmeasured", "Not built", "", f"Run `dbt build -s +{name}__outcomes+`.")
    if former := tables.performance_built_for:
        return _out_of_date("unmeasured", former)
    if tables.lacks_metrics:
        detail, action = f"{name}__performance lacks some metrics.", "Run `insitu generate` and `dbt build`."
        return _Found("unmeasured", "Out of date", detail, action, stale=True)
    own = {row["period"]: row for row in tables.performance if row["model_version"] == tables.champion}
    limits = tables.limits
    if own and own[None]["row_count"]:
        found = _measured(tables, own[limits[0]["period"] if limits else None], limits)
    elif own:
        fitted = counted(own[None]["fitted_rows"], "labelled row")
        found = _Found("unmeasured", "Waiting for labels", f"This version was fitted on all {fitted}.")
    else:
        none = f"{monitor.labels.input} has none for this version's predictions."
        found = _Found("unmeasured", "Waiting for labels", none)
    if tables.has_unusable_labels and found.status in ("healthy", "unmeasured"):
        return _Found(
            "warning",
            found.headline if own else "No usable labels",
            "Some labels contradict each other or are of no class.",
            f"Fix them in {monitor.labels.input}. They are the rows of {name}__outcomes with no `actual`.",
        )
    return found


def _measured(tables: ModelTables, judged: Row, limits: list[Row]) -> _Found:
    monitor = tables.config.monitor
    metric = next(name for name in (judged["main_metric"], "accuracy") if judged[name] is not None)
    headline = f"{metric_name(metric)} {number(judged[metric])}"
    rows = f"{counted(judged['row_count'], 'labelled row')}{during(judged['period'], monitor.period)}"
    if judged["fitted_rows"]:
        rows += f", leaving out {judged['fitted_rows']:,} that it was fitted on"
    if missed := [_missed(row, judged["positive_class"]) for row in limits if row["missed"]]:
        detail = f"{'; '.join(missed)}, on {rows}."
        return _Found(_BY_SEVERITY[monitor.expect.severity], headline, detail, _after_a_miss(tables))
    action = ""
    if not limits:
        doubt = f"It takes {monitor.expect.min_rows:,} with more than one outcome among them to judge."
    elif undefined := [metric_name(row["metric"]) for row in limits if row["metric_value"] is None]:
        doubt = f"{listed(undefined)} cannot be measured on them."
    elif judged["unverified_rows"]:
        doubt = f"{judged['unverified_rows']:,} were labelled before it served, and may be its training rows."
    elif any(row["basis"] != "expect" and row["reference"] is None for row in limits):
        doubt, action = "It has no hold-out or earlier period to be held to.", "Set `monitor.expect`."
    elif newest := scored_without_labels(tables, judged["period"]):
        doubt = f"Later labels are overdue: it has scored rows{during(newest, monitor.period)}."
        action = "Check that labels still arrive. If they take this long, set `monitor.labels.delay`."
    else:
        return _Found("healthy", headline, f"On {rows}.")
    return _Found("unmeasured", headline, f"On {rows}. {doubt}", action)


def _after_a_miss(tables: ModelTables) -> str:
    action = f"Check the labels and any drifted input, then {_retrain(tables)}."
    if tables.history and tables.history.challenger:
        return f"{action} `insitu compare {tables.name}` says whether the challenger does better."
    if tables.history and tables.history.champions[1:]:
        return f"{action} `insitu rollback {tables.name}` returns to the champion before."
    return action


def _missed(limit: Row, positive_class: str | None) -> str:
    measured = f"{metric_name(limit['metric'], positive_class)} {number(limit['metric_value'])}"
    if limit["basis"] == "expect":
        return f"{measured} missed its limit of {limit['expected']:g}"
    if limit["basis"] == "interval":
        return f"The {percent(limit['reference'])} interval covered only {percent(limit['metric_value'])}"
    if limit["basis"] == "chance":
        return f"{measured} is no better than a blind guess"
    reference = f"{_BASES[limit['basis']]} {number(limit['reference'])}"
    return f"{measured} missed its limit of {number(limit['expected'])} ({reference})"
