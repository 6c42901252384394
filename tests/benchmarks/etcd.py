"""Writes straight to a sandbox's etcd, where going through the API server would take too long."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice

_PER_TRANSACTION = 100


def pod_key(namespace: str, name: str) -> bytes:
    return f"/registry/pods/{namespace}/{name}".encode()


def take(port: int, key: bytes) -> bytes:
    """Deletes a value and returns it."""
    return b64decode(_call(port, "deleterange", {"key": _text(key), "prev_kv": True})["prev_kvs"][0]["value"])


def put_all(port: int, entries: Iterator[tuple[bytes, bytes]]) -> None:
    while batch := list(islice(entries, _PER_TRANSACTION)):
        puts = [{"requestPut": {"key": _text(key), "value": _text(value)}} for key, value in batch]
        _call(port, "txn", {"success": puts})


def _text(data: bytes) -> str:
    return b64encode(data).decode()


def _call(port: int, verb: str, body: dict) -> dict:
    with closing(HTTPConnection("127.0.0.1", port, timeout=120)) as etcd:
        etcd.request("POST", f"/v3/kv/{verb}", json.dumps(body))
        response = etcd.getresponse()
        reply = json.load(response)
    assert response.status == 200, reply
    return reply
