"""The default runtime, which compiles a model to SQL."""

from dataclasses import dataclass, replace

from insitu.errors import UnsupportedError
from insitu.explain.settings import Reasons
from insitu.model import Model, compile
from insitu.model.relabel import Labels, relabel
from insitu.registry.artifacts import MODEL, Artifact
from insitu.registry.store import Registry
from insitu.scoring.planning import plan_model
from insitu.scoring.runtimes.interface import FittedEstimator, Package, RealRows, RuntimeSettings
from insitu.scoring.runtimes.sql_check import check_in_warehouse, probe_rows
from insitu.sql.dialects import Dialect
from insitu.sql.plan import Plan


@dataclass(frozen=True)
class SqlRuntime:
    settings: RuntimeSettings

    def require(self, dialect: Dialect) -> None:
        """Every engine runs SQL, and a model that is set to Python may still serve a compiled version."""

    def from_estimator(self, fitted: FittedEstimator) -> Model:
        try:
            model = compile(
                fitted.estimator,
                fitted.sample,
                prepare=fitted.prepare,
                allow_identifiers=fitted.allow_identifiers,
            )
        except UnsupportedError as error:
            raise UnsupportedError(
                f"{error}\nOn engines with dbt Python models, `runtime: python` scores with the library."
            ) from None
        later = model.with_profile(fitted.unseen).profile
        assert model.profile and later
        model.profile = replace(model.profile, outputs=later.outputs)
        return model

    def relabel(self, model: Model, labels: Labels) -> Model:
        return relabel(model, labels)

    def store(self, model: Model) -> dict[str, Artifact]:
        return {MODEL: Artifact.packing(model.to_json().encode())}

    def load(self, registry: Registry, version: str) -> Model:
        return registry.model(version)

    def plan(self, model: Model, dialect: Dialect) -> Plan:
        reasons = self.settings.reasons
        return plan_model(model, dialect, Reasons(**reasons) if reasons else None)

    def check(self, registry: Registry, package: Package[Model], rows: RealRows | None) -> int | None:
        """A model with no library behind it is also checked on its probes, which sit on its thresholds."""
        if not package.model.inputs:
            return None
        if not (rows and rows.as_fitted) and (
            probes := probe_rows(package.model, registry.connection.dialect)
        ):
            self.check_rows(registry, package, RealRows(probes))
        return self.check_rows(registry, package, rows) if rows else None

    def check_rows(self, registry: Registry, package: Package[Model], rows: RealRows) -> int:
        return check_in_warehouse(registry, package, rows)
