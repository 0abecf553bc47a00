"""Descriptions of the scoring nodes, for `dbt docs`."""

from insitu.config.schema import ModelConfig
from insitu.integrations.dbt.nodes.properties import properties_file
from insitu.model import Model
from insitu.sql.plan import THRESHOLD_COLUMN

_VERSION = {"model_version": "The version of the model, derived from its content."}
_CAUSE = {
    "reason": "Why the row was not scored.",
    "column_name": "The input at fault.",
    "value": "That input's value, as text.",
}


def scoring_docs(name: str, config: ModelConfig, model: Model | None) -> str:
    origin = f"the model in {config.file}" if model else "the registry's champion"
    keys = dict.fromkeys(config.key, f"Identifies the row of {config.input}.")
    kept = dict.fromkeys(config.keep, f"Kept from {config.input}.")
    hashed = {"input_hash": "A hash of the row's inputs, which tells when they have changed."}
    nodes = {
        "predictions": (
            f"{config.description}\n\nOne row for each row of {config.input} that {origin} scored.".strip(),
            keys | kept | (_outputs(model) if model else {}) | _decisions(config) | _VERSION | hashed,
        ),
        "rejected": (
            f"The rows of {config.input} that got no prediction, and why.",
            keys | _CAUSE | _VERSION,
        ),
        "prepared": (f"The encoded and scaled features that {origin} computes.", keys),
    }
    if config.materialized != "view":
        flagged = {"insitu_flagged": "Above 0 for a row that fails a guard."}
        about = f"The rows of {config.input} as the model reads them. A build's other nodes read these."
        nodes["checked"] = (about, keys | flagged)
    if config.guards.volume != "ignore":
        usual = {"usual_rows": "The median of the last counts before this one."}
        nodes["volume"] = (f"The number of rows of {config.input}, each time that it changed.", usual)
    if config.history:
        rejected_at = {"rejected_at": "When the build started, in UTC."}
        nodes["rejections"] = (
            "The rejected rows of every build in which they changed.",
            keys | _CAUSE | _VERSION | rejected_at,
        )
    return properties_file({f"{name}__{node}": about for node, about in nodes.items()})


def _decisions(config: ModelConfig) -> dict[str, str]:
    columns = {
        f"{end}_{level}": f"The {end} end of an interval that holds {level}% of outcomes."
        for level in config.intervals
        for end in ("lower", "upper")
    }
    threshold = {THRESHOLD_COLUMN: "The probability from which the positive class was predicted."}
    return threshold if config.threshold else columns


def _outputs(model: Model) -> dict[str, str]:
    labels = model.outputs[0].labels or ()
    listed = ", ".join(map(str, labels[:20])) + ", ..." * (len(labels) > 20)
    known = {
        "prediction": f"The predicted label: one of {listed}." if labels else "The predicted value.",
        "probability": f"The probability of {labels[-1] if labels else 'the second class'}.",
        "score": "The model's raw score.",
    }
    names = [output.name for output in model.outputs]
    return {name: known.get(name, f"The model's output {name}.") for name in names}
