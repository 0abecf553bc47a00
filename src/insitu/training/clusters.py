"""What a clusterer found: each cluster's size and profile, and how well the clusters are apart."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from insitu.frames import read_columns
from insitu.ir.evaluate import Values, evaluate
from insitu.model.scorer import Scorer, scored_rows
from insitu.monitoring.bins import MIN_LEVEL_ROWS
from insitu.monitoring.metrics.catalog import METRICS, MetricDefinition
from insitu.monitoring.metrics.estimates import PARTS, Estimate
from insitu.training.held_out_rows import draw_held_out
from insitu.training.outcome import figure
from insitu.training.rows import TrainingRows
from insitu.training.settings import Recipe

# The key of the profiles among a version's parameters.
CLUSTERS = "clusters"

# The silhouette measures the distance between every two rows.
_SILHOUETTE_ROWS = 3_000
_TRAITS = 3
_PROFILED_ROWS = 20_000


def evaluate_clusters(model: Scorer, rows: Any, weights: Values | None = None) -> dict[str, Estimate]:
    """Returns the `silhouette` and each cluster's share, as `share_0`. Any other model has neither."""
    if model.task != "clustering":
        return {}
    columns, clusters, weights = _scored(model, rows, weights)
    found = _silhouette(model, columns, clusters)
    for cluster in np.unique(clusters):
        metric = MetricDefinition(f"share_{cluster}", f"Share of cluster {cluster}", None, "clusters", (0, 1))
        found[metric.name] = Estimate(metric, float(np.average(clusters == cluster, weights=weights)))
    return found


def cluster_profiles(model: Scorer, rows: Any) -> list[dict[str, Any]]:
    """Returns each cluster's `rows`, `share`, `means` of numbers, and the `traits` that most set it apart."""
    columns, clusters, _ = _scored(model, rows, None)
    kinds, profiles = {column.name: column.kind for column in model.inputs}, []
    for cluster in np.unique(clusters):
        inside, means, traits = clusters == cluster, {}, []
        for name, values in columns.items():
            if kinds[name] == "text":
                traits += _level_traits(name, values, inside)
            elif kinds[name] != "time" and (known := np.isfinite(values))[inside].any():
                means[name], overall, distance = _contrast(values[known], inside[known])
                traits.append((abs(distance), f"{name} {figure(means[name])} (all: {figure(overall)})"))
        profiles.append(
            {
                "cluster": int(cluster),
                "rows": int(inside.sum()),
                "share": float(inside.mean()),
                "means": means,
                "traits": [text for _, text in sorted(traits, reverse=True)[:_TRAITS]],
            }
        )
    return profiles


def described_clusters(model: Scorer, rows: TrainingRows, recipe: Recipe) -> dict[str, Any]:
    """Returns what a clusterer adds to its version's parameters: its profiles on the held-out rows."""
    if model.task != "clustering":
        return {}
    return {CLUSTERS: cluster_profiles(model, draw_held_out(rows, recipe, _PROFILED_ROWS))}


def cluster_summaries(parameters: Mapping[str, Any]) -> list[str]:
    """Returns a line for each cluster that a version's parameters describe."""
    return [
        f"Cluster {each['cluster']} has {each['share']:.0%} of the rows: {', '.join(each['traits'])}."
        for each in parameters.get(CLUSTERS, ())
    ]


def _scored(model: Scorer, rows: Any, weights: Values | None) -> tuple[dict[str, Values], Values, Values]:
    """Returns the inputs, the cluster and the weight of each row that the model takes and that counts."""
    answers, (columns, size) = model.predict(rows), read_columns(rows, model.inputs)
    weights = np.ones(size) if weights is None else weights
    kept = scored_rows(model.outputs, answers) & (weights > 0)
    clusters = answers[model.outputs[0].name][kept].astype(np.int64)
    return {name: values[kept] for name, values in columns.items()}, clusters, weights[kept]


def _silhouette(model: Scorer, columns: Mapping[str, Values], clusters: Values) -> dict[str, Estimate]:
    """Distances are between the features that the last step receives, which only a compiled model shows."""
    from sklearn.metrics import silhouette_samples

    some = np.random.default_rng(0).permutation(len(clusters))[:_SILHOUETTE_ROWS]
    if not model.graph.features or not 1 < len(set(clusters[some])) < len(some):
        return {}
    nodes = [feature.node for feature in model.graph.features]
    features = evaluate(nodes, {name: values[some] for name, values in columns.items()}, len(some))
    each = silhouette_samples(np.column_stack(features), clusters[some])
    parts = tuple(float(each[start::PARTS].mean()) for start in range(min(PARTS, len(some))))
    # Clusters that are dealt at random score about 0.
    return {"silhouette": Estimate(METRICS["silhouette"], float(each.mean()), 0.0, parts)}


def _contrast(values: Values, inside: Values) -> tuple[float, float, float]:
    """Returns the mean inside a cluster, that of all rows, and their distance in standard deviations."""
    mean, overall = float(values[inside].mean()), float(values.mean())
    return mean, overall, (mean - overall) / (float(values.std()) or 1)


def _level_traits(name: str, values: Values, inside: Values) -> list[tuple[float, str]]:
    """Returns the cluster's commonest level, if enough rows have it."""
    levels, counts = np.unique(values[inside & np.not_equal(values, np.array(None))], return_counts=True)
    if counts.max(initial=0) < MIN_LEVEL_ROWS:
        return []
    level = levels[counts.argmax()]
    share, overall, distance = _contrast((values == level) * 1.0, inside)
    return [(abs(distance), f"{name} is {level} for {share:.0%} (all: {overall:.0%})")]
