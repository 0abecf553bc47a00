"""`runtime: python`, for estimators that SQL cannot express."""

import importlib
import json
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC, SVR, OneClassSVM

from insitu.errors import InsituError
from insitu.model.project_code import ProjectCode
from insitu.registry.artifacts import MODEL, Artifact
from insitu.scoring.runtimes import stored_estimator
from insitu.scoring.runtimes.python_model import PythonModel
from insitu.training.estimator import Code
from insitu.training.serving import load_scorer
from insitu.training.settings import Serving
from insitu.training.train import train
from insitu.warehouse.mapping import MAPPERS
from tests.registry.shop import ESTIMATORS, configure, new_registry, plan, sales, source, stock, trained
from tests.registry.test_lifecycle import KEY, served, versions

PYTHON = {"runtime": "python"}


@pytest.mark.parametrize("has_workers", [True, pytest.param(False, marks=pytest.mark.extended)])
def test_it_scores_with_the_same_nodes_as_sql(duck, new_project, monkeypatch, has_workers):
    if not has_workers:  # as on BigQuery
        monkeypatch.delitem(MAPPERS, "duckdb")
    shop = stock(new_project(duck))
    rows = sales(weeks=8, seed=1).drop(columns=["weekly_sales", "band"])
    rows.loc[0, "price"], rows.loc[1, "region"] = None, "east"
    rows.loc[3, ["region", "price", "visits"]] = rows.loc[2, ["region", "price", "visits"]]
    shop.load("store_weeks", rows)
    settings = "runtime: python\nshadow: true\nguards: {max_rejected: 0.1}"
    configure(shop, "holdout: {time: day, since: 2021-01-01}", settings, "neighbours", "band")
    shop.dbt("build")

    history, code = sales(), {}
    exec(ESTIMATORS, code)
    estimator = code["neighbours"]().fit(history, history.band)
    predictions = shop.table("sales__predictions", KEY).to_pandas()
    shares = [f"probability_{label}" for label in estimator.classes_]
    assert list(predictions) == [*KEY, "prediction", *shares, "model_version", "input_hash"]
    assert list(predictions.prediction) == list(estimator.predict(rows[2:]))
    assert np.array_equal(predictions[shares], estimator.predict_proba(rows[2:]))
    assert shop.table("sales__rejected", KEY)["week"].to_pylist() == [1, 2]
    assert shop.table("sales__history").num_rows == len(predictions)

    shop.load("store_history", sales(seed=2))
    shop.dbt("run", "-s", "+sales__predictions", "sales__shadow", "--vars", "{insitu_train: true}")
    champion, challenger = ({row["version"]} for row in versions(shop))
    assert (served(shop), served(shop, "sales__shadow")) == (champion, challenger)
    assert "has no SQL" in shop.insitu("pin", "sales", check=False).output


@pytest.mark.engines("postgres")
def test_an_engine_without_python_models_refuses_it(engine):
    with pytest.raises(InsituError, match="postgres has none"):
        trained(new_registry(engine), function="neighbours", target="band", model=PYTHON)


@pytest.mark.parametrize(
    ("estimator", "target", "methods"),
    [
        (SVR(), "weekly_sales", {"prediction": "predict"}),
        (SVC(), "cheap", {"prediction": "predict", "score": "decision_function"}),
        (OneClassSVM(), "cheap", {"prediction": "predict", "score": "score_samples"}),
    ],
)
def test_a_stored_estimator_gives_the_librarys_answers(estimator, target, methods):
    rows = sales(weeks=10).eval("cheap = price < 4")
    inputs = rows[["price", "visits"]]
    model = PythonModel.of(estimator.fit(inputs, rows[target]), inputs, inputs)
    answers = PythonModel.load(model.version, model.artifacts(), ()).predict(inputs)
    assert {name: list(values) for name, values in answers.items()} == {
        name: list(getattr(estimator, method)(inputs)) for name, method in methods.items()
    }


def test_a_library_that_answers_differently_than_when_it_was_stored_is_refused(monkeypatch):
    inputs = sales(weeks=10)[["price", "visits"]]
    model = PythonModel.of(SVR().fit(inputs, inputs.price), inputs, inputs)
    artifacts = model.artifacts()
    document = json.loads(artifacts[MODEL].unpacked()) | {"scikit-learn": "1.0.0"}
    artifacts[MODEL] = Artifact.packing(json.dumps(document).encode())
    PythonModel.load(model.version, artifacts, ())

    predict = SVR.predict
    monkeypatch.setattr(SVR, "predict", lambda self, rows: predict(self, rows) + 0.001)
    with pytest.raises(InsituError, match=r"under scikit-learn 1\.0\.0, and under .* gives other answers"):
        PythonModel.load(model.version, artifacts, ())


def test_a_type_that_skops_does_not_trust_must_be_listed(duck):
    registry = new_registry(duck)
    code = ESTIMATORS.replace("KNeighborsClassifier()", "FunctionTransformer(copy), KNeighborsClassifier()")
    code = f"from copy import copy\nfrom sklearn.preprocessing import FunctionTransformer\n{code}"
    settings = {"code": code, "function": "neighbours", "target": "band"}
    with pytest.raises(InsituError, match=r"does not trust: copy\.copy"):
        trained(registry, model=PYTHON, **settings)

    trained(registry, model=PYTHON | {"trusted_types": "copy.copy"}, **settings)
    with pytest.raises(InsituError, match="trusted_types"):
        load_scorer(registry, registry.history().champion, Serving(runtime="python"))


