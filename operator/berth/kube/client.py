"""Requests to the API server, on plain aiohttp: bytes out, bytes back."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from functools import lru_cache, partial
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import msgspec
import structlog
from aiohttp.connector import Connection
from yarl import URL

from berth.kube import retry
from berth.kube.credentials import Credentials
from berth.kube.errors import ApiError, Unreachable, api_error
from berth.kube.throttle import Throttle
from berth.model.errors import BerthError

__all__ = ["JSON", "MERGE_PATCH", "STRATEGIC_PATCH", "ApiError", "Client", "Unreachable", "collection_path"]

JSON = "application/json"
MERGE_PATCH = "application/merge-patch+json"
STRATEGIC_PATCH = "application/strategic-merge-patch+json"

_LEASES = "/apis/coordination.k8s.io/"
_CONNECT_SECONDS = 10.0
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
    """Connecting can take seconds, so the right to write is checked once more when it is done."""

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
    """Use as `async with Client(credentials) as client`. Failures are `ApiError` or `Unreachable`."""

    def __init__(self, credentials: Credentials, user_agent: str = "berth") -> None:
        self.credentials = credentials
        self._user_agent = user_agent
        self.before_write: Callable[[], Awaitable[None]] | None = None
        """Awaited last of all before a request that changes something."""
        self.throttle: Throttle | None = None
        self.outcomes: Counter[tuple[str, int]] = Counter()
        """Requests by method and status, which is 0 when no answer came."""
        self._renewing = asyncio.Lock()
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
        await self._session.close()

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        params: Mapping[str, str | int] | None = None,
        content_type: str | None = None,
        seconds: float = 30.0,
        attempts: int = 5,
        urgent: bool = False,
    ) -> bytes:
        """Sends `body` (bytes, or anything msgspec encodes) and returns the reply's body.

        A PATCH is a strategic merge unless `content_type` says otherwise. `seconds` limits each attempt.
        An attempt whose reply was lost may have applied, so a retried create can end in 409.
        An `urgent` request waits for neither the throttle nor `before_write`.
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

    def open_session(self) -> aiohttp.ClientSession:
        """A session for a library that makes its own requests. It follows this client's token."""
        credentials = self.credentials

        async def sign(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            request.server_hostname = credentials.tls_server_name
            if credentials.authorization:
                request.headers["Authorization"] = credentials.authorization
            response = await send(request)
            if response.status == 401:
                await self._reload()
            return response

        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=credentials.tls),
            headers={"User-Agent": self._user_agent},
            proxy=credentials.proxy,
            middlewares=(sign,),
        )

    async def _send(
        self, method: str, target: str, data: bytes | None, kind: str, seconds: float, urgent: bool
    ) -> bytes:
        try:
            response = await self._open(method, target, data, kind, _timeout(seconds), urgent)
            return await response.read()
        except _NETWORK_ERRORS as error:
            self.outcomes[method, 0] += 1
            raise self._unreachable(error) from error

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
        if time.monotonic() - self._refreshed > _REFRESH_SECONDS:
            # Set first, so that other requests go on with the present token meanwhile.
            self._refreshed = time.monotonic()
            async with self._renewing:
                await _renew(credentials.refresh)
        if not urgent:
            if self.throttle is not None:
                await self.throttle.wait()
            if self.before_write is not None and method != "GET":
                await self.before_write()
        headers = {
            "Accept": JSON,
            "Accept-Encoding": "identity",  # Compressing a list costs the server more time than it saves.
            "Content-Type": content_type,
            "User-Agent": self._user_agent,
        }
        if credentials.authorization:
            headers["Authorization"] = credentials.authorization
        response = await self._session.request(
            method,
            URL(credentials.server + target, encoded=True),
            data=data,
            headers=headers,
            timeout=limits,
            allow_redirects=False,
            ssl=credentials.tls,
            server_hostname=credentials.tls_server_name,
            proxy=credentials.proxy,
        )
        self.outcomes[method, response.status] += 1
        if response.status < 300:
            return response
        error = api_error(await response.read(), response.status, response.headers.get("Retry-After"))
        if error.status == 401:
            await self._reload()
        raise error

    async def _reload(self) -> None:
        async with self._renewing:
            # Every request in flight is refused at once, and one reload serves them all.
            if time.monotonic() - self._reloaded > _RELOAD_SECONDS:
                await _renew(self.credentials.reload)
                self._reloaded = time.monotonic()

    def _unreachable(self, error: Exception) -> Unreachable:
        cause: BaseException = error
        if isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = error.certificate_error
        elif isinstance(error, aiohttp.ClientConnectorError):
            cause = error.os_error
        detail = "timed out" if isinstance(cause, TimeoutError) else str(cause) or type(cause).__name__
        return Unreachable(
            f"cannot reach the API server at {self.credentials.server}: {' '.join(detail.split())}",
            sent=not isinstance(error, _NEVER_SENT),
        )


async def _renew(renew: Callable[[], None]) -> None:
    try:
        await asyncio.to_thread(renew)
    except BerthError as error:
        log.warning("Keeping the old credentials", error=str(error))


def _target(path: str, params: Mapping[str, str | int] | None) -> str:
    return f"{path}?{urlencode(params)}" if params else path


@lru_cache(maxsize=16)
def _timeout(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(total=seconds, sock_connect=min(seconds, _CONNECT_SECONDS))
