"""The sandbox behaves as a cluster does, and leaves nothing behind."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from berth.sandbox import (
    BINDING_CONDITIONS,
    HOLD_TERMINATION,
    NO_KUBELET,
    RUN_SECONDS,
    Refused,
    Sandbox,
    SandboxError,
)
from berth.testing import node, pod
from tests.support import devices
from tests.support.harness import ALL, Cluster
from tests.support.operators import BERTH
from tests.support.waiting import wait_for


def workload(api_version, kind, name, restart="Always", **spec):
    template = pod(name, on="a", labels={"app": name}, spec={"restartPolicy": restart})
    spec["template"] = {"metadata": {"labels": {"app": name}}, "spec": template["spec"]}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec}


def deployment(name, replicas):
    return workload("apps/v1", "Deployment", name, replicas=replicas, selector={"matchLabels": {"app": name}})


def programs_using(folder):
    listing = subprocess.check_output(["ps", "-A", "-ww", "-o", "args="], text=True)
    return [line for line in listing.splitlines() if str(folder) in line]


def test_a_bound_pod_becomes_running_and_ready(cluster):
    cluster.add(node("a"), pod("web", on="a"))
    status = cluster.wait_phase("web", "Running")["status"]
    assert status["startTime"]
    assert [container["ready"] for container in status["containerStatuses"]] == [True]
    assert cluster.condition("Pod", "web", "Ready")["status"] == "True"


@pytest.mark.parametrize(
    ("room", "reason"),
    [({"cpu": 1}, "OutOfcpu"), ({"memory": "1Gi"}, "OutOfmemory"), ({"pods": 1}, "OutOfpods")],
)
def test_a_pod_that_overflows_its_node_fails_and_room_returns_with_a_deletion(cluster, room, reason):
    first, second, third = (pod(name, cpu=1, memory="1Gi", on="a") for name in ("first", "second", "third"))
    cluster.add(node("a", **room), first)
    cluster.wait_phase("first", "Running")
    cluster.create(second)
    assert cluster.wait_phase("second", "Failed")["status"]["reason"] == reason
    cluster.delete("Pod", "first")
    cluster.wait_gone("Pod", "first")
    cluster.create(third)
    cluster.wait_phase("third", "Running")


def test_an_annotation_holds_a_pod_in_terminating(cluster):
    cluster.add(node("a"), pod("held", on="a", annotations={HOLD_TERMINATION: "true"}), pod("free", on="a"))
    cluster.wait_phase("held", "Running")
    cluster.delete("Pod", "held")
    cluster.delete("Pod", "free")
    cluster.wait_gone("Pod", "free")
    assert cluster.get("Pod", "held")["status"]["phase"] == "Running"
    cluster.patch("Pod", "held", {"metadata": {"annotations": {HOLD_TERMINATION: None}}})
    cluster.wait_gone("Pod", "held")


def test_kubelets_write_no_status_to_a_pod_that_is_deleted_at_once_which_could_delete_its_namesake(cluster):
    def writes_to_missing_pods():
        lines = cluster.sandbox.api.request("GET", "/metrics").splitlines()
        marks = ("apiserver_request_total{", 'resource="pods"', 'subresource="status"', 'code="404"')
        return sum(int(line.split()[-1]) for line in lines if all(mark in line for mark in marks))

    names = [f"p{number}" for number in range(20)]
    cluster.add(node("a"), *(pod(name, on="a") for name in (*names, "last")))
    for name in (*names, "last"):
        cluster.wait_phase(name, "Running")
    before = writes_to_missing_pods()
    for name in names:
        cluster.delete("Pod", name, grace=0)
    cluster.delete("Pod", "last")
    cluster.wait_gone("Pod", "last")
    assert writes_to_missing_pods() == before


def test_pods_wait_while_their_node_has_no_kubelet(cluster):
    silent = node("silent")
    silent["metadata"]["annotations"] = {NO_KUBELET: "true"}
    cluster.add(
        silent, node("a"), pod("waits", on="silent"), pod("ends", on="a", annotations={RUN_SECONDS: "0"})
    )
    cluster.wait_phase("ends", "Succeeded")
    assert cluster.get("Pod", "waits")["status"]["phase"] == "Pending"
    cluster.kubectl("annotate", "node", "silent", f"{NO_KUBELET}-")
    cluster.wait_phase("waits", "Running")


def test_a_node_without_a_taint_is_waited_for_until_its_kubelet_has_reported(cluster):
    sandbox = cluster.sandbox
    sandbox.components["kubelets"].send_signal(signal.SIGSTOP)
    try:
        assert "taints" not in sandbox.api.request("POST", "/api/v1/nodes", node("a"))["spec"]
        with pytest.raises(SandboxError, match="not ready"):
            sandbox.wait_for_nodes(timeout=0)
    finally:
        sandbox.components["kubelets"].send_signal(signal.SIGCONT)
    sandbox.wait_for_nodes()
    assert cluster.condition("Node", "a", "Ready")["status"] == "True"


def test_nodes_that_no_kubelet_will_make_ready_are_not_waited_for(cluster):
    silent, sick = node("silent"), node("sick", taints=["node.kubernetes.io/not-ready:NoSchedule"])
    silent["metadata"]["annotations"] = {NO_KUBELET: "true"}
    sick["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    for each in (silent, sick):
        cluster.sandbox.api.request("POST", "/api/v1/nodes", each)
    cluster.sandbox.wait_for_nodes(timeout=0)
    assert cluster.condition("Node", "silent", "Ready") is None
    assert cluster.condition("Node", "sick", "Ready")["status"] == "False"


def test_a_job_completes(cluster):
    cluster.add(node("a"), workload("batch/v1", "Job", "sum", restart="Never"))
    cluster.wait_for(lambda: cluster.condition("Job", "sum", "Complete"))


def test_a_budget_allows_one_eviction_and_refuses_the_next(cluster):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    budget = {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": "web"},
        "spec": spec,
    }
    cluster.add(node("a"), budget, *(pod(name, on="a", labels={"app": "web"}) for name in ("one", "two")))
    cluster.wait_for(lambda: cluster.get("PodDisruptionBudget", "web")["status"]["disruptionsAllowed"])

    def evict(name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
        cluster.sandbox.api.request(
            "POST", f"/api/v1/namespaces/{cluster.namespace}/pods/{name}/eviction", eviction
        )

    evict("one")
    with pytest.raises(Refused, match="disruption budget"):
        evict("two")
    cluster.wait_gone("Pod", "one")


def test_a_deployment_rolls_out(cluster):
    cluster.add(node("a"), deployment("web", 3))
    cluster.kubectl("set", "image", "deployment/web", "main=pause:2")
    assert "successfully rolled out" in cluster.kubectl(
        "rollout", "status", "deployment/web", "--timeout=60s"
    )


def test_the_real_scheduler_binds_and_logs_json(cluster, kube_scheduler):
    cluster.add(node("a"), pod("web", scheduler="oracle", priority=7))
    scheduler = kube_scheduler({"profiles": [{"schedulerName": "oracle"}]}, verbosity=2)
    assert cluster.wait_bound("web") == "a"
    cluster.wait_event("web", "Scheduled", "Successfully assigned")
    cluster.wait_for(lambda: any(record.get("node") == {"name": "a"} for record in scheduler.records()))


def test_a_service_account_has_only_its_own_rights(cluster):
    kubeconfig = cluster.sandbox.service_account_kubeconfig(cluster.namespace, "default")
    with pytest.raises(
        SandboxError, match=f"system:serviceaccount:{cluster.namespace}:default.* cannot list"
    ):
        cluster.kubectl("get", "pods", "--kubeconfig", kubeconfig)


def test_a_sweep_removes_what_a_test_made_and_repairs_the_installation(cluster, janitor):
    storage = {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "example.com/disk"}
    policy = {"apiVersion": "berth.dev/v1alpha1", "kind": "SchedulingPolicy", "spec": {}}
    items = [node("a"), *({"metadata": {"name": "extra"}} | each for each in (storage, policy))]
    cluster.kubectl(
        "create", "-f", "-", input=json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    )
    cluster.add(deployment("web", 3), pod("stray", namespace="default", on="a", priority=3))
    cluster.patch("Pod", "stray", {"metadata": {"finalizers": ["example.com/hold"]}}, "default")
    cluster.delete("ServiceAccount", "berth", "berth-system")

    janitor.sweep()

    kinds = ("Node", "Pod", "StorageClass", "SchedulingPolicy")
    assert [each for kind in kinds for each in cluster.list(kind, ALL)] == []
    assert cluster.find("Namespace", cluster.namespace) is None
    assert cluster.find("ServiceAccount", "berth", "berth-system")


def test_objects_and_kubelets_outlast_a_restart_of_the_api_server():
    # Its own sandbox, because controllers back off for seconds afterwards.
    with Sandbox(controllers=()) as sandbox:
        sandbox.api.request("POST", "/api/v1/nodes", node("a", taints=["gpu:NoSchedule"]))
        sandbox.restart_apiserver()
        sandbox.api.request("POST", "/api/v1/namespaces/default/pods", pod("web", on="a"))
        sandbox.kubectl("wait", "--for=condition=Ready", "node/a", "pod/web")
        wait_for(lambda: sandbox.kubectl("get", "node/a", "-o", "jsonpath={.spec.taints[*].key}") == "gpu")
    assert programs_using(sandbox.folder) == []
    assert not sandbox.folder.exists()


@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 0), (signal.SIGKILL, -signal.SIGKILL)])
def test_the_command_serves_ready_nodes_and_leaves_nothing_after_a_signal(sandbox, number, status):
    command = [BERTH, "sandbox", "--nodes", "2", "--kube-scheduler"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, start_new_session=True) as process:
        try:
            kubeconfig = Path(process.stdout.readline().strip())
            listed = sandbox.kubectl(
                "get", "nodes", "-l", "kubernetes.io/os=linux", "--kubeconfig", kubeconfig
            )
            assert listed.count(" Ready ") == 2
            assert any("kube-scheduler" in line for line in programs_using(kubeconfig.parent))
        finally:
            # To the whole group, as a terminal sends it.
            os.killpg(process.pid, number)
    assert process.returncode == status
    wait_for(lambda: not programs_using(kubeconfig.parent) and not kubeconfig.parent.exists())


@pytest.mark.parametrize(
    ("setup", "message"),
    [
        (
            "sys.modules['rattler'] = None; os.environ.update(BERTH_SANDBOX_BINARIES='', XDG_CACHE_HOME='.')",
            "`sandbox` extra",
        ),
        ("os.environ['BERTH_SANDBOX_BINARIES'] = '.'", "lacks etcd, kube-apiserver"),
        ("os.environ.update(BERTH_SANDBOX_BINARIES='', BERTH_SANDBOX_VERSION='1.2')", "choose one of 1.31.4"),
    ],
    ids=["no extra", "an empty folder of binaries", "an unknown version"],
)
def test_the_command_says_in_one_line_why_it_cannot_start(tmp_path, setup, message):
    script = f"import os, sys; {setup}; from berth.cli.main import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "sandbox"], capture_output=True, text=True, cwd=tmp_path
    )
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert message in line


@pytest.mark.skipif(os.environ.get("BERTH_SANDBOX_VERSION", "1.34") < "1.34", reason="devices need 1.34")
def test_gates_reach_every_program_and_simulated_drivers_answer_as_asked():
    waits = {"bindingConditions": ["Attached"], "bindingFailureConditions": ["Lost"]}
    with Sandbox(feature_gates=devices.ALPHA_GATES) as sandbox:
        cluster = Cluster(sandbox, "test")
        cluster.add(node("a"), devices.device_class("fabric", "device.driver == 'fabric'"))
        cluster.add(devices.resource_slice("a", devices.gpus(2, **waits), driver="fabric"))
        sandbox.add_gpus("a", 2)
        cluster.add(devices.claim_template("gpu", devices.request(of=devices.DRIVER, count=2)))
        for wish in ("succeed", "fail"):
            asked = {BINDING_CONDITIONS: wish}
            cluster.add(devices.resource_claim(wish, devices.request(of="fabric"), annotations=asked))
        scheduler = sandbox.start_scheduler()
        upstream = {"scheduler": "default-scheduler"}
        cluster.add(devices.claimant("lucky", "succeed", templates=["gpu"], **upstream))
        cluster.wait_phase("lucky", "Running")
        cluster.add(devices.claimant("unlucky", "fail", **upstream))
        cluster.wait_for(lambda: "binding failed" in scheduler.output(), "the failure condition to be seen")
        assert not cluster.node_of("unlucky")
        rule = devices.taint_rule("broken", effect="NoExecute", driver=devices.DRIVER)
        sandbox.api.request("POST", f"/apis/{rule['apiVersion']}/devicetaintrules", rule)
        cluster.wait_gone("Pod", "lucky")


def test_the_command_refuses_a_gate_without_a_value():
    done = subprocess.run([BERTH, "sandbox", "--feature-gates", "DRADeviceTaints"], capture_output=True)
    assert (done.returncode, b"NAME=true" in done.stderr) == (2, True)
