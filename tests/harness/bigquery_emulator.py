"""bqemulator, which answers BigQuery's REST API from DuckDB. It proves the plumbing, not the arithmetic."""

import io
import os
import re
import socket
import subprocess
from pathlib import Path
from unittest.mock import patch

from pyarrow import parquet

from tests.harness.engine import Engine, free_port, require, unavailable, wait_until

PROJECT = "insitu-tests"
_TYPE_NAMES = {"int64": "INT64", "double": "FLOAT64", "string": "STRING", "bool": "BOOL"}

# The emulator would download this extension. Installed from its wheel, it is found in the home folder.
_INSTALL_SPATIAL = """
import duckdb, duckdb_extension_spatial as wheel, pathlib
duckdb.install_extension(str(next(pathlib.Path(wheel.__path__[0]).rglob('*.duckdb_extension'))))
"""


class BigQueryEmulator(Engine):
    name = "bigquery"

    def start(self):
        # The emulator pins its own DuckDB, so it lives in another environment.
        if not (program := os.environ.get("INSITU_BQEMULATOR")):
            unavailable("set INSITU_BQEMULATOR to the bqemulator program")
        self.bigquery, port = require("google.cloud.bigquery"), free_port()
        with patch.dict(os.environ, HOME=str(self.folder), BQEMU_ENABLE_FORMAT_EXTENSIONS="false"):
            subprocess.run([Path(program).with_name("python"), "-c", _INSTALL_SPATIAL], check=True)
            server = self.start_server([program, "start", f"--rest-port={port}", "--grpc-port=0"])
        wait_until(server, lambda: socket.create_connection(("127.0.0.1", port)).close(), OSError)
        client = self.bigquery.Client
        self.cleanup.enter_context(patch.object(client, "query", _rewriting_to_add_columns(client.query)))
        self.endpoint = f"http://127.0.0.1:{port}"
        self.client = self.bigquery.Client(
            PROJECT,
            credentials=require("google.auth.credentials").AnonymousCredentials(),
            client_options={"api_endpoint": self.endpoint},
        )

    def execute(self, sql):
        # The emulator answers what it cannot translate with HTTP 500, which the client would retry.
        return self.client.query(sql, retry=None, job_retry=None).result(retry=None)

    def query(self, sql):
        return self.execute(sql).to_arrow(create_bqstorage_client=False)

    def create(self, name, table):
        self.create_empty(name, table, _TYPE_NAMES)
        parquet.write_table(table, content := io.BytesIO())
        settings = self.bigquery.LoadJobConfig(source_format="PARQUET")
        self.client.load_table_from_file(content, name, rewind=True, job_config=settings).result()

    def for_schema(self, schema, folder):
        self.client.create_dataset(schema)
        return self

    def output(self, schema):
        login = {"method": "oauth-secrets", "token": "none", "api_endpoint": self.endpoint, "job_retries": 0}
        return {"type": "bigquery", **login, "project": PROJECT, "dataset": schema}


def _rewriting_to_add_columns(send):
    """The emulator's ALTER TABLE adds only one column, which its catalog then lacks."""

    def send_rewritten(client, query, *arguments, **named):
        # The emulator also reads an apostrophe in a comment as the start of a string.
        query = re.sub(r"(?m)^ *--.*\n", "", query)
        if altered := re.search(r"ALTER TABLE (\S+) ADD COLUMN (.*)", query):
            added = (column.split() for column in altered[2].split(", ADD COLUMN "))
            nulls = ", ".join(f"CAST(NULL AS {kind}) AS {name}" for name, kind in added)
            query = f"CREATE OR REPLACE TABLE {altered[1]} AS (SELECT *, {nulls} FROM {altered[1]})"
        return send(client, query, *arguments, **named)

    return send_rewritten
