#!/usr/bin/env python3
"""A service broker whose state you set with `POST /state/<running|stopped|busy>`."""

import json
import secrets
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import ClassVar

RETRY_AFTER_SECONDS = 5


class Broker(BaseHTTPRequestHandler):
    state = "running"
    passwords: ClassVar[dict[str, str]] = {}

    def do_POST(self) -> None:
        Broker.state = self.path.rpartition("/")[2]
        self.answer(200, {})

    def do_PUT(self) -> None:
        if self.is_available():
            password = self.passwords.setdefault(self.path, secrets.token_hex())
            self.answer(200, {"password": password})

    def do_DELETE(self) -> None:
        if self.is_available():
            self.passwords.pop(self.path, None)
            self.answer(200, {})

    def is_available(self) -> bool:
        if not self.headers.get("Authorization", "").endswith("-token"):
            self.answer(401, {"description": "the credentials are wrong"})
        elif self.state == "stopped":
            self.answer(422, {"description": "database is stopped"})
        elif self.state == "busy":
            self.answer(429, {"description": "too many requests"})
        else:
            return True
        return False

    def answer(self, code: int, content: dict[str, str]) -> None:
        body = json.dumps(content).encode()
        self.send_response(code)
        if code == 429:
            self.send_header("Retry-After", str(RETRY_AFTER_SECONDS))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    port = int(sys.argv[1]) if len(sys.argv) > 1 else 9001
    HTTPServer(("127.0.0.1", port), Broker).serve_forever()
