"""A TCP relay on loopback in front of the real API server, which can lose what the server sends."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from berth.kube.connection.client import Client
from berth.kube.connection.credentials import load_credentials
from berth.sandbox import Sandbox


class Relay:
    def __init__(self, port: int) -> None:
        self._port = port
        self._allowance: int | None = None
        self._hang = False
        self.connections: list[asyncio.StreamWriter] = []
        self.faults = 0

    def cut_after(self, size: int) -> None:
        """Closes the connection on which the server next sends more than this many bytes."""
        self._allowance, self._hang = size, False

    def go_silent(self) -> None:
        """The connection on which the server next sends stays open, and carries nothing more."""
        self._allowance, self._hang = 0, True

    async def serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        self.connections += [writer, to_server]
        with suppress(OSError, asyncio.CancelledError):
            await asyncio.gather(self._requests(reader, to_server), self._replies(from_server, writer))

    async def _requests(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        while data := await source.read(65536):
            sink.write(data)
        sink.close()

    async def _replies(self, source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        while data := await source.read(65536):
            if self._allowance is not None:
                if len(data) > self._allowance:
                    sink.write(data[: self._allowance])
                    self._allowance = None
                    self.faults += 1
                    if self._hang:
                        return
                    break
                self._allowance -= len(data)
            sink.write(data)
        sink.close()


@asynccontextmanager
async def relayed_client(sandbox: Sandbox) -> AsyncIterator[tuple[Client, Relay]]:
    relay = Relay(int(sandbox.server.rpartition(":")[2]))
    server = await asyncio.start_server(relay.serve, "127.0.0.1", 0)
    credentials = load_credentials(sandbox.kubeconfig)
    credentials.server = f"https://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    # Otherwise a refresh would put the server's own address back.
    credentials.refresh = lambda: None
    try:
        async with Client(credentials) as client:
            yield client, relay
    finally:
        server.close()
        for connection in relay.connections:
            connection.close()


async def until(condition: Callable[[], object]) -> None:
    async with asyncio.timeout(30):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)
