"""Plays metrics-server: `python -m berth.sandbox.metrics KUBECONFIG FOLDER`.

It prints its port. Each answer is worked out from the nodes and pods as they are at that moment.
"""

import asyncio
import math
import socket
import ssl
import sys
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import uvloop
from aiohttp import web

from berth.kube.connection.client import Client
from berth.kube.connection.credentials import load_credentials
from berth.kube.reads.listing import Page, decode
from berth.model import wire
from berth.model.errors import BerthError
from berth.model.nodes.load import NODE_SAMPLES
from berth.model.pods.pod import parse_pod
from berth.model.values.frozen import EMPTY
from berth.model.values.quantity import CPU, MEMORY, exact, rounded
from berth.model.values.text import timestamp
from berth.sandbox.aggregation import ROOT
from berth.sandbox.simulation import SAMPLE_AGE, Manifest
from berth.simulated.annotations import CPU_USE, MEMORY_USE

_ANNOTATIONS = {CPU: CPU_USE, MEMORY: MEMORY_USE}
_POD_SAMPLES = "PodMetrics"
_RUNNING = "status.phase=Running"


def sample_of(node: wire.Object, running: list[wire.Pod], now: float) -> Manifest | None:
    """None for a node that is not measured."""
    if (age := _age(node)) >= now:
        return None
    parts = [_use(node, EMPTY), *(_use(pod, parse_pod(pod).held) for pod in running)]
    return _heading(NODE_SAMPLES.name, node, now - age) | {"usage": _total(parts)}


def pod_sample_of(pod: wire.Pod, now: float) -> Manifest:
    """The first container stands for the whole pod."""
    container = {"name": pod.spec.containers[0].name, "usage": _total([_use(pod, parse_pod(pod).held)])}
    sample = _heading(_POD_SAMPLES, pod, now)
    sample["metadata"]["namespace"] = pod.metadata.namespace
    return sample | {"containers": [container]}


def _heading(kind: str, subject: wire.Object, taken: float) -> Manifest:
    return {
        "apiVersion": NODE_SAMPLES.api_version,
        "kind": kind,
        "metadata": {"name": subject.metadata.name, "labels": subject.metadata.labels or {}},
        "timestamp": timestamp(taken),
        "window": "1s",
    }


def _total(parts: list[dict[str, int]]) -> dict[str, str]:
    cpu, memory = (sum(part[resource] for part in parts) for resource in (CPU, MEMORY))
    return {CPU: f"{cpu * 10**6}n", MEMORY: f"{math.ceil(memory / 1024)}Ki"}


def _use(subject: wire.Object, otherwise: Mapping[str, int]) -> dict[str, int]:
    use, annotations = {}, subject.metadata.annotations or {}
    for resource, annotation in _ANNOTATIONS.items():
        try:
            said = rounded(exact({resource: annotations[annotation]})) if annotation in annotations else None
        except BerthError as error:
            raise BerthError(f"{annotation} of {subject.metadata.name}: {error}") from None
        use[resource] = (said or otherwise).get(resource, 0)
    return use


def _age(node: wire.Object) -> float:
    text = (node.metadata.annotations or {}).get(SAMPLE_AGE, "0")
    if text != "inf" and not text.isdecimal():
        raise BerthError(f"{SAMPLE_AGE} of {node.metadata.name}: {text[:40]!r} is not whole seconds, or inf")
    return float(text)


class MetricsService:
    def __init__(self, client: Client) -> None:
        self._client = client

    async def discover(self, _: web.Request) -> web.Response:
        shared = {"singularName": "", "verbs": ["get", "list"]}
        resources = [
            {**shared, "name": NODE_SAMPLES.plural, "kind": NODE_SAMPLES.name, "namespaced": False},
            {**shared, "name": "pods", "kind": _POD_SAMPLES, "namespaced": True},
        ]
        index = {"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": NODE_SAMPLES.api_version}
        return web.json_response({**index, "resources": resources})

    async def nodes(self, request: web.Request) -> web.Response:
        return await _answer(request, NODE_SAMPLES.name, self._of_nodes)

    async def pods(self, request: web.Request) -> web.Response:
        return await _answer(request, _POD_SAMPLES, partial(self._of_pods, request.match_info))

    async def _of_nodes(self, selector: str) -> list[Manifest]:
        # Before the lists, so that a sample never claims to cover a pod that they do not show as running.
        now, running = time.time(), defaultdict(list)
        for pod in await self._list("pods", wire.Pod, fieldSelector=_RUNNING):
            running[pod.spec.node_name].append(pod)
        nodes = await self._list("nodes", wire.Object, labelSelector=selector)
        return list(filter(None, (sample_of(node, running[node.metadata.name], now) for node in nodes)))

    async def _of_pods(self, path: Mapping[str, str], selector: str) -> list[Manifest]:
        fields = ",".join([_RUNNING, *(f"metadata.{field}={value}" for field, value in path.items())])
        pods = await self._list("pods", wire.Pod, fieldSelector=fields, labelSelector=selector)
        return [pod_sample_of(pod, time.time()) for pod in pods]

    async def _list(self, plural: str, shape: type[wire.Object], **params: str) -> list[Any]:
        body = await self._client.request("GET", f"/api/v1/{plural}", params=params, attempts=1)
        return decode(body, Page[shape]).items or []  # type: ignore[valid-type]


async def _answer(
    request: web.Request, kind: str, measure: Callable[[str], Awaitable[list[Manifest]]]
) -> web.Response:
    try:
        samples = await measure(request.query.get("labelSelector", ""))
    except BerthError as error:
        return _failure(500, "InternalError", str(error))
    if (name := request.match_info.get("name")) is None:
        header = {"apiVersion": NODE_SAMPLES.api_version, "kind": f"{kind}List", "metadata": {}}
        return web.json_response({**header, "items": samples})
    found = next((each for each in samples if each["metadata"]["name"] == name), None)
    return web.json_response(found) if found else _failure(404, "NotFound", f"{name} has no sample")


def _failure(code: int, reason: str, message: str) -> web.Response:
    status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": reason, "message": message}
    return web.json_response({**status, "code": code}, status=code)


async def _main(kubeconfig: str, folder: Path) -> None:
    # The API server checks the caller's rights, so only a certificate of the sandbox is let in.
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "ca.crt")
    tls.load_cert_chain(folder / "metrics.crt", folder / "metrics.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    async with Client(load_credentials(kubeconfig, None), "berth-sandbox-metrics") as client:
        service, app = MetricsService(client), web.Application()
        app.router.add_get(ROOT, service.discover)
        for path in ("nodes", "nodes/{name}"):
            app.router.add_get(f"{ROOT}/{path}", service.nodes)
        for path in ("pods", "namespaces/{namespace}/pods", "namespaces/{namespace}/pods/{name}"):
            app.router.add_get(f"{ROOT}/{path}", service.pods)
        runner, listener = web.AppRunner(app), socket.create_server(("127.0.0.1", 0))
        await runner.setup()
        await web.SockSite(runner, listener, ssl_context=tls).start()
        print("port", listener.getsockname()[1], flush=True)
        await asyncio.Future()


if __name__ == "__main__":
    uvloop.run(_main(sys.argv[1], Path(sys.argv[2])))
