"""Beside Kubernetes' own taint eviction controller."""

import shlex
import time

from berth.testing import node, pod
from tests.support.command import berth_command
from tests.support.parts import budget, drain, manifest, tolerating, workload
from tests.support.paths import ROOT


def on(cluster, name):
    return [pod for pod, where in cluster.placements().items() if where == name]


def is_ready(replica):
    conditions = {each["type"]: each["status"] for each in replica["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and "deletionTimestamp" not in replica["metadata"]


def test_a_taint_drains_a_deployment_within_its_budget_once_there_is_room(cluster, berth):
    berth()
    cluster.add(node("old"), workload("Deployment", "web", 4, pod("web", cpu=1)))
    cluster.add(
        manifest(
            "PodDisruptionBudget",
            "web",
            spec={"minAvailable": 3, "selector": {"matchLabels": {"app": "web"}}},
        )
    )
    cluster.kubectl("rollout", "status", "deployment/web", "--timeout=30s")
    originals = on(cluster, "old")
    cluster.apply(drain(maxPerMinute=6000))
    cluster.kubectl("taint", "node", "old", "maintenance=kernel:NoSchedule")
    for name in originals:
        cluster.wait_event(name, "EvictionBlocked", "its replacement would fit nowhere")
    cluster.wait_event("old", "Draining", "4 blocked", namespace="default")
    cluster.wait_for(lambda: cluster.get("EvictionPolicy", "drain")["status"]["blocked"] == 4)
    assert on(cluster, "old") == originals

    history = cluster.history("Pod")
    cluster.add(node("new"))
    cluster.wait_for(lambda: len(on(cluster, "new")) == 4 and not on(cluster, "old"))
    cluster.wait_for(lambda: cluster.get("EvictionPolicy", "drain")["status"]["evicted"] == 4)
    cluster.wait_event(originals[0], "Evicted", "maintenance:NoSchedule on old under EvictionPolicy drain")

    assert min(sum(map(is_ready, replicas)) for replicas in history()) == 3


def serving_on_the_old_node(cluster, berth):
    cluster.add(node("old"), workload("Deployment", "web", 4, pod("web", cpu=1)))
    operator = berth()
    cluster.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    cluster.apply(drain(maxPerMinute=6000))
    assert cluster.wait_policy("drain", "Drained", "False", "EvictionPolicy")["reason"] == "NoTaintedNodes"
    return operator


def status_of(cluster):
    return berth_command("status", "--kubeconfig", cluster.kubeconfig)


def test_with_no_budget_one_pod_is_down_at_a_time_and_a_script_can_wait_for_the_end(cluster, berth):
    serving_on_the_old_node(cluster, berth)
    history = cluster.history("Pod")
    cluster.add(node("new"))
    cluster.kubectl("taint", "node", "old", "maintenance:NoSchedule")
    cluster.kubectl("wait", "epol/drain", "--for=condition=Drained", "--timeout=60s")
    assert not on(cluster, "old")
    assert min(sum(map(is_ready, replicas)) for replicas in history()) == 3

    cluster.add(node("newer"))
    cluster.kubectl("taint", "node", "new", "maintenance:NoSchedule")
    cluster.kubectl(
        "wait", "epol/drain", """--for=jsonpath={.status.drainedNodes[?(@=="new")]}""", "--timeout=60s"
    )
    assert not on(cluster, "new")


def test_a_drain_stops_and_says_so_while_pod_security_refuses_replacements(cluster, berth):
    operator = serving_on_the_old_node(cluster, berth)
    cluster.add(node("new"))
    level, enforce = ("label", "namespace", cluster.namespace), "pod-security.kubernetes.io/enforce"
    cluster.kubectl(*level, f"{enforce}=restricted")
    probe = "run", "probe", "--image=none", "--dry-run=server"
    cluster.wait_for(lambda: "created" not in cluster.kubectl(*probe, check=False))
    cluster.kubectl("taint", "node", "old", "maintenance:NoSchedule")

    def counts():
        status = cluster.get("EvictionPolicy", "drain")["status"]
        return [status[key] for key in ("evicted", "unreplaced", "blocked", "waiting")]

    cluster.wait_for(lambda: counts() == [1, 1, 3, 0])
    assert "violates PodSecurity" in cluster.condition("EvictionPolicy", "drain", "Drained")["message"]
    told = status_of(cluster)
    assert (told.status, "EvictionPolicy drain is blocked" in told.out) == (1, True)
    operator.kill()
    cluster.patch_status("EvictionPolicy", "drain", {"unreplaced": 0, "blocked": 0})
    berth()
    cluster.wait_for(lambda: counts() == [1, 1, 3, 0])
    assert sum(map(is_ready, cluster.list("Pod"))) == 3

    cluster.kubectl(*level, f"{enforce}-")
    # Any change makes the controller try again without its backoff.
    cluster.kubectl("annotate", "replicasets", "--all", "retry=now")
    cluster.wait_for(lambda: counts() == [4, 0, 0, 0] and len(on(cluster, "new")) == 4)


def test_a_rollout_is_left_to_replace_its_last_ready_pod(cluster, berth):
    berth()
    cluster.add(node("old"), workload("Deployment", "web", 1, pod("web", cpu=1)))
    cluster.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    [only], history = on(cluster, "old"), cluster.history("Pod")
    # The successor cannot start until its node has the label.
    cluster.patch("Deployment", "web", {"spec": {"template": {"spec": {"nodeSelector": {"late": "label"}}}}})
    cluster.wait_for(lambda: len(cluster.list("Pod")) == 2)
    cluster.add(node("new"), drain())
    cluster.kubectl("taint", "node", "old", "maintenance:NoSchedule")
    cluster.wait_event(only, "EvictionBlocked", "its workload is being rolled out or scaled down")
    cluster.kubectl("label", "node", "new", "late=label")
    cluster.kubectl("wait", "epol/drain", "--for=condition=Drained", "--timeout=60s")
    assert min(sum(map(is_ready, replicas)) for replicas in history()) == 1


def test_another_schedulers_pods_keep_a_node_from_being_drained(cluster, berth):
    berth()
    cluster.add(node("a"), *(pod(name, on="a", scheduler="default-scheduler") for name in "pq"), drain())
    cluster.kubectl("taint", "node", "a", "maintenance:NoSchedule")
    cluster.wait_for(lambda: cluster.get("EvictionPolicy", "drain").get("status", {}).get("blocked") == 2)
    drained = cluster.condition("EvictionPolicy", "drain", "Drained")
    assert drained["message"] == "2 pod(s) remain on 1 node(s): 2 belong to the scheduler default-scheduler."
    told = status_of(cluster)
    assert (told.status, "Other schedulers' pods: 2." in told.out) == (1, True)
    cluster.kubectl("delete", "pods", "p", "q")
    cluster.wait_policy("drain", "Drained", kind="EvictionPolicy")


def test_the_documented_steps_for_a_shared_node_wait_for_berths_pods_alone(cluster, berth):
    berth()
    cluster.add(node("node-1"), workload("StatefulSet", "db", 2, pod("db", cpu=1)))
    cluster.kubectl("rollout", "status", "statefulset/db", "--timeout=60s")
    cluster.add(node("new"), pod("theirs", on="node-1", scheduler="default-scheduler"))
    cluster.apply(drain() | {"metadata": {"name": "maintenance"}})
    steps = (ROOT / "docs/eviction.md").read_text().split("```sh\n")[2].partition("kubectl drain")[0]
    for step in steps.splitlines():
        cluster.kubectl(*shlex.split(step, comments=True)[1:])
    staying = cluster.list("Pod", fields="spec.nodeName=node-1")
    assert [each["metadata"]["name"] for each in staying if "deletionTimestamp" not in each["metadata"]] == [
        "theirs"
    ]


def test_a_blocked_pod_names_its_budget_and_force_marks_it_before_deleting(cluster, berth):
    web = {"app": "web"}
    held = {"sandbox.berth.dev/hold-termination": "true"}
    cluster.add(node("a"), pod("p", on="a", labels=web, annotations=held))
    cluster.wait_phase("p", "Running")
    guard = budget("guard", web, 0)
    cluster.add({**guard, "spec": {**guard["spec"], "minAvailable": 1}, "status": None})
    cluster.apply(drain(alsoEvict=["Unmanaged"]))
    berth()
    cluster.kubectl("taint", "node", "a", "maintenance:NoSchedule")
    cluster.wait_event("p", "EvictionBlocked", "guard")
    cluster.apply(drain(alsoEvict=["Unmanaged"], forceAfterSeconds=0))
    cluster.wait_event("p", "Evicted", "by force")
    assert cluster.condition("Pod", "p", "DisruptionTarget")["reason"] == "DeletionByEvictionPolicy"


def test_a_pod_stays_if_its_taint_is_lifted_while_it_is_being_marked(cluster, berth, proxy):
    def evictions(result):
        return operator.metric(f'berth_evictions_total{{cause="policy",result="{result}"}}')

    cluster.add(node("old", taints=["maintenance:NoSchedule"]), node("new"), pod("web", on="old"))
    cluster.wait_phase("web", "Running")
    cluster.add(drain(alsoEvict=["Unmanaged"], respectDisruptionBudgets=False))
    mark = proxy.inject("hold", lambda request: request.path.endswith("/web/status"))
    operator = berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))
    cluster.wait_for(lambda: mark.hits)

    cluster.kubectl("taint", "node", "old", "maintenance-")
    # Once this pod is bound, Berth has seen the taint go.
    cluster.add(pod("witness", spec={"nodeSelector": {"kubernetes.io/hostname": "old"}}))
    cluster.wait_bound("witness")
    mark.lift()

    cluster.wait_for(lambda: evictions("refused") or evictions("evicted"))
    assert evictions("evicted") == 0
    assert "deletionTimestamp" not in cluster.get("Pod", "web")["metadata"]


