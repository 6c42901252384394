"""A claim or a rule is served in slices, or refused at once. Work is counted here, and never timed."""

from itertools import count
from random import Random

import pytest

from berth.engine.decisions import Bind, PreBind, Report
from berth.model import cel
from berth.model.cel.rule import Expression
from berth.model.cel.tokens import tokens_in
from berth.model.gangs.gang import GANG_LABEL
from berth.plugins.devices import allocator, limits, solver
from berth.testing import make_cluster, node, pod, policy
from tests.support import parts
from tests.support.devices import (
    DRIVER,
    allocated,
    claimant,
    device,
    device_class,
    first_available,
    gpus,
    request,
    resource_claim,
    resource_slice,
)
from tests.support.effort import names, stepped, watched
from tests.support.moves import moving_lone_pods, running

OWN = f"device.attributes['{DRIVER}']"
_SERIALS = count()


def hosts(number, each=8):
    """No other test has these UUIDs, so no answer for them is remembered."""
    yield device_class()
    for name in (f"n{i}" for i in range(number)):
        yield node(name)
        yield resource_slice(
            name, [device(f"d{i}", {"uuid": next(_SERIALS), "model": 1}) for i in range(each)]
        )


def looping(size, serial=0):
    numbers = list(range(size))
    return f"{numbers}.all(a, {numbers}.all(b, quantity('1').sign() > 0)) && {OWN}.uuid != -1 - {serial}"


def asking(*requests, **fields):
    return resource_claim("c", *requests, **fields), claimant("p", "c")


TOO_MUCH = {
    "5,056 names, literals and operators in selectors, and the limit is 1,200": asking(
        request("r", *(looping(30, serial) for serial in range(32)))
    ),
    "on one device, and the limit is 1,000,000. The costliest is selectors[1] of the request r in the "
    "ResourceClaim c": asking(request("r", looping(9), looping(10), looping(9, 1))),
    "(c) have 65 selectors, and the limit is 64": asking(
        *(request(f"r{i}", *(f"{i} < {j}" for j in range(13))) for i in range(5))
    ),
    "characters in selectors, and the limit is 16,384": asking(
        request("r", *(f"'{letter * 10_000}' != ''" for letter in "ab"))
    ),
    "72 requests and subrequests, and the limit is 64": asking(
        *(first_available(f"r{i}", *(request(f"s{j}") for j in range(8))) for i in range(9))
    ),
    "(c0, c1) have 34 different requests and subrequests, and the limit is 32": (
        *(resource_claim(f"c{i}", *(request(f"r{j}", f"{i} < {j}") for j in range(17))) for i in (0, 1)),
        claimant("p", "c0", "c1"),
    ),
    "40 constraints, and the limit is 32": (
        *(resource_claim(f"c{i}", constraints=[{"matchAttribute": f"{DRIVER}/model"}] * 20) for i in (0, 1)),
        claimant("p", "c0", "c1"),
    ),
}


@pytest.mark.parametrize(("words", "objects"), TOO_MUCH.items(), ids=range(len(TOO_MUCH)))
def test_claims_over_a_limit_are_refused_alone_before_any_selector_runs(words, objects, monkeypatch):
    runs = watched(monkeypatch, cel, "selects")
    cluster = make_cluster(*hosts(2), *objects, resource_claim("plain"), claimant("plain", "plain"))
    decisions = cluster.run()
    [report] = (each for each in decisions if isinstance(each, Report))
    assert (report.pod.name, report.reason, runs) == ("p", "NotAdmitted", [])
    assert words in report.message
    assert names(Bind, decisions) == ["plain"]


def test_the_total_over_all_devices_counts_only_those_that_a_selector_tells_apart(monkeypatch):
    monkeypatch.setattr(limits, "MOST_COST_ON_ALL_DEVICES", 100_000)
    cluster = make_cluster(*hosts(2), resource_claim("by-model", request("r", f"{OWN}.model == 1")))
    assert cluster.schedule(claimant("first", "by-model")).node
    cluster.put(resource_claim("by-uuid", request("r", f"{OWN}.uuid >= 0")))
    told = cluster.schedule(claimant("second", "by-uuid")).message
    assert "on the cluster's 16 devices, and the limit is 100,000" in told
    cluster.delete(resource_slice("n0", []))
    assert cluster.binds(after=20) == {"second": "n1"}


@pytest.mark.parametrize("gang", [False, True])
def test_a_selector_that_tells_every_device_apart_runs_in_slices_and_others_go_meanwhile(gang, monkeypatch):
    runs = watched(monkeypatch, cel, "selects")
    claim = resource_claim("c", request("r", f"{OWN}.uuid >= 0"))
    asker = claimant("p", "c", labels={GANG_LABEL: "g"} if gang else None)
    cluster = make_cluster(*hosts(100), parts.pod_group("g", 1), claim, asker, pod("plain"))
    decisions, amounts = stepped(cluster, runs)
    assert names(Bind | PreBind, decisions) == ["plain", "p"]
    assert (sum(amounts), max(amounts) <= 80) == (800, True)


def test_changes_between_the_slices_are_heeded(monkeypatch):
    cluster, changes = make_cluster(*hosts(50), *asking(request("r", f"{OWN}.uuid < 0"))), count()

    def change():
        if (number := next(changes)) == 3:
            cluster.put(resource_slice("n0", [device("d", {"uuid": -1})]))
        elif number < 8:
            cluster.delete(node(f"n{number + 1}"))

    decisions, _ = stepped(cluster, [], change)
    assert [each.node for each in decisions if isinstance(each, PreBind)] == ["n0"]


