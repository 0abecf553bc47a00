"""Which contributions are cited together as one reason, and in what words."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from insitu.errors import ConfigError
from insitu.explain.explanation import Contribution
from insitu.explain.settings import Reasons


class ValueOf(NamedTuple):
    """The place in a reason's text where a row's value of this input goes."""

    column: str


@dataclass(frozen=True)
class Reason:
    """An input, a combination of inputs or a group, whose contribution is the sum of `contributions`."""

    name: str
    contributions: tuple[Contribution, ...]
    text: tuple[str | ValueOf, ...]
    code: str | None


def citable(contributions: Sequence[Contribution], settings: Reasons) -> list[Reason]:
    """Returns the reasons that may be cited for one target. Names match in any letter case."""
    group_of = {column.lower(): name for name, columns in settings.groups.items() for column in columns}
    barred = {name.lower() for name in settings.exclude}
    groups = {name.lower() for name in settings.groups}
    members: dict[str, list[Contribution]] = {}
    for each in contributions:
        if each.label.lower() in groups and each.label.lower() not in group_of:
            raise ConfigError(
                f"`reasons` has a group called '{each.label}', and the model has an input of that name that "
                "is not in it. Rename the group."
            )
        owners = {group_of.get(column.lower(), column) for column in each.source}
        # A combination is barred with any of its columns, since its text would show that one.
        if not barred & {name.lower() for name in (*owners, each.label)}:
            members.setdefault(owners.pop() if len(owners) == 1 else each.label, []).append(each)
    wording, codes = _by_lower_case(settings.wording), _by_lower_case(settings.codes)
    return [
        Reason(name, tuple(own), _text(name, own, wording.get(name.lower())), codes.get(name.lower()))
        for name, own in members.items()
        if any(each.direct is not None or each.totals for each in own)
    ]


def largest(
    reasons: Sequence[Reason], contributions: Mapping[str, float], settings: Reasons
) -> list[tuple[Reason, float]]:
    """Returns the reasons that one row cites, with their sums, in the order that the SQL gives them."""
    sums = [(each, sum(contributions[own.name] for own in each.contributions)) for each in reasons]
    signs = {"any": (1, -1), "up": (1,), "down": (-1,)}[settings.direction]
    counted = [(each, value) for each, value in sums if any(sign * value > 0 for sign in signs)]
    return sorted(counted, key=lambda item: -abs(item[1]))[: settings.top]


def _by_lower_case(texts: Mapping[str, str]) -> dict[str, str]:
    return {name.lower(): text for name, text in texts.items()}


def _text(name: str, contributions: Sequence[Contribution], wording: str | None) -> tuple[str | ValueOf, ...]:
    columns = list(dict.fromkeys(column for each in contributions for column in each.source))
    listed: list[str | ValueOf] = []
    for column in columns:
        listed += [f"{', ' * bool(listed)}{column} = ", ValueOf(column)]
    if wording is None:
        return tuple(listed) if name == contributions[0].label else (f"{name}: ", *listed)
    shown: dict[str, Sequence[str | ValueOf]] = {"{value}": listed if columns[1:] else listed[1:]}
    shown |= {f"{{{column.lower()}}}": [ValueOf(column)] for column in columns}
    parts = re.split(f"({'|'.join(map(re.escape, shown))})", wording, flags=re.IGNORECASE)
    return tuple(each for part in parts if part for each in shown.get(part.lower(), [part]))
