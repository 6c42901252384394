"""Pods and selectors as large as the API server takes them. Work is counted here, and never timed."""

from itertools import count, product
from random import Random

import pytest

from berth.engine.decisions import Bind, Oversized, PreBind, Preempt, Report
from berth.engine.planner import search
from berth.model.nodes.node import ZONE
from berth.model.nodes.taint import Toleration
from berth.model.pods import pod as pod_model
from berth.model.values import selector
from berth.model.values.selector import PodMatcher, Requirement, Selector
from berth.plugins.volumes import volume_matching
from berth.state import running_terms
from berth.state.domains import Domains
from berth.state.matches import Matches
from berth.testing import make_cluster, node, pod
from berth.testing.cluster import record
from tests.support import parts
from tests.support.effort import names, stepped, watched
from tests.support.large_pods import AT_THE_LIMIT, lacking, with_ports, without


def of(kind, decisions):
    return [each for each in decisions if isinstance(each, kind)]


@pytest.mark.parametrize(("what", "limit", "build"), AT_THE_LIMIT, ids=[each[0] for each in AT_THE_LIMIT])
def test_a_pod_at_a_limit_is_tried_and_one_over_it_is_refused_alone(what, limit, build):
    cluster = make_cluster(
        node("a"),
        pod("over", spec=build(limit + 1)),
        pod("at", spec=build(limit)),
        pod("p", namespace="other"),
    )
    decisions = cluster.run()
    [refusal] = (each for each in of(Report, decisions) if each.reason == "UnsupportedConstraint")
    assert refusal.pod.name == "over"
    assert f"more than {limit:,} {what} (there are {limit + 1:,} in " in refusal.message
    assert "p" in names(Bind, decisions)
    assert "over" not in names(Bind, decisions)


def test_a_running_pod_over_a_limit_is_told_so_and_its_first_terms_still_count(monkeypatch):
    checks = watched(monkeypatch, PodMatcher, "matches")
    terms = parts.apart(parts.term({"app": "web"}), *(without(f"k{i}", "rack") for i in range(2000)))
    cluster = make_cluster(node("a", cpu=64), node("b"), pod("large", on="a", scheduler="other", spec=terms))
    [news] = cluster.run()
    assert isinstance(news, Oversized)
    assert (
        "more than 32 pod affinity and anti-affinity terms (there are 2,001 in spec.affinity)" in news.message
    )
    assert list(cluster.schedule(pod("web", labels={"app": "web"})).reasons) == ["a"]
    assert len(checks) <= 2 * 32


def test_a_running_pod_with_too_many_containers_still_holds_all_their_room():
    containers = [parts.container(f"c{i}", cpu=f"{1 + i % 2}m") for i in range(2000)]
    cluster = make_cluster(node("a", cpu=4), pod("large", on="a", spec={"containers": containers}))
    assert cluster.schedule(pod("over", cpu="1001m")).node is None
    assert cluster.schedule(pod("within", cpu=1)).node == "a"


def test_a_running_pod_with_too_many_ports_is_taken_to_hold_them_all():
    large = pod("large", on="a", spec=with_ports(range(1, 2001)))
    cluster = make_cluster(node("a"), large, pod("p", spec=with_ports([2000])), pod("portless"))
    assert cluster.binds() == {"portless": "a"}
    cluster.delete(large)
    assert cluster.binds(after=20) == {"p": "a"}


def test_a_pod_with_many_ports_keeps_off_a_node_that_has_one_of_them():
    cluster = make_cluster(node("a", cpu=64), node("b"), pod("old", on="a", spec=with_ports([500])))
    assert list(cluster.assess(pod("p", spec=with_ports(range(1, 1001)))).reasons) == ["a"]


def test_a_running_pod_with_too_many_tolerations_is_not_evicted_for_the_last():
    tolerations = [{"key": f"k{i}", "operator": "Exists"} for i in range(200)]
    cluster = make_cluster(
        node("a", taints=["k199:NoExecute"]), pod("p", on="a", spec={"tolerations": tolerations})
    )
    assert list(map(type, cluster.run() + cluster.run(after=3600))) == [Oversized]


