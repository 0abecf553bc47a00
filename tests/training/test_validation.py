"""Folds, early stopping, text labels and leaks. All but the public tables are synthetic."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold

import insitu
from benchmarks.model_choice.data import NAMES, NOT_FEATURES, REGRESSIONS, load
from insitu.errors import InsituError
from insitu.training.folds import FoldRule
from insitu.training.leaks import refuse_leaks
from insitu.training.validation import validating
from tests.registry.shop import ESTIMATORS, new_registry, returning, sales, trained

IMPORTS = f"""{ESTIMATORS}
from sklearn.ensemble import *
from sklearn.linear_model import *
from sklearn.model_selection import GridSearchCV, GroupKFold
"""
BOOSTERS = {
    "xgboost": "XGB{}(n_estimators=400, early_stopping_rounds=3)",
    "lightgbm": "LGBM{}(n_estimators=400, learning_rate=0.3, early_stopping_round=3, verbose=-1)",
    "catboost": "CatBoost{}(400, 0.5, 3, early_stopping_rounds=3, verbose=0, allow_writing_files=False)",
}


@pytest.fixture
def registry(duck):
    return new_registry(duck)


@pytest.mark.parametrize("seed", range(20))
def test_folds_keep_groups_whole_and_times_a_gap_apart(seed):
    random = np.random.default_rng(seed)
    groups, times = random.integers(0, random.integers(3, 30), 300), np.sort(random.integers(0, 60, 300))
    count, gap = random.integers(2, 6), random.integers(0, 8)
    folds = FoldRule(groups, classes=random.integers(0, 2, 300)).folds(count)
    assert sorted(np.concatenate([validated for _, validated in folds])) == list(range(300))
    assert not any(set(groups[fitted]) & set(groups[validated]) for fitted, validated in folds)

    folds = FoldRule(groups, times, gap).folds(count)
    assert len(folds) == count
    assert all(times[validated].min() - times[fitted].max() >= max(gap, 1) for fitted, validated in folds)
    folds = FoldRule(groups, times, gap).folds(count, covering=True)
    assert sorted(np.concatenate([validated for _, validated in folds])) == list(range(300))
    assert all(
        abs(times[validated, None] - times[fitted]).min() >= max(gap, 1) for fitted, validated in folds
    )


def test_too_few_times_are_folded_by_entity():
    groups = np.arange(20) % 10
    for fitted, validated in FoldRule(groups, np.repeat([0, 1], 10), gap=5).folds(3):
        assert len(validated) and not set(groups[fitted]) & set(groups[validated])


@pytest.mark.parametrize("cv", [None, 3, GroupKFold(3)])
def test_a_search_inside_a_search_never_validates_on_a_fitted_group(cv):
    shared = []

    class Remembering(Ridge):
        def fit(self, X, y):
            self.groups_ = set(X.group)
            return super().fit(X, y)

        def score(self, X, y):
            shared.append(self.groups_ & set(X.group))
            return 0

    rows = pd.DataFrame({"group": np.arange(90) % 15})
    search = GridSearchCV(GridSearchCV(Remembering(), {"alpha": [1]}, cv=cv), {}, cv=cv)
    with validating(search, FoldRule(rows.group.to_numpy())):
        search.fit(rows, rows.group * 1.0)
    assert len(shared) >= 12 and not any(shared)
    assert repr(search.cv) == repr(search.best_estimator_.cv) == repr(cv)


def test_a_search_no_longer_prefers_the_forest_that_remembers_its_groups(registry):
    random = np.random.default_rng(0)
    stores = pd.DataFrame(
        {"store": range(60), "area": random.random(60), "weekly_sales": random.normal(size=60)}
    )
    rows = stores.merge(pd.DataFrame({"week": range(8)}), "cross")
    search = 'GridSearchCV(RandomForestRegressor(3, random_state=0), {"max_depth": [1, None]}, cv=3)'
    trained(registry, rows, returning(search, IMPORTS))
    assert registry.history().champion.parameters["search"]["chosen"] == {"max_depth": 1}


@pytest.mark.parametrize("holdout", [{"by": "store"}, {"time": "day", "gap": "14d"}])
@pytest.mark.parametrize(
    "model",
    [
        'GridSearchCV(Ridge(), {"alpha": [1, 9]}, cv=GroupKFold(3))',
        'StackingRegressor([("a", LassoCV(cv=2))])',
    ],
)
def test_searches_and_ensembles_train_under_each_rule(registry, holdout, model):
    code = returning(f'make_pipeline(columns("price", "visits"), {model})', IMPORTS)
    assert trained(registry, code=code, holdout=holdout).metrics["r2"] > 0.8


@pytest.mark.parametrize("library", BOOSTERS)
@pytest.mark.parametrize("labels", [("lost", "kept"), (True, False), ("a", "b", "c")])
def test_every_booster_stops_early_and_learns_from_any_labels(registry, library, labels):
    rows = sales().assign(w=lambda rows: 1 + rows.store % 2)
    noisy = rows.weekly_sales + np.random.default_rng(0).normal(0, 30, len(rows))
    rows["y"] = np.array(labels)[np.digitize(noisy, [260, 380][: len(labels) - 1])]
    booster = BOOSTERS[library].format("Classifier")
    code = returning(
        f'make_pipeline(columns("price", "visits"), {booster})', f"{IMPORTS}from {library} import *"
    )
    outcome = trained(registry, rows, code, target="y", weight="w" if labels[2:] else None)
    model = registry.model(outcome.version)
    assert set(model.predict(rows)["prediction"]) == set(labels)
    assert outcome.metrics["auc"] > 0.85 and int(model._facts()["trees"].split(",")[0]) < 200
    if labels[0] == "lost":
        assert outcome.positive == {"prediction": "lost"}


@pytest.mark.parametrize("library", [*BOOSTERS, "sklearn.ensemble"])
def test_under_a_split_by_time_the_latest_rows_stop_a_booster_which_then_learns_them_too(library):
    own = "HistGradientBoosting{}(max_iter=400, learning_rate=0.3, early_stopping=True, n_iter_no_change=3)"
    exec(f"from {library} import *\nmodel = {BOOSTERS.get(library, own).format('Regressor')}", names := {})
    times, noise = np.arange(1000), np.random.default_rng(0).normal(size=(1000, 2))
    X, y = np.column_stack([times, noise[:, 0]]), 5 * noise[:, 0] + noise[:, 1] + 20 * (times >= 900)
    kind = type(model := names["model"])
    with validating(model, FoldRule(times, times, gap=10)):
        model.fit(X, y)
    assert type(model) is kind and int(insitu.compile(model, X)._facts()["trees"].split(",")[0]) < 200
    # One round of boosting learns 6 of the step of 20, and a model that missed these rows learns none.
    assert model.predict(X[900:]).mean() > 4


def test_a_search_by_f1_is_about_the_positive_label(registry):
    search = 'GridSearchCV(logistic(), {"logisticregression__C": [1e-6, 1]}, scoring="f1")'
    rows = sales().assign(y=lambda rows: np.where(rows.weekly_sales > 360, "churned", "stayed"))
    outcome = trained(registry, rows, returning(search, IMPORTS), target="y")
    assert outcome.metrics["f1"] > 0.8 and outcome.positive == {"prediction": "churned"}


@pytest.mark.parametrize(
    ("target", "leak"),
    [
        ("churned", lambda rows: rows.price.where(rows.churned)),
        ("churned", lambda rows: np.where(rows.churned, rows.region, "open")),
        ("band", lambda rows: rows.band.str.upper()),
        ("weekly_sales", lambda rows: np.log(rows.weekly_sales) + rows.store / 1000),
    ],
)
def test_a_feature_that_gives_the_label_away_stops_training_until_it_is_dealt_with(registry, target, leak):
    rows = sales().eval("churned = weekly_sales < 280").assign(closed=leak)
    model = "Regressor" if target == "weekly_sales" else "Classifier"
    settings = {"code": returning(f"HistGradientBoosting{model}(max_iter=2)", IMPORTS), "target": target}
    with pytest.raises(InsituError, match=r"variance: 'closed' \([\d.]+%\)\. (?s:.*)allow_leaks: \[closed\]"):
        trained(registry, rows, features=["price", "visits", "closed"], **settings)
    assert not registry.history().versions
    assert trained(registry, rows, features=["price", "visits"], **settings)
    assert trained(registry, rows, features=["price", "closed"], allow_leaks="CLOSED", **settings).new


@pytest.mark.parametrize("name", NAMES)
def test_in_a_public_table_only_a_planted_leak_is_suspected(shared_data, name):
    rows = load(name, shared_data)
    classes = None if name in REGRESSIONS else pd.factorize(rows.y)[0]
    features = rows.drop(columns=NOT_FEATURES).assign(planted=rows.y)
    with pytest.raises(InsituError, match=r"allow_leaks: \[planted\]"):
        refuse_leaks(features, rows.y, FoldRule(np.arange(len(rows)), classes=classes), ())
