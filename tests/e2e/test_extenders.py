import json
import ssl
from base64 import b64encode

import pytest

from berth.sandbox import RUN_SECONDS
from berth.sandbox.pki import Authority
from berth.testing import node, pod, policy
from tests.support.extender import Extender
from tests.support.parts import sized_job
from tests.support.paths import MANIFESTS

FPGA = "example.com/fpga"


@pytest.fixture
def extender(cluster):
    with Extender(cluster) as running:
        yield running


def test_one_extender_gives_the_same_placements_under_both_schedulers(
    cluster, berth, kube_scheduler, extender
):
    verbs = {f"{verb}Verb": verb for verb in ("filter", "prioritize", "preempt", "bind")}
    by_name = {"urlPrefix": extender.url, **verbs, "weight": 5, "nodeCacheCapable": True}
    by_object = {"urlPrefix": extender.url, "filterVerb": "filter", "preemptVerb": "preempt"}
    by_object["managedResources"] = [{"name": FPGA, "ignoredByScheduler": True}]
    cluster.add(*(node(name) for name in "abc"), policy("extended", extenders=[by_object, by_name]))
    berth()
    kube_scheduler({"extenders": [by_object, by_name]})
    outcomes = {}
    for scheduler in ("default-scheduler", "berth"):
        cluster.create_namespace(scheduler)
        extender.calls.clear()

        def submit(name, wishes, scheduler=scheduler, **fields):
            cluster.add(pod(name, scheduler=scheduler, namespace=scheduler, annotations=wishes, **fields))

        for name, wishes, fields in [
            ("favoured", {"favour": "c"}, {"cpu": 3}),
            ("filtered", {"avoid": "a", "favour": "a"}, {"cpu": 3, "priority": 2}),
            ("fpga", {"avoid": "b,c"}, {"cpu": 3, "priority": 3, "resources": {FPGA: 1}}),
            ("preemptor", {"avoid": "c"}, {"cpu": 3, "priority": 9, "resources": {FPGA: 1}}),
        ]:
            submit(name, wishes, **fields)
            cluster.wait_bound(name, scheduler)
        # kube-scheduler binds the preemptor once its victim has stopped, a moment before that is deleted.
        cluster.kubectl("wait", "pod/filtered", "--for=delete", "--timeout=60s", "-n", scheduler)
        submit("nowhere", {"avoid": "a,b,c"})
        cluster.wait_unscheduled("nowhere", "0/3 nodes are available: 3 node(s) were avoided.", scheduler)
        calls = {(verb, *sorted(key for key in body if body[key])) for verb, body, _ in extender.calls}
        outcomes[scheduler] = cluster.placements(scheduler), calls
        cluster.kubectl("delete", "pods", "--all", "--force", "--grace-period=0", "-n", scheduler)
    assert outcomes["berth"] == outcomes["default-scheduler"]
    assert outcomes["berth"][0] == {"favoured": "c", "fpga": "a", "preemptor": "b"}
    assert not any("Authorization" in headers for _, _, headers in extender.calls)


def test_a_slow_extender_delays_only_its_own_pods_and_its_stale_answer_is_not_trusted(
    cluster, berth, extender
):
    slow = {"urlPrefix": extender.url, "filterVerb": "filter", "prioritizeVerb": "prioritize", "weight": 9}
    slow |= {"httpTimeout": "1m", "managedResources": [{"name": FPGA, "ignoredByScheduler": True}]}
    cluster.add(node("a"), node("b"), policy("slow", extenders=[slow]))
    berth()
    extender.gate.clear()
    cluster.add(pod("patient", cpu=3, resources={FPGA: 1}, annotations={"favour": "a"}))
    cluster.wait_for(lambda: extender.calls)
    cluster.add(pod("quick", cpu=3, spec={"nodeSelector": {"kubernetes.io/hostname": "a"}}))
    cluster.wait_bound("quick")
    extender.gate.set()
    assert cluster.wait_bound("patient") == "b"


