"""kube-scheduler's extender protocol: JSON posted to `<urlPrefix>/<verb>`."""

import asyncio
import ssl
import time
from base64 import b64decode
from collections.abc import Iterable, Sequence
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import quote

import aiohttp
import msgspec
import structlog

from berth.engine.decisions import AskAboutNodes, AskAboutVictims, NodeAdvice, VictimAdvice
from berth.kube.connection.client import Client
from berth.kube.connection.errors import UNREADABLE, ApiError, Unreachable
from berth.kube.connection.replies import leaves_doubt
from berth.kube.connection.tls import client_context
from berth.kube.writes.binding import pod_path
from berth.model import wire
from berth.model.errors import BerthError
from berth.model.pods.pod import Pod
from berth.model.policies.policy import Extender

_LARGEST_REPLY = 2**28
_TLS_SECONDS = 60.0
"""How long a client certificate is used before its Secret is read again."""
_LARGEST_SCORE = 2**20
_MOST_REDIRECTS = 10

log = structlog.get_logger(__name__)


class ExtenderError(BerthError):
    """A call to an extender failed."""

    def __init__(self, extender: Extender, verb: str, cause: str, in_doubt: bool = False) -> None:
        super().__init__(f"{extender.label} failed in {verb}: {' '.join(cause.split())[:300]}")
        self.in_doubt = in_doubt
        """Whether the call may have had its effect all the same."""


class _RawList(msgspec.Struct):
    """A list whose items are kept as undecoded JSON."""

    items: list[msgspec.Raw]


