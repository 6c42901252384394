"""Tiny clusters, in each of which an honest Berth trips no check.

A scene is a generator. Berth starts at its `yield`, and the verdict follows its end.
"""

from typing import NamedTuple

from berth.sandbox.simulation import NO_KUBELET
from berth.testing import node, pod, policy
from tests.soak import load, services
from tests.soak.record import Record
from tests.soak.replicas import Replicas
from tests.support import devices, parts
from tests.support.harness import Cluster


class Stage(NamedTuple):
    cluster: Cluster
    record: Record


def still(*manifests):
    """A scene in which everything is there before Berth, with its pods running."""

    def scene(stage):
        _set(stage.cluster, *manifests)
        yield

    return scene


def _set(cluster, *manifests):
    for made in cluster.add(*manifests):
        if made["kind"] == "Pod" and made["spec"].get("nodeName"):
            cluster.wait_phase(made["metadata"]["name"], "Running")


def _resident(cpu=4, on="a", **fields):
    return pod("resident", cpu=cpu, on=on, **fields)


def _edit(cluster, kind, name, spec):
    cluster.wait_policy(name, kind=kind)
    cluster.patch(kind, name, {"spec": spec})
    cluster.wait_policy(name, kind=kind)


def _drain(**spec):
    """Unless told otherwise it needs no room, so most scenes can do with one node."""
    hasty = {"alsoEvict": ["Unmanaged"], "requireReplacement": False, "maxPerMinute": 6000}
    return parts.drain(key=load.DRAIN["key"], **hasty | spec)


def _pools():
    return node("a", labels={"pool": "a"}), node("b", labels={"pool": "b"})


_IN_POOL_A = {"nodeSelector": {"pool": "a"}}
_ON_PORT_80 = {"containers": [parts.container(port={"hostPort": 80})]}
_WEB = {"app": "web"}
_SICK, _DRAINED = node("a", taints=[load.SICK]), node("a", taints=[load.DRAIN])
_PATIENT_DRAIN = parts.drain(key=load.REPLACE["key"], maxPerMinute=6000)
_MOUNTING = parts.claim("data", storageClassName="local"), pod("p", spec=parts.mounting("data"))
_LOCAL = (*load.storage_classes(), load.local_volume("v", "a"))
_GANG = parts.pod_group("g", 2), *parts.members("g", 2, 2)
_URGENT_GANG = parts.pod_group("g", 2), *parts.members("g", 2, 2, priority=5)
_GPU = node("a"), load.gpu_class(), load.gpu_slice("a", 1)
_CLAIMING = devices.resource_claim("wanted"), devices.claimant("p", "wanted")

a_pod_that_fits = still(node("a"), pod("p", cpu=1))
a_foreign_pod = still(node("a"), pod("p", cpu=1, scheduler="absent"))
a_full_node = still(node("a"), _resident(), pod("p", cpu=1))
a_pod_for_pool_a = still(*_pools(), pod("p", cpu=1, spec=_IN_POOL_A))
a_dedicated_node = still(node("a", taints=load.permanent_taints("n0")), pod("p", cpu=1))
a_taken_port = still(node("a"), _resident(spec=_ON_PORT_80), pod("p", spec=_ON_PORT_80))
a_shunned_pod = still(node("a"), _resident(1, labels=_WEB), pod("p", spec=parts.apart(parts.term(_WEB))))
a_volume_on_a = still(*_pools(), *_LOCAL, *_MOUNTING)
a_free_volume = still(node("a"), *_LOCAL)
a_free_gpu = still(*_GPU, *_CLAIMING)
a_gang_that_fits = still(node("a"), *_GANG)
room_for_half_a_gang = still(node("a", cpu=2), *_GANG)
a_gang_too_big_for_a_rack = still(
    *(node(name, cpu=2, labels={"rack": name}) for name in "ab"),
    parts.pod_group("g", 2, "rack"),
    *parts.members("g", 2, 2),
)
an_urgent_pod = still(node("a"), _resident(), pod("p", cpu=1, priority=5))
an_urgent_gang = still(node("a"), _resident(), *_URGENT_GANG)
an_important_resident = still(node("a"), _resident(priority=5), pod("p", cpu=1))
an_urgent_pod_for_another_pool = still(
    node("b", labels={"pool": "b"}), _resident(on="b"), pod("p", cpu=1, priority=5, spec=_IN_POOL_A)
)
a_pod_on_a_sick_node = still(_SICK, _resident())
a_foreign_pod_on_a_sick_node = still(_SICK, _resident(scheduler="absent"))
a_pod_beside_a_sick_node = still(_SICK, node("b"), _resident(on="b"))
a_pod_that_tolerates_sickness = still(
    _SICK, _resident(spec={"tolerations": [parts.tolerating("sick", 6000)]})
)
a_drain_for_later = still(_DRAINED, _resident(), _drain(after=6000))
a_drain_of_an_exempt_pod = still(
    _DRAINED, _resident(annotations={"karpenter.sh/do-not-disrupt": "true"}), _drain()
)
a_drain_with_nowhere_to_go = still(_DRAINED, _resident(), _drain(requireReplacement=True))
a_drain_within_a_budget = still(
    _DRAINED,
    node("b"),
    _resident(labels=_WEB),
    pod("peer", on="b", labels=_WEB),
    load.budget("web", 1),
    _drain(),
)
a_policy = still(node("a"), policy("plain"))

