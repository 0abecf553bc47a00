"""Ordinary pipelines on public data: fitted on some rows, and checked on others that they never saw."""

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble as en
from sklearn import linear_model as lm
from sklearn import preprocessing as pre
from sklearn.calibration import CalibratedClassifierCV
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_selection import SelectFromModel, SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

import insitu
from insitu.frames import Table
from tests.conformance import assert_conforms, run_on_engine
from tests.readers.sklearn.made_up import seeded

FILES = {
    "adult": ("adult/adult.csv.gz", "income", {"index_col": 0, "na_values": " ?"}),
    "ames": ("ames/housing.csv", "SalePrice", {"index_col": 0}),
    "bank": ("bank_marketing/bank-additional.csv", "y", {"sep": ";"}),
    "california": ("california_housing/housing.csv", "median_house_value", {}),
}


@pytest.fixture(scope="module")
def data_sets(shared_data):
    def read(path, label, options):
        data = pd.read_csv(shared_data / path, **options).sample(frac=1, random_state=0)
        return data.drop(columns=label), data[label]

    return {name: read(*source) for name, source in FILES.items()}


def hot(**options):
    return pre.OneHotEncoder(**{"handle_unknown": "ignore", **options})


def dense():
    return hot(sparse_output=False)


def codes():
    return pre.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2)


def filled(encoder):
    return make_pipeline(SimpleImputer(strategy="most_frequent"), encoder)


def usual(numeric, text, *steps):
    numeric = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), numeric)
    columns = make_column_transformer((numeric, make_column_selector(dtype_include="number")), remainder=text)
    return make_pipeline(columns, *steps)


def logged(regressor):
    return TransformedTargetRegressor(regressor, func=np.log, inverse_func=np.exp)


def scaled(text, *steps):
    return usual(pre.StandardScaler(), text, *steps)


def members():
    return [("linear", lm.LogisticRegression()), ("forest", en.RandomForestClassifier(5, max_depth=5))]


def normal():
    return pre.QuantileTransformer(n_quantiles=200, output_distribution="normal")


PIPELINES = {
    "adult logistic": scaled(filled(hot()), lm.LogisticRegression()),
    "adult forest": scaled(hot(), en.RandomForestClassifier(10, max_depth=10)),
    "adult tree": usual("passthrough", codes(), DecisionTreeClassifier()),
    "adult boosting": usual(
        pre.MinMaxScaler(), hot(min_frequency=30), en.GradientBoostingClassifier(n_estimators=20)
    ),
    "adult histogram": usual(
        "passthrough", pre.TargetEncoder(), en.HistGradientBoostingClassifier(max_iter=15)
    ),
    "adult calibrated": scaled(hot(), CalibratedClassifierCV(LinearSVC(), method="isotonic", cv=3)),
    "adult bayes": usual(pre.KBinsDiscretizer(), hot(), BernoulliNB()),
    "adult calibrated bayes": scaled(dense(), CalibratedClassifierCV(GaussianNB(), cv=2)),
    "adult network": scaled(hot(), MLPClassifier(hidden_layer_sizes=(16,), max_iter=10)),
    "ames ridge": scaled(filled(hot()), logged(lm.RidgeCV())),
    "ames lasso": usual(pre.PowerTransformer(), hot(drop="first"), logged(lm.Lasso(0.001))),
    "ames boosting": usual("passthrough", codes(), en.GradientBoostingRegressor(n_estimators=15)),
    "ames extra trees": usual(
        pre.RobustScaler(),
        pre.TargetEncoder(target_type="continuous"),
        en.ExtraTreesRegressor(4, max_depth=7),
    ),
    "ames components": scaled(dense(), PCA(10), lm.LinearRegression()),
    "ames partial least squares": scaled(dense(), PLSRegression(4)),
    "ames selected": scaled(hot(), SelectFromModel(lm.Ridge(), max_features=20), lm.GammaRegressor()),
    "bank discriminant": scaled(dense(), LinearDiscriminantAnalysis()),
    "bank adaboost": scaled(hot(), en.AdaBoostClassifier(n_estimators=20)),
    "bank voting": scaled(hot(), en.VotingClassifier(members(), voting="soft")),
    "bank stacking": scaled(hot(), en.StackingClassifier(members(), cv=2)),
    "bank threshold": scaled(hot(), TunedThresholdClassifierCV(lm.LogisticRegression(), cv=2)),
    "bank search": GridSearchCV(
        scaled(hot(), SelectKBest(), lm.SGDClassifier("log_loss")), {"selectkbest__k": [5, 20]}, cv=2
    ),
    "bank bagging": usual(pre.MaxAbsScaler(), hot(), TruncatedSVD(6), en.BaggingClassifier(n_estimators=4)),
    "bank outliers": scaled(codes(), en.IsolationForest(n_estimators=15, contamination=0.05)),
    "california polynomial": usual(
        make_pipeline(pre.StandardScaler(), pre.PolynomialFeatures()), hot(), lm.Ridge()
    ),
    "california splines": usual(pre.SplineTransformer(knots="quantile"), hot(), lm.Ridge()),
    "california power": usual(pre.PowerTransformer(), hot(), lm.PoissonRegressor()),
    "california quantiles": usual(
        normal(), hot(), TransformedTargetRegressor(lm.Ridge(), transformer=normal())
    ),
    "california ranks": usual(
        pre.QuantileTransformer(), dense(), en.HistGradientBoostingRegressor(max_iter=10)
    ),
    "california adaboost": usual(
        pre.FunctionTransformer(lambda x: np.log1p(np.abs(x))), hot(), en.AdaBoostRegressor(n_estimators=15)
    ),
    "california network": scaled(hot(), logged(MLPRegressor(hidden_layer_sizes=(16, 8), max_iter=10))),
    "california clusters": scaled(hot(), KMeans(8, n_init=1)),
}


@pytest.mark.parametrize("name", PIPELINES)
def test_ordinary_pipeline(name, data_sets):
    data, y = data_sets[name.split()[0]]
    fitted = seeded(PIPELINES[name]).fit(data[:1500], y[:1500])
    assert_conforms(fitted, data[1000:2900], awkward=60, sample=data[:1500])


@pytest.mark.extended
def test_a_default_random_forest_on_adult(data_sets, duck):
    data, y = data_sets["adult"]
    fitted = seeded(scaled(dense(), en.RandomForestClassifier())).fit(data[2000:], y[2000:])
    assert sum(member.tree_.node_count for member in fitted[-1]) > 900_000
    model, held_out = insitu.compile(fitted), data[:2000]
    actual = run_on_engine(model.graph, Table(held_out), duck)
    assert actual["prediction"].tolist() == fitted.predict(held_out).tolist()
    np.testing.assert_allclose(
        actual["probability"].astype(float), fitted.predict_proba(held_out)[:, 1], rtol=0, atol=1e-9
    )
