"""The project's own Python: the estimator's file, and the modules of the project that it imports."""

import ast
import hashlib
import inspect
import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakKeyDictionary

ESTIMATOR_MODULE = "insitu_estimator"

_ONE_AT_A_TIME = threading.Lock()  # dbt trains models in threads, which share sys.path
# The project's modules are forgotten after each use, so a class cannot be asked for its source later.
_DIGESTS: WeakKeyDictionary[Any, str] = WeakKeyDictionary()

Definitions = dict[str, str]
"""The digest of each class and function at the top of the project's modules, by its qualified name."""


@dataclass(frozen=True)
class ProjectCode:
    """`root` is the project's folder, if it is on this machine, and `file` the estimator's file in it."""

    root: Path | None = None
    file: str | None = None

    @staticmethod
    def of(root: Path | None, place: str | None) -> "ProjectCode":
        """`place` is a setting such as `ml/price.py:build`, if the model has one."""
        return ProjectCode(root, (place or "").rpartition(":")[0] or None)

    @property
    def path(self) -> str:
        return str((self.root or Path()) / (self.file or ""))

    @contextmanager
    def running(self, source: str = "") -> Iterator[tuple[ModuleType, Callable[[], Definitions]]]:
        """Runs `source` as the estimator's file, with the project's modules ready to be imported.

        Yields the file's module, and a function that lists the definitions so far. The modules are forgotten
        afterwards: two models may each have their own module of one name, and a stored estimator must not
        seem to load only because this process happens to know them.
        """
        module = ModuleType(ESTIMATOR_MODULE)
        module.__file__ = self.path
        folders = [*[Path(self.path).parent] * bool(self.file), self.root] if self.root else []
        added = [str(folder) for folder in folders]
        with _ONE_AT_A_TIME:
            known = set(sys.modules)

            def imported() -> list[str]:
                return [name for name in set(sys.modules) - known if _is_from(folders, name)]

            def definitions() -> Definitions:
                files = {name: vars(sys.modules[name]).get("__file__") or "" for name in imported()}
                sources = {
                    name: Path(file).read_bytes()
                    for name, file in files.items()
                    if file.endswith(".py") and name != ESTIMATOR_MODULE
                }
                return _record_digests({**sources, ESTIMATOR_MODULE: source.encode()})

            sys.path[:0], sys.modules[ESTIMATOR_MODULE] = added, module
            try:
                exec(compile(source, self.path, "exec", dont_inherit=True), vars(module))
                yield module, definitions
                definitions()
            finally:
                forgotten = imported()
                for folder in added:
                    sys.path.remove(folder)
                for name in {*forgotten, ESTIMATOR_MODULE}:
                    del sys.modules[name]


def digest_of(definition: object) -> str | None:
    """Returns the digest of a class or function of the project, and None for any other object."""
    return _DIGESTS.get(definition) if _is_definition(definition) else None


def _is_definition(value: object) -> bool:
    return inspect.isclass(value) or inspect.isfunction(value)


def _is_from(folders: Sequence[Path], name: str) -> bool:
    attributes, top = getattr(sys.modules[name], "__dict__", {}), name.partition(".")[0]
    # A folder without `__init__.py` has no file, and lists the places where it was found.
    places = [attributes["__file__"]] if attributes.get("__file__") else attributes.get("__path__", ())
    return any(
        Path(place) == folder / f"{top}.py" or Path(place).is_relative_to(folder / top)
        for folder in folders
        if (folder / top).is_dir() or (folder / f"{top}.py").is_file()
        for place in places
    )


def _record_digests(sources: dict[str, bytes]) -> Definitions:
    """A digest covers a definition and all that it names, such as constants and helpers, but no comments."""
    statements: dict[str, list[ast.stmt]] = defaultdict(list)
    for source in sources.values():
        for statement in ast.parse(source).body:
            for name in _assigned(statement):
                statements[name].append(statement)
    definitions = {}
    for module in sources:
        for name, value in list(vars(sys.modules[module]).items()):
            if _is_definition(value) and (value.__module__, value.__qualname__) == (module, name):
                shapes = sorted(repr(_shape(each)) for each in _needed_by(name, statements))
                _DIGESTS[value] = hashlib.sha256("\n".join(shapes).encode()).hexdigest()[:16]
                definitions[f"{module}.{name}"] = _DIGESTS[value]
    return definitions


def _assigned(node: ast.AST) -> Iterator[str]:
    """Yields the module's names that a statement defines, assigns or assigns into."""
    match node:
        case ast.ClassDef() | ast.FunctionDef():
            yield node.name
        case ast.alias(asname=str(name)):
            yield name
        case ast.Name(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()) | ast.Attribute(ctx=ast.Store()):
            yield from (part.id for part in ast.walk(node) if isinstance(part, ast.Name))
        case ast.comprehension() | ast.If(test=ast.Compare(left=ast.Name(id="__name__"))):
            pass
        case _:
            for child in ast.iter_child_nodes(node):
                yield from _assigned(child)


def _needed_by(name: str, statements: dict[str, list[ast.stmt]]) -> set[ast.stmt]:
    needed: set[ast.stmt] = set()
    waiting = [name]
    while waiting:
        for statement in set(statements.get(waiting.pop(), ())) - needed:
            needed.add(statement)
            for node in ast.walk(statement):
                match node:
                    case ast.Name(id=used) | ast.Attribute(attr=used) | ast.alias(name=used):
                        waiting.append(used)
    return needed


def _shape(node: Any) -> Any:
    """Returns code as nested lists, without docstrings. Unlike `ast.dump`, it is the same on every Python."""
    if isinstance(node, list):
        return [_shape(each) for each in node if not _is_docstring(each)]
    if not isinstance(node, ast.AST):
        return node
    fields = [[name, _shape(part)] for name, part in ast.iter_fields(node) if part not in (None, [])]
    return [type(node).__name__, *fields]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
