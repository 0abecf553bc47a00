"""The hand-written macros. A project gets only those that it calls, so that it has less to review and parse.

In a file of `macros/`, a blank line separates one macro, with its comment, from the next.
"""

import re
from collections.abc import Iterable
from importlib import resources

_DEFINITION = re.compile(r"\{% (?:macro|materialization) (\w+)")
# A macro is called, and a materialization is named in a node's config.
_USE = re.compile(r"\binsitu_\w+(?=\()|(?<='materialized': ')insitu_\w+")


def called_macros(callers: Iterable[str]) -> dict[str, str]:
    """Returns each macro file's text by name, cut down to what these texts use, directly or not."""
    shipped = resources.files("insitu.integrations.dbt").joinpath("macros").iterdir()
    files = {file.name: file.read_text("utf-8").rstrip().split("\n\n") for file in shipped}
    unused = {_name(part): part for parts in files.values() for part in parts if _name(part)}
    unread = list(callers)
    while unread:
        unread += [unused.pop(name) for name in set(_USE.findall(unread.pop())) if name in unused]
    kept = {file: [part for part in parts if _name(part) not in unused] for file, parts in files.items()}
    return {file: "\n\n".join(parts) + "\n" for file, parts in kept.items() if any(map(_name, parts))}


def _name(part: str) -> str | None:
    """Returns the name of the macro that a part defines, or None for a file's opening comment."""
    found = _DEFINITION.search(part)
    return found[1] if found else None
