"""What one trace remembers: the rows that get no score, the branch being followed, and what it cannot do."""

import inspect
import linecache
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

from insitu.ir import Choice, Const, Node, Op, op, walk
from insitu.ir.graph import CheckKind
from insitu.readers.step import ESTIMATOR_LIBRARIES, Step

MAX_BRANCHES = 1000
# The code of these packages is never traced. Its functions have stand-ins instead.
_LIBRARIES = {"insitu", "narwhals", "numpy", "pandas", "polars", "pyarrow", "scipy", *ESTIMATOR_LIBRARIES}

OTHER_ROWS = (
    "its answer depends on the other rows. Compute that in `fit` and store it, or write it as a constant"
)
CLOCK = "its answer depends on the clock. Pass the time in as a column, or write it as a constant"
CHANCE = "its answer depends on chance"


def is_library(module: str | None) -> bool:
    package = (module or "builtins").partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names


def quoted_line(file: str, line: int) -> str:
    """Returns a place in the user's code, with the line itself where its source can be found."""
    path, text = Path(file), linecache.getline(file, line).strip()
    shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
    return f"{shown}, line {line}" + f", `{text}`" * bool(text)


def user_line() -> str:
    """Returns the innermost line of the user's code that is running, or nothing if a library's is traced."""
    frame = inspect.currentframe()
    while frame and frame.f_code is not Trace.run.__code__:
        if not is_library(frame.f_globals.get("__name__")):
            return quoted_line(frame.f_code.co_filename, frame.f_lineno)
        frame = frame.f_back
    return ""


class Untraceable(BaseException):
    """Code that has no exact SQL. It is no `Exception`, so that the traced code cannot catch it."""

    def __init__(self, cause: str, place: str | None = "") -> None:
        """An empty `place` is the user's line that is running, and None is no place."""
        self.cause, self.place = cause, user_line() if place == "" else place

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}" if self.place else self.cause


def refuse(cause: str) -> NoReturn:
    raise Untraceable(cause)


@dataclass(frozen=True, eq=False)
class Unknown(Node):
    """Stands for a column that could not be traced, which matters only if the model goes on to read it."""

    problem: Untraceable


@dataclass(frozen=True)
class Rejection:
    """Rows that get no score.

    The code itself raises an error for them unless there is a `subject`. That is a value that SQL computes
    only for the other rows, so the rejection is dropped if the model does not read it.
    """

    condition: Node
    kind: CheckKind
    description: str
    subject: Node | None = None


@dataclass(frozen=True)
class Branch:
    """One way through some code, for the rows that meet `condition` and take no earlier branch."""

    condition: Node
    result: Any
    raised: bool


@dataclass
class _Route:
    """The choices that one run of the code is to repeat, and those that it has made."""

    planned: list[int]
    made: list[tuple[int, int]] = field(default_factory=list)
    met: list[Node] = field(default_factory=list)


