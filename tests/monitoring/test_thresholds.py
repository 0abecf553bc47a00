"""`threshold`, from the plan's SQL to a dbt project. The data is synthetic."""

import json
from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import insitu
from insitu.config.schema import ModelConfig
from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target import connect
from insitu.integrations.dbt.target.registry import registry_in
from insitu.monitoring.thresholds import Threshold, threshold_curve_sql
from insitu.registry.artifacts import PLAN, Artifact
from insitu.scoring.planning import plan_model
from insitu.warehouse.runner import fetch_scores, input_table
from tests.harness.dbt2 import on_dbt
from tests.monitoring.test_performance import judged
from tests.project.shop import FEATURES, configure, customers, fitted
from tests.registry import shop

COSTS = "threshold: {costs: {false_positive: 5, false_negative: 20}}"


def config(**keys):
    return ModelConfig.model_validate({"key": "id", "input": "rows", **keys})


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (0.3, Threshold(0.3)),
        ("7 %", Threshold(0.07)),
        ({"costs": {"false_positive": 5, "false_negative": 15}}, Threshold(0.25, (5, 15))),
        ({"probability": 0.1, "costs": {"false_positive": 5, "false_negative": 15}}, Threshold(0.1, (5, 15))),
    ],
)
def test_a_threshold_is_a_probability_or_comes_from_costs(given, expected):
    assert config(threshold=given).decision_threshold == expected


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        *(({"threshold": bad}, "between 0 and 1") for bad in (30, 0, 1, True, "high", "nan", [0.3])),
        ({"threshold": {}}, "or `costs`"),
        ({"threshold": {"costs": {"false_positive": 0, "false_negative": 1}}}, "greater than 0"),
        ({"threshold": {"costs": {"false_positives": 1}}}, "Did you mean 'false_positive'"),
        ({"threshold": 0.3, "intervals": 80}, "take one out"),
        ({"threshold": 0.3, "keep": "Decision_Threshold"}, "rename"),
        ({"monitor": {"labels": {"input": "a", "column": "b"}, "expect": {"cost": 2}}}, "needs `costs`"),
        ({"monitor": {"expect": {"mapee": 2}}}, "Did you mean 'mape'"),
    ],
)
def test_a_wrong_setting_is_explained(keys, message):
    with pytest.raises(ValueError, match=message):
        config(**keys)


@pytest.mark.parametrize(
    "labels",
    [
        ("it's no", "{yes}"),
        *(pytest.param(each, marks=pytest.mark.extended("spark")) for each in ((False, True), (3, 7))),
    ],
)
def test_a_probability_at_or_above_it_is_positive_and_the_column_keeps_its_type(engine, labels):
    # The leaves hold exactly 0, 1/4 and 1.
    x, positive = np.repeat([0.0, 1, 2], 4), np.array([0] * 7 + [1] * 5)
    model = insitu.compile(DecisionTreeClassifier().fit(x[:, None], np.array(labels)[positive]))
    engine.load("to_decide", {"id": range(4), model.inputs[0].name: ["0", "1", "2", "no number"]})
    connection, plan = shop.EngineConnection(engine), plan_model(model, engine.dialect)

    def predictions(**keys):
        settings = config(**keys).plan_settings("m", engine.dialect, {})
        table = input_table(connection, "to_decide", "rows")
        return fetch_scores(connection, replace(plan, settings=settings), table, ["id"]).sort_by("id")[
            "prediction"
        ]

    usual, lowered = predictions(), predictions(threshold=0.25)
    assert usual.to_pylist() == [labels[0], labels[0], labels[1], None]
    assert lowered.to_pylist() == [labels[0], labels[1], labels[1], None] and lowered.type == usual.type


@pytest.mark.extended("spark")
def test_each_step_of_the_curve_is_the_confusion_matrix_at_its_threshold(engine):
    rows = judged("champion", 1500, 1.5, 0).round({"probability": 3})
    rows["predicted"] = (rows.probability >= 0.3333) * 1.0
    engine.load("curved", rows.assign(fitted_on=np.where(rows.index < 100, "yes", "no")))
    curve, rows = engine.query(threshold_curve_sql("curved", engine.dialect)).to_pylist(), rows[100:]
    assert 90 < len(curve) <= 101 and curve[-1]["flagged"] == 1400
    for step in curve[::7]:
        counts = [
            step[name] for name in ("true_negatives", "false_positives", "false_negatives", "true_positives")
        ]
        flagged = rows.probability >= step["threshold"]
        assert counts == list(metrics.confusion_matrix(rows.actual, flagged).ravel())
        assert step["gain"] == pytest.approx(metrics.recall_score(rows.actual, flagged))
    assert [step["flagged"] for step in curve if step["in_use"]] == [rows.predicted.sum()]