class ExtenderCalls:
    """Makes the HTTP calls to extenders.

    It shares no session with the API client, so the cluster's credentials cannot reach an extender.
    """

    def __init__(self, client: Client, namespace: str) -> None:
        self._client, self._namespace = client, namespace
        self._session: aiohttp.ClientSession | None = None
        self._tls: dict[tuple[str, str | None], tuple[float, ssl.SSLContext]] = {}

    async def close(self) -> None:
        if self._session is not None:
            await self._session.close()

    async def about_nodes(self, question: AskAboutNodes) -> NodeAdvice:
        pod = await self._whole(question.pod)
        needs_objects = not all(extender.node_cache_capable for extender in question.extenders)
        objects = await self._nodes() if needs_objects else {}
        names, advice = list(question.nodes), NodeAdvice()

        def body(extender: Extender) -> dict[str, Any]:
            if extender.node_cache_capable:
                return {"Pod": pod, "Nodes": None, "NodeNames": names}
            items = [objects[name] for name in names if name in objects]
            return {"Pod": pod, "Nodes": {"metadata": {}, "items": items}, "NodeNames": None}

        for extender in question.extenders:
            if extender.filter_verb and names:
                try:
                    reply = await self.call(extender, extender.filter_verb, body(extender))
                    names = _filtered(extender, reply, names, advice)
                except ExtenderError as error:
                    _ignore_or_raise(extender, error)
        if len(names) > 1:
            scorers = (extender for extender in question.extenders if extender.prioritize_verb)
            await asyncio.gather(*(self._prioritize(each, body(each), advice) for each in scorers))
        advice.accepted.extend(names)
        return advice

    async def about_victims(self, question: AskAboutVictims) -> VictimAdvice:
        pod = await self._whole(question.pod)
        known = {victim.uid: victim for plan in question.plans for victim in plan.victims}
        advice = {
            plan.node: ([victim.uid for victim in plan.victims], plan.violations) for plan in question.plans
        }
        for extender in question.extenders:
            body: dict[str, Any] = {"Pod": pod, "NodeNameToVictims": None, "NodeNameToMetaVictims": None}
            described: dict[str, Any] = {uid: {"UID": uid} for uids, _ in advice.values() for uid in uids}
            if not extender.node_cache_capable:
                described = await self._wholes([known[uid] for uid in described if uid in known])
            body["NodeNameToMetaVictims" if extender.node_cache_capable else "NodeNameToVictims"] = {
                node: {
                    "Pods": [described[uid] for uid in uids if uid in described],
                    "NumPDBViolations": violations,
                }
                for node, (uids, violations) in advice.items()
            }
            try:
                advice = _victims(extender, await self.call(extender, extender.preempt_verb, body), advice)
            except ExtenderError as error:
                _ignore_or_raise(extender, error)
            if not advice:
                break
        return VictimAdvice(advice)

    async def call(self, extender: Extender, verb: str, body: object) -> Any:
        status, data = await self._post(extender, verb, body)
        try:
            reply = msgspec.json.decode(data)
        except UNREADABLE as error:
            if status == 200:
                raise ExtenderError(
                    extender, verb, f"its reply is not JSON: {error}", in_doubt=True
                ) from None
            reply = None
        complaint = isinstance(reply, dict) and _field(reply, "Error")
        if status != 200:
            # Some extenders send their own refusals as a 500. Any other server error may be a gateway's.
            own = status == 500 and complaint
            cause = f"it answered {status}" + (f": {complaint}" if own else "")
            raise ExtenderError(extender, verb, cause, in_doubt=leaves_doubt(status) and not own)
        if complaint:
            raise ExtenderError(extender, verb, str(complaint))
        return reply

    async def _post(self, extender: Extender, verb: str, body: object) -> tuple[int, bytearray]:
        try:
            tls = await self._tls_for(extender)
        except (BerthError, OSError, ValueError, KeyError, TypeError) as error:
            raise ExtenderError(extender, verb, f"cannot set up TLS: {error}") from error
        if self._session is None:
            connector = aiohttp.TCPConnector(limit=0)
            self._session = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
        schemes: list[str] = []
        """Of each request that was answered, which is several after a redirect."""

        async def hop(
            request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
        ) -> aiohttp.ClientResponse:
            if "https" in schemes and request.url.scheme != "https":
                raise ExtenderError(extender, verb, "it redirected from https to http", in_doubt=True)
            response = await send(request)
            schemes.append(request.url.scheme)
            return response

        try:
            async with self._session.post(
                f"{extender.url_prefix.rstrip('/')}/{verb}",
                data=msgspec.json.encode(body),
                headers={"Content-Type": "application/json"},
                timeout=aiohttp.ClientTimeout(total=extender.timeout),
                max_redirects=_MOST_REDIRECTS,
                middlewares=(hop,),
                ssl=tls,
            ) as response:
                data = bytearray()
                async for chunk in response.content.iter_any():
                    data += chunk
                    if len(data) > _LARGEST_REPLY:
                        raise ExtenderError(extender, verb, "its reply is over 256 MiB", in_doubt=True)
                return response.status, data
        except TimeoutError:
            cause = f"no reply within {extender.http_timeout}"
        except aiohttp.TooManyRedirects:
            cause = f"it redirected {_MOST_REDIRECTS} times"
        except aiohttp.ClientConnectorError as error:
            raise ExtenderError(extender, verb, str(error), in_doubt=bool(schemes)) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            # Some of these print the whole URL, which may hold a password.
            cause = type(error).__name__
        raise ExtenderError(extender, verb, cause, in_doubt=True)

    async def _prioritize(self, extender: Extender, body: object, advice: NodeAdvice) -> None:
        try:
            reply = await self.call(extender, extender.prioritize_verb, body)
            scores = [(_field(each, "Host"), _field(each, "Score") or 0) for each in reply or ()]
            for host, score in msgspec.convert(scores, list[tuple[str, int]]):
                bounded = max(-_LARGEST_SCORE, min(score, _LARGEST_SCORE))
                advice.scores[host] = advice.scores.get(host, 0) + bounded * extender.weight * 10
        except (ExtenderError, *_MISSHAPEN) as error:
            log.warning("Going on without an extender's scores", extender=extender.label, error=str(error))

    async def _whole(self, pod: Pod) -> msgspec.Raw:
        return msgspec.Raw(await self._client.request("GET", pod_path(pod)))

    async def _wholes(self, pods: Sequence[Pod]) -> dict[str, msgspec.Raw]:
        found: dict[str, msgspec.Raw] = {}
        for start in range(0, len(pods), 16):
            batch = pods[start : start + 16]
            replies = await asyncio.gather(*map(self._whole, batch), return_exceptions=True)
            for pod, reply in zip(batch, replies, strict=True):
                if not isinstance(reply, BaseException):
                    found[pod.uid] = reply
                elif not (isinstance(reply, ApiError) and reply.status == 404):
                    raise reply
        return found

    async def _nodes(self) -> dict[str, msgspec.Raw]:
        """Each node's whole JSON, from the API server's cache, since Berth keeps only some fields."""
        body = await self._client.request("GET", "/api/v1/nodes", params={"resourceVersion": 0})
        try:
            items = msgspec.json.decode(body, type=_RawList).items
            return {msgspec.json.decode(item, type=wire.Object).metadata.name: item for item in items}
        except UNREADABLE as error:
            raise Unreachable(f"cannot read the nodes: {error}") from error

    async def _tls_for(self, extender: Extender) -> ssl.SSLContext | bool:
        if not extender.url_prefix.startswith("https"):
            return True  # Should it redirect to https, that is verified against the system's authorities.
        now, key = time.monotonic(), (extender.ca_bundle, extender.client_cert_secret_name)
        self._tls = {key: entry for key, entry in self._tls.items() if now - entry[0] < _TLS_SECONDS}
        if key in self._tls:
            return self._tls[key][1]
        context = client_context(cadata=b64decode(extender.ca_bundle).decode("ascii", "ignore") or None)
        if name := extender.client_cert_secret_name:
            data = await self._secret(name)
            with NamedTemporaryFile(buffering=0) as file:
                file.write(b64decode(data["tls.crt"]) + b"\n" + b64decode(data["tls.key"]))
                context.load_cert_chain(file.name, password=b"")
        self._tls[key] = now, context
        return context

    async def _secret(self, name: str) -> Any:
        path = f"/api/v1/namespaces/{self._namespace}/secrets/{quote(name, safe='')}"
        try:
            return msgspec.json.decode(await self._client.request("GET", path))["data"]
        except ApiError as error:
            if error.status != 403:
                raise
            raise ValueError(f"Berth needs the right to get the Secret {self._namespace}/{name}") from error


