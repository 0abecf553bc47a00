"""`insitu generate` and its writer. No dbt runs here."""

import errno
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.project.shop import configure, fitted

PREDICTIONS = "models/insitu/churn/churn__predictions.sql"


@pytest.fixture
def shop(duck, new_project):
    project = new_project(duck)
    project.write("models/customers.sql", "select 1")
    fitted(project)
    configure(project)
    return project


def contents(project):
    return {path: path.is_file() and path.read_bytes() for path in project.path.rglob("*")}


def test_output_is_the_same_in_another_process_and_with_windows_line_ends(shop):
    (shop.path / PREDICTIONS).write_bytes(shop.read(PREDICTIONS).replace("\n", "\r\n").encode())
    command = [sys.executable, "-m", "insitu", "generate", "--check"]
    done = subprocess.run(command, cwd=shop.path / "models", env=os.environ | {"PYTHONHASHSEED": "7"})
    assert done.returncode == 0


def test_a_project_gets_the_macros_that_it_calls_and_no_others(shop):
    shop.insitu("generate")
    texts = [file.read_text() for file in shop.path.glob("*/insitu/**/*.sql")]
    defined = {name for text in texts for name in re.findall(r"\{% macro (insitu_\w+)", text)}
    called = {name for text in texts for name in re.findall(r"(?<!macro )\b(insitu_\w+)\(", text)}
    assert defined - called == {"insitu_print_locations", "insitu_location_rules"}
    assert called <= defined
    assert not any("{% materialization" in text for text in texts)


def test_check_names_stale_files_and_writes_nothing(shop):
    shop.write("insitu.yml", shop.read("insitu.yml").replace("key: id", "key: id, materialized: view"))
    before = contents(shop)
    result = shop.insitu("generate", "--check", check=False)
    assert result.exit_code == 1 and PREDICTIONS in result.output and contents(shop) == before


def test_stale_files_go_and_the_users_own_stay(shop):
    mine = shop.write("models/insitu/mine.sql", "select 1")
    shop.write("insitu.yml", shop.read("insitu.yml").replace("churn: ", "leavers: "))
    shop.insitu("generate")
    assert mine.exists() and [path.name for path in shop.path.rglob("churn*")] == ["churn.json"]


@pytest.mark.parametrize("rename", [False, True])
@pytest.mark.parametrize("edit", [lambda text: text + "-- mine\n", lambda _: "select 1"])
def test_a_file_that_the_user_edited_or_wrote_is_never_lost_unasked(shop, edit, rename):
    edited = shop.write(PREDICTIONS, edit(shop.read(PREDICTIONS))).read_text()
    shop.write("insitu.yml", shop.read("insitu.yml").replace("churn: ", "leavers: " if rename else "churn: "))
    result = shop.insitu("generate", check=False)
    assert shop.read(PREDICTIONS) == edited
    if not rename:
        assert result.exit_code == 1 and PREDICTIONS in result.output and "--force" in result.output
        shop.insitu("generate", "--force")
        shop.insitu("generate", "--check")


@pytest.mark.parametrize(
    ("error", "message"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), "No space left on device. Free some space"),
        (OSError(errno.EROFS, "Read-only file system"), "Read-only file system. Work in a folder"),
        (OSError(errno.EACCES, "Permission denied"), "Permission denied. Check the permissions"),
        (KeyboardInterrupt(), "Interrupted"),
    ],
)
def test_a_failure_part_way_through_leaves_every_file_as_it_was(shop, monkeypatch, error, message):
    shop.write("insitu.yml", shop.read("insitu.yml").replace("churn: ", "leavers: "))
    before, written, write = contents(shop), [], Path.write_bytes

    def fail_on_the_ninth(path, content):
        written.append(write(path, content[:10] if len(written) == 8 else content))
        if len(written) == 9:
            raise error

    monkeypatch.setattr(Path, "write_bytes", fail_on_the_ninth)
    result = shop.insitu("generate", check=False)
    assert result.exit_code != 0 and message in result.output and contents(shop) == before


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("countries", "ref('countries')"),
        ("snap", "ref('snap')"),
        ("orders", "source('raw', 'orders')"),
        ("raw.customers", "source('raw', 'customers')"),
        ("customers", "ref('customers')"),
        ("\"{{ ref('other_project', 'x') }}\"", "ref('other_project', 'x')"),
    ],
)
def test_an_input_is_a_model_seed_snapshot_or_source(shop, name, call):
    shop.write("seeds/countries.csv", "a\n1\n")
    shop.write("snapshots/any.sql", "{% snapshot snap %}select 1{% endsnapshot %}")
    shop.write("models/raw.yml", "sources: [{name: raw, tables: [{name: orders}, {name: customers}]}]")
    configure(shop, input=name)
    assert call in shop.read(PREDICTIONS)