@pytest.mark.parametrize("estimator", [LinearSVC(), LinearRegression()])
def test_a_file_with_no_probability_of_two_classes_is_refused(duck, new_project, estimator):
    project = new_project(duck)
    fitted(project, estimator, target=(customers().churned == "Yes") * 1)
    project.write(
        "insitu.yml", "models: {churn: {key: id, input: rows, file: ml/churn.json, threshold: 0.3}}"
    )
    assert "two classes and a probability" in project.insitu("generate", check=False).output


def assert_decided(table, probability, threshold):
    assert table["prediction"].to_pylist() == np.where(probability >= threshold, "Yes", "No").tolist()


@pytest.mark.extended("postgres", "clickhouse", "spark")
@pytest.mark.parametrize(
    "major", [1, pytest.param(2, marks=[pytest.mark.engines("duckdb"), pytest.mark.extended])]
)
def test_predictions_history_and_metrics_follow_a_change(project, major):
    rows, pipeline = customers(), fitted(project, LogisticRegression())
    probability, is_positive = pipeline.predict_proba(rows[FEATURES])[:, 1], rows.churned == "Yes"
    project.load("customers", rows)
    labels = "monitor: {drift: false, labels: {input: customers, column: churned}, expect: {lift_at_20: 1}}"
    nodes = [
        "-s",
        "churn__predictions",
        "churn__history",
        "churn__label_log+",
        "--exclude",
        "resource_type:test",
    ]

    def build(threshold):
        keys = f"key: id, input: customers, file: ml/churn.json, {labels}, {threshold}"
        project.write("insitu.yml", f"models:\n  churn: {{materialized: incremental, {keys}}}\n")
        project.insitu("generate")
        with on_dbt(major):
            project.dbt("build", *nodes)
        return project.table("churn__predictions", "id")

    assert_decided(build("threshold: 0.9"), probability, 0.9)
    changed = build(COSTS)
    assert_decided(changed, probability, 0.2)
    [measured] = [row for row in project.table("churn__performance").to_pylist() if not row["period"]]
    _, wrong, missed, _ = metrics.confusion_matrix(is_positive, probability >= 0.2).ravel()
    assert measured["cost"] == pytest.approx((5 * wrong + 20 * missed) / len(rows))
    assert measured["recall"] == pytest.approx(metrics.recall_score(is_positive, probability >= 0.2))
    top = is_positive[np.argsort(-probability)[:20]]
    assert measured["lift_at_20"] == pytest.approx(top.mean() / is_positive.mean())

    assert build(COSTS) == changed
    history = project.table("churn__history", "id").to_pandas()
    assert history.decision_threshold.value_counts().to_dict() == {0.9: len(rows), 0.2: len(rows)}
    assert list(history.prediction == "Yes") == list(history.probability >= history.decision_threshold)


@pytest.mark.extended
def test_taking_it_out_gives_the_models_own_predictions_again(duck, new_project):
    project = new_project(duck)
    rows, pipeline = customers(), fitted(project, LogisticRegression())
    project.load("customers", rows)
    for threshold in (COSTS, ""):
        configure(project, f"materialized: incremental, {threshold}")
        project.dbt("build", "-s", "churn__predictions", "churn__history")
    predictions = project.table("churn__predictions", "id")
    assert predictions["prediction"].to_pylist() == pipeline.predict(rows[FEATURES]).tolist()
    assert "decision_threshold" not in predictions.column_names


def without_decisions(project):
    """Makes the champion's stored plan what it was before plans had a `decision`."""
    with connect(project.options) as warehouse:
        registry = registry_in(warehouse, Project.open(project.path), "sales")
        version = registry.history().champion.version
        plan = json.loads(registry.artifact(version, PLAN).text)
        for program in plan["programs"].values():
            program["outputs"] = [
                {k: v for k, v in each.items() if k != "decision"} for each in program["outputs"]
            ]
        older = Artifact(json.dumps(plan), {"revision": 1, "reasons": None})
        registry.replace_artifact(version, PLAN, older, "a test")


@pytest.mark.extended
@pytest.mark.parametrize("runtime", ["sql", "python"])
def test_a_version_with_an_older_plan_follows_it_with_no_retraining(duck, new_project, runtime):
    project = shop.stock(new_project(duck))
    project.load(
        "store_history", shop.sales().assign(band=lambda rows: np.where(rows.band == "high", "Yes", "No"))
    )
    shop.configure(project, "", f"runtime: {runtime}", "logistic", "band")
    project.dbt("run", "-s", "+sales__predictions")
    before = project.table("sales__predictions", ["store", "week"])
    without_decisions(project)
    project.dbt("run", "-s", "sales__predictions")

    shop.configure(project, "", f"runtime: {runtime}\nthreshold: 0.02", "logistic", "band")
    assert "insitu recompile sales" in project.dbt("run", "-s", "sales__predictions", check=False).log
    project.dbt("run", "-s", "+sales__predictions")
    after = project.table("sales__predictions", ["store", "week"])
    assert_decided(after, before["probability"].to_numpy(), 0.02)
    assert after["prediction"] != before["prediction"] and after["model_version"] == before["model_version"]
