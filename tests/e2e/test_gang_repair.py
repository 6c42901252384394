"""A gang that cannot get a lost member back gives up its room, and starts again whole."""

import time

from berth.model.values.text import timestamp
from berth.testing import node, pod
from tests.support.parts import workload

RACK = "example.com/rack"


def test_a_gang_that_must_keep_to_a_rack_loses_a_node_and_restarts_whole_in_another(cluster, berth):
    """A StatefulSet makes the lost member again at once, where a Job would back off for ten seconds."""
    member = pod("member", cpu=4, annotations={"berth.dev/gang-size": "2", "berth.dev/topology-key": RACK})
    cluster.add(*(node(name, labels={RACK: "a"}) for name in ("a1", "a2")))
    operator = berth("--gang-repair-wait", "1")
    cluster.add(workload("StatefulSet", "train", 2, member, podManagementPolicy="Parallel"))
    cluster.wait_for(lambda: len(cluster.list("Pod", fields="status.phase=Running")) == 2, "the gang to run")
    members = {on: name for name, on in cluster.placements().items()}
    cluster.add(*(node(name, labels={RACK: "b"}) for name in ("b1", "b2")))

    cluster.delete("Node", "a2")
    # Kubernetes would do this itself, but only after 40 seconds or more.
    cluster.delete("Pod", members["a2"], grace=0)
    cluster.wait_event(members["a1"], "GangRestarted")
    cluster.wait_for(
        lambda: sorted(cluster.placements().values()) == ["b1", "b2"], "the gang to be in rack b"
    )
    assert operator.metric("berth_gang_restarts_total") == 1


def test_a_gang_that_the_last_leader_had_begun_to_remove_goes_whole_at_once(cluster, berth):
    member = pod("member", cpu=1, annotations={"berth.dev/gang-size": "3"})
    cluster.add(node("n1"))
    first = berth()
    cluster.add(workload("StatefulSet", "train", 3, member, podManagementPolicy="Parallel"))
    cluster.wait_for(lambda: len(cluster.list("Pod", fields="status.phase=Running")) == 3, "the gang to run")
    first.stop()

    mark = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    mark["message"] = "berth: preempting to reclaim for Queue b what Queue a borrowed"
    # Kubernetes takes back a mark that is two minutes old.
    mark["lastTransitionTime"] = timestamp(time.time())
    cluster.patch_status("Pod", "train-1", {"conditions": [mark]})
    cluster.delete("Pod", "train-0", grace=0)
    berth()
    for name in ("train-1", "train-2"):
        cluster.wait_event(name, "GangRestarted")
