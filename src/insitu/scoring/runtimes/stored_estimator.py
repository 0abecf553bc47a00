"""An estimator as a skops file, which holds numbers and the names of classes, and no code.

A class or function of the project is looked up in the project's own files as they are now. Its digest shows
that it is still the code that the estimator was fitted with.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from joblib.hashing import NumpyHasher

from insitu.errors import InsituError, ModelFileError, UnsupportedError
from insitu.model.project_code import ESTIMATOR_MODULE, Definitions, ProjectCode, digest_of
from insitu.readers.extras import require

# Parts of scikit-learn's estimators, and training's wrapper, that skops leaves to the user to trust.
_TRUSTED = (
    "insitu.training.numbered_classes.NumberedClasses",
    "numpy.dtype",
    "sklearn.calibration._",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.gaussian_process.kernels.",
    "sklearn.metrics._dist_metrics.",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
)


class _Hasher(NumpyHasher):
    """Hashes as `joblib.hash` does, and takes the project's classes and functions by their digests."""

    def __init__(self) -> None:
        super().__init__(hash_name="sha1")
        self.definitions: Definitions = {}

    def save(self, value: Any) -> None:
        if digest := digest_of(value):
            self.definitions[f"{value.__module__}.{value.__qualname__}"] = digest
        super().save(digest or value)


def fingerprint(estimator: Any) -> tuple[str, Definitions]:
    """Returns a hash of what the estimator learned and of its code, and the project's definitions in it."""
    hasher = _Hasher()
    with _storing():
        return hasher.hash(estimator), hasher.definitions


def dump(estimator: Any) -> bytes:
    with _storing():
        return bytes(require("skops.io").dumps(estimator))


@contextmanager
def _storing() -> Iterator[None]:
    try:
        yield
    except InsituError:
        raise
    except Exception as error:
        raise UnsupportedError(
            f"The estimator cannot be stored ({str(error)[:300]}). Its classes and functions are stored by "
            "name, so define each at the top level of a file in the project: no lambda, and none inside a "
            "function or a notebook."
        ) from None


def load(version: str, dumped: bytes, recorded: Definitions, code: ProjectCode, listed: Sequence[str]) -> Any:
    """Loads a stored estimator, which may hold the `listed` types and those that the project's code defines.

    The settings alone say which file runs. The artifact can only name what that file has defined.
    """
    skops = require("skops.io")
    types = skops.get_untrusted_types(data=dumped)
    source = Path(code.path).read_text("utf-8-sig") if recorded and code.root and code.file else ""
    with code.running(source) as (_, definitions), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        trusted = {*listed, *definitions()}
        unknown = [name for name in types if name not in trusted and not name.startswith(_TRUSTED)]
        gone = [name for name in unknown if name in recorded and name.startswith(f"{ESTIMATOR_MODULE}.")]
        _refuse_changes(version, gone, "which the estimator's file no longer has")
        if unknown:
            raise ModelFileError(
                f"Version {version} holds types that skops does not trust: {', '.join(unknown)}. Loading "
                "them runs their code. If you trust it, list them under the model's `trusted_types`."
            )
        estimator = skops.loads(dumped, trusted=types)
        current = definitions()
    edited = [name for name, digest in recorded.items() if current.get(name, digest) != digest]
    _refuse_changes(version, edited, "whose code has changed since, itself or in something that it uses")
    return estimator


def _refuse_changes(version: str, names: Sequence[str], change: str) -> None:
    if names:
        shown = ", ".join(name.removeprefix(f"{ESTIMATOR_MODULE}.") for name in names)
        raise ModelFileError(
            f"Version {version} was fitted with {shown}, {change}. Restore that code and give the new code "
            "another name, or train again and promote the new version."
        )
