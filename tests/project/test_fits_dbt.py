"""The generated nodes behave as dbt's users expect any node to."""

import json
import re
import shutil

import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import insitu
from tests.project.shop import assert_scored, configure, customers, fitted


@pytest.fixture
def shop(duck, new_project):
    project = new_project(duck)
    project.pipeline = fitted(project)
    project.load("customers", customers())
    return project


def test_sources_custom_folders_schemas_and_env_var_profiles_work_with_no_warning(
    duck, new_project, monkeypatch
):
    project = new_project(duck)
    pipeline = fitted(project)
    project.load_source("customers", customers())
    (project.path / "models").rename(project.path / "transform")
    folders = "model-paths: [transform]\nmacro-paths: [m]\ntest-paths: [checks]\nsnapshot-paths: [s]\n"
    project.write("dbt_project.yml", f"name: shop\nprofile: shop\n{folders}")
    monkeypatch.setenv("SHOP_SCHEMA", project.schema)
    project.add_output("dev", project.outputs["dev"] | {"schema": "{{ env_var('SHOP_SCHEMA') }}"})
    settings = "description: 'Uses {{ x }}', config: {schema: ml, tags: [daily], post_hook: 'select 1'}"
    configure(project, settings, key="[id, region]")

    run = project.dbt("build", "--select", "tag:daily", "--warn-error", "--show-all-deprecations")
    assert "deprecat" not in run.log.lower()
    assert_scored(
        project.query("SELECT * FROM {schema}_ml.churn__predictions ORDER BY id"), pipeline, customers()
    )
    assert project.query("SELECT * FROM {schema}_ml.churn__history").num_rows == 200
    node = json.loads(project.read("target/manifest.json"))["nodes"]["model.shop.churn__predictions"]
    assert "source.shop.raw.customers" in node["depends_on"]["nodes"]
    assert node["description"].startswith("Uses {{ x }}")
    assert node["columns"]["probability"]["description"] == "The probability of Yes."
    assert project.insitu("verify", "churn").exit_code == 0


@pytest.mark.parametrize("written", ["{{ source('raw', 'orders') }}", "ref('shop', 'customers')"])
def test_commands_read_an_input_that_is_written_as_a_call(shop, written):
    shop.load_source("orders", customers())
    configure(shop, input=json.dumps(written))
    shop.dbt("build")
    assert "200 rows scored" in shop.insitu("status").output
    assert shop.insitu("verify", "churn").exit_code == 0
    (whole,) = json.loads(shop.insitu("backtest", "churn", "--label", "churned", "--json").stdout)
    assert whole["row_count"] == 200


def test_compile_docs_and_empty_work_before_anything_is_built_and_lose_nothing_after(shop):
    shop.write("models/later.sql", "select * from {{ ref('customers') }}")
    configure(shop, input="later")
    shop.dbt("docs", "generate")
    shop.dbt("build", "--empty")
    shop.dbt("build")
    history = shop.table("churn__history", "id")
    shop.dbt("build", "--empty", "--full-refresh")
    assert history.num_rows == 200 and shop.table("churn__history", "id") == history


def test_state_modified_selects_a_retrained_model_and_nothing_else(shop):
    configure(shop)
    shop.dbt("parse")
    shutil.copytree(shop.path / "target", shop.path / "before")
    modified = ["ls", "--select", "state:modified", "--state", str(shop.path / "before"), "--output", "name"]
    configure(shop)
    assert shop.dbt(*modified).result == []
    fitted(shop, LogisticRegression())
    configure(shop)
    selected = shop.dbt(*modified).result
    assert "churn__predictions" in selected and "customers" not in selected


def test_a_view_follows_its_input_and_the_macro_takes_a_cte(shop):
    mine = """
        with few as (select * from {{ ref('customers') }} where id < 9)
        select * from ({{ churn__score('few', keep=['id', 'plan']) }}) as scored
    """
    shop.write("models/mine.sql", mine)
    configure(shop, "materialized: view, history: No")
    shop.dbt("run")
    assert_scored(shop.table("mine", "id"), shop.pipeline, customers()[:9])
    shop.execute("UPDATE {schema}.customers SET plan = 'gold' WHERE id = 0")
    assert_scored(shop.table("churn__predictions", "id"), shop.pipeline, customers()[1:])
    assert shop.table("churn__rejected")["id"].to_pylist() == [0]


def test_history_never_pairs_a_prediction_with_inputs_that_changed_since(shop):
    configure(shop)
    shop.dbt("run", "--select", "churn__predictions")
    shop.execute("UPDATE {schema}.customers SET spend = spend + 1 WHERE id = 0")
    shop.dbt("snapshot")
    history = shop.table("churn__history", "id")
    assert_scored(history, shop.pipeline, customers())
    assert history["spend"].to_pylist() == [None, *customers().spend[1:]]


def test_a_run_scores_only_changed_rows_unless_it_is_told_to_score_all(shop):
    configure(shop)
    run = ["run", "--select", "churn__predictions"]
    shop.dbt(*run)
    shop.execute("UPDATE {schema}.churn__predictions SET probability = -1")
    shop.execute("UPDATE {schema}.customers SET is_new = NOT is_new WHERE id IN (3, 4)")
    shop.dbt(*run)
    rescored = "SELECT id FROM {schema}.churn__predictions WHERE probability >= 0 ORDER BY id"
    assert shop.query(rescored)["id"].to_pylist() == [3, 4]
    shop.dbt(*run, "--full-refresh")
    assert shop.query(rescored).num_rows == 200
    shop.execute("UPDATE {schema}.churn__predictions SET probability = -1")
    configure(shop, "materialized: table")
    shop.dbt(*run)
    assert shop.query(rescored).num_rows == 200


