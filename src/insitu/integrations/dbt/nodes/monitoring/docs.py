"""Descriptions of the monitoring nodes, for `dbt docs`."""

from collections.abc import Sequence

from insitu.integrations.dbt.nodes.properties import Description, properties_file

_NODES: dict[str, Description] = {
    "histograms": ("The rows in each bin of each input and score, beside those in training.", {}),
    "segment_baselines": (
        "The bins of each segment's first period, which its later ones are compared with.",
        {},
    ),
    "drift": (
        "How far each input and score is from training. A segment is compared with its own first period.",
        {
            "segment_column": "The column that `segment` is a value of. NULL for all rows together.",
            "psi": "Population stability index, with shares of at least 0.0001.",
            "jensen_shannon": "Jensen-Shannon distance in base 2, from 0 to 1.",
            "ks": "The largest gap between the cumulative shares, at the bins' edges. NULL for categories.",
            "significant": "Whether the change is more than sampling noise explains.",
            "drifted": "Whether it is significant, has reached the threshold, and is no trend with time.",
        },
    ),
    "drift_log": ("The drift of every build in which it changed.", {}),
    "shadow_log": ("What each challenger predicted, whenever a row changed.", {}),
    "labels": ("The label of each recorded prediction. NULL until its own window has closed.", {}),
    "label_log": ("When each label first appeared, in UTC, by a hash of its key.", {}),
    "outcomes": (
        "Each label beside what each version predicted at the time. Many classes have a row each.",
        {
            "actual": "The true value, or 1 or 0 for `class_label`. NULL where the label cannot be used.",
            "fitted_on": "Whether the version was fitted on this row: yes, no or unknown.",
            "label_seen_at": "When the label first appeared, in UTC. NULL if before the first build.",
        },
    ),
    "measurements": ("The rows of both the performance and the comparison, computed in one pass.", {}),
    "performance": (
        "Metrics by version, period and segment. `period` is NULL for all time.",
        {
            "row_count": "The labelled rows that were judged.",
            "fitted_rows": "The labelled rows that were left out, because the version was fitted on them.",
            "unverified_rows": "The judged rows that the version may have been fitted on.",
            "positive_class": "The class that precision, recall and F1 are about, where there are two.",
            "baseline": "The value of `main_metric` for a guess that uses no input.",
        },
    ),
    "comparison": (
        "Metrics of a version on the rows that it shares with the version `compared_with`.",
        {
            "gain": "How much better `main_metric` is than the other version's.",
            "gain_error": "The standard error of `gain`.",
        },
    ),
    "calibration": (
        "Mean prediction, mean outcome and lift by decile, where 1 holds the highest scores.",
        {},
    ),
    "reasons": (
        "Each input's contribution to each row's raw score, and the largest of them.",
        {"raw_score": "The score before any link, such as log odds: `base_value` plus the contributions."},
    ),
    "reasons_log": ("Each row's reasons as they were first given, at `explained_at`.", {}),
}


def monitoring_docs(name: str, nodes: Sequence[str]) -> str:
    return properties_file({f"{name}__{node}": _NODES[node] for node in nodes})
