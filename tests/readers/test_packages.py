"""The packages around scikit-learn, against their own answers."""

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import insitu
from insitu.errors import UnsupportedError
from insitu.readers.packages.category_encoders import NAMES
from tests.conformance import assert_conforms
from tests.harness.engine import require
from tests.readers.tracing.customers import churned, customers

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = customers()
LABELS = churned(ROWS)
MIXED = ROWS[["age", "balance", "kids", "plan", "city"]]


@pytest.mark.parametrize("name", NAMES)
def test_category_encoders(name):
    encoder = getattr(require("category_encoders"), f"{name}Encoder")(cols=["plan", "city", "kids"])
    assert_conforms(encoder.fit(MIXED, LABELS), MIXED, awkward=60)


def test_a_category_encoder_that_raises_for_an_unseen_level_rejects_the_row():
    encoder = require("category_encoders").TargetEncoder(handle_unknown="error").fit(ROWS[["plan"]], LABELS)
    rows = ROWS[["plan"]][:2].assign(plan=["gold", "pro"])
    assert np.isnan(insitu.compile(encoder, ROWS).predict(rows)["plan"]).tolist() == [True, False]


NUMBERS, FILLED = ["balance", "visits"], ROWS.dropna()[["age", "balance", "visits", "plan", "city", "signup"]]
FEATURE_ENGINE = [
    ("imputation.MeanMedianImputer", {}),
    ("imputation.CategoricalImputer", {}),
    ("imputation.AddMissingIndicator", {}),
    ("encoding.OneHotEncoder", {"top_categories": 3}),
    ("encoding.RareLabelEncoder", {"n_categories": 2, "tol": 0.15}),
    ("encoding.MeanEncoder", {}),
    ("encoding.CountFrequencyEncoder", {"unseen": "encode"}),
    ("encoding.WoEEncoder", {}),
    ("outliers.Winsorizer", {"capping_method": "iqr", "tail": "both"}),
    ("transformation.LogTransformer", {"variables": ["age"]}),
    ("discretisation.EqualFrequencyDiscretiser", {"q": 4, "variables": NUMBERS}),
    ("creation.CyclicalFeatures", {"variables": NUMBERS}),
    ("creation.RelativeFeatures", {"variables": NUMBERS, "reference": ["age"], "func": ["div", "sub"]}),
    ("datetime.DatetimeFeatures", {"variables": ["signup"]}),
    ("selection.DropCorrelatedFeatures", {"threshold": 0.05}),
]


@pytest.mark.parametrize(("name", "settings"), FEATURE_ENGINE, ids=[name for name, _ in FEATURE_ENGINE])
def test_feature_engine_is_traced(name, settings):
    module, _, class_name = name.partition(".")
    rows = MIXED if module == "imputation" else FILLED.drop(columns=["signup"] * (module != "datetime"))
    step = getattr(require(f"feature_engine.{module}"), class_name)(**settings)
    assert_conforms(step.fit(rows, LABELS[rows.index]), rows, awkward=60)


@pytest.mark.parametrize("settings", [{}, {"add_indicator": True, "min_value": 20, "skip_complete": True}])
def test_iterative_imputer(settings):
    rows = ROWS[["age", "income", "balance"]]
    assert_conforms(IterativeImputer(max_iter=3, **settings).fit(rows), rows)


def test_formula_models_with_contrasts_interactions_and_offsets():
    formulas, families = require("statsmodels.formula.api"), require("statsmodels.genmod.families")
    rows = ROWS.dropna().assign(label=LABELS)
    counts = "visits ~ C(kids, Sum) + plan:sex + I(age ** 2 / 1000) + (balance > 0)"
    for model in (
        formulas.ols("balance ~ np.log(income) * plan + Q('age') + active", rows),
        formulas.logit("label ~ plan + visits", rows),
        formulas.glm(counts, rows, family=families.Poisson(), offset=np.log(rows.age)),
        formulas.poisson("visits ~ plan", rows, exposure=rows.age),
    ):
        assert_conforms(model.fit(disp=False) if hasattr(model, "cdf") else model.fit(), rows, awkward=0)
    with pytest.raises(UnsupportedError, match="center"):
        insitu.compile(formulas.ols("balance ~ center(age)", rows).fit(), rows)


