"""The most that the API server allows: a client that decides nothing and watches nothing.

It binds every pending pod to the nodes in turn, and then writes an event for each. Its requests are prepared
beforehand and written straight to their sockets, so that it leaves the cores to the server.
"""

import asyncio
import json
import re
import signal
import sys
from collections.abc import Iterator
from itertools import cycle
from urllib.parse import urlsplit

import uvloop

from berth.kube.connection.client import Client
from berth.kube.connection.credentials import Credentials, load_credentials

CONNECTIONS = 32


def post(credentials: Credentials, path: str, body: dict) -> bytes:
    data = json.dumps(body)
    headers = (
        f"Host: localhost\r\nAuthorization: {credentials.authorization}\r\nContent-Type: application/json"
    )
    return f"POST {path} HTTP/1.1\r\n{headers}\r\nContent-Length: {len(data)}\r\n\r\n{data}".encode()


def binding(pod: dict, node: str) -> tuple[str, dict]:
    body = {"apiVersion": "v1", "kind": "Binding", "metadata": pod, "target": {"kind": "Node", "name": node}}
    return "/api/v1/namespaces/{namespace}/pods/{name}/binding".format(**pod), body


def event(pod: dict, node: str) -> tuple[str, dict]:
    return "/apis/events.k8s.io/v1/namespaces/{namespace}/events".format(**pod), {
        "apiVersion": "events.k8s.io/v1",
        "kind": "Event",
        "metadata": {"name": pod["uid"]},
        "eventTime": "2025-01-01T00:00:00.000000Z",
        "reportingController": "berth",
        "reportingInstance": "ceiling",
        "type": "Normal",
        "reason": "Scheduled",
        "action": "Binding",
        "note": f"Successfully assigned {pod['namespace']}/{pod['name']} to {node}",
        "regarding": {"apiVersion": "v1", "kind": "Pod", **pod},
    }


async def send(credentials: Credentials, requests: Iterator[bytes]) -> None:
    server = urlsplit(credentials.server)
    reader, writer = await asyncio.open_connection(server.hostname, server.port, ssl=credentials.tls)
    for request in requests:
        writer.write(request)
        head = await reader.readuntil(b"\r\n\r\n")
        length = re.search(rb"Content-Length: (\d+)", head)
        body = await (reader.readexactly(int(length[1])) if length else reader.readuntil(b"\r\n0\r\n\r\n"))
        assert head.startswith(b"HTTP/1.1 201"), body
    writer.close()


async def main(credentials: Credentials) -> None:
    async def listed(plural: str, selector: str = "") -> list[dict]:
        params = {"resourceVersion": 0, "fieldSelector": selector}
        items = json.loads(await client.request("GET", f"/api/v1/{plural}", params=params))["items"]
        return [{key: item["metadata"].get(key) for key in ("namespace", "name", "uid")} for item in items]

    async with Client(credentials) as client:
        nodes = [node["name"] for node in await listed("nodes")]
        pairs = list(zip(await listed("pods", "spec.nodeName=,spec.schedulerName=berth"), cycle(nodes)))
    for requests in [iter([post(credentials, *kind(*pair)) for pair in pairs]) for kind in (binding, event)]:
        await asyncio.gather(*(send(credentials, requests) for _ in range(CONNECTIONS)))


if __name__ == "__main__":
    uvloop.run(main(load_credentials(sys.argv[1])))
    signal.pause()
