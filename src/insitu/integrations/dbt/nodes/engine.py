"""The macro `insitu_engine()`: all that the hand-written macros need to know of an engine, as data."""

from collections.abc import Sequence
from typing import Any

from insitu.integrations.dbt.nodes.jinja import BlockFile, literal, macro, printed, returning
from insitu.registry import records
from insitu.registry.artifacts import PLAN, last_write_sql
from insitu.registry.roles import roles_sql
from insitu.scoring.history import UNLESS_OPEN, conversions, migrations, stored_types
from insitu.sql import plan
from insitu.sql.deletion import deleting_statements, restoring_statement
from insitu.sql.dialects import DIALECTS, Dialect
from insitu.sql.dialects.record import PLAIN_NAME_PATTERN
from insitu.sql.reading import TYPE_PATTERNS, named_readers

REQUIRE_ENGINE = printed("insitu_require_engine()")

# The templates that macros use. Each has its arguments as {0}, {1}..., and no other brace.
_TEMPLATES = (
    *("add_column", "create_table_as", "drop_table", "take_turns", "before_scoring", "after_scoring"),
    *("from_fence", "step_start", "unless_failed", "null_as", "describe"),
    *("to_date", "to_double", "to_text", "to_timestamp", "present", "utc_timestamp"),
)
_MESSAGES = {
    "parity": (
        "insitu: on this target, {0} (version {1}) differs from its recorded answers on {2} probe rows.\n"
        "{3}\nDo not trust its scores here. If `insitu generate --check` fails, the SQL was edited: generate "
        "it again. Otherwise this engine computes or compares differently than insitu expects: look for a "
        "session setting or collation that is not the default, and report these rows with the engine."
    ),
    "newer": "a newer insitu wrote to {0}. Upgrade insitu and run `insitu generate`.",
    "damaged": (
        "the stored SQL of {0} {1} does not match its hash, so it was not run: {2} was edited or damaged. "
        "`insitu recompile {0}` compiles it again, and `insitu rollback {0}` goes back one champion."
    ),
    "stale": (
        "the stored SQL of {0} {1} in the target '{2}' is missing, or is from an earlier revision of the "
        "compiler. Run `insitu recompile {0}`, which keeps the version, then build again."
    ),
    "unknown": "{0} has no version '{1}' in the target '{2}'. `insitu versions {0}` lists them.",
    "untrained": (
        "{0} has no version in the target '{2}' yet. Run `insitu train {0}` or `insitu register {0} FILE`."
    ),
    "in_python": (
        "version {1} of {0} runs in Python. Set `runtime: python` and run `insitu generate`, or promote a "
        "version that runs as SQL. If it had `runtime: native` until now, run `insitu recompile {0}`."
    ),
}


def engine_macro(dialect: Dialect) -> BlockFile:
    about = "How this target's engine spells what insitu's macros need."
    return macro("insitu_engine()", about, returning(literal(_engine(dialect), "    ")))


def require_engine_macro(engines: Sequence[Dialect]) -> BlockFile:
    """Fails only when a node runs, so that the rest of a project still builds on any other target."""
    names = ", ".join(engine.name for engine in engines)
    remedies = {
        adapter: f"Write `engines: [{names}, {dialect.name}]` in insitu.yml, and run `insitu generate`."
        for dialect in DIALECTS.values()
        for adapter in dialect.adapters
        if dialect not in engines
    }
    adapters = [adapter for engine in engines for adapter in engine.adapters]
    unknown = f"insitu supports {', '.join(DIALECTS)}."
    remedy = f"{literal(remedies)}.get(target.type, {literal(unknown)})"
    failure = f"insitu_fail('no SQL was generated for ' ~ target.type ~ '. ' ~ {remedy})"
    body = returning(f"{failure} if execute and target.type not in {literal(adapters)} else ''")
    return macro("insitu_require_engine()", "Stops a node on a target that is not among `engines`.", body)


def _engine(dialect: Dialect) -> dict[str, Any]:
    return {
        "traits": sorted(dialect.traits),
        "folded": PLAIN_NAME_PATTERN if dialect.folds_to_upper_case else None,
        "quoting": {
            "name": {"mark": dialect.name_quote, "escapes": dialect.name_escapes},
            "text": {"mark": "'", "escapes": dialect.text_escapes},
        },
        "type_patterns": TYPE_PATTERNS,
        "stored_types": stored_types(dialect),
        "conversions": conversions(dialect),
        "deletion": deleting_statements(dialect),
        "migrations": migrations(dialect),
        "columns_per_alter": 1000 if "adds_columns_together" in dialect.traits else 1,
        "readers": named_readers(dialect),
        "sql": {name: dialect.templates[name] for name in _TEMPLATES} | _queries(dialect),
        "messages": _MESSAGES,
        "registry_format": records.FORMAT,
        "plan_format": plan.FORMAT,
        "revision": plan.REVISION,
    }


def _queries(dialect: Dialect) -> dict[str, str]:
    chunk, last_plan = "chunk_number, content, digest", last_write_sql("{0}", "{1}", dialect.text(PLAN))
    texts = f"{dialect('to_text', '{1}')} AS difference, {dialect('to_text', '{2}')} AS inputs"
    return {
        "roles": " ".join(roles_sql("{0}", "{1}").split()),
        "plan_chunks": f"SELECT DISTINCT {chunk} FROM {{0}} WHERE {last_plan} ORDER BY 1",
        "parity_difference": f"SELECT {{0}} AS probe, {texts}",
        "unless_open": UNLESS_OPEN,
        "restore": restoring_statement(dialect),
        "no_rows": "SELECT * FROM (SELECT 0 AS failure) AS nothing WHERE 1 = 0",
    }
