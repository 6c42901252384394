"""PodGroups, in the form that scheduler-plugins defined and that Kubeflow, KubeRay and Spark emit."""

from datetime import datetime

from msgspec import field

from berth.model import wire
from berth.model.quantity import Resources, exact, rounded
from berth.model.record import Record, Value

API_VERSION = "scheduling.x-k8s.io/v1alpha1"
GANG_LABEL = "scheduling.x-k8s.io/pod-group"
TOPOLOGY_KEY = "berth.dev/topology-key"
_DEFAULT_TIMEOUT = 60


class Gang(Value, frozen=True):
    """The name of a PodGroup, which may not exist yet."""

    namespace: str
    name: str


class PodGroup(Record, frozen=True):
    min_member: int
    min_resources: Resources
    timeout: int
    topology_key: str
    succeeded: int
    """Members that have finished still count toward `min_member`."""
    status: "GroupStatus"


class _Spec(wire.Wire):
    min_member: int = 1
    min_resources: wire.Quantities = None
    schedule_timeout_seconds: int | None = None


class GroupStatus(wire.Wire):
    phase: str = ""
    occupied_by: str = ""
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    schedule_start_time: datetime | None = None


class WirePodGroup(wire.Object):
    spec: _Spec = field(default_factory=_Spec)
    status: GroupStatus = field(default_factory=GroupStatus)


def parse_pod_group(group: WirePodGroup) -> PodGroup:
    metadata, spec = group.metadata, group.spec
    return PodGroup(
        uid=metadata.uid,
        namespace=metadata.namespace,
        name=metadata.name,
        min_member=max(spec.min_member, 1),
        min_resources=rounded(exact(spec.min_resources)),
        timeout=spec.schedule_timeout_seconds or _DEFAULT_TIMEOUT,
        topology_key=(metadata.annotations or {}).get(TOPOLOGY_KEY, ""),
        succeeded=group.status.succeeded,
        status=group.status,
    )
