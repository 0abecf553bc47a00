"""Readers for scikit-learn, by class name. The library is not imported until one of its models is read."""

from collections.abc import Sequence
from typing import Any

from insitu.readers.sklearn import (
    adaboost,
    bagging,
    baselines,
    bayes,
    bins,
    boosting,
    calibration,
    clusters,
    compose,
    distributions,
    encoders,
    functions,
    imputers,
    linear,
    multiclass,
    networks,
    outliers,
    polynomials,
    projections,
    scalers,
    selectors,
    svm,
    transformed_target,
    trees,
    vectorizers,
    voting,
)
from insitu.readers.sklearn.answers import library_answers
from insitu.readers.sklearn.fitted import (
    PIPELINES,
    SEARCHES,
    as_predictor,
    as_transformer,
    check_fitted,
    fitted_columns,
    is_transformer,
)
from insitu.readers.sklearn.groups import PerGroup, read_per_group
from insitu.readers.step import Predictor, Reader, Transformer

__all__ = [
    "OWN_TRANSFORMER",
    "PREDICTORS",
    "TRANSFORMERS",
    "PerGroup",
    "check_fitted",
    "input_columns",
    "is_transformer",
    "library_answers",
]


def _each(names: str, reader: Reader) -> dict[str, Reader]:
    return {name if "." in name else f"sklearn.{name}": reader for name in names.split()}


_WRAPPERS = (*SEARCHES, "sklearn.FrozenEstimator")

_TRANSFORMERS: dict[str, Transformer] = {
    "sklearn.ColumnTransformer": compose.read_column_transformer,
    "sklearn.FeatureUnion": compose.read_feature_union,
    "sklearn.StandardScaler": scalers.read_standard_scaler,
    "sklearn.MinMaxScaler": scalers.read_min_max_scaler,
    "sklearn.MaxAbsScaler": scalers.read_max_abs_scaler,
    "sklearn.RobustScaler": scalers.read_robust_scaler,
    "sklearn.Normalizer": scalers.read_normalizer,
    "sklearn.SimpleImputer": imputers.read_simple_imputer,
    "sklearn.IterativeImputer": imputers.read_iterative_imputer,
    "sklearn.MissingIndicator": imputers.read_missing_indicator,
    "sklearn.OneHotEncoder": encoders.read_one_hot_encoder,
    "sklearn.OrdinalEncoder": encoders.read_ordinal_encoder,
    "sklearn.LabelEncoder": encoders.read_label_encoder,
    "sklearn.TargetEncoder": encoders.read_target_encoder,
    "sklearn.CountVectorizer": vectorizers.read_count_vectorizer,
    "sklearn.TfidfVectorizer": vectorizers.read_tfidf_vectorizer,
    "sklearn.TfidfTransformer": vectorizers.read_tfidf_transformer,
    "sklearn.KBinsDiscretizer": bins.read_bins,
    "sklearn.Binarizer": bins.read_binarizer,
    "sklearn.PolynomialFeatures": polynomials.read_polynomial_features,
    "sklearn.SplineTransformer": polynomials.read_splines,
    "sklearn.PowerTransformer": distributions.read_power_transformer,
    "sklearn.QuantileTransformer": distributions.read_quantile_transformer,
    "sklearn.FunctionTransformer": functions.read_function_transformer,
    **_each("PCA IncrementalPCA", projections.read_pca),
    "sklearn.TruncatedSVD": projections.read_truncated_svd,
    "sklearn.FastICA": projections.read_fast_ica,
    "sklearn.LinearDiscriminantAnalysis": projections.transform_discriminant,
    **_each("PLSRegression PLSCanonical CCA", projections.transform_partial_least_squares),
    **_each("SelectKBest SelectPercentile SelectFpr SelectFdr SelectFwe", selectors.read_selector),
    **_each("GenericUnivariateSelect VarianceThreshold SelectFromModel", selectors.read_selector),
    **_each("SequentialFeatureSelector RFE RFECV", selectors.read_selector),
    **_each("KMeans MiniBatchKMeans", clusters.transform_k_means),
    "sklearn.IsotonicRegression": calibration.transform_isotonic,
}

