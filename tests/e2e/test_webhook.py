"""The admission webhook, as the real API server calls it."""

import base64
import json
import socket
import ssl
import subprocess
import sys

import pytest
import yaml

from berth.files.policy_files import KINDS
from berth.sandbox import Refused, free_port
from berth.testing import node, pod
from tests.support.command import berth_command
from tests.support.harness import Cluster
from tests.support.operators import BERTH, Operators
from tests.support.other_webhook import SCHEDULER, SHARED_GPU, other_schedulers_webhook
from tests.support.paths import MANIFESTS
from tests.support.policies import INVALID, policy
from tests.support.webhook import (
    CONFIGURATIONS,
    install_webhook,
    plain_pod,
    route_to,
    scheduler_given,
)

LABEL, DEFAULT = "berth.dev/scheduler", "default-scheduler"
AS_BERTH = "--as=system:serviceaccount:berth-system:berth"


def label(cluster, namespace, value):
    cluster.patch("Namespace", namespace, {"metadata": {"labels": {LABEL: value}}})


def wait_given(cluster, name, namespace=None):
    cluster.wait_for(lambda: scheduler_given(cluster, namespace or cluster.namespace) == name)


def try_creating(cluster, manifest, *flags):
    """What kubectl says, warnings included if there are any."""
    command = ("create", "--dry-run=server", "--warnings-as-errors", *flags, "-f", "-")
    return cluster.kubectl(*command, input=json.dumps(manifest), check=False)


@pytest.fixture(scope="class")
def hooked(sandbox, janitor):
    """One replica for the whole class, with the namespace `adopted` labelled."""
    cluster, berth, port = Cluster(sandbox, "adopted", janitor.resources), Operators(sandbox), free_port()
    try:
        cluster.create(
            policy("SchedulingPolicy", INVALID["SchedulingPolicy"] | {"schedulerNames": ["x"]}, "old")
        )
        cluster.create(policy("SchedulingPolicy", {"schedulerNames": ["pack"]}, "pack"))
        install_webhook(cluster, port)
        label(cluster, "adopted", "berth")
        covered = "adopted,packed,misspelt,opted-out,unlabelled,kube-system,berth-system"
        berth("--webhook-address", f"127.0.0.1:{port}", "--namespace", covered)
        wait_given(cluster, "berth")
        cluster.wait_for(lambda: "denied" in try_creating(cluster, policy("Queue", INVALID["Queue"])))
        yield cluster
    finally:
        berth.close()
        janitor.sweep()


