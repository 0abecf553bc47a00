import pytest
from pydantic import ValidationError

from tests.registry.shop import plan


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"estimator": "ml.sales"}, "as ml/sales.py:build"),
        ({"holdout": 1.5}, "less than 1"),
        ({"holdout": {"time": "day", "by": "store"}}, "only one of"),
        ({"holdout": {"since": "2020-01-01", "by": "store"}}, "`since` is for a split by time"),
        ({"holdout": {"gap": "a while"}}, "not a length of time"),
        ({"holdout": "a fifth"}, "such as 0.2 or 20%"),
        ({"holdout": "120%"}, "less than 1"),
        ({"prepare": "other.py:make"}, "define or import it in sales.py"),
        ({"metrics": ["rsme"]}, "Did you mean 'rmse'"),
        ({"retrain": "weekly"}, "on_demand, on_change, or a mapping"),
        ({"retrain": {"every": "1 month"}}, "such as 12h"),
        ({"features": "price", "exclude": "visits"}, "not both"),
        ({"model": {"promote": "best"}}, "such as {best: rmse}"),
        ({"model": {"promote": {"best": "auc"}}, "target": None}, "needs `train` with a `target`"),
        ({"model": {"shadow": "latest"}}, "a whole version"),
    ],
)
def test_settings_that_make_no_sense_are_explained(settings, message):
    with pytest.raises(ValidationError) as raised:
        plan(**settings)
    assert message in str(raised.value)


def test_short_forms_mean_what_long_ones_do():
    assert plan(holdout=0.3, retrain="ON_CHANGE", model={"promote": "newest"}) == plan(
        holdout={"fraction": 0.3},
        retrain={"on_change": ["data", "code"]},
        model={"promote": {"newest": True}},
    )
    assert plan(holdout="7 %") == plan(holdout={"fraction": "7%"}) == plan(holdout=0.07)
    assert plan(retrain={"every": "2 W"}).policy.every_hours == 336
