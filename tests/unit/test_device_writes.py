"""Devices between the choice of a node and the Binding, while their claims are written."""

import pytest

from berth.engine.decisions import Bind, GiveBack, PreBind, Report, WriteRefused
from berth.testing import make_cluster, node, pod
from tests.support.claims import CLEARED, FINALIZED, host, of, shown, steps, user, version, wanting, written
from tests.support.devices import (
    DRIVER,
    allocated,
    claimant,
    device_class,
    gpus,
    resource_claim,
    resource_slice,
)


def test_a_device_stays_taken_through_versions_that_do_not_show_it_yet():
    cluster = written(*host("a", 1))
    cluster.put(version(resource_claim("p"), 2, **FINALIZED), *wanting("q"))
    assert [type(each) for each in steps(cluster)] == [Report]
    cluster.put(shown())
    assert [(type(each), each.pod.name) for each in steps(cluster)] == [(Bind, "p")]


def test_a_write_that_fails_frees_the_device():
    cluster = make_cluster(device_class(), *host("a", 1), *wanting("p"), *wanting("q"))
    writes, _ = steps(cluster)
    cluster.scheduler.pre_bind_ended(writes, WriteRefused("forbidden"), 0)
    assert cluster.binds() == {"q": "a"}


def lose_the_pod(cluster):
    cluster.delete(claimant("p", "p"))


def lose_its_node_for_a_moment(cluster):
    cluster.delete(node("a"))
    steps(cluster)
    cluster.put(node("a"))


@pytest.mark.parametrize("mishap", [lose_the_pod, lose_its_node_for_a_moment])
@pytest.mark.parametrize("is_written", [False, True])
def test_a_device_that_is_being_written_to_a_claim_goes_to_no_other_when_its_pod_lets_go(mishap, is_written):
    cluster = make_cluster(device_class(), *host("a", 1), version(resource_claim("p"), 1), claimant("p", "p"))
    [writes] = steps(cluster)
    if is_written:
        cluster.scheduler.pre_bind_ended(writes, None, 0)
    mishap(cluster)
    cluster.put(version(resource_claim("p"), 2, **FINALIZED), *wanting("q"))
    assert of(PreBind, steps(cluster)) == []
    cluster.delete(claimant("p", "p"))
    cluster.put(shown())
    assert of(PreBind, steps(cluster)) == []
    cluster.put(version(resource_claim("p"), 4))
    assert cluster.binds() == {"q": "a"}


def test_the_device_of_a_deleted_pod_is_taken_until_its_write_is_refused_however_long_that_is():
    cluster = make_cluster(device_class(), *host("a", 1), *wanting("p"), *wanting("q"))
    writes, _ = steps(cluster)
    lose_the_pod(cluster)
    assert of(PreBind, steps(cluster) + steps(cluster, after=3600)) == []
    cluster.scheduler.pre_bind_ended(writes, WriteRefused("forbidden"), cluster.now)
    assert cluster.binds() == {"q": "a"}


def test_a_write_that_the_watch_skipped_holds_its_device_for_a_minute():
    cluster = written(*host("a", 1))
    lose_the_pod(cluster)
    cluster.put(version(resource_claim("p"), 4), *wanting("q"))
    assert cluster.binds(after=59) == {}
    assert cluster.binds(after=1) == {"q": "a"}


def test_when_one_of_two_claims_is_refused_only_its_device_is_free_again():
    claims = resource_claim("first"), resource_claim("second")
    cluster = make_cluster(device_class(), *host("a", 2), *claims, claimant("p", "first", "second"))
    [writes] = steps(cluster)
    made = sum(patch.target.name == "first" for patch in writes.patches)
    cluster.scheduler.pre_bind_ended(writes, WriteRefused("forbidden", made), 0)
    cluster.put(*wanting("q"), *wanting("r"))
    assert cluster.binds() == {"q": "a"}


