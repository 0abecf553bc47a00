"""Writes the table of supported classes in docs/models.md from the readers' own tables."""

import re
from pathlib import Path

from insitu.readers.whole_model import PREDICTORS, TRANSFORMERS

PAGE = Path(__file__).resolve().parents[3] / "docs" / "models.md"

# By the name of the module that holds the reader.
FAMILIES = {
    "Composition": "compose transformed_target",
    "Scaling": "scalers distributions",
    "Gaps and categories": "imputers encoders",
    "New columns": "bins polynomials functions",
    "Text": "vectorizers",
    "Projections": "projections",
    "Feature selection": "selectors",
    "Linear models": "linear",
    "SVMs with a linear kernel": "svm",
    "Trees and forests": "trees",
    "Boosting": "boosting adaboost",
    "Ensembles": "bagging voting",
    "Calibration and thresholds": "calibration",
    "Several classes or targets": "multiclass",
    "Bayes": "bayes",
    "Networks": "networks",
    "Clusters and outliers": "clusters outliers",
    "Baselines": "baselines",
    "XGBoost": "xgboost",
    "LightGBM": "lightgbm",
    "CatBoost": "catboost",
    "category_encoders": "category_encoders",
    "interpret": "additive",
    "optbinning": "binning",
    "statsmodels": "formulas",
    "skrub": "table_vectorizer",
    "FLAML": "automl",
    "PyTorch": "torch_networks",
}


def support_table():
    family_of = {module: family for family, modules in FAMILIES.items() for module in modules.split()}
    classes = {family: {} for family in FAMILIES}
    for key, reader in [*TRANSFORMERS.items(), *PREDICTORS.items()]:
        library, _, name = key.partition(".")
        is_inner_step = library in ("skrub", "flaml") and name not in (
            "AutoML",
            "Cleaner",
            "SquashingScaler",
            "TableVectorizer",
        )
        if library != "insitu" and not is_inner_step:
            module = next(part for part in reversed(reader.__module__.split(".")) if part in family_of)
            classes[family_of[module]][f"`{key if library == 'imblearn' else name}`"] = None
    rows = [f"| {family} | {', '.join(names)} |\n" for family, names in classes.items()]
    return "| Family | Classes |\n|---|---|\n" + "".join(rows)


def current_page():
    between_markers = r"(?<=support_table`\. -->\n).*?(?=<!-- End of the table)"
    return re.sub(between_markers, f"\n{support_table()}\n", PAGE.read_text(), flags=re.DOTALL)


if __name__ == "__main__":
    PAGE.write_text(current_page())
