"""Contributions and top reasons."""

import datetime as dt
import json
import math
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xgboost
from catboost import CatBoostClassifier, CatBoostRegressor, Pool
from lightgbm import LGBMClassifier, LGBMRegressor
from pydantic import ValidationError
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.tree import DecisionTreeRegressor

import insitu
from insitu.explain.citing import citable, largest
from insitu.explain.explanation import explain
from insitu.explain.importance import sensitivity
from insitu.explain.program import reasons_plan
from insitu.explain.settings import Reasons
from insitu.explain.shown_values import shown_sql
from insitu.sql.dialects import find_dialect
from insitu.warehouse.runner import fetch_scores, input_table
from tests.harness.releases import needs
from tests.monitoring.listeners import AWKWARD, INPUTS, LEVELS, fitted, listeners

FRESH = listeners(200, 1)
X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 4)), columns=list("abcd"))
Y = X.a * X.b + 2 * X.c
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
ELSEWHERE_EXTENDED = pytest.mark.extended("clickhouse", "spark")

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


def three_classes(rows):
    return np.digitize(rows.risk, [-1, 1])


class Connection:
    def __init__(self, engine, dialect):
        self.dialect, self.fetch, self._engine = dialect, engine.query, engine

    def execute(self, *statements):
        for statement in statements:
            self._engine.execute(statement)


def reasons(model, rows, engine=None, dialect=None, **settings):
    """Returns a frame of every output, and one of the contributions by input. With no engine, NumPy's."""
    explanation = explain(model, settings.get("method", "shap"))
    if engine:
        engine.load("explained", rows.assign(id=range(len(rows))))
        connection = Connection(engine, dialect or find_dialect(engine.name))
        plan = reasons_plan(model, Reasons(**settings), connection.dialect)
        found = fetch_scores(connection, plan, input_table(connection, "explained", "explained"), ["id"])
        found = found.to_pandas().rename(columns=str.lower).sort_values("id", ignore_index=True)
    else:
        kinds = {column.name: object if column.kind == "text" else float for column in model.inputs}
        columns = {name: rows[name].to_numpy(kind) for name, kind in kinds.items()}
        found = pd.DataFrame(explanation.evaluate(columns, len(rows)))
    labels = {each.name: each.label for each in explanation.contributions}
    return found, found[list(labels)].rename(columns=labels)


def by_input(values, pipeline):
    """Adds up the values of the encoded features by the input that they come from."""
    features = [name.split("__")[1] for name in pipeline[0].get_feature_names_out()]
    owned = [[feature.startswith(name) for feature in features] for name in INPUTS]
    return np.column_stack([values[:, : len(features)][:, own].sum(axis=1) for own in owned])


def of_predicted_class(values, classes):
    """`values` is by row, then class, then feature, or has no axis for the class."""
    return values[np.arange(len(values)), np.ravel(classes)] if values.ndim == 3 else values


def assert_equal(found, parts, theirs, base, tolerance):
    np.testing.assert_allclose(parts.to_numpy(), theirs, rtol=0, atol=tolerance)
    np.testing.assert_allclose(found.base_value, base, rtol=0, atol=tolerance)
    np.testing.assert_allclose(found.base_value + parts.sum(axis=1), found.raw_score, rtol=0, atol=tolerance)


def with_categories(rows):
    levels = {name: sorted(set(listeners(2000, 0)[name])) for name in LEVELS}
    return rows[INPUTS].assign(
        **{n: rows[n].astype("category").cat.set_categories(levels[n]) for n in LEVELS}
    )


@pytest.mark.parametrize(
    ("method", "target"),
    [
        pytest.param("shap", three_classes, marks=pytest.mark.extended("spark")),
        pytest.param("shap", "churned", marks=pytest.mark.extended("clickhouse", "postgres")),
        pytest.param("path", three_classes, marks=ELSEWHERE_EXTENDED),
    ],
)
@pytest.mark.slow
def test_trees_equal_xgboosts_contributions(engine, method, target):
    pipeline, training = fitted(xgboost.XGBClassifier(n_estimators=4, max_depth=4), target)
    found, parts = reasons(insitu.compile(pipeline, training), FRESH[INPUTS], engine, method=method, top=2)
    matrix = xgboost.DMatrix(pipeline[0].transform(FRESH))
    theirs = pipeline[1].get_booster().predict(matrix, pred_contribs=True, approx_contribs=method == "path")
    theirs = of_predicted_class(theirs, pipeline.predict(FRESH))
    assert_equal(found, parts, by_input(theirs, pipeline), theirs[:, -1], 1e-5)
    assert list(found.reason_1) == list(parts.abs().idxmax(axis=1))


