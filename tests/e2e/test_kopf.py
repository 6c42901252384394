"""kopf runs the operator, its handlers bring the policies, and nothing that upsets kopf stops scheduling."""

import asyncio
import http.client
import json
from contextlib import closing
from itertools import count
from math import inf

import pytest

from berth.kube.connection.client import Client
from berth.kube.connection.credentials import load_credentials
from berth.kube.writes.policies import KnownPolicies
from berth.sandbox import free_port
from berth.testing import node, pod, policy
from tests.support.parts import drain
from tests.support.paths import MANIFESTS
from tests.support.relay import until

SPOL = "schedulingpolicies"


def watches(proxy, plural=SPOL):
    return sum(request.is_watch and request.path.endswith(plural) for request in proxy.requests)


def hold_berths_own_lists(proxy):
    """Only kopf's handlers are left. kopf lists only before it watches, so its watches must be open."""
    return proxy.inject("hold", lambda r: r.path.endswith("policies") and not r.is_watch, times=inf)


@pytest.fixture
def operator(cluster, berth, proxy):
    operator = berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    cluster.wait_for(lambda: watches(proxy) and watches(proxy, "evictionpolicies"))
    return operator


def test_kopf_run_schedules_pods_as_the_variables_say_and_releases_the_lease(cluster, berth):
    port = free_port()
    liveness = f"--liveness=http://127.0.0.1:{port}/live"
    operator = berth.under_kopf("--all-namespaces", liveness, BERTH_SCHEDULER_NAME="pack,batch")
    cluster.add(
        node("a"), node("b"), policy("p", nodeSelector={"matchLabels": {"kubernetes.io/hostname": "b"}})
    )
    cluster.wait_policy("p")
    cluster.add(pod("other"), pod("web", scheduler="batch"))
    assert (cluster.wait_bound("web"), cluster.node_of("other")) == ("b", None)
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        connection.request("GET", "/live")
        assert json.load(connection.getresponse()) == {"ready": True}
    assert operator.stop() == 0
    assert {json.loads(line)["level"] for line in operator.logs().splitlines()} == {"info"}
    assert not cluster.get("Lease", "berth", "berth-system")["spec"].get("holderIdentity")


@pytest.mark.parametrize(
    ("flag", "variables", "cause"),
    [
        ("--namespace=trial", {}, "use --all-namespaces and BERTH_NAMESPACE"),
        ("--all-namespaces", {"BERTH_LEASE_SECONDS": "1"}, "--lease-seconds"),
    ],
)
def test_kopf_run_fails_with_the_cause(berth, flag, variables, cause):
    operator = berth.under_kopf(flag, wait=False, **variables)
    assert operator.process.wait(60) == 1
    assert cause in operator.logs()


def test_kopf_run_stops_when_a_loop_ends(cluster, berth):
    operator = berth.under_kopf("--all-namespaces", BERTH_LEASE_SECONDS="3")
    cluster.patch("Lease", "berth", {"spec": {"holderIdentity": "another"}}, "berth-system")
    assert operator.process.wait(30) == 1
    assert "the Lease went to another" in operator.logs()


def test_a_signal_during_the_start_is_a_clean_stop(cluster, berth, proxy):
    held = proxy.inject("hold", lambda request: request.path.endswith("reviews"), times=inf)
    operator = berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig), wait=False)
    cluster.wait_for(lambda: held.hits)
    assert operator.stop() == 0
    assert "error" not in operator.logs()


def test_the_handlers_alone_apply_edit_and_delete_policies_and_leave_no_mark(cluster, operator, proxy):
    hold_berths_own_lists(proxy)
    cluster.add(node("a"), pod("web", scheduler="pack"), policy("p"), drain())
    cluster.wait_policy("drain", kind="EvictionPolicy")
    cluster.wait_policy("p")
    cluster.patch("SchedulingPolicy", "p", {"spec": {"schedulerNames": ["pack"]}})
    assert cluster.wait_bound("web") == "a"
    assert not cluster.get("SchedulingPolicy", "p")["metadata"].keys() & {"annotations", "finalizers"}
    cluster.kubectl("delete", "spol,epol", "--all")
    cluster.wait_for(lambda: operator.metric("berth_policies") == 0)


def test_kopf_takes_up_a_crd_that_went_and_came_back(cluster, operator, proxy):
    cluster.add(policy("old"))
    cluster.wait_policy("old")
    cluster.kubectl("delete", "-k", MANIFESTS / "crds")
    operator.wait_log("A CRD is not installed")
    assert operator.metric("berth_policies") == 0
    proxy.requests.clear()
    cluster.kubectl("apply", "-k", MANIFESTS / "crds")
    nudges = count()

    def watching():
        # kopf reads discovery at each change of a CRD, and discovery can lag the last of them.
        cluster.kubectl("annotate", "crd", "--all", "--overwrite", f"nudge={next(nudges)}")
        return watches(proxy)

    cluster.wait_for(watching)
    hold_berths_own_lists(proxy)
    cluster.add(node("a"), pod("web", scheduler="late"), policy("late", schedulerNames=["late"]))
    assert cluster.wait_bound("web") == "a"
    assert operator.stop() == 0


def test_a_late_crd_is_found_without_the_right_to_watch_crds(cluster, berth, proxy):
    cluster.kubectl("delete", "crd", f"{SPOL}.berth.dev")
    refused = proxy.inject(403, lambda request: request.path.endswith("definitions"), times=inf)
    operator = berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    cluster.wait_for(lambda: refused.hits)
    cluster.kubectl("apply", "-k", MANIFESTS / "crds")
    cluster.kubectl("wait", "crd", "--all", "--for=condition=Established")
    cluster.add(node("a"), pod("web", scheduler="late"), policy("late", schedulerNames=["late"]))
    assert cluster.wait_bound("web") == "a"
    assert "error" not in {record["level"] for record in operator.records()}


def test_no_reply_to_kopfs_watch_stops_the_operator(cluster, operator, proxy):
    def cut_and_see_it_return(last, attempts=1):
        before = watches(proxy)
        # The watch may not be open yet, so the cut is repeated.
        cluster.wait_for(lambda: proxy.cut_watches(SPOL, last) or watches(proxy) >= before + attempts)

    for last in (b'{"type":"ERROR","object":{"code":500}}\n', b"<html>\n"):
        cut_and_see_it_return(last)
    for status in (404, 401):
        proxy.inject(status, lambda request: request.is_watch and request.path.endswith(SPOL))
        cut_and_see_it_return(b"{", attempts=2)
    cluster.add(node("a"), pod("web"))
    assert cluster.wait_bound("web") == "a"
    assert operator.stop() == 0


def test_neither_a_late_event_nor_a_late_list_brings_back_the_past(cluster, berth):
    def edit(priority):
        return cluster.patch("SchedulingPolicy", "p", {"spec": {"priority": priority}})

    async def scenario():
        async with Client(load_credentials(berth.kubeconfig)) as client:
            known, old = KnownPolicies(client, SPOL), edit(1)
            edit(2)
            await known.list_again()
            assert not known.take(old, deleted=False)
            assert known.present[0].spec["priority"] == 2

            request, answered, release = client.request, [], asyncio.Event()

            async def late(*args):
                answered.append(await request(*args))
                await release.wait()
                return answered[0]

            client.request = late
            listing = asyncio.create_task(known.list_again())
            await until(lambda: answered)
            assert known.take(edit(3), deleted=False)
            release.set()
            await listing
            assert known.present[0].spec["priority"] == 3

    cluster.add(policy("p"))
    asyncio.run(scenario())