def test_a_failing_extender_fails_its_pods_unless_it_is_ignorable(cluster, berth, extender):
    def using(name, **fields):
        chosen = {"matchLabels": {"case": name}}
        extenders = [{"urlPrefix": extender.url, "nodeCacheCapable": True, **fields}]
        return policy(name, podSelector=chosen, extenders=extenders), pod(name, labels={"case": name})

    cluster.add(
        node("a"),
        *using("garbled", filterVerb="garble"),
        *using("ignored", filterVerb="garble", ignorable=True),
        *using("unbindable", bindVerb="bind"),
    )
    berth()
    assert cluster.wait_bound("ignored") == "a"
    assert (
        cluster.wait_unscheduled("garbled", "failed in garble: its reply has the wrong")["reason"]
        == "SchedulerError"
    )
    cluster.wait_event("unbindable", "FailedScheduling", "failed in bind: no device is free")
    extender.gate.clear()
    cluster.add(*using("late", filterVerb="filter", httpTimeout="50ms")[:1])
    cluster.wait_policy("late")
    cluster.add(pod("late", labels={"case": "late"}))
    cluster.wait_event("late", "FailedScheduling", "no reply within 50ms")


@pytest.fixture
def tls(cluster, tmp_path):
    """For a server that demands the certificate in the Secret `extender`."""
    authority = Authority(tmp_path)
    authority.issue_server("server")
    authority.issue_client("client", "berth")
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=tmp_path / "ca.crt")
    tls.load_cert_chain(tmp_path / "server.crt", tmp_path / "server.key")
    tls.verify_mode = ssl.CERT_REQUIRED
    files = ("--cert", tmp_path / "client.crt", "--key", tmp_path / "client.key")
    cluster.kubectl("create", "secret", "tls", "extender", *files, "-n", "berth-system")
    return tls


def test_a_dry_run_names_the_secret_that_it_may_not_read_and_the_documented_role_mends_that(
    cluster, berth, tls, tmp_path
):
    cluster.kubectl("create", "serviceaccount", "trial")
    user = f"system:serviceaccount:{cluster.namespace}:trial"
    cluster.kubectl("create", "clusterrolebinding", "trial", "--clusterrole=berth-reader", "--user", user)
    with Extender(cluster, tls) as extender:
        secure = {"urlPrefix": extender.url, "filterVerb": "filter", "clientCertSecretName": "extender"}
        secure["caBundle"] = b64encode((tmp_path / "ca.crt").read_bytes()).decode()
        cluster.add(node("a"), policy("tls", extenders=[secure]), pod("p"))
        reader = cluster.sandbox.service_account_kubeconfig(cluster.namespace, "trial")
        operator = berth("--dry-run", kubeconfig=reader)
        operator.wait_log("needs the right to get the Secret berth-system/extender")
        page = (MANIFESTS.parent / "docs/extenders.md").read_text().partition("## In a dry run")[2]
        for line in page.partition("```sh\n")[2].partition("```")[0].splitlines():
            cluster.kubectl(*line.replace("gpu-share-client", "extender").replace("NAME", user).split()[1:])
        operator.wait_log("Would bind")


def test_an_extender_is_verified_and_shown_a_client_certificate(cluster, berth, tls, tmp_path):
    with Extender(cluster, tls) as extender:
        secure = {"urlPrefix": extender.url, "filterVerb": "filter", "clientCertSecretName": "extender"}
        cluster.add(node("a"), policy("tls", extenders=[secure]), pod("p"))
        berth()
        cluster.wait_unscheduled("p", "certificate verify failed")
        secure["caBundle"] = b64encode((tmp_path / "ca.crt").read_bytes()).decode()
        cluster.kubectl(
            "patch", "spol", "tls", "--type=merge", "-p", json.dumps({"spec": {"extenders": [secure]}})
        )
        assert cluster.wait_bound("p") == "a"


def test_a_gang_is_filtered_preempts_and_is_bound_through_an_extender(cluster, berth, extender):
    verbs = {f"{verb}Verb": verb for verb in ("filter", "prioritize", "preempt", "bind")}
    cluster.add(
        *map(node, "abc"), policy("extended", extenders=[{"urlPrefix": extender.url, "weight": 1, **verbs}])
    )
    cluster.add(pod("low", cpu=4, on="b", priority=-1))
    berth()
    cluster.add(sized_job("train", 2, {"berth.dev/gang-size": "2", "avoid": "a", RUN_SECONDS: "inf"}))
    cluster.wait_for(lambda: sorted(cluster.placements(labels="job-name=train").values()) == ["b", "c"])
    assert {verb for verb, *_ in extender.calls} == set(verbs.values())
