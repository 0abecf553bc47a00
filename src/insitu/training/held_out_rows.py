"""Some held-out rows in memory, whichever trainer did the fitting."""

from typing import Any

from insitu.training.dataset import GROUP
from insitu.training.holdout import HELD_OUT
from insitu.training.input_table import as_frame, distinct_names
from insitu.training.rows import TrainingRows
from insitu.training.settings import Recipe

# So many features tell rows apart well enough to draw some, and cost little to hash.
_HASHED_FEATURES = 20
_ORDER = "insitu_order"


def draw_held_out(rows: TrainingRows, recipe: Recipe, most: int) -> Any:
    """Fetches a repeatable draw of the held-out rows, in an order that no engine decides."""
    table, names = rows.table, distinct_names([*rows.features, *rows.target])
    hashed = [*filter(table.find, recipe.key), *rows.target, *rows.features[:_HASHED_FEATURES]]
    further = {_ORDER: table.row_hash(hashed)} | ({GROUP: rows.split.group} if rows.split.group else {})
    select = table.selecting(names, *(f"{sql} AS {alias}" for alias, sql in further.items()))
    fetched = table.connection.fetch(
        f"{select} WHERE {rows.on_side(HELD_OUT)} ORDER BY {_ORDER} LIMIT {most}"
    )
    return as_frame(fetched.rename_columns([*names, *further]).sort_by(_ORDER))
