"""Devices, with the real resource claim controller. Needs 1.34, whatever version the other tests use."""

from contextlib import closing
from itertools import count

import pytest

from berth.model.gangs.gang import GANG_LABEL
from berth.sandbox import Sandbox
from berth.testing import node, pod
from tests.support import parts
from tests.support.devices import (
    ALPHA_GATES,
    DRIVER,
    claim_template,
    claimant,
    device,
    device_class,
    gpus,
    request,
    resource_claim,
    resource_slice,
    taint_rule,
)
from tests.support.harness import Cluster
from tests.support.janitor import Janitor
from tests.support.operators import Operators
from tests.support.paths import MANIFESTS
from tests.support.proxy import Proxy

_serial = count(1)


@pytest.fixture(scope="module")
def gated():
    with Sandbox(version="1.34", taint_new_nodes=False, feature_gates=ALPHA_GATES) as sandbox:
        janitor = Janitor(sandbox)
        janitor.install()
        yield sandbox, janitor


@pytest.fixture
def cluster(gated):
    sandbox, janitor = gated
    cluster = Cluster(sandbox, f"devices-{next(_serial)}", janitor.resources)
    cluster.add(device_class(extendedResourceName="example.com/gpu"), node("a"))
    yield cluster
    janitor.sweep()


@pytest.fixture
def berth(cluster):
    with closing(Operators(cluster.sandbox, may_fork=True)) as operators:
        yield operators


def devices_of(cluster):
    """For each claim that is allocated."""
    allocations = {
        c["metadata"]["name"]: c.get("status", {}).get("allocation") for c in cluster.list("ResourceClaim")
    }
    return {
        name: [r["device"] for r in each["devices"]["results"]] for name, each in allocations.items() if each
    }


def test_a_deployment_gets_each_device_once_and_a_freed_one_goes_to_the_pod_that_waits(cluster, berth):
    berth()
    template = claimant("t", templates=["one"])
    cluster.add(
        resource_slice("a", gpus(3)),
        claim_template("one"),
        parts.workload("Deployment", "train", 3, template),
    )
    cluster.wait_for(lambda: len(cluster.placements()) == 3)
    assert sorted(devices_of(cluster).values()) == [["gpu-0"], ["gpu-1"], ["gpu-2"]]
    assert all(claim["metadata"]["finalizers"] for claim in cluster.list("ResourceClaim"))
    cluster.add(resource_claim("two", request(count=2)), claimant("late", "two"))
    cluster.wait_event("late", "FailedScheduling", "a has 0 of 2 matching devices free")
    cluster.kubectl("scale", "deployment/train", "--replicas=1")
    assert cluster.wait_bound("late") == "a"


def test_a_burst_of_pods_shares_one_claim_with_no_conflict(cluster, berth):
    cluster.add(node("b"), resource_slice("b", gpus(2)), resource_claim("shared"))
    cluster.add_many(claimant(f"p{i}", "shared") for i in range(20))
    berth()
    cluster.wait_for(lambda: list(cluster.placements().values()) == ["b"] * 20)
    assert len(cluster.get("ResourceClaim", "shared")["status"]["reservedFor"]) == 20
    assert cluster.list("events.events.k8s.io", fields="reason=FailedScheduling") == []


def test_a_crash_between_the_claim_and_the_binding_loses_no_device(cluster, berth):
    cluster.add(node("b"), resource_slice("a", gpus(1)), resource_claim("c"), claimant("p", "c", cpu=1))
    with Proxy(cluster.sandbox) as proxy:
        proxy.inject(503, lambda request: request.is_binding, times=1000)
        operator = berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
        cluster.wait_for(lambda: devices_of(cluster))
        operator.kill()
    # Its device's node has no room for it any more, and another pod can run only there.
    pinned = claimant("q", "d", spec={"nodeSelector": {"kubernetes.io/hostname": "a"}})
    cluster.add(pod("full", cpu=4, on="a"), resource_slice("b", gpus(1)), resource_claim("d"), pinned)
    berth()
    cluster.wait_for(lambda: cluster.placements() == {"full": "a", "p": "b", "q": "a"})


@pytest.mark.parametrize("of", ["/resourceclaims/c", "/resourceclaims/c/status"])
def test_a_write_whose_reply_is_lost_is_repeated(cluster, berth, of):
    with Proxy(cluster.sandbox) as proxy:
        rule = proxy.inject("lose", lambda request: request.is_write and request.path.endswith(of))
        berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
        cluster.add(resource_slice("a", gpus(2)), resource_claim("c"), claimant("p", "c"))
        cluster.wait_bound("p")
        assert (rule.hits, devices_of(cluster), cluster.events("p", "FailedScheduling")) == (
            1,
            {"c": ["gpu-1"]},
            [],
        )
        berth.close()


