"""Has a release write the things that later versions must open, and keeps them under `releases/`."""

import re
import shutil
from collections.abc import Iterable
from pathlib import Path

import yaml

from berth.model.nodes.node import ZONE
from berth.testing import node, pod, policy
from tests.compatibility.scenes import in_pool, own_node, queue, start_a_move
from tests.compatibility.stage import TREE, stage
from tests.support import devices, parts
from tests.support.command import berth_command
from tests.support.harness import Cluster

RELEASES = Path(__file__).with_name("releases")
WAITING = ("plain", "ported", "mounting", "spreading", "confined", "gang0", "claiming", "over-quota")
"""Pods that are pending in the snapshot. Each leans on other objects in it."""
_WEB = {"app": "web"}
_GPU = {"matchLabels": {"pool": "gpu"}}


def write_fixtures(folder: Path) -> None:
    _copy_plugins(folder / "plugins")
    with stage() as (cluster, berth):
        cluster.add(*_nodes(), *_policies(), *_residents())
        operator = berth()
        stored = _history(cluster)
        scenes = _scenes(cluster)
        operator.stop()
        (folder / "scenes.yaml").write_text(yaml.safe_dump_all(scenes))
        (folder / "stored.yaml").write_text(yaml.safe_dump_all(stored))
        cluster.add(*_surroundings(), *_waiting())
        taken = berth_command("snapshot", "--kubeconfig", cluster.kubeconfig)
        assert (taken.status, taken.err) == (0, ""), taken.err
    (folder / "snapshot.json").write_text(taken.out)
    (folder / "verdicts.yaml").write_text(yaml.safe_dump(verdicts(folder / "snapshot.json", WAITING)))


def verdicts(snapshot: Path, pods: Iterable[str]) -> dict[str, dict]:
    """What `explain` makes of each waiting pod, without the wording."""
    found = {}
    for name in pods:
        said = berth_command("explain", name, "-n", "shop", "--cluster", snapshot, "-o", "json")
        assert said.out, said.err
        scores = {each["name"]: each["total"] for each in said.json["nodes"] if each["feasible"]}
        found[name] = {"status": said.status, "policy": said.json["policy"], "scores": scores}
    return found


def _copy_plugins(folder: Path) -> None:
    folder.mkdir(parents=True)
    page = (TREE / "docs/plugins.md").read_text()
    # Each file of the tutorial is the first block after the sentence that names it.
    for name in ("cool_nodes.py", "test_cool_nodes.py", "cool.yaml"):
        block = re.search(rf"`(?:plugins/)?{re.escape(name)}`.*?```\w+\n(.*?)```", page, re.DOTALL)
        (folder / name).write_text(block[1])
    for name in ("on_demand_floor.py", "test_on_demand_floor.py", "policy.yaml"):
        shutil.copy(TREE / "examples/on-demand-floor" / name, folder)


def _history(cluster: Cluster) -> list[dict]:
    """A policy whose edit was not valid, a drain that has evicted a pod, and a countdown."""
    cluster.wait_policy("ml")
    cluster.patch("SchedulingPolicy", "ml", {"spec": {"nodeSelector": None, "plugins": [{"name": "Typo"}]}})
    cluster.wait_policy("ml", status="False")
    cluster.wait_bound("counting")
    cluster.kubectl("taint", "node", "ailing", "ill:NoExecute")
    cluster.wait_for(lambda: cluster.condition("Pod", "counting", "berth.dev/Tainted"))
    cluster.wait_for(lambda: cluster.get("EvictionPolicy", "drain").get("status", {}).get("evicted") == 1)
    names = [("SchedulingPolicy", "ml"), ("EvictionPolicy", "drain"), ("Node", "ailing"), ("Pod", "counting")]
    planned = cluster.wait_event("counting", "EvictionPlanned")
    return [*_as_stored(cluster, names), {"kind": "Event", "note": planned["note"]}]


def _scenes(cluster: Cluster) -> list[dict]:
    """A Queue that borrows, one that is not valid, a move under way, and a policy with only its defaults."""
    member = {"labels": {"queue": "vision"}, "spec": in_pool("teams")}
    cluster.add(
        own_node("teams", "teams", cpu=8),
        queue("vision", {"cpu": 1}, {"cpu": 4}, weight=2, minRuntimeSeconds=600, priority=1),
        queue("speech", {"cpu": 2}, {"cpu": 1}),
        parts.manifest(
            "EvictionPolicy", "defaults", spec={"taints": [{"key": "retired", "effect": "NoSchedule"}]}
        ),
    )
    cluster.wait_policy("vision", kind="Queue")
    cluster.wait_policy("speech", status="False", kind="Queue")
    cluster.wait_policy("defaults", kind="EvictionPolicy")
    cluster.add(pod("borrower", cpu=3, **member))
    cluster.wait_bound("borrower")
    cluster.add(pod("over-quota", cpu=2, **member))
    cluster.wait_unscheduled("over-quota")
    cluster.wait_for(lambda: cluster.get("Queue", "vision")["status"]["waiting"] == 1)

    start_a_move(cluster, "moving", nodeSelector={}, alsoEvict=["LocalStorage"], maxPerMinute=30)
    cluster.wait_for(lambda: cluster.get("RebalancePolicy", "moving").get("status", {}).get("moved") == 1)
    # An object comes after those whose UIDs it holds. The moved pod is left out, as if it had stopped.
    names = {
        "Node": ("teams", "moving-source", "moving-target"),
        "ReplicaSet": ("moving",),
        "Pod": ("borrower", "over-quota", "moving-1", "moving-2"),
        "Queue": ("vision", "speech"),
        "RebalancePolicy": ("moving",),
        "EvictionPolicy": ("defaults",),
    }
    return _as_stored(cluster, [(kind, name) for kind in names for name in names[kind]])