class TestOneReplica:
    def test_an_unchanged_deployment_is_placed_by_berth(self, hooked):
        deployment = yaml.safe_load((MANIFESTS / "examples/web.yaml").read_text())
        del deployment["spec"]["template"]["spec"]["schedulerName"]
        hooked.add(node("a", cpu=64), deployment)
        hooked.wait_for(lambda: list(hooked.placements().values()) == ["a"] * deployment["spec"]["replicas"])
        assert {each["spec"]["schedulerName"] for each in hooked.list("Pod")} == {"berth"}

    def test_a_pod_that_has_chosen_is_left_alone(self, hooked):
        daemon = plain_pod()
        owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "1", "controller": True}
        daemon["metadata"]["ownerReferences"] = [owner]
        for manifest in (daemon, plain_pod(labels={LABEL: "none"}), plain_pod(spec={"nodeName": "a"})):
            assert scheduler_given(hooked, "adopted", manifest) == DEFAULT
        assert scheduler_given(hooked, "adopted", pod("p", spec={"schedulerName": "other"})) == "other"

    @pytest.mark.parametrize("name", ["a-webhook", "hami-webhook", "zzzz"])
    def test_another_schedulers_webhook_gets_its_pods_whatever_its_name(self, hooked, tmp_path, name):
        def sharing(**fields):
            return plain_pod(resources={SHARED_GPU: 1}, **fields)

        with other_schedulers_webhook(hooked, name, tmp_path):
            hooked.wait_for(lambda: scheduler_given(hooked, "default", sharing()) == SCHEDULER)
            assert scheduler_given(hooked, "adopted", sharing()) == SCHEDULER
            assert scheduler_given(hooked, "adopted") == "berth"
            assert scheduler_given(hooked, "adopted", pod("p", resources={SHARED_GPU: 1})) == "berth"

    def test_an_adopted_pod_says_so_and_keeps_its_own_annotations(self, hooked):
        path = "/api/v1/namespaces/adopted/pods?dryRun=All"
        for own in ({}, {"a": "b"}):
            manifest = plain_pod(annotations=own, namespace="adopted")
            made = hooked.sandbox.api.request("POST", path, manifest)
            assert made["metadata"]["annotations"] == own | {"berth.dev/adopted": "berth"}

    def test_the_label_may_name_a_policys_scheduler(self, hooked):
        hooked.create_namespace("packed", {LABEL: "pack"})
        assert scheduler_given(hooked, "packed") == "pack"

    @pytest.mark.parametrize(
        ("namespace", "labels", "said"),
        [
            ("unlabelled", {}, "created"),
            ("opted-out", {LABEL: "none"}, "created"),
            ("misspelt", {LABEL: "birth"}, "Berth serves no name 'birth'"),
            ("uncovered", {LABEL: "berth"}, "--namespace leaves out uncovered"),
        ],
    )
    def test_a_pod_that_berth_would_not_place_stays_the_default_schedulers(
        self, hooked, namespace, labels, said
    ):
        hooked.create_namespace(namespace, labels)
        manifest = plain_pod()
        assert scheduler_given(hooked, namespace, manifest) == DEFAULT
        answer = try_creating(hooked, manifest, "-n", namespace)
        assert said in answer
        assert ("Warning" in answer) == (said != "created")

    @pytest.mark.parametrize("namespace", ["kube-system", "berth-system"])
    def test_the_systems_namespaces_are_never_touched(self, hooked, namespace):
        # Berth's own pod, since its namespace admits only restricted ones.
        spec = hooked.get("Deployment", "berth", "berth-system")["spec"]["template"]["spec"]
        spec = {name: spec[name] for name in ("containers", "securityContext", "volumes")}
        hooked.wait_for(lambda: hooked.find("ServiceAccount", "default", namespace))
        label(hooked, namespace, "berth")
        try:
            assert scheduler_given(hooked, namespace, plain_pod() | {"spec": spec}) == DEFAULT
        finally:
            label(hooked, namespace, None)

    @pytest.mark.parametrize("kind", KINDS)
    def test_an_invalid_policy_is_refused_as_berth_policy_check_refuses_it(self, hooked, kind):
        text = json.dumps(policy(kind, INVALID[kind]))
        checked = berth_command("policy", "check", "-", stdin=text.encode())
        _, found, message = checked.err.strip().partition(f"({kind} p): ")
        assert found
        said = hooked.kubectl("apply", "-f", "-", input=text, check=False)
        assert said.strip().endswith(f"denied the request: {kind} p: {message}")
        assert not hooked.find(kind, "p")

    def test_the_examples_policies_are_admitted(self, hooked):
        hooked.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f", MANIFESTS / "examples")

    def test_a_policy_that_was_invalid_before_takes_a_label_but_no_other_invalid_spec(self, hooked):
        hooked.patch("SchedulingPolicy", "old", {"metadata": {"labels": {"a": "b"}}})
        with pytest.raises(Refused, match="unknown plugin"):
            hooked.patch("SchedulingPolicy", "old", {"spec": {"priority": 1}})
        hooked.patch("SchedulingPolicy", "old", {"spec": {"plugins": None}})

    @pytest.mark.parametrize(
        ("path", "value"),
        [
            ("0/rules/0/resources", ["configmaps"]),
            ("0/failurePolicy", "Fail"),
            ("0/clientConfig/service/path", "/elsewhere"),
        ],
    )
    def test_berth_may_change_nothing_of_its_webhooks_but_the_bundle(self, hooked, path, value):
        change = json.dumps([{"op": "replace", "path": f"/webhooks/{path}", "value": value}])
        command = (
            "patch",
            ",".join(CONFIGURATIONS),
            "berth",
            "--dry-run=server",
            "--type=json",
            "-p",
            change,
        )
        hooked.wait_for(
            lambda: hooked.kubectl(*command, AS_BERTH, check=False).count("only the caBundle") == 2
        )


