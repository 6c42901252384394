"""Plays an upgrade as docs/operations.md describes it, and keeps what the API server saw."""

import subprocess
import sys
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from berth.engine.drains.countdown_notes import countdowns_in
from berth.sandbox import Sandbox
from berth.testing import node, pod
from tests.support.harness import Cluster
from tests.support.operators import Operator, Operators
from tests.support.parts import drain, manifest, members, pod_group, tolerating, workload
from tests.support.paths import ROOT
from tests.support.recorder import Change, Recorder
from tests.support.release import apply_manifests, unpack_release
from tests.upgrade import teams

REPLICAS, FIRST_ROOM, GANG = 8, 5, 3
"""The drained node has eight pods. Until the new leader has caught up, there is room elsewhere for five."""
TAINTED = "berth.dev/Tainted"
# Only Berth may evict, and no replica of its Deployment may start.
_CONTROLLERS = ("replicaset", "statefulset", "disruption")
_WATCHED = {
    "pods": "/api/v1/namespaces/shop/pods",
    "team pods": f"/api/v1/namespaces/{teams.NAMESPACE}/pods",
    "nodes": "/api/v1/nodes",
    "leases": "/apis/coordination.k8s.io/v1/namespaces/berth-system/leases",
}
_WATCHED_AFTER_THE_CRDS = {
    "policies": "/apis/berth.dev/v1alpha1/evictionpolicies",
    "queues": "/apis/berth.dev/v1alpha1/queues",
    "rebalancing": "/apis/berth.dev/v1alpha1/rebalancepolicies",
}


@dataclass
class History:
    killed: bool
    changes: dict[str, list[Change]]
    """By the keys of `_WATCHED` and `_WATCHED_AFTER_THE_CRDS`."""
    events: list[dict]
    logs: list[list[dict]]
    """The release's, and then today's."""


def hand_over(folder: Path, killed: bool) -> History:
    as_released = unpack_release(folder)
    where = [sys.executable, "-c", "import berth; print(berth.__file__)"]
    assert subprocess.check_output(where, env=as_released, text=True).startswith(str(folder))
    with Sandbox(controllers=_CONTROLLERS, taint_new_nodes=False) as sandbox:
        apply_manifests(sandbox, folder)
        cluster, team_cluster = Cluster(sandbox, "shop"), Cluster(sandbox, teams.NAMESPACE)
        recorders = {name: Recorder(sandbox, path) for name, path in _WATCHED.items()}
        with closing(Operators(sandbox)) as berth:
            old = berth(leader_elect=True, env=as_released)
            _get_busy(cluster)
            teams.begin(team_cluster)
            apply_manifests(sandbox, ROOT)
            # Not sooner: a change to a CRD ends its watches, and they cannot be resumed.
            recorders |= {name: Recorder(sandbox, path) for name, path in _WATCHED_AFTER_THE_CRDS.items()}
            new = berth(leader_elect=True)
            _interrupt_a_drain(cluster, old, killed)
            _finish(cluster, new)
            teams.finish(team_cluster)
            assert new.stop() == 0
            cluster.add(pod("end", scheduler="nobody"))
            cluster.wait_for(lambda: "end" in recorders["pods"].present)
            for recorder in recorders.values():
                recorder.up_to_now()
            changes = {name: recorder.finish() for name, recorder in recorders.items()}
            return History(
                killed, changes, cluster.list("events.events.k8s.io"), [old.records(), new.records()]
            )


def countdown_start(condition: dict) -> float:
    return datetime.fromisoformat(countdowns_in(condition["message"])[0].since).timestamp()


def _in(pool: str) -> dict:
    return {"nodeSelector": {"pool": pool}}


def _node(name: str, pool: str, cpu: int = 4) -> dict:
    return node(name, cpu=cpu, labels={"pool": pool})


def _web_on(cluster: Cluster, name: str) -> int:
    return list(cluster.placements(labels="app=web").values()).count(name)


def _get_busy(cluster: Cluster) -> None:
    guard = {"minAvailable": REPLICAS - 1, "selector": {"matchLabels": {"app": "web"}}}
    cluster.add(
        _node("old", "web", REPLICAS),
        workload("ReplicaSet", "web", REPLICAS, pod("web", cpu=1, spec=_in("web"))),
        manifest("PodDisruptionBudget", "web", spec=guard),
        drain(requireReplacement=True, maxPerMinute=60),
        *(_node(f"gang-{number}", "gang") for number in range(1, GANG)),
        pod_group("gang", GANG),
        *members("gang", *[4] * GANG, spec=_in("gang")),
        _node("ailing", "ailing"),
        pod("counting", spec=_in("ailing") | {"tolerations": [tolerating("ill", 3600)]}),
        _node("spare", "spare"),
    )
    cluster.wait_for(lambda: _web_on(cluster, "old") == REPLICAS)
    cluster.wait_unscheduled("gang0", f"{GANG - 1} of {GANG} members fit")
    cluster.wait_bound("counting")
    cluster.kubectl("taint", "node", "ailing", "ill:NoExecute")
    cluster.wait_for(lambda: cluster.condition("Pod", "counting", TAINTED))


def _interrupt_a_drain(cluster: Cluster, old: Operator, killed: bool) -> None:
    cluster.add(_node("first-room", "web", FIRST_ROOM))
    cluster.kubectl("taint", "node", "old", "maintenance:NoSchedule")
    cluster.wait_for(lambda: _web_on(cluster, "old") <= REPLICAS - 2)
    cluster.add(*(pod(f"before-{number}", spec=_in("spare")) for number in range(20)))
    if killed:
        old.kill()
    else:
        assert old.stop() == 0
    cluster.add(*(pod(f"after-{number}", spec=_in("spare")) for number in range(20)))


def _finish(cluster: Cluster, new: Operator) -> None:
    cluster.wait_bound("after-19", timeout=60)
    cluster.wait_for(lambda: _web_on(cluster, "first-room") == FIRST_ROOM)
    cluster.wait_for(lambda: new.metric('berth_pending_evictions{state="blocked"}') == REPLICAS - FIRST_ROOM)
    cluster.add(_node("second-room", "web"), _node(f"gang-{GANG}", "gang"))

    # However long the handover took, this brings the deadline to a few seconds from now.
    counting = cluster.get("Pod", "counting")
    elapsed = time.time() - countdown_start(cluster.condition("Pod", "counting", TAINTED))
    tolerations = [tolerating("ill", int(elapsed) + 4), *counting["spec"]["tolerations"][1:]]
    cluster.patch("Pod", "counting", {"spec": {"tolerations": tolerations}})

    cluster.wait_gone("Pod", "counting")
    cluster.wait_for(lambda: _web_on(cluster, "second-room") == REPLICAS - FIRST_ROOM)
    cluster.wait_for(lambda: {each["status"]["phase"] for each in cluster.list("Pod")} == {"Running"})
    cluster.wait_for(lambda: cluster.get("PodGroup", "gang")["status"]["phase"] == "Running")

    def settled() -> bool:
        status = cluster.get("EvictionPolicy", "drain")["status"]
        return status["waiting"] == status["blocked"] == 0

    cluster.wait_for(settled)
