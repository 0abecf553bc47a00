"""Runs a dbt command in this process, and divides its CPU time among the nodes."""

from dbt.cli.main import dbtRunner


def cpu_by_node(project, clock, *arguments):
    """Returns the seconds by `clock` of each node, and under `dbt` those outside any node."""
    spent, started = {}, {}

    def record(event):
        if event.info.name == "NodeStart":
            started[event.data.node_info.node_name] = clock()
        elif event.info.name == "NodeFinished":
            name = event.data.node_info.node_name
            spent[name] = clock() - started[name]

    start = clock()
    command = [*arguments, *project.options.arguments(), "--threads=1", "--log-level=none"]
    outcome = dbtRunner(callbacks=[record]).invoke(command)
    failed = [each.message for each in outcome.result or () if each.status == "error"]
    assert outcome.success, outcome.exception or failed
    return spent | {"dbt": clock() - start - sum(spent.values())}


def largest(spent, least=0.02):
    """Lists the nodes that take at least a share of the whole, from the slowest."""
    shown = [name for name in spent if spent[name] >= least * sum(spent.values())]
    return ", ".join(f"{name} {spent[name]:.2f}" for name in sorted(shown, key=spent.get, reverse=True))
