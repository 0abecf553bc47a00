"""Sends a message to Slack, Teams, e-mail or a webhook, through apprise. Its URL is never shown or stored."""

import hashlib
import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager

from insitu.errors import InsituError

# A bare `$NAME` may be part of a password, so it is a variable only where it is the whole URL.
_VARIABLE = re.compile(r"\$\{(\w+)\}|^\$(\w+)$")


class Destination:
    """One URL, in which `${NAME}` stands for an environment variable. `number` is its place among them."""

    def __init__(self, url: str, number: int) -> None:
        try:
            import apprise
        except ModuleNotFoundError:
            raise InsituError("--notify needs the package apprise. Run: pip install apprise") from None
        url = _VARIABLE.sub(_variable, url.strip()).strip()
        with _unlogged():
            # apprise knows the addresses that Slack and Teams give out. Any other is a plain webhook.
            service = apprise.Apprise.instantiate(url)
            if service is None:
                service = apprise.Apprise.instantiate(re.sub("(?i)^http", "json", url))
        if service is None:
            raise InsituError(
                f"--notify number {number} is not a URL that apprise can send to. Write a webhook's address, "
                "or one such as slack://${SLACK_TOKEN}/#alerts or mailtos://user:${PASSWORD}@example.com."
            )
        self._sender = apprise.Apprise(service)
        self.name = f"--notify number {number} ({service.service_name})"
        # The log tells destinations apart by this. It is slow to compute and only 32 bits long, so that it is
        # of little help in guessing a password.
        whole = url.encode(errors="replace")
        self.digest = hashlib.scrypt(whole, salt=b"insitu", n=2**14, r=8, p=1, dklen=4).hex()

    def send(self, title: str, body: str, status: str) -> bool:
        """Returns whether the message was accepted."""
        kind = {"healthy": "success", "warning": "warning", "failing": "failure"}.get(status, "info")
        with _unlogged():
            return bool(self._sender.notify(body=body, title=title, notify_type=kind, body_format="text"))


def _variable(found: re.Match[str]) -> str:
    name = found[1] or found[2]
    if not os.environ.get(name):
        raise InsituError(f"--notify names the environment variable {name}, which is not set.")
    return os.environ[name]


@contextmanager
def _unlogged() -> Iterator[None]:
    """apprise and the libraries beneath it log the URLs that they fail on."""
    before = logging.root.manager.disable
    logging.disable()
    try:
        yield
    finally:
        logging.disable(before)
