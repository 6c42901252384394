"""What must hold after any sequence of changes."""

from random import Random

import pytest

from berth.engine.core import search as slices
from berth.engine.core.search import finish
from berth.engine.core.transaction import Transaction
from berth.engine.core.victims import pods_of
from berth.engine.decisions import Bind, Preempt
from berth.engine.hooks.filtering import assess
from berth.engine.placement.room import Member
from berth.engine.planner.rights import Rights
from berth.engine.planner.search import Effort, RoomSearch, _Finder
from berth.model.values.selector import PodMatcher, Requirement, Selector
from berth.state import matches, table, tallies
from berth.state.lru import Lru
from berth.testing import make_cluster, node, pod
from berth.testing.cluster import record
from tests.support.churn import NODES, Churn, some_node, some_object, some_pod
from tests.support.parts import budget, started


def search_for(member, scheduler):
    # A pod that begins to leave wakes nobody: its going will.
    ways = [way for way in Rights(member, True, scheduler.core).ways(None) if way.takes_whole_jobs]
    return RoomSearch(ways, [member], Effort(), scheduler.core, Random(0))


def rebuilt(cluster):
    fresh = make_cluster()
    for known in cluster.scheduler.cluster.records():
        fresh.scheduler.cluster.put(known)
    return fresh


@pytest.mark.parametrize("seed", range(16))
def test_the_incremental_state_equals_one_built_from_scratch(seed, monkeypatch):
    if seed % 2:
        # Small limits make the caches forget, which they otherwise would not in so short a run.
        monkeypatch.setattr(matches, "_QUERIES", 3)
        monkeypatch.setattr(table.Derived, "_JOURNAL", 4)
        monkeypatch.setattr(tallies, "Lru", lambda _: Lru(2))
    random, cluster = Random(seed), make_cluster()
    churn, state = Churn(cluster, random), cluster.scheduler.cluster
    probes = [some_pod(random, f"probe{i}") for i in range(12)]
    for step in range(80):
        churn.change()
        if step % 4 == 0:
            churn.put(churn.new_pod())
        for decision in cluster.run():
            if isinstance(decision, Bind) and random.random() < 0.3:
                cluster.scheduler.bind_failed(decision.pod.uid, "refused", cluster.now)
        before = {known.uid: known for known in state.records()}
        with Transaction(state):
            for uid in random.sample(sorted(before), min(3, len(before))):
                state.delete(uid)
            for manifest in (some_node(random), some_object(random), churn.new_pod(on=random.choice(NODES))):
                state.put(record(manifest))
            cluster.assess(random.choice(probes))
        assert {known.uid: known for known in state.records()} == before
        fresh = rebuilt(cluster)
        for probe in random.sample(probes, 2):
            assert cluster.assess(probe) == fresh.assess(probe)


@pytest.mark.parametrize("seed", range(4))
def test_a_selector_counts_the_pods_that_it_matches(seed):
    random, cluster = Random(seed), make_cluster(node("a"))
    spaces, keys, values = ["x", "y", "k"], "kl", "123"
    pods = cluster.scheduler.cluster.pods

    def some_matcher():
        operators = random.choices(["In", "NotIn", "Exists", "DoesNotExist"], k=random.randrange(3))
        wanted = (Requirement(random.choice(keys), o, frozenset(random.sample(values, 2))) for o in operators)
        listed = frozenset(random.sample(spaces, random.randrange(3)))
        return PodMatcher(Selector(tuple(wanted)), listed, random.choice([None, None, Selector()]))

    for step in range(300):
        labels = {key: random.choice(values) for key in keys if random.random() < 0.6}
        cluster.put(pod(f"p{step % 10}", labels=labels, namespace=random.choice(spaces), on="a"))
        matchers = [some_matcher() for _ in range(random.randint(1, 2))]
        expected = sum(all(pods.matches(matcher, each) for matcher in matchers) for each in pods)
        assert pods.matching(*matchers)[0] == expected


