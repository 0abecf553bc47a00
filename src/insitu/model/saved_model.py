"""The JSON file of a saved model. docs/python.md describes the format."""

import hashlib
import json
import math
import re
from typing import Any

from insitu.errors import ModelFileError
from insitu.ir.serialize import oldest_format

KIND = "insitu-model"
FORMATS = (1, 2, 3)


def version_of(content: dict[str, Any]) -> str:
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(canonical.encode()).hexdigest()[:12]


def write_document(version: str, content: dict[str, Any], probes: dict[str, Any]) -> str:
    """The first lines say what the file is; each large part then takes one line."""
    document = {
        "kind": KIND,
        "format": oldest_format(content["graph"]),
        "version": version,
        **content,
        "probes": probes,
    }
    lines = (
        f' "{key}": {json.dumps(value, separators=(",", ":"), allow_nan=False)}'
        for key, value in document.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read_document(text: str | bytes, source: str) -> tuple[str, dict[str, Any], Any]:
    """The version, content and probes of a saved model."""
    try:
        document = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except (ValueError, RecursionError) as error:
        raise ModelFileError(
            f"{source} is not a saved insitu model, or was cut short ({error}). "
            "Write it with insitu.compile(...).save(...)."
        ) from None
    if not isinstance(document, dict) or document.pop("kind", None) != KIND:
        raise ModelFileError(
            f"{source} is not a saved insitu model. Open it with insitu.compile(path) instead."
        )
    if (found := document.pop("format", None)) not in FORMATS:
        raise ModelFileError(
            f"{source} is in format {found!r}, and this insitu reads up to format {FORMATS[-1]}. "
            "Upgrade insitu."
        )
    version, probes = document.pop("version", None), document.pop("probes", None)
    if version != version_of(document):
        raise ModelFileError(
            f"{source} does not match its version {version!r}, so it was edited or damaged. "
            "Restore it, or compile and save the model again."
        )
    return version, document, probes


def _finite(text: str) -> float:
    if not math.isfinite(value := float(text)):
        raise ValueError(f"{text[:20]} is not a JSON number")
    return value


def is_saved_model(content: bytes) -> bool:
    """The mark comes first, unless a formatter has sorted the keys."""
    return re.search(rf'"kind"\s*:\s*"{KIND}"'.encode(), content) is not None