def test_tainting_five_hundred_nodes_keeps_to_the_rate_while_scheduling_goes_on(cluster, berth):
    quiet = {"sandbox.berth.dev/no-kubelet": "true"}
    nodes = [node(f"n{i}", taints=["maintenance:NoSchedule"]) for i in range(500)]
    cluster.add_many(each | {"metadata": each["metadata"] | {"annotations": quiet}} for each in nodes)
    cluster.add_many(
        [node("spare", pods=501), *(pod(f"p{i}", on=f"n{i}", priority=0 if i < 5 else 7) for i in range(500))]
    )
    berth()

    def going():
        return {p["metadata"]["name"] for p in cluster.list("Pod") if "deletionTimestamp" in p["metadata"]}

    began = time.monotonic()
    cluster.apply(drain(alsoEvict=["Unmanaged"], maxPerMinute=120))
    cluster.wait_for(going)
    cluster.add(pod("new"))
    assert cluster.wait_bound("new") == "spare"
    evicted = cluster.wait_for(lambda: len(names := going()) >= 5 and names)
    assert {f"p{i}" for i in range(5)} <= evicted
    assert len(evicted) <= 1 + 2 * (time.monotonic() - began)


def test_both_evictors_at_once_do_no_harm_and_the_flag_turns_berths_off(cluster, berth):
    cluster.add(
        node("a"), node("b"), pod("both", on="a"), pod("drained", on="b"), drain(alsoEvict=["Unmanaged"])
    )
    operator = berth()
    cluster.kubectl("taint", "node", "a", "x:NoExecute")
    cluster.wait_gone("Pod", "both")
    assert (operator.stop(), [r for r in operator.records() if r["level"] == "error"]) == (0, [])

    cluster.kubectl("taint", "node", "b", "maintenance:NoSchedule")
    cluster.add(pod("later", spec={"tolerations": [tolerating("x")]}))
    berth("--no-eviction")
    assert cluster.wait_policy("drain", status="False", kind="EvictionPolicy")["reason"] == "EvictionDisabled"
    cluster.wait_event("later", "Scheduled")
    assert cluster.events("drained") == []
