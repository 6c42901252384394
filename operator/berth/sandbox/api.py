"""A small blocking client for scripts and tests: dictionaries in and out, over kept-alive connections."""

import http.client
import select
import ssl
from collections.abc import Mapping
from queue import Empty, LifoQueue
from typing import Any

import msgspec

from berth.sandbox.errors import SandboxError

_PATCH = "application/merge-patch+json"


class Refused(SandboxError):
    """The API server answered with an error."""

    def __init__(self, request: str, status: int, message: str) -> None:
        super().__init__(f"{request}: {status} {message}")
        self.status = status
        self.message = message


class Api:
    """Threads may share one."""

    def __init__(self, port: int, tls: ssl.SSLContext) -> None:
        self._port = port
        self._tls = tls
        self._idle: LifoQueue[http.client.HTTPSConnection] = LifoQueue()

    def request(
        self, method: str, path: str, body: object = None, headers: Mapping[str, str] | None = None
    ) -> Any:
        """The decoded JSON reply, or else its text. A PATCH is a JSON merge patch unless headers say not."""
        sent = {"Content-Type": _PATCH if method == "PATCH" else "application/json", **(headers or {})}
        connection = self._connection()
        try:
            connection.request(method, path, None if body is None else msgspec.json.encode(body), sent)
            response = connection.getresponse()
            data = response.read()
        except BaseException:
            connection.close()
            raise
        self._idle.put(connection)
        is_json = "json" in response.getheader("Content-Type", "")
        reply: Any = msgspec.json.decode(data) if is_json else data.decode(errors="replace")
        if response.status >= 400:
            raise Refused(f"{method} {path}", response.status, reply.get("message", "") if is_json else reply)
        return reply

    def answers(self, path: str) -> bool:
        try:
            self.request("GET", path)
        except (Refused, OSError, http.client.HTTPException):
            return False
        return True

    def close(self) -> None:
        while not self._idle.empty():
            self._idle.get().close()

    def _connection(self) -> http.client.HTTPSConnection:
        try:
            connection = self._idle.get_nowait()
        except Empty:
            return http.client.HTTPSConnection("127.0.0.1", self._port, timeout=120, context=self._tls)
        if connection.sock:
            # An idle connection is readable only if the server hung up. Once closed, it reopens on use.
            poller = select.poll()
            poller.register(connection.sock, select.POLLIN)
            if poller.poll(0):
                connection.close()
        return connection
