"""The pod that a controller would make in the place of one that is evicted.

That is its template, after admission. Berth cannot run admission, but the present pod shows what it does:
whatever the pod has and the template does not speak of is taken to be added again. That covers injected
containers, default requests, overhead, priority and tolerations.
"""

from collections.abc import Iterator, Mapping
from typing import Protocol, TypeVar

from msgspec.structs import replace

from berth.model import wire
from berth.model.devices.device_claims import DeviceClaim
from berth.model.gangs.template_gangs import Job
from berth.model.pods.admission import ADOPTED, DEFAULT_SCHEDULER
from berth.model.pods.adoption import adopter
from berth.model.pods.pod import DeviceClaimUse, Pod, with_spec, written_spec
from berth.model.policies.eviction import belongs_to_node
from berth.model.record import Record
from berth.model.storage.storage import Claim, StorageClass
from berth.model.storage.volumes import Volumes, parse_volumes
from berth.model.values.frozen import shared
from berth.model.values.quantity import nanos
from berth.model.workloads.groupings import (
    Controller,
    Namespace,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
)

R = TypeVar("R", bound=Record)

_CONTROLLERS = {kind.__name__: kind for kind in (ReplicaSet, ReplicationController, StatefulSet)}
_REVISION = "controller-revision-hash"
SIZED_BY_VPA = "vpaObservedContainers"
_TRAINING_JOB = "training.kubeflow.org/job-name"


class Lookup(Protocol):
    """The type of `cluster.objects.get`."""

    def __call__(self, kind: type[R], name: str, namespace: str = "") -> R | None: ...


def controller_of(pod: Pod, get: Lookup) -> Controller | None:
    owner = pod.owner
    if owner is None or owner.kind not in _CONTROLLERS:
        return None
    found = get(_CONTROLLERS[owner.kind], owner.name, pod.namespace)
    return found if found is not None and found.uid == owner.uid else None


def is_replica(pod: Pod) -> bool:
    """Whether it is a service's pod. Any other controller's pod may hold work that a restart loses."""
    # Older MPIJobs run their workers as a StatefulSet.
    return pod.owner is not None and pod.owner.kind in _CONTROLLERS and _TRAINING_JOB not in pod.labels


def is_lasting(pod: Pod) -> bool:
    """Whether it will never end by itself: it is a service's pod, or belongs to its node."""
    return (pod.owner is not None and pod.owner.kind in _CONTROLLERS) or belongs_to_node(pod)


def lineage(pod: Pod) -> str:
    """A key that is equal for a pod and its replacement.

    It is the controller's UID where the pods are interchangeable, and otherwise the pod's own name.
    """
    return f"{pod.namespace}/{pod.name}" if keeps_its_name(pod) or pod.owner is None else pod.owner.uid


def keeps_its_name(pod: Pod) -> bool:
    """Whether the pod's replacement has the same name, and so can be made only once the pod has gone."""
    return pod.owner is None or pod.owner.kind == "StatefulSet"


def with_next_scheduler(coming: Pod, pod: Pod, get: Lookup) -> Pod:
    """The successor with the scheduler that it would name. The namespace's label may have gone by now."""
    name = _next_scheduler(pod, get)
    if name == coming.spec.scheduler_name:
        return coming
    return replace(coming, spec=replace(coming.spec, scheduler_name=name))


def _next_scheduler(pod: Pod, get: Lookup) -> str:
    written = DEFAULT_SCHEDULER if ADOPTED in pod.annotations else pod.spec.scheduler_name
    labels: Mapping[str, str] = pod.labels
    if (controller := controller_of(pod, get)) and (template := controller.template()):
        written, labels = template.spec.scheduler_name, template.metadata.labels or {}
    elif pod.owner and (job := get(Job, pod.owner.name, pod.namespace)) and job.uid == pod.owner.uid:
        written = job.scheduler_name or written
    if written != DEFAULT_SCHEDULER:
        return written
    if (namespace := get(Namespace, pod.namespace)) is None:
        return pod.spec.scheduler_name
    return adopter(labels, namespace.labels) or DEFAULT_SCHEDULER


def replacement_of(pod: Pod, get: Lookup) -> Pod:
    """The successor from the pod's own controller, with devices of its own."""
    return with_new_device_claims(successor(pod, controller_of(pod, get)), pod, get)


