"""Users' data, as pandas, polars, Arrow or a NumPy array, read the way the warehouse would read it."""

import datetime
import difflib
from collections.abc import Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np

from insitu.errors import InsituError
from insitu.ir import Column
from insitu.ir.evaluate import Values


class Table:
    """A frame's columns by name. An array's are named by `names`, or else x0, x1..."""

    def __init__(self, data: Any, names: Sequence[str] | None = None) -> None:
        try:
            frame = nw.from_native(data, eager_only=True, pass_through=True)
        except nw.exceptions.NarwhalsError as error:
            raise InsituError(
                f"Cannot read this data frame. {error}\nGive each column its own name."
            ) from None
        self.is_frame = isinstance(frame, nw.DataFrame)
        self._frame = frame if self.is_frame else None
        self._array = data if self.is_frame else _as_array(data)
        self.rows: int = self._array.shape[0]
        width = self._array.shape[1]
        self._labels = frame.columns if self.is_frame else [f"x{n}" for n in range(width)]
        self.is_column = not self.is_frame and np.ndim(data) == 1
        if self.is_column and getattr(data, "name", None):
            self._labels = [data.name]
        own = [str(label) for label in self._labels]
        self.names = list(names) if names is not None and len(names) == width and not self.is_frame else own
        self._positions = {name: position for position, name in enumerate(self.names)}

    def dtype(self, name: str) -> str:
        """NumPy's name for a numeric or boolean column's type; else "category" or "object"."""
        if self._frame is None:
            return self._array.dtype.name if self._array.dtype.kind in "biuf" else "object"
        dtype = self._series(name).dtype
        if dtype == nw.Boolean:
            return "bool"
        if dtype in (nw.Categorical, nw.Enum):
            return "category"
        return str(dtype).lower() if dtype.is_integer() or dtype.is_float() else "object"

    def holds_times(self, name: str) -> bool:
        """Whether a column has a date or time type, or is of objects that are dates."""
        # Some releases of narwhals do not know a time whose zone has an underscore, as America/New_York has.
        if self._frame is not None and self._series(name).dtype not in (nw.Object, nw.Unknown):
            return self._series(name).dtype in (nw.Datetime, nw.Date)
        return isinstance(next((x for x in self._object_array(name) if x is not None), None), datetime.date)

    def objects(self, name: str) -> list[Any]:
        """A column as Python values, with None for every kind of missing."""
        return self._object_array(name).tolist()

    def read(self, column: Column) -> Values:
        if column.kind == "time":
            return self._microseconds(column.name)
        if column.kind == "text":
            values = self._object_array(column.name)
            if set(map(type, values)) <= {str, type(None)}:
                return values
            return np.array([None if value is None else str(value) for value in values], dtype=object)
        if self._frame is None and self.dtype(column.name) != "object":
            return self._array_column(column.name).astype(np.float64)
        if self.dtype(column.name) not in ("object", "category"):
            return np.asarray(self._series(column.name).cast(nw.Float64).to_numpy(), dtype=np.float64)
        try:
            return np.array(self.objects(column.name), dtype=np.float64)
        except (TypeError, ValueError) as error:
            raise InsituError(
                f"The model reads the column {column.name!r} as a number, but {error}. "
                "Convert the column, with missing values where it has no number."
            ) from None

    def subset(self, rows: Values) -> "Table":
        return Table(self.take(rows), self.names)

    def take(self, rows: Values) -> Any:
        """Some rows, in the user's own type of frame. A sparse matrix's are made dense."""
        return dense(self._array[rows]) if self._frame is None else self._frame[rows.tolist()].to_native()

    def _microseconds(self, name: str) -> Values:
        """Reads times as the microseconds since 1970 began. One with no zone is in UTC."""
        import pyarrow as pa

        is_typed = self._frame is not None and self._series(name).dtype in (nw.Datetime, nw.Date)
        try:
            times = self._series(name).to_arrow() if is_typed else pa.array(self.objects(name))
            if not (pa.types.is_temporal(times.type) or pa.types.is_null(times.type)):
                raise TypeError(f"it is of type {times.type}")
            microseconds = times.cast(pa.timestamp("us", "UTC"), safe=False).cast(pa.int64())
        except (TypeError, ValueError, NotImplementedError) as error:
            raise InsituError(
                f"The model reads the column {name!r} as a date or time, but {error}. Convert the column."
            ) from None
        return np.asarray(microseconds.to_numpy(zero_copy_only=False), dtype=np.float64)

    def _object_array(self, name: str) -> Values:
        if self._frame is None:
            listed = (None if is_gap(value) else value for value in self._array_column(name).tolist())
            return np.fromiter(listed, object, self.rows)
        series = self._series(name)
        values = np.fromiter(series.to_list(), object, self.rows)
        values[series.is_null().to_numpy()] = None
        values[values != values] = None
        return values

    def _series(self, name: str) -> Any:
        assert self._frame is not None
        return self._frame.get_column(self._labels[self.position(name)])

    def _array_column(self, name: str) -> Values:
        return dense(self._array[:, [self.position(name)]]).ravel()

    def position(self, name: str) -> int:
        if name not in self._positions:
            near = difflib.get_close_matches(name, self.names, 1)
            hint = (
                f"Rename {near[0]!r} if that is the one" if near else "Pass the columns that it was fitted on"
            )
            raise InsituError(f"The data has no column {name!r}, which the model reads. {hint}.")
        return self._positions[name]


