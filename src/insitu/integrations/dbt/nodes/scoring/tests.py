"""The dbt tests of a model's answers and inputs."""

from insitu.integrations.dbt.nodes.jinja import assigned, call, one_line, printed
from insitu.integrations.dbt.nodes.model_nodes import ACTIVE_GUARDS, GUARDS, ModelNodes, rows
from insitu.integrations.dbt.nodes.scoring.predictions import explained
from insitu.scoring.gates import bad_keys_sql
from insitu.scoring.volume import latest_volume_sql
from insitu.sql.plan import Rule

GUARD_TESTS: dict[str, list[Rule]] = {
    "accepted_values": ["unseen"],
    "not_null": ["type", "null", "usual_null"],
    "in_range": ["range", "usual_range"],
}
_WARNING = {"severity": "warn"}


def test_nodes(nodes: ModelNodes) -> dict[str, str]:
    """Those that come after the rejected rows run before the predictions are replaced."""
    parity = printed(call("insitu_parity", call(f"{nodes.name}__bundle")))
    key = list(map(nodes.dialect.identifier, nodes.config.key))
    tests = {
        "parity": nodes.test({"store_failures": True}, parity, after=["rejected"]),
        "unique_key": nodes.test({}, bad_keys_sql(key, nodes.table("predictions"))),
        "no_rejected_rows": nodes.test(_WARNING, f"SELECT * FROM {nodes.table('rejected')}"),
    }
    if nodes.config.guards.volume != "ignore":
        shrunk = f"SELECT * FROM ({latest_volume_sql(nodes.table('volume'))}) AS latest WHERE shrunk"
        tests["steady_volume"] = nodes.test(_WARNING, shrunk)
    return tests | {test: _guard_test(nodes, rules) for test, rules in GUARD_TESTS.items()}


def _guard_test(nodes: ModelNodes, rules: list[Rule]) -> str:
    """Selects the input rows that fail a guard with one of these rules, each with the first such column."""
    key = nodes.config.key
    return nodes.test(
        {**_WARNING, "store_failures": True},
        nodes.opening(),
        assigned(guards=f"{ACTIVE_GUARDS} | selectattr('rule', 'in', {one_line(rules)}) | list")
        + printed("insitu_tune()"),
        f"SELECT\n  {nodes.named(key, 'insitu_guarded')},\n  {explained(nodes, GUARDS, 'insitu_guard')}",
        f"FROM ({rows(key)}) AS insitu_guarded\nWHERE insitu_guard > 0",
        after=["rejected"],
    )