def test_a_pod_that_is_deleted_while_its_claim_is_being_written_leaves_no_device_given_twice(cluster, berth):
    with Proxy(cluster.sandbox) as proxy:
        held = proxy.inject("hold", lambda request: request.path.endswith("/resourceclaims/c/status"))
        berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
        cluster.add(
            resource_slice("a", gpus(1)), resource_claim("c"), resource_claim("d"), claimant("p", "c")
        )
        cluster.wait_for(lambda: held.hits)
        cluster.delete("Pod", "p", grace=0)
        cluster.add(claimant("q", "d"))
        cluster.wait_event("q", "FailedScheduling", "cannot allocate all claims")
        held.lift()
        cluster.wait_bound("q")
        assert devices_of(cluster) == {"d": ["gpu-0"]}
        berth.close()


def test_a_pod_preempts_for_a_device(cluster, berth):
    berth()
    cluster.add(resource_slice("a", gpus(2)), claim_template("one"))
    cluster.add(*(claimant(name, templates=["one"]) for name in "xy"))
    cluster.wait_for(lambda: len(cluster.placements()) == 2)
    cluster.add(claimant("urgent", templates=["one"], priority=9))
    cluster.wait_bound("urgent")
    assert len(cluster.placements()) == 2


def test_a_gang_gets_its_devices_together(cluster, berth):
    cluster.kubectl("apply", "-k", MANIFESTS / "podgroup")
    berth()
    members = (claimant(f"g{i}", templates=["one"], labels={GANG_LABEL: "g"}) for i in range(3))
    cluster.add(resource_slice("a", gpus(2)), claim_template("one"), parts.pod_group("g", 3), *members)
    cluster.wait_unscheduled("g0", "2 of 3 members fit")
    assert devices_of(cluster) == {}
    cluster.add(node("b"), resource_slice("b", gpus(1)))
    cluster.wait_for(lambda: len(cluster.placements()) == 3)


def test_an_extended_resource_gets_a_claim_that_the_pods_status_names(cluster, berth):
    berth()
    cluster.add(resource_slice("a", gpus(3)), *(pod(name, resources={"example.com/gpu": 2}) for name in "pq"))
    cluster.wait_bound("p")
    cluster.wait_unscheduled("q", "1 of 2 matching devices free")
    status = cluster.get("Pod", "p")["status"]["extendedResourceClaimStatus"]
    assert devices_of(cluster) == {status["resourceClaimName"]: ["gpu-2", "gpu-1"]}
    cluster.delete("Pod", "p", grace=0)
    cluster.wait_bound("q")


def test_the_binding_waits_for_binding_conditions_and_a_failed_device_is_given_back(cluster, berth):
    berth()
    conditions = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]}
    cluster.add(resource_slice("a", gpus(2, **conditions)))
    for name in ("succeed", "fail"):
        cluster.add(
            resource_claim(name, annotations={"sandbox.berth.dev/binding-conditions": name}),
            claimant(name, name),
        )
    cluster.wait_bound("succeed")
    assert cluster.get("ResourceClaim", "succeed")["status"]["allocation"]["allocationTimestamp"]
    cluster.wait_event("fail", "FailedScheduling", "could not be attached: Failed")
    cluster.wait_for(lambda: "fail" not in devices_of(cluster))
    assert cluster.node_of("fail") is None


def test_the_server_accepts_shares_and_a_taint_rule_keeps_pods_off_a_device(cluster, berth):
    nic = device("nic", capacity={"bandwidth": "10G"}, allowMultipleAllocations=True)
    cluster.add(
        resource_slice("a", [nic]),
        claim_template("part", request(capacity={"requests": {"bandwidth": "4G"}})),
    )
    cluster.apply(taint_rule("broken", device="nic"))
    cluster.add(*(claimant(name, templates=["part"]) for name in "pqr"))
    berth()
    cluster.wait_unscheduled("p", "does not tolerate the taint broken")
    cluster.kubectl("delete", "devicetaintrule/broken")
    cluster.wait_for(lambda: len(cluster.placements()) == 2)
    assert list(devices_of(cluster).values()) == [["nic"]] * 2


def test_a_claim_with_costly_selectors_is_refused_alone(cluster, berth):
    numbers, index = list(range(30)), f"device.attributes['{DRIVER}'].index"
    loop = f"{numbers}.all(a, {numbers}.all(b, quantity('1Gi').isGreaterThan(quantity('1'))))"
    costly = resource_claim("costly", request("gpu", *(f"{loop} && {index} != {100 + i}" for i in range(32))))
    cluster.add(resource_slice("a", gpus(128)), costly, resource_claim("plain"))
    berth()
    cluster.add(claimant("costly", "costly"), claimant("plain", "plain"))
    assert cluster.wait_bound("plain") == "a"
    cluster.wait_event("costly", "FailedScheduling", "operators in selectors, and the limit is 1,200")
