"""How much a model's score depends on each input, from the model and its profile alone."""

import numpy as np

from insitu.explain.typical_values import typical_values
from insitu.ir.evaluate import Values, evaluate
from insitu.model import Model

_MOST_ROWS, _FEWEST_ROWS, _CELLS = 1000, 50, 2_000_000


def made_up_rows(model: Model, rows: int) -> dict[str, Values]:
    """Returns rows drawn from the profile. Each column is drawn alone, so they may be unlike real ones."""
    assert model.profile
    random, columns = np.random.default_rng(0), {}
    for column in model.inputs:
        values, counts = typical_values(column, model.profile.inputs[column.name], spread=True)
        shares = counts / counts.sum() if counts.any() else None
        columns[column.name] = values[random.choice(len(values), rows, p=shares)]
    return columns


def sensitivity(model: Model) -> dict[str, float]:
    """Returns the mean change in the score when one input is drawn again, over made-up rows."""
    numbers = [output for output in model.outputs if output.labels is None]
    scores = [output.node for output in numbers if output.role not in ("lower", "upper")]
    if model.profile is None or not scores or not model.inputs:
        return {}
    count = len(model.inputs)
    rows = int(np.clip(_CELLS // count**2, _FEWEST_ROWS, _MOST_ROWS))
    columns = {
        name: np.concatenate([drawn[rows:] if n == block else drawn[:rows] for n in range(count + 1)])
        for block, (name, drawn) in enumerate(made_up_rows(model, 2 * rows).items(), 1)
    }
    blocks = np.array(evaluate(scores, columns, rows * (count + 1))).reshape(len(scores), count + 1, rows)
    changes = np.ma.masked_invalid(np.abs(blocks[:, 1:] - blocks[:, :1])).mean(axis=(0, 2)).filled(0)
    return {column.name: float(change) for column, change in zip(model.inputs, changes, strict=True)}
