"""The answers of a version with `runtime: python`, for the rows of `<name>__computed`."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import pyarrow as pa

from insitu.model.columns import model_rows
from insitu.model.plan import planned_inputs
from insitu.model.project_code import ProjectCode
from insitu.registry.artifacts import Artifact
from insitu.scoring.runtimes.computed import Computed, StoredColumns
from insitu.scoring.runtimes.python_model import PythonModel
from insitu.warehouse.mapping import MapRows, Work


@dataclass(frozen=True)
class PythonAnswers:
    """The function that an engine calls for each batch. A worker loads the stored artifacts itself."""

    version: str
    artifacts: Mapping[str, Artifact]
    trusted: Sequence[str]
    code: ProjectCode
    # The project's modules by their paths, for a worker that cannot see the folder that `code` names.
    files: Mapping[str, str]

    @cached_property
    def model(self) -> PythonModel:
        with tempfile.TemporaryDirectory(prefix="insitu-") as folder:
            for name, text in self.files.items():
                Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
                Path(folder, name).write_text(text, encoding="utf-8")
            code = replace(self.code, root=Path(folder)) if self.files else self.code
            return PythonModel.load(self.version, self.artifacts, self.trusted, code)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "model"}

    def __call__(self, rows: pa.Table, threads: int = 1) -> list[pa.Array]:
        """`rows` has the inputs as SQL reads them. A refused row is NULL."""
        answers = self.model.numbers(model_rows(self.model.inputs, rows))
        return [pa.array(values, from_pandas=True) for values in answers.values()]

    def in_engine(self, rows: str, map_rows: MapRows) -> Computed:
        """`rows` selects distinct inputs. Only those that the library scores are kept."""
        stored, graph = StoredColumns.of(self.model), self.model.graph
        aliases = [each.alias for each in planned_inputs(graph, {c.name: c.kind for c in graph.inputs})]
        mapped = map_rows(rows, Work(self, aliases, stored.outputs, aliases))
        columns = dict(zip([*stored.inputs, *stored.outputs], [*aliases, *stored.outputs], strict=True))
        return Computed(
            stored, columns, f"SELECT * FROM ({mapped}) AS mapped WHERE {stored.outputs[0]} IS NOT NULL"
        )

    def in_this_process(self, rows: Iterator[pa.Table], schema: pa.Schema) -> Iterator[pa.Table]:
        """Yields the same rows as Arrow tables, for an engine that has no workers to send a function to."""
        stored = StoredColumns.of(self.model)
        for batch in rows:
            columns = dict(
                zip([*stored.inputs, *stored.outputs], [*batch.columns, *self(batch)], strict=True)
            )
            columns["model_version"] = pa.repeat(self.version, batch.num_rows)
            whole = [columns.get(name, pa.nulls(batch.num_rows)) for name in schema.names]
            yield pa.table(whole, schema.names).cast(schema).filter(columns[stored.outputs[0]].is_valid())
