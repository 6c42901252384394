"""What a victim is told of its preemption."""

import pytest

from berth.engine.decisions import Ground, Preempt
from berth.service.preemption_notes import notes_for
from berth.testing import make_cluster, pod
from berth.testing.cluster import record
from tests.support.parts import members, owned, team

STRANGER = owned(pod("secret-0", namespace="speech"), "secret", "Job")
NEIGHBOUR = owned(pod("train-0", namespace="vision"), "train", "Job")


def notes(taker, ground, on="a"):
    cluster = make_cluster(*team("speech", {"cpu": 4}), *team("vision", {"cpu": 4})).scheduler.cluster
    victim, taker = record(pod("victim", namespace="vision", on=on)), record(taker)
    event, condition = notes_for(victim, Preempt(taker, "a", (victim,), {victim.uid: ground}), cluster)
    prefix = f"Preempted by pod {taker.uid} on node {on}, "
    assert event.startswith(prefix)
    return event.removeprefix(prefix), condition


@pytest.mark.parametrize(
    ("taker", "name"),
    [
        (NEIGHBOUR, "Job train"),
        (pod("lone", namespace="vision"), "pod lone"),
        (members("g", 1, namespace="vision")[0], "PodGroup g"),
        (STRANGER, "a pod of Queue speech"),
        (pod("secret", namespace="elsewhere"), "a pod of another namespace"),
    ],
)
def test_a_preemptor_is_named_only_in_its_own_namespace(taker, name):
    assert notes(taker, Ground.PRIORITY) == (
        f"to make room for {name}, which has a higher priority",
        "berth: preempting to accommodate a higher priority pod",
    )


@pytest.mark.parametrize(
    ("taker", "ground", "why"),
    [
        (STRANGER, Ground.RECLAIM, "to reclaim for Queue speech what Queue vision borrowed"),
        (STRANGER, Ground.GANG, "because the rest of its gang was preempted for a pod of Queue speech"),
        (
            NEIGHBOUR,
            Ground.LIMIT,
            "because Job train has a higher priority, and needs this pod's part of the limit of Queue vision",
        ),
    ],
)
def test_the_event_and_the_condition_give_the_ground(taker, ground, why):
    assert notes(taker, ground) == (why, f"berth: preempting {why}")


def test_a_victim_on_another_node_is_told_where_the_preemptor_goes():
    event, _ = notes(STRANGER, Ground.GANG, on="b")
    assert event.endswith(". The preemptor goes to node a")
