"""The one list of metrics, in NumPy and on real engines, against scikit-learn."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import insitu
from insitu.monitoring.metrics.catalog import METRICS, find_metric
from insitu.monitoring.targets import JudgedTarget
from insitu.monitoring.thresholds import Threshold
from insitu.training.clusters import CLUSTERS, cluster_profiles, cluster_summaries, evaluate_clusters
from insitu.training.metrics import evaluate, evaluate_in_sql
from tests.harness.releases import is_before

TARGETS = {
    "binary": JudgedTarget("binary", "prediction", ("No", "Yes"), ("probability",)),
    "multiclass": JudgedTarget(
        "multiclass", "prediction", (1, 5, 7), ("probability_1", "probability_5", "probability_7")
    ),
    "regression": JudgedTarget("regression", "prediction"),
    "quantile": JudgedTarget("quantile", "prediction", quantile=0.9),
}
WANTED = [*METRICS, "precision_at_10pct", "recall_at_10pct", "lift_at_50"]


def asked(kind):
    return {"wanted": WANTED, "threshold": Threshold.from_costs(3, 7) if kind == "binary" else None}


def scored(kind, size=1000, seed=0, noise=1.0):
    random = np.random.default_rng(seed)
    signal, blur = random.normal(size=size), noise * random.normal(size=size)
    if kind == "binary":
        truth = np.where(random.random(size) < 1 / (1 + np.exp(1 - 2 * signal)), "Yes", "No")
        probability = (1 / (1 + np.exp(1 - 2 * signal - blur))).round(1)
        columns = {"prediction": np.where(probability > 0.5, "Yes", "No"), "probability": probability}
    elif kind == "multiclass":
        shares, classes = random.multinomial(8, [0.4, 0.4, 0.2], size) / 8, np.array([1, 5, 7])
        truth = [random.choice(classes, p=0.7 * row + 0.1) for row in shares]
        columns = {"prediction": classes[shares.argmax(axis=1)]}
        columns |= dict(zip(TARGETS[kind].scores, shares.T, strict=True))
    else:
        truth, columns = 1e6 + 3 * signal, {"prediction": (1e6 + 3 * signal + blur + 0.3).round(1)}
        if kind == "regression":
            columns |= {"lower_80": columns["prediction"] - 1, "upper_80": columns["prediction"] + 1.5}
    return pd.DataFrame(columns).assign(truth=truth, id=range(size), weight=random.integers(0, 4, size))


def in_numpy(kind, rows, **options):
    answers = {name: rows[name].to_numpy() for name in rows}
    return evaluate([TARGETS[kind]], answers, rows[["truth"]], **options)


def top(outcomes, scores, weights, share):
    """The mean outcome of the highest scores. Tied rows all get their mean outcome."""
    rows = pd.DataFrame({"outcome": outcomes * 1.0, "score": scores}).loc[scores.index.repeat(weights)]
    ordered = rows.groupby("score").outcome.transform("mean").to_numpy()[np.argsort(-rows.score.to_numpy())]
    return np.average(ordered, weights=np.clip(share * len(rows) - np.arange(len(rows)), 0, 1))


def scikit_learns(kind, rows):
    truth, answer, weights = rows.truth, rows.prediction, rows.weight

    def measured(function, given=answer, **options):
        return function(truth, given, sample_weight=weights, **options)

    def mean(values):
        return np.average(values, weights=weights)

    expected, scores = {}, rows.filter(like="probability").squeeze(axis=1)
    if kind != "multiclass":
        outcomes, order = (truth == "Yes", scores) if kind == "binary" else (truth, answer)
        expected["precision_at_10pct"] = top(outcomes, order, weights, 0.1)
        expected["recall_at_10pct"] = expected["precision_at_10pct"] * 0.1 / mean(outcomes)
        expected["lift_at_50"] = top(outcomes, order, weights, 50 / len(rows)) / mean(outcomes)
    if kind == "quantile":
        pinball, coverage = measured(metrics.mean_pinball_loss, alpha=0.9), mean(truth <= answer)
        return expected | {"pinball": pinball, "coverage": coverage, "coverage_error": abs(coverage - 0.9)}
    if kind == "regression":
        return expected | {
            "rmse": measured(metrics.root_mean_squared_error),
            "mse": measured(metrics.mean_squared_error),
            "mae": measured(metrics.mean_absolute_error),
            "mape": measured(metrics.mean_absolute_percentage_error),
            "r2": measured(metrics.r2_score),
            "bias": mean(answer - truth),
            "coverage_80": mean(truth.between(rows.lower_80, rows.upper_80)),
            "width_80": 2.5,
        }
    averaged, positive = {"average": "macro"}, {}
    if kind == "binary":
        answer, averaged = np.where(scores >= 0.3, "Yes", "No"), {"pos_label": "Yes"}
        positive, (_, wrong, missed, _) = averaged, measured(metrics.confusion_matrix, answer).ravel()
        expected["cost"] = (3 * wrong + 7 * missed) / weights.sum()
    return expected | {
        "auc": measured(metrics.roc_auc_score, scores, multi_class="ovr"),
        "average_precision": measured(metrics.average_precision_score, scores, **positive),
        "log_loss": measured(metrics.log_loss, scores),
        "brier": measured(metrics.brier_score_loss, scores, **positive),
        "accuracy": measured(metrics.accuracy_score, answer),
        "balanced_accuracy": measured(metrics.balanced_accuracy_score, answer),
        "precision": measured(metrics.precision_score, answer, zero_division=0, **averaged),
        "recall": measured(metrics.recall_score, answer, **averaged),
        "f1": measured(metrics.f1_score, answer, **averaged),
    }


def blind(kind, rows):
    """The rows with the answers of a guess that uses no input."""
    repeated = rows.truth.repeat(rows.weight)
    if kind in ("regression", "quantile"):
        quantile = np.quantile(repeated, 0.9, method="inverted_cdf")
        return rows.assign(prediction=repeated.mean() if kind == "regression" else quantile)
    shares, names = repeated.value_counts(normalize=True).sort_index(), TARGETS[kind].scores
    return rows.assign(prediction=shares.idxmax(), **dict(zip(names, shares[-len(names) :], strict=True)))


def field(estimates, name):
    return {key: getattr(each, name) for key, each in estimates.items() if getattr(each, name) is not None}


@pytest.mark.parametrize("kind", TARGETS)
def test_weighted_metrics_and_their_baselines_equal_scikit_learns(kind):
    if kind == "multiclass" and is_before("sklearn", "1.7"):
        pytest.skip("scikit-learn has a Brier score for several classes from 1.7")
    rows = scored(kind)
    found = in_numpy(kind, rows, weights=rows.weight, **asked(kind))
    assert field(found, "value") == pytest.approx(scikit_learns(kind, rows), rel=1e-9)
    baselines = {
        key: value for key, value in scikit_learns(kind, blind(kind, rows)).items() if "_80" not in key
    }
    assert field(found, "baseline") == pytest.approx(baselines, rel=1e-9, abs=1e-9)


@pytest.mark.extended("spark")
@pytest.mark.parametrize("kind", TARGETS)
def test_the_engine_gives_numpys_estimates(engine, kind):
    rows = scored(kind, 4000)
    engine.load("estimated", rows)
    connection = SimpleNamespace(fetch=engine.query, dialect=engine.dialect)
    found = evaluate_in_sql(
        connection, "estimated", [TARGETS[kind]], ["truth"], groups=["id"], weight="weight", **asked(kind)
    )
    expected = in_numpy(kind, rows, weights=rows.weight, **asked(kind))
    assert field(found, "value") == pytest.approx(field(expected, "value"), rel=1e-8)
    baselines = field(expected, "baseline")
    assert field(found, "baseline") == pytest.approx(baselines, rel=1e-8, abs=1e-8)
    # The parts are dealt in another way, so the two errors agree only roughly.
    for name in {"auc", "log_loss", "accuracy", "rmse", "pinball", "coverage_80"} & set(found):
        assert 0.6 < found[name].standard_error / expected[name].standard_error < 1.6


@pytest.mark.parametrize(
    ("kind", "names"), [("binary", ["auc", "f1", "lift_at_10pct"]), ("regression", ["rmse"])]
)
@pytest.mark.slow
def test_an_interval_holds_the_true_value_about_95_times_in_100(kind, names):
    true = in_numpy(kind, scored(kind, 100_000, 999), wanted=names)
    samples = [in_numpy(kind, scored(kind, 400, seed), wanted=names) for seed in range(100)]
    for name in names:
        held = sum(low <= true[name].value <= high for low, high in (each[name].interval for each in samples))
        assert 88 <= held <= 99, name


def test_a_paired_gain_shows_what_two_intervals_hide():
    better, worse = (in_numpy("binary", scored("binary", noise=noise)) for noise in (0.8, 1.1))
    assert better["auc"].interval[0] < worse["auc"].interval[1]
    for name in ("auc", "brier"):
        assert better[name].beats(worse[name]) and not worse[name].beats(better[name])
        assert better[name].gain_over(worse[name]).value == abs(better[name].value - worse[name].value)
        assert not better[name].beats(worse[name], margin=0.1) and not better[name].beats(better[name])


def test_a_smaller_bias_of_either_sign_is_a_gain():
    rows = scored("regression")
    near, far = (
        in_numpy("regression", rows.assign(prediction=rows.prediction + shift), wanted=["bias"])["bias"]
        for shift in (0, -2)
    )
    assert near.beats(far) and near.gain_over(far).value == pytest.approx(-far.value - near.value)


def test_copies_of_one_entitys_row_add_no_certainty():
    rows = scored("regression", 200)
    copies = pd.concat([rows] * 25)
    alone, grouped = in_numpy("regression", rows), in_numpy("regression", copies, groups=copies.id)
    assert grouped["rmse"].interval == pytest.approx(alone["rmse"].interval)


def test_several_quantiles_are_measured_against_one_target():
    rows = scored("quantile")
    targets = [JudgedTarget("quantile", f"prediction_q{n}", quantile=n / 100) for n in (10, 90)]
    answers = {"prediction_q10": rows.prediction.to_numpy() - 1, "prediction_q90": rows.prediction.to_numpy()}
    losses = [metrics.mean_pinball_loss(rows.truth, answers[t.prediction], alpha=t.quantile) for t in targets]
    found = field(evaluate(targets, answers, rows[["truth"]]), "value")
    assert set(found) == {"pinball", "pinball_q10", "pinball_q90", "coverage_q10", "coverage_q90"}
    assert [found["pinball_q10"], found["pinball"]] == pytest.approx([losses[0], np.mean(losses)])


def test_one_row_has_values_and_no_interval():
    found = in_numpy("binary", scored("binary", 1))
    assert "auc" not in found and found["accuracy"].interval is None


@pytest.mark.parametrize(
    "name", ["lift_at_0", "lift_at_100pct", "coverage_100", "auc_at_5", "lift_at", "width"]
)
def test_a_name_that_means_nothing_is_no_metric(name):
    assert find_metric(name) is None


def test_clusters_have_scikit_learns_silhouette_their_sizes_and_a_profile():
    random, sizes = np.random.default_rng(0), [300, 100]
    rows = pd.DataFrame(
        {
            "noise": random.normal(0, 1000, 400),
            "spend": random.normal(np.repeat([10, 50], sizes), 2),
            "plan": np.repeat(["free", "paid"], sizes),
        }
    )
    encode = make_column_transformer((OneHotEncoder(), ["plan"]), remainder=StandardScaler())
    pipeline = make_pipeline(encode, KMeans(2, random_state=0, n_init=5)).fit(rows)
    model, clusters = insitu.compile(pipeline, rows), pipeline.predict(rows)
    refused, paid = pd.concat([rows, rows[:5].assign(plan="new")]), clusters[-1]
    silhouette = metrics.silhouette_score(encode.transform(rows), clusters)
    assert field(evaluate_clusters(model, refused), "value") == pytest.approx(
        {"silhouette": silhouette, f"share_{paid}": 0.25, f"share_{1 - paid}": 0.75}
    )
    profiles = cluster_profiles(model, refused)
    assert profiles[paid]["means"] == pytest.approx(rows[300:].mean(numeric_only=True).to_dict())
    assert cluster_summaries({CLUSTERS: profiles})[paid].startswith(
        f"Cluster {paid} has 25% of the rows: plan is paid for 100% (all: 25%), "
        f"spend {rows.spend[300:].mean():.4g}"
    )