@pytest.mark.parametrize(
    ("wanted", "namespace"),
    [
        (Requirement("role", "In", frozenset({"db"})), "default"),
        (Requirement("role", "Exists"), "default"),
        (Requirement("role", "DoesNotExist"), "other"),
    ],
)
def test_a_new_selector_does_not_visit_pods_that_cannot_match(wanted, namespace, monkeypatch):
    strangers = (pod(f"p{i}", labels={"index": str(i)}, on="a") for i in range(50))
    labels = {} if wanted.operator == "DoesNotExist" else {"role": "db"}
    cluster = make_cluster(node("a"), *strangers, pod("own", labels=labels, namespace=namespace, on="a"))
    visited = []
    monkeypatch.setattr(PodMatcher, "matches", lambda *asked: visited.append(asked[-1]) or True)
    cluster.scheduler.cluster.pods.matching(PodMatcher(Selector((wanted,)), frozenset({namespace})))
    assert visited == [labels]


def test_columns_survive_growing_and_shrinking(monkeypatch):
    monkeypatch.setattr(table.Derived, "_BLOCK", 7)
    random, cluster = Random(0), make_cluster()
    probes = [some_pod(random, f"probe{i}") for i in range(20)]
    for step in range(400):
        name = f"n{step}"
        cluster.put(some_node(random, name), some_pod(random, f"p{step}", on=name))
        cluster.delete(node(f"n{random.randrange(step + 1)}"), node(f"n{step - 40}"))
        probe = random.choice(probes)
        if step % 10 == 0:
            assert cluster.assess(probe) == rebuilt(cluster).assess(probe)


@pytest.mark.parametrize("seed", range(24))
def test_no_parked_pod_would_fit_or_could_preempt(seed, monkeypatch):
    if seed % 4 == 1:
        # One node a step, with changes in between.
        monkeypatch.setattr(slices, "_SLICE_SECONDS", 0)
    random, cluster = Random(seed), make_cluster()
    churn, scheduler = Churn(cluster, random, priorities=(0, 1, 2) if seed % 2 else (0,)), cluster.scheduler
    checked = 0
    for step in range(100):
        churn.change()
        if step % 3 == 0:
            twin = churn.new_pod()
            churn.put(twin)
            churn.put({**twin, "metadata": {**twin["metadata"], "name": f"twin{step}"}})
        early = scheduler.step(cluster.now) or []
        if not early:
            churn.change()
        for decision in early + cluster.run():
            if isinstance(decision, Bind):
                manifest = churn.objects["Pod", decision.pod.name]
                churn.put({**manifest, "spec": {**manifest["spec"], "nodeName": decision.node}})
        cluster.run()
        pending = [waiting for waiting in scheduler.queue if not scheduler.cluster.get(waiting.pod.uid)]
        assert scheduler.pending()["unschedulable"] == len(pending)
        for waiting in pending:
            verdict = assess(waiting.pod, scheduler.profile, scheduler.cluster)
            assert not verdict.feasible.any(), f"{waiting.pod.name} fits after step {step}"
            if not scheduler.cluster.reservations.get(waiting.pod.uid):
                member = Member(waiting.pod, scheduler.profile)
                with Transaction(scheduler.cluster) as transaction:
                    cleared = finish(search_for(member, scheduler).clear(member, verdict, transaction))
                assert not cleared, f"{waiting.pod.name} could preempt ({step})"
            checked += 1
    assert checked


@pytest.mark.parametrize("seed", range(30))
def test_the_narrowed_search_finds_the_plan_that_trying_every_node_finds(seed):
    random = Random(seed)
    cluster = make_cluster(
        *(node(name, cpu=6) for name in NODES), budget("b", {"app": "x"}, random.randint(0, 2))
    )
    for i in range(20):
        labels, priority = {"app": random.choice("xy")}, random.randrange(4)
        cluster.put(
            pod(
                f"p{i}",
                on=NODES[i % 5],
                cpu=random.choice("12"),
                labels=labels,
                priority=priority,
                status=started(i),
            )
        )
    scheduler, newcomer = cluster.scheduler, pod("new", cpu=3, priority=4)
    member = Member(record(newcomer), scheduler.profile)
    finder = _Finder(member, search_for(member, scheduler).lineups, scheduler.core)
    # Every filter is asked about every node, with no shortcut by arithmetic.
    finder._only_resources = False
    best = min((option for name in NODES for option in finish(finder.on(name))), key=lambda each: each.cost)
    cluster.put(newcomer)
    assert [(d.node, d.victims) for d in cluster.run() if isinstance(d, Preempt)] == [
        (best.site.node, pods_of(best.victims))
    ]
