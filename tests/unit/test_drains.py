from itertools import pairwise

import pytest

from berth.engine.decisions import Bind, DrainNews, Evict, EvictionNews
from berth.model.gangs.gang import GANG_LABEL
from berth.testing import make_cluster, node, pod
from tests.support.parts import budget, drain, owned, terminating, tolerating

WEB = {"app": "web"}
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
DRAINED = node("a", cpu=64, taints=["maintenance=secret:NoSchedule"])


SPARE = node("spare", pods=500)


def replica(name, on="a", of="web", **fields):
    return owned(pod(name, on=on, labels=WEB | fields.pop("labels", {}), status=READY, **fields), of)


class Story:
    """Runs the clock on, grants every eviction, and remembers what was decided."""

    def __init__(self, *manifests):
        self.cluster, self.decisions, self.evicted = make_cluster(*manifests), [], {}

    def until(self, end):
        cluster = self.cluster
        while True:
            self.decisions += (batch := cluster.run())
            for evict in (decision for decision in batch if isinstance(decision, Evict)):
                self.evicted[evict.pod.name] = cluster.now
                cluster.scheduler.removal_ended(evict, evict.pod.uid, None, False, cluster.now)
            due = cluster.scheduler.next_due()
            if not batch and (due is None or due > end):
                cluster.now = end
                return self.evicted
            if not batch:
                cluster.now = max(due, cluster.now)

    def news(self, name):
        return [
            (d.reason, d.message)
            for d in self.decisions
            if isinstance(d, EvictionNews) and d.pod.name == name
        ]

    def of(self, kind):
        return [decision for decision in self.decisions if isinstance(decision, kind)]


