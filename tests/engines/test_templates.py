"""Each template, run on real engines, against NumPy and the standard library.

The cases are those of `insitu doctor`, in `insitu.doctor.functions`. A new template needs one there.
"""

import uuid
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from insitu.doctor.functions import GROUPS, check_group
from insitu.doctor.functions.case import Case
from insitu.doctor.functions.samples import float32_edges
from insitu.sql.dialects import DIALECTS
from insitu.sql.dialects.standard import TEMPLATES

ODD_NAMES = [
    "plain",
    "Mixed Case",
    "select",
    "a.b",
    'quo"te',
    "ti`ck",
    "back\\slash",
    "it's",
    "é",
    "{{x}}",
    "1e5",
]


def failures(engine, group, dialect=None):
    """The operands reach the engine by its own loader, so that no template has a part in storing them."""
    connection = SimpleNamespace(
        dialect=dialect or engine.dialect,
        fetch=engine.query,
        execute=lambda *statements: [engine.execute(statement) for statement in statements],
    )
    results = check_group(group, connection, lambda rows: engine.load(f"t{uuid.uuid4().hex}", rows))
    assert results or group == "terms"  # Some engines have no SQL for those.
    return {result.name: result.detail for result in results if result.status != "ok"}


@pytest.mark.parametrize("group", GROUPS)
def test_each_function_gives_its_known_answer(engine, group):
    if (engine.name, group) == ("trino", "changes"):
        pytest.skip("Trino's memory connector cannot add a column")
    assert failures(engine, group) == {}


@pytest.mark.parametrize(
    ("group", "template", "wrong"),
    [
        ("arithmetic", "tanh", "TANH({0}) + 1e-13"),
        ("arithmetic", "divide", "{0} / {1}"),
        ("float32", "round_float32", "{0}"),
        ("text", "hash_text", "LENGTH({0})"),
        ("dates", "week_start", "CAST(DATE_TRUNC('week', {0} + 1) AS DATE) - 1"),
        ("timestamps", "now_utc", "CAST(NOW() AT TIME ZONE 'Asia/Tokyo' AS TIMESTAMP)"),
    ],
)
def test_a_wrong_template_fails_its_own_case_and_no_other(duck, group, template, wrong):
    dialect = replace(duck.dialect, templates={**duck.dialect.templates, template: wrong})
    assert list(failures(duck, group, dialect)) == [template]


def test_every_template_has_a_case():
    used = set()

    class Watched(dict):
        def __getitem__(self, name):
            used.add(name)
            return super().__getitem__(name)

    for dialect in DIALECTS.values():
        for cases in GROUPS.values():
            with np.errstate(all="ignore"):
                list(cases(replace(dialect, templates=Watched(dialect.templates)), lambda _: "operands"))
    # Only the runners use these, so they are left to the life cycle.
    assert TEMPLATES.keys() - used == {"append_strategy", "describe", "before_scoring_in_session"}


def test_a_decimal_is_not_taken_for_a_double(duck):
    assert "Decimal('0.5') for 0.5" in Case("", "", [0.5]).difference(duck.query("SELECT 0.5"))


@pytest.mark.parametrize("name", ["snowflake", "bigquery"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_rounding_without_a_float32_type_agrees_with_numpy(duck, name):
    x = np.array([*float32_edges(20_000), np.nan])
    duck.load("operands", {"id": np.arange(len(x)), "x": pa.array(x, from_pandas=True)})
    sql = DIALECTS[name]("round_float32", "x").replace("FLOAT64", "DOUBLE")
    found = duck.query(f"SELECT {sql} FROM operands ORDER BY id")
    assert Case("", "", x.astype(np.float32)).difference(found) is None


def test_odd_names_stay_as_they_are(engine):
    names = ", ".join(f"1 AS {engine.dialect.identifier(name)}" for name in ODD_NAMES)
    assert engine.query(f"SELECT {names}").column_names == ODD_NAMES


@pytest.mark.engines("postgres")
def test_jit_is_off_for_the_scoring_transaction_only(engine):
    show = "SELECT current_setting('jit') AS jit"
    with engine.connection, engine.connection.cursor() as cursor:
        cursor.execute(f"{engine.dialect('before_scoring')}; {show}")
        assert cursor.fetchone() == ("off",)
    assert engine.query(show)["jit"].to_pylist() == ["on"]
