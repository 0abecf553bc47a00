"""fakesnow, which answers Snowflake's protocol from DuckDB. It proves the plumbing, not the arithmetic.

fakesnow has no procedures. The body of one that dbt sends runs here instead, in a new environment that holds
only its PACKAGES, with the real Snowpark client connected to fakesnow.
"""

import os
import re
import socket
from pathlib import Path
from unittest.mock import patch

from tests.harness.bare_python import BarePython
from tests.harness.engine import Engine, free_port, require, unavailable, wait_until

_PROCEDURE = re.compile(
    r"AS PROCEDURE \(\).*RUNTIME_VERSION = '(?P<python>.+?)'\s+PACKAGES = \('(?P<packages>.+?)'\)"
    r"\s+HANDLER = 'main'\s+EXECUTE AS CALLER\s+AS\s+\$\$(?P<body>.*?)\$\$\s+CALL",
    re.DOTALL,
)
_UDFS = str(Path(__file__).with_name("snowflake_udfs.py"))
_CALL = """
import runpy
from snowflake.snowpark import Session
session = Session.builder.configs({login!r}).create()
runpy.run_path({udfs!r})["serve_stage_and_packages"](session)
main(session)
"""


class Snowflake(Engine):
    name = "snowflake"

    def start(self):
        # fakesnow pins its own sqlglot, so it lives in another environment.
        if not (program := os.environ.get("INSITU_FAKESNOW")):
            unavailable("set INSITU_FAKESNOW to the fakesnow program")
        os.environ["SNOWFLAKE_DISABLE_PLATFORM_DETECTION"] = "true"
        connector, port = require("snowflake.connector"), free_port()
        command = [Path(program).with_name("python"), "-I", Path(__file__).with_name("fakesnow_server.py")]
        server = self.start_server([*command, "--server", "--host=127.0.0.1", f"--port={port}"])
        wait_until(server, lambda: socket.create_connection(("127.0.0.1", port)).close(), OSError)
        self.login = {"host": "127.0.0.1", "port": port, "protocol": "http", "database": "INSITU"}
        self.login |= {"account": "test", "user": "test", "password": "test"}
        self.login |= {"platform_detection_timeout_seconds": 0.0}
        self.connection = self.cleanup.enter_context(connector.connect(**self.login, schema="PUBLIC"))
        self.python, self.procedures = BarePython(self.folder), []
        cursor = connector.cursor.SnowflakeCursor
        self.cleanup.enter_context(patch.object(cursor, "execute", self._calling_procedures(cursor.execute)))

    def _calling_procedures(self, execute):
        def calling(cursor, command, *arguments, **named):
            if procedure := _PROCEDURE.search(command):
                self.procedures.append(procedure)
                script = procedure["body"] + _CALL.format(
                    login={**self.login, "schema": "PUBLIC"}, udfs=_UDFS
                )
                self.python.run(script, procedure["packages"].split("', '"), procedure["python"])
                command = "SELECT 'OK'"
            return execute(cursor, command, *arguments, **named)

        return calling

    def execute(self, sql):
        self.connection.cursor().execute(sql)

    def query(self, sql):
        rows = self.connection.cursor().execute(sql).fetch_arrow_all(force_return_table=True)
        # Undo the folding of plain names, so that tests read the same on every engine.
        return rows.rename_columns([name.lower() if name.isupper() else name for name in rows.column_names])

    def create(self, name, table):
        self.create_by_inserts(name, table, {"float": "DOUBLE", "double": "DOUBLE"})

    def output(self, schema):
        return {"type": "snowflake", **self.login, "schema": schema}
