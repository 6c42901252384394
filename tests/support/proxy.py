"""An HTTP proxy on loopback between Berth and the real API server, which injects faults."""

import asyncio
import json
import ssl
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

import aiohttp
import yaml
from aiohttp import web
from yarl import URL

from berth.sandbox import Sandbox

_FORWARDED = ("Authorization", "Content-Type", "Accept", "User-Agent")


class Request(NamedTuple):
    method: str
    path: str
    query: dict[str, str]

    @property
    def is_watch(self) -> bool:
        return self.query.get("watch") == "true"

    @property
    def is_binding(self) -> bool:
        return self.path.endswith("/binding")

    @property
    def is_write(self) -> bool:
        return self.method != "GET" and not self.path.endswith("selfsubjectaccessreviews")


class Page(NamedTuple):
    """A gateway's own reply."""

    status: int
    body: bytes
    headers: dict[str, str]


@dataclass
class Rule:
    """`fault` is an HTTP status, a `Page`, or one of:

    reset: the request is dropped.  lose: it is applied, and its reply dropped.
    hold: it waits until the rule is lifted.  silence: a watch stays open and carries nothing.
    lag: a watch's events are queued until the rule is lifted. If it ends first, it ends without them.
    """

    fault: int | str | Page
    applies: Callable[[Request], object]
    times: float
    hits: int = 0
    retry_after: int = 1

    def lift(self) -> None:
        self.times = 0


class Proxy:
    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox = sandbox
        self._rules: list[Rule] = []
        self._watches: dict[int, tuple[web.Request, Request]] = {}
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self.requests: list[Request] = []
        self.version: dict[str, str] = {}
        """If set, the answer to `/version`: the server then passes for a newer one."""
        self.reroute: Callable[[str], str] = lambda path: path
        self.reword: Callable[[bytes], bytes] | None = None
        """Given whole lines of a reply. With `reroute`, it lets one API stand in for another."""
        self.flows: set[tuple[str, str]] | None = None
        """Set it to collect each path, with the UID of the FlowSchema that the server chose for it."""

    def __enter__(self) -> Self:
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def kubeconfig(self, original: Path) -> Path:
        """The same token, sent through the proxy."""
        config = yaml.safe_load(original.read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self.port}"}
        path = original.with_suffix(f".via-{self.port}")
        path.write_text(yaml.safe_dump(config))
        return path

    def inject(self, fault: int | str | Page, applies: Callable[[Request], object], times: float = 1) -> Rule:
        rule = Rule(fault, applies, times)
        self._rules = [*(other for other in self._rules if other.hits < other.times), rule]
        return rule

    def is_watching(self, resource: str) -> bool:
        """Berth is ready once it has listed, which is a moment before its watches can be cut."""
        return any(request.path.endswith(resource) for _, request in list(self._watches.values()))

    def cut_watches(self, resource: str = "", last: bytes = b'{"type":"ADDED","object":{"kind":"Po') -> None:
        """Breaks off the open watches of a resource, or of all, after `last`: by default, half a line."""

        async def cut() -> None:
            for incoming, request in list(self._watches.values()):
                if request.path.endswith(resource) and incoming.transport:
                    incoming.transport.write(b"%x\r\n%s\r\n" % (len(last), last))
                    incoming.transport.close()

        asyncio.run_coroutine_threadsafe(cut(), self._loop).result()

    def end_watches(self) -> None:
        """Ends the open watches in good order, as a server does that shuts down."""

        async def end() -> None:
            for incoming, _ in list(self._watches.values()):
                if incoming.transport:
                    incoming.transport.write(b"0\r\n\r\n")
                    incoming.transport.close()

        asyncio.run_coroutine_threadsafe(end(), self._loop).result()

    async def _start(self) -> None:
        tls = ssl.create_default_context(cafile=self._sandbox.folder / "ca.crt")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls), timeout=aiohttp.ClientTimeout()
        )
        self._runner = web.ServerRunner(
            web.Server(self._serve, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.port = self._runner.addresses[0][1]

    async def _stop(self) -> None:
        await self._runner.cleanup()
        await self._session.close()

    async def _serve(self, incoming: web.Request) -> web.StreamResponse:
        request, body = Request(incoming.method, incoming.path, dict(incoming.query)), await incoming.read()
        self.requests.append(request)
        rule = next((rule for rule in self._rules if rule.hits < rule.times and rule.applies(request)), None)
        fault = rule.fault if rule else None
        if rule:
            rule.hits += 1
        if isinstance(fault, Page):
            return web.Response(status=fault.status, body=fault.body, headers=fault.headers)
        if isinstance(fault, int):
            status = {"kind": "Status", "code": fault, "reason": "Injected", "message": "an injected fault"}
            headers = {"Retry-After": str(rule.retry_after)} if fault == 429 else {}
            return web.Response(status=fault, text=json.dumps(status), headers=headers)
        if self.version and request.path == "/version":
            return web.json_response(self.version)
        while fault == "hold" and rule.times:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        if fault == "silence":
            await web.StreamResponse().prepare(incoming)
            await asyncio.Future()
        if fault != "reset":
            with suppress(aiohttp.ClientError, ConnectionError):
                if (response := await self._forward(incoming, request, body, rule)) is not None:
                    return response
        if incoming.transport:
            incoming.transport.abort()
        raise asyncio.CancelledError

    async def _forward(
        self, incoming, request: Request, body: bytes, rule: Rule | None
    ) -> web.StreamResponse | None:
        url = URL(self._sandbox.server + self.reroute(incoming.raw_path), encoded=True)
        headers = {name: incoming.headers[name] for name in _FORWARDED if name in incoming.headers}
        async with self._session.request(request.method, url, data=body or None, headers=headers) as answer:
            if self.flows is not None:
                self.flows.add((request.path, answer.headers.get("X-Kubernetes-PF-FlowSchema-UID", "")))
            if rule and rule.fault == "lose":
                return None
            kept = {
                name: answer.headers[name]
                for name in ("Content-Type", "Retry-After")
                if name in answer.headers
            }
            response = web.StreamResponse(status=answer.status, headers=kept)
            await response.prepare(incoming)
            if request.is_watch:
                self._watches[id(incoming)] = incoming, request
            try:
                while rule and rule.fault == "lag" and rule.times:
                    if answer.content.is_eof():
                        return response
                    await asyncio.sleep(0.01)
                async for chunk in self._chunks(answer):
                    await response.write(chunk)
            finally:
                self._watches.pop(id(incoming), None)
            return response

    async def _chunks(self, answer: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
        rest = b""
        async for chunk in answer.content.iter_any():
            if self.reword is None:
                yield chunk
            else:
                lines, end, rest = (rest + chunk).rpartition(b"\n")
                yield self.reword(lines + end)
        if rest:
            yield self.reword(rest)