@ELSEWHERE_EXTENDED
def test_deep_trees_in_several_statements_equal_lightgbms_contributions(engine):
    rows = listeners(2000, 0)
    booster = LGBMRegressor(n_estimators=4, min_child_samples=5, verbose=-1, n_jobs=1)
    model = insitu.compile(booster.fit(with_categories(rows), rows.risk), with_categories(rows))
    dialect = find_dialect(engine.name)
    small = replace(
        dialect, traits=dialect.traits - {"joins_cheaply"}, budget=replace(dialect.budget, tree_splits=100)
    )
    assert "shap_2_sums" in str(reasons_plan(model, Reasons(), small).programs["score"].stages)
    theirs = booster.predict(with_categories(FRESH), pred_contrib=True)
    assert_equal(*reasons(model, FRESH[INPUTS], engine, small), theirs[:, :-1], theirs[:, -1], 1e-9)


@pytest.mark.extended
def test_a_hundred_trees_of_depth_six_fit_each_engines_budget(engine):
    pipeline, training = fitted(
        xgboost.XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1), rows=8000
    )
    rows = listeners(2000, 1)
    found, parts = reasons(insitu.compile(pipeline, training), rows[INPUTS], engine)
    theirs = (
        pipeline[1].get_booster().predict(xgboost.DMatrix(pipeline[0].transform(rows)), pred_contribs=True)
    )
    assert_equal(found, parts, by_input(theirs, pipeline), theirs[:, -1], 1e-5)


@ELSEWHERE_EXTENDED
@pytest.mark.slow
def test_a_path_of_more_splits_than_a_32_bit_integer_has_bits(engine):
    rows = pd.DataFrame(np.eye(35)).add_prefix("x")
    model = insitu.compile(DecisionTreeRegressor().fit(rows, 1.2 ** np.arange(35)), rows)
    assert max(len(leaf.questions) for leaf in explain(model).leaves.leaves) == 34
    (found, parts), (in_numpy, expected) = reasons(model, rows, engine, top=1), reasons(model, rows)
    assert_equal(found, parts, expected, in_numpy.base_value, 1e-9)


@pytest.mark.slow
def test_gaps_and_native_categories_follow_xgboost(duck):
    rows = listeners(2000, 0)
    booster = xgboost.XGBRegressor(n_estimators=6, enable_categorical=True).fit(
        with_categories(rows), rows.risk
    )
    model, matrix = insitu.compile(booster, with_categories(rows)), with_categories(rows[:200])
    theirs = booster.get_booster().predict(
        xgboost.DMatrix(matrix, enable_categorical=True), pred_contribs=True
    )
    for engine in (None, duck):
        assert_equal(*reasons(model, rows[INPUTS][:200], engine), theirs[:, :-1], theirs[:, -1], 1e-5)


@pytest.mark.parametrize("options", [{}, {"zero_as_missing": True}])
def test_several_classes_follow_lightgbm(options):
    rows = listeners(2000, 0)
    booster = LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1, **options)
    model = insitu.compile(booster.fit(with_categories(rows), three_classes(rows)), with_categories(rows))
    theirs = booster.predict(with_categories(FRESH), pred_contrib=True).reshape(len(FRESH), 3, -1)
    theirs = of_predicted_class(theirs, booster.predict(with_categories(FRESH)))
    assert_equal(*reasons(model, FRESH), theirs[:, :-1], theirs[:, -1], 1e-9)


