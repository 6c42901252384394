"""Creates and deletes placeholders. `berth.engine.other_schedulers.placeholders` says what they are for."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from berth.engine.decisions import AddPlaceholder
from berth.kube.connection.client import Client
from berth.kube.connection.errors import ApiError, Unreachable
from berth.kube.writes.writer import Failure, Rank, Write, Writer
from berth.model import wire
from berth.model.pods.placeholder import ACCOUNT, DEFAULT_SCHEDULER, PLACEHOLDER
from berth.model.values.quantity import spelled
from berth.model.values.text import timestamp

OnEnd = Callable[[Failure | None], None]


class _Account(msgspec.Struct):
    """The ServiceAccount that owns the placeholders."""

    metadata: wire.Metadata


def placeholder_manifest(wanted: AddPlaceholder, namespace: str, owner: wire.Metadata) -> dict[str, Any]:
    """The pod that stands for a placeholder.

    It meets the `restricted` Pod Security level. It stays gated, so its image is never pulled.
    """
    amounts = {name: spelled(name, amount) for name, amount in wanted.requests.items()}
    container = {
        "name": "placeholder",
        "image": "pause",
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": wanted.name,
            "namespace": namespace,
            "labels": {PLACEHOLDER: "true"},
            "annotations": {f"{PLACEHOLDER}-for": f"{wanted.pod.namespace}/{wanted.pod.name}"},
            "ownerReferences": [
                {"apiVersion": "v1", "kind": "ServiceAccount", "name": owner.name, "uid": owner.uid}
            ],
        },
        "spec": {
            "schedulerName": DEFAULT_SCHEDULER,
            "schedulingGates": [{"name": PLACEHOLDER}],
            "priorityClassName": wanted.priority_class,
            "serviceAccountName": owner.name,
            "automountServiceAccountToken": False,
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
        },
    }


class _Creation(Write):
    """A write that creates a placeholder, and then nominates it, since a new pod's status is dropped."""

    rank = Rank.BINDING
    attempts = 4

    def __init__(self, wanted: AddPlaceholder, namespace: str, on_end: OnEnd) -> None:
        self._wanted, self._namespace, self._on_end = wanted, namespace, on_end

    async def attempt(self, client: Client) -> None:
        pods = _pods(self._namespace)
        manifest = placeholder_manifest(self._wanted, self._namespace, await self._owner(client))
        try:
            await client.request_once("POST", pods, manifest)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
        nomination = {"status": {"nominatedNodeName": self._wanted.node}}
        await client.request_once("PATCH", f"{pods}/{self._wanted.name}/status", nomination)

    def finished(self, failure: Failure | None) -> None:
        self._on_end(failure)

    async def _owner(self, client: Client) -> wire.Metadata:
        """The metadata of the ServiceAccount that owns the placeholders.

        It is read each time, since the garbage collector would delete a pod that names an earlier UID.
        """
        accounts = f"/api/v1/namespaces/{self._namespace}/serviceaccounts"
        try:
            body = await client.request_once("GET", f"{accounts}/{ACCOUNT}")
        except ApiError as error:
            if error.status != 404:
                raise
            # Berth is run by hand, with only its namespace and CRDs installed.
            body = await client.request_once("GET", f"{accounts}/default")
        try:
            return msgspec.json.decode(body, type=_Account).metadata
        except msgspec.DecodeError as error:
            raise Unreachable(f"cannot read the ServiceAccount: {error}") from error


class _Deletion(Write):
    """A write that deletes one placeholder."""

    rank = Rank.BINDING
    attempts = None

    def __init__(self, path: str, on_end: OnEnd) -> None:
        self._path, self._on_end = path, on_end

    async def attempt(self, client: Client) -> None:
        await client.request_once("DELETE", self._path)

    def finished(self, failure: Failure | None) -> None:
        self._on_end(failure)


class _Renewal(Write):
    """A write that changes a placeholder, so that kube-scheduler notices it.

    A kube-scheduler that has just started heeds a gated pod's nomination only once the pod changes.
    """

    rank = Rank.CONDITION
    attempts = 1

    def __init__(self, path: str) -> None:
        self._path = path

    async def attempt(self, client: Client) -> None:
        status = {"message": f"Berth still kept this room at {timestamp(time.time())}."}
        await client.request_once("PATCH", f"{self._path}/status", {"status": status})

    def finished(self, failure: Failure | None) -> None:
        """The next renewal makes up for one that failed."""


class PlaceholderWriter:
    """Creates, renews and deletes placeholders. Other writes can wait for those asked for earlier."""

    def __init__(self, writer: Writer, namespace: str) -> None:
        self._writer, self._namespace = writer, namespace
        self._creating: dict[str, list[Callable[[], None]]] = {}
        """For each placeholder that is being written, what waits for it."""

    def create(self, wanted: AddPlaceholder, on_end: OnEnd) -> None:
        def ended(failure: Failure | None) -> None:
            on_end(failure)
            for action in self._creating.pop(wanted.name):
                action()

        self._creating[wanted.name] = []
        self._writer.submit(_Creation(wanted, self._namespace, ended))

    def delete(self, name: str, on_end: OnEnd) -> None:
        deletion = _Deletion(f"{_pods(self._namespace)}/{name}", on_end)
        self._after([name], partial(self._writer.submit, deletion))

    def renew(self, name: str) -> None:
        self._writer.submit(_Renewal(f"{_pods(self._namespace)}/{name}"))

    def after_creations(self, action: Callable[[], None]) -> None:
        """Runs the action once those that are being written now are there, or have failed."""
        self._after(list(self._creating), action)

    def _after(self, names: list[str], action: Callable[[], None]) -> None:
        while names and names[-1] not in self._creating:
            names.pop()
        if names:
            self._creating[names[-1]].append(partial(self._after, names, action))
        else:
            action()


def _pods(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/pods"
