"""Stands in for the operators of popular workloads. Each object becomes documents with one pod template."""

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, Any

from msgspec import Meta, field

from berth.files.controllers import Identity, controllers_of, identity_of
from berth.files.documents import Document, without_nulls
from berth.model import wire
from berth.model.errors import BerthError
from berth.model.values.checking import leniently
from berth.whatif.updates import OPERATED
from berth.whatif.workloads import EXPANDED

Manifest = dict[str, Any]
_Count = Annotated[int, Meta(ge=0)]
_Groups = Annotated[int, Meta(ge=0, le=10_000)]
_RAY_AUTOSCALER = {"requests": {"cpu": "500m", "memory": "512Mi"}}


class _PodTemplate(wire.Object):
    """A pod template in an operator's object. Its spec is passed on unread."""

    spec: dict[str, Any] = field(default_factory=dict)

    def labelled(self, labels: dict[str, str]) -> Manifest:
        own = {"labels": (self.metadata.labels or {}) | labels, "annotations": self.metadata.annotations}
        return {"metadata": own, "spec": self.spec}


class _JobTemplate(wire.Wire):
    """A Job template in a JobSet."""

    spec: dict[str, Any]


class _ReplicatedJob(wire.Named, kw_only=True):
    """One entry of a JobSet's `replicatedJobs`."""

    template: _JobTemplate
    replicas: _Groups = 1


class _JobSet(wire.Wire):
    """The spec of a JobSet."""

    replicated_jobs: tuple[_ReplicatedJob, ...] = ()


def _job_set(name: str, written: object) -> Iterator[tuple[str, str, Manifest]]:
    for number, each in enumerate(leniently(written, _JobSet, "spec").replicated_jobs):
        path = f"spec.replicatedJobs[{number}].template.spec.template"
        pod = leniently(each.template.spec.get("template", {}), _PodTemplate, path)
        for index in range(each.replicas):
            labels = {
                OPERATED["JobSet"]: name,
                "jobset.sigs.k8s.io/replicatedjob-name": each.name,
                "jobset.sigs.k8s.io/job-index": str(index),
            }
            yield (
                "Job",
                f"{name}-{each.name}-{index}",
                each.template.spec | {"template": pod.labelled(labels)},
            )


class _LeaderAndWorkers(wire.Wire):
    """A LeaderWorkerSet's `leaderWorkerTemplate`, which describes one group."""

    worker_template: _PodTemplate
    leader_template: _PodTemplate | None = None
    size: Annotated[int, Meta(ge=1)] = 1


class _LeaderWorkerSet(wire.Wire):
    """The spec of a LeaderWorkerSet."""

    leader_worker_template: _LeaderAndWorkers
    replicas: _Groups = 1


def _leader_worker_set(name: str, written: object) -> Iterator[tuple[str, str, Manifest]]:
    """One StatefulSet has the leaders, and each leader has another for the rest of its group."""
    spec = leniently(written, _LeaderWorkerSet, "spec")
    group, own = spec.leader_worker_template, {OPERATED["LeaderWorkerSet"]: name}
    leader = group.leader_template or group.worker_template
    template = leader.labelled(own | {"leaderworkerset.sigs.k8s.io/worker-index": "0"})
    yield "StatefulSet", name, {"replicas": spec.replicas, "template": template}
    for index in range(spec.replicas):
        template = group.worker_template.labelled(
            own | {"leaderworkerset.sigs.k8s.io/group-index": str(index)}
        )
        workers = {"replicas": group.size - 1, "ordinals": {"start": 1}, "template": template}
        yield "StatefulSet", f"{name}-{index}", workers


class _RayGroup(wire.Wire):
    """The head group, or one worker group, of a RayCluster."""

    template: _PodTemplate
    group_name: str = ""
    replicas: _Count = 0
    min_replicas: _Count = 0
    max_replicas: _Count = 2**31 - 1
    num_of_hosts: _Count = 1
    suspend: bool = False


class _RayAutoscaler(wire.Wire):
    """A RayCluster's `autoscalerOptions`."""

    resources: dict[str, Any] | None = None


class _RayCluster(wire.Wire):
    """The spec of a RayCluster."""

    head_group_spec: _RayGroup
    worker_group_specs: tuple[_RayGroup, ...] = ()
    enable_in_tree_autoscaling: bool = False
    autoscaler_options: _RayAutoscaler = field(default_factory=_RayAutoscaler)


def _ray_cluster(name: str, written: object) -> Iterator[tuple[str, str, Manifest]]:
    def group(title: str, kind: str, count: int, template: _PodTemplate) -> tuple[str, str, Manifest]:
        labels = {OPERATED["RayCluster"]: name, "ray.io/node-type": kind, "ray.io/group": title}
        return "RayCluster", f"{name}-{title}", {"replicas": count, "template": template.labelled(labels)}

    spec = leniently(written, _RayCluster, "spec")
    head = spec.head_group_spec.template
    if spec.enable_in_tree_autoscaling and isinstance(containers := head.spec.get("containers"), list):
        sidecar = {"name": "autoscaler", "resources": spec.autoscaler_options.resources or _RAY_AUTOSCALER}
        head.spec = head.spec | {"containers": [*containers, sidecar]}
    yield group("headgroup", "head", 1, head)
    for each in (each for each in spec.worker_group_specs if not each.suspend):
        replicas = min(max(each.replicas, each.min_replicas), each.max_replicas)
        yield group(each.group_name, "worker", replicas * each.num_of_hosts, each.template)


