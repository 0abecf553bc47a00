from dataclasses import replace
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from insitu.errors import InsituError
from insitu.model import Model
from insitu.scoring.runtimes import sql
from insitu.sql.dialects import Budget
from insitu.training.dataset import read_dataset
from insitu.training.estimator import Code, build_estimator
from insitu.training.promotion import roll_back
from insitu.training.settings import FeatureTableSummary, Serving
from insitu.training.train import training_rows
from insitu.training.trainers import trainer_for
from tests.registry.shop import (
    ESTIMATORS,
    held_out_by_hash,
    new_registry,
    plan,
    returning,
    sales,
    source,
    trained,
)

FAST_ENGINES = pytest.mark.engines("duckdb", "postgres", "clickhouse")


@pytest.fixture
def registry(duck):
    return new_registry(duck)


def dataset(registry, rows, **settings):
    chosen = plan(**settings)
    trainer = trainer_for(chosen, Code(ESTIMATORS), print)
    return read_dataset(training_rows(source(registry, rows), chosen, trainer, print), chosen, print)


@FAST_ENGINES
def test_every_engine_holds_out_the_same_rows(engine):
    registry, rows = new_registry(engine), sales()
    rows["part"] = np.where(rows.week % 4, "Train", " TEST ")
    rows["flag"] = rows.week % 5 == 0
    for holdout, expected in [
        ({}, held_out_by_hash(rows.week)),
        ({"by": ["store", "week"]}, held_out_by_hash(rows.store, rows.week)),
        ({"time": "day", "fraction": 0.25}, rows.week > 45),
        ({"time": "day", "since": "2021-01-01"}, rows.day.astype(str) >= "2021-01-01"),
        ({"time": "week", "since": 50}, rows.week >= 50),
        ({"column": "part"}, rows.week % 4 == 0),
        ({"column": "flag"}, rows.flag),
        ({"column": "band", "value": "high"}, rows.band == "high"),
    ]:
        data = dataset(registry, rows, holdout=holdout)
        assert sorted(data.holdout.weekly_sales) == sorted(rows.weekly_sales[expected]), holdout
        assert len(data.train) + len(data.holdout) == len(rows)


def test_a_version_records_what_the_library_measures(registry):
    rows = sales()
    outcome = trained(registry, rows, function="better")

    held = held_out_by_hash(rows.week)
    estimator = build_estimator(Code(ESTIMATORS), plan("better").recipe).fit(
        rows[~held], rows.weekly_sales[~held]
    )
    truth, predicted = rows.weekly_sales[held], estimator.predict(rows[held])
    assert outcome.metrics == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(truth, predicted),
            "mse": metrics.mean_squared_error(truth, predicted),
            "mae": metrics.mean_absolute_error(truth, predicted),
            "mape": metrics.mean_absolute_percentage_error(truth, predicted),
            "r2": metrics.r2_score(truth, predicted),
        }
    )
    (version,) = registry.history().versions
    assert (version.training_rows, version.holdout_rows, version.verified_rows) == (
        (~held).sum(),
        held.sum(),
        held.sum(),
    )
    assert version.parameters["linearregression__fit_intercept"] is True
    assert {"scikit-learn", "numpy", "python", "insitu"} <= set(version.libraries)
    assert registry.model(version.version).profile.rows == version.training_rows


