"""The compiled loops. Each builds its library's own model from an ensemble's arrays."""

from collections.abc import Callable
from importlib.util import find_spec
from types import ModuleType

from insitu.errors import InsituError
from insitu.ir.operations import Floats
from insitu.native.coding import CodedEnsemble, Codes
from insitu.native.loops import catboost, sklearn, xgboost

Loop = Callable[[Codes], Floats]
"""Gives a row of sums for each row of codes, on one thread."""

# The fastest first. The last takes any ensemble.
_LIBRARIES = (xgboost, catboost, sklearn)


def library_for(ensemble: CodedEnsemble) -> ModuleType:
    """Returns the module of the best loop that is installed. Its function `loop` builds one."""
    for library in _LIBRARIES:
        if library.takes(ensemble) and find_spec(library.__name__.rpartition(".")[2]):
            return library
    raise InsituError("The native runtime needs scikit-learn for this model. Run: pip install scikit-learn")
