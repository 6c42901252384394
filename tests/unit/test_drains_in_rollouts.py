"""A rollout takes pods down too, and knows nothing of a drain. So the drain lets it finish."""

import pytest

from berth.engine.disruption.rollouts import PROGRESS_SECONDS
from berth.engine.drains.cases import State
from berth.testing import node
from tests.support.moves import Fleet, controller, replicas
from tests.support.parts import drain

NODES = node("a", cpu=64, taints=["maintenance:NoSchedule"]), node("b", cpu=64)


def revision(name, count, of):
    made = controller(name, count, deployment="web")
    made["metadata"]["annotations"] = {"deployment.kubernetes.io/desired-replicas": str(of)}
    return made


def database(updated, strategy=None):
    revisions = {"currentRevision": "1", "updateRevision": "2", "updatedReplicas": updated}
    return controller("db", 3, "StatefulSet", spec={"updateStrategy": strategy}, **revisions)


def states(fleet):
    return +fleet.scheduler.evictor.cases.counts("drain")


def halfway(**options):
    pods = *replicas("old", *"aaaa"), *replicas("new", *"bbbb")
    return Fleet(*NODES, revision("old", 4, of=8), revision("new", 4, of=8), *pods, drain(), **options)


@pytest.mark.parametrize("budgets", [None, {"old": 1}], ids=["no budget", "a budget that allows it"])
def test_the_last_ready_pod_stays_while_its_successor_starts(budgets):
    starting = replicas("new", "b")[0] | {"status": {}}
    revisions = revision("old", 1, of=1), revision("new", 1, of=1)
    fleet = Fleet(*NODES, *revisions, *replicas("old", "a"), starting, drain(), budgets=budgets)
    assert (fleet.run(60).drained, states(fleet)) == ([], {State.PACED: 1})
    assert (fleet.run().drained, states(fleet)) == ([], {State.STALLED: 1})
    assert fleet.news[-1][2].endswith("it is the last ready pod of a rollout that makes no progress.")
    fleet.put(revision("new", 0, of=1))
    fleet.remove("new-0")
    assert [name for _, name in fleet.run(1).drained] == ["old-0"]


@pytest.mark.parametrize("budgets", [None, {"old": 2}], ids=["no budget", "a budget that allows it"])
def test_no_pod_is_evicted_for_as_long_as_the_rollout_takes_steps(budgets):
    fleet = halfway(budgets=budgets)
    for count in (5, 6):
        fleet.run(PROGRESS_SECONDS - 1).put(revision("new", count, of=8))
    assert (fleet.run(PROGRESS_SECONDS - 1).drained, states(fleet)) == ([], {State.PACED: 4})
    assert fleet.news[-1][2].endswith("its workload is being rolled out or scaled down.")


def test_a_paused_rollout_is_drained_although_it_is_scaled():
    fleet = halfway().run(PROGRESS_SECONDS - 1)
    fleet.put(revision("new", 5, of=9), replicas("new", *"bbbbb")[4])
    assert (fleet.run(60).drained[0][0], fleet.in_use()) == (PROGRESS_SECONDS, {"b"})


def test_the_drain_goes_on_as_soon_as_a_stateful_set_is_rolled_out():
    fleet = Fleet(*NODES, database(updated=1), *replicas("db", *"aaa", kind="StatefulSet"), drain())
    fleet.run(PROGRESS_SECONDS - 1).put(database(updated=2))
    assert not fleet.run(PROGRESS_SECONDS - 1).drained
    fleet.put(database(updated=3))
    assert len(fleet.run(0.5).drained) == 1


@pytest.mark.parametrize("strategy", [{"type": "OnDelete"}, {"rollingUpdate": {"partition": 2}}])
def test_a_stateful_set_that_will_replace_no_more_pods_holds_nothing_up(strategy):
    fleet = Fleet(*NODES, database(1, strategy), *replicas("db", *"aaa", kind="StatefulSet"), drain())
    assert fleet.run(60).in_use() == {"b"}


def test_the_pods_that_a_scale_down_has_yet_to_remove_cover_for_no_others():
    shrinking = controller("db", 2, "StatefulSet", replicas=4)
    fleet = Fleet(*NODES, shrinking, *replicas("db", *"aaaa", kind="StatefulSet"), drain())
    fleet.remove("db-3")
    assert (fleet.run(60).drained, states(fleet)) == ([], {State.PACED: 3})
    assert (fleet.run().drained, states(fleet)) == ([], {State.STALLED: 3})
    fleet.remove("db-2")
    fleet.put(controller("db", 2, "StatefulSet", replicas=2))
    assert fleet.run(60).in_use() == {"b"}


def test_a_drain_waits_until_a_stateful_sets_controller_has_answered_an_edit():
    def edited(observed):
        made = controller("db", 2, "StatefulSet", observedGeneration=observed)
        made["metadata"]["generation"] = 2
        return made

    fleet = Fleet(*NODES, edited(observed=1), *replicas("db", *"aa", kind="StatefulSet"), drain())
    assert not fleet.run(60).drained
    fleet.put(edited(observed=2))
    assert fleet.run(60).in_use() == {"b"}


def test_force_does_not_wait_for_a_rollout():
    fleet = halfway()
    fleet.put(drain(forceAfterSeconds=10))
    assert len(fleet.run(60).drained) == 4