_MISSHAPEN = (AttributeError, KeyError, TypeError, msgspec.ValidationError)


def _field(reply: dict[str, Any], name: str) -> Any:
    """A field of a reply, in upper or lower case. Go ignores the case of keys, so extenders write either."""
    return next((value for key, value in reply.items() if key.lower() == name.lower()), None)


def _filtered(extender: Extender, reply: Any, asked: list[str], advice: NodeAdvice) -> list[str]:
    try:
        names = _field(reply, "NodeNames") if extender.node_cache_capable else None
        if names is None:
            items = _field(_field(reply, "Nodes") or {}, "items") or ()
            names = [_field(_field(item, "metadata"), "name") for item in items]
        kept = msgspec.convert(names, set[str])
        failed = msgspec.convert(_field(reply, "FailedNodes") or {}, dict[str, str])
        hopeless = msgspec.convert(_field(reply, "FailedAndUnresolvableNodes") or {}, dict[str, str])
    except _MISSHAPEN as error:
        raise ExtenderError(
            extender, extender.filter_verb, f"its reply has the wrong shape: {error}"
        ) from None
    if unknown := kept.difference(asked):
        raise ExtenderError(
            extender, extender.filter_verb, f"it returned {min(unknown)!r}, which was not offered"
        )
    advice.rejected.update(
        {name: hopeless.get(name, failed.get(name, "")) for name in asked if name not in kept}
    )
    advice.unresolvable.extend(hopeless)
    return [name for name in asked if name in kept]


def _victims(extender: Extender, reply: Any, offered: Iterable[str]) -> dict[str, tuple[list[str], int]]:
    try:
        chosen = {
            node: (
                [_field(pod, "UID") for pod in _field(each, "Pods") or ()],
                _field(each, "NumPDBViolations") or 0,
            )
            for node, each in (_field(reply, "NodeNameToMetaVictims") or {}).items()
            if node in offered
        }
        return msgspec.convert(chosen, dict[str, tuple[list[str], int]])
    except _MISSHAPEN as error:
        raise ExtenderError(
            extender, extender.preempt_verb, f"its reply has the wrong shape: {error}"
        ) from None


def _ignore_or_raise(extender: Extender, error: ExtenderError) -> None:
    if not extender.ignorable:
        raise error
    log.warning("Going on without an ignorable extender", error=str(error))
