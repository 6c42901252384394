"""Creates a workload's objects once, and gives each run a control plane on a copy of etcd's data."""

import asyncio
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, groupby
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory

from berth.kube.client import Client, collection_path
from berth.kube.credentials import load_credentials
from berth.sandbox import Process, Sandbox
from berth.sandbox.processes import Command
from berth.testing.builders import Manifest
from tests.benchmarks.workloads import Size, Workload

MANIFESTS = Path(__file__).parents[2] / "manifests"
WRITERS = 32
CLUSTER_SCOPED = {"Namespace": "namespaces", "Node": "nodes", "PriorityClass": "priorityclasses"}

PodKey = tuple[str, str]
"""A namespace and a name."""


@dataclass(frozen=True)
class Seed:
    data: Path
    backlog: frozenset[PodKey]


class ControlPlane(Sandbox):
    """Only etcd and the API server, so that nothing else competes for the cores."""

    def __init__(self, seed: Seed | None = None) -> None:
        super().__init__(controllers=(), kubelets=False, taint_new_nodes=False)
        self._seed = seed

    def spawn(self, name: str, command: Command, env: Mapping[str, str] | None = None) -> Process:
        if name == "etcd" and self._seed:
            shutil.copytree(self._seed.data, self.folder / "etcd")
        return super().spawn(name, command, env)


@contextmanager
def seeded(workload: Workload, size: Size) -> Iterator[Seed]:
    backlog = list(workload.backlog(size))
    keys = frozenset((_namespace(pod), pod["metadata"]["name"]) for pod in backlog)
    with TemporaryDirectory(prefix="berth-bench-") as folder:
        seed = Seed(Path(folder) / "etcd", keys)
        with ControlPlane() as plane:
            plane.kubectl("apply", "-k", MANIFESTS)
            plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
            asyncio.run(_create_all(plane.kubeconfig, chain(workload.cluster(size), backlog)))
            # Each sandbox creates this account as it starts.
            plane.api.request("DELETE", "/api/v1/namespaces/default/serviceaccounts/default")
            plane.stop_apiserver()
            plane.components["etcd"].stop(timeout=120)
            shutil.move(plane.folder / "etcd", seed.data)
        yield seed


async def _create_all(kubeconfig: Path, objects: Iterable[Manifest]) -> None:
    async def write(shared: Iterator[Manifest]) -> None:
        for manifest in shared:
            await client.request("POST", _path(manifest), manifest)

    async with Client(load_credentials(kubeconfig), "berth-bench") as client:
        for _, batch in groupby(objects, itemgetter("kind")):
            await asyncio.gather(*(write(batch) for _ in range(WRITERS)))


def _path(manifest: Manifest) -> str:
    kind = manifest["kind"]
    plural = CLUSTER_SCOPED.get(kind) or f"namespaces/{_namespace(manifest)}/{kind.lower()}s"
    return collection_path(manifest["apiVersion"], plural)


def _namespace(manifest: Manifest) -> str:
    return manifest["metadata"].get("namespace", "default")
