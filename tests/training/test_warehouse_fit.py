"""`fit: warehouse` against scikit-learn's own converged fit on the same rows. All the data is synthetic."""

import json

import numpy as np
import pandas as pd
import pytest

from insitu.errors import InsituError, UnsupportedError
from insitu.training.estimator import Code, build_estimator
from insitu.training.weights import fit_weighted
from tests.harness import CI_ENGINES
from tests.registry.shop import REGIONS, held_out_by_hash, new_registry, plan, trained

HEAD = """\
import numpy as np
from sklearn.compose import *
from sklearn.decomposition import PCA
from sklearn.impute import *
from sklearn.linear_model import *
from sklearn.pipeline import *
from sklearn.preprocessing import *

EXACT = {"solver": "newton-cholesky", "tol": 1e-13, "max_iter": 500}

def usual(model, numbers=None, texts=None):
    numbers = numbers or make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    texts = texts or make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    )
    columns = make_column_transformer((numbers, ["age", "income", "visits"]), (texts, ["region", "shop"]))
    return make_pipeline(columns, model)

def build():
    return """


def customers(count=5_000):
    """Some shops, one gap in `visits` and the largest incomes are too rare for a sample to have."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(count), "age": random.integers(18, 80, count)})
    rows["income"] = random.lognormal(10, 1, count)
    rows["region"] = random.choice(REGIONS, count, p=[0.6, 0.3, 0.1])
    shop = np.minimum(random.geometric(0.3, count), 25)
    rows["shop"], rows["visits"] = [f"shop {number}" for number in shop], random.poisson(3, count)
    rows["member"], rows["size"] = random.random(count) < 0.3, random.uniform(0, 3, count).round(1)
    score = (rows.age - 50) / 30 + np.log(rows.income) / 2 - 5 + (rows.region == "north") - shop % 3 / 2
    rows["spend"] = 500 + 40 * score + random.normal(0, 20, count)
    rows["bought"] = np.where(random.random(count) < 1 / (1 + np.exp(2 - score)), "yes", "no")
    rows["tier"] = pd.cut(score + random.normal(size=count), [-99, -1, 1, 99], labels=False) * 10
    rows["claims"], rows["cost"] = random.poisson(np.exp(score / 2)), random.gamma(2, np.exp(score / 3))
    rows["income"] = rows.income.mask(random.random(count) < 0.1)
    rows["region"] = rows.region.mask(random.random(count) < 0.05)
    rows["visits"] = rows.visits.astype("Int64").mask(rows.id == 1)
    return rows


ROWS = customers()
AS_READ = ROWS.astype({"visits": "float64"})


def fitted_both_ways(engine, expression, target, rows=ROWS, **train):
    """Returns the registry, the model that it holds, and the library's own fit on the same training rows."""
    registry, code = new_registry(engine), HEAD + expression
    settings = {"target": target, "fit": "warehouse", "max_rows": 1_000, "model": {"key": "id"}, **train}
    model = registry.model(trained(registry, rows, code, **settings).version)
    fitted = rows.astype({"visits": "float64"})[~held_out_by_hash(rows.id)].dropna(subset=target)
    library, features = build_estimator(Code(code), plan().recipe), registry.history().versions[0].features
    if "weight" in train:
        fit_weighted(library, fitted[train["weight"]].to_numpy(), fitted[features], fitted[target])
    else:
        library.fit(fitted[features], fitted[target])
    return registry, model, library


def assert_same_answers(model, library, tolerance=1e-6):
    # A level that training never had shows whether collinear features got the library's coefficients.
    rows = pd.concat([AS_READ, AS_READ.head(5).assign(shop="new")])[list(library.feature_names_in_)]
    ours = model.predict(rows)
    if not hasattr(library, "predict_proba"):
        assert ours["prediction"] == pytest.approx(library.predict(rows), rel=tolerance, abs=tolerance)
        return
    theirs = dict(zip(library.classes_, library.predict_proba(rows).T, strict=True))
    shares = [values for name, values in ours.items() if name.startswith("probability")]
    for label, share in zip(model.outputs[0].labels[-len(shares) :], shares, strict=True):
        assert share == pytest.approx(theirs[label], abs=tolerance)


@pytest.mark.extended("spark")
@pytest.mark.engines(*CI_ENGINES)
def test_every_engine_fits_the_librarys_logistic_regression(engine):
    registry, model, library = fitted_both_ways(
        engine, "usual(LogisticRegression(**EXACT))", "bought", weight="size"
    )
    assert_same_answers(model, library)
    (version,) = registry.history().versions
    held_out = held_out_by_hash(ROWS.id)
    assert (version.training_rows, version.holdout_rows) == ((~held_out).sum(), held_out.sum())
    assert "sample" not in version.parameters


