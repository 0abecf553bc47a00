"""Times text models by the size of their vocabulary and of their rows: `python -m benchmarks.vocabulary`.

The texts are synthetic, with word frequencies that follow Zipf's law. The figures are CPU microseconds a row
on DuckDB with one thread, beside the library's own `predict_proba`.
"""

import time

import duckdb
import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import insitu

TRAINING_ROWS, ROWS = 6_000, 5_000
RANDOM = np.random.default_rng(0)
WORDS = np.array([f"w{number}" for number in range(40_000)])
SHARES = (1 / np.arange(1, len(WORDS) + 1)) / (1 / np.arange(1, len(WORDS) + 1)).sum()
MODELS = {
    "linear": (TfidfVectorizer, LogisticRegression()),
    "bayes": (CountVectorizer, MultinomialNB()),
    "forest": (TfidfVectorizer, RandomForestClassifier(30, max_depth=12, random_state=0)),
}


def texts(rows, length):
    return pd.Series(list(map(" ".join, RANDOM.choice(WORDS, (rows, length), p=SHARES))), name="text")


def seconds(run):
    start = time.process_time()
    run()
    return time.process_time() - start


def microseconds_a_row(connection, model, rows):
    """Subtracts the time for no rows, which is what planning the statement takes."""
    sql = f"CREATE OR REPLACE TABLE scores AS {model.sql('texts')}"
    times = []
    for some in (rows[:1], rows):
        connection.from_df(some.to_frame()).create("texts")
        times.append(seconds(lambda: connection.execute(sql)))
        connection.execute("DROP TABLE texts")
    return (times[1] - times[0]) / len(rows) * 1e6


if __name__ == "__main__":
    connection, training = duckdb.connect(config={"threads": 1}), texts(TRAINING_ROWS, 40)
    labels, scored = (
        training.str.contains(r"\bw\d?\d?7\d\b") ^ (RANDOM.random(TRAINING_ROWS) < 0.1),
        [texts(ROWS, n) for n in (10, 40)],
    )
    print("model    terms  SQL, 10 words  40 words  library, 40 words")
    for name, (vectorizer, estimator) in MODELS.items():
        for size in (2_000, 20_000):
            fitted = make_pipeline(vectorizer(max_features=size), estimator).fit(training, labels)
            model = insitu.compile(fitted, training[:200])
            short, long = (microseconds_a_row(connection, model, rows) for rows in scored)
            library = seconds(lambda fitted=fitted: fitted.predict_proba(scored[1])) / ROWS * 1e6
            print(f"{name:7} {len(fitted[0].vocabulary_):6} {short:14.1f} {long:9.1f} {library:18.1f}")
