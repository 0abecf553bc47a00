"""Bags of words, into linear models, naive Bayes and trees."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.decomposition import TruncatedSVD
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import BernoulliNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import insitu
from insitu.errors import UnsupportedError
from tests.conformance import assert_conforms
from tests.harness import CI_ENGINES

RANDOM = np.random.default_rng(0)
TEXT = "the a not is good Bad very café ÉTÉ naïve x2 42 snake_case don't e-mail 東京 привет 😀 ½ , \n"
WORDS = TEXT.split(" ")


def reviews(words, rows=150, length=12):
    texts = [" ".join(RANDOM.choice(words, RANDOM.integers(length))) for _ in range(rows)]
    return pd.DataFrame({"text": texts, "stars": RANDOM.normal(size=rows)}), RANDOM.integers(3, size=rows)


def pipeline(vectorizer, *rest):
    return make_pipeline(make_column_transformer((vectorizer, "text"), sparse_threshold=1), *rest)


CASES = {
    "tf-idf": [
        TfidfVectorizer(ngram_range=(1, 2), stop_words="english", sublinear_tf=True),
        LogisticRegression(),
    ],
    "counts": [
        CountVectorizer(ngram_range=(2, 3), lowercase=False, token_pattern=r"\b\w+\b"),
        MultinomialNB(),
    ],
    "trees": [TfidfVectorizer(norm="l1"), RandomForestClassifier(3, max_depth=4, random_state=0)],
    "presence": [CountVectorizer(min_df=2), BernoulliNB()],
    "two steps": [CountVectorizer(binary=True), TfidfTransformer(), TruncatedSVD(3), LogisticRegression()],
    "xgboost": [TfidfVectorizer(), XGBClassifier(n_estimators=3, max_depth=3)],
}


@pytest.mark.parametrize(
    "name",
    [
        *list(CASES)[:3],
        *(pytest.param(name, marks=pytest.mark.engines("duckdb")) for name in list(CASES)[3:]),
    ],
)
@pytest.mark.engines(*CI_ENGINES)
def test_a_bag_of_words_gives_the_librarys_answer(name, engine):
    rows, labels = reviews(WORDS)
    assert_conforms(
        pipeline(*CASES[name]).fit(rows, labels), pd.concat([rows, reviews(WORDS)[0]]), engine, awkward=40
    )


@pytest.mark.engines("duckdb", "postgres", "clickhouse")
@pytest.mark.slow
def test_a_vocabulary_of_twenty_thousand_is_one_lookup(engine):
    rows, labels = reviews([f"w{n}" for n in range(9000)], rows=1000, length=60)
    fitted = pipeline(TfidfVectorizer(ngram_range=(1, 2), max_features=20_000), LogisticRegression())
    model = assert_conforms(fitted.fit(rows, labels % 2), rows[:100], engine, awkward=0)
    sql = model.sql("t")
    # One sum is the norm, and the other the score.
    assert (len(fitted[-1].coef_[0]), sql.count("LIST_HISTOGRAM("), sql.count("LIST_SUM(")) == (20_000, 1, 2)


@pytest.mark.parametrize("name", ["counts", "trees", "presence", "two steps"])
def test_the_parts_of_a_vocabulary_give_the_same_answer_merged(name, duck, monkeypatch):
    monkeypatch.setattr("insitu.readers.sklearn.vectorizers.MAX_TERMS", 4)
    rows, labels = reviews(WORDS)
    assert_conforms(pipeline(*CASES[name]).fit(rows, labels), rows, duck, awkward=0)


def test_a_pipeline_fitted_on_a_series_reads_the_column_of_its_name():
    rows, labels = reviews(WORDS)
    fitted = make_pipeline(CountVectorizer(), MultinomialNB()).fit(rows.text, labels)
    model = insitu.compile(fitted, rows.text)
    assert [column.name for column in model.inputs] == ["text"] and model.verify(rows.text)
    with pytest.raises(UnsupportedError, match="no SQL for a text vectorizer on bigquery"):
        model.sql("reviews", dialect="bigquery")


@pytest.mark.parametrize(
    "setting", [{"analyzer": "char"}, {"strip_accents": "ascii"}, {"token_pattern": r"\S+"}]
)
def test_other_ways_to_find_words_are_refused_by_setting(setting):
    rows, labels = reviews(WORDS)
    with pytest.raises(UnsupportedError, match=next(iter(setting))):
        insitu.compile(pipeline(CountVectorizer(**setting), MultinomialNB()).fit(rows, labels), rows)