OWN = """
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVR

from rates import with_tax

CAP = 900


class Columns(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.mean_ = float(X.price.mean())
        return self

    def transform(self, X):
        price, digits = (X.price - self.mean_).clip(upper=CAP), X.visits.astype(str).str.len()
        return pd.DataFrame({"price": price, "digits": digits, "letters": X.region.apply(len)})


def prepare(rows):
    return rows.assign(price=rows.price * 2)


def build():
    return make_pipeline(Columns(), FunctionTransformer(with_tax), SVR())
"""


@pytest.fixture
def train_own(duck, tmp_path):
    """Trains the file `sales.py` of a project, and returns the registry."""
    (tmp_path / "rates.py").write_text("def with_tax(rows):\n    return rows * 1.2\n")
    registry = new_registry(duck)
    registry.code = ProjectCode(tmp_path, "sales.py")

    def train_file(code=OWN, **settings):
        (tmp_path / "sales.py").write_text(code)
        train(
            registry, source(registry, sales(weeks=20)), plan(model=PYTHON, **settings), Code(code, tmp_path)
        )
        return registry

    return train_file


def champion_of(registry):
    return load_scorer(registry, registry.history().champion, Serving(runtime="python"))


def test_classes_and_functions_of_the_project_are_scored(train_own):
    model, rows = champion_of(train_own(prepare="sales.py:prepare")), sales(weeks=3, seed=4)
    expected = model.estimator.predict(rows)
    # One row's gap must not make the others' integers floats, and a row that the code fails on is refused.
    rows.loc[0, "visits"], rows.loc[1, "region"] = None, None
    answers = model.predict(rows)["prediction"]
    assert np.isnan(answers[1]) and np.array_equal(answers[2:], expected[2:])


def test_an_edit_to_the_code_stops_the_versions_that_use_it(train_own, tmp_path):
    registry, file = train_own(), tmp_path / "sales.py"
    file.write_text(OWN.replace("SVR())", "SVR(C=2))").replace("CAP = 900", "CAP = 900  # In euros."))
    champion_of(registry)
    file.write_text(OWN.replace("Columns", "Other"))
    with pytest.raises(InsituError, match="Columns, which the estimator's file no longer has"):
        champion_of(registry)
    # No training row is near the cap, so only the code tells the two apart.
    train_own(OWN.replace("900", "800"))
    assert len(registry.history().versions) == 2
    with pytest.raises(InsituError, match="fitted with Columns, whose code has changed"):
        champion_of(registry)


def test_an_artifact_cannot_name_what_the_file_only_imports(train_own):
    registry = train_own()
    imported = type("SVR", (), {"__module__": "insitu_estimator"})
    with pytest.raises(InsituError, match=r"does not trust: insitu_estimator\.SVR"):
        stored_estimator.load("v", stored_estimator.dump(imported()), {"any": "digest"}, registry.code, ())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(with_tax)", "(lambda rows: rows)", "at the top level of a file in the project: no lambda"),
        ("self.mean_)", "X.price.mean())", "differently for a row alone than among other rows"),
    ],
)
def test_code_that_cannot_be_stored_or_that_reads_other_rows_is_refused(train_own, old, new, message):
    with pytest.raises(InsituError, match=message):
        train_own(OWN.replace(old, new))


def test_probes_hold_no_value_that_is_one_rows_own():
    rows = pd.DataFrame({"income": np.random.default_rng(0).lognormal(10, 1, 300), "plan": ["a", "b"] * 150})
    rows["email"] = [f"person{number}@example.com" for number in range(300)]
    columns = make_column_transformer((OneHotEncoder(), ["plan"]), ("passthrough", ["income"]))
    model = PythonModel.of(make_pipeline(columns, SVR()).fit(rows, rows.income), rows, rows)
    document = model.artifacts()[MODEL].unpacked().decode()
    assert "example.com" not in document and not set(model.probes["income"]) & set(rows.income)
    assert len(set(json.loads(document)["answers"]["prediction"])) > 10


def test_a_fitted_model_with_a_class_of_the_project_is_registered(duck, new_project):
    shop = stock(new_project(duck))
    rows = sales(weeks=8, seed=1).drop(columns=["weekly_sales", "band"])
    shop.load("store_weeks", rows)
    code = OWN.replace("from rates import with_tax", "").replace(" FunctionTransformer(with_tax),", "")
    shop.write("ml/steps.py", code.replace("X.region.apply(len)", "X.day.astype('M8[s]').dt.day"))
    settings = "key: [store, week], input: store_weeks, runtime: python, trusted_types: ml.steps.Columns"
    shop.write("insitu.yml", f"models:\n  sales: {{{settings}}}\n")
    with ProjectCode(shop.path).running():
        estimator = importlib.import_module("ml.steps").build().fit(rows, rows.visits)
        joblib.dump(estimator, shop.path / "model.joblib")
    shop.insitu("generate")
    shop.insitu("register", "sales", str(shop.path / "model.joblib"), "--trust", "--promote")
    shop.dbt("build", "-s", "+sales__predictions")
    predictions = shop.table("sales__predictions", KEY)["prediction"].to_numpy()
    assert predictions == pytest.approx(estimator.predict(rows), rel=1e-12)


def test_a_stored_version_with_code_of_its_project_still_loads(tmp_path):
    """The file was written by a release, and is never generated again. It pins the digest of the code too."""
    stored = json.loads((Path(__file__).parent / "python_own_code.json").read_text())
    (tmp_path / "model.py").write_text(stored["source"])
    artifacts = {name: Artifact(**fields) for name, fields in stored["artifacts"].items()}
    model = PythonModel.load(stored["version"], artifacts, (), ProjectCode(tmp_path, "model.py"))
    assert model.predict(pd.DataFrame(stored["rows"]))["prediction"] == pytest.approx(stored["predictions"])
