"""Tells each destination of `insitu status --notify` when a verdict changes.

A change is written to the audit log before it is sent, and marked as sent afterwards. So one that could not
be sent goes out with the next run, even if the verdict has changed back by then.
"""

from collections.abc import Mapping, Sequence

from insitu.integrations.dbt.target.audit_log import AuditEvent, AuditLog
from insitu.integrations.notifications import Destination
from insitu.report.finding import Finding, worst
from insitu.report.wording import moment

# After a long outage, a message tells only so many of an entry's latest changes.
_MOST_CHANGES = 10


def send_alerts(
    log: AuditLog, found: Mapping[str, Sequence[Finding]], destinations: Sequence[Destination]
) -> tuple[list[Destination], list[Destination]]:
    """Records changed verdicts, and sends what is unsent. Returns who was told, and who could not be."""
    latest = {event.entry: event.details for event in log.read("verdict")}
    for name, findings in found.items():
        checks = {finding.check: finding.status for finding in findings}
        if checks != (before := latest.get(name, {})).get("checks"):
            lines = _lines(findings, before.get("checks", {}))
            status = worst([finding.status for finding in findings])
            log.add(
                "verdict",
                name,
                {"status": status, "was": before.get("status"), "checks": checks, "lines": lines},
            )
    events, told, failed = log.read("verdict", "sent"), [], []
    for destination in {each.digest: each for each in destinations}.values():
        # Even if the first message fails, the log then says where each entry's are to begin.
        waiting = {name: _unsent(log, name, events, destination) for name in found}
        for name, unsent in waiting.items():
            if not unsent:
                continue
            if not destination.send(*_message(unsent), unsent[-1].details["status"]):
                failed.append(destination)
                break
            log.add("sent", name, {"destination": destination.digest, "through": unsent[-1].event_number})
            told.append(destination)
    return told, failed


def _lines(findings: Sequence[Finding], before: Mapping[str, str]) -> list[str]:
    """A finding's detail may quote a value or an engine's error, so only its headline and action are used."""
    return [
        f"{each.check} ({each.status}): {each.headline}. {each.action}".rstrip()
        for each in findings
        if each.status in ("warning", "failing") or before.get(each.check, each.status) != each.status
    ]


def _unsent(
    log: AuditLog, name: str, events: Sequence[AuditEvent], destination: Destination
) -> list[AuditEvent]:
    """Returns an entry's changes since the last one that the destination was sent.

    A new destination may correct one that failed. It gets what nobody was sent, or today's trouble.
    """
    verdicts = [event for event in events if (event.entry, event.event) == (name, "verdict")]
    marks = [event.details for event in events if (event.entry, event.event) == (name, "sent")]
    if not (sent := [mark["through"] for mark in marks if mark["destination"] == destination.digest]):
        start = verdicts[-1].event_number - (verdicts[-1].details["status"] in ("warning", "failing"))
        sent = [min(start, max((mark["through"] for mark in marks), default=start))]
        log.add("sent", name, {"destination": destination.digest, "through": sent[0]})
    return [event for event in verdicts if event.event_number > max(sent)]


def _message(changes: Sequence[AuditEvent]) -> tuple[str, str]:
    last = changes[-1]
    title = f"{last.entry}: {last.details['status']} ({last.dbt_project}, target {last.dbt_target})"
    parts = [f"{len(changes) - _MOST_CHANGES} earlier changes are left out."] * (len(changes) > _MOST_CHANGES)
    for change in changes[-_MOST_CHANGES:]:
        status, was = change.details["status"], change.details["was"]
        heading = f"{moment(change.occurred_at)} UTC: {status}" + f", was {was}" * (was not in (None, status))
        parts.append("\n".join([heading, *(f"- {line}" for line in change.details["lines"])]))
    return title, "\n\n".join([*parts, f"`insitu status {last.entry}` has the details."])