def successor(pod: Pod, controller: Controller | None) -> Pod:
    """The pod that would replace this one. It is pending, and keeps the pod's name and UID.

    If there is no template to go by, it has the pod's own spec.

    It has no ephemeral volumes, since those go with their pod. `with_new_claims` gives it its own.
    """
    spec, labels, volumes = written_spec(pod), dict(pod.labels), pod.volumes
    template = controller.template() if controller and not _held_at_its_revision(pod, controller) else None
    if controller is not None and template is not None:
        edited = _edited(pod, controller)
        labels |= template.metadata.labels or {}
        # Requests that were never changed, from a template that never was, are already what admission makes.
        if pod.generation != 1 or edited is not False:
            enlarged = SIZED_BY_VPA in pod.annotations or (pod.generation == 1 and not edited)
            _take_resources(spec, template.spec, enlarged)
        if edited is not False:
            if edited and isinstance(controller, StatefulSet):
                labels[_REVISION] = controller.revision
            _take_constraints(spec, template.spec, labels, bool(edited))
            volumes = _joined(volumes, parse_volumes(template.spec.volumes, pod.namespace, pod.name))
    return replace(
        with_spec(pod, spec),
        labels=shared(labels),
        volumes=replace(volumes, claims=tuple(use for use in volumes.claims if not use.ephemeral)),
        node_name="",
        nominated_node="",
        terminating=False,
        conditions=(),
        started=None,
    )


def with_new_claims(coming: Pod, pod: Pod, get: Lookup) -> tuple[Pod, list[Claim]]:
    """The successor with unbound claims like the pod's ephemeral ones, which a transaction must then put.

    A claim that is bound without regard to its pod is left out: there is no telling where it will be.
    """
    uses, claims = [], []
    for use in (use for use in pod.volumes.claims if use.ephemeral):
        old = get(Claim, use.name, use.namespace)
        storage_class = get(StorageClass, old.class_name) if old else None
        if old is not None and storage_class is not None and storage_class.waits_for_consumer:
            new = replace(old, uid=f"successor of {old.uid}", name=f"next {old.name}", owner_uid=coming.uid)
            claims.append(
                replace(new, volume_name="", bound=False, selected_node="", lost=False, terminating=False)
            )
            uses.append(replace(use, name=new.name))
    return replace(coming, volumes=_joined(coming.volumes, Volumes(tuple(uses)))), claims


def with_new_device_claims(coming: Pod, pod: Pod, get: Lookup) -> Pod:
    """The successor with unallocated claims for those that only the pod uses, which go with it."""

    def renewed(use: DeviceClaimUse) -> DeviceClaimUse:
        old = get(DeviceClaim, use.name, pod.namespace) if use.name else None
        if old is None or (not use.template and any(each.uid != pod.uid for each in old.consumers)):
            return use
        return replace(use, name=f"next {old.name}", needs=old.needs)

    return (
        replace(coming, device_claims=tuple(map(renewed, pod.device_claims))) if pod.device_claims else coming
    )


def _held_at_its_revision(pod: Pod, controller: Controller) -> bool:
    ordinal = pod.name.rpartition("-")[2]
    return (
        isinstance(controller, StatefulSet)
        and bool(_edited(pod, controller))
        and ordinal.isdecimal()
        and int(ordinal) < controller.first_updated
    )


def _edited(pod: Pod, controller: Controller) -> bool | None:
    """Whether the template has changed since the pod was made. None where nothing says."""
    if isinstance(controller, StatefulSet):
        known = controller.revision and _REVISION in pod.labels
        return pod.labels[_REVISION] != controller.revision if known else None
    # A Deployment makes another ReplicaSet for each template.
    return False if "pod-template-hash" in pod.labels else None


def _take_resources(spec: wire.PodSpec, template: wire.PodSpec, enlarged: bool) -> None:
    """Copies the template's resources into the spec.

    If admission may have `enlarged` the requests, the pod's own are kept where they are larger.
    """
    spec.resources = _resources(spec.resources, template.resources, enlarged)
    spec.containers = tuple(_containers(spec.containers, template.containers, enlarged))
    spec.init_containers = tuple(_containers(spec.init_containers, template.init_containers, enlarged))