def _as_stored(cluster: Cluster, names: list[tuple[str, str]]) -> list[dict]:
    stored = [cluster.get(kind, name) for kind, name in names]
    for each in stored:
        del each["metadata"]["managedFields"]
    return stored


def _nodes() -> list[dict]:
    return [
        node("a", labels={ZONE: "x"}, images={"pause:latest": 500_000_000}),
        node("b", cpu=8, labels={ZONE: "y"}, taints=["spot:PreferNoSchedule"]),
        node("gpu", labels={ZONE: "y", "pool": "gpu"}, resources={"example.com/gpu": 4}),
        node("cordoned", cordoned=True),
        node("draining", taints=["maintenance=kernel:NoSchedule"]),
        node("ailing"),
    ]


def _policies() -> list[dict]:
    fit = {"name": "NodeResourcesFit", "weight": 5, "args": {"scoringStrategy": {"type": "MostAllocated"}}}
    anyone = {"matchExpressions": [parts.expression("team", "NotIn", "web")]}
    return [
        policy(
            "ml",
            schedulerNames=["ml"],
            namespaceSelector=anyone,
            podSelector=anyone,
            priority=10,
            nodeSelector=_GPU,
            plugins=[fit, {"name": "ImageLocality", "enabled": False}],
            preemption={"enabled": False},
        ),
        parts.drain(
            namespaceSelector=anyone,
            podSelector=anyone,
            priority=3,
            requireReplacement=True,
            replacementWaitSeconds=600,
            forceAfterSeconds=900,
            alsoEvict=["Unmanaged", "LocalStorage"],
            maxPerMinute=30,
        ),
    ]


def _residents() -> list[dict]:
    tolerant = {"tolerations": [parts.tolerating("ill", 7200)]}
    return [
        pod("counting", spec=tolerant | {"nodeSelector": {"kubernetes.io/hostname": "ailing"}}),
        pod("drained", on="draining"),
        pod(
            "web", on="a", labels=_WEB, spec={"containers": [parts.container(port={"hostPort": 80}, cpu="1")]}
        ),
    ]


def _surroundings() -> list[dict]:
    """With the rest, one object of each kind that a snapshot holds."""
    template = pod("web", cpu=1)
    controller = parts.workload("ReplicationController", "legacy", 1, template, selector={"app": "legacy"})
    attachment = {"attacher": "csi.example.com", "nodeName": "b", "source": {"persistentVolumeName": "data"}}
    return [
        parts.storage_class(),
        parts.volume("data", on="b"),
        parts.claim("data", bound_to="data"),
        parts.attach_limit("b", 2),
        parts.manifest("CSIDriver", "csi.example.com", spec={"storageCapacity": True}),
        parts.manifest(
            "CSIStorageCapacity", "disk", storageClassName="disk", capacity="10Gi", nodeTopology={}
        ),
        parts.manifest("VolumeAttachment", "data", spec=attachment),
        parts.budget("web", _WEB, 1),
        parts.manifest("Service", "web", spec={"clusterIP": "None", "selector": _WEB}),
        parts.workload("ReplicaSet", "web", 1, template),
        parts.workload("StatefulSet", "db", 1, template),
        controller,
        parts.manifest(
            "LimitRange", "limits", spec={"limits": [{"type": "Container", "default": {"memory": "1Gi"}}]}
        ),
        parts.manifest("RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": "250m"}})
        | {"apiVersion": "node.k8s.io/v1"},
        parts.pod_group("gang", 2, topology=ZONE),
        parts.sized_job("job", 2, {"berth.dev/gang-size": "2"}),
        devices.device_class(),
        devices.resource_slice("gpu", devices.gpus(2)),
        devices.resource_claim("one"),
        devices.claim_template("each"),
    ]


def _waiting() -> list[dict]:
    return [
        pod("plain", cpu=1, priority=5, labels=_WEB),
        pod(
            "ported", spec={"containers": [parts.container(port={"hostPort": 80})], "runtimeClassName": "vm"}
        ),
        pod("mounting", spec=parts.mounting("data")),
        pod("spreading", labels=_WEB, spec=parts.spread(_WEB, ZONE) | parts.apart(parts.term(_WEB))),
        pod("confined", scheduler="ml", resources={"example.com/gpu": 1}),
        *parts.members("gang", 4, 4),
        devices.claimant("claiming", "one"),
    ]