def hostile(namespace, pods, **fields):
    """Running pods with 30 terms each, which match any pod and are about no node's label."""
    for number in range(pods):
        terms = (without(f"k{number}-{i}", "rack") | fields for i in range(30))
        yield pod(f"h{number}", on="a", namespace=namespace, scheduler="other", spec=parts.apart(*terms))


def test_one_namespaces_terms_get_a_budget_for_another_namespaces_pod(monkeypatch):
    monkeypatch.setattr(running_terms, "MOST_WORK", 1000)
    guard = pod("guard", on="a", namespace="calm", spec=parts.apart(without("x", namespaceSelector={})))
    cluster = make_cluster(node("a"), node("b"), *hostile("loud", 20, namespaceSelector={}), guard)
    assert names(Oversized, cluster.run()) == [f"h{number}" for number in range(6, 20)]
    checks = watched(monkeypatch, PodMatcher, "matches")
    outcome = cluster.schedule(pod("p"))
    assert (outcome.node, list(outcome.reasons), len(checks)) == ("b", ["a"], 200 + 1)


def test_a_namespace_with_too_many_terms_holds_back_only_its_own_pods_until_they_go(monkeypatch):
    monkeypatch.setattr(running_terms, "MOST_WORK", 1000)
    running = list(hostile("loud", 7))
    cluster = make_cluster(node("a"), *running, pod("own", namespace="loud"), pod("other"))
    decisions = cluster.run()
    [report] = of(Report, decisions)
    assert (report.pod.name, report.reason, names(Bind, decisions)) == ("own", "NotAdmitted", ["other"])
    assert "namespace loud have too many different affinity terms" in report.message
    cluster.delete(running[0])
    assert cluster.binds(after=20) == {"own": "a"}


def test_many_running_terms_filter_and_score_as_a_few_do():
    def outcome(padding):
        nodes = [node(f"n{i}", labels={ZONE: f"z{i // 2}"}) for i in range(6)]
        pods = [
            pod("shy", on="n0", spec=parts.apart(without("x", ZONE))),
            pod("fond", on="n2", spec=parts.preferring("podAffinity", without("x", ZONE))),
            pod("cool", on="n4", spec=parts.preferring("podAntiAffinity", without("x"))),
        ]
        for i in range(padding):
            pods.append(pod(f"r{i}", on="n0", spec=parts.apart(without(f"k{i}", "rack"))))
            pods.append(pod(f"p{i}", on="n0", spec=parts.preferring("podAffinity", without(f"k{i}", "rack"))))
        found = make_cluster(*nodes, *pods).assess(pod("p"))
        return list(found.reasons), found.scores["InterPodAffinity"]

    assert outcome(20) == outcome(0) == (["n0", "n1"], {"n2": 200, "n3": 200, "n4": 0, "n5": 100})


@pytest.mark.parametrize("spec", [parts.apart(without("x")), parts.spread({}, labelSelector=lacking("x"))])
def test_a_new_selector_visits_the_running_pods_in_slices_and_counts_those_that_change(spec, monkeypatch):
    running = [pod(f"r{i}", on="ab"[i % 2], labels={"id": str(i)}) for i in range(4000)]
    cluster = make_cluster(node("a", pods=9000), node("b", pods=9000), *running, pod("p", spec=spec))
    visits, numbers = watched(monkeypatch, Matches, "_holds"), count()

    def change():
        number = 2 * next(numbers)
        cluster.delete(running[number], running[-2 - number])
        cluster.put(pod(f"new{number}", on="b", labels={"id": f"new{number}"}))

    _, amounts = stepped(cluster, visits, change)
    assert max(amounts) <= 2100 < 3900 <= sum(amounts)
    state, matcher = (
        cluster.scheduler.cluster,
        record(pod("p", spec=parts.apart(without("x")))).spec.pod_terms[0].pods,
    )
    counts = state.pods.matching(matcher, terminating="affinity" in spec)
    assert counts.tolist() == [len(state.pods.on(name)) for name in "ab"]


