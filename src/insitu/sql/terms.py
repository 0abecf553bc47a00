"""The SQL for a bag of words, as operations on each row's own list."""

import hashlib
import json
import zlib
from collections.abc import Callable, Sequence
from functools import cache, reduce

from insitu.errors import UnsupportedError
from insitu.ir.terms import Terms, TermSum, Words
from insitu.ir.text_operations import pattern_for_any_of
from insitu.sql.dialects import Dialect
from insitu.sql.levels import element
from insitu.sql.operations import constant
from insitu.sql.steps import Sql, Steps, combine

# The dialect's operations on lists call an item this.
_ITEM = "insitu_item"
_TERMS_PER_BUCKET = 3
# A mask is added up as a double, which holds 53 bits.
_MASK_BITS = 50


def words(node: Words, text: Sql, steps: Steps, dialect: Dialect) -> Sql:
    """`text` must be a column."""
    if not dialect("list_matches", "", ""):
        raise UnsupportedError(
            f"insitu has no SQL for a text vectorizer on {dialect.name}. "
            "Score this model with `runtime: python`, or on DuckDB, Postgres, Spark or ClickHouse."
        )
    letter = dialect("word_character") or _word_characters()
    found = dialect(
        "list_matches", f"COALESCE({text}, '')", dialect.text(f"{letter}{{{node.least_letters},}}")
    )
    if node.stop_words:
        found = dialect("list_where", found, f"{position_in(node.stop_words, dialect)} = 0")
    if node.longest == 1:
        return combine(found, text, has_text=True)
    single = steps.store(combine(found, text, has_text=True), "words_", "words")
    sizes = range(node.shortest, node.longest + 1)
    lists = [single.text if size == 1 else dialect("list_ngrams", single.text, str(size)) for size in sizes]
    return combine(
        reduce(lambda left, right: dialect("list_concat", left, right), lists), single, has_text=True
    )


def terms(node: Terms, words: Sql, steps: Steps, dialect: Dialect) -> Sql:
    """`words` must be a column."""
    positions = dialect("list_map", words.text, position_in(node.vocabulary, dialect))
    known = combine(dialect("list_where", positions, f"{_ITEM} > 0"), words, has_text=True)
    column = steps.store(known, "terms_", "words")
    return combine(dialect("list_counts", column.text, _count_unit(node)), column, has_text=True)


def one_term(node: TermSum, terms: Sql, steps: Steps, dialect: Dialect) -> Sql:
    """Returns a single term's value. Few rows have it, and a bit of a mask spares the others a search."""
    (place,) = node.positions
    bit = place % _MASK_BITS
    position = f"({_ITEM} % {_count_unit(node.terms)} - {place - bit + 1})"
    flags = f"CASE WHEN {position} BETWEEN 0 AND {_MASK_BITS - 1} THEN POWER(2e0, {position}) ELSE 0e0 END"
    flagged = combine(dialect("to_integer", f"({dialect('list_sum', terms.text, flags)})"), terms, depth=4)
    mask, value = steps.store(flagged, "has_terms_", "words"), term_sum(node, terms, dialect)
    return combine(f"CASE WHEN {mask} % {2 << bit} < {1 << bit} THEN 0e0 ELSE {value} END", mask, value)


def term_sum(node: TermSum, terms: Sql, dialect: Dialect) -> Sql:
    """`terms` must be a column."""
    position = f"({_ITEM} % {_count_unit(node.terms)})"
    count = dialect("to_double", dialect("divide_integers", _ITEM, _count_unit(node.terms)))
    frequency = {"count": count, "binary": "1e0", "log": f"(({dialect('ln', count)}) + 1e0)"}[node.frequency]
    if len(node.positions) == 1:
        only = constant(node.weights[0], dialect)
        weight = f"CASE WHEN {position} = {node.positions[0] + 1} THEN {only} ELSE 0e0 END"
    else:
        weight = element(node.table.tolist(), Sql(position), dialect).text
    product = f"{frequency} * {weight}"
    total = dialect("list_sum", terms.text, f"POWER({product}, 2)" if node.is_squared else product)
    return combine(f"({total})", terms, depth=4)


def _count_unit(node: Terms) -> str:
    """A row's terms are integers, each the term's count times this, plus its position from 1."""
    return str(10 ** max(4, len(str(len(node.vocabulary)))))


def position_in(vocabulary: Sequence[str], dialect: Dialect) -> str:
    """Returns the SQL for an item's position in a vocabulary, from 1, or 0.

    Each engine finds it by hashing.
    """
    numbered = {term: position for position, term in enumerate(vocabulary, 1)}
    count = len(numbered) // _TERMS_PER_BUCKET + 1

    def buckets(hash_of: Callable[[bytes], int]) -> str:
        entries: list[list[str]] = [[] for _ in range(count)]
        for term, position in numbered.items():
            entries[hash_of(term.encode()) % count].append(f"{term}:{position}")
        return dialect.text(";".join(map(",".join, entries)))

    return dialect(
        "term_position",
        ",".join(map(dialect.text, vocabulary)),
        str(len(vocabulary)),
        dialect.text(json.dumps(numbered, ensure_ascii=False, separators=(",", ":"))),
        buckets(zlib.crc32),
        str(count),
        buckets(lambda term: int(hashlib.md5(term, usedforsecurity=False).hexdigest()[:8], 16)),
    )


@cache
def _word_characters() -> str:
    """Lists what Python's `\\w` matches, for an engine whose own classes follow a locale."""
    return pattern_for_any_of("_" + "".join(filter(str.isalnum, map(chr, range(0x40000)))))
