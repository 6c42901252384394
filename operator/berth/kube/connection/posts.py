"""Requests on kept-alive connections, for those that are made for every pod. aiohttp does the rest.

A request is one write of bytes, and httptools parses the reply. Errors are `OSError`s.
"""

import asyncio
import socket
import ssl
from typing import NamedTuple, cast
from urllib.parse import urlsplit

import httptools
from aiohappyeyeballs import start_connection

_IDLE_SECONDS = 60.0
_NEXT_ADDRESS_SECONDS = 0.25
"""One of the server's addresses may be dead, so the next is tried beside it after this long."""


class Reply(NamedTuple):
    """An HTTP reply's status, body and `Retry-After` header."""

    status: int
    body: bytes
    retry_after: str | None


class Connection(asyncio.Protocol):
    """A kept-alive connection that carries one request at a time. The parser calls the `on_` methods."""

    def __init__(self, pool: "Pool") -> None:
        self._pool, self._loop = pool, asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []
        self._ends_at_close = False

    @property
    def is_open(self) -> bool:
        return not self._transport.is_closing()

    def send(
        self, method: str, path: str, headers: bytes, body: bytes, seconds: float
    ) -> "asyncio.Future[Reply]":
        self._reply = self._loop.create_future()
        self._close_after(seconds)
        start = b"%b %b%b HTTP/1.1\r\n" % (method.encode(), self._pool.prefix, path.encode())
        self._transport.write(b"%b%bContent-Length: %d\r\n\r\n%b" % (start, headers, len(body), body))
        return self._reply

    def close(self, error: OSError | None = None) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._transport.abort()
        self._pool.forget(self)
        if self._reply is not None and not self._reply.done():
            self._reply.set_exception(error or ConnectionResetError("Server disconnected"))

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        if self._ends_at_close and error is None:
            self._answer()
        self.close(error if isinstance(error, OSError) else None)

    def data_received(self, data: bytes) -> None:
        if self._reply is None:
            # Such as a gateway's 408 to an idle connection. It answers no request.
            return self.close()
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.close(OSError(f"the reply is not HTTP: {error}"))

    def on_message_begin(self) -> None:
        self._headers, self._body = {}, []
        if self._reply is None:
            self.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_headers_complete(self) -> None:
        self._ends_at_close = not (
            b"content-length" in self._headers or b"transfer-encoding" in self._headers
        )

    def on_body(self, data: bytes) -> None:
        self._body.append(data)

    def on_message_complete(self) -> None:
        self._ends_at_close = False
        if self._parser.get_status_code() < 200:
            return
        if self._answer() and self._parser.should_keep_alive():
            self._close_after(_IDLE_SECONDS)
            self._pool.idle[self] = None
        else:
            self.close()

    def _answer(self) -> bool:
        reply, self._reply = self._reply, None
        if reply is None or reply.done():
            return False
        asked = self._headers.get(b"retry-after")
        retry_after = asked.decode("latin-1") if asked else None
        reply.set_result(Reply(self._parser.get_status_code(), b"".join(self._body), retry_after))
        return True

    def _close_after(self, seconds: float) -> None:
        if self._timer is not None:
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds, self._time_out)

    def _time_out(self) -> None:
        self.close(TimeoutError())


class Pool:
    """The connections to one server under one identity."""

    def __init__(self, server: str, tls: ssl.SSLContext, server_name: str | None) -> None:
        self.key = server, tls, server_name
        self._address = address = urlsplit(server)
        self._tls = tls if address.scheme == "https" else None
        # A certificate's names have no final dot.
        self._server_name = (server_name or address.hostname or "").rstrip(".") if self._tls else None
        self.host, self.prefix = address.netloc, address.path.encode()
        self.idle: dict[Connection, None] = {}
        self._all: set[Connection] = set()

    def take(self) -> Connection | None:
        """The one that was used last, so that the others lapse."""
        while self.idle:
            if (connection := self.idle.popitem()[0]).is_open:
                return connection
        return None

    async def connect(self, seconds: float) -> Connection:
        host, port = self._address.hostname or "", self._address.port or (443 if self._tls else 80)
        loop = asyncio.get_running_loop()
        async with asyncio.timeout(seconds):
            addresses = await loop.getaddrinfo(host, port, type=socket.SOCK_STREAM)
            first = await start_connection(addresses, happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS)
            _, connection = await loop.create_connection(
                lambda: Connection(self), sock=first, ssl=self._tls, server_hostname=self._server_name
            )
        self._all.add(connection)
        return connection

    def forget(self, connection: Connection) -> None:
        self._all.discard(connection)
        self.idle.pop(connection, None)

    def close(self) -> None:
        for connection in list(self._all):
            connection.close()
