"""Where a model's answers are computed: in SQL, in SQL and a compiled loop, or by its library in Python."""

from collections.abc import Callable
from typing import Any

from insitu.errors import InsituError
from insitu.scoring.runtimes.interface import Runtime, RuntimeSettings
from insitu.scoring.runtimes.native import NativeRuntime
from insitu.scoring.runtimes.python import PythonRuntime
from insitu.scoring.runtimes.sql import SqlRuntime

_RUNTIMES: dict[str, Callable[[RuntimeSettings], Runtime[Any]]] = {
    "sql": SqlRuntime,
    "native": NativeRuntime,
    "python": PythonRuntime,
}


def runtime_named(name: str, settings: RuntimeSettings) -> Runtime[Any]:
    """Returns the runtime of a version, set up with its model's settings.

    Every compiled version is recorded as `sql`. Whether it runs natively is a setting, which can change.
    """
    if name not in _RUNTIMES:
        raise InsituError(f"This version has `runtime: {name}`, which this insitu lacks. Upgrade insitu.")
    return _RUNTIMES["native" if (name, settings.runtime) == ("sql", "native") else name](settings)