@pytest.mark.parametrize("classes", [2, 3])
def test_a_classifier_records_what_the_library_measures(registry, classes):
    rows = sales().assign(band=lambda rows: rows.band if classes == 3 else rows.band == "mid")
    outcome = trained(registry, rows, function="logistic", target="band")

    held = held_out_by_hash(rows.week)
    some = rows[held]
    model = registry.model(outcome.version)
    predicted, *shares = model.predict(some).values()
    predicted, shares = predicted.astype(rows.band.to_numpy().dtype), np.column_stack(shares).squeeze()
    by_class = zip(sorted(set(rows.band)), shares.T, strict=True) if classes == 3 else [(True, shares)]
    average = "macro" if classes == 3 else "binary"
    assert outcome.metrics == pytest.approx(
        {
            "auc": metrics.roc_auc_score(some.band, shares, multi_class="ovr"),
            "average_precision": metrics.average_precision_score(some.band, shares),
            "log_loss": metrics.log_loss(some.band, shares),
            "brier": sum(metrics.brier_score_loss(some.band == label, own) for label, own in by_class),
            "accuracy": metrics.accuracy_score(some.band, predicted),
            "balanced_accuracy": metrics.balanced_accuracy_score(some.band, predicted),
            "precision": metrics.precision_score(some.band, predicted, average=average, zero_division=0),
            "recall": metrics.recall_score(some.band, predicted, average=average),
            "f1": metrics.f1_score(some.band, predicted, average=average),
        }
    )


def test_the_same_rows_in_another_order_give_the_same_version(registry):
    first = trained(registry, function="forest")
    again = trained(registry, sales().sample(frac=1, random_state=1), function="forest")
    assert (again.version, again.new, again.champion) == (first.version, False, True)
    assert len(registry.history().versions) == 1


def test_keys_target_and_dates_are_never_features_and_other_columns_are_not_read(registry):
    trained(registry, code=returning("LinearRegression()"), exclude=["Region", "band"], target="WEEKLY_SALES")
    assert registry.history().versions[0].features == ["price", "visits"]

    registry.connection.queries.clear()
    trained(registry)
    assert not [sql for sql in registry.connection.queries if "visits" in sql or "band" in sql]


def test_a_feature_tables_other_labels_are_features_only_by_name(registry):
    rows = source(registry, sales())
    weeks = FeatureTableSummary(label_windows=dict.fromkeys(["Visits", "band", "weekly_sales"], 1))
    for settings, expected in [({}, ["region", "price"]), ({"features": ["visits"]}, ["visits"])]:
        chosen = replace(plan(**settings), feature_tables={"weeks": weeks})
        assert training_rows(rows, chosen, SimpleNamespace(picked_columns=None), print).features == expected


def test_one_column_may_be_both_the_target_and_the_weight(registry):
    assert trained(registry, weight="weekly_sales").version != trained(registry).version


def test_rows_split_by_time_come_oldest_first(registry):
    data = dataset(registry, sales().sample(frac=1, random_state=0), holdout={"time": "day"})
    assert pd.concat([data.train, data.holdout]).insitu_time.is_monotonic_increasing


@FAST_ENGINES
def test_warehouse_types_gaps_and_odd_names_are_trained_on_as_sql_reads_them(engine):
    rows = sales().rename(columns={"visits": "Visits a.week"})
    rows["price"] = [Decimal(str(price)) for price in rows.price]
    rows["prediction"] = (rows.week / 7).astype("float32")
    rows["open"] = pd.array([None if week % 9 == 0 else week % 2 == 0 for week in rows.week], "boolean")
    rows.loc[::7, "region"] = None
    rows.loc[::50, "weekly_sales"] = None
    registry = new_registry(engine)

    code = returning(
        "HistGradientBoostingRegressor(max_iter=5, random_state=0)", "from sklearn.ensemble import *"
    )
    trained(registry, rows, code, exclude="band")

    (version,) = registry.history().versions
    assert version.features == ["region", "price", "Visits a.week", "prediction", "open"]
    assert version.training_rows + version.holdout_rows == rows.weekly_sales.count()
    assert version.verified_rows == version.holdout_rows


