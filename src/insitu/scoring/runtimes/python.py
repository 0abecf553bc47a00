"""`runtime: python`, for a model that SQL cannot express."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from insitu.errors import InsituError
from insitu.model.relabel import Labels
from insitu.registry.artifacts import ESTIMATOR, MODEL, Artifact
from insitu.registry.store import Registry
from insitu.scoring.runtimes.computed import lookup_plan
from insitu.scoring.runtimes.interface import FittedEstimator, Package, RealRows, RuntimeSettings
from insitu.sql.dialects import Dialect
from insitu.sql.plan import Plan

if TYPE_CHECKING:  # It needs pandas, which a project that scores in SQL may not have.
    from insitu.scoring.runtimes.python_model import PythonModel


@dataclass(frozen=True)
class PythonRuntime:
    settings: RuntimeSettings

    def require(self, dialect: Dialect) -> None:
        if self.settings.runtime != "python":
            raise InsituError("This version runs in Python. Set `runtime: python` on the model to serve it.")
        if "python_models" not in dialect.traits:
            raise InsituError(
                f"`runtime: python` scores in a dbt Python model, and {dialect.name} has none. "
                "Choose an estimator that compiles to SQL, and take `runtime` out."
            )

    def from_estimator(self, fitted: FittedEstimator) -> "PythonModel":
        from sklearn.pipeline import Pipeline
        from sklearn.preprocessing import FunctionTransformer

        estimator = fitted.estimator
        if fitted.prepare:
            estimator = Pipeline([("prepare", FunctionTransformer(fitted.prepare)), ("model", estimator)])
        return _model_class().of(estimator, fitted.sample, fitted.unseen)

    def relabel(self, model: "PythonModel", labels: Labels) -> "PythonModel":
        return model.relabelled(labels)

    def store(self, model: "PythonModel") -> dict[str, Artifact]:
        return model.artifacts()

    def load(self, registry: Registry, version: str) -> "PythonModel":
        artifacts = {name: registry.artifact(version, name) for name in (MODEL, ESTIMATOR)}
        return _model_class().load(version, artifacts, self.settings.trusted_types, registry.code)

    def plan(self, model: "PythonModel", dialect: Dialect) -> Plan:
        return lookup_plan(model, dialect)

    def check(self, registry: Registry, package: Package["PythonModel"], rows: RealRows | None) -> None:
        """Loading makes the stored estimator repeat its answers, and no SQL computes any."""
        _model_class().load(
            package.model.version, package.artifacts, self.settings.trusted_types, registry.code
        )


def _model_class() -> type["PythonModel"]:
    from insitu.scoring.runtimes.python_model import PythonModel

    return PythonModel
