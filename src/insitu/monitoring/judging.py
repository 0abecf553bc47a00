"""The part of a plan that compares one version's predictions with true outcomes."""

from collections.abc import Sequence

from insitu.model.columns import boolean_levels
from insitu.monitoring.targets import Answer, JudgedTarget, Judging, PlannedTarget
from insitu.sql.clauses import numbers
from insitu.sql.dialects import Dialect
from insitu.sql.reading import Family, number_reader, shown_reader


def plan_target(target: JudgedTarget, family: Family, dialect: Dialect) -> PlannedTarget:
    """`family` is that of the prediction's type."""
    is_text, doubles = target.kind == "text", number_reader(dialect)
    reader = shown_reader(dialect) if is_text else number_reader(dialect, words=target.kind == "boolean")
    no_number = dialect("to_double", "NULL")
    # The history keeps labels of a new type in a column of their own.
    names = (f"{target.prediction}__{family}", target.prediction)
    answers = [
        Answer("answer", names, reader, dialect("to_text", "NULL") if is_text else no_number),
        *(Answer(f"score_{n}", (name,), doubles, no_number) for n, name in enumerate(target.scores, 1)),
    ]
    return PlannedTarget(reader, tuple(answers), judging_of(target, dialect, of_versions=True))


def judging_of(target: JudgedTarget, dialect: Dialect, *, of_versions: bool = False) -> Judging:
    """An outcome of no class has no `actual`. `of_versions` allows for rows that other versions scored."""
    nothing = dialect.number(float("nan"))
    if not target.classes:
        finite = f"CASE WHEN ABS(_agreed) < {dialect('infinity')} THEN _agreed END"
        columns, join = (dialect("to_text", "NULL"), finite, "answer", "answer"), ""
    else:
        first = int(target.task == "binary")
        judged = range(first, len(target.classes))
        join = f" CROSS JOIN {numbers(len(judged), 'classes', 'n')}"

        def of_class(values: Sequence[str]) -> str:
            return f"CASE classes.n {' '.join(f'WHEN {n} THEN {sql}' for n, sql in enumerate(values))} END"

        def is_class(column: str) -> str:
            distance = f"{_position(column, target, dialect)} - classes.n - {first}"
            return dialect("to_double", f"1 - ABS(SIGN({distance}))")

        names = dialect("to_text", of_class([dialect.text(str(target.classes[n])) for n in judged]))
        scores = [f"score_{n}" for n, _ in enumerate(target.scores, 1)]
        score = of_class(scores) if scores else nothing
        if scores and first and of_versions:
            score = _positive_score(target, dialect)
        columns = (names, is_class("_agreed"), is_class("answer"), score)
    probability = columns[-1] if target.has_probabilities else nothing
    if target.quantile is not None:
        probability = dialect.number(target.quantile)
    aliases = ("task", "class_label", "actual", "predicted", "score", "probability")
    values = (dialect("to_text", f"'{target.task}'"), *columns, probability)
    listed = ",\n    ".join(f"{sql} AS {alias}" for sql, alias in zip(values, aliases, strict=True))
    return Judging(listed, join)


def _positive_score(target: JudgedTarget, dialect: Dialect) -> str:
    """Turns round the scores of a version whose positive class was the other one, as its labels show."""
    position = _position("answer", target, dialect)
    mirror, cut = ("1", "_threshold") if target.has_probabilities else ("0", "0")
    highest_positive, lowest_negative = (
        f"COALESCE({extreme}(CASE WHEN {position} = {side} THEN score_1 END) "
        f"OVER (PARTITION BY model_version), {cut})"
        for extreme, side in (("MAX", 1), ("MIN", 0))
    )
    turned = f"version_role <> 'champion' AND {highest_positive} < {lowest_negative}"
    return f"CASE WHEN {turned} THEN {mirror} - score_1 ELSE score_1 END"


def _position(column: str, target: JudgedTarget, dialect: Dialect) -> str:
    """Returns a label's place among the classes. Case and spaces count only where classes differ by them."""
    if target.kind != "text":
        tests = [f"{column} = {dialect.number(float(label))}" for label in target.classes]
    elif target.task == "binary" and (words := boolean_levels(target.classes)):
        spellings = [("0", "0.0", "false", "no"), ("1", "1.0", "true", "yes")]
        lists = [
            dict.fromkeys([str(c).strip().lower(), *spellings[words.index(str(c))]]) for c in target.classes
        ]
        tests = [f"LOWER(TRIM({column})) IN ({', '.join(map(dialect.text, some))})" for some in lists]
    elif len({str(label).strip().lower() for label in target.classes}) == len(target.classes):
        tests = [f"LOWER(TRIM({column})) = LOWER(TRIM({dialect.text(str(c))}))" for c in target.classes]
    else:
        tests = [f"{column} = {dialect.text(str(label))}" for label in target.classes]
    return f"CASE {' '.join(f'WHEN {test} THEN {number}' for number, test in enumerate(tests))} END"