@pytest.mark.parametrize(
    ("found", "written", "message"),
    [
        ("input: customers", "input: custmers", "line 2, models.churn.input: the dbt project has no model"),
        ("input: customers", "input: custmers", "Did you mean 'customers'?"),
        ("ml/churn.json", "ml/none.json", "line 2, models.churn.file: "),
        (
            "key: id",
            "key: id, keep: probability",
            "models.churn.keep: the model writes a column called 'probability'",
        ),
        ("key: id", "key: id, guards: {columns: {spent: {null: block}}}", "Did you mean 'spend'?"),
        (
            "key: id",
            "key: id, guards: {columns: {spend: {unseen: block}}}",
            "no levels are known for 'spend'",
        ),
        ("key: id", "key: id, guards: {columns: {plan: {range: block}}}", "no range is known for 'plan'"),
    ],
)
def test_a_setting_that_cannot_work_is_named_with_its_line(shop, found, written, message):
    shop.write("insitu.yml", shop.read("insitu.yml").replace(found, written))
    result = shop.insitu("generate", check=False)
    assert result.exit_code == 1 and message in result.output


def test_a_model_of_the_users_with_a_generated_name_is_pointed_out(shop):
    shop.write("models/churn__rejected.sql", "select 1")
    result = shop.insitu("generate", check=False)
    assert result.exit_code == 1 and "already has a node called 'churn__rejected'" in result.output


def test_a_feature_tables_group_reaches_its_tests_and_its_python_holds_no_dollar_quote(shop):
    shop.write("ml/f.py", "def last(values, ages):\n    return values[-1]  # $$ {{\n")
    shop.write(
        "insitu.yml",
        """
        features:
          spending:
            {events: customers, entity: id, time: at, config: {group: ml},
             columns: {latest: {agg: python, window: 7d, of: spend, function: "ml/f.py:last"}}}
        """,
    )
    shop.insitu("generate")
    tests = [path.read_text() for path in (shop.path / "tests/insitu").rglob("*.sql")]
    assert tests and all("'group': 'ml'" in test for test in tests)
    python = shop.read("models/insitu/spending/spending__latest__python.py")
    assert "$$" not in python and "{{" not in python and "group='ml'" in python


def test_engines_are_filled_in_from_the_profile_once(shop):
    assert shop.read("insitu.yml").endswith("}\n\nengines: [duckdb]\n")
    shop.add_output("prod", {"type": "{{ env_var('NOT_SET', 'athena') }}"})
    shop.insitu("generate", "--check")
    shop.write(
        "insitu.yml", '{"models": {"churn": {"key": "id", "input": "customers", "file": "ml/churn.json"}}}'
    )
    shop.insitu("generate")
    assert shop.read("insitu.yml").startswith("{engines: [duckdb, trino], ")
    assert "target.type in ['trino', 'athena']" in shop.read("macros/insitu/models/churn__score_sql.sql")


@pytest.mark.parametrize(
    ("line", "message"),
    [("", "Add a line such as `engines: "), ("engines: [oracle]", "line 3, engines: There is no dialect")],
)
def test_engines_that_cannot_be_known_are_asked_for(shop, monkeypatch, line, message):
    monkeypatch.setenv("HOME", str(shop.path))
    (shop.path / "profiles.yml").unlink()
    shop.write("insitu.yml", shop.read("insitu.yml").replace("\nengines: [duckdb]", line))
    result = shop.insitu("generate", check=False)
    assert result.exit_code == 1 and message in result.output