@dataclass
class Trace:
    """`rows` is the number of real rows that the code runs on alongside."""

    step: Step
    rows: int
    has_sample: bool
    rejections: list[Rejection] = field(default_factory=list)
    # The columns that `get_dummies` encoded, by the start of their dummies' names.
    dummies: dict[str, Any] = field(default_factory=dict)
    # Made-up texts that a node takes without complaint, such as dates in the right format.
    examples: list[tuple[Node, str]] = field(default_factory=list)
    # The real rows that first show each of those columns' levels.
    rows_with_each_level: set[int] = field(default_factory=set)
    # Conditions for the made-up rows that the real code is not to be tried on.
    untried: list[Node] = field(default_factory=list)
    # Calls that have no SQL, past which the code ran on with their real results, to find any others.
    problems: list[Untraceable] = field(default_factory=list)
    # The user's functions, each with its copy for tracing.
    copies: dict[Any, Any] = field(default_factory=dict)
    # The tests of all rows that this run has made, and by position the error that each is known to guard.
    _tests: list[Node] = field(default_factory=list)
    _guards: dict[int, str] = field(default_factory=dict)
    _conditions: list[Node] = field(default_factory=list)
    _routes: list[_Route] = field(default_factory=list)

    @contextmanager
    def active(self) -> Iterator[None]:
        token = _ACTIVE.set(self)
        try:
            yield
        finally:
            _ACTIVE.reset(token)

    @contextmanager
    def only_where(self, condition: Node | None) -> Iterator[None]:
        """Limits the rejections that are made meanwhile to some rows."""
        depth = len(self._conditions)
        self._conditions += [] if condition is None else [condition]
        try:
            yield
        finally:
            del self._conditions[depth:]

    def need_sample(self, cause: str) -> None:
        if not self.has_sample:
            refuse(f"{cause}, and insitu cannot see the columns' types. Pass training rows as `sample`")

    def reject(self, condition: Node, kind: CheckKind, description: str, subject: Node | None = None) -> None:
        whole = op("and", *self._conditions, condition) if self._conditions else condition
        self.rejections.append(Rejection(whole, kind, str(Untraceable(description)), subject))

    def limit(self, subject: Node, condition: Node, description: str) -> Node:
        """Gives no score to the rows for which engines may compute `subject` otherwise, and returns it."""
        self.reject(
            condition, "range", description, subject.args[0] if isinstance(subject, Choice) else subject
        )
        return subject

    def raises(self, condition: Node, kind: CheckKind, error: Exception) -> None:
        """Says that the code raises an error for some rows. A function of single values may catch it."""
        if not self._routes:
            self.reject(condition, kind, f"it raises {error!r}")
        elif self.decide(condition):
            raise error

    def run(self, code: Callable[[], Any]) -> Any:
        """Runs the code as a whole, and again whenever one of its tests of all rows turns out to guard an
        error.
        """
        while True:
            self._tests, self.rejections, self.problems, self.step.reading.checks[:] = [], [], [], []
            try:
                return code()
            except Exception as error:
                if not self._tests or len(self._tests) - 1 in self._guards:
                    raise _problem(error) from error
                self._guards[len(self._tests) - 1] = str(_problem(error))

    def some_row_meets(self, condition: Node) -> bool:
        """Answers as for a large batch, in which some row does, unless the code then raises an error."""
        self._tests.append(condition)
        if (description := self._guards.get(len(self._tests) - 1)) is None:
            return True
        is_about_gaps = any(isinstance(x, Op) and x.name == "is_missing" for x in walk([condition]))
        self.rejections.append(Rejection(condition, "null" if is_about_gaps else "range", description))
        return False

    @property
    def tests_all_rows(self) -> bool:
        return len(self._tests) > len(self._guards)

    def decide(self, condition: Node) -> bool:
        return condition.value > 0 if isinstance(condition, Const) else self.choose([condition]) == 0

    def choose(self, conditions: Sequence[Node]) -> int:
        """Returns the position of the condition that holds in this run, or one past the last for none.

        At most one of them may hold for any row.
        """
        route = self._routes[-1]
        choice = route.planned[len(route.made)] if len(route.made) < len(route.planned) else 0
        route.made.append((choice, len(conditions)))
        if len(route.made) > MAX_BRANCHES:
            refuse("it loops for as long as a value meets a condition")
        route.met += conditions[choice : choice + 1]
        self._conditions.append(
            conditions[choice] if choice < len(conditions) else op("not", op("or", *conditions))
        )
        return choice

    def branches(self, run: Callable[[], Any]) -> list[Branch]:
        """Runs some code once for each way through it. The rows of a branch that raises get no score."""
        found: list[Branch] = []
        planned: list[int] = []
        while len(found) < MAX_BRANCHES:
            self._routes.append(route := _Route(planned))
            with self.only_where(None):
                try:
                    result, raised = run(), False
                except Exception as error:
                    result, raised = error, True
                    self._note_error(error, route)
                finally:
                    self._routes.pop()
            found.append(Branch(op("and", *route.met) if route.met else Const(1.0), result, raised))
            while route.made and route.made[-1][0] == route.made[-1][1]:
                route.made.pop()
            if not route.made:
                return found
            planned = [choice for choice, _ in route.made]
            planned[-1] += 1
        refuse(f"it has more than {MAX_BRANCHES:,} branches. Use `np.select` or `map` for some of them")

    def _note_error(self, error: Exception, route: _Route) -> None:
        if not route.made:
            raise _problem(error) from error
        kind: CheckKind = "unseen" if isinstance(error, KeyError) else "range"
        self.rejections.append(Rejection(op("and", 1, *self._conditions), kind, str(_problem(error))))


def _problem(error: Exception) -> Untraceable:
    """Describes an error of the traced code. One that comes from tracing itself is raised at once."""
    place, traceback = "", error.__traceback__
    while traceback:
        if not is_library(traceback.tb_frame.f_globals.get("__name__")):
            place = quoted_line(traceback.tb_frame.f_code.co_filename, traceback.tb_lineno)
        traceback = traceback.tb_next
    if re.search("Traced|StandIn|insitu_", str(error)):
        raise Untraceable("it does something with a column that has no SQL form", place) from error
    return Untraceable(f"it raises {type(error).__name__} ({str(error)[:300]})", place)


def call_with(name: str, function: Callable[..., Any], /, *arguments: Any, **options: Any) -> Any:
    """Calls the stand-in for an operation, whose signature lists the arguments that it can follow."""
    try:
        inspect.signature(function).bind(*arguments, **options)
    except TypeError as error:
        refuse(f"`{name}` has no SQL form with these arguments ({error})")
    return function(*arguments, **options)


_ACTIVE: ContextVar[Trace] = ContextVar("trace")


def current() -> Trace:
    return _ACTIVE.get()


def is_tracing() -> bool:
    return _ACTIVE.get(None) is not None
