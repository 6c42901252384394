"""Once the cluster is empty and every timer has run out, the engine holds nothing of what has happened.

The soak cannot see a leak of a few bytes a pod, or wait for a timer of a day. On the virtual clock, this can.
"""

import pytest

from berth.engine.decisions import PreBind, WriteRefused
from berth.service.reconciler import carried_on
from berth.testing import make_cluster, node, pod, policy
from tests.support import devices, parts
from tests.support.containers import sizes_within
from tests.support.moves import Measured, controller, replicas

TWO_DAYS = 2 * 86400


def placements(fleet, tag):
    """Pods that are bound, wait or preempt, with rules and selectors that no other round has."""
    own, rules = {"app": tag}, []
    rules += [parts.apart(parts.term(own)), parts.near(parts.term(own, tag)), parts.spread(own, tag)]
    rules += [
        parts.preferring("podAffinity", parts.term(own)),
        parts.spread(own, whenUnsatisfiable="ScheduleAnyway"),
    ]
    rules += [{"containers": [parts.container(image=tag, port={"hostPort": 8000 + int(fleet.now) % 997})]}]
    fleet.put(node(f"{tag}-a", cpu=8, labels={tag: "a"}), policy(tag, podSelector={"matchLabels": own}))
    fleet.put(*(pod(f"{tag}-{index}", cpu=1, labels=own, spec=rule) for index, rule in enumerate(rules)))
    fleet.put(pod(f"{tag}-foreign", cpu=64, scheduler=tag), pod(f"{tag}-huge", cpu=64))
    fleet.put(pod(f"{tag}-gated", spec={"schedulingGates": [{"name": tag}]}))
    fleet.run(10).put(pod(f"{tag}-urgent", cpu=8, priority=9))
    assert fleet.run(60).where(f"{tag}-urgent")


def gangs(fleet, tag):
    """One runs and then loses a member, and one waits long enough to keep room."""
    fleet.put(node(f"{tag}-a", cpu=8, labels={"rack": tag}))
    fleet.put(parts.pod_group(f"{tag}-run", 2, "rack"), *parts.members(f"{tag}-run", 2, 2))
    assert not fleet.run(10).pending()
    fleet.put(
        parts.pod_group(f"{tag}-wait", 2),
        *parts.members(f"{tag}-wait", 4, 4),
        *parts.members(f"{tag}-lost", 1),
    )
    fleet.run(600).remove(f"{tag}-run0")
    assert len(fleet.run(60).pending()) == 3


def reclaims(fleet, tag):
    owner, guest = f"{tag}-owner", f"{tag}-guest"
    fleet.put(node(f"{tag}-a", cpu=4), *parts.team(owner, {"cpu": 4}, {"cpu": 4}), *parts.team(guest))
    fleet.put(*(pod(f"{guest}{index}", cpu=2, namespace=guest) for index in range(3)))
    fleet.run(10).put(*(pod(f"{owner}{index}", cpu=4, namespace=owner) for index in range(2)))
    assert fleet.run(60).where(f"{owner}0")


def claims(fleet, tag):
    """Their pods are deleted while the claims are being written. One write succeeds, and is never shown."""
    host = f"{tag}-a"
    fleet.put(node(host), devices.device_class(), devices.resource_slice(host, devices.gpus(1)))
    fleet.put(
        parts.storage_class(),
        parts.volume(tag, on=host),
        parts.claim(tag),
        pod(tag, spec=parts.mounting(tag)),
    )
    for name in (f"{tag}-gpu0", f"{tag}-gpu1"):
        fleet.put(devices.resource_claim(name), devices.claimant(name, name))
    scheduler = fleet.scheduler
    decisions = (each for step in iter(lambda: scheduler.step(fleet.now), None) for each in step)
    writes = [each for each in decisions if isinstance(each, PreBind)]
    for each, refusal in zip(writes, (WriteRefused("forbidden"), None), strict=True):
        fleet.remove(each.pod.name)
        scheduler.pre_bind_ended(each, refusal, fleet.now)


def drains(fleet, tag):
    """Some pods leave, and others are left waiting for a budget or for room."""
    old, new, before = f"{tag}-a", f"{tag}-b", len(fleet.drained)
    fleet.put(node(old, cpu=16, taints=[f"{tag}:NoSchedule"]), node(new, cpu=6), controller(f"{tag}-web", 4))
    fleet.put(*replicas(f"{tag}-web", *[old] * 4), *replicas(f"{tag}-db", old, old, kind="StatefulSet"))
    fleet.put(*replicas(f"{tag}-api", old, priority=5), parts.budget(tag, {"app": f"{tag}-api"}, 0))
    fleet.put(pod(f"{tag}-bare", on=old), node(f"{tag}-sick", taints=[f"{tag}-sick:NoExecute"]))
    fleet.put(
        pod(f"{tag}-brief", on=f"{tag}-sick", spec={"tolerations": [parts.tolerating(f"{tag}-sick", 30)]})
    )
    fleet.put(
        parts.drain(f"{tag}-dry", tag, dryRun=True, priority=1),
        parts.drain(tag, tag, alsoEvict=["Unmanaged"]),
    )
    fleet.put(parts.rebalancing("Consolidate", name=tag))
    assert len(fleet.watch(120).drained) == before + 7