def test_parity_fails_on_wrong_sql_says_where_and_holds_back_the_predictions(shop):
    fitted(shop, LogisticRegression())
    configure(shop)
    macro = "macros/insitu/models/churn__score_sql.sql"
    shop.write(macro, re.sub(r"(\.\d\d)\d+(e-?\d)", r"\1\2", shop.read(macro)))
    run = shop.dbt("build", check=False)
    assert (run.statuses["churn__parity"], run.statuses["churn__predictions"]) == ("fail", "skipped")
    assert re.search(r"probe \d+: probability is 0\.\d+ but should be 0\.\d+, for \{'Tenure': ", run.log)


def test_a_level_that_the_library_ignores_is_scored_and_warns_unless_the_user_rejects_it(shop):
    pipeline, table = fitted(shop, unknown="ignore"), customers()
    table.loc[0, "plan"] = "gold"
    shop.load("customers", table)
    configure(shop)
    assert shop.dbt("build").statuses["churn__accepted_values"] == "warn"
    assert_scored(shop.table("churn__predictions", "id"), pipeline, table)
    configure(shop, "guards: {unseen: reject}")
    shop.dbt("run", "--select", "churn__predictions")
    assert_scored(shop.table("churn__predictions", "id"), pipeline, table[1:])


@pytest.mark.engines("duckdb", "postgres")
def test_odd_names_and_booleans_for_yes_and_no_reach_a_transformer(project):
    table = pd.DataFrame(
        {"no": ["Yes", "No", "Yes"], 'a "{{b}}".c': ["x", "y", "y"], "Select": ["1", "2", "1"]}
    )
    pipeline = make_pipeline(OneHotEncoder(sparse_output=False), StandardScaler()).fit(table)
    insitu.compile(pipeline, sample=table).save(project.path / "ml" / "churn.json")
    project.load(
        "customers", table.assign(no=[True, False, True], Select=[1, 2, 1], **{"Order No": [1, 2, 3]})
    )
    configure(project, key="Order No")
    assert set(project.dbt("build").statuses.values()) == {"success", "pass"}
    scored = project.table("churn__predictions", "Order No").to_pandas()
    assert scored.iloc[:, 1:-2].to_numpy() == pytest.approx(pipeline.transform(table), rel=1e-9)
    assert project.table("churn__history", "Order No")["no"].to_pylist() == ["Yes", "No", "Yes"]


@pytest.mark.engines("postgres")
def test_one_set_of_files_serves_two_engines_and_postgres_scores_without_jit(project, duck):
    project.add_target("laptop", duck)
    pipeline = fitted(project)
    project.load("customers", customers())
    jit = "select current_setting('jit') as jit from ({{ churn__score(ref('customers')) }}) as scored"
    project.write("models/mine.sql", "{{ config(materialized='table') }}" + jit)
    configure(project)
    project.dbt("run", "--select", "mine", "churn__predictions")
    project.dbt("run", "--select", "churn__predictions", "--target", "laptop")
    for target in ("dev", "laptop"):
        assert_scored(project.table("churn__predictions", "id", target), pipeline, customers())
    assert set(project.table("mine")["jit"].to_pylist()) == {"off"}


def test_generate_reports_sizes_against_every_budget(shop):
    assert "one statement on every engine" in configure(shop).output
    shop.write("insitu.yml", shop.read("insitu.yml").replace("[duckdb]", "[duckdb, clickhouse]"))
    assert re.search(r"churn +clickhouse +[\d,]+ of [\d,]+ ", shop.insitu("generate", "--sizes").output)
    engines = json.loads(shop.insitu("generate", "--json").stdout)["models"]["churn"]["engines"]
    assert list(engines) == ["duckdb", "clickhouse"] and all(
        0 < size["budget_used"] < 1 for size in engines.values()
    )


@pytest.mark.engines("clickhouse")
def test_tuning_for_speed_never_breaks_the_users_own_sql(project):
    pipeline = fitted(project)
    project.load("customers", customers())
    guarded = "if(id = 0, 0, intDiv(100, id)) as ratio"
    project.write("models/a_view.sql", f"select *, {guarded} from {{{{ ref('customers') }}}}")
    mine = f"select id, {guarded} from ({{{{ churn__score(ref('customers'), 'id') }}}})"
    project.write("models/mine.sql", "{{ config(materialized='table') }}" + mine)
    configure(project, "keep: ratio", input="a_view")
    project.dbt("run", "--select", "a_view", "mine", "churn__predictions")
    assert_scored(project.table("churn__predictions", "id"), pipeline, customers())


def test_an_ephemeral_input_is_refused_with_the_remedy(shop):
    shop.write(
        "models/fleeting.sql", "{{ config(materialized='ephemeral') }} select * from {{ ref('customers') }}"
    )
    configure(shop, input="fleeting")
    run = shop.dbt("run", "--select", "churn__predictions", check=False)
    assert not run.success and "is ephemeral. Materialize it as a view or a table." in run.log