@pytest.mark.parametrize(
    ("expression", "imports", "settings", "outputs"),
    [
        (
            "XGBRegressor(n_estimators=3, enable_categorical=True)",
            "from xgboost import *",
            {"weight": "visits"},
            1,
        ),
        (
            "LGBMClassifier(n_estimators=3, verbose=-1)",
            "from lightgbm import *",
            {"target": "band", "exclude": "weekly_sales"},
            4,
        ),
        (
            "KMeans(3, random_state=0)",
            "from sklearn.cluster import *",
            {"target": None, "features": "price"},
            1,
        ),
        (
            "Ridge()",
            "from sklearn.linear_model import *",
            {"target": ["weekly_sales", "visits"], "features": "price"},
            2,
        ),
    ],
)
def test_other_kinds_of_model_train(registry, expression, imports, settings, outputs):
    outcome = trained(registry, code=returning(expression, imports), **settings)
    assert len(registry.model(outcome.version).outputs) == outputs
    is_clusterer = "KMeans" in expression
    assert (
        outcome.metrics
        and ("silhouette" in outcome.metrics) == ("Cluster 0 has" in str(outcome)) == is_clusterer
    )


def test_a_clusters_number_is_not_measured_against_a_target(registry):
    code = returning("KMeans(3, random_state=0)", "from sklearn.cluster import KMeans")
    metrics = trained(registry, code=code, features=["price", "visits"]).metrics
    assert all(name.startswith(("silhouette", "share_")) for name in metrics)


def test_sql_that_differs_from_the_library_is_not_registered(registry, monkeypatch):
    plan_model = sql.plan_model

    def skewed(model, *arguments):
        (output,) = model.outputs
        graph = replace(model.graph, outputs=(replace(output, node=output.node * 1.000001),))
        return plan_model(Model(graph, model.task, model.description, profile=model.profile), *arguments)

    monkeypatch.setattr(sql, "plan_model", skewed)
    with pytest.raises(InsituError, match="Nothing was registered"):
        trained(registry)
    assert not registry.history().versions


def test_a_model_of_several_statements_is_checked_in_stages_that_are_dropped(duck, registry):
    registry.connection.dialect = replace(duck.dialect, budget=Budget(10**6, 100, 300, 1_000))
    created = []
    execute = registry.connection.execute
    registry.connection.execute = lambda *sql: (created.extend(sql), execute(*sql))

    trained(registry, function="forest", params={"trees": 12, "depth": 5})

    assert sum(sql.startswith("CREATE TABLE insitu_stage") for sql in created) > 1
    assert not duck.query("SELECT * FROM duckdb_tables() WHERE table_name LIKE 'insitu_stage%'").num_rows


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        (None, {"target": "weekly_sale"}, "Did you mean 'weekly_sales'"),
        (None, {"features": ["price", "Store"]}, "'Store' is part of the key"),
        (None, {"params": {"numbers": ["weekly_sales"]}}, "'weekly_sales' is the target"),
        (lambda rows: rows.assign(day=[[1]] * 600), {"params": {"numbers": ["day"]}}, "'day' is a list"),
        (
            None,
            {"features": ["day", "price"], "code": returning("LinearRegression()")},
            "These columns are times: day",
        ),
        (None, {"holdout": {"column": "band"}}, "says neither train nor test"),
        (None, {"holdout": {"time": "band"}}, "does not sort as time"),
        (None, {"holdout": {"time": "day", "since": "2030-01-01"}}, "0 to hold out"),
        (None, {"function": "missing"}, "no function called 'missing'"),
        (None, {"function": "neighbours", "target": "band"}, "KNeighborsClassifier(.|\n)*`runtime: python`"),
        (None, {"model": {"promote": {"best": "auc"}}}, "cannot be measured"),
        (None, {"code": "def build():\n    return 1 / 0"}, "failed at line 2: ZeroDivisionError"),
        (None, {"code": "def build(:"}, "SyntaxError"),
        (None, {"code": returning("LinearRegression")}, "Return an unfitted estimator"),
        (None, {"code": returning("LinearRegression()")}, "These columns are text: region, band"),
        (lambda rows: rows.assign(price=rows.price.mask(rows.week == 3)), {}, "have NULLs: price"),
        (lambda rows: rows.head(0).drop(columns="day"), {}, "no rows to train on"),
        (lambda rows: rows.drop(columns="week"), {}, "no column 'week', which picks the hold-out"),
    ],
)
def test_bad_input_is_explained_and_registers_nothing(registry, change, settings, message):
    with pytest.raises(InsituError, match=message):
        trained(registry, change(sales()) if change else None, **settings)
    assert not registry.history().versions