def _containers(
    present: tuple[wire.Container, ...], wanted: tuple[wire.Container, ...], enlarged: bool
) -> Iterator[wire.Container]:
    by_name = {container.name: container for container in wanted}
    for container in present:
        new = by_name.pop(container.name, container)
        yield replace(container, resources=_resources(container.resources, new.resources, enlarged))
    yield from (replace(new, resources=_resources(None, new.resources, False)) for new in by_name.values())


def _resources(
    present: wire.Requirements | None, wanted: wire.Requirements | None, enlarged: bool
) -> wire.Requirements | None:
    if wanted is None:
        return present
    had, asked = (present and present.requests) or {}, (wanted.limits or {}) | (wanted.requests or {})
    if enlarged:
        asked = {name: max(amount, had.get(name, 0), key=nanos) for name, amount in asked.items()}
    return wire.Requirements(had | asked, wanted.limits)


def _take_constraints(
    spec: wire.PodSpec, template: wire.PodSpec, labels: dict[str, str], edited: bool
) -> None:
    """What an edit removed looks like what admission added. In doubt the successor gets fewer nodes."""
    if template.scheduler_name != wire.PodSpec().scheduler_name:
        spec.scheduler_name = template.scheduler_name
    spec.node_selector = (spec.node_selector or {}) | (template.node_selector or {})
    spec.topology_spread_constraints = (
        template.topology_spread_constraints or spec.topology_spread_constraints
    )
    spec.resource_claims = template.resource_claims or spec.resource_claims
    if edited or any(toleration not in spec.tolerations for toleration in template.tolerations):
        spec.tolerations = (*template.tolerations, *_added_by_kubernetes(spec))
    old, new = spec.affinity or wire.Affinity(), template.affinity or wire.Affinity()
    spec.affinity = wire.Affinity(
        _only(template.node_name) if template.node_name else new.node_affinity or old.node_affinity,
        _with_label_keys(new.pod_affinity, labels) or old.pod_affinity,
        _with_label_keys(new.pod_anti_affinity, labels) or old.pod_anti_affinity,
    )
    wanted = {container.name: container for container in template.init_containers + template.containers}
    for container in spec.init_containers + spec.containers:
        model = wanted.get(container.name, container)
        container.ports, container.restart_policy_rules = model.ports, model.restart_policy_rules
        container.volume_mounts += tuple(m for m in model.volume_mounts if m not in container.volume_mounts)
        if template.host_network:
            for port in container.ports:
                port.host_port = port.host_port or port.container_port


def _added_by_kubernetes(spec: wire.PodSpec) -> Iterator[wire.Toleration]:
    """The tolerations that Kubernetes adds for unhealthy nodes, and for extended resources' taints."""
    asked = {name for each in spec.containers if each.resources for name in each.resources.requests or ()}
    return (t for t in spec.tolerations if t.key.startswith("node.kubernetes.io/") or t.key in asked)


def _only(node: str) -> wire.NodeAffinity:
    named = wire.NodeSelectorTerm(match_fields=(wire.Expression("metadata.name", "In", (node,)),))
    return wire.NodeAffinity(wire.NodeSelector((named,)))


def _with_label_keys(side: wire.PodAffinity | None, labels: dict[str, str]) -> wire.PodAffinity | None:
    if side is None:
        return None
    for term in (*side.required, *(each.pod_affinity_term for each in side.preferred)):
        merge_label_keys(term, labels)
    return side


def merge_label_keys(term: wire.PodAffinityTerm, labels: dict[str, str]) -> None:
    """Adds `matchLabelKeys` and `mismatchLabelKeys` to the selector, as the API server does for a new pod."""
    if term.label_selector is not None:
        for operator, keys in (("In", term.match_label_keys), ("NotIn", term.mismatch_label_keys)):
            merged = (wire.Expression(key, operator, (labels[key],)) for key in keys if key in labels)
            term.label_selector.match_expressions += tuple(merged)


def _joined(a: Volumes, b: Volumes) -> Volumes:
    claims, disks = dict.fromkeys(a.claims + b.claims), dict.fromkeys(a.disks + b.disks)
    return Volumes(tuple(claims), tuple(disks), a.local or b.local, b.images or a.images)
