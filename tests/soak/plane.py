"""The control plane that soaks and sabotage trials take turns on."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count

from berth.sandbox import Sandbox
from tests.support.harness import Cluster
from tests.support.janitor import Janitor
from tests.support.paths import MANIFESTS

# Without the taint eviction controller, every removal is Berth's, a rollout's or the soak's.
CONTROLLERS = (
    "deployment",
    "replicaset",
    "statefulset",
    "job",
    "disruption",
    "persistentvolume-binder",
    "pvc-protection",
    "pv-protection",
    "resourceclaim-controller",
)


class Plane:
    def __init__(self, sandbox: Sandbox) -> None:
        sandbox.kubectl("apply", "-k", MANIFESTS / "podgroup")
        sandbox.kubectl("wait", "crd", "--all", "--for=condition=Established")
        self._sandbox, self._janitor, self._serial = sandbox, Janitor(sandbox), count()
        self._janitor.install()

    def fresh_cluster(self) -> Cluster:
        """Deletes what the last one held."""
        if serial := next(self._serial):
            self._janitor.sweep()
        return Cluster(self._sandbox, f"soak-{serial}", self._janitor.resources)


@contextmanager
def control_plane() -> Iterator[Plane]:
    with Sandbox(controllers=CONTROLLERS, taint_new_nodes=False) as sandbox:
        yield Plane(sandbox)