@pytest.mark.parametrize(
    ("booster", "target"),
    [
        (CatBoostRegressor(8, depth=6, **QUIET), lambda rows: rows.risk),
        pytest.param(
            CatBoostRegressor(8, depth=4, grow_policy="Lossguide", **QUIET),
            lambda rows: rows.risk,
            marks=needs("catboost", "1.2.6", "1.2.5 grows trees whose own values do not add up"),
        ),
        (CatBoostClassifier(8, depth=4, one_hot_max_size=4, **QUIET), lambda rows: rows.churned),
        (CatBoostClassifier(5, depth=4, **QUIET), three_classes),
        # Combinations of columns appear only from 200 iterations.
        (CatBoostRegressor(200, depth=3, **QUIET), lambda rows: rows.risk),
    ],
)
def test_counters_combinations_and_empty_leaves_follow_catboost(booster, target, duck):
    rows = listeners(400, 0)
    booster.fit(rows[INPUTS], target(rows), cat_features=["plan", "city"])
    model = insitu.compile(booster, rows[INPUTS])
    theirs = booster.get_feature_importance(
        Pool(FRESH[INPUTS], cat_features=["plan", "city"]), type="ShapValues"
    )
    theirs = of_predicted_class(theirs, booster.predict(FRESH[INPUTS]))
    engine = duck if booster.get_params().get("depth") == 6 else None
    assert_equal(*reasons(model, FRESH[INPUTS], engine), theirs[:, :-1], theirs[:, -1], 1e-9)


def test_catboosts_depthwise_trees_add_up_to_its_score():
    """CatBoost's own values do not always, so they cannot be the measure here."""
    booster = CatBoostRegressor(8, depth=4, grow_policy="Depthwise", **QUIET).fit(X, Y)
    found, parts = reasons(insitu.compile(booster, X), X)
    assert list(found.base_value + parts.sum(axis=1)) == pytest.approx(booster.predict(X), abs=1e-9)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm", "catboost"])
def test_trees_that_the_first_release_saved_give_their_librarys_values(library):
    """The file has models as that release wrote them, fitted on `X`, with each library's own values."""
    stored = json.loads(Path(__file__).with_name("first_release_trees.json").read_text())
    model = insitu.Model.from_json(json.dumps(stored["models"][library]["saved"]))
    theirs = np.array(stored["models"][library]["shap_values"])
    assert_equal(
        *reasons(model, pd.DataFrame(stored["rows"])), theirs[:, :-1], theirs[:, -1], model.tolerance
    )


def shapley_by_definition(tree, row):
    """Averages each feature's gain over all coalitions, where an absent feature follows the training rows."""

    def expected(known, node=0):
        left, right, weight = (
            tree.children_left[node],
            tree.children_right[node],
            tree.weighted_n_node_samples,
        )
        if left < 0:
            return tree.value[node, 0, 0]
        if tree.feature[node] not in known:
            return (weight[left] * expected(known, left) + weight[right] * expected(known, right)) / weight[
                node
            ]
        value = np.float32(row[tree.feature[node]])
        goes_left = tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
        return expected(known, left if goes_left else right)

    count = len(row)
    return [
        sum(
            (expected({*known, feature}) - expected(known)) / count / math.comb(count - 1, size)
            for size in range(count)
            for known in combinations(set(range(count)) - {feature}, size)
        )
        for feature in range(count)
    ]


@pytest.mark.parametrize("seed", range(3))
def test_random_forests_with_gaps_give_the_shapley_values_of_the_definition(seed, duck):
    random = np.random.default_rng(seed)
    rows = X.round(1).mask(random.random(X.shape) < 0.15)
    forest = RandomForestRegressor(2, max_depth=3 + 3 * seed, random_state=seed)
    forest.fit(rows, Y, sample_weight=random.random(len(X)))
    theirs = [
        np.mean([shapley_by_definition(tree.tree_, row) for tree in forest.estimators_], axis=0)
        for row in rows[:8].to_numpy()
    ]
    _, parts = reasons(insitu.compile(forest, rows), rows[:8], duck)
    np.testing.assert_allclose(parts, theirs, rtol=0, atol=1e-12)