def test_after_a_crash_between_the_write_and_the_binding_the_pod_goes_to_its_device():
    cluster = make_cluster(device_class(), *host("a", 1), *host("b", 8), shown(), claimant("p", "p"))
    writes, bind = cluster.run()
    assert ([list(patch.body["status"]) for patch in writes.patches], bind.node) == ([["reservedFor"]], "a")


def test_a_pod_that_no_longer_fits_beside_its_device_frees_it_before_it_would_preempt():
    objects = *host("a", 1), *host("b", 1), shown(), pod("low", cpu=4, on="a")
    cluster = make_cluster(device_class(), *objects, claimant("p", "p", cpu=1, priority=5))
    freeing, _ = cluster.run()
    assert (type(freeing), [patch.body for patch in freeing.patches]) == (GiveBack, [CLEARED])
    cluster.put(version(resource_claim("p"), 4))
    assert cluster.binds() == {"p": "b"}


@pytest.mark.parametrize("others", [[], ["other"]])
def test_a_refused_binding_takes_the_pod_off_its_claim(others):
    claim = allocated(resource_claim("p"), "a", "gpu-0", pods=map(user, ["p", *others]))
    cluster = make_cluster(device_class(), *host("a", 1), claim, claimant("p", "p"))
    _, bind = cluster.run()
    cluster.scheduler.bind_failed(bind.pod.uid, "denied", 0)
    [[patch]] = (each.patches for each in of(GiveBack, cluster.run()))
    assert [each["name"] for each in patch.body["status"]["reservedFor"] or ()] == others


def test_a_device_that_another_scheduler_took_too_is_given_back_and_the_pod_is_not_bound():
    cluster = written(*host("a", 1))
    cluster.put(shown("theirs"), shown())
    freeing, report = steps(cluster)
    assert [patch.body for patch in freeing.patches] == [CLEARED]
    assert "gpu-0 was given to another claim too" in report.message


@pytest.mark.parametrize(
    ("condition", "outcome"), [("Attached", [Bind]), ("Failed", [GiveBack, Report]), ("Other", [])]
)
def test_binding_conditions_are_awaited(condition, outcome):
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
    cluster, claim = written(node("a"), resource_slice("a", gpus(1, **conditions))), shown()
    claim["status"]["allocation"]["devices"]["results"][0] |= conditions
    cluster.put(claim)
    assert steps(cluster) == []
    status = {
        "driver": DRIVER,
        "pool": "a",
        "device": "gpu-0",
        "conditions": [{"type": condition, "status": "True"}],
    }
    claim["status"]["devices"] = [status]
    cluster.put(version(claim, 4))
    assert list(map(type, steps(cluster))) == outcome
    if not outcome:
        assert list(map(type, steps(cluster, after=600))) == [GiveBack, Report]


def test_a_claim_that_was_just_freed_gets_its_finalizer_again_after_the_allocation():
    just_freed = version(resource_claim("p"), 1, **FINALIZED)
    [writes] = steps(make_cluster(device_class(), *host("a", 1), just_freed, claimant("p", "p")))
    assert [list(patch.body) for patch in writes.patches] == [["status"], ["metadata"]]
    assert writes.patches[1].body == {"metadata": FINALIZED}


def test_a_refused_binding_takes_the_claim_for_extended_resources_out_of_the_pods_status():
    serving, asker = device_class(extendedResourceName="a.io/gpu"), pod("p", resources={"a.io/gpu": 1})
    cluster = make_cluster(serving, *host("a", 1), asker)
    [writes] = steps(cluster)
    made = writes.patches[0].body["metadata"]
    cluster.put(version(allocated(resource_claim(made["name"]), "a", "gpu-0", pods=[user("p")]), 2, **made))
    cluster.scheduler.pre_bind_ended(writes, None, 0)
    [bind] = steps(cluster)
    cluster.scheduler.bind_failed(bind.pod.uid, "denied", 0)
    [freeing] = of(GiveBack, steps(cluster))
    unnamed = {"status": {"extendedResourceClaimStatus": None}}
    assert [patch.body for patch in freeing.patches] == [CLEARED, unnamed]
