"""A compiled model: its SQL, its checks and its saved form."""

import html
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np

from insitu.atomic import write_all
from insitu.errors import InsituError, ModelFileError
from insitu.frames import Table, frame_like, read_columns
from insitu.ir import Column, Graph, Output, Trees, walk
from insitu.ir.evaluate import Values, score
from insitu.ir.graph import Task
from insitu.ir.serialize import read_graph, write_graph
from insitu.ir.types import node_types, output_type
from insitu.model import saved_model
from insitu.model.columns import untyped_reads
from insitu.model.embedded import run_on_duckdb
from insitu.model.intervals import intervals_from, with_bounds
from insitu.model.library import Library
from insitu.model.plan import core_plan
from insitu.model.probes import Probes, record_probes
from insitu.model.profile import Profile, profile_of
from insitu.model.verification import Verification, compare
from insitu.phrases import listed
from insitu.sql.dialects import Dialect, find_dialect
from insitu.sql.relations import beside, relation_sql
from insitu.sql.statement import Select, select
from insitu.warehouse.runner import fetch_scores, input_table, store_scores


class Model:
    """A compiled model. It needs no ML library; get one from `insitu.compile` or `insitu.load`."""

    def __init__(
        self,
        graph: Graph,
        task: Task,
        description: str,
        float32: bool = False,
        profile: Profile | None = None,
        library: Library | None = None,
    ) -> None:
        if profile:
            levels = {name: summary.levels or () for name, summary in profile.inputs.items()}
            inputs = (replace(column, commonest=levels.get(column.name, ())) for column in graph.inputs)
            graph = replace(graph, inputs=tuple(inputs))
        self.graph, self.task, self.description, self.profile = graph, task, description, profile
        self._float32, self._library = float32, library

    @property
    def inputs(self) -> tuple[Column, ...]:
        return self.graph.inputs

    @property
    def outputs(self) -> tuple[Output, ...]:
        return self.graph.outputs

    @property
    def tolerance(self) -> float:
        """How near the library's numbers the SQL's are: relative, or absolute below 1."""
        return 1e-5 if self._float32 else 1e-9

    @cached_property
    def version(self) -> str:
        """Derived from the content, so that two different models never share a version."""
        return saved_model.version_of(self._content)

    @cached_property
    def probes(self) -> Probes:
        return record_probes(self.graph, self.profile)

    def sql(
        self,
        table: str,
        dialect: str = "duckdb",
        keep: Sequence[str] | str = (),
        *,
        compact: bool = False,
        in_order: bool = True,
    ) -> str:
        """One SELECT that scores `table`: the `keep` columns, then the outputs.

        `table` is a name as you would write it in SQL, such as `analytics.customers`. Rows that the library
        would refuse have NULL outputs. `compact` trades names and layout for size. DuckDB gives the
        rows in the table's order, unless `in_order` is false, which saves a large ensemble a sort.
        """
        engine = find_dialect(dialect)
        statement = self._select(table, engine, _names(keep), compact, in_order)
        header = [self.summary, f"Written by insitu for {engine.name}. Do not edit."]
        if first := statement.settings:
            header.append(f"For speed, run this first, in the same transaction or session: {first}")
        return "".join(f"-- {line}\n" for line in header) + statement.as_one_statement()

    def score(
        self,
        connection: Any,
        table: str,
        into: str | None = None,
        keep: Sequence[str] | str = (),
        *,
        replace: bool = False,
        dialect: str | None = None,
        runtime: Literal["sql", "native"] = "sql",
    ) -> Any:
        """Scores `table` inside the engine, in as many statements as the model's size takes.

        The `keep` columns and the outputs go into the new table `into`, or come back as an Arrow table if it
        is left out. A rejected row has NULL outputs. `replace` allows `into` to exist already. `connection`
        is a DuckDB or DB-API connection, a SparkSession or a clickhouse-connect client, and `dialect` names
        its engine where the driver does not tell. With `runtime="native"`, a library's compiled loop adds up
        the trees, on DuckDB or Spark.
        """
        from insitu.model.native import runtime_for
        from insitu.warehouse.drivers import as_connection

        opened = as_connection(connection, dialect)
        engine = opened.dialect
        source, target = relation_sql(table, engine), "" if into is None else relation_sql(into, engine)
        if target.lower() == source.lower():
            raise InsituError(
                f"The scores would replace {table}, which they are made from. Choose another `into`."
            )
        with runtime_for(runtime, self.graph, opened) as (part, query):
            rows = input_table(opened, source, table)
            plan = core_plan(self.graph, self.profile, self.version, engine, part)
            if into is None:
                return fetch_scores(opened, plan, rows, _names(keep), select=query)
            locate = partial(beside, into, dialect=engine)
            store_scores(opened, plan, rows, _names(keep), locate, target, replace, query)
        return None

    def _select(
        self, table: str, engine: Dialect, keep: Sequence[str], compact: bool = False, in_order: bool = False
    ) -> Select:
        reads = untyped_reads(self.graph, self.profile, engine)
        return select(
            self.graph,
            relation_sql(table, engine),
            engine,
            keep,
            compact=compact,
            in_order=in_order,
            reads=reads,
        )

    @property
    def summary(self) -> str:
        """One line that is safe in a comment."""
        description = "".join(letter for letter in self.description if letter.isalnum() or letter in " _>,")
        return f"{description}, version {self.version}"

    def predict(self, data: Any) -> dict[str, Values]:
        """Returns the outputs by name, computed with NumPy. A row that the library would refuse has none.

        Labels that are numbers or booleans have NumPy's type for them, unless one of them is None.
        """
        outputs = score(self.graph, *read_columns(self.table(data), self.inputs))[0]
        for output in self.outputs:
            if output.labels and not isinstance(output.labels[0], str) and None not in outputs[output.name]:
                outputs[output.name] = outputs[output.name].astype(np.array(output.labels).dtype)
        return outputs

    def predict_frame(self, data: Any) -> Any:
        """Returns the outputs as the same kind of frame as `data`, with its index if it has one."""
        return frame_like(data, self.predict(data))

    def verify(self, data: Any) -> Verification:
        """Run the SQL on DuckDB and compare every row with the library's answer.

        A loaded model has no library behind it, and is compared with its own stored form.
        """
        actual = run_on_duckdb(self.graph, self.table(data), self.profile)
        expected, source = self.expected(data)
        return compare(expected, actual, self.tolerance, (source, "DuckDB"))

    def expected(self, data: Any) -> tuple[dict[str, Values], str]:
        """The right outputs for some rows, and who gave them: the library where there is one."""
        own, problems = score(self.graph, *read_columns(self.table(data), self.inputs))
        answers = self._library.answers(data, self.graph, problems) if self._library else None
        return (own, "the saved model") if answers is None else ({**own, **answers}, "the library")

    def with_profile(self, sample: Any) -> "Model":
        table = self.table(sample)
        if not table.rows:
            raise InsituError("The sample has no rows. Pass the training rows, or leave `sample` out.")
        profile = profile_of(self.graph, *read_columns(table, self.inputs))
        return Model(self.graph, self.task, self.description, self._float32, profile, self._library)

    def with_intervals(self, data: Any, outcomes: Any, levels: Sequence[int] = (80, 95)) -> "Model":
        """Returns a regression that also gives `lower_80`, `upper_80` and so on.

        `data` are rows that the model was not fitted on, and `outcomes` their true values.
        """
        return self.with_bounds(intervals_from(self, data, outcomes, levels))

    def with_bounds(self, bounds: Graph) -> "Model":
        graph = with_bounds(self.graph, bounds)
        return Model(graph, self.task, self.description, self._float32, self.profile, self._library)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, making the folder if need be."""
        try:
            write_all({Path(path): self.to_json().encode()})
        except OSError as error:
            raise InsituError(
                f"Cannot write {path}: {error.strerror}. Check the folder's permissions and free space."
            ) from None

    def to_json(self) -> str:
        return saved_model.write_document(self.version, self._content, self.probes.to_json())

    @staticmethod
    def from_json(text: str | bytes, source: str = "The model") -> "Model":
        version, content, probes = saved_model.read_document(text, source)
        try:
            if content["task"] not in get_args(Task):
                raise ValueError(f"there is no task {content['task']!r}")
            profile = content["profile"] and Profile.from_json(content["profile"])
            graph = read_graph(content["graph"], content["task"])
            model = Model(
                graph, content["task"], str(content["description"]), bool(content["float32"]), profile
            )
            model.version, model.probes, model._content = version, Probes.from_json(probes), content
        except (KeyError, TypeError, ValueError, IndexError, OverflowError, AttributeError) as error:
            raise ModelFileError(
                f"{source} is damaged ({type(error).__name__}: {error}). Compile and save the model again."
            ) from None
        return model

    @cached_property
    def _content(self) -> dict[str, Any]:
        return {
            "description": self.description,
            "task": self.task,
            "float32": self._float32,
            "profile": self.profile and self.profile.to_json(),
            "graph": write_graph(self.graph, self.task),
        }

    def table(self, data: Any) -> Table:
        """The data by column. An array's columns get the names that the model was fitted on."""
        return Table(data, self._library.columns if self._library else None)

    def __repr__(self) -> str:
        lines = [f"  {name:<8} {fact}" for name, fact in self._facts().items()]
        return "\n".join([f"insitu model: {self.summary}", *lines])

    def _repr_html_(self) -> str:
        """A notebook shows this."""
        cell = '<tr><th style="text-align: left">{}</th><td style="text-align: left">{}</td></tr>'
        rows = "".join(cell.format(name, html.escape(fact)) for name, fact in self._facts(most=100).items())
        return f"<table><caption>insitu model: {html.escape(self.summary)}</caption>{rows}</table>"

    def _facts(self, most: int = 12) -> dict[str, str]:
        nodes = walk(output.node for output in self.outputs)
        trees = [tree for node in nodes if isinstance(node, Trees) for tree in node.trees]
        inputs = [f"{column.name} ({column.kind})" for column in self.inputs]
        types = node_types(self.graph)
        outputs = [f"{output.name} ({output_type(output, types)})" for output in self.outputs]
        facts = {
            "task": self.task.replace("_", " "),
            "inputs": listed(inputs, most),
            "outputs": listed(outputs, most),
            "size": f"{len(nodes):,} operations",
            "trees": trees and f"{len(trees):,}, with {sum(tree.splits for tree in trees):,} splits",
            "profile": f"of {self.profile.rows:,} rows"
            if self.profile
            else "none (compiled without a sample)",
        }
        return {name: str(fact) for name, fact in facts.items() if fact}


def _names(keep: Sequence[str] | str) -> list[str]:
    return [keep] if isinstance(keep, str) else list(keep or ())
