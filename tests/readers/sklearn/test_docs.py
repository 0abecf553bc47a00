import duckdb
import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.pipeline import make_pipeline

from tests.conformance import assert_conforms
from tests.onboarding.pages import blocks, sections
from tests.readers.sklearn.made_up import NUMBERS, numbers, target
from tests.readers.sklearn.support_table import PAGE, current_page, support_table
from tests.readers.tracing.customers import churned, customers


def test_the_support_table_is_current():
    assert support_table() in current_page()
    assert PAGE.read_text() == current_page(), "run `python -m tests.readers.sklearn.support_table`"


def test_the_recipe_for_a_reader_works_as_printed():
    (_, transformer), (_, reader) = blocks(sections("docs/pandas.md")["A reader of your own"])
    assert len(reader.splitlines()) <= 10
    names = {"__name__": "recipe"}
    exec(transformer + reader, names)
    data = numbers(gaps=True)
    forest = RandomForestRegressor(3, random_state=0)
    for first in (names["Winsorizer"](), make_column_transformer((names["Winsorizer"](), NUMBERS[:2]))):
        assert_conforms(make_pipeline(first, forest).fit(data, target(data, "amount")), data)


def test_the_example_of_pandas_code_works_as_printed():
    rows = customers()
    passengers = rows.rename(columns={"visits": "sibsp", "kids": "parch"})
    with duckdb.connect() as connection:
        connection.register("passengers", passengers)
        names = {"passengers": passengers, "survived": churned(rows), "connection": connection}
        exec(blocks(sections("docs/pandas.md")[""])[0][1], names)
    expected = names["forest"].predict_proba(names["make_features"](passengers.copy()))[:, 1]
    np.testing.assert_allclose(names["scores"]["probability"], expected, 1e-9, 1e-9)
    assert {column.name for column in names["model"].inputs} == {"name", "sex", "age", "sibsp", "parch"}
