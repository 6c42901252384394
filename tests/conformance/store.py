"""The objects on the API server, as it last returned them."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from unittest import mock

from berth.model.api.kinds import KINDS
from berth.sandbox import Sandbox
from berth.testing.builders import Manifest
from tests.conformance.dice import NAMESPACES
from tests.support.parts import manifest

_PLURALS = {kind.name: kind.plural for kind in KINDS}
_APISERVER_ARGS = (
    # Without these plugins a pod states its own priority and overhead, and nothing waits for a controller.
    "--disable-admission-plugins=Priority,RuntimeClass,ServiceAccount,StorageObjectInUseProtection,"
    "TaintNodesByCondition,PodSecurity,ResourceQuota,LimitRanger",
    # So that the lists with which kube-scheduler starts cannot be stale.
    "--watch-cache=false",
    # Nobody reads events, and writing them would be a fifth of the work.
    "--runtime-config=events.k8s.io/v1=false,/v1/events=false",
    "--enable-priority-and-fairness=false",
)


@contextmanager
def control_plane(gates: Mapping[str, bool] | None = None) -> Iterator[Sandbox]:
    sandbox = Sandbox(
        version="1.34.3", controllers=(), kubelets=False, apiserver_args=_APISERVER_ARGS, feature_gates=gates
    )
    with ExitStack() as cleanup:
        # The programs read this as they start, and then spend memory instead of CPU.
        with mock.patch.dict(os.environ, GOGC="400"):
            cleanup.enter_context(sandbox)
        yield sandbox


class Store:
    def __init__(self, sandbox: Sandbox) -> None:
        self.api = sandbox.api
        self.objects: dict[str, Manifest] = {}
        """By path."""
        self._collections: set[str] = set()
        for name, labels in NAMESPACES.items():
            self.create(manifest("Namespace", name, labels))
        self._collections.clear()
        self._lasting = dict(self.objects)

    def create(self, made: Manifest) -> Manifest:
        """Also writes what the API server drops from a new object: its status, and that it is deleted."""
        metadata = dict(made["metadata"])
        leaving = metadata.pop("deletionTimestamp", None)
        self._collections.add(_collection(made))
        stored = self._keep(self.api.request("POST", _collection(made), made | {"metadata": metadata}))
        if "status" in made and made["kind"] != "Node":
            stored = self.patch(stored, {"status": made["status"]}, "/status")
        return self.terminate(stored) if leaving else stored

    def patch(self, stored: Manifest, patch: Manifest, subresource: str = "") -> Manifest:
        return self._keep(self.api.request("PATCH", path(stored) + subresource, patch))

    def read(self, stored: Manifest) -> Manifest:
        return self._keep(self.api.request("GET", path(stored)))

    def terminate(self, stored: Manifest) -> Manifest:
        """With no kubelet and no controller, the object stays."""
        return self._keep(self.api.request("DELETE", path(stored)))

    def remove(self, stored: Manifest) -> None:
        self.api.request("DELETE", f"{path(stored)}?gracePeriodSeconds=0")
        del self.objects[path(stored)]

    def find(self, kind: str, test: Callable[[Manifest], object] = bool) -> list[Manifest]:
        return [stored for stored in self.objects.values() if stored["kind"] == kind and test(stored)]

    def clear(self) -> None:
        for stored in list(self.objects.values()):
            if stored["metadata"].get("finalizers"):
                self.patch(stored, {"metadata": {"finalizers": None}})
        for collection in self._collections:
            self.api.request("DELETE", f"{collection}?gracePeriodSeconds=0&propagationPolicy=Background")
        self._collections.clear()
        self.objects = dict(self._lasting)

    def _keep(self, stored: Manifest) -> Manifest:
        stored["metadata"].pop("managedFields", None)
        self.objects[path(stored)] = stored
        return stored


def path(made: Manifest) -> str:
    return f"{_collection(made)}/{made['metadata']['name']}"


def _collection(made: Manifest) -> str:
    root = "/api/v1" if made["apiVersion"] == "v1" else f"/apis/{made['apiVersion']}"
    namespace = made["metadata"].get("namespace")
    return f"{root}{f'/namespaces/{namespace}' if namespace else ''}/{_PLURALS[made['kind']]}"
