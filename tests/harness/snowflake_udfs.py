"""Python UDFs for fakesnow, which has none. This file runs by itself, in other environments than the tests'.

The real Snowpark client writes a function's code and its CREATE FUNCTION. The stage is the folder of the
procedure's environment, and each batch of rows goes to a new process there, which has no insitu.
"""

import importlib
import re
import subprocess
import sys
from inspect import Parameter, Signature
from pathlib import Path

import pyarrow as pa

CREATE_FUNCTION = re.compile(
    r"CREATE\s+TEMPORARY\s+FUNCTION\s+(?P<name>\S+?)\((?P<arguments>.*?)\)\s+RETURNS STRING\s+LANGUAGE PYTHON"
    r".*IMPORTS=\('@(?P<stage>.+?)/[^/]+/(?P<file>[^/']+)'\).*HANDLER='(?P<handler>.+?)'",
    re.DOTALL,
)


def serve_stage_and_packages(session):
    """In the procedure: stands in for the session's stage, and for Snowflake's list of packages."""

    def upload(input_stream, dest_filename, **_):
        Path(dest_filename).write_bytes(input_stream.getvalue())

    session.get_session_stage = lambda **_: f"@{Path.cwd()}"
    session._list_files_in_stage = lambda *_, **__: set()
    session._conn.upload_stream = upload
    session._resolve_packages = lambda packages, **_: packages


def create_function(duckdb_connection, statement):
    """In the server: makes the function that a match of CREATE_FUNCTION describes."""
    name, stage = statement["name"].rpartition(".")[2].strip('"'), Path(statement["stage"])
    kinds = [
        {"STRING": "VARCHAR"}.get(kind, kind) for kind in re.findall(r"arg\d+ (\w+)", statement["arguments"])
    ]
    command = [stage / "bin" / "python", "-I", __file__, stage / statement["file"], statement["handler"]]

    def call(*columns):
        rows = pa.table(list(columns), names=list(map(str, range(len(columns)))))
        done = subprocess.run(command, input=_packed(rows), capture_output=True)
        if done.returncode:
            raise RuntimeError(done.stderr.decode()[-3000:])
        return pa.ipc.open_stream(done.stdout).read_all()[0]

    # DuckDB counts a function's parameters.
    call.__signature__ = Signature([Parameter(f"x{n}", Parameter.POSITIONAL_ONLY) for n in range(len(kinds))])
    duckdb_connection.create_function(name, call, kinds, "VARCHAR", type="arrow", null_handling="special")


def _packed(rows):
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), rows.schema) as writer:
        writer.write_table(rows)
    return sink.getvalue().to_pybytes()


if __name__ == "__main__":
    sys.path.insert(0, sys.argv[1])
    module, _, handler = sys.argv[2].partition(".")
    frame = pa.ipc.open_stream(sys.stdin.buffer.read()).read_pandas().rename(columns=int)
    result = getattr(importlib.import_module(module), handler)(frame)
    sys.stdout.buffer.write(_packed(pa.table({"result": pa.array(result, pa.string())})))
