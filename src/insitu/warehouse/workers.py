"""Sends a function to an engine's Python workers, which need not have insitu installed."""

import importlib
import io
import pickle
import sys
import tempfile
import uuid
import zipfile
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

# A worker serves many batches and tasks, and keeps the functions of a champion and its challenger.
_KEPT_FUNCTIONS = 2
_received: dict[str, Any] = {}


class BatchFunction(Protocol):
    def __call__(self, rows: pa.Table, threads: int = 1) -> Sequence[pa.Array]:
        """Returns columns with a value for each row. It may use this many threads."""


def portable(function: BatchFunction) -> Callable[[pa.Table], Sequence[pa.Array]]:
    """Returns a closure that carries insitu's source along with the function.

    Spark and Snowpark pickle whatever they send to a worker. This is pickled once more inside that, so that
    it is opened only when insitu can be imported. It is made here from checked data, and is never stored.
    """
    source, name, payload, module = _source(), uuid.uuid4().hex, pickle.dumps(function), __name__

    def run(rows: pa.Table) -> Sequence[pa.Array]:
        if module not in sys.modules:
            (archive := Path(tempfile.mkdtemp(prefix="insitu-"), "insitu.zip")).write_bytes(source)
            sys.path.insert(0, str(archive))
        return importlib.import_module(module).received(name, payload)(rows)

    return run


def received(name: str, payload: bytes) -> BatchFunction:
    if (function := _received.get(name)) is None:
        function = _received[name] = pickle.loads(payload)
        for old in list(_received)[:-_KEPT_FUNCTIONS]:
            _received.pop(old, None)
    return function


@cache
def _source() -> bytes:
    package, packed = Path(__file__).parents[1], io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for path in package.rglob("*.py"):
            archive.writestr(path.relative_to(package.parent).as_posix(), path.read_bytes())
    return packed.getvalue()
