"""A webhook on loopback, which keeps what it is sent."""

import json
import os
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import patch


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if self.server.answer == 200:
            self.server.received.append(message | {"path": self.path})
        self.send_response(self.server.answer)
        self.end_headers()

    def log_message(self, *_):
        pass


@contextmanager
def webhook_server():
    """Yields a server with its `url` and the JSON that it has `received`. Set `answer` to make it fail."""
    with HTTPServer(("127.0.0.1", 0), _Handler) as server, patch.dict(os.environ, no_proxy="127.0.0.1"):
        server.url, server.received, server.answer = f"http://127.0.0.1:{server.server_port}", [], 200
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