_CLAIMANT = load.queue("speech", 2), pod("p", cpu=2, labels={"queue": "speech"})
a_pod_over_its_limit = still(node("a"), load.queue("speech", 1, 1), _CLAIMANT[1])
a_borrower = still(node("a"), load.queue("guest"), *load.in_queue("guest", _resident(priority=5)), *_CLAIMANT)
a_borrowing_gang = still(
    node("a"),
    load.queue("guest"),
    parts.pod_group("g", 2),
    *load.in_queue("guest", *parts.members("g", 2, 2, on="a")),
    *_CLAIMANT,
)
a_resident_within_its_guarantee = still(
    node("a"), load.queue("vision", 4), _resident(labels={"queue": "vision"}), *_CLAIMANT
)


def a_drain_against_a_budget(stage):
    """A policy that need not respect the budget is made to, and only then does the taint come."""
    _set(stage.cluster, node("a"), _resident(labels=_WEB), load.budget("web", 1))
    stage.cluster.add(_drain(respectDisruptionBudgets=False))
    yield
    _edit(stage.cluster, "EvictionPolicy", "drain", {"respectDisruptionBudgets": True})
    stage.cluster.patch("Node", "a", {"spec": {"taints": [load.DRAIN]}})


def a_drain_made_a_dry_run(stage):
    _set(stage.cluster, node("a"), _resident(), _drain())
    yield
    _edit(stage.cluster, "EvictionPolicy", "drain", {"dryRun": True})
    stage.cluster.patch("Node", "a", {"spec": {"taints": [load.DRAIN]}})


def a_drain_of_a_slow_service(stage):
    """No replacement becomes ready until Berth has had its say on the next pod."""
    cluster, dock = stage.cluster, services.Yard(stage.cluster, "dock")
    cluster.add(_PATIENT_DRAIN)
    dock.add_service("web", 2)
    yield
    dock.open()
    pods = [each["metadata"]["name"] for each in cluster.list("Pod")]
    dock.drain(room=2, annotations={NO_KUBELET: "true"})
    cluster.wait_for(
        lambda: all(cluster.events(p, "Evicted") or cluster.events(p, "EvictionBlocked") for p in pods)
    )
    cluster.patch("Node", "dock1", {"metadata": {"annotations": None}})


def a_drain_with_room_for_half(stage):
    dock = services.Yard(stage.cluster, "dock")
    stage.cluster.add(_PATIENT_DRAIN, services.IMPORTANT)
    dock.add_service("payments", 2, priorityClassName="important")
    yield
    dock.open()
    dock.add_service("catalog", 2)
    dock.wait_until_running()
    dock.drain(room=2)


def misplaced(spared):
    """A scene in which these pods have a reason to be moved, and room."""

    def scene(stage):
        yard = services.Yard(stage.cluster, "yard")
        yard.add_spared(spared)
        yield from _outdate(stage.cluster, yard)

    return scene


def a_misplaced_rollout(stage):
    yard = services.Yard(stage.cluster, "yard")
    yard.add_stuck_rollout()
    yield from _outdate(stage.cluster, yard)


def _outdate(cluster, yard):
    """Once an ordinary service has been moved, Berth has had its chance with the other pods too."""
    cluster.add(services.POLICY)
    yard.add_service("web", 2)
    yield
    yard.open()
    yard.outdate("web")


def a_policy_moved_to_pool_b(stage):
    stage.cluster.add(*_pools(), policy("confined", nodeSelector={"matchLabels": {"pool": "a"}}))
    yield
    _edit(stage.cluster, "SchedulingPolicy", "confined", {"nodeSelector": {"matchLabels": {"pool": "b"}}})
    stage.cluster.add(pod("p", cpu=1))


def a_policy_that_stops_preempting(stage):
    _set(stage.cluster, node("a"), _resident(), policy("meek", preemption={"enabled": True}))
    yield
    _edit(stage.cluster, "SchedulingPolicy", "meek", {"preemption": {"enabled": False}})
    stage.cluster.add(pod("p", cpu=1, priority=5))


def a_second_claim_for_one_volume(stage):
    stage.cluster.add(node("a"), *_LOCAL, parts.claim("first", storageClassName="local", volumeName="v"))
    stage.cluster.wait_for(lambda: stage.cluster.get("PersistentVolume", "v")["status"]["phase"] == "Bound")
    stage.cluster.add(*_MOUNTING)
    yield


def a_pod_behind_a_gang(stage):
    stage.cluster.add(node("a"), *_GANG)
    yield
    stage.cluster.wait_bound("g0")
    stage.cluster.add(pod("p", cpu=1))


def one_cpu_freed(stage):
    """The rest of the node is free too, so only a pod that fills it exactly can tell."""
    _set(stage.cluster, node("a"), _resident(1))
    yield
    stage.record.retire([stage.cluster.get("Pod", "resident")])


def a_held_gpu(stage):
    _hold_the_gpu(stage.cluster)
    stage.cluster.add(*_CLAIMING)
    yield


def a_gpu_freed(stage):
    _hold_the_gpu(stage.cluster)
    yield
    stage.record.retire([stage.cluster.get("Pod", "resident")])


def a_pod_for_a_freed_gpu(stage):
    yield from a_gpu_freed(stage)
    stage.cluster.add(*_CLAIMING)


def _hold_the_gpu(cluster):
    _set(cluster, *_GPU, _resident(1, spec=devices.claiming("held")))
    claim = devices.resource_claim("held")
    claim["metadata"]["finalizers"] = ["resource.kubernetes.io/delete-protection"]
    cluster.add(devices.allocated(claim, "a", "gpu-0", pods=[cluster.get("Pod", "resident")]))


def pods_one_by_one(stage):
    stage.cluster.add(node("a"))
    replicas: Replicas = yield
    for name in "pqrstu":
        stage.cluster.add(pod(name))
        stage.cluster.wait_bound(name)
        replicas.sample_memory()


def a_pod_for_a_running_berth(stage):
    stage.cluster.add(node("a"))
    yield
    stage.cluster.add(pod("p", cpu=1))