def test_a_pool_that_spans_nodes_and_never_rests_does_not_keep_a_simple_pod_waiting():
    cluster, versions = make_cluster(*hosts(200), *asking(request())), count()

    def change():
        cluster.put(resource_slice("far", gpus(8), allNodes=True, generation=next(versions) + 1))

    change()
    assert names(PreBind, stepped(cluster, [], change)[0]) == ["p"]


def test_the_search_for_devices_is_bounded_on_each_node_and_pauses_between_nodes(monkeypatch):
    looks, random = watched(monkeypatch, solver._Search, "_is_open"), Random(0)
    cards = {
        f"n{i}": [
            device(f"d{j}", {"a": random.randrange(19), "b": random.random().hex()}) for j in range(128)
        ]
        for i in range(6)
    }
    apart = [{"distinctAttribute": f"{DRIVER}/{name}"} for name in "ab"]
    pools = (resource_slice(name, devices) for name, devices in cards.items())
    cluster = make_cluster(
        device_class(), *map(node, cards), *pools, *asking(request(count=20), constraints=apart)
    )
    decisions, amounts = stepped(cluster, looks)
    assert "too many ways" in decisions[-1].message
    assert 0 < max(amounts) <= 10_000 < sum(amounts)


def test_a_large_pool_is_not_posed_whole_to_find_a_few_devices(monkeypatch):
    posed = watched(monkeypatch, allocator._Posing, "_option")
    pieces = (
        resource_slice("a", [device(f"d{i}-{j}") for j in range(128)], name=f"s{i}", slices=40)
        for i in range(40)
    )
    cluster = make_cluster(device_class(), node("a"), *pieces, *asking(request("x"), request("y")))
    assert cluster.binds() == {"p": "a"}
    assert len(posed) <= 2 * 3000


@pytest.mark.parametrize("status", [None, {"nominatedNodeName": "n0"}], ids=["undecided", "nominated"])
def test_another_schedulers_costly_claim_costs_berths_pods_little(status, monkeypatch):
    runs = watched(monkeypatch, cel, "selects")
    costly = resource_claim("theirs", request("r", *(looping(12, serial) for serial in range(32))))
    rival = claimant("rival", "theirs", scheduler="default-scheduler", status=status)
    cluster = make_cluster(*hosts(1, each=64), costly, rival, *asking(request()))
    decisions = cluster.run()
    assert len(runs) < 32  # All its selectors on all the devices would be 2,048.
    for _ in range(12):
        decisions += cluster.run(after=5)
    assert names(Bind, decisions) == ["p"]


@pytest.mark.parametrize(
    ("expression", "tokens"),
    [('a.b(\'x y\', "\\"") >= 10', 10), ("r'\\' + '''a'b''' // it's", 4), ("[[], []]", 7)],
)
def test_text_counts_as_one_token(expression, tokens):
    assert tokens_in(expression) == tokens


def test_a_rule_that_reads_each_nodes_name_runs_in_slices_and_others_go_meanwhile(monkeypatch):
    runs = watched(monkeypatch, Expression, "run")
    rule = {"filter": "!(node.name in pod.annotations[?'avoid'].orValue('').split(','))"}
    ruled = pod("p", scheduler="ruled", annotations={"avoid": ",".join(f"n{i}" for i in range(1, 25))})
    nodes = (node(f"n{i}") for i in range(1000))
    cluster = make_cluster(*nodes, policy("p", schedulerNames=["ruled"], rules=[rule]), ruled, pod("plain"))
    decisions, amounts = stepped(cluster, runs)
    assert names(Bind, decisions) == ["plain", "p"]
    assert (sum(amounts), max(amounts) <= 200) == (1000, True)


def test_a_pattern_of_unicode_classes_is_charged_for_its_size():
    assert (
        cel.cost_of(r"'a'.matches('\\pL{15}')")
        > limits.MOST_COST_ON_A_DEVICE
        > cel.cost_of(r"'a'.matches('\\pL')")
    )


@pytest.mark.parametrize("purpose", ["drain", "move", "remedy"])
def test_a_running_pod_is_judged_in_slices_too(purpose, monkeypatch):
    runs = watched(monkeypatch, cel, "selects")
    claim = resource_claim("c", request("r", f"{OWN}.uuid >= 0"))
    made, own = (
        running(claimant("p", "c", on="n0", cpu=1), "web"),
        allocated(claim, "n0", "d0", pods=[{"metadata": {"name": "p", "uid": "Pod/default/p"}}]),
    )
    taints = ["maintenance:NoSchedule"] if purpose == "drain" else []
    cluster = make_cluster(*hosts(100), node("n0", cpu=5, taints=taints), made, own, parts.drain())
    cluster.put(running(pod("peer", on="n1", scheduler="other"), "web"))
    cluster.put(moving_lone_pods("Consolidate" if purpose == "move" else "Repair"))
    cluster.put(pod("big", cpu=5 if purpose == "remedy" else 0))
    _, amounts = stepped(cluster, runs)
    assert 0 < max(amounts) <= 80
    assert purpose == "remedy" or sum(amounts) == 800


def test_a_change_to_a_node_that_leaves_its_devices_alone_needs_no_new_search(monkeypatch):
    cluster = make_cluster(*hosts(1), resource_claim("c", request("x"), request("y")))
    cluster.assess(claimant("p", "c"))
    searches = watched(monkeypatch, allocator.Allocator, "_search")
    cluster.put(pod("plain", on="n0"))
    assert (cluster.assess(claimant("p", "c")).reasons, searches) == ({}, [])
    cluster.put(allocated(resource_claim("other", request(count=7)), "n0", *(f"d{i}" for i in range(7))))
    assert list(cluster.assess(claimant("p", "c")).reasons) == ["n0"]