@pytest.mark.extended
@pytest.mark.parametrize(
    ("estimator", "target"),
    [
        (RandomForestClassifier(5, max_depth=8, random_state=0), "churned"),
        (RandomForestClassifier(5, max_depth=5, random_state=0), three_classes),
        (ExtraTreesRegressor(3, max_depth=10, random_state=0), "risk"),
        (GradientBoostingRegressor(n_estimators=10), "risk"),
        (GradientBoostingClassifier(n_estimators=10), "churned"),
        (HistGradientBoostingClassifier(max_iter=5), "churned"),
        (HistGradientBoostingClassifier(max_iter=3), three_classes),
        (xgboost.XGBClassifier(n_estimators=5), three_classes),
        (LGBMClassifier(n_estimators=5, verbose=-1), "churned"),
        (CatBoostClassifier(5, **QUIET), three_classes),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_trees_equal_the_shap_package(estimator, target, duck):
    shap = pytest.importorskip("shap")
    pipeline, training = fitted(estimator, target)
    theirs = shap.TreeExplainer(pipeline[1])(pipeline[0].transform(FRESH))
    values = np.concatenate([theirs.values, theirs.base_values.reshape(theirs.values[:, :1].shape)], axis=1)
    if values.ndim == 3:
        classes = pipeline.predict(FRESH) if values.shape[2] > 2 else np.ones(len(FRESH), int)
        values = of_predicted_class(values.transpose(0, 2, 1), classes)
    model = insitu.compile(pipeline, training)
    assert_equal(
        *reasons(model, FRESH[INPUTS], duck), by_input(values, pipeline), values[:, -1], model.tolerance
    )


@pytest.mark.parametrize("method", ["shap", "path"])
@pytest.mark.parametrize(
    ("estimator", "target", "raw_score"),
    [
        (
            RandomForestClassifier(5, max_depth=5, max_features=None),
            three_classes,
            lambda p: p.predict_proba(FRESH).max(axis=1),
        ),
        (GradientBoostingRegressor(n_estimators=10), "risk", lambda p: p.predict(FRESH)),
        (HistGradientBoostingClassifier(max_iter=5), "churned", lambda p: p.decision_function(FRESH)),
        (LogisticRegression(), three_classes, lambda p: p.decision_function(FRESH).max(axis=1)),
    ],
)
def test_contributions_add_up_to_the_librarys_raw_score(estimator, target, raw_score, method):
    pipeline, training = fitted(estimator, target, rows=600)
    found, parts = reasons(insitu.compile(pipeline, training), FRESH, method=method)
    assert list(found.base_value + parts.sum(axis=1)) == pytest.approx(raw_score(pipeline), abs=1e-9)
    assert parts.abs().mean().idxmax() == "minutes"


@pytest.mark.parametrize(
    ("wrapped", "bases"),
    [
        (
            lambda base: CalibratedClassifierCV(base, cv=2),
            lambda m: [f.estimator for f in m.calibrated_classifiers_],
        ),
        (
            lambda base: CalibratedClassifierCV(base, cv=2, method="isotonic", ensemble=False),
            lambda m: [m.calibrated_classifiers_[0].estimator],
        ),
        (lambda base: FixedThresholdClassifier(base, threshold=0.2), lambda m: [m.estimator_]),
    ],
)
def test_a_calibrated_or_thresholded_model_is_explained_by_its_base_model(wrapped, bases):
    estimator = wrapped(LGBMClassifier(n_estimators=4, verbose=-1, n_jobs=1)).fit(X, Y > 0)
    theirs = np.mean([base.predict(X, pred_contrib=True) for base in bases(estimator)], axis=0)
    assert_equal(*reasons(insitu.compile(estimator, X), X), theirs[:, :-1], theirs[:, -1], 1e-9)


def test_a_linear_model_gives_each_columns_terms_less_their_training_mean(duck):
    pipeline, training = fitted()
    found, parts = reasons(insitu.compile(pipeline, training), FRESH[INPUTS], duck)
    means = pipeline[0].transform(training).mean(axis=0)
    # The profile counts the levels with under five rows only together.
    rare = (means < 4.5 / len(training)) & ["city" in name for name in pipeline[0].get_feature_names_out()]
    means[rare] = means[rare].mean()
    terms = (pipeline[0].transform(FRESH) - means) * pipeline[1].coef_
    assert_equal(found, parts, by_input(terms, pipeline), pipeline[1].decision_function([means])[0], 1e-9)
    assert list(found.raw_score) == pytest.approx(pipeline.decision_function(FRESH), abs=1e-9)


@pytest.fixture(scope="module")
def linear_model():
    return insitu.compile(*fitted())


@pytest.mark.parametrize("direction", ["any", "up", "down"])
def test_reasons_are_the_largest_contributions_in_order(duck, linear_model, direction):
    found, parts = reasons(linear_model, FRESH[INPUTS][:40], duck, top=9, direction=direction)
    sizes = {"any": parts.abs(), "up": parts, "down": -parts}[direction]
    settings = Reasons(top=9, direction=direction)
    cited = citable(explain(linear_model).contributions, settings)
    for row, own in sizes.iterrows():
        expected = list(own[own > 0].sort_values(ascending=False).index)
        ranks = range(1, len(INPUTS) + 1)
        assert list(found.loc[row, [f"reason_{n}" for n in ranks]].dropna()) == expected
        values = found.loc[row, [f"reason_{n}_contribution" for n in ranks]].dropna()
        assert list(values) == pytest.approx(list(parts.loc[row, expected]), abs=1e-12)
        assert [reason.name for reason, _ in largest(cited, found.loc[row], settings)] == expected


@pytest.mark.extended("spark")
def test_groups_wording_codes_and_barred_columns(engine, linear_model):
    wording = "it's {{ x }} {% raw %} \\ -- ${y} 1e0 {0} ü: {value}"
    rows = FRESH[INPUTS][:3].assign(minutes=[20.5, 90, 31], Skips=2, age=[None, 30, 41], plan=AWKWARD)
    found, parts = reasons(
        linear_model,
        rows,
        engine,
        top=4,
        groups={"Use": ["MINUTES", "skips"]},
        wording={"plan": wording},
        codes={"use": "R'1"},
        exclude=["City"],
    )
    for row, (minutes, age) in enumerate([("20.5", "missing"), ("90", "30"), ("31", "41")]):
        cited = found.loc[row].astype(object).where(found.loc[row].notna(), None)
        fields = ("_text", "_code", "_contribution")
        assert {cited[f"reason_{n}"]: [cited[f"reason_{n}{f}"] for f in fields] for n in (1, 2, 3)} == {
            "Use": [
                f"Use: minutes = {minutes}, Skips = 2",
                "R'1",
                pytest.approx(parts.minutes[row] + parts.Skips[row]),
            ],
            "plan": [wording.replace("{value}", AWKWARD), None, pytest.approx(parts.plan[row])],
            "age": [f"age = {age}", None, pytest.approx(parts.age[row])],
        }
        assert cited.reason_4 is None and parts.city[row] != 0


def test_a_barred_column_is_not_cited_as_part_of_a_combination(duck):
    pipeline = make_pipeline(PolynomialFeatures(interaction_only=True), LinearRegression()).fit(X, Y)
    model = insitu.compile(pipeline, X)
    found, parts = reasons(model, X.round(2), duck, top=1, wording={"a & b": "{b} with {A}"})
    assert list(parts["a & b"]) == pytest.approx(list(X.a.round(2) * X.b.round(2)), abs=1e-9)
    assert set(found.reason_1) == {"a & b", "c"}
    first = found.reason_1.eq("a & b").idxmax()
    assert found.reason_1_text[first] == f"{round(X.b[first], 2)} with {round(X.a[first], 2)}"
    found, _ = reasons(model, X, duck, top=9, exclude="a")
    assert not found.filter(regex=r"^reason_\d+$").stack().dropna().str.contains("a").any()
    found, _ = reasons(model, X, duck, exclude=list("abcd"))
    assert found.reason_1.isna().all()


def test_every_engine_shows_a_value_alike(engine):
    noon = dt.datetime(2026, 3, 1, 7, 5, 9, tzinfo=dt.UTC).timestamp() * 1e6
    cases = {
        "number": {
            12.0: "12",
            -0.5: "-0.5",
            0.0: "0",
            1 / 3: "0.333333",
            100.0: "100",
            -12345678.05: "-12345678.05",
            12345678901.4: "12345678901",
            None: "missing",
        },
        "boolean": {1.0: "true", 0.0: "false", None: "missing"},
        "time": {noon: "2026-03-01 07:05", -86400e6: "1969-12-31", None: "missing"},
    }
    values = [(kind, value, text) for kind, own in cases.items() for value, text in own.items()]
    engine.load(
        "shown", pd.DataFrame({f"v{n}": pd.Series([v], dtype=float) for n, (_, v, _) in enumerate(values)})
    )
    dialect = find_dialect(engine.name)
    listed = ", ".join(
        f"{shown_sql(f'v{n}', kind, dialect)} AS t{n}" for n, (kind, _, _) in enumerate(values)
    )
    assert list(engine.query(f"SELECT {listed} FROM shown").to_pylist()[0].values()) == [
        t for _, _, t in values
    ]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"groups": {"x": ["a"], "y": ["A"]}}, "is in the groups 'x' and 'y'"),
        ({"groups": {"x": ["a", "b"]}, "exclude": "a"}, "`exclude` names 'a', which is cited only as part"),
        ({"codes": {"a": "1", "A": "2"}}, "differ only in their letter case"),
        ({"groups": {"x": []}}, "at least 1"),
    ],
)
def test_settings_with_two_meanings_are_refused(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        Reasons(**settings)


def test_settings_are_the_same_after_they_are_stored():
    settings = Reasons(groups={"x": "a"}, exclude="b")
    stored = json.loads(json.dumps(settings.model_dump()))
    assert stored == settings.model_dump() and Reasons(**stored).digest == settings.digest != Reasons().digest


def test_a_linear_model_after_pca_is_still_exact_by_input():
    pipeline = make_pipeline(StandardScaler(), PCA(3), LinearRegression()).fit(X, Y)
    _, parts = reasons(insitu.compile(pipeline, X), X)
    slopes = pipeline[2].coef_ @ pipeline[1].components_ / pipeline[0].scale_
    assert parts.to_numpy() == pytest.approx(((X - X.mean()) * slopes).to_numpy(), abs=1e-9)


def test_each_target_has_its_own_reasons(duck):
    forest = RandomForestRegressor(3, max_depth=6, random_state=0).fit(X, np.c_[X.a, X.d])
    found, _ = reasons(insitu.compile(forest, X), X, duck)
    assert (found.reason_0_1.mode()[0], found.reason_1_1.mode()[0]) == ("a", "d")
    totals = found.base_value_1 + found.filter(regex="^contribution_1_").sum(axis=1)
    assert list(totals) == pytest.approx(forest.predict(X)[:, 1])


def test_with_a_model_per_group_the_group_answers_for_its_base(duck):
    rows, tree = (
        X.assign(shop=np.where(X.d > 0, "north", "south")),
        DecisionTreeRegressor(max_depth=3).fit(X, Y),
    )
    model = insitu.compile({"north": Ridge().fit(X, Y + 10), "south": tree}, rows, by="shop")
    found, parts = reasons(model, rows, duck)
    assert list(found.base_value + parts.sum(axis=1)) == pytest.approx(model.predict(rows)["prediction"])
    assert np.ptp(parts.shop) == pytest.approx(10)
    south = rows.shop.eq("south").idxmax()
    assert list(parts.loc[south, X.columns]) == pytest.approx(
        shapley_by_definition(tree.tree_, X.values[south])
    )


@pytest.mark.parametrize(
    ("estimator", "cause"),
    [
        (
            make_pipeline(PCA(2), DecisionTreeRegressor(max_depth=2)),
            "PCA > DecisionTreeRegressor: it mixes a, b, c, d",
        ),
        (MLPRegressor(hidden_layer_sizes=3, max_iter=5), "MLPRegressor: it mixes a, b, c, d"),
        (StandardScaler(), "StandardScaler: it has no raw score"),
    ],
)
@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_a_model_with_no_defined_method_is_refused_by_name(estimator, cause):
    with pytest.raises(insitu.InsituError, match=cause):
        explain(insitu.compile(estimator.fit(X, Y), X))


@pytest.mark.parametrize(
    ("limit", "value", "cause"), [("LEAVES", 299, "300 leaves"), ("QUESTIONS", 5, "splits deep")]
)
def test_trees_too_large_for_treeshap_name_the_path_method(monkeypatch, limit, value, cause):
    monkeypatch.setattr(f"insitu.explain.leaves.MAX_{limit}", value)
    model = insitu.compile(DecisionTreeRegressor().fit(X, Y), X)
    with pytest.raises(insitu.InsituError, match=f"{cause}.*method: path"):
        explain(model)
    assert len(explain(model, "path").contributions) == 4
    monkeypatch.setattr("insitu.explain.contributions.MAX_LEAF_VALUES", 1000)
    with pytest.raises(insitu.InsituError, match="300 leaves and 4 inputs"):
        explain(model, "path")


def test_sensitivity_ranks_the_inputs_that_the_score_depends_on():
    found = sensitivity(insitu.compile(LinearRegression().fit(X, 3 * X.b + X.c), X))
    assert found["b"] == pytest.approx(3 * found["c"], rel=0.2)
    assert found["a"] == pytest.approx(0, abs=1e-9)