EXEMPT = {
    "Unmanaged": pod("p", on="a"),
    "LocalStorage": replica("p", spec={"volumes": [{"name": "tmp", "emptyDir": {}}]}),
    "GangMembers": replica("p", labels={GANG_LABEL: "g"}),
    "DoNotDisrupt": replica("p", annotations={"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}),
}


@pytest.mark.parametrize("name", EXEMPT)
def test_an_exempt_pod_is_reported_and_leaves_only_when_named_or_for_no_execute(name):
    story = Story(DRAINED, SPARE, EXEMPT[name], drain())
    assert story.until(100) == {}
    [(reason, message)] = story.news("p")
    assert (reason, name in message, "secret" in message) == ("EvictionSkipped", True, False)
    story.cluster.put(drain(alsoEvict=[name]))
    assert story.until(200) == {"p": 100}
    assert Story(node("a", taints=["maintenance:NoExecute"]), EXEMPT[name], drain(effect="NoExecute")).until(
        9
    ) == {"p": 0}


def test_the_node_says_what_remains():
    story = Story(
        DRAINED,
        drain(alsoEvict=["Unmanaged"], podSelector={"matchLabels": WEB}),
        owned(pod("daemon", on="a", labels=WEB), kind="DaemonSet"),
        pod("mirror", on="a", labels=WEB, annotations={"kubernetes.io/config.mirror": "x"}),
        replica("tolerant", spec={"tolerations": [tolerating("maintenance", effect="NoSchedule")]}),
        replica("theirs", scheduler="default-scheduler"),
        replica("guarded"),
        budget("web", WEB, 0),
    )
    assert story.until(100) == {}
    assert story.of(DrainNews)[-1].message == (
        "EvictionPolicy drain drains this node. Pods that remain: 1 blocked, 2 of DaemonSets or static, "
        "1 of the scheduler default-scheduler, 1 that tolerate the taint or that no policy chooses."
    )


def test_five_hundred_nodes_drain_at_the_rate_lowest_priority_first_while_pods_are_placed():
    nodes = [node(f"n{i}", taints=["maintenance:NoSchedule"]) for i in range(500)]
    story = Story(*nodes, node("spare", pods=501), drain(after=5, maxPerMinute=120))
    story.cluster.put(*(replica(f"p{i}", on=f"n{i}", of=f"app{i}", priority=-i) for i in range(500)))
    story.until(30)
    assert story.cluster.schedule(pod("new")).node == "spare"
    evicted = story.until(64.9)
    assert list(evicted) == [f"p{i}" for i in range(499, 379, -1)]
    assert {later - earlier for earlier, later in pairwise(evicted.values())} == {0.5}


def test_a_budget_blocks_until_it_allows_and_force_overrides_it():
    story = Story(
        DRAINED, SPARE, replica("p"), replica("q"), budget("web", WEB, 0), drain(forceAfterSeconds=100)
    )
    assert story.until(10) == {}
    assert story.news("p")[-1][1].endswith("PodDisruptionBudget web allows no disruption now.")
    story.cluster.put(budget("web", WEB, 1))
    story.until(10)
    story.cluster.put(budget("web", WEB, 0))
    assert story.until(200) == {"p": 10, "q": 100}
    assert [evict.respects_budgets for evict in story.of(Evict)] == [True, False]


def test_ten_pods_do_not_leave_for_one_slot_which_is_kept_for_the_replacement():
    story = Story(
        DRAINED,
        node("b", cpu=1),
        *(replica(f"p{i}", of=f"app{i}", cpu=1) for i in range(10)),
        drain(requireReplacement=True),
    )
    assert list(story.until(30)) == ["p0"]
    assert "its replacement would fit nowhere: 0/2 nodes" in story.news("p1")[-1][1]
    story.cluster.delete(replica("p0"))
    story.cluster.put(pod("opportunist", cpu=1), replica("successor", on=None, of="app0", cpu=1))
    assert list(story.until(500)) == ["p0"]
    assert [(bind.pod.name, bind.node) for bind in story.of(Bind)] == [("successor", "b")]
    story.cluster.put(node("c", cpu=3))
    assert len(story.until(530)) == 3


def test_after_a_restart_the_room_of_a_stateful_pod_on_its_way_out_is_still_kept():
    marked = {"conditions": [{"type": "DisruptionTarget", "status": "True"}]}
    leaving = terminating(owned(pod("db-0", on="a", cpu=1, status=marked), "db", "StatefulSet"))
    assert (
        Story(DRAINED, node("b", cpu=1), leaving, replica("p", cpu=1), drain(requireReplacement=True)).until(
            30
        )
        == {}
    )


def test_a_pod_stops_asking_for_room_after_the_wait():
    story = Story(DRAINED, replica("p"), drain(after=10, requireReplacement=True, replacementWaitSeconds=20))
    assert story.until(100) == {"p": 30}


def test_a_node_that_would_evict_the_replacement_is_no_room():
    brief = replica("p", spec={"tolerations": [tolerating("x", 60)]})
    others = node("b", taints=["x:NoExecute"]), node("c", taints=["maintenance:PreferNoSchedule"])
    soft = drain("soft", effect="PreferNoSchedule")
    story = Story(DRAINED, *others, brief, drain(requireReplacement=True), soft)
    assert story.until(100) == {}
    reasons = story.cluster.assess(replica("new", on=None)).reasons
    assert reasons["c"] == ["node(s) were being drained by EvictionPolicy soft"]


def test_a_pod_that_its_controller_puts_back_is_not_evicted_again():
    story = Story(DRAINED, SPARE, replica("first"), drain())
    story.until(5)
    story.cluster.delete(replica("first"))
    story.cluster.put(replica("second"))
    assert list(story.until(500)) == ["first"]


def test_a_dry_run_only_speaks_and_shadows_nothing():
    rehearsal = drain("a-rehearsal", dryRun=True, requireReplacement=True, priority=9)
    story = Story(DRAINED, node("b", cpu=1), replica("p", cpu=1), replica("q", of="other", cpu=1), rehearsal)
    assert story.until(10) == {}
    assert [story.news(name)[-1][0] for name in "pq"] == ["EvictionDryRun", "EvictionBlocked"]
    assert story.cluster.schedule(pod("new", cpu=1)).node == "b"
    story.cluster.put(drain(requireReplacement=False))
    assert story.until(20) == {"p": 10, "q": 11}


def test_an_invalid_policy_pauses_its_drain_and_deleting_one_cancels_it():
    story = Story(
        DRAINED,
        SPARE,
        replica("p"),
        drain(requireReplacement=False, replacementWaitSeconds=5),
        drain("fallback", priority=-1, after=500),
    )
    assert story.until(100) == {}
    assert story.news("p")[-1][1].endswith("the policy is not valid.")
    story.cluster.delete(drain())
    assert story.until(1000) == {"p": 500}
    assert "EvictionCancelled" in dict(story.news("p"))


def test_an_unlisted_no_execute_taint_keeps_the_contract():
    both = node("a", taints=["maintenance:NoSchedule", "other:NoExecute"])
    story = Story(
        both, replica("p", spec={"tolerations": [tolerating("other", 40)]}), budget("web", WEB, 0), drain()
    )
    assert story.until(100) == {"p": 40}


def test_a_mistyped_selector_does_not_hand_pods_to_the_no_execute_contract():
    typo = drain(effect="NoExecute", podSelector={"matchLabels": {"app": "web "}})
    assert Story(node("a", taints=["maintenance:NoExecute"]), replica("p"), typo).until(100) == {}


def test_the_wait_for_force_begins_when_a_dry_run_ends():
    story = Story(DRAINED, replica("p"), budget("web", WEB, 0), drain(dryRun=True, forceAfterSeconds=600))
    story.until(3600)
    story.cluster.put(drain(forceAfterSeconds=600))
    assert story.until(9000) == {"p": 4200}


@pytest.mark.parametrize("reply_lost", [False, True])
def test_one_slot_is_not_given_out_again_while_a_replacement_is_slow_to_come(reply_lost):
    story = Story(DRAINED, node("b", cpu=1), replica("p", cpu=1), replica("q", of="other", cpu=1), drain())
    [evict] = (decision for decision in story.cluster.run() if isinstance(decision, Evict))
    story.cluster.scheduler.removal_ended(
        evict, evict.pod.uid, "timed out" if reply_lost else None, reply_lost, 0
    )
    story.cluster.delete(replica("p"))
    assert story.until(1000) == {}


def test_a_pod_preempts_under_a_policy_that_has_selectors():
    choosy = drain(podSelector={"matchLabels": {"app": "web"}})
    urgent = pod("urgent", cpu=4, priority=5, labels={"app": "web"})
    decisions = make_cluster(node("a"), pod("low", cpu=4, on="a"), choosy, urgent).run()
    assert [victim.name for victim in decisions[0].victims] == ["low"]
