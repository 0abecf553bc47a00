"""What `dbt docs` says about a registry's nodes."""

from insitu.config.schema import ModelConfig
from insitu.integrations.dbt.nodes.properties import properties_file

_TABLES = {
    "versions": (
        "One row for each version. Rows are only ever added.",
        {
            "version": "Derived from the model's content.",
            "version_number": "Counts the versions of this target from 1.",
            "registered_at": "UTC.",
            "origin": "trained, registered (from a file) or copied (from another target).",
            "verified_rows": "How many real rows the SQL matched the library on, before it was registered.",
            "data_fingerprint": "A hash of the rows that training read.",
            "code_fingerprint": "A hash of the estimator's code and the training settings.",
        },
    ),
    "events": (
        "Who did what, when and why. The last promotion or rollback names the champion.",
        {
            "event": (
                "registered, reproduced, promoted, rolled_back, recompiled, migrated, accepted "
                "or training_failed."
            ),
            "previous_version": "The champion before a promotion or rollback.",
            "actor": "Who ran insitu or dbt, by their own account.",
            "warehouse_user": "Who wrote the row, by the warehouse's account.",
            "occurred_at": "UTC.",
        },
    ),
    "metrics": (
        "One row for each figure.",
        {
            "split": "holdout, train, or reported by whoever registered the version.",
            "run_id": "A version's own figures have its run_id. Others measure it against a challenger.",
        },
    ),
    "artifacts": (
        "Each version's model and SQL, in chunks. dbt runs this SQL, so guard who may write here.",
        {"chunk_number": "Chunk 0 is written last, and holds the digest of the others."},
    ),
    "fitted_rows": (
        "Hashes of the rows, and groups of rows, that each version was fitted on. None is judged on them.",
        {},
    ),
    "definitions": ("What each version's features and positive class must mean for it to score.", {}),
}


def registry_docs(name: str, config: ModelConfig) -> str:
    nodes = {} if config.file else dict(_TABLES)
    if config.train:
        nodes["training"] = ("Trains the first version, and later ones on request.", {})
    if config.train and config.train.retrain.by_policy:
        nodes["retraining"] = ("Trains a version after scoring, when `retrain` says that one is due.", {})
    if config.runtime != "sql":
        nodes["computed"] = ("The library's answers, which the predictions look up.", {})
    if config.shadow:
        nodes["shadow"] = ("The challenger's predictions. Empty when there is no challenger.", {})
    return properties_file({f"{name}__{node}": about for node, about in nodes.items()})
