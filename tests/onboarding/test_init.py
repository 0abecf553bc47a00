"""`insitu init` reads a file as its author meant it, or says why it cannot."""

import csv
import gzip
import io
import json
import re
from contextlib import chdir
from datetime import date, timedelta
from random import Random

import duckdb
import jinja2
import pandas as pd
import pytest

from insitu.integrations.dbt.project import Project
from insitu.integrations.dbt.target.run_dbt import run_dbt
from tests.harness.releases import is_before
from tests.onboarding.pages import contents, insitu, query

NAMES = ["id", "joined", "plan", "spend", "visits", "active", "churn"]
INIT = ["init", "rows.csv", "--key", "id", "--label", "churn"]


def made_up(random):
    for number in range(7, 67):
        joined, spend = date(2024, 1, 1) + timedelta(random.randrange(400)), random.uniform(-300, 3000)
        plan, churn = random.choice(["basic", "pro, plus", "café"]), random.choice(["yes", "no"])
        yield [f"{number:03}", joined, plan, round(spend, 2), random.randrange(2000), number % 3 > 0, churn]


ROWS = list(made_up(Random(0)))


def written(separator=",", **spellings):
    """The rows as CSV, with a function to spell the values of any column."""
    writer = csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n")
    spelled = (
        [spellings.get(name, str)(value) for name, value in zip(NAMES, row, strict=True)] for row in ROWS
    )
    writer.writerows([NAMES, *spelled])
    return text.getvalue()


def european(number):
    return f"{number:,}".translate(str.maketrans(".,", ",."))


def dated(form):
    return written(joined=lambda day: day.strftime(form))


CLEAN = written()
FIRST_SPEND = f",{ROWS[0][3]},"
ALIKE = {
    "clean": CLEAN,
    "byte-order mark and Windows lines": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 5),
    "tabs": written("\t"),
    "a title": "Churn,,,,,,\n\n# exported today\n" + CLEAN,
    "a title of two lines": '"Churn\nin 2024",,,,,,\n' + CLEAN,
    "empty rows": CLEAN.replace("\n010", "\n\n   \n,,,,,,\n010") + "\n\n",
    "spaces and case": written(plan=" {}\xa0".format).replace("id,joined", "ID , Joined"),
    "separate accents": CLEAN.replace("é", "e\u0301", 3),
    "a slip in a level": CLEAN.replace("basic", "Basic.", 1),
    "decimal commas": written(";", spend=european, visits=european),
    "thousands commas": written(spend="${:,}".format, visits="{:,}".format),
    "exponents": written(spend="{:e}".format, visits="{:.1f}".format),
    "day first": dated("%d-%m-%Y"),
    "month first": dated("%m/%d/%Y"),
    "month names": dated("%d %B %Y"),
}
UNCLEAR_DATES = written(joined=lambda day: f"{day.day % 12 + 1:02}/{day.month:02}/2024")
REFUSED = {
    "": "is empty",
    CLEAN.partition("\n")[0]: "no rows",
    "PK\x03\x04": "workbook",
    UNCLEAR_DATES: "--dates day-first or month-first",
    dated("%y-%m-%d"): "--dates day-first or year-first",
    dated("%d/%m/%Y").replace(ROWS[9][1].strftime("%d/%m/%Y"), "31/02/2024"): "'31/02/2024'",
    written(";", spend=lambda _: "5", visits=european): "--decimal",
    CLEAN.replace(FIRST_SPEND, ",#DIV/0!,"): "Row 1 has '#DIV/0!' in the column 'spend'",
    CLEAN.replace(FIRST_SPEND, ',"12,5",'): "Row 1 has '12,5'",
    CLEAN.replace(FIRST_SPEND, ",12,5,"): "row 1 has 8",
    CLEAN.replace(FIRST_SPEND, ",12%,"): "another unit",
    CLEAN[:-12]: "has 7 columns, but row 60 has 5",
    CLEAN + "Total,,,9,9,,\n": "holds totals",
    CLEAN.replace("\n", "\n,,,-,-,,\n", 1): "units",
    CLEAN.replace("\n009", "\n007"): "rows 1 and 3 both have (007)",
    written(plan=lambda plan: plan[:3]).replace(",yes", ',"yes', 1): "every quote is closed",
    CLEAN.replace("visits", "insitu_row"): "Rename that column",
    CLEAN.replace("visits", "Spend"): "Two columns",
    CLEAN.replace("churn", "churned"): "Did you mean 'churned'?",
    CLEAN.replace("yes", "NA", 1): "--missing 'NA'",
    CLEAN.replace("yes", "YES", 12): "Spell them alike",
    dated("%Y-%m-%d 10:00").replace("10:00", "10:00+02:00", 1): (
        "not a date like its others" if is_before("duckdb", "1.5") else "with no time zone"
    ),
    CLEAN.replace("yes", "no"): "the same value in every row",
}


