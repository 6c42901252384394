"""Today's operator carries on from a release's Queues, its move under way, and its stored defaults."""

import json
import time

import pytest
import yaml

from berth.testing import node, pod
from tests.compatibility.fixtures import RELEASES
from tests.compatibility.restoring import missing, restore
from tests.compatibility.scenes import in_pool, own_node, replica
from tests.compatibility.stage import stage
from tests.support.parts import owned


# The first release had neither Queues nor moves.
@pytest.fixture(
    scope="module", params=sorted(RELEASES.glob("*/scenes.yaml")), ids=lambda file: file.parent.name
)
def stored(request):
    """By kind and name, in the order of the file."""
    objects = yaml.safe_load_all(request.param.read_text())
    return {(each["kind"], each["metadata"]["name"]): each for each in objects}


@pytest.fixture(scope="module")
def cluster(stored):
    with stage() as (cluster, berth):
        new_uids = {}
        for old in stored.values():
            text = json.dumps(old)
            for old_uid, new_uid in new_uids.items():
                text = text.replace(old_uid, new_uid)
            current = json.loads(text)
            for move in current["status"].get("moves", ()):
                # A pod that was restored after the move began would pass for its replacement.
                move["since"] = int(time.time()) + 1
                cluster.wait_for(lambda move=move: time.time() >= move["since"])
            new_uids[old["metadata"]["uid"]] = restore(cluster, current)["metadata"]["uid"]
        berth()
        yield cluster


def test_a_move_under_way_is_finished_at_its_target(cluster, stored):
    old = stored["RebalancePolicy", "moving"]["status"]
    [move] = old["moves"]
    # The scores alone would choose this node.
    cluster.add(own_node("emptier", "moving", cpu=64))
    cluster.add(replica(cluster.get("ReplicaSet", "moving"), "replacement"))
    assert cluster.wait_bound("replacement") == move["to"]
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    cluster.patch_status("Pod", "replacement", ready)
    cluster.wait_for(lambda: not cluster.get("RebalancePolicy", "moving")["status"].get("moves"))
    assert cluster.get("RebalancePolicy", "moving")["status"]["moved"] == old["moved"] == 1


def test_a_queue_keeps_its_limit_and_counts_on_from_its_pods(cluster, stored):
    old = stored["Queue", "vision"]["status"]
    assert (old["used"], old["borrowed"], old["waiting"]) == ({"cpu": "3"}, {"cpu": "2"}, 1)
    cluster.add(pod("also-over", cpu=2, labels={"queue": "vision"}, spec=in_pool("teams")))
    assert cluster.wait_unscheduled("also-over")["reason"] == "OverQuota"
    cluster.wait_for(lambda: cluster.get("Queue", "vision")["status"]["waiting"] == 2)
    new = cluster.get("Queue", "vision")["status"]
    conditions = [{key: each[key] for key in each.keys() - {"message"}} for each in old["conditions"]]
    assert missing(old | {"waiting": 2, "conditions": conditions}, new) == []


def test_a_queue_that_was_not_valid_is_still_refused(cluster):
    cluster.patch("Queue", "speech", {"spec": {"weight": 3}})
    assert cluster.wait_policy("speech", status="False", kind="Queue")["reason"] == "InvalidPolicy"


def test_a_policy_that_left_out_require_replacement_still_evicts_with_no_room(cluster):
    assert cluster.get("EvictionPolicy", "defaults")["spec"]["requireReplacement"] is False
    nowhere_else = {"nodeSelector": {"kubernetes.io/hostname": "retired"}}
    cluster.add(node("retired", taints=["retired:NoSchedule"]))
    cluster.add(owned(pod("homeless", on="retired", spec=nowhere_else), "homeless"))
    cluster.wait_event("homeless", "Evicted", "under EvictionPolicy defaults")