MODELS = {
    "LinearRegression()": "spend",
    "Ridge(30)": "spend",
    "Ridge(fit_intercept=False)": "spend",
    "LogisticRegression(C=0.05, class_weight='balanced', **EXACT)": "bought",
    "LogisticRegression(**EXACT)": "tier",
    "PoissonRegressor(alpha=1e-3, **EXACT)": "claims",
    "GammaRegressor(**EXACT)": "cost",
    "TweedieRegressor(power=1.5, alpha=1e-4, **EXACT)": "claims",
    "TweedieRegressor(power=0, alpha=0.1, **EXACT)": "spend",
}


@pytest.mark.extended("postgres", "clickhouse", "spark")
@pytest.mark.parametrize(("expression", "target"), MODELS.items())
@pytest.mark.engines(*CI_ENGINES)
def test_each_linear_model_gets_the_librarys_converged_answer(engine, expression, target):
    assert_same_answers(*fitted_both_ways(engine, f"usual({expression})", target, weight="size")[1:])


RIDGE, MEAN = "Ridge(solver='cholesky')", "SimpleImputer()"
RARE = "handle_unknown='infrequent_if_exist', sparse_output=False"
PIPELINES = {
    "robust": f"usual({RIDGE}, make_pipeline(RobustScaler(unit_variance=True), {MEAN}))",
    "range and polynomial": f"usual({RIDGE}, make_pipeline({MEAN}, MinMaxScaler(), PolynomialFeatures()))",
    "mode and function": (
        f"usual({RIDGE}, make_pipeline(SimpleImputer(strategy='most_frequent'), "
        "FunctionTransformer(np.log1p)))"
    ),
    "union": f"usual({RIDGE}, make_union(MissingIndicator(), make_pipeline({MEAN}, MaxAbsScaler())))",
    "bins": f"usual({RIDGE}, make_pipeline({MEAN}, KBinsDiscretizer(strategy='uniform')))",
    "rare levels": f"usual({RIDGE}, texts=OneHotEncoder(min_frequency=9, max_categories=12, {RARE}))",
    "ordinal": (
        f"usual({RIDGE}, texts=make_pipeline(SimpleImputer(strategy='constant'), "
        "OrdinalEncoder(handle_unknown='use_encoded_value', unknown_value=-1), StandardScaler()))"
    ),
    "remainder": (
        f"make_pipeline(make_column_transformer((OneHotEncoder({RARE}), ['shop', 'member']), "
        f"('drop', ['region']), remainder={MEAN}).set_output(transform='pandas'), StandardScaler(), {RIDGE})"
    ),
}


@pytest.mark.extended("postgres", "clickhouse", "spark")
@pytest.mark.parametrize("name", PIPELINES)
@pytest.mark.engines(*CI_ENGINES)
def test_each_transformer_learns_what_it_would_from_all_rows(engine, name):
    features = ["age", "income", "visits", "region", "shop", "member"]
    assert_same_answers(*fitted_both_ways(engine, PIPELINES[name], "spend", features=features)[1:])


def test_the_rows_that_leave_the_engine_do_not_grow_with_the_table(duck):
    registry, sizes = new_registry(duck), []
    fetch = registry.connection.fetch
    registry.connection.fetch = lambda sql: (sizes.append(len(found := fetch(sql))), found)[1]
    settings = {"target": "bought", "fit": "warehouse", "max_rows": 2_000, "model": {"key": "id"}}
    outcome = trained(registry, customers(100_000), HEAD + "usual(LogisticRegression())", **settings)

    # They are the sample, and the 5,000 rows on which the SQL is checked.
    assert sum(sizes) < 9_000
    assert sum("slope_0" in sql for sql in registry.connection.queries) < 25
    assert not duck.query("SELECT * FROM duckdb_tables() WHERE table_name LIKE 'insitu_stage%'").num_rows
    income = registry.model(outcome.version).profile.inputs["income"]
    assert income.high >= customers(100_000).income[~held_out_by_hash(range(100_000))].max()


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("usual(Ridge(), PCA())", r"step 'columntransformer > pca' \(PCA\)"),
        ("usual(Ridge(), texts=TargetEncoder())", r"\(TargetEncoder\)"),
        ("usual(Lasso())", r"step 'lasso' \(Lasso\) in the warehouse: only these models"),
        ("usual(LogisticRegression(solver='liblinear'))", "solver='liblinear' is not supported"),
        ("usual(Ridge(positive=True))", "positive=True"),
        ("usual(Ridge(), KBinsDiscretizer())", "strategy='quantile'"),
    ],
)
def test_what_aggregates_cannot_fit_is_refused_by_name_before_any_row_is_read(duck, expression, message):
    registry = new_registry(duck)
    with pytest.raises(UnsupportedError, match=message):
        trained(registry, ROWS, HEAD + expression, target="spend", fit="warehouse", model={"key": "id"})
    assert not any("rows_" in sql for sql in registry.connection.queries)


