"""The function that an engine calls for each batch of rows."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from insitu.ir.operations import Floats
from insitu.native.coding import CodedEnsemble, coded
from insitu.native.division import Division
from insitu.native.loops import Loop, library_for

# A loop gets this many codes at a time, so that they stay in the processor's cache from tree to tree.
_CODES_AT_A_TIME = 2_000_000


@dataclass(frozen=True)
class EnsembleSums:
    """Gives the sums of some ensembles. The loops are built on first use, in the process that runs them."""

    ensembles: tuple[CodedEnsemble, ...]

    @staticmethod
    def of(division: Division) -> "EnsembleSums":
        sources = [output.node for output in division.before.outputs]
        return EnsembleSums(tuple(coded(ensemble, sources) for ensemble in division.ensembles))

    @cached_property
    def _loops(self) -> list[Loop]:
        return [library_for(ensemble).loop(ensemble) for ensemble in self.ensembles]

    def __call__(self, rows: pa.Table, threads: int = 1) -> list[pa.Array]:
        """`rows` has at least one row, and the outputs of `Division.before` as its columns."""
        values, loops = [np.asarray(column.to_numpy(), np.float64) for column in rows.columns], self._loops
        widest = max(ensemble.width for ensemble in self.ensembles)
        size = max(1, min(_CODES_AT_A_TIME // widest, -(-rows.num_rows // threads)))

        def sums(start: int) -> Floats:
            some = [column[start : start + size] for column in values]
            return np.hstack(
                [loop(each.codes(some)) for each, loop in zip(self.ensembles, loops, strict=True)]
            )

        with ThreadPoolExecutor(threads) as pool:
            totals = np.vstack(list(pool.map(sums, range(0, rows.num_rows, size))))
        return [pa.array(column) for column in totals.T]