class _Replicas(wire.Wire):
    """The pods of one role in a PyTorchJob, such as its workers."""

    template: _PodTemplate
    replicas: _Count = 1


class _PyTorchJob(wire.Wire):
    """The spec of a PyTorchJob."""

    pytorch_replica_specs: dict[str, _Replicas]


def _pytorch_job(name: str, written: object) -> Iterator[tuple[str, str, Manifest]]:
    for role, each in leniently(written, _PyTorchJob, "spec").pytorch_replica_specs.items():
        labels = {OPERATED["PyTorchJob"]: name, "training.kubeflow.org/replica-type": role.lower()}
        spec = {"replicas": each.replicas, "template": each.template.labelled(labels)}
        yield "PyTorchJob", f"{name}-{role.lower()}", spec


_OPERATORS: dict[tuple[str, str], Callable[[str, object], Iterator[tuple[str, str, Manifest]]]] = {
    ("jobset.x-k8s.io", "JobSet"): _job_set,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _leader_worker_set,
    ("ray.io", "RayCluster"): _ray_cluster,
    ("kubeflow.org", "PyTorchJob"): _pytorch_job,
}


def operate(
    documents: Iterable[Document], namespace: str, note: Callable[[str], None]
) -> tuple[list[Document], set[Identity]]:
    """Replaces each object that has an operator with the workloads that the operator would make.

    Returns the documents, and the identities of the replaced objects. What their real operators made is
    dropped.
    """
    listed = list(documents)
    operated = {identity_of(each, namespace) for each in listed if _type_of(each) in _OPERATORS}
    deployments = {identity_of(each, namespace): each for each in listed if each.kind == "Deployment"}
    made: list[Document] = []
    retired: list[Document] = []
    for serial, document in enumerate(listed):
        with document.blamed():
            if _type_of(document) in _OPERATORS:
                made += _parts(document, serial, note)
            elif _type_of(document) == ("argoproj.io", "Rollout"):
                rollout, *lender = _with_its_template(document, deployments, namespace)
                made.append(rollout)
                retired += lender
            elif operated.isdisjoint(controllers_of(document, namespace)):
                made.append(document)
    # A later document about the same object wins.
    return made + retired, operated


def _parts(document: Document, serial: int, note: Callable[[str], None]) -> Iterator[Document]:
    value = without_nulls(document.value)
    own = leniently(value, wire.Object, "").metadata
    name = own.name or f"{own.generate_name}new{serial}"
    if any(key.endswith("/exclusive-topology") for key in own.annotations or ()):
        note(f"the exclusive topology of {document.kind} {name}, which its operator's webhook sees to")
    owner = {"apiVersion": value["apiVersion"], "kind": document.kind, "name": name, "controller": True}
    for kind, part, spec in _OPERATORS[_type_of(document)](name, value.get("spec", {})):
        metadata = {"name": part, "namespace": own.namespace, "ownerReferences": [owner]}
        yield document._replace(
            value={"apiVersion": EXPANDED[kind], "kind": kind, "metadata": metadata, "spec": spec}
        )


class _Reference(wire.Named):
    """An Argo Rollout's `workloadRef`, which names the Deployment whose template it uses."""

    kind: str = ""
    scale_down: str = "never"


class _Rollout(wire.Wire):
    """The spec of an Argo Rollout."""

    workload_ref: _Reference | None = None


def _with_its_template(
    rollout: Document, deployments: dict[Identity, Document], namespace: str
) -> list[Document]:
    """The Rollout, with the template of the Deployment that it refers to, if any.

    If the Rollout scales that Deployment down, the Deployment is returned too, with no replicas.
    """
    spec = without_nulls(rollout.value).get("spec", {})
    if (ref := leniently(spec, _Rollout, "spec").workload_ref) is None:
        return [rollout]
    lender = deployments.get((ref.kind, identity_of(rollout, namespace)[1], ref.name))
    if lender is None:
        raise BerthError(
            f"spec.workloadRef: the template is in {ref.kind[:60]} {ref.name[:253]}; give that too"
        )
    lent = leniently(without_nulls(lender.value).get("spec", {}), dict[str, Any], "spec.workloadRef")
    borrowed = {key: lent[key] for key in ("selector", "template") if key in lent}
    specs = [(rollout, borrowed | spec)]
    if ref.scale_down != "never":
        specs.append((lender, lent | {"replicas": 0}))
    return [document._replace(value=document.value | {"spec": own}) for document, own in specs]


def _type_of(document: Document) -> tuple[str, str]:
    return str(document.value.get("apiVersion")).rpartition("/")[0], document.kind