@pytest.mark.parametrize(
    ("expression", "target", "change", "message"),
    [
        (
            "usual(Ridge(), StandardScaler())",
            "spend",
            {},
            r"In \d+ training rows .*income is NULL. Add an imp",
        ),
        ("usual(Ridge(), texts='passthrough')", "spend", {}, "are text: .*region"),
        ("usual(Ridge(), texts=StandardScaler())", "spend", {}, "needs numbers, and region is text"),
        ("usual(Ridge())", "bought", {}, "'bought' is text, and Ridge predicts numbers"),
        ("usual(Ridge())", "spend", {"size": ROWS["size"].mask(ROWS.id == 1, -1)}, "In 1 rows, the weight"),
        ("usual(Ridge())", "spend", {"size": 0}, "weight 0"),
        (
            "usual(Ridge())",
            "spend",
            {"income": ROWS.income.mask(ROWS.id == 1, np.inf)},
            "infinity|out of range",
        ),
        ("usual(Ridge())", "spend", {"spend": ROWS.spend.mask(ROWS.id == 1, np.inf)}, "infinity"),
        ("usual(GammaRegressor())", "cost", {"cost": ROWS.cost.mask(ROWS.id == 1, 0)}, "valid range"),
        ("usual(LogisticRegression())", "bought", {"bought": "no"}, "only one class"),
        ("usual(LogisticRegression(C=np.inf))", "bought", {}, "no finite answer without a penalty"),
    ],
)
def test_rows_that_the_library_would_refuse_stop_the_fit(duck, expression, target, change, message):
    with pytest.raises(InsituError, match=message):
        fitted_both_ways(duck, expression, target, ROWS.assign(**change), weight="size")
    assert not duck.query("SELECT * FROM duckdb_tables() WHERE table_name LIKE 'insitu_stage%'").num_rows


@pytest.mark.slow
def test_thousands_of_levels_that_the_sample_lacks_converge(duck):
    """Each shop lies in one region, so the two encodings are collinear."""
    rows = customers(24_000)
    number = np.random.default_rng(1).integers(0, 3_100, len(rows))
    rows["shop"], rows["region"] = number, np.array(REGIONS)[number % 3]
    registry, code = (
        new_registry(duck),
        HEAD + "usual(Ridge(solver='lsqr', tol=1e-13), texts=OneHotEncoder())",
    )
    settings = {"target": "spend", "fit": "warehouse", "max_rows": 2_000, "model": {"key": "id"}}
    model = registry.model(trained(registry, rows, code, **settings).version)

    fitted = rows.astype({"visits": "float64"})[~held_out_by_hash(rows.id)]
    library = build_estimator(Code(code), plan().recipe).fit(fitted, fitted.spend)
    assert model.predict(fitted)["prediction"] == pytest.approx(library.predict(fitted), rel=1e-6)


def test_a_split_by_time_is_refitted_on_every_row(duck):
    registry, code = new_registry(duck), HEAD + "usual(Ridge())"
    settings = {"target": "spend", "fit": "warehouse", "max_rows": 1_000, "holdout": {"time": "id"}}
    model = registry.model(trained(registry, ROWS, code, model={"key": "id"}, **settings).version)
    assert_same_answers(model, build_estimator(Code(code), plan().recipe).fit(AS_READ, ROWS.spend))
    assert registry.history().versions[0].training_rows == len(ROWS)


@pytest.mark.slow
def test_a_change_to_a_row_outside_the_sample_makes_training_due(duck):
    registry, code = new_registry(duck), HEAD + "usual(Ridge())"
    settings = {"target": "spend", "fit": "warehouse", "max_rows": 1_000, "retrain": "on_change"}
    changed = ROWS.assign(age=ROWS.age + (ROWS.id == 1))
    outcomes = [
        trained(registry, rows, code, only_if_due=True, model={"key": "id"}, **settings)
        for rows in (ROWS, ROWS[::-1], changed)
    ]
    assert list(map(bool, outcomes)) == [True, False, True]


@pytest.mark.extended("postgres", "clickhouse", "spark")
def test_a_project_trains_in_the_warehouse_and_scores(project):
    """dbt trains where it has Python models, and the command does elsewhere."""
    code = HEAD + "usual(PoissonRegressor(alpha=1e-3, **EXACT))"
    project.write("ml.py", code)
    project.load("past", ROWS)
    project.load("current", ROWS.head(50))
    train = {"input": "past", "target": "claims", "estimator": "ml.py:build", "fit": "warehouse"}
    model = {"key": "id", "input": "current", "train": train | {"max_rows": 1_000}}
    project.write("insitu.yml", json.dumps({"models": {"claims": model}}))
    project.insitu("generate")
    if "python_models" not in project.engine.dialect.traits:
        project.insitu("train", "claims")
    project.dbt("build", "-s", "+claims__predictions")

    fitted = AS_READ[~held_out_by_hash(ROWS.id)]
    library = build_estimator(Code(code), plan().recipe).fit(fitted, fitted.claims)
    scores = project.table("claims__predictions", order_by="id")["prediction"].to_numpy()
    assert scores == pytest.approx(library.predict(AS_READ.head(50)), rel=1e-6)