def staged(folder, *arguments):
    """Run init, and give the rows of the staging model."""
    result = insitu(folder, *arguments)
    assert result.exit_code == 0, result.output
    return staged_again(folder)


def staged_again(folder):
    (model,) = (folder / "models").glob("stg_*.sql")
    with chdir(folder), duckdb.connect() as connection:
        cursor = connection.execute(jinja2.Template(model.read_text("utf-8")).render(config=lambda **_: ""))
        names = [name.lower() for name, *_ in cursor.description]
        return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]


def excluded(folder):
    (model,) = Project.open(folder).config.models.values()
    return [name.lower() for name in model.train.exclude]


def values(rows):
    return [[row[name] for name in NAMES] for row in rows]


@pytest.mark.parametrize("form", ALIKE)
def test_a_file_saved_another_way_gives_the_same_rows(tmp_path, form):
    (tmp_path / "rows.csv").write_bytes(ALIKE[form].encode())
    assert values(staged(tmp_path, *INIT)) == ROWS


@pytest.mark.parametrize(("text", "message"), REFUSED.items(), ids=REFUSED.values())
def test_a_file_that_could_be_misread_is_refused_and_nothing_is_written(tmp_path, text, message):
    (tmp_path / "rows.csv").write_bytes(text.encode())
    before, result = contents(tmp_path), insitu(tmp_path, *INIT)
    assert result.exit_code == 1 and message in result.stderr and contents(tmp_path) == before


@pytest.mark.parametrize(
    ("text", "options", "column", "first"),
    [
        (UNCLEAR_DATES, "--dates day-first", "joined", date(2024, ROWS[0][1].month, ROWS[0][1].day % 12 + 1)),
        (written(";", spend=lambda _: "1.234"), "--decimal ,", "spend", 1234),
        (written(";", spend=lambda _: "1.234"), "--decimal .", "spend", 1.234),
        (CLEAN.replace(FIRST_SPEND, ",-999,"), "--missing -999", "spend", None),
        (CLEAN.replace(FIRST_SPEND, ",n/a,"), "", "spend", None),
        (CLEAN.replace(FIRST_SPEND, ",many,"), "--text SPEND", "spend", "many"),
        (written(visits=lambda _: "02139"), "", "visits", "02139"),
        (written(id=lambda number: str(2**53 + 2 * int(number) + 1)), "", "id", 2**53 + 15),
    ],
    ids=lambda value: str(value)[:20],
)
def test_options_settle_what_the_file_does_not(tmp_path, text, options, column, first):
    (tmp_path / "rows.csv").write_text(text, "utf-8")
    assert staged(tmp_path, *INIT, *options.split())[0][column] == first


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_is_read_only_when_named(tmp_path, encoding):
    (tmp_path / "rows.csv").write_text(CLEAN, encoding)
    assert "--encoding" in insitu(tmp_path, *INIT).stderr
    assert values(staged(tmp_path, *INIT, "--encoding", encoding)) == ROWS