@pytest.mark.parametrize("kind", ["binary", "classes", "amount"])
def test_explainable_boosting(kind):
    glassbox, rows = require("interpret.glassbox"), MIXED.assign(active=ROWS.active, flag=ROWS.kids % 2)
    model = (
        glassbox.ExplainableBoostingRegressor if kind == "amount" else glassbox.ExplainableBoostingClassifier
    )
    model = model(interactions=2, outer_bags=1, max_rounds=20, max_bins=32, max_interaction_bins=6, n_jobs=1)
    assert_conforms(
        model.fit(rows, {"binary": LABELS, "classes": ROWS.visits % 3, "amount": ROWS.visits}[kind]), rows
    )


def test_optimal_bins_and_scorecards():
    optbinning = pytest.importorskip("optbinning")  # It brings a solver that is too large for every run.
    process = optbinning.BinningProcess(
        list(MIXED), categorical_variables=["plan", "city"], special_codes=[2]
    )
    assert_conforms(make_pipeline(process, LogisticRegression()).fit(MIXED, LABELS), MIXED)
    scorecard = optbinning.Scorecard(process, LogisticRegression()).fit(
        MIXED, LABELS, metric_missing="empirical"
    )
    assert_conforms(scorecard, MIXED)


TABLE = ROWS.drop(columns=["name", "review", "last_seen", "ordered"])


@pytest.mark.slow
def test_a_table_vectorizer_cleans_parses_and_encodes_each_column():
    rows = TABLE.assign(city=TABLE.city.replace({"Paris": "N/A", "Zürich": " \t"}), same=1)
    rows["signup"], rows["tier"] = (
        rows.signup.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        rows.kids.astype("category"),
    )
    assert_conforms(require("skrub").TableVectorizer().fit(rows), rows, awkward=60)


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator", [HistGradientBoostingClassifier(max_iter=5), LogisticRegression()], ids=repr
)
def test_skrubs_tabular_pipeline(estimator):
    rows = TABLE[["age", "active", "city", "charges", "signup"]]
    assert_conforms(require("skrub").tabular_pipeline(estimator).fit(rows, LABELS), rows, awkward=60)


def test_a_table_vectorizer_names_each_column_whose_encoder_has_no_sql():
    rows = ROWS[["age", "name", "review"]]
    vectorizer = require("skrub").TableVectorizer(cardinality_threshold=5).fit(rows)
    with pytest.raises(UnsupportedError, match=r"(?s)'name' \(StringEncoder\).*'review'.*high_cardinality"):
        insitu.compile(vectorizer, rows)


@pytest.mark.parametrize(
    ("learners", "task"),
    [
        ("lgbm", "classification"),
        ("xgboost", "regression"),
        ("rf", "classification"),
        *(
            pytest.param(name, "classification", marks=pytest.mark.extended)
            for name in ("catboost", "lrl1", "sgd", "extra_tree", "lgbm rf")
        ),
    ],
)
@pytest.mark.slow
def test_flaml_with_its_own_preprocessing(learners, task):
    rows = ROWS[["age", "plan", "visits", "active", "city", "signup"]].assign(same=1)
    y = ROWS.balance if task == "regression" else np.asarray(LABELS).astype(str)
    automl = require("flaml").AutoML()
    settings = {"estimator_list": learners.split(), "ensemble": " " in learners, "eval_method": "holdout"}
    automl.fit(rows.copy(), y, task=task, max_iter=3, n_jobs=1, verbose=0, seed=0, **settings)
    assert_conforms(automl, rows, awkward=60)
