"""Tables that exist only while a model is trained."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from insitu.errors import WarehouseError
from insitu.registry.store import SCRATCH, Registry


class ScratchTables:
    """Stores queries beside the registry, under names like those of scoring's stages."""

    def __init__(self, registry: Registry) -> None:
        self._connection, self._pattern = registry.connection, registry.relations["scratch"]
        self._stored: list[str] = []

    def locate(self, name: str) -> str:
        """Returns the SQL name of a table beside the registry."""
        return self._pattern.replace(SCRATCH, name)

    def new_table(self) -> str:
        """Returns the name for a table that the caller creates, and that is dropped with the others."""
        self._stored.append(self.locate(f"insitu_stage_{uuid.uuid4().hex[:16]}"))
        return self._stored[-1]

    def store(self, select: str) -> str:
        """Returns the name of a new table that holds the query's rows."""
        relation = self.new_table()
        self._connection.execute(self._connection.dialect("create_table_as", relation, select))
        return relation

    @contextmanager
    def scope(self) -> Iterator["ScratchTables"]:
        """Drops the tables that were stored inside the block, however it ends."""
        before = len(self._stored)
        try:
            yield self
        except BaseException:
            with suppress(WarehouseError):  # A lost connection must not hide the first error.
                self._drop_all_but(before)
            raise
        self._drop_all_but(before)

    def _drop_all_but(self, kept: int) -> None:
        while len(self._stored) > kept:
            self._connection.execute(self._connection.dialect("drop_table", self._stored.pop()))
