"""A ResourceQuota may refuse the replacement of a pod that is evicted."""

import json

from berth.model.api.kinds import parse_object
from berth.model.workloads.resource_quota import refusal_of
from berth.testing import make_cluster, node, pod
from tests.support.command import berth_command
from tests.support.parts import apart, container, drain, manifest, owned, term, workload

GPU = "example.com/gpu"


def asking(**resources):
    return {"containers": [container() | {"resources": resources}]}


SIZED = {"cpu": "1", "memory": "1Gi"}
PODS = {
    "best-effort": asking(),
    "sized": asking(limits=SIZED),
    "with-a-gpu": asking(limits=SIZED | {GPU: "1"}),
    "with-storage": asking(limits=SIZED, requests={"ephemeral-storage": "1Gi"}),
    "with-a-deadline": asking(limits=SIZED) | {"activeDeadlineSeconds": 3600},
    "with-a-class": asking(limits=SIZED) | {"priorityClassName": "quota-test"},
    "across-namespaces": asking(limits=SIZED) | apart(term({"app": "x"}) | {"namespaces": ["other"]}),
}


def of_class(operator, *values):
    expression = {"scopeName": "PriorityClass", "operator": operator, "values": list(values)}
    return {"scopeSelector": {"matchExpressions": [expression]}}


SCOPES = ("BestEffort", "NotBestEffort", "Terminating", "NotTerminating", "CrossNamespacePodAffinity")
NAMES = ("pods", "count/pods", "cpu", "requests.memory", "limits.cpu", f"requests.{GPU}", "ephemeral-storage")
QUOTAS = [
    *({"hard": {name: "0"}} for name in NAMES),
    *({"hard": {name: "1Ti"}} for name in ("memory", "limits.memory")),
    *({"hard": {"pods": "0"}, "scopes": [scope]} for scope in SCOPES),
    *({"hard": {"pods": "0"}} | of_class(operator, "quota-test") for operator in ("In", "NotIn")),
    {"hard": {"pods": "0"}} | of_class("Exists"),
]


def test_berth_foretells_which_pods_the_api_server_refuses(cluster):
    priority_class = {"apiVersion": "scheduling.k8s.io/v1", "value": 1}
    cluster.add(manifest("PriorityClass", "quota-test") | priority_class)
    cluster.wait_for(lambda: not is_refused(cluster, PODS["with-a-class"], "forbidden"))
    cluster.add(*(pod(name, spec=spec) for name, spec in PODS.items()))
    pods = {name: parse_object(owned(cluster.get("Pod", name))) for name in PODS}
    for index, spec in enumerate(QUOTAS):
        compare(cluster, pods, f"quota-{index}-x", spec)
    limits = [{"type": "Container", "default": {"memory": "1Gi"}}]
    [defaults] = cluster.add(manifest("LimitRange", "defaults", spec={"limits": limits}))
    compare(
        cluster, pods, "defaulted", {"hard": {"limits.memory": "1Ti", "ephemeral-storage": "0"}}, defaults
    )


def compare(cluster, pods, name, spec, *ranges):
    cluster.add(manifest("ResourceQuota", name, spec=spec))
    cluster.wait_for(lambda: cluster.get("ResourceQuota", name)["status"].get("used"))
    objects = make_cluster(cluster.get("ResourceQuota", name), *ranges).scheduler.cluster.objects
    foretold = {each for each in PODS if refusal_of(pods[each], objects)}
    assert foretold, spec

    def refused():
        return {each for each in PODS if is_refused(cluster, PODS[each], name)}

    cluster.wait_for(lambda: refused() == foretold, f"{spec} to refuse just {foretold}")
    cluster.delete("ResourceQuota", name)


def is_refused(cluster, spec, words):
    command = "create", "--dry-run=server", "-f", "-"
    return words in cluster.kubectl(*command, input=json.dumps(pod("probe", spec=spec)), check=False)


def test_a_drain_waits_until_the_quota_is_raised(cluster, berth):
    berth()
    cluster.add(node("old"), workload("Deployment", "web", 1, pod("web", cpu=1)))
    cluster.kubectl("rollout", "status", "deployment/web", "--timeout=60s")
    [only] = cluster.placements()
    cluster.add(node("new"), drain(), manifest("ResourceQuota", "team", spec={"hard": {"cpu": "500m"}}))
    cluster.wait_for(lambda: cluster.get("ResourceQuota", "team")["status"].get("used"))
    why = "ResourceQuota team would refuse its replacement, for lack of requests.cpu"
    assert why in berth_command("simulate", "--drain", "old", "--kubeconfig", cluster.kubeconfig).out
    cluster.kubectl("taint", "node", "old", "maintenance:NoSchedule")
    cluster.wait_event(only, "EvictionBlocked", why)
    cluster.patch("ResourceQuota", "team", {"spec": {"hard": {"cpu": "2"}}})
    cluster.wait_for(lambda: list(cluster.placements().values()) == ["new"])
