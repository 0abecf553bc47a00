"""Readers for the packages around scikit-learn whose code cannot be traced. None imports its package."""

from insitu.readers.packages import (
    additive,
    automl,
    binning,
    category_encoders,
    formulas,
    table_vectorizer,
    torch_networks,
)
from insitu.readers.sklearn.fitted import as_predictor, as_transformer
from insitu.readers.step import Predictor, Transformer

TRANSFORMERS: dict[str, Transformer] = {
    **{
        f"category_encoders.{name}Encoder": as_transformer(category_encoders.read_encoder)
        for name in category_encoders.NAMES
    },
    "optbinning.BinningProcess": as_transformer(binning.read_binning_process),
    "skrub.Cleaner": table_vectorizer.read_table_vectorizer,
    "skrub.SquashingScaler": as_transformer(table_vectorizer.read_squashing_scaler),
    "skrub.TableVectorizer": table_vectorizer.read_table_vectorizer,
    **{f"skrub.{name}": reader for name, reader in table_vectorizer.COLUMN_READERS.items()},
}

PREDICTORS: dict[str, Predictor] = {
    "interpret.ExplainableBoostingClassifier": as_predictor(additive.read_explainable_boosting),
    "interpret.ExplainableBoostingRegressor": as_predictor(additive.read_explainable_boosting),
    "optbinning.Scorecard": binning.read_scorecard,
    **dict.fromkeys(formulas.RESULTS, formulas.read_formula_model),
    "flaml.AutoML": automl.read_automl,
    **{f"flaml.{name}": automl.read_learner for name in automl.LEARNERS},
    "torch.Module": torch_networks.read_network,
}
