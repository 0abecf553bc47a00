"""Retraining on drift or on lost performance, which the node `<name>__alarms` reports."""

from collections.abc import Mapping

from insitu.registry.records import Version
from insitu.training.input_table import InputTable

_NOTES = {"drift": "its inputs drifted", "performance": "it missed a limit on its performance"}


def alarms_node(name: str) -> str:
    return f"{name}__alarms"


def standing_alarm(name: str, champion: Version | None, built: Mapping[str, InputTable]) -> str | None:
    """Returns why the champion should be replaced, as a note for the new version, or None if it need not be.

    An alarm that was raised for an earlier champion does not count.
    """
    if not champion or not (alarms := built.get(alarms_node(name))):
        return None
    text = alarms.dialect.text
    raised = [
        note
        for alarm, note in _NOTES.items()
        if alarms.count(f"model_version = {text(champion.version)} AND alarm = {text(alarm)}")
    ]
    return f"To replace {champion.version}, since {' and '.join(raised)}" if raised else None