def test_promotion_is_manual_unless_a_policy_says_otherwise(registry):
    newest = {"promote": "newest"}
    assert trained(registry).champion
    assert not trained(registry, function="better").champion
    assert trained(registry, function="forest", model=newest).champion

    roll_back(registry, Serving(), None)
    assert trained(registry, function="forest", model=newest).reason == "it was rolled back"


def test_the_best_version_is_judged_on_the_same_rows_as_the_champion(registry):
    best = {"promote": {"best": "rmse"}}
    # The champion's own figure, on sales a hundredth the size, could never be beaten.
    small = trained(registry, sales().assign(weekly_sales=lambda rows: rows.weekly_sales / 100), model=best)
    plain = trained(registry, model=best)
    assert plain.champion and plain.metrics["rmse"] > small.metrics["rmse"]

    assert not trained(registry, function="better", model={"promote": {"best": "r2", "margin": 2}}).champion
    assert trained(registry, function="better", model=best).champion
    assert not trained(registry, function="forest", model=best).champion
    assert "another target" in trained(registry, target="visits", model=best).reason
    assert "no column 'visits'" in trained(registry, sales(seed=3).drop(columns="visits"), model=best).reason
    assert registry.headline_metrics()[small.version] == small.metrics


def test_a_challenger_that_refuses_more_rows_does_not_win(registry):
    rows, best = sales(), {"promote": {"best": "rmse"}}
    rows["visits"] = rows.visits.mask((rows.week > 55) & (rows.store == 1))
    trained(registry, rows, holdout={"time": "day"}, model=best)
    with pytest.raises(InsituError, match=r"(?s)have NULLs: visits.*`refit: false`"):
        trained(registry, rows, function="better", holdout={"time": "day"}, model=best)
    outcome = trained(registry, rows, function="better", holdout={"time": "day"}, model=best, refit=False)
    assert not outcome.champion and "refuses 5 held-out rows" in outcome.reason
    assert "Its figures leave them out" in str(outcome)


def test_retraining_is_due_only_when_the_policy_says(duck, registry):
    def due(retrain, rows=None, **settings):
        return trained(registry, rows, only_if_due=True, retrain=retrain, **settings) is not None

    assert due("on_demand")
    assert not due("on_demand", sales(seed=2), function="better")
    assert not due("on_change", sales().assign(visits=0)[::-1], code=ESTIMATORS + "\n# a comment\n")
    assert not due({"on_change": "code"}, sales(seed=2))
    assert not due({"on_change": "data"}, code=ESTIMATORS + "\nUNUSED = 1\n")
    assert due("on_change", sales(seed=2))
    assert not due("on_change", sales(seed=2))
    assert due("on_change", sales(seed=2), code=ESTIMATORS + "\nUNUSED = 1\n")
    assert not due({"every": "2d"})

    duck.execute(f"UPDATE {registry.relations['events']} SET occurred_at = occurred_at - INTERVAL 3 DAY")
    duck.execute(
        f"UPDATE {registry.relations['versions']} SET registered_at = registered_at - INTERVAL 3 DAY"
    )
    assert due({"every": "2d"})
    assert not due({"every": "2d"})


def test_each_version_keeps_its_own_set_of_metrics(registry):
    first, second = (
        trained(registry, metrics=["MAE"]),
        trained(registry, function="better", metrics=["r2", "mse"]),
    )
    recorded = registry.headline_metrics()
    assert (list(recorded[first.version]), list(recorded[second.version])) == (["mae"], ["mse", "r2"])


def test_each_estimator_file_imports_its_own_neighbours(tmp_path):
    for alpha in (1, 20):
        root = tmp_path / str(alpha)
        root.mkdir()
        (root / "tuning.py").write_text(f"ALPHA = {alpha}")
        code = Code(
            returning("Ridge(ALPHA)", "from tuning import *\nfrom sklearn.linear_model import *"), root
        )
        assert build_estimator(code, plan().recipe).alpha == alpha
