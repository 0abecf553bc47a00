"""Text and hashes, against the standard library."""

import hashlib
from collections.abc import Iterator
from string import ascii_uppercase

from insitu.doctor.functions.case import Case, Load, for_each_row, select_list
from insitu.doctor.functions.samples import ODD_TEXTS
from insitu.ir import Node, TextOp
from insitu.ir.text_operations import TEXT_OPERATIONS
from insitu.sql.clauses import hashed
from insitu.sql.dialects import Dialect
from insitu.sql.terms import position_in
from insitu.sql.texts import operation

# The numbers, and then the constant texts, that each operation is tried with.
_OPERATIONS: dict[str, tuple[list[int], list[str]]] = {
    **{name: ([], []) for name in ("lower", "upper", "length")},
    **{name: ([], [" -"]) for name in ("trim", "trim_start", "trim_end")},
    "substring": ([2, 3], []),
    "piece": ([2], ["."]),
    "replace": ([], [".", "é"]),
    "replace_pattern": ([], ["[0-9]+", "#"]),
    "extract": ([], ["[a-z]([0-9]+)"]),
    "contains": ([], ["."]),
    "matches": ([], ["[0-9][.]"]),
}


def text(dialect: Dialect, load: Load) -> Iterator[Case]:
    yield Case("quoted text", f"SELECT {select_list(*map(dialect.text, ODD_TEXTS))}", ODD_TEXTS)
    names = [dialect.identifier(name) for name in ("plain", "Mixed Case", "select")]
    named = ", ".join(f"{place} AS {name}" for place, name in enumerate(names))
    yield Case("quoted names", f"SELECT {', '.join(names)} FROM (SELECT {named}) AS named", range(3))

    rows = load({"a": [*ODD_TEXTS, None]})
    digests = [hashlib.md5(text.encode(), usedforsecurity=False).hexdigest() for text in ODD_TEXTS]
    yield for_each_row("md5", rows, dialect("md5", "a"), [*digests, None])
    hashes = [int(digest[:8], 16) for digest in digests]
    yield for_each_row("hash_text", rows, dialect("hash_text", "a"), [*hashes, None])
    joined = [f"{text}{place}" for place, text in enumerate(ODD_TEXTS)]
    yield for_each_row("concat", rows, dialect("concat", "a", dialect("to_text", "id")), [*joined, None])
    search = f"CASE {dialect('searched_text', 'a')} WHEN 'a;b' THEN 1 ELSE 0 END"
    yield for_each_row("searched_text", rows, search, [int(text == "a;b") for text in [*ODD_TEXTS, None]])

    pieces = dialect("each_piece", dialect.text("b,1;a;c d"), dialect.text(";"))
    yield Case("each_piece", f"SELECT item FROM ({pieces}) AS pieces ORDER BY item", ["a", "b,1", "c d"])
    yield Case("current_user", f"SELECT {dialect('to_text', dialect('current_user'))} <> '' AS found", [True])

    # Only the last two rows are equal. NULL must differ from 0 and from '', and in which column it stands.
    pairs = [(None, None), (0.0, None), (None, ""), (0.0, ""), (1.0, "2"), (2.0, "1"), (2.0, "1")]
    rows = load({"a": [a for a, _ in pairs], "b": [b for _, b in pairs]})
    hashes_counted = "SELECT " + select_list(f"COUNT(DISTINCT {hashed('ab', dialect)})")
    yield Case("hash_row", f"{hashes_counted} FROM {rows}", [6])
    different = f"WITH pairs AS (SELECT a, b FROM {rows}), once AS ({dialect('distinct_rows', 'pairs')})"
    yield Case("distinct_rows", f"{different} SELECT COUNT(*) AS found FROM once", [6])

    # A hash that is made for hash tables may give such codes few values, and a change would go unnoticed.
    codes = [f"segment{first} region{second}" for first in ascii_uppercase for second in ascii_uppercase]
    rows = load({"a": [0.0] * len(codes), "b": codes})
    yield Case("hashable_text", f"{hashes_counted} FROM {rows}", [len(codes)])


def text_operations(dialect: Dialect, load: Load) -> Iterator[Case]:
    texts = ["a1.b22.c", " -Éa7 Жш- ", "日本🙂x9"]
    rows = load({"a": [*texts, None]})
    for name, (numbers, settings) in _OPERATIONS.items():
        expected = [TEXT_OPERATIONS[name].apply(text, *numbers, *settings) for text in texts]
        # Only the number of the node's arguments matters here, as their SQL is given apart.
        node = TextOp((Node(()),) * (1 + len(numbers)), name, tuple(settings))
        found = operation(node, ["a", *map(str, numbers)], dialect)
        yield for_each_row(f"text_{name}", rows, found, [*expected, None])
    padded, bare = (dialect("exact_text", text) for text in (dialect("concat", "a", "' '"), "a"))
    yield for_each_row("exact_text", rows, f"{padded} = {bare}", [False, False, False, None])


def terms(dialect: Dialect, load: Load) -> Iterator[Case]:
    """Counts a vocabulary's words and pairs of words, as a text vectorizer does, where the engine can."""
    if not dialect.templates["list_matches"]:
        return
    rows, item = load({"a": ["ab cd, ab x", ""]}), "insitu_item"
    word = dialect.text((dialect("word_character") or "[a-z]") + "+")
    position = position_in(["ab", "cd ab"], dialect)
    longer = dialect("list_where", "words", f"{dialect('text_length', item)} > 1")
    steps = {
        "words": dialect("list_matches", "a", word),
        "terms": dialect("list_concat", longer, dialect("list_ngrams", "words", "2")),
        "places": dialect("list_map", "terms", position),
        "counts": dialect("list_counts", "places", "100"),
    }
    for name, expression in steps.items():
        rows = f"(SELECT id, {expression} AS {name} FROM {rows}) AS with_{name}"
    # The first term is there twice and the second once, and three are unknown.
    squares = dialect("list_sum", "counts", dialect("to_double", f"{item} * {item}"))
    yield for_each_row("lists of terms", rows, squares, [201.0**2 + 102**2 + 300**2, 0.0])