def read_columns(data: Any, inputs: Sequence[Column]) -> tuple[dict[str, Values], int]:
    """Numbers as float64 with NaN for missing and text as objects with None, and the number of rows."""
    table = data if isinstance(data, Table) else Table(data)
    return {column.name: table.read(column) for column in inputs}, table.rows


def take_rows(data: Any, rows: Values) -> Any:
    """Some rows in just the form that they came in, since libraries score sparse and dense rows apart."""
    if hasattr(data, "iloc"):
        # Users' code may join its results by position or by index, which agree only for a fresh index.
        return data.iloc[rows].reset_index(drop=True)
    if is_sparse(data):
        return data.tocsr()[rows]
    table = Table(data)
    return table.take(rows)[:, 0] if table.is_column else table.take(rows)


def as_pandas(data: Any) -> Any:
    """Any data frame as a pandas one, which every library takes; arrays stay as they are."""
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return frame.to_pandas() if isinstance(frame, nw.DataFrame) else data


def frame_like(data: Any, columns: Mapping[str, Values]) -> Any:
    """Returns columns as the kind of frame that `data` is, with its index. An array gives an Arrow table."""
    import pyarrow as pa

    table = pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})
    if hasattr(data, "iloc"):
        return table.to_pandas().set_axis(data.index)
    frame = nw.from_native(data, eager_only=True, pass_through=True)
    return (
        nw.from_arrow(table, backend=frame.implementation).to_native()
        if isinstance(frame, nw.DataFrame)
        else table
    )


def is_gap(value: Any) -> bool:
    """None, NaN or pandas.NA: all NULL in a warehouse."""
    return value is None or type(value).__name__ == "NAType" or value != value


def is_sparse(data: Any) -> bool:
    return hasattr(type(data), "tocsr")


def dense(matrix: Any) -> Any:
    return matrix.toarray() if is_sparse(matrix) else np.asarray(matrix)


def _as_array(data: Any) -> Any:
    if is_sparse(data):
        return data.tocsc()
    array = np.asarray(
        data if isinstance(data, np.ndarray | list | tuple) or hasattr(data, "to_numpy") else None
    )
    if array.ndim not in (1, 2):
        raise InsituError(
            f"Cannot read a {type(data).__name__} as rows. Pass a pandas, polars or Arrow table that is "
            "in memory, or a two-dimensional array."
        )
    return array[:, None] if array.ndim == 1 else array
