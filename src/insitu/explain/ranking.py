"""SQL that picks each row's largest reasons, and puts them into words."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce

from insitu.explain.chain import Chain
from insitu.explain.citing import Reason
from insitu.explain.explanation import ExplainedTarget
from insitu.explain.settings import Reasons
from insitu.explain.shown_values import shown_sql
from insitu.ir import Column
from insitu.ir.graph import ColumnKind
from insitu.names import snake_case
from insitu.sql.reading import Family

Results = dict[str, tuple[str, Family]]
"""The SQL and the family of each output."""

_SIZES = {"any": "ABS({})", "up": "({})", "down": "-({})"}


class Ranking:
    """A pick is the number of one of the `reasons`, from 1, or 0 once none is left that counts.

    `values` has the column that holds each input, and that input.
    """

    def __init__(
        self,
        chain: Chain,
        reasons: Sequence[Reason],
        settings: Reasons,
        values: Mapping[str, tuple[str, Column]],
    ) -> None:
        self._chain, self._dialect, self._settings, self._values = chain, chain.dialect, settings, values
        self._reasons = dict(enumerate(reasons, 1))
        self._sums = {
            n: " + ".join(own.name for own in each.contributions) for n, each in self._reasons.items()
        }

    def cite(self, target: ExplainedTarget, prefix: str) -> Results:
        """Adds the steps for one target, whose names begin with `prefix`, and returns their outputs."""
        chain, dialect, results = self._chain, self._dialect, Results()
        picks = [f"{prefix}_{n + 1}" for n in range(min(self._settings.top, len(target.contributions)))]
        self._add_picks(picks)
        for rank, pick in enumerate(picks, 1):
            before = set(chain.columns)
            choices = {"": {n: dialect.text(each.name) for n, each in self._reasons.items()}}
            choices["_text"] = self._texts(pick)
            if self._settings.codes:
                choices["_code"] = {n: dialect.text(e.code) for n, e in self._reasons.items() if e.code}
            cited = {ending: dialect("to_text", _chosen(pick, own)) for ending, own in choices.items()}
            cited["_contribution"] = dialect("to_double", _chosen(pick, self._sums))
            chain.add(
                f"{pick}_cited",
                {f"{pick}_reason{ending}": sql for ending, sql in cited.items()},
                dropped=[pick, *(column for column in chain.columns if column not in before)],
                cost=len(cited) * len(self._reasons),
            )
            for ending in cited:
                family: Family = "number" if ending == "_contribution" else "text"
                results[snake_case(f"reason{target.suffix}_{rank}{ending}")] = (
                    f"{pick}_reason{ending}",
                    family,
                )
        return results

    def _add_picks(self, picks: Sequence[str]) -> None:
        chain, zero, spent = self._chain, self._dialect.number(0), list[str]()
        size = _SIZES[self._settings.direction]
        sizes = [f"COALESCE({size.format(sql)}, {zero})" for sql in self._sums.values()]
        for pick in picks if sizes else ():
            own = {f"{pick}_size_{number}": sql for number, sql in enumerate(sizes, 1)}
            chain.add(f"{pick}_sizes", own, dropped=spent)
            # The zero comes first, so that it wins where no reason counts. Of equals, the first input wins.
            cases = " ".join(f"WHEN {sql} THEN {number}" for number, sql in enumerate([zero, *own]))
            largest, spent = f"GREATEST({zero}, {', '.join(own)})", list(own)
            chain.add(
                f"{pick}_picked",
                {pick: f"CASE {largest} {cases} ELSE 0 END"},
                dropped=spent if pick == picks[-1] else (),
                cost=len(own),
            )
            sizes = [f"CASE WHEN {pick} = {n} THEN {zero} ELSE {sql} END" for n, sql in enumerate(own, 1)]

    def _texts(self, pick: str) -> dict[int, str]:
        """Returns each reason's text. Two steps first write out the values of the picked one alone."""
        dialect, texts = self._dialect, {}
        holders: dict[tuple[ColumnKind, int], dict[int, str]] = {}
        for number, reason in self._reasons.items():
            parts = []
            for part in reason.text:
                if isinstance(part, str):
                    parts.append(dialect.text(part))
                    continue
                alias, column = self._values[part.column]
                place = sum(number in held for (kind, _), held in holders.items() if kind == column.kind)
                holders.setdefault((column.kind, place), {})[number] = alias
                parts.append(f"{pick}_{column.kind}_{place}_shown")
            texts[number] = reduce(partial(dialect, "concat"), parts)
        if holders:
            fetched = {
                f"{pick}_{kind}_{place}": _chosen(pick, held) for (kind, place), held in holders.items()
            }
            kinds = (kind for kind, _ in holders)
            shown = {
                f"{n}_shown": shown_sql(n, kind, dialect) for n, kind in zip(fetched, kinds, strict=True)
            }
            self._chain.add(f"{pick}_values", fetched, cost=len(texts))
            self._chain.add(f"{pick}_texts", shown, dropped=list(fetched))
        return texts


def _chosen(pick: str, choices: Mapping[int, str]) -> str:
    cases = " ".join(f"WHEN {number} THEN {sql}" for number, sql in choices.items())
    return f"CASE {pick} {cases} END" if choices else "NULL"
