"""Creates a workload's objects once, and gives each run a control plane on a copy of etcd's data."""

import asyncio
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path

from berth.kube.connection.client import Client, collection_path
from berth.kube.connection.credentials import load_credentials
from berth.sandbox import Process, Sandbox
from berth.sandbox.processes import Command
from berth.testing.builders import Manifest
from tests.benchmarks.copies import create_original, multiply
from tests.benchmarks.workloads import Size, Workload
from tests.support.paths import MANIFESTS

WRITERS = 32
CLUSTER_SCOPED = {
    "Namespace": "namespaces",
    "Node": "nodes",
    "PriorityClass": "priorityclasses",
    "DeviceClass": "deviceclasses",
    "ResourceSlice": "resourceslices",
    "Queue": "queues",
}

PodKey = tuple[str, str]
"""A namespace and a name."""


class ControlPlane(Sandbox):
    """Only etcd and the API server, so that nothing else competes for the cores."""

    def __init__(self, seed: Path | None = None, *flags: str) -> None:
        super().__init__(controllers=(), kubelets=False, taint_new_nodes=False, apiserver_args=flags)
        self._seed = seed

    @property
    def etcd_port(self) -> int:
        return self._commands.etcd_port

    def spawn(self, name: str, command: Command, env: Mapping[str, str] | None = None) -> Process:
        if name == "etcd" and self._seed:
            shutil.copytree(self._seed, self.folder / "etcd")
        return super().spawn(name, command, env)


def make_seed(workload: Workload, size: Size, seed: Path) -> None:
    """Leaves etcd's data in that folder: all that exists when the scheduler starts."""
    waiting = () if workload.one_at_a_time else (workload.unschedulable or workload.backlog)(size)
    with ControlPlane() as plane:
        plane.kubectl("apply", "-k", MANIFESTS)
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        asyncio.run(create_all(plane.kubeconfig, chain(workload.cluster(size), waiting)))
        originals = [create_original(plane, copies) for copies in workload.running(size)]
        # Each sandbox creates this account as it starts.
        plane.api.request("DELETE", "/api/v1/namespaces/default/serviceaccounts/default")
        plane.stop_apiserver()
        multiply(plane.etcd_port, originals)
        plane.components["etcd"].stop(timeout=120)
        shutil.move(plane.folder / "etcd", seed)


async def create_all(kubeconfig: Path, objects: Iterable[Manifest]) -> None:
    await _send_all(kubeconfig, objects, lambda manifest: ("POST", path_of(manifest), manifest))


async def recreate_all(kubeconfig: Path, objects: list[Manifest]) -> None:
    at_once = {"gracePeriodSeconds": 0}
    await _send_all(
        kubeconfig, objects, lambda each: ("DELETE", f"{path_of(each)}/{key_of(each)[1]}", at_once)
    )
    await create_all(kubeconfig, objects)


async def _send_all(
    kubeconfig: Path, objects: Iterable[Manifest], request: Callable[[Manifest], tuple]
) -> None:
    async def write(shared: Iterator[Manifest]) -> None:
        for manifest in shared:
            await client.request(*request(manifest))

    async with Client(load_credentials(kubeconfig), "berth-bench") as client:
        for _, batch in groupby(objects, itemgetter("kind")):
            await asyncio.gather(*(write(batch) for _ in range(WRITERS)))


def path_of(manifest: Manifest) -> str:
    kind = manifest["kind"]
    plural = CLUSTER_SCOPED.get(kind) or f"namespaces/{key_of(manifest)[0]}/{kind.lower()}s"
    return collection_path(manifest["apiVersion"], plural)


def key_of(manifest: Manifest) -> PodKey:
    return manifest["metadata"].get("namespace", "default"), manifest["metadata"]["name"]
