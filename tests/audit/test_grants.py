"""Grants from dbt_project.yml reach the tables that are no ordinary dbt models."""

import pytest

from tests.audit.shop import AS_OF, PERSON, PROJECT, build_shop, table_names, write_shop
from tests.project.shop import configure, customers, fitted

pytestmark = pytest.mark.engines("postgres")


def new_role(project, name):
    role = f"{name}_{project.schema}"
    project.execute(f"CREATE ROLE {role}")
    return role


def readable(project, role):
    names = [name for name in table_names(project) if "_dbt_test__audit" not in name]
    may = {
        name: project.query(f"SELECT has_table_privilege('{role}', '{name}', 'SELECT')")[0][0]
        for name in names
    }
    return {name.partition(".")[2]: allowed.as_py() for name, allowed in may.items()}


def test_the_history_follows_the_models_grants_unless_it_has_its_own(project):
    def build(grants):
        project.write("dbt_project.yml", f"name: shop\nprofile: shop\n{grants}")
        project.dbt(
            "build", "--select", "churn__predictions", "churn__history", "--exclude-resource-type", "test"
        )
        return [role for role in (analyst, auditor) if readable(project, role)["churn__history"]]

    analyst, auditor = new_role(project, "analyst"), new_role(project, "auditor")
    fitted(project)
    project.load("customers", customers(5))
    configure(project)
    assert build(f"models: {{+grants: {{select: [{analyst}]}}}}") == [analyst]
    assert build(f"models: {{+grants: {{select: {auditor}}}}}") == [auditor]
    own = f"models: {{+grants: {{select: [{analyst}]}}}}\nsnapshots: {{+grants: {{select: [{auditor}]}}}}"
    assert build(own) == [auditor]


@pytest.mark.extended
def test_every_table_is_granted(project):
    analyst = new_role(project, "analyst")
    write_shop(project)
    project.write("dbt_project.yml", f"{PROJECT}models: {{+grants: {{select: [{analyst}]}}}}\n")
    project.write(
        "insitu.yml", project.read("insitu.yml").replace("reasons: 2", "config: {grants: {+insert: []}}")
    )
    project.insitu("generate")
    build_shop(project)
    project.insitu("forget", f"customer_id={PERSON}", "--yes", "--vars", AS_OF)
    granted = readable(project, analyst)
    assert {"lapse__history", "lapse__training", "insitu_locations", "insitu_audit_log"} <= set(granted)
    assert {name for name in granted if not granted[name]} == {"visits", "cutoffs", "orders", "paid"}
