"""The documented way back from a namespace's label, with the real controllers."""

import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from berth.sandbox import RUN_SECONDS, free_port
from berth.testing import node, pod
from tests.support.command import berth_command
from tests.support.parts import manifest, owned, workload
from tests.support.paths import ROOT
from tests.support.webhook import install_webhook, plain_pod, scheduler_given

LABEL = "berth.dev/scheduler"
TRACKING = "batch.kubernetes.io/job-tracking"


def job(name, template, **spec):
    template = {"metadata": {"annotations": {RUN_SECONDS: "inf"}}, "spec": template["spec"]}
    template["spec"]["restartPolicy"] = "Never"
    return manifest("Job", name, spec={"template": template, **spec}) | {"apiVersion": "batch/v1"}


def hand_back(cluster, *flags, kubeconfig=None):
    live = "--kubeconfig", kubeconfig or cluster.kubeconfig
    return berth_command("hand-back", "-n", cluster.namespace, *live, *flags)


def uids(cluster, fields=""):
    return {each["metadata"]["name"]: each["metadata"]["uid"] for each in cluster.list("Pod", fields=fields)}


def documented_steps(page, after):
    """The commands of the first block after those words. Helm's are tested with the chart."""
    block = re.search(rf"{after}.*?```sh\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    return [shlex.split(line, comments=True) for line in block.splitlines() if not line.startswith("helm")]


def test_the_documented_way_back_fails_no_job_and_deletes_no_bare_or_running_pod(
    cluster, berth, kube_scheduler
):
    steps = documented_steps("README.md", "To go back")
    assert steps == documented_steps("docs/adopting.md", "## The way back")
    port = free_port()
    install_webhook(cluster, port)
    cluster.kubectl("label", "namespace", cluster.namespace, f"{LABEL}=berth")
    operator = berth("--webhook-address", f"127.0.0.1:{port}")
    cluster.wait_for(lambda: scheduler_given(cluster, cluster.namespace) == "berth")
    cluster.add(node("small", cpu=2), job("half", plain_pod(cpu=2), backoffLimit=0, parallelism=2))
    cluster.add(
        job("strict", plain_pod(cpu=3), backoffLimit=0),
        job("indexed", plain_pod(cpu=3), completionMode="Indexed", completions=1, backoffLimitPerIndex=0),
        workload("Deployment", "web", 1, plain_pod(cpu=3)),
        workload("StatefulSet", "db", 1, plain_pod(cpu=3)),
        plain_pod("bare", cpu=3),
    )
    cluster.wait_for(lambda: (len(uids(cluster)), len(cluster.placements())) == (7, 1))
    untouched = uids(cluster, "spec.nodeName=small") | uids(cluster, "metadata.name=bare")
    operator.kill()

    kube_scheduler()
    for step in steps:
        program, *args = (cluster.namespace if word == "shop" else word for word in step)
        if program == "kubectl":
            cluster.kubectl(*args)
        else:
            said = berth_command(*args, "--kubeconfig", cluster.kubeconfig)
    cluster.add(node("large", cpu=64))
    cluster.wait_for(lambda: len(uids(cluster, "spec.nodeName=large,status.phase=Running")) == 5)
    for name, pods in {"half": 2, "strict": 1, "indexed": 1}.items():
        cluster.wait_for(lambda name=name, pods=pods: cluster.get("Job", name)["status"].get("ready") == pods)
        assert not cluster.get("Job", name)["status"].keys() & {"failed", "conditions"}
    assert untouched.items() <= uids(cluster).items()
    assert said.status == 1
    assert "bare: not handed back: it has no controller. --recreate" in said.out

    assert hand_back(cluster, "--recreate").status == 0
    assert cluster.wait_bound("bare") == "large"
    assert hand_back(cluster)[:2] == (0, f"No pod waits for berth in {cluster.namespace}.\n")


def test_a_pod_stays_if_its_deletion_would_lose_something_or_gain_nothing(cluster):
    held = pod("held")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    cluster.add(
        held, pod("refused"), pod("others", scheduler="other"), job("named", pod("p"), backoffLimit=0)
    )
    driver = cluster.create(pod("driver", scheduler="other"))
    executor = owned(pod("executor"), "driver", "Pod")
    executor["metadata"]["ownerReferences"][0] |= {"apiVersion": "v1", "uid": driver["metadata"]["uid"]}
    cluster.add(executor)
    before = cluster.wait_for(lambda: len(found := uids(cluster)) == 6 and found)

    cluster.kubectl("label", "namespace", cluster.namespace, f"{LABEL}=berth")
    assert hand_back(cluster, "--recreate").out.count("still has the label") == 4
    stricter = "pod-security.kubernetes.io/enforce=restricted"
    cluster.kubectl("label", "namespace", cluster.namespace, f"{LABEL}-", stricter)
    cluster.wait_for(
        lambda: "PodSecurity" in cluster.kubectl("run", "p", "--image=p", "--dry-run=server", check=False)
    )
    said = hand_back(cluster, "--recreate")
    assert (said.status, uids(cluster)) == (1, before)
    for why in (
        "Pod driver may take",
        "a finalizer",
        "Job named has schedulerName: berth",
        "violates PodSecurity",
    ):
        assert why in said.out


@pytest.mark.parametrize("method", ["PATCH", "DELETE"])
def test_a_jobs_pod_that_is_bound_at_the_last_moment_runs_on_and_is_still_counted(cluster, proxy, method):
    made = cluster.create(job("late", plain_pod(), managedBy="example.com/nobody"))
    member = owned(pod("late-0"), "late", "Job")
    member["metadata"]["ownerReferences"][0] |= {"apiVersion": "batch/v1", "uid": made["metadata"]["uid"]}
    member["metadata"]["finalizers"] = [TRACKING]
    cluster.add(node("a"), member)
    account = f"--serviceaccount={cluster.namespace}:default"
    cluster.kubectl("create", "rolebinding", "edit", "--clusterrole=edit", account)
    kubeconfig = proxy.kubeconfig(cluster.sandbox.service_account_kubeconfig(cluster.namespace, "default"))
    cluster.wait_for(
        lambda: (
            "yes"
            in cluster.kubectl(
                "auth",
                "can-i",
                "delete",
                "pods",
                "--as",
                f"system:serviceaccount:{cluster.namespace}:default",
                check=False,
            )
        )
    )

    held = proxy.inject("hold", lambda request: request.method == method)

    def bind_meanwhile():
        try:
            cluster.wait_for(lambda: held.hits)
            binding = {"metadata": {"name": "late-0"}, "target": {"name": "a"}}
            cluster.sandbox.api.request(
                "POST", f"/api/v1/namespaces/{cluster.namespace}/pods/late-0/binding", binding
            )
        finally:
            held.lift()

    with ThreadPoolExecutor(1) as thread:
        binding = thread.submit(bind_meanwhile)
        said = hand_back(cluster, kubeconfig=kubeconfig)
        binding.result()
    assert (said.status, "changed meanwhile" in said.out) == (1, True)
    metadata = cluster.get("Pod", "late-0")["metadata"]
    assert (metadata["finalizers"], metadata.get("deletionTimestamp")) == ([TRACKING], None)
