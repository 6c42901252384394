"""Requests to the API server, on plain aiohttp: bytes out, bytes back."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from functools import lru_cache, partial
from typing import Any, NoReturn, Self
from urllib.parse import urlencode

import aiohttp
import msgspec
import structlog
from aiohttp.connector import Connection
from yarl import URL

from berth.kube.connection import posts, retry
from berth.kube.connection.credentials import Credentials
from berth.kube.connection.errors import ApiError, Unreachable, api_error, is_json_object
from berth.kube.connection.posts import Pool
from berth.kube.connection.throttle import Throttle
from berth.model.errors import BerthError

__all__ = ["JSON", "MERGE_PATCH", "STRATEGIC_PATCH", "ApiError", "Client", "Unreachable", "collection_path"]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_LEASES = "/apis/coordination.k8s.io/"
_CONNECT_SECONDS, _REQUEST_SECONDS = 10.0, 30.0
_REFRESH_SECONDS = 20.0
_RELOAD_SECONDS = 1.0
_NETWORK_ERRORS = (aiohttp.ClientError, OSError)
_NEVER_SENT = (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError)

_encode = msgspec.json.Encoder().encode
log = structlog.get_logger(__name__)


def collection_path(api_version: str, plural: str) -> str:
    """Where all objects of a kind are listed and watched."""
    return f"/{'apis' if '/' in api_version else 'api'}/{api_version}/{plural}"


class _Connector(aiohttp.TCPConnector):
    """A connector that checks the right to write once more after connecting, which can take seconds."""

    def __init__(self, client: "Client") -> None:
        super().__init__(limit=0, keepalive_timeout=60)
        self._client = client

    async def connect(self, req: aiohttp.ClientRequest, *args: Any, **kwargs: Any) -> Connection:
        connection = await super().connect(req, *args, **kwargs)
        check = self._client.before_write
        if check is not None and req.method != "GET" and _LEASES not in req.url.raw_path:
            try:
                await check()
            except BaseException:
                connection.close()
                raise
        return connection


class Client:
    """A client for the API server. Failures are `ApiError` or `Unreachable`.

    Use it as `async with Client(credentials) as client`.
    """

    def __init__(self, credentials: Credentials, user_agent: str = "berth") -> None:
        self.credentials = credentials
        self.user_agent = user_agent
        self.before_write: Callable[[], Awaitable[None]] | None = None
        """Awaited last of all before a request that changes something."""
        self.throttle: Throttle | None = None
        self.outcomes: Counter[tuple[str, int]] = Counter()
        """Requests by method and status, which is 0 when no answer came."""
        self.throttled = 0
        """Requests that the server turned away for being too many."""
        self._posts: Pool | None = None
        self._renewal: asyncio.Task[None] | None = None
        self._refreshed = time.monotonic()
        self._reloaded = float("-inf")

    async def __aenter__(self) -> Self:
        self._session = aiohttp.ClientSession(
            # Callers bound their own concurrency. A limit here would make urgent requests queue.
            connector=_Connector(self),
            cookie_jar=aiohttp.DummyCookieJar(),
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._renewal is not None:
            self._renewal.cancel()
        if self._posts is not None:
            self._posts.close()
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str | int] | None = None,
        content_type: str | None = None,
        seconds: float = _REQUEST_SECONDS,
        attempts: int = 5,
        urgent: bool = False,
    ) -> bytes:
        """Sends `body` (bytes, or anything msgspec encodes) and returns the reply's body.

        A PATCH is a strategic merge unless `content_type` says otherwise. `seconds` limits each attempt.
        An attempt whose reply was lost may have applied, so a retried create can end in 409.
        An `urgent` request waits for nothing else: not the throttle, `before_write` or new credentials.
        """
        data = body if body is None or isinstance(body, bytes) else _encode(body)
        content_type = content_type or (STRATEGIC_PATCH if method == "PATCH" else JSON)
        send = partial(self._send, method, _target(path, params), data, content_type, seconds, urgent)
        try:
            return await send()
        except (ApiError, Unreachable) as error:
            if attempts == 1 or (isinstance(error, ApiError) and not error.transient):
                raise
            return await retry.after(error, send, attempts)

    async def create(self, path: str, body: object) -> None:
        await self.request_once("POST", path, body)

    async def request_once(
        self, method: str, path: str, body: object = None, params: Mapping[str, str | int] | None = None
    ) -> bytes:
        """One attempt, for requests that are made for every pod. It takes less CPU than `request`."""
        credentials, data = self.credentials, b"" if body is None else _encode(body)
        if credentials.proxy or "@" in credentials.server:
            return await self.request(method, path, data or None, params=params, attempts=1)
        await self._wait_for_turn(method)
        key = credentials.server, credentials.tls, credentials.tls_server_name
        if self._posts is None or self._posts.key != key:
            # The old pool's requests finish, and its connections then lapse.
            self._posts = Pool(*key)
        pool, sent = self._posts, False
        try:
            connection = pool.take() or await self._connect(pool)
            kind = STRATEGIC_PATCH if method == "PATCH" else JSON
            headers, sent = _header_lines(pool.host, kind, self.user_agent, credentials.authorization), True
            reply = await connection.send(method, _target(path, params), headers, data, _REQUEST_SECONDS)
        except OSError as error:
            self.outcomes[method, 0] += 1
            raise self._unreachable(error, sent) from error
        self.outcomes[method, reply.status] += 1
        if reply.status >= 300:
            await self._refused(api_error(reply.body, reply.status, reply.retry_after))
        if method != "GET":
            self._check_write(reply.body)
        return reply.body

    async def _connect(self, pool: Pool) -> posts.Connection:
        connection = await pool.connect(_CONNECT_SECONDS)
        try:
            if self.before_write is not None:
                await self.before_write()
            if not connection.is_open:
                raise ConnectionResetError("Server disconnected")
        except BaseException:
            connection.close()
            raise
        return connection

    async def stream(
        self, path: str, params: Mapping[str, str | int], *, silence: float
    ) -> AsyncGenerator[bytes, None]:
        """Yields a reply as it arrives, without retries. `silence` seconds with no data is `Unreachable`."""
        timeout = aiohttp.ClientTimeout(connect=_CONNECT_SECONDS, sock_read=silence)
        try:
            async with await self._open("GET", _target(path, params), None, JSON, timeout) as response:
                async for chunk in response.content.iter_any():
                    yield chunk
        except _NETWORK_ERRORS as error:
            self.outcomes["GET", 0] += 1
            raise self._unreachable(error) from error

    async def _send(
        self, method: str, target: str, data: bytes | None, kind: str, seconds: float, urgent: bool
    ) -> bytes:
        try:
            response = await self._open(method, target, data, kind, _timeout(seconds), urgent)
            body = await response.read()
        except _NETWORK_ERRORS as error:
            self.outcomes[method, 0] += 1
            raise self._unreachable(error) from error
        if method != "GET":
            self._check_write(body)
        return body

    def _check_write(self, reply: bytes) -> None:
        """Raises `Unreachable` if the reply to a write is not a JSON object.

        A gateway may send its own page with a 200, which does not show that the write took effect.
        """
        if reply and not is_json_object(reply):
            raise Unreachable(f"{self.credentials.server} does not answer like a Kubernetes API server")

    async def _open(
        self,
        method: str,
        target: str,
        data: bytes | None,
        content_type: str,
        limits: aiohttp.ClientTimeout,
        urgent: bool = False,
    ) -> aiohttp.ClientResponse:
        credentials = self.credentials
        await self._wait_for_turn(method, urgent)
        response = await self._session.request(
            method,
            URL(credentials.server + target, encoded=True),
            data=data,
            headers=_headers(content_type, self.user_agent, credentials.authorization),
            timeout=limits,
            allow_redirects=False,
            ssl=credentials.tls,
            server_hostname=credentials.tls_server_name,
            proxy=credentials.proxy,
        )
        self.outcomes[method, response.status] += 1
        if response.status >= 300:
            error = api_error(await response.read(), response.status, response.headers.get("Retry-After"))
            await self._refused(error, urgent)
        return response

    async def _wait_for_turn(self, method: str, urgent: bool = False) -> None:
        if time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            self._refreshed = time.monotonic()
            self._renew(self.credentials.refresh)
        if not urgent:
            if self.throttle is not None:
                await self.throttle.wait()
            if self.before_write is not None and method != "GET":
                await self.before_write()

    async def _refused(self, error: ApiError, urgent: bool = False) -> NoReturn:
        self.throttled += error.throttled
        if error.status == 401:
            await self.reload_credentials(wait=not urgent)
        raise error

    async def reload_credentials(self, wait: bool = True) -> None:
        """Reads the credentials again after a 401, unless that was done a moment ago."""
        # Every request in flight is refused at once, and one reload serves them all.
        if time.monotonic() - self._reloaded > _RELOAD_SECONDS:
            self._renew(self.credentials.reload)
        if wait and self._renewal is not None:
            await asyncio.wait([self._renewal])

    def _renew(self, renew: Callable[[], None]) -> None:
        """Renews the credentials in the background, so that a slow plugin holds up no request."""

        async def attempt() -> None:
            try:
                await asyncio.to_thread(renew)
            except BerthError as error:
                log.warning("Keeping the old credentials", error=str(error))
            if renew == self.credentials.reload:
                self._reloaded = time.monotonic()

        if self._renewal is None or self._renewal.done():
            self._renewal = asyncio.create_task(attempt())

    def _unreachable(self, error: Exception, sent: bool = True) -> Unreachable:
        cause: BaseException = error
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = error.certificate_error
        elif isinstance(error, aiohttp.ClientConnectorError):
            cause = error.os_error
        detail = "timed out" if isinstance(cause, TimeoutError) else str(cause) or type(cause).__name__
        return Unreachable(
            f"cannot reach the API server at {self.credentials.server}: {' '.join(detail.split())}",
            sent=sent and not isinstance(error, _NEVER_SENT),
        )


def _headers(content_type: str, user_agent: str, authorization: str | None) -> dict[str, str]:
    return {
        "Accept": JSON,
        "Accept-Encoding": "identity",  # Compressing a list costs the server more time than it saves.
        "Content-Type": content_type,
        "User-Agent": user_agent,
        **({"Authorization": authorization} if authorization else {}),
    }


@lru_cache(maxsize=4)
def _header_lines(host: str, content_type: str, user_agent: str, authorization: str | None) -> bytes:
    headers = {"Host": host, **_headers(content_type, user_agent, authorization)}
    return "".join(f"{name}: {' '.join(value.split())}\r\n" for name, value in headers.items()).encode()


def _target(path: str, params: Mapping[str, str | int] | None) -> str:
    return f"{path}?{urlencode(params)}" if params else path


@lru_cache(maxsize=16)
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, sock_connect=min(seconds, _CONNECT_SECONDS))