def test_windows_1252_is_read_anew_in_each_build(tmp_path):
    file, text = tmp_path / "it's {{ a }}.csv", CLEAN.replace("café", "café \u2013 €5")
    file.write_text(text, "windows-1252")
    for options in ([], ["--encoding", "latin-1"], ["--encoding", "ascii"]):
        assert "--encoding windows-1252" in insitu(tmp_path, "init", file, *INIT[2:], *options).stderr
    assert "no text encoding" in insitu(tmp_path, "init", file, *INIT[2:], "--encoding", "hex").stderr
    assert insitu(tmp_path, "init", file, *INIT[2:], "--encoding", "Windows-1252").exit_code == 0
    file.write_text(text + "099,2024-05-06,children\u2019s,1,2,true,\n", "windows-1252")
    with chdir(tmp_path):
        run_dbt(["run", "--select", "+stg_it_s_a"], echo=False).check()
    plans = {plan for (plan,) in query(tmp_path, "select plan from stg_it_s_a")}
    assert plans == {"basic", "pro, plus", "café \u2013 €5", "children\u2019s"}


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("name", ["id", "spend", "churn"])
def test_a_name_of_two_lines_becomes_one(tmp_path, name, line_end):
    text = CLEAN.replace(name, f'"{name} \n(in $)"').replace("\n", line_end)
    (tmp_path / "rows.csv").write_bytes(text.encode())
    rows = staged(tmp_path, *(f"{word} (in $)" if word == name else word for word in INIT))
    assert values(row | {name: row[f"{name} (in $)"]} for row in rows) == ROWS


LATER = dict(zip(NAMES, ["99", "03/04/2024", "basic", "100,25", "5", "true", "yes"], strict=True))
GERMAN = {"id": int, "spend": european, "joined": lambda day: day.strftime("%d/%m/%Y")}
POINTS = {"spend": "{:.0f}".format}


def with_later_row(folder, spellings, row, *options):
    (folder / "rows.csv").write_text(text := written(";", **GERMAN | spellings), "utf-8")
    staged(folder, *INIT, *options)
    (folder / "rows.csv").write_text(text + ";".join((LATER | row).values()) + "\n", "utf-8")
    return staged_again(folder)[-1]


@pytest.mark.parametrize(
    ("column", "cell", "value"),
    [
        ("spend", "\u22121.234.567,5", -1234567.5),
        ("spend", "NA", None),
        ("spend", "NaN", None),
        ("spend", "-999", None),
        ("visits", "1.234", 1234),
        ("visits", "2,5", 2.5),
        ("joined", "n/a", None),
        ("active", "NULL", None),
        ("plan", "NA", "NA"),
        ("churn", "paused", "paused"),
    ],
)
def test_a_row_added_later_gets_the_right_value(tmp_path, column, cell, value):
    row = with_later_row(tmp_path, {}, {column: cell}, "--missing", "-999")
    assert row[column] == value and row["id"] == 99


