"""The positive class and the clusters' numbers. All the data is synthetic."""

import numpy as np
import pytest
from sklearn import metrics
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import insitu
from insitu.errors import InsituError
from insitu.explain.explanation import explain
from insitu.model.relabel import with_positive
from insitu.training.adopt import adopt, from_file, like_the_champion
from insitu.training.serving import load_scorer
from insitu.training.settings import Policy, Serving
from tests.registry.shop import ESTIMATORS, held_out_by_hash, new_registry, returning, sales, trained

INPUTS = ["price", "visits"]
RUNTIMES = pytest.mark.parametrize("runtime", ["sql", "python"])


def customers(rare="churned", common="stayed", below=280):
    rows = sales()
    noisy = rows.weekly_sales + np.random.default_rng(0).normal(0, 40, len(rows))
    return rows.assign(band=np.where(noisy < below, rare, common))


def classify(registry, rows, **model):
    return trained(registry, rows, function="logistic", target="band", model=model)


@RUNTIMES
def test_probability_and_metrics_are_about_the_rarer_class(duck, runtime):
    registry, rows, code = new_registry(duck), customers(), {}
    outcome = classify(registry, rows, runtime=runtime)

    exec(ESTIMATORS, code)
    held = held_out_by_hash(rows.week)
    library, some = code["logistic"]().fit(rows[~held], rows.band[~held]), rows[held]
    answers = load_scorer(registry, registry.history().champion, Serving()).predict(some)
    assert answers["probability"] == pytest.approx(library.predict_proba(some)[:, 0], abs=1e-7)
    assert list(answers["prediction"]) == list(library.predict(some))
    assert outcome.metrics["f1"] == pytest.approx(
        metrics.f1_score(some.band, library.predict(some), pos_label="churned")
    )
    assert "The positive class is churned." in str(outcome)


@pytest.mark.parametrize(
    ("rare", "common", "positive", "expected"),
    [
        ("no", "Yes", None, "Yes"),
        ("not spam", "spam", None, "spam"),
        ("non-member", "member", None, "member"),
        (0, 1, None, "1"),
        (1, 2, None, "1"),
        ("churned", "stayed", "Stayed", "stayed"),
        ("No", "Yes", False, "No"),
        (False, True, 0, "false"),
    ],
)
def test_a_pair_like_no_and_yes_or_the_setting_decides_instead(duck, rare, common, positive, expected):
    assert classify(new_registry(duck), customers(rare, common), positive=positive).positive == {
        "prediction": expected
    }


def test_a_retrain_never_flips_the_positive_class(duck):
    registry = new_registry(duck)
    classify(registry, customers())
    assert classify(registry, customers(below=400)).positive == {"prediction": "churned"}
    assert classify(registry, customers("gone", below=400)).positive == {"prediction": "gone"}

    duck.execute(f"DELETE FROM {registry.relations['artifacts']} WHERE artifact = 'model'")
    assert classify(registry, customers(below=410)).positive == {"prediction": "churned"}


def test_a_registered_model_keeps_the_librarys_order_or_takes_the_champions(duck):
    rows = customers()
    model = insitu.compile(LogisticRegression().fit(rows[INPUTS], rows.band), rows[INPUTS])

    def register(registry, serving):
        candidate = from_file(registry, like_the_champion(registry, model, serving, None), {}, None, {})
        return adopt(registry, candidate, None, serving, Policy()).positive["prediction"]

    plain, named = new_registry(duck), new_registry(duck)
    assert (register(plain, Serving()), register(named, Serving(positive="churned"))) == ("stayed", "churned")
    assert register(named, Serving()) == "churned"
    assert classify(plain, rows).positive == {"prediction": "stayed"}


def test_a_contest_measures_both_versions_on_one_class(duck):
    registry, rows = new_registry(duck), customers()
    classify(registry, rows, positive="stayed")
    outcome = classify(registry, rows, positive="churned", promote={"best": "f1"})
    assert f"{outcome.metrics['f1']:.4g} against {outcome.metrics['f1']:.4g}" in outcome.reason


@pytest.mark.parametrize(
    "estimator", [LogisticRegression(), LinearSVC(), RandomForestClassifier(5, random_state=0)]
)
def test_a_compiled_model_turns_its_scores_reasons_and_profile_round(estimator):
    rows = customers()
    plain = insitu.compile(estimator.fit(rows[INPUTS], rows.band), rows[INPUTS])
    turned = with_positive(plain, "churned")
    assert with_positive(plain, "stayed") is plain
    assert turned.verify(rows[INPUTS]).ok and with_positive(turned, "stayed").verify(rows[INPUTS]).ok

    name = turned.outputs[1].name
    values = insitu.Model.from_json(turned.to_json()).predict(rows)[name]
    library = (
        -estimator.decision_function(rows[INPUTS])
        if name == "score"
        else estimator.predict_proba(rows[INPUTS])[:, 0]
    )
    assert values == pytest.approx(library, abs=1e-9)
    summary = turned.profile.outputs[name]
    assert np.bincount(
        np.searchsorted(summary.edges, values), minlength=len(summary.counts)
    ).tolist() == list(summary.counts)

    columns = {column: rows[column].to_numpy(float) for column in INPUTS}
    before, after = (explain(model).evaluate(columns, len(rows)) for model in (plain, turned))
    assert after["contribution_visits"] == pytest.approx(-before["contribution_visits"])


@pytest.mark.parametrize(
    ("target", "function", "message"),
    [("band", "logistic", "Choose from: churned, stayed"), ("weekly_sales", "build", "two classes")],
)
def test_a_positive_class_that_the_model_lacks_is_refused(duck, target, function, message):
    with pytest.raises(InsituError, match=message):
        trained(new_registry(duck), customers(), function=function, target=target, model={"positive": "left"})


@RUNTIMES
@pytest.mark.parametrize("clusters", [3, 4, 5])
def test_clusters_keep_the_champions_numbers(duck, runtime, clusters):
    registry, rows = new_registry(duck), sales()
    rows["price"] += 1000 * (rows.store % 4)
    settings = {"target": None, "features": INPUTS, "model": {"runtime": runtime}}
    for count, seed in ((4, 0), (clusters, 3)):
        code = returning(
            f"KMeans({count}, n_init=3, random_state={seed})", "from sklearn.cluster import KMeans"
        )
        trained(registry, rows[rows.week < 57 + seed], code, **settings)

    old, new = (
        load_scorer(registry, each, Serving()).predict(rows)["prediction"]
        for each in registry.history().versions
    )
    # Two clusters of four merge, or one splits in two.
    assert (old == new).mean() >= {3: 0.7, 4: 1, 5: 0.8}[clusters]
    assert len(set(new)) == clusters and set(new) <= set(range(5))
