"""SQL that turns histograms into distances, and decides which columns have drifted."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from insitu.monitoring.batches import ENOUGH_ROWS, flag, ratio, subquery
from insitu.monitoring.growth import RISING_NAMES, Direction, RecordedInputs, surges
from insitu.sql.dialects import Dialect
from insitu.sql.query import Cte, Query, group_by, select

# PSI takes the logarithm of every share, so an empty bin counts as this much.
SMALLEST_SHARE = 1e-4
# A column that trends has drifted once this share of its rows has gone against the trend, or become NULL.
AGAINST_TREND = 0.1

_BATCH = ("model_version", "measured_at", "period", "segment_column", "segment")
_COLUMN = (*_BATCH, "column_name", "column_role")
_SHARES = ("null_rate", "training_null_rate", "unseen_share", "out_of_range_share")
_MEASURES = ("psi", "jensen_shannon", "ks", *_SHARES)
_OVER_BATCH = f"OVER (PARTITION BY {', '.join(_BATCH)})"
_ORDERED = "'below', 'range', 'above'"

DRIFT_COLUMNS = (*_COLUMN, "row_count", *_MEASURES, "significant", "drifted")


@dataclass(frozen=True)
class DriftRules:
    """When a column counts as drifted. `trending` has the direction of columns, by lower-case name.

    The `recencies` among them rise only for entities that have gone quiet, so their low end must stay.
    """

    threshold: float
    false_alarm_rate: float
    ignore: Sequence[str] = ()
    trending: Mapping[str, Direction] = field(default_factory=dict)
    recencies: Sequence[str] = ()


def drift_sql(
    histograms: str,
    rules: DriftRules,
    dialect: Dialect,
    baselines: str | None = None,
    history: RecordedInputs | None = None,
) -> str:
    """Returns a row per batch and column. A segment is compared with its own rows in `baselines`.

    The `history` shows whether a column that rises with time has risen suddenly.
    """
    query = Query(dialect)
    distances = _distances(query, _shares(query, _slots(query, histograms, baselines)), rules)
    tested = _tested(query, distances, rules, history)

    def some_input(condition: str) -> str:
        return f"MAX(CASE WHEN column_role = 'input' THEN {condition} ELSE 0 END) {_OVER_BATCH}"

    judged = query.cte(
        "judged",
        "A model is surer of its training rows than of new ones, so a score drifts only with an input.\n"
        "`_moved` is 1 where only trending or ignored inputs have moved far, which would explain the score.",
        [
            "*",
            f"{some_input('_unlikely * _counts')} AS _changed",
            f"{some_input('_large * _unlikely * (1 + _counts)')} AS _moved",
        ],
        f"FROM {tested}",
    )
    drifted = "_large * _unlikely * _counts * _changed = 1 AND _moved <> 1"
    columns = [
        *_COLUMN,
        f"{dialect('to_integer', '_n')} AS row_count",
        *_MEASURES,
        f"{dialect('to_boolean', '_unlikely = 1')} AS significant",
        f"{dialect('to_boolean', drifted)} AS drifted",
    ]
    return query.write(select(columns, f"FROM {judged}"))


def _slots(query: Query, histograms: str, baselines: str | None) -> Cte:
    rows, reference = subquery(histograms, "histograms"), "training_rows"
    if baselines:
        identity = ("model_version", "segment_column", "segment", "column_number", "bin")
        recorded = query.cte(
            "baselines",
            "Each segment's own reference, since a segment need not look like the training rows as a whole.",
            [*(f"{name} AS _{name}" for name in identity), "MAX(row_count) AS _baseline_rows"],
            f"FROM {baselines} {group_by(identity)}",
        )
        same = [f"{name} = _{name}" for name in identity if name != "segment"]
        same.append(_same_segment("_segment", query.dialect))
        rows += f"\nLEFT JOIN {recorded} ON {' AND '.join(same)}"
        reference = "CASE WHEN segment_column IS NULL THEN training_rows ELSE COALESCE(_baseline_rows, 0) END"
    return query.cte(
        "slots",
        "The rows of each bin, now and in the reference. Unseen levels share a bin with the rare ones.",
        [
            *_COLUMN,
            "bin - " + flag("kind = 'unseen'") + " AS _slot",
            "MIN(kind) AS _kind",
            f"{query.dialect('to_double', 'SUM(row_count)')} AS _now",
            f"{query.dialect('to_double', f'SUM({reference})')} AS _then",
            "SUM(CASE WHEN kind = 'unseen' THEN row_count END) AS _unseen",
        ],
        f"FROM {rows}",
        group_by([*_COLUMN, "bin - " + flag("kind = 'unseen'")]),
    )


def _same_segment(other: str, dialect: Dialect) -> str:
    """Tests `segment` against another. NULL is a segment too, and no text with a prefix equals ''."""
    one, two = (f"COALESCE({dialect('concat', repr('='), name)}, '')" for name in ("segment", other))
    return f"{one} = {two}"


def _shares(query: Query, slots: Cte) -> Cte:
    partition = f"PARTITION BY {', '.join(_COLUMN)}"
    totals = query.cte(
        "totals",
        "`_n` rows now and `_m` in the reference, and how many numbers lie in this bin and those below it.",
        [
            "*",
            *(
                f"SUM({rows}) OVER ({partition}) AS {total}"
                for rows, total in (("_now", "_n"), ("_then", "_m"))
            ),
            *(
                f"SUM(CASE WHEN _kind IN ({_ORDERED}) THEN {rows} END) "
                f"OVER ({partition}{frame}) AS {rows}_{name}"
                for rows in ("_now", "_then")
                for name, frame in (("numbers", ""), ("so_far", " ORDER BY _slot ROWS UNBOUNDED PRECEDING"))
            ),
        ],
        f"FROM {slots}",
    )
    return query.cte(
        "shares",
        "A bin's share in the reference, now, and in both. `_gap` is above 0 where numbers have fallen.",
        [
            "*",
            "_then / NULLIF(_m, 0) AS _p",
            "_now / NULLIF(_n, 0) AS _q",
            "(_then + _now) / NULLIF(_m + _n, 0) AS _pooled",
            "_now_so_far / NULLIF(_now_numbers, 0) - _then_so_far / NULLIF(_then_numbers, 0) AS _gap",
        ],
        f"FROM {totals} WHERE _n > 0",
    )


def _distances(query: Query, shares: Cte, rules: DriftRules) -> Cte:
    dialect = query.dialect

    def entropy(weight: str, share: str, of: str) -> str:
        return f"CASE WHEN {share} > 0 THEN {weight} * LN({share} / {of}) ELSE 0 END"

    def share(rows: str, kinds: str, whole: str) -> str:
        return f"SUM(CASE WHEN _kind IN ({kinds}) THEN {rows} END) / NULLIF({whole}, 0)"

    p, q = (f"GREATEST({name}, {dialect.number(SMALLEST_SHARE)})" for name in ("_p", "_q"))
    mixed = " + ".join(entropy(name, name, "((_p + _q) / 2)") for name in ("_p", "_q"))
    distance = f"SQRT(ABS(SUM({mixed}))\n  / LN({dialect.number(4)}))"
    return query.cte(
        "distances",
        "One row for each batch and column. `_trend` is the direction in which time alone moves a column.\n"
        "`_emptied` is the share of rows that has left a low end which has lost half of its own.",
        [
            *_COLUMN,
            *("_n", "_m", "MAX(_now_numbers) AS _n_numbers", "MAX(_then_numbers) AS _m_numbers"),
            f"CASE WHEN _m > 0 THEN SUM(({q} - {p})\n  * LN({q} / {p})) END AS psi",
            f"CASE WHEN _m > 0 THEN {distance} END AS jensen_shannon",
            "MAX(ABS(_gap)) AS ks",
            "MAX(_gap) AS _fell",
            "-MIN(_gap) AS _rose",
            "MAX(CASE WHEN -_gap >= _now_so_far / NULLIF(_now_numbers, 0) THEN -_gap ELSE 0 END) AS _emptied",
            share("_now", "'null'", "_n") + " AS null_rate",
            share("_then", "'null'", "_m") + " AS training_null_rate",
            f"{ratio('SUM(_unseen)', '_n', dialect)} AS unseen_share",
            share("_now", "'below', 'above'", "_n") + " AS out_of_range_share",
            f"2 * SUM({entropy('_then', '_p', '_pooled')}\n  + {entropy('_now', '_q', '_pooled')}) AS _g",
            f"SUM({flag('_pooled > 0')}) - 1 AS _freedom",
            f"{_trend(rules.trending, dialect)} AS _trend",
        ],
        f"FROM {shares} {group_by([*_COLUMN, '_n', '_m'])}",
    )


def _trend(trending: Mapping[str, Direction], dialect: Dialect) -> str:
    cases = [
        f"WHEN LOWER(column_name) IN ({', '.join(map(dialect.text, names))}) THEN {direction}"
        for direction in (1, -1, 0)
        if (names := [name for name in trending if trending[name] == direction])
    ]
    named = " OR ".join(f"LOWER(column_name) LIKE '%{word}%'" for word in RISING_NAMES)
    return "CASE WHEN column_role <> 'input' THEN NULL " + " ".join([*cases, f"\n  WHEN {named} THEN 1 END"])


def _tested(query: Query, distances: Cte, rules: DriftRules, history: RecordedInputs | None) -> Cte:
    """The tests use tail bounds, and so need no distribution function."""
    dialect = query.dialect
    # All the segments of a period together are allowed as many false alarms as its whole.
    family = f"OVER (PARTITION BY period, {flag('segment_column IS NULL')})"
    tests = dialect("to_double", f"2 * COUNT(*) {family}")
    backwards = "COALESCE(CASE _trend WHEN 1 THEN _fell WHEN -1 THEN _rose END, 0)"
    if rules.recencies:
        is_recency = f"LOWER(column_name) IN ({', '.join(map(dialect.text, rules.recencies))})"
        backwards += f", {flag(is_recency)} * _emptied"
    against = f"GREATEST(null_rate - training_null_rate, {backwards})"
    rising, surged, join = [name for name, way in rules.trending.items() if way == 1], "", ""
    if history and rising:
        same = "LOWER(column_name) = _surge_column AND period = _surge_period"
        join = f"LEFT JOIN {surges(query, history, rising)} ON {same}"
        surged = " OR (_surged = 1 AND segment_column IS NULL)"
    levels = query.cte(
        "levels",
        "All tests share the false alarm rate. `_against` is the move that no trend explains.",
        ["*", f"LN({tests} / {dialect.number(rules.false_alarm_rate)}) AS _level", f"{against} AS _against"],
        f"FROM {distances}",
        join,
    )

    def beyond_noise(gap: str, n: str, m: str) -> str:
        return f"2 * {gap} * {gap} * {n} * {m} > ({n} + {m}) * (_level + LN({dialect.number(2)}))"

    g_test = "_g > _freedom + 2 * SQRT(_freedom * _level) + 2 * _level"
    unexplained = f"_against >= {dialect.number(AGAINST_TREND)} AND {beyond_noise('_against', '_n', '_m')}"
    ignored = "".join(f" AND LOWER(column_name) <> LOWER({dialect.text(name)})" for name in rules.ignore)
    return query.cte(
        "tested",
        "The G test, by the Laurent-Massart bound on chi-squared, and the Kolmogorov-Smirnov test.",
        [
            "*",
            flag(f"psi >= {dialect.number(rules.threshold)}") + " AS _large",
            flag(f"_m > 0 AND ({g_test}\n  OR {beyond_noise('ks', '_n_numbers', '_m_numbers')})")
            + " AS _unlikely",
            flag(f"(_trend IS NULL OR {unexplained}{surged}){ignored}") + " AS _counts",
        ],
        f"FROM {levels}",
    )


def latest_drift_sql(drift: str) -> str:
    """Selects the latest period that has drifted, or is large enough to show that it has not.

    So the first rows of a new period, or one with a wrong date, do not hide the period before.
    """
    telling = f"MAX(CASE WHEN drifted OR row_count >= {ENOUGH_ROWS} THEN period END) OVER ()"
    return f"""SELECT * FROM (
  SELECT *, COALESCE({telling}, MAX(period) OVER ()) AS last_period
  FROM {drift}
) AS periods WHERE (period = last_period OR last_period IS NULL)"""


def segment_baselines_sql(histograms: str, earlier: Callable[[str], str], dialect: Dialect) -> str:
    """Selects the bins of each segment's first period with enough rows, unless that segment has a baseline.

    `earlier` gives the baselines so far, or no rows of a CTE that is like them.
    """
    query, segment = Query(dialect), "model_version, segment_column, segment"
    sized = query.cte(
        "sized",
        "The bins of every segment, with the number of rows in their batch.",
        ["*", f"SUM(row_count) OVER (PARTITION BY {segment}, period, column_number) AS _rows"],
        f"FROM {histograms} WHERE segment_column IS NOT NULL",
    )
    large = query.cte(
        "large",
        "The batches that are large enough to compare others with.",
        ["*", f"MIN(period) OVER (PARTITION BY {segment}) AS _first"],
        f"FROM {sized} WHERE _rows >= {ENOUGH_ROWS}",
    )
    columns = [*_BATCH, "column_number", "column_name", "bin", "row_count"]
    known = (
        "LEFT JOIN (\n  SELECT DISTINCT model_version AS _version, segment_column AS _column, "
        f"segment AS _segment, 1 AS _found FROM {earlier(str(large))}\n) AS recorded "
        f"ON model_version = _version AND segment_column = _column AND {_same_segment('_segment', dialect)}"
    )
    return query.write(
        select(columns, f"FROM {large}", known, "WHERE period = _first AND COALESCE(_found, 0) = 0")
    )


def drift_log_sql(drift: str, log: str, by_period: bool, dialect: Dialect) -> str:
    """Selects the batches of `drift` that differ from their last record in `log`.

    Without `by_period`, a period is only the time of the build, and so tells no two batches apart.
    """
    query, batch = Query(dialect), "period, " * by_period + "segment_column, segment"
    sides = [f"SELECT *, {new} AS _new FROM {table}" for new, table in ((1, drift), (0, log))]
    both = query.define("both", "This build's drift, and that of earlier builds.", " UNION ALL ".join(sides))
    order = f"OVER (PARTITION BY {batch}, column_role, column_name ORDER BY _new, measured_at)"
    same = [f"LAG({name}) {order} = {name}" for name in ("model_version", "row_count", "drifted")]
    same.append(f"COALESCE(ABS(LAG(psi) {order} - psi), 0) < 1e-9")
    compared = query.cte(
        "compared",
        "Sums of doubles may differ in their last digits from one build to the next.",
        ["*", flag("\n  AND ".join(same)) + " AS _same"],
        f"FROM {both}",
    )
    batches = f"SELECT *, MIN(_same) OVER (PARTITION BY {batch}) AS _unchanged FROM {compared} WHERE _new = 1"
    return query.write(select(DRIFT_COLUMNS, f"FROM ({batches}) AS batches WHERE _unchanged = 0"))