def moves(fleet, tag):
    """For a waiting pod, off a hot node, and to empty a node."""
    a, b, c = (f"{tag}-{letter}" for letter in "abc")
    before, fleet.uses = len(fleet.moves), {f"{tag}-web-0": 2000, f"{tag}-web-1": 1900}
    fleet.put(
        *(node(name, cpu=4) for name in (a, b, c)),
        controller(f"{tag}-web", 4),
        *replicas(f"{tag}-web", a, a, b, c),
    )
    fleet.put(parts.rebalancing("Consolidate", name=f"{tag}-dry", dryRun=True, priority=1))
    fleet.put(parts.rebalancing("MakeRoom", "Repair", "Relieve", "Consolidate", name=tag, hotForSeconds=0))
    fleet.put(pod(f"{tag}-large", cpu=4))
    assert len(fleet.watch(300).moves) >= before + 2


def unanswered_evictions(fleet, tag):
    """The controllers make no replacements, and later the API server refuses to evict."""
    a, b, c = (f"{tag}-{letter}" for letter in "abc")
    fleet.put(node(a, taints=[f"{tag}:NoSchedule"]), node(b), node(c), controller(f"{tag}-web", 2))
    fleet.put(
        *replicas(f"{tag}-web", a, a),
        *replicas(f"{tag}-job", a, a, kind="Job"),
        *replicas(f"{tag}-api", b, c),
    )
    admit, fleet.mutate = fleet.mutate, lambda pod: None
    fleet.put(parts.rebalancing("Consolidate", name=tag))
    assert fleet.run(120).ready(f"{tag}-api") == 1
    fleet.put(parts.drain(tag, tag))
    assert fleet.run(900).ready(f"{tag}-web") == 1
    fleet.mutate, fleet.refusal = admit, "it is forbidden"
    fleet.put(node(f"{tag}-sick", taints=[f"{tag}-sick:NoExecute"]), pod(f"{tag}-stuck", on=f"{tag}-sick"))
    fleet.run(60).refusal = None


def empty(fleet, pods_first):
    things = [(name, "Pod") for name in fleet.pods] + [(name, kind) for kind, name in fleet.others]
    for name, kind in things if pods_first else reversed(things):
        fleet.remove(name, kind)
    # The operator deletes the samples of what has gone.
    fleet.metrics.measure()
    fleet.run(TWO_DAYS)
    assert not fleet.pods
    # The reconcilers take these counts for the policies' status.
    for counts in (fleet.scheduler.evictor.evicted, fleet.scheduler.rebalancer.mover.moved):
        carried_on({}, [], "", counts)


def forget_selectors(matches):
    """As when their cache is full. All that was kept beside that cache must go with them."""
    while matches._queries:
        matches._unfollow(matches._queries.popitem()[0])


@pytest.mark.parametrize("life", [placements, gangs, reclaims, claims, drains, moves, unanswered_evictions])
def test_an_emptied_cluster_leaves_nothing_more_behind_each_time(life):
    """The first rounds may size arrays, and fill tables whose keys are few, such as the kinds of object."""
    fleet, sizes = Measured({}), []
    scheduler = fleet.scheduler
    for index in range(4):
        life(fleet, f"round{index}")
        empty(fleet, pods_first=index % 2 == 0)
        forget_selectors(scheduler.cluster.pods._matches)
        sizes.append(sizes_within(scheduler))
    assert dict(sizes[3] - sizes[1]) == {}
    assert scheduler.next_due() is None


def test_the_walk_finds_what_is_kept_in_an_attribute_or_by_a_timer():
    scheduler, kept = make_cluster().scheduler, ["a", "b"]
    before = sizes_within(scheduler)
    scheduler.evictor.cases.forgotten = {"pod": {1, 2, 3}}
    scheduler.core.timers.at("key", 1, lambda: kept)
    grown = sizes_within(scheduler) - before
    assert (grown[".evictor.cases.forgotten"], grown[".evictor.cases.forgotten[]"]) == (1, 3)
    assert grown["._timers._actions[]()[]"] == 2
