"""Moves the champion: by policy for a new version, or on request."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from insitu.errors import InsituError
from insitu.model.scorer import Scorer
from insitu.registry.figures import own_figures
from insitu.registry.history import VersionHistory
from insitu.registry.records import Event, Version
from insitu.registry.store import Entry, Move, Registry
from insitu.training.definitions import class_definitions
from insitu.training.labels import positive_classes
from insitu.training.outcome import Outcome
from insitu.training.serving import make_servable
from insitu.training.settings import Policy, Serving


@dataclass(frozen=True)
class PromotionDecision:
    """Whether a new version becomes the champion, and why."""

    champion: bool
    reason: str


Contest = Callable[[Version], PromotionDecision]
"""Judges the new version against a champion."""


def register(registry: Registry, model: Scorer, entry: Entry, policy: Policy, contest: Contest) -> Outcome:
    """Adds a version with the record of its positive class, and promotes it if the policy says so."""
    new = registry.add(replace(entry, definitions=[*entry.definitions, *class_definitions(registry, model)]))
    decision = _apply_policy(registry, model.version, policy, contest)
    figures = own_figures(entry.metrics)
    return Outcome(
        registry.name,
        model.version,
        new,
        decision.champion,
        decision.reason,
        {name: each.value for name, each in figures.items()},
        positive_classes(model),
        figures,
    )


def _apply_policy(registry: Registry, version: str, policy: Policy, contest: Contest) -> PromotionDecision:
    decisions = []

    def decide(history: VersionHistory) -> Move | None:
        decisions.append(_judge(history, version, policy, contest))
        unmoved = history.champions[-1] == version and history.moves
        return (
            Move("promoted", version, decisions[-1].reason)
            if decisions[-1].champion and not unmoved
            else None
        )

    registry.move(decide)
    return decisions[-1]


def _judge(history: VersionHistory, version: str, policy: Policy, contest: Contest) -> PromotionDecision:
    champion = history.find("champion")
    if champion.version == version:
        return PromotionDecision(True, "it was already" if history.moves else "it is the first version")
    if not policy.newest and not policy.best:
        return PromotionDecision(False, "promotion is manual")
    if history.was_rolled_back(version):
        return PromotionDecision(False, "it was rolled back")
    return PromotionDecision(True, "it is the newest version") if policy.newest else contest(champion)


def promote(registry: Registry, version: Version, reason: str | None) -> Event | None:
    """Makes a servable version the champion. Returns no event if it is the champion already."""

    def decide(history: VersionHistory) -> Move | None:
        return None if history.champions[-1] == version.version else Move("promoted", version.version, reason)

    return registry.move(decide)


def roll_back(registry: Registry, serving: Serving, reason: str | None) -> Event:
    """Goes back to the champion before this one."""

    def decide(history: VersionHistory) -> Move:
        champion = history.find("champion")
        if len(history.champions) < 2:
            raise InsituError(
                f"{champion.version} is the earliest champion of '{registry.name}' in target "
                f"'{history.target}', so there is none to go back to. `insitu promote` takes any version."
            )
        make_servable(registry, history.find(history.champions[-2]), serving)
        return Move("rolled_back", history.champions[-2], reason)

    event = registry.move(decide)
    assert event is not None
    return event