def test_selectors_that_are_no_longer_used_do_not_slow_every_pods_events(monkeypatch):
    cluster = make_cluster(node("a"))
    for number in range(40):
        terms = (without(f"k{number}-{i}", namespaceSelector={}) for i in range(30))
        cluster.assess(pod("p", spec=parts.apart(*terms)))
    checks = watched(monkeypatch, Matches, "_holds")
    cluster.put(pod("r", on="a"))
    assert len(checks) == 400
    cluster.put(*(pod(f"elsewhere{i}", on="b") for i in range(501)))
    checks.clear()
    cluster.put(pod("later", on="b"))
    assert len(checks) == 20
    assert list(
        cluster.assess(pod("p", spec=parts.apart(without("k0-0", namespaceSelector={})))).reasons
    ) == ["a"]


def test_a_pod_with_very_many_labels_is_found_by_any_of_them():
    large = pod("large", on="a", labels={f"k{i}": "v" for i in range(1000)})
    cluster = make_cluster(node("a"), node("b"), large)
    assert list(cluster.assess(pod("p", spec=parts.apart(parts.term({"k999": "v"})))).reasons) == ["a"]
    assert len(cluster.scheduler.cluster.pods._matches._groups_by_trait) == 2


def test_labels_that_no_node_has_cost_no_visit_to_the_nodes(monkeypatch):
    cluster, built = make_cluster(node("a")), watched(monkeypatch, Domains, "__init__")
    wanting = pod(
        "p",
        spec=parts.node_affinity(
            {"matchExpressions": [parts.expression(f"k{i}", "Exists") for i in range(32)]}
        ),
    )
    assert cluster.schedule(wanting).node is None
    assert len(built) <= 4
    cluster.put(node("a", labels={f"k{i}": "" for i in range(32)}))
    assert cluster.binds(after=20) == {"p": "a"}


def test_tolerations_are_not_tried_against_every_nodes_taints(monkeypatch):
    nodes = (node(f"n{i}", taints=[f"own=n{i}:NoSchedule"]) for i in range(50))
    tolerations = [{"key": f"k{i}", "operator": "Exists"} for i in range(127)] + [
        {"key": "own", "value": "n7"}
    ]
    cluster, tries = make_cluster(*nodes), watched(monkeypatch, Toleration, "tolerates")
    assert cluster.schedule(pod("p", spec={"tolerations": tolerations})).node == "n7"
    assert len(tries) <= 50 + 3 * 128


def test_a_long_selector_matches_as_a_short_one_does():
    random, keys, values = Random(0), "abc", "xy"
    everyone = [dict(zip(keys, each, strict=True)) for each in product([*values, None], repeat=3)]
    everyone = [{key: value for key, value in each.items() if value} for each in everyone]
    for _ in range(300):
        operators = random.choices(["In", "NotIn", "Exists", "DoesNotExist"], k=random.randint(1, 3))
        short = tuple(
            Requirement(random.choice(keys), each, frozenset(random.choices(values, k=2)))
            for each in operators
        )
        long = Selector(short * (selector._CHECKED_IN_TURN + 1))
        assert list(map(long.matches, everyone)) == list(map(Selector(short).matches, everyone))


def test_a_budget_with_a_huge_selector_protects_its_pods_without_slowing_preemption(monkeypatch):
    huge = lacking("spare", *(f"k{i}" for i in range(5000)))
    budget = parts.manifest("PodDisruptionBudget", "b", spec={"selector": huge})
    running = (
        pod("protected", on="a", cpu=4, priority=-1, labels={"app": "x"}),
        pod("spare", on="b", cpu=4, labels={"spare": ""}),
    )
    cluster = make_cluster(node("a"), node("b"), budget, *running, pod("p", cpu=4, priority=9))
    checks = watched(monkeypatch, Requirement, "accepts")
    assert ([each.node for each in of(Preempt, cluster.run())], len(checks)) == (["b"], 0)


def crowded_out():
    """The pod `p` needs all the 100 pods of the only node to go."""
    running = (pod(f"r{i}", on="a", labels={"app": "x"}) for i in range(100))
    return make_cluster(node("a"), *running, pod("p", priority=9, spec=parts.apart(parts.term({"app": "x"}))))


def test_the_choice_of_victims_on_one_node_can_pause(monkeypatch):
    decisions, amounts = stepped(crowded_out(), watched(monkeypatch, search, "fits_on"))
    assert [len(each.victims) for each in of(Preempt, decisions)] == [100]
    assert max(amounts) <= 6


