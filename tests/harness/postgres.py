"""A Postgres server of the tests' own."""

import io
import os
import shutil
import subprocess
from pathlib import Path

from pyarrow import csv

from insitu.warehouse.fetch import fetch_postgres
from tests.harness.engine import Engine, free_port, require, unavailable

PASSWORD = "only-for-tests"


class Postgres(Engine):
    name = "postgres"

    def start(self):
        psycopg2 = require("psycopg2")
        self.port = free_port()
        (self.folder / "password").write_text(PASSWORD)
        # Postgres refuses to run as root.
        self.user = "postgres" if os.geteuid() == 0 else None
        if self.user:
            shutil.chown(self.folder, self.user)
        self._run(
            "initdb", "-U", "insitu", "-A", "md5", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N"
        )
        options = f"-p {self.port} -c listen_addresses=127.0.0.1 -c unix_socket_directories= -c fsync=off"
        self._run("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        self.cleanup.callback(self._run, "pg_ctl", "stop", "--mode=immediate")
        self.connection = psycopg2.connect(
            host="127.0.0.1", port=self.port, user="insitu", password=PASSWORD, dbname="postgres"
        )
        self.cleanup.callback(self.connection.close)

    def _run(self, program, *arguments):
        installed = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
        path = shutil.which(program) or (installed and installed[-1])
        if not path:
            unavailable(f"Postgres is not installed: {program} is not on PATH or under /usr/lib/postgresql")
        command = [path, *arguments, "-D", self.folder / "data"]
        subprocess.run(command, user=self.user, cwd=self.folder, check=True, stdout=subprocess.DEVNULL)

    def execute(self, sql):
        with self.connection, self.connection.cursor() as cursor:
            cursor.execute(sql)

    def query(self, sql):
        with self.connection:
            return fetch_postgres(self.connection, sql)

    def load(self, name, data):
        # The table's views go with it, as when dbt replaces a table.
        self.execute(f"DROP TABLE IF EXISTS {name} CASCADE")
        return super().load(name, data)

    def create(self, name, table):
        self.create_empty(name, table, {"string": "TEXT"})
        rows = io.BytesIO()
        csv.write_csv(table, rows, csv.WriteOptions(include_header=False))
        rows.seek(0)
        with self.connection, self.connection.cursor() as cursor:
            cursor.copy_expert(f"COPY {name} FROM STDIN (FORMAT csv)", rows)
            cursor.execute(f"ANALYZE {name}")

    def output(self, schema):
        login = {"host": "127.0.0.1", "port": self.port, "user": "insitu", "password": PASSWORD}
        return {"type": "postgres", **login, "dbname": "postgres", "schema": schema}
