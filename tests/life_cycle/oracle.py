"""What every table should hold, by the manual's rules, in pandas and scikit-learn alone.

Nothing here may import insitu: a mistake that both made would go unseen.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn import metrics

from tests.life_cycle.estimator import NUMBERS, build

DAY = pd.Timedelta(days=1)
INPUTS = [*NUMBERS, "plan"]
LABEL_WINDOWS = {"churned": 7 * DAY, "paused": pd.Timedelta(seconds=2)}


def features(orders, cutoffs, spend, layout):
    """Returns the cutoffs with their features. `spend` names the aggregate of that column."""
    pairs = cutoffs.reset_index(names="row").merge(orders, on="user_id")
    pairs = pairs[pairs.ordered_at < pairs.as_of].assign(
        age=lambda rows: (rows.as_of - rows.ordered_at) / DAY
    )
    if layout.knows_arrival:
        pairs = pairs[pairs.loaded_at.isna() | (pairs.loaded_at < pairs.as_of)]
    if layout.memory:
        pairs = pairs[pairs.ordered_at >= pairs.as_of - layout.memory * DAY]
    whole_days = (pairs.as_of.dt.floor("D") - pairs.ordered_at.dt.floor("D")) / DAY
    recent = pairs[pairs.ordered_at >= pairs.as_of - 14 * DAY].groupby("row")
    found = cutoffs.assign(
        orders=recent.size(),
        spend=recent.amount.agg(spend),
        channels=recent.channel.nunique(),
        days_since=pairs.groupby("row").age.min(),
        momentum=(0.5 ** (whole_days / 7)).groupby(pairs.row).sum(),
    )
    return found.fillna(dict.fromkeys(["orders", "channels", "momentum", *["spend"] * (spend == "sum")], 0))


def label(orders, rows, name):
    """Returns 1 where no order falls in the label's window, and NaN until the orders reach its end."""
    pairs = rows[["user_id", "as_of"]].reset_index(names="row").merge(orders, on="user_id")
    inside = (pairs.ordered_at >= pairs.as_of) & (pairs.ordered_at < pairs.as_of + LABEL_WINDOWS[name])
    silent = pd.Series(~rows.index.isin(pairs.row[inside]), rows.index, float)
    return silent.where(rows.as_of + LABEL_WINDOWS[name] <= orders.ordered_at.max())


def figures(rows):
    """Returns the metrics of rows with `actual` and `probability`."""
    if rows.empty:
        return {"row_count": 0}
    # Equal inputs must tie, whatever the last digit of their scores.
    actual, probability = rows.actual.astype(int), rows.probability.round(13)
    return {
        "row_count": len(rows),
        "auc": metrics.roc_auc_score(actual, probability) if actual.nunique() == 2 else np.nan,
        "log_loss": metrics.log_loss(actual, probability, labels=[0, 1]),
        "brier": np.mean((actual - probability) ** 2),
        "accuracy": np.mean(actual == (probability > 0.5)),
    }


@dataclass(eq=False)
class Version:
    """`accepted` holds the aggregates of `spend` with which it may score.

    `before_refit` is the model that was fitted without the rows that are `held_out`, and gives the figures.
    """

    number: int
    accepted: set
    pipeline: object
    fitted_on: pd.DataFrame
    held_out: pd.DataFrame | None = None
    before_refit: "Version | None" = None

    def score(self, rows):
        """Returns the rows that the library accepts, with their scores. It refuses a plan that is new."""
        rows = rows[rows.plan.isin(self.fitted_on.plan)]
        probability = self.pipeline.predict_proba(rows[INPUTS])[:, 1]
        return rows.assign(probability=probability, prediction=probability > 0.5, version=self.number)

    @property
    def holdout_figures(self):
        return figures(self.before_refit.score(self.held_out).rename(columns={"churned": "actual"}))