@pytest.mark.parametrize(
    ("spellings", "column", "cell"),
    [
        ({}, "spend", "100.25"),
        ({}, "spend", "15%"),
        ({}, "spend", "1e999"),
        ({"spend": "€{}".format}, "spend", "$5"),
        ({"spend": "{}%".format}, "spend", "0.5"),
        (POINTS, "spend", "1.234"),
        ({}, "joined", "03/04/24"),
        ({}, "joined", "04/13/2024"),
        ({"joined": str}, "joined", "24-04-03"),
        ({"joined": str}, "joined", "2024-04-03 10:00"),
        ({"joined": "{} 10:00:00".format}, "joined", "2024-04-03 10:00:00+02"),
        ({"joined": "{}T10:00:00Z".format}, "joined", "2024-04-03T10:00:00"),
        ({}, "id", "203,6"),
        ({}, "id", "203.6"),
        ({}, "id", "0203"),
        ({}, "active", "maybe"),
        ({}, "plan", "Total"),
        ({}, "churn", "NA"),
        ({}, "churn", "Yes"),
        ({"churn": len}, "churn", "2,5"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_row_added_later_that_would_be_misread_stops_the_build(tmp_path, spellings, column, cell):
    with pytest.raises(duckdb.Error) as raised:
        with_later_row(tmp_path, spellings, {column: cell})
    assert re.search(f"Row 61 has '.+' in the column '{column}'", str(raised.value))


@pytest.mark.parametrize("form", ["clean", "mixed line ends"])
@pytest.mark.parametrize("row", ["099,2024-05-06,basic,12,5,7,true,no", "099,2024-05-06,basic"])
def test_a_later_row_of_another_length_stops_the_build(tmp_path, form, row):
    (tmp_path / "rows.csv").write_bytes(ALIKE[form].encode())
    staged(tmp_path, *INIT)
    (tmp_path / "rows.csv").write_bytes(f"{ALIKE[form]}{row}\n".encode())
    with pytest.raises(duckdb.Error, match=r"row 61 has 3|when sniffing"):
        staged_again(tmp_path)


def json_lines(**spellings):
    rows = (dict(zip(NAMES, row, strict=True)) for row in ROWS)
    spelled = (row | {name: spell(row[name]) for name, spell in spellings.items()} for row in rows)
    return "".join(json.dumps(row | {"tags": [1, {"a": 2}]}, default=str) + "\n" for row in spelled)


@pytest.mark.parametrize("name", ["rows.jsonl", "rows.ndjson.gz"])
def test_json_lines_give_the_same_rows(tmp_path, name):
    content = json_lines(joined=lambda day: day.strftime("%d-%m-%Y")).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    assert values(staged(tmp_path, "init", name, *INIT[2:])) == ROWS
    assert "tags" in excluded(tmp_path)


def test_json_lines_are_never_guessed_at(tmp_path):
    file = tmp_path / "rows.jsonl"
    file.write_text(json_lines(joined=lambda day: f"{day.day % 12 + 1:02}-{day.month:02}-2024"))
    assert "--dates day-first or month-first" in insitu(tmp_path, "init", file, *INIT[2:]).stderr
    file.write_text(json_lines().replace('{"id": "009"', '{"id" "009"'))
    assert "Malformed JSON" in insitu(tmp_path, "init", file, *INIT[2:]).stderr
    file.write_text(text := json_lines(spend=lambda _: 1.234))
    assert staged(tmp_path, "init", file, *INIT[2:])[0]["spend"] == 1.234
    file.write_text(text + '{"id": "099", "visits": 2.5}\n')
    assert staged_again(tmp_path)[-1]["visits"] == 2.5


@pytest.mark.parametrize("given", ["a=b/parts", "a=b/parts/*/*.parquet"])
def test_parquet_files_are_read_together_with_their_partitions(tmp_path, given):
    table = pd.DataFrame(ROWS, columns=NAMES)
    table.to_parquet(tmp_path / "a=b/parts", partition_cols=["churn"])
    (tmp_path / "a=b/parts/_SUCCESS").touch()
    before = staged(tmp_path, "init", given, "--label", "churn")
    assert sorted(values(before)) == ROWS and "a" not in before[0]
    table[:1][NAMES[-2::-1]].to_parquet(tmp_path / "a=b/parts/churn=no/!first.parquet")
    first, *others = staged_again(tmp_path)
    assert others == before and values([first]) == [[*ROWS[0][:-1], "no"]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (["gone.csv"], "There is no file or folder"),
        (["."], "No file in"),
        (["*.csv"], "rows.csv is not a Parquet file"),
        (["rows.csv", "rows.csv"], "put the pattern in quotes"),
        (["delta"], "is a Delta table"),
    ],
)
def test_files_that_cannot_be_read_together_are_refused(tmp_path, given, message):
    (tmp_path / "rows.csv").write_text(CLEAN, "utf-8")
    (tmp_path / "delta/_delta_log").mkdir(parents=True)
    result = insitu(tmp_path, "init", *given, "--label", "churn")
    assert result.exit_code and message in result.stderr


def test_a_path_is_no_pattern_and_no_code(tmp_path):
    file = tmp_path / "plan=x" / "it's {{ a }} [1]*.csv.gz"
    file.parent.mkdir()
    file.write_bytes(gzip.compress(CLEAN.encode()))
    assert values(staged(tmp_path, "init", file, *INIT[2:])) == ROWS


def test_odd_names_a_key_of_two_parts_and_new_rows_build(tmp_path):
    odd = {"id": "value", "plan": 'the "plan" {{ x }}', "spend": "支出", "visits": "select", "churn": "no"}
    table = pd.DataFrame(ROWS, columns=NAMES).assign(prediction=range(60), tags=[[1]] * 60)
    table.loc[:4, "churn"], table.loc[5, "id"] = None, None
    table.rename(columns=odd).to_parquet(tmp_path / "2024 rows.parquet")
    result = insitu(tmp_path, "init", "2024 rows.parquet", "--key", "value,joined", "--label", "no")
    assert result.exit_code == 0, result.output
    with chdir(tmp_path):
        assert run_dbt(["build"], echo=False).check().statuses["rows_without_a_key"] == "warn"
    assert query(tmp_path, "select count(probability), min(value_key) from no__predictions") == [(59, "007")]
    ((features, rows),) = query(tmp_path, "select features, training_rows from no__versions")
    assert rows == 54 and "joined_month" in features and "prediction" not in features


@pytest.mark.parametrize(
    ("file", "options", "rows", "column", "gaps"),
    [
        ("telco/Telco-Customer-Churn.csv", "--key customerID --label Churn", 7043, "totalcharges", 11),
        ("telco/bill.csv", "--key customer_id --label contract", 7043, "total_charges", 11),
        ("walmart/Walmart_sales.csv", "--key Store --key Date --label Weekly_Sales", 6435, "date_week", 0),
        ("walmart/Walmart_sales_with_blanks.csv", "--key Store,Date --label Weekly_Sales", 6435, "store", 1),
        ("adult/adult.csv.gz", "--label income", 32561, "hours-per-week", 0),
        ("ames/housing.csv", "--key PID --label SalePrice", 2930, "lot frontage", 490),
        ("bank_marketing/bank-additional.csv", "--label y", 4119, "default", 0),
        ("california_housing/housing.csv", "--label median_house_value", 20640, "total_bedrooms", 207),
        ("census_employment/employment_MA_reference.pq", "--key id --label employed", 68785, "agep", 0),
        ("titanic/train.csv", "--key PassengerId --label Survived", 891, "age", 177),
    ],
)
def test_public_tables_are_read_as_they_stand(tmp_path, shared_data, file, options, rows, column, gaps):
    found = [row[column] for row in staged(tmp_path, "init", shared_data / file, *options.split())]
    assert (len(found), found.count(None)) == (rows, gaps)
    assert column not in excluded(tmp_path)


@pytest.mark.parametrize("present", ["dbt_project.yml", "profiles.yml", "insitu.yml", "warehouse.duckdb"])
def test_nothing_is_overwritten(tmp_path, present):
    (tmp_path / "rows.csv").write_text(CLEAN, "utf-8")
    (tmp_path / present).parent.mkdir(exist_ok=True)
    (tmp_path / present).write_text("mine")
    before, result = contents(tmp_path), insitu(tmp_path, *INIT)
    assert result.exit_code == 1 and "--project-dir" in result.stderr and contents(tmp_path) == before


def test_with_no_file_a_dbt_project_gains_one_file_once(tmp_path):
    assert "There is no dbt_project.yml" in insitu(tmp_path, "init").stderr
    (tmp_path / "dbt_project.yml").write_text("name: shop")
    before, config = contents(tmp_path), tmp_path / "insitu.yml"
    assert insitu(tmp_path, "init").exit_code == insitu(tmp_path, "generate").exit_code == 0
    assert contents(tmp_path) == before | {config: config.read_bytes()}

    config.write_text(examples := config.read_text().replace("\n  # ", "\n  "))
    assert "Changed nothing" in insitu(tmp_path, "init").output and config.read_text() == examples
    assert list(Project.open(tmp_path).config.models) == ["churn", "spend"]


def test_the_engines_are_written_down(tmp_path, monkeypatch):
    monkeypatch.delenv("DBT_PROFILES_DIR", raising=False)
    (tmp_path / "rows.csv").write_text(CLEAN, "utf-8")
    assert insitu(tmp_path, *INIT, "--project-dir", "new").exit_code == 0
    assert Project.open(tmp_path / "new").config.engines == ("duckdb",)
    (tmp_path / "dbt_project.yml").write_text("{name: shop, profile: shop}")
    (tmp_path / "profiles.yml").write_text("shop: {outputs: {dev: {type: duckdb}, prod: {type: snowflake}}}")
    assert insitu(tmp_path, "init").exit_code == 0
    assert set(Project.open(tmp_path).config.engines) == {"duckdb", "snowflake"}