def serving(port):
    return ssl.get_server_certificate(("127.0.0.1", port)).encode()


def stored(cluster):
    return base64.b64decode(cluster.get("Secret", "berth-webhook", "berth-system")["data"]["tls.crt"])


def test_replicas_share_and_renew_a_certificate_and_pods_are_still_scheduled_when_they_stop(
    cluster, berth, kube_scheduler
):
    def start(name, port, **how):
        # Each has a name of its own, which tells who answered.
        flags = ("--webhook-address", f"127.0.0.1:{port}", "--scheduler-name", name)
        return berth(*flags, leader_elect=True, **how)

    first, second = free_port(), free_port()
    install_webhook(cluster, first)
    label(cluster, cluster.namespace, "leader")
    # To the standby, a certificate of ten days is an ordinary one near its end.
    short_lived = (
        "import datetime, berth.kube.webhook.certificates as it; it.LIFETIME = datetime.timedelta(10);"
        "from berth.cli.main import main; main()"
    )
    leader = start("leader", first, program=(sys.executable, "-c", short_lived))
    wait_given(cluster, "leader")
    old = stored(cluster)
    assert serving(first) == old

    standby, given = start("standby", second, wait=False), set()

    def renewed():
        given.add(scheduler_given(cluster, cluster.namespace))
        return serving(first) == stored(cluster) != old

    cluster.wait_for(renewed, timeout=60)
    assert given == {"leader"}
    standby.wait_ready()
    assert serving(second) == serving(first)

    route_to(cluster, second)
    label(cluster, cluster.namespace, "standby")
    wait_given(cluster, "standby")
    assert standby.metric("leader_election_master_status") == 0
    assert not [
        each for replica in (leader, standby) for each in replica.records() if each["level"] == "error"
    ]

    kube_scheduler()
    assert (standby.stop(), leader.stop()) == (0, 0)
    _, made = cluster.add(node("a"), plain_pod())
    assert made["spec"]["schedulerName"] == DEFAULT
    assert cluster.wait_bound("p") == "a"
    cluster.create(policy("Queue", INVALID["Queue"]))


def test_pods_are_adopted_under_the_last_releases_webhook_configuration(cluster, berth):
    port = free_port()
    install_webhook(cluster, port)
    [adopt, *_] = cluster.get("MutatingWebhookConfiguration", "berth")["webhooks"]
    cluster.patch(
        "MutatingWebhookConfiguration", "berth", {"webhooks": [adopt | {"reinvocationPolicy": "Never"}]}
    )
    label(cluster, cluster.namespace, "berth")
    berth("--webhook-address", f"127.0.0.1:{port}")
    wait_given(cluster, "berth")


def test_with_no_certificate_berth_schedules_but_is_not_ready(cluster, berth):
    operator = berth("--webhook-address", f"127.0.0.1:{free_port()}", wait=False)
    cluster.add(node("a"), pod("p"))
    assert cluster.wait_bound("p") == "a"
    operator.wait_log("Cannot share the webhook's certificate")
    assert operator.http("/readyz")[0] == 503
    assert operator.stop() == 0


def test_a_busy_port_is_one_line(sandbox):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        command = [BERTH, "run", "--kubeconfig", sandbox.kubeconfig, "--webhook-address", address]
        done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    why = "Address already in use; choose another --webhook-address"
    assert (done.returncode, done.stderr) == (2, f"berth: cannot listen on {address}: {why}\n")