_PREDICTORS: dict[str, Predictor] = {
    **_each(
        "LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV", linear.read_linear_regressor
    ),
    **_each("Lars LarsCV LassoLars LassoLarsCV LassoLarsIC", linear.read_linear_regressor),
    **_each("OrthogonalMatchingPursuit OrthogonalMatchingPursuitCV", linear.read_linear_regressor),
    **_each("MultiTaskLasso MultiTaskLassoCV", linear.read_linear_regressor),
    **_each("MultiTaskElasticNet MultiTaskElasticNetCV", linear.read_linear_regressor),
    **_each("BayesianRidge ARDRegression HuberRegressor", linear.read_linear_regressor),
    "sklearn.QuantileRegressor": linear.read_quantile_regressor,
    **_each("TheilSenRegressor SGDRegressor PassiveAggressiveRegressor", linear.read_linear_regressor),
    "sklearn.LinearSVR": linear.read_linear_regressor,
    "sklearn.RANSACRegressor": linear.read_ransac,
    **_each("PoissonRegressor GammaRegressor TweedieRegressor", linear.read_generalized_linear),
    **_each("LogisticRegression LogisticRegressionCV", linear.read_logistic_regression),
    **_each("RidgeClassifier RidgeClassifierCV LinearSVC", linear.read_linear_classifier),
    **_each("Perceptron PassiveAggressiveClassifier", linear.read_linear_classifier),
    "sklearn.SGDClassifier": linear.read_sgd_classifier,
    "sklearn.LinearDiscriminantAnalysis": linear.read_linear_discriminant,
    **_each("SVC NuSVC", svm.read_support_vector_classifier),
    **_each("SVR NuSVR", svm.read_support_vector_regressor),
    **_each("PLSRegression PLSCanonical CCA", projections.predict_partial_least_squares),
    **dict.fromkeys(trees.TREES, trees.read_tree),
    **_each("RandomForestClassifier RandomForestRegressor", trees.read_forest),
    **_each("ExtraTreesClassifier ExtraTreesRegressor", trees.read_forest),
    "imblearn.BalancedRandomForestClassifier": trees.read_forest,
    **_each("GradientBoostingClassifier GradientBoostingRegressor", boosting.read_gradient_boosting),
    "sklearn.HistGradientBoostingClassifier": boosting.read_hist_gradient_boosting,
    "sklearn.HistGradientBoostingRegressor": boosting.read_hist_gradient_boosting,
    **_each("AdaBoostClassifier imblearn.RUSBoostClassifier", adaboost.read_adaboost_classifier),
    "sklearn.AdaBoostRegressor": adaboost.read_adaboost_regressor,
    **_each("BaggingClassifier BaggingRegressor", bagging.read_bagging),
    **_each("imblearn.BalancedBaggingClassifier imblearn.EasyEnsembleClassifier", bagging.read_bagging),
    "sklearn.VotingClassifier": voting.read_voting_classifier,
    "sklearn.VotingRegressor": voting.read_voting_regressor,
    **_each("StackingClassifier StackingRegressor", voting.read_stacking),
    "sklearn.IsolationForest": outliers.read_isolation_forest,
    "sklearn.GaussianNB": bayes.read_gaussian,
    "sklearn.MultinomialNB": bayes.read_multinomial,
    "sklearn.ComplementNB": bayes.read_complement,
    "sklearn.BernoulliNB": bayes.read_bernoulli,
    "sklearn.CategoricalNB": bayes.read_categorical,
    "sklearn.QuadraticDiscriminantAnalysis": bayes.read_quadratic_discriminant,
    **_each("MLPClassifier MLPRegressor", networks.read_perceptron_network),
    **_each("KMeans MiniBatchKMeans", clusters.predict_k_means),
    "sklearn.IsotonicRegression": calibration.predict_isotonic,
    "sklearn.CalibratedClassifierCV": calibration.read_calibrated,
    "sklearn.OneVsRestClassifier": multiclass.read_one_vs_rest,
    "sklearn.OneVsOneClassifier": multiclass.read_one_vs_one,
    **_each("MultiOutputClassifier MultiOutputRegressor", multiclass.read_multi_output),
    **_each("ClassifierChain RegressorChain", multiclass.read_chain),
    "sklearn.DummyClassifier": baselines.read_dummy_classifier,
    "sklearn.DummyRegressor": baselines.read_dummy_regressor,
    "insitu.PerGroup": read_per_group,
}

TRANSFORMERS: dict[str, Transformer] = {
    **dict.fromkeys(PIPELINES, compose.transform_pipeline),
    **dict.fromkeys(_WRAPPERS, compose.transform_wrapped),
    **{key: as_transformer(reader) for key, reader in _TRANSFORMERS.items()},
}

# For a transformer of any other class, unless that is one of the libraries' own.
OWN_TRANSFORMER = as_transformer(functions.read_own_transformer)

PREDICTORS: dict[str, Predictor] = {
    # These hand their input to one inner model, whose own last step has the prepared features.
    **dict.fromkeys(PIPELINES, compose.predict_pipeline),
    **dict.fromkeys(_WRAPPERS, compose.predict_wrapped),
    **_each("RFE RFECV", selectors.predict_selected),
    "insitu.NumberedClasses": compose.predict_numbered_classes,
    "sklearn.TransformedTargetRegressor": transformed_target.read_transformed_target,
    "sklearn.FixedThresholdClassifier": calibration.read_fixed_threshold,
    "sklearn.TunedThresholdClassifierCV": calibration.read_tuned_threshold,
    **{key: as_predictor(reader) for key, reader in _PREDICTORS.items()},
}


def input_columns(model: Any, sample_names: Sequence[str] | None = None) -> list[str] | int | None:
    return model.columns(sample_names) if isinstance(model, PerGroup) else fitted_columns(model, sample_names)