@pytest.mark.parametrize("part", [0.5, 0.97], ids=["while it searches", "just before it is done"])
def test_nobody_is_preempted_if_a_node_joins_during_such_a_pause(part):
    step = int(part * len(stepped(crowded_out(), [])[1]))
    cluster, steps = crowded_out(), count()
    decisions, _ = stepped(cluster, [], lambda: next(steps) == step and cluster.put(node("b")))
    decisions += cluster.run(after=100_000)
    assert (of(Preempt, decisions), names(Bind, decisions)) == ([], ["p"])


def test_many_claims_are_matched_with_local_volumes_in_slices(monkeypatch):
    nodes, claims = [f"n{i}" for i in range(100)], [f"c{i}" for i in range(8)]
    volumes = (parts.volume(f"{n}-{i}", on=n) for n in nodes for i in range(8 if n == "n50" else 7))
    objects = parts.storage_class(provisioner="kubernetes.io/no-provisioner"), *map(parts.claim, claims)
    cluster = make_cluster(*map(node, nodes), *volumes, *objects, pod("p", spec=parts.mounting(*claims)))
    decisions, amounts = stepped(cluster, watched(monkeypatch, volume_matching, "could_take"))
    assert [each.node for each in of(PreBind, decisions)] == ["n50"]
    assert max(amounts) <= 2000 < sum(amounts) <= 6000


@pytest.mark.parametrize("size", [999_999, 10**9])
def test_a_gang_that_asks_for_a_billion_members_is_refused_alone(size):
    sized = parts.owned(pod("sized", annotations={"berth.dev/gang-size": str(size)}), "j", "Job")
    cluster = make_cluster(node("a"), parts.pod_group("g", size), *parts.members("g", 1), sized, pod("p"))
    decisions = cluster.run()
    assert names(Bind, decisions) == ["p"]
    of_group, of_job = (each.message for each in of(Report, decisions))
    assert of_group == f"PodGroup g needs {size:,} members at once, and the limit is 10,000."
    assert str(size) in of_job.replace(",", "")


def test_a_pod_group_with_too_many_resources_is_refused():
    group = parts.pod_group("g", 1, minResources={f"a.io/r{i}": "1" for i in range(1000)})
    [report] = make_cluster(node("a"), group, *parts.members("g", 1)).run()
    assert report.message == "PodGroup g is over the limit of 64 resources in spec.minResources."


def test_thousands_of_budgets_protect_their_pods_without_slowing_preemption(monkeypatch):
    selecting = {"selector": {"matchLabels": {"app": "x"}}}
    generous = {"disruptionsAllowed": 9}
    budgets = [
        parts.manifest("PodDisruptionBudget", f"b{i}", spec=selecting, status=generous) for i in range(3000)
    ]
    last = parts.manifest("PodDisruptionBudget", "strict", spec=selecting)
    running = pod("protected", on="a", cpu=4, priority=-1, labels={"app": "x"}), pod("spare", on="b", cpu=4)
    cluster = make_cluster(node("a"), node("b"), *budgets, last, *running, pod("p", cpu=4, priority=9))
    checks = watched(monkeypatch, Selector, "matches")
    assert [each.node for each in of(Preempt, cluster.run())] == ["b"]
    assert len(checks) < 1000


@pytest.mark.parametrize("selector_of_the_others", [{"app": "x"}, None])
def test_thousands_of_services_neither_slow_nor_spoil_the_default_spread(selector_of_the_others, monkeypatch):
    others = [
        parts.manifest("Service", f"s{i}", spec={"selector": selector_of_the_others}) for i in range(3000)
    ]
    own = parts.manifest("Service", "own", spec={"selector": {"app": "x"}})
    cluster = make_cluster(node("a"), node("b"), *others, own, pod("peer", on="a", labels={"app": "x"}))
    checks = watched(monkeypatch, Selector, "matches")
    scores = cluster.assess(pod("p", labels={"app": "x"})).scores["PodTopologySpread"]
    assert scores["b"] > scores["a"]
    assert len(checks) < 1000


def test_a_pod_with_too_many_containers_is_not_decoded_a_second_time(monkeypatch):
    decoded = watched(monkeypatch, pod_model, "_decode_spec")
    record(pod("large", on="a", spec={"containers": [parts.container(f"d{i}") for i in range(2000)]}))
    assert max((len(packed) for (packed,) in decoded), default=0) < 1000
