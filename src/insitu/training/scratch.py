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
        self.stored: list[str] = []

    def store(self, select: str) -> str:
        """Returns the name of a new table that holds the query's rows."""
        self.stored.append(
            relation := self._pattern.replace(SCRATCH, f"insitu_stage_{uuid.uuid4().hex[:16]}")
        )
        self._connection.execute(self._connection.dialect("create_table_as", relation, select))
        return relation

    @contextmanager
    def scope(self) -> Iterator["ScratchTables"]:
        """Drops the tables that were stored inside the block, however it ends."""
        before = len(self.stored)
        try:
            yield self
        except BaseException:
            with suppress(WarehouseError):  # A lost connection must not hide the first error.
                self._drop_all_but(before)
            raise
        self._drop_all_but(before)

    def _drop_all_but(self, kept: int) -> None:
        while len(self.stored) > kept:
            self._connection.execute(self._connection.dialect("drop_table", self.stored.pop()))