class Oracle:
    """Follows one model. `champions` holds those that a rollback would return to, and today's last."""

    def __init__(self, layout):
        self.layout, self.key = layout, [*layout.key]
        self.spend = "mean"
        self.versions, self.champions = [], []
        self.builds = 0
        self.history = pd.DataFrame()
        self.first_labelled_in = None

    @property
    def champion(self):
        return self.champions[-1]

    @property
    def can_score(self):
        """Scoring stops while the champion was trained on features of another definition."""
        return self.spend in self.champion.accepted

    def train(self, strength):
        """Holds out the latest fifth of the rows, and fits none whose label's window reaches into them.

        That model is measured. The one that is served is fitted on every row that has a label.
        """
        rows = self.activity.dropna(subset="churned")
        times = rows.as_of.sort_values()
        start = min((time for time in times.unique() if (times < time).mean() >= 0.8), default=times.max())

        def fitted(on, *further):
            pipeline = build(strength).fit(on[INPUTS], on.churned.astype(int))
            return Version(len(self.versions) + 1, {self.spend}, pipeline, on, *further)

        measured = fitted(rows[rows.as_of + LABEL_WINDOWS["churned"] <= start])
        self.versions.append(fitted(rows, rows[rows.as_of >= start], measured))
        self.champions = self.champions or self.versions[:1]

    def promote(self, number):
        self.champions.append(self.versions[number - 1])

    def roll_back(self):
        self.champions.pop()

    def accept(self):
        self.champion.accepted.add(self.spend)

    def build_features(self, orders, weeks, now):
        self.orders, self.built_spend = orders, self.spend
        self.activity = features(orders, weeks, self.spend, self.layout)
        for name in LABEL_WINDOWS:
            self.activity[name] = label(orders, self.activity, name)
        latest = weeks.sort_values("as_of").drop_duplicates("user_id", keep="last").reset_index(drop=True)
        self.current = features(orders, latest.assign(as_of=now), self.spend, self.layout)
        self.builds += 1

    def score(self):
        self.input = (self.current if self.layout.scores_current else self.activity)[
            ["user_id", "as_of", *INPUTS]
        ]
        self.predictions = self.champion.score(self.input)
        self.rejected = self.input.drop(self.predictions.index).assign(version=self.champion.number)

    def record_predictions(self):
        """The history gains the predictions that differ from their key's last one."""
        new = self.predictions
        if len(self.history):
            last = new[self.key].merge(self.history.drop_duplicates(self.key, keep="last"), "left")
            same = np.isclose(last[NUMBERS].astype(float), new[NUMBERS], 1e-11, 0, equal_nan=True).all(axis=1)
            for column in ("as_of", "plan", "version"):
                same &= last[column].to_numpy() == new[column].to_numpy()
            new = new[~same]
        self.history = pd.concat([self.history, new.assign(build=self.builds)], ignore_index=True)

    def record_labels(self, verdicts):
        """Notes the build in which each key first has a verdict."""
        self.verdicts = verdicts
        seen = verdicts[self.key].assign(labelled_in=self.builds if self.first_labelled_in is not None else 0)
        self.first_labelled_in = pd.concat([self.first_labelled_in, seen]).drop_duplicates(self.key)

    @property
    def outcomes(self):
        """Returns the prediction on which each version is judged for each label."""
        row = [*self.key, "version"]
        if self.layout.labels_from_orders:
            judged = self.history.drop_duplicates(row, keep="last").reset_index(drop=True)
            judged = judged.assign(actual=label(self.orders, judged, "paused")).dropna(subset="actual")
        else:
            actual = self.verdicts[[*self.key, "churned"]].rename(columns={"churned": "actual"})
            rows = self.history.merge(actual).merge(self.first_labelled_in)
            before, after = rows[rows.build < rows.labelled_in], rows[rows.build >= rows.labelled_in]
            # A version that came too late is judged only if it scored the very row that the label is about.
            about = pd.concat([before.drop_duplicates(self.key, keep="last"), after]).drop_duplicates(
                self.key
            )
            too_late = after.drop_duplicates(row).merge(about[["user_id", "as_of"]])
            judged = pd.concat([before.drop_duplicates(row, keep="last"), too_late]).drop_duplicates(row)
        fitted = pd.concat(
            each.fitted_on[["user_id", "as_of"]].assign(version=each.number) for each in self.versions
        )
        judged = judged.merge(fitted.assign(fitted_on=True), "left")
        return judged.assign(fitted_on=judged.fitted_on.notna())

    @property
    def performance(self):
        """Returns each version's metrics by week and plan, without the rows that it was fitted on."""
        outcomes = self.outcomes
        batches = pd.concat([in_batches(outcomes), in_batches(outcomes).assign(period=pd.NaT)])
        by = ["version", "period", "segment"]
        rows = [
            dict(
                zip(by, batch, strict=True),
                **figures(rows[~rows.fitted_on]),
                fitted_rows=rows.fitted_on.sum(),
            )
            for batch, rows in batches.groupby(by, dropna=False)
        ]
        return pd.DataFrame(
            rows, columns=[*by, "row_count", "fitted_rows", "auc", "log_loss", "brier", "accuracy"]
        )

    @property
    def drift(self):
        """Returns each column's rows and share of NULL by week and plan. Inputs include the rejected rows."""
        columns = [(self.input, name) for name in INPUTS] + [(self.predictions, "probability")]
        return pd.concat(
            in_batches(rows.assign(is_null=rows[name].isna(), column_name=name))
            .groupby(["period", "segment", "column_name"], as_index=False)
            .agg(row_count=("is_null", "size"), null_rate=("is_null", "mean"))
            for rows, name in columns
        )

    @property
    def plan_counts(self):
        return in_batches(self.input).groupby(["period", "segment", "plan"], as_index=False).size()


def in_batches(rows):
    """Returns each row twice: in its week and plan, and in its week among all plans."""
    weekly = rows.assign(period=rows.as_of.dt.to_period("W").dt.start_time)
    return pd.concat([weekly.assign(segment=weekly.plan), weekly.assign(segment="all")])
