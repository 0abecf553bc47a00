"""Compares a model with its library while compiling, so that a wrong reader is not found in production."""

from typing import Any

import numpy as np

from insitu.errors import InsituError, UnsupportedError
from insitu.frames import take_rows
from insitu.ir import Const, Graph, Op, walk
from insitu.ir.evaluate import Values, score
from insitu.model.columns import encoded_levels, source_column
from insitu.model.compiled import Model
from insitu.model.probes import Row, RowMaker, by_column
from insitu.model.profile import rows_to_score
from insitu.model.verification import Verification, compare
from insitu.readers.extras import require
from insitu.readers.whole_model import ReadModel

SAMPLE_ROWS = 100_000
MADE_UP_ROWS = 200
# Made-up rows can lie far from the training data, where sums lose digits and scores tie.
_MADE_UP_TOLERANCE = 1e-4
_MADE_UP_MISMATCHES = 2
# Large float32 terms that nearly cancel can leave an error up to about this size.
_FLOAT32_ROUNDING = 1e-3


def check_on_sample(model: Model, sample: Any) -> None:
    if (rows := model.table(sample).rows) > (most := rows_to_score(model.graph, SAMPLE_ROWS)):
        sample = take_rows(sample, np.linspace(0, rows - 1, most).astype(np.intp))
    check = _compare(model, sample, model.tolerance)
    if not check.ok:
        remedy = "Check that the sample has the columns and types that the model was fitted on."
        if model.tolerance > 1e-9 and check.largest_error < _FLOAT32_ROUNDING:
            remedy = "Its float32 sums round by more than 1e-5. Fit it in float64, or scale the target."
        raise UnsupportedError(
            f"Cannot compile {model.description}: insitu does not reproduce it on the sample.\n"
            f"{check}\n{remedy}"
        )


def check_on_made_up_rows(model: Model, read: ReadModel) -> None:
    check = compare_on_made_up_rows(model, read)
    if check is not None and check.mismatches > _MADE_UP_MISMATCHES:
        raise UnsupportedError(
            f"Cannot compile {model.description}: insitu does not reproduce it on made-up rows.\n{check}\n"
            "If a reader is your own, correct it. Otherwise upgrade insitu, whose tests have not met this "
            "release of the library. To be judged on real rows instead, pass training rows as `sample`."
        )


def compare_on_made_up_rows(model: Model, read: ReadModel) -> Verification | None:
    """None where the library takes no such rows, which says nothing about the reader."""
    made_up = _accepted_rows(model.graph)
    if not any(map(len, made_up.values())):
        return None
    try:
        return _compare(model, _as_fitted(made_up, read), _MADE_UP_TOLERANCE)
    except InsituError:
        return None


def _as_fitted(made_up: dict[str, Values], read: ReadModel) -> Any:
    """The rows in the kind of table that the model was fitted on. A column that it never reads is all 1."""
    pandas = require("pandas")
    frame = pandas.DataFrame({column.name: made_up.get(column.name, 1.0) for column in read.columns})
    for name in read.reading.category_columns:
        frame[name] = pandas.Categorical(frame[name].convert_dtypes().tolist())
    return frame if read.columns.named else frame.to_numpy()


def _compare(model: Model, data: Any, tolerance: float) -> Verification:
    expected, source = model.expected(data)
    return compare(expected, model.predict(data), tolerance, (source, "insitu"))


def _accepted_rows(graph: Graph) -> dict[str, Values]:
    maker, spreads = RowMaker(graph), _spreads(graph)

    def make() -> Row:
        plain = maker.ordinary(None)
        plain |= {name: centre + (plain[name] - 1) * scale for name, (centre, scale) in spreads.items()}
        row = maker.awkward(plain)
        # A library tells None from NaN in text, and which of them it learned is not in the graph.
        return row | {name: text for name, text in plain.items() if isinstance(text, str) and not row[name]}

    columns = by_column([make() for _ in range(MADE_UP_ROWS)], graph)
    _, problems = score(graph, columns, MADE_UP_ROWS)
    return {name: values[problems == 0] for name, values in columns.items()}


def _spreads(graph: Graph) -> dict[str, tuple[float, float]]:
    """The centre and scale of each scaled number. Far from them, every probability is 0 or 1."""
    spreads, levels = {}, encoded_levels(graph, rounded_too=True)
    for node in walk(graph.roots()):
        match node:
            case Op(name="divide", args=(Op(name="subtract", args=(x, Const() as centre)), Const() as scale)):
                if (name := source_column(x)) is not None and name not in levels:
                    spreads[name] = centre.value, scale.value
    return spreads
