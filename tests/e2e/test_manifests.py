"""The shipped manifests, as the real API server takes them."""

import json

import pytest
import yaml

from berth.model.policies.rebalance import checked_rule
from berth.sandbox import Refused, Sandbox
from berth.testing import node, pod
from tests.support.paths import MANIFESTS
from tests.support.waiting import wait_for

SCHEDULING, EVICTION, QUEUE, REBALANCE = "SchedulingPolicy", "EvictionPolicy", "Queue", "RebalancePolicy"
PLURALS = {
    SCHEDULING: "schedulingpolicies",
    EVICTION: "evictionpolicies",
    QUEUE: "queues",
    REBALANCE: "rebalancepolicies",
}
EVERYONE = "namespaceSelector: {}"
TAINTS = "taints: [{key: maintenance, effect: NoSchedule}]"
ACCOUNT = "--as=system:serviceaccount:berth-system:berth"


@pytest.fixture
def submit(sandbox, janitor):
    """Returns what the API server would store for a spec written in YAML, and stores nothing."""

    def dry_run(kind, spec):
        policy = {"apiVersion": "berth.dev/v1alpha1", "kind": kind, "metadata": {"name": "p"}}
        path = f"/apis/berth.dev/v1alpha1/{PLURALS[kind]}?dryRun=All&fieldValidation=Strict"
        return sandbox.api.request("POST", path, policy | {"spec": yaml.safe_load(spec)})["spec"]

    return dry_run


def test_the_manifests_apply_to_a_new_cluster_and_their_pod_passes_restricted_admission():
    with Sandbox(controllers=["deployment", "replicaset", "serviceaccount"], kubelets=False) as fresh:
        fresh.kubectl("apply", "--warnings-as-errors", "-k", MANIFESTS)
        pods = "/api/v1/namespaces/berth-system/pods"
        admitted = wait_for(lambda: fresh.api.request("GET", pods)["items"], "the Deployment's pod")
        assert admitted[0]["spec"]["serviceAccountName"] == "berth"
        assert admitted[0]["spec"]["schedulerName"] == "default-scheduler"
        with pytest.raises(Refused, match='violates PodSecurity "restricted'):
            fresh.api.request("POST", pods, pod("lax", spec={"serviceAccountName": "berth"}))
        assert fresh.kubectl("diff", "-k", MANIFESTS) == ""


def test_the_crds_apply_alone():
    with Sandbox(controllers=(), kubelets=False) as fresh:
        applied = fresh.kubectl("apply", "--warnings-as-errors", "-k", MANIFESTS / "crds", "-o", "name")
        assert {line.partition("/")[2] for line in applied.split()} == {
            f"{plural}.berth.dev" for plural in PLURALS.values()
        }
        fresh.kubectl("wait", "crd", "--all", "--for=condition=Established")


@pytest.mark.parametrize(
    "action", ["list secrets", "create pods", "patch pods", "patch nodes", "create clusterrolebindings"]
)
def test_the_service_account_lacks_dangerous_rights(sandbox, janitor, action):
    assert sandbox.kubectl("auth", "can-i", *action.split(), ACCOUNT, check=False).startswith("no")


def test_the_examples_are_valid(cluster):
    cluster.kubectl("apply", "--dry-run=server", "--warnings-as-errors", "-f", MANIFESTS / "examples")


def test_the_deployments_arguments_start_the_operator(cluster, berth):
    container = cluster.get("Deployment", "berth", "berth-system")["spec"]["template"]["spec"]["containers"][
        0
    ]
    command, *flags = container["args"]
    # The fixture supplies a loopback address in place of this one.
    at = flags.index("--http-address")
    assert (command, flags[at + 1]) == ("run", f"0.0.0.0:{container['ports'][0]['containerPort']}")
    operator = berth(*flags[:at], *flags[at + 2 :], leader_elect=True)
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert operator.http(container[probe]["httpGet"]["path"])[0] == 200
    cluster.add(node("a"), pod("p"))
    assert cluster.wait_bound("p") == "a"


def test_an_empty_scheduling_policy_gets_the_defaults(submit):
    assert submit(SCHEDULING, "") == {"priority": 0, "preemption": {"enabled": True}}


def test_an_eviction_policy_gets_the_defaults(submit):
    assert submit(EVICTION, f"{TAINTS}\nreplacementWaitSeconds: null\nforceAfterSeconds: null") == {
        "taints": [{"key": "maintenance", "effect": "NoSchedule", "afterSeconds": 0}],
        "priority": 0,
        "respectDisruptionBudgets": True,
        "requireReplacement": True,
        "alsoEvict": [],
        "maxPerMinute": 60,
        "dryRun": False,
    }


def test_a_rebalance_policy_gets_the_defaults_that_the_commands_assume(submit):
    stored = submit(REBALANCE, "goals: [Repair]")
    assert (stored["minAgeSeconds"], stored["maxPerMinute"], stored["dryRun"]) == (300, 10, False)
    assert checked_rule("", "p", stored) == checked_rule("", "p", {"goals": ["Repair"]})


def test_a_scheduling_policy_with_every_field_is_stored_as_written(submit):
    spec = """
        schedulerNames: [pack]
        namespaceSelector: {matchLabels: {team: ml}}
        podSelector: {matchExpressions: [{key: a, operator: In, values: [b]}, {key: c, operator: Exists}]}
        priority: 10
        nodeSelector: {matchLabels: {pool: gpu}}
        plugins:
          - {name: NodeResourcesFit, enabled: true, weight: 5, args: {scoringStrategy: {type: MostAllocated}}}
          - {name: ImageLocality, enabled: false}
          - {name: TaintToleration, enabled: true, weight: 0}
        preemption: {enabled: false}
        extenders:
          - urlPrefix: https://127.0.0.1:8443/scheduler
            filterVerb: filter
            prioritizeVerb: prioritize
            preemptVerb: preempt
            bindVerb: bind
            weight: 2
            httpTimeout: 1m30s
            nodeCacheCapable: true
            ignorable: true
            managedResources: [{name: example.com/fpga, ignoredByScheduler: true}]
            enableHTTPS: true
            caBundle: UEVN
            clientCertSecretName: extender-client
    """
    assert submit(SCHEDULING, spec) == yaml.safe_load(spec)


def test_an_eviction_policy_with_every_field_is_stored_as_written(submit):
    spec = """
        taints: [{key: node.kubernetes.io/not-ready, value: x, effect: NoExecute, afterSeconds: 30}]
        namespaceSelector: {matchLabels: {team: ml}}
        podSelector: {}
        priority: -1
        respectDisruptionBudgets: false
        requireReplacement: true
        replacementWaitSeconds: 300
        forceAfterSeconds: 3600
        alsoEvict: [Unmanaged, LocalStorage, GangMembers, DoNotDisrupt]
        maxPerMinute: 5
        dryRun: true
    """
    assert submit(EVICTION, spec) == yaml.safe_load(spec)


def test_a_queue_is_stored_as_written_with_the_defaults(submit):
    spec = f"{EVERYONE}\nguaranteed: {{cpu: 500m, nvidia.com/gpu: 8}}\nlimit: {{memory: 1.5Ti}}"
    assert submit(QUEUE, spec) == yaml.safe_load(spec) | {"priority": 0, "weight": 1, "minRuntimeSeconds": 0}


URL = "urlPrefix: 'http://127.0.0.1:8888'"


@pytest.mark.parametrize(
    ("kind", "spec", "complaint"),
    [
        (SCHEDULING, "schedulerNames: [default-scheduler]", "cannot claim default-scheduler"),
        (SCHEDULING, "schedulerNames: [Not A Name]", "spec.schedulerNames[0]"),
        (SCHEDULING, "schedulerNames: []", "at least 1 items"),
        (SCHEDULING, "nodeSelector: {pool: gpu}", 'unknown field "spec.nodeSelector.pool"'),
        (SCHEDULING, "podSelector: {matchExpressions: [{key: a, operator: In}]}", "need values"),
        (SCHEDULING, "podSelector: {matchExpressions: [{key: a, operator: Exists, values: [b]}]}", "none"),
        (SCHEDULING, "nodeSelector: {matchExpressions: [{key: a, operator: Gt}]}", "Unsupported value"),
        (SCHEDULING, "plugins: [{name: A}, {name: A}]", "Duplicate value"),
        (SCHEDULING, "plugins: [{name: A, weight: -1}]", "spec.plugins[0].weight"),
        (SCHEDULING, "extenders: [{urlPrefix: extender}]", "spec.extenders[0].urlPrefix"),
        (SCHEDULING, f"extenders: [{{{URL}, prioritizeVerb: p}}]", "positive weight"),
        (SCHEDULING, f"extenders: [{{{URL}, bindVerb: b}}, {{{URL}, bindVerb: b}}]", "only one extender"),
        (SCHEDULING, f"extenders: [{{{URL}, caBundle: UEVN}}]", "need an https://"),
        (SCHEDULING, f"extenders: [{{{URL}, httpTimeout: soon}}]", "spec.extenders[0].httpTimeout"),
        (SCHEDULING, f"extenders: [{{{URL}, httpTimeout: 0s}}]", "longer than zero"),
        (SCHEDULING, f"extenders: [{{{URL}, managedResources: [{{name: cpu}}]}}]", "managedResources[0]"),
        (EVICTION, "", "spec: Required"),
        (EVICTION, "dryRun: true", "spec.taints: Required"),
        (EVICTION, "taints: []", "at least 1 items"),
        (EVICTION, "taints: [{key: a}]", "effect: Required"),
        (EVICTION, "taints: [{effect: NoSchedule}]", "key: Required"),
        (EVICTION, "taints: [{key: a=b, effect: NoSchedule}]", "spec.taints[0].key"),
        (EVICTION, "taints: [{key: a, effect: Drain}]", "Unsupported value"),
        (EVICTION, "taints: [{key: a, effect: NoSchedule, afterSeconds: -1}]", "afterSeconds"),
        (EVICTION, f"{TAINTS}\nalsoEvict: [DaemonSets]", "Unsupported value"),
        (EVICTION, f"{TAINTS}\nmaxPerMinute: 0", "spec.maxPerMinute"),
        (QUEUE, "guaranteed: {cpu: 1}", "spec.namespaceSelector: Required"),
        (QUEUE, f"{EVERYONE}\nguaranteed: {{cpu: -1}}", "spec.guaranteed.cpu"),
        (QUEUE, f"{EVERYONE}\nguaranteed: {{cpu: '-1'}}", "spec.guaranteed.cpu"),
        (QUEUE, f"{EVERYONE}\nlimit: {{memory: 4GB}}", "spec.limit.memory"),
        (QUEUE, f"{EVERYONE}\nweight: 0", "spec.weight"),
        (QUEUE, f"{EVERYONE}\nminRuntimeSeconds: -1", "spec.minRuntimeSeconds"),
    ],
)
def test_a_bad_policy_is_refused_with_the_reason(submit, kind, spec, complaint):
    with pytest.raises(Refused) as refusal:
        submit(kind, spec)
    assert complaint in refusal.value.message


@pytest.mark.parametrize(("kind", "short", "spec"), [(SCHEDULING, "spol", "{}"), (EVICTION, "epol", TAINTS)])
def test_kubectl_lists_a_policy_by_its_short_name_with_its_ready_condition(cluster, kind, short, spec):
    policy = {"apiVersion": "berth.dev/v1alpha1", "kind": kind, "metadata": {"name": "p"}}
    cluster.kubectl("apply", "-f", "-", input=json.dumps(policy | {"spec": yaml.safe_load(spec)}))
    ready = {"type": "Ready", "status": "False", "reason": "Invalid", "message": "no such plugin"}
    ready |= {"observedGeneration": 1, "lastTransitionTime": "2025-01-01T00:00:00Z"}
    assert cluster.patch_status(kind, "p", {"conditions": [ready]})["metadata"]["generation"] == 1
    heading, row = cluster.kubectl("get", short, "-o", "wide").splitlines()
    assert row[heading.index("READY") :].startswith("False")
    assert row[heading.index("MESSAGE") :].startswith("no such plugin")


@pytest.mark.parametrize("plural", PLURALS.values())
def test_every_field_has_a_description_for_kubectl_explain(plural):
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            if not field.get("description"):
                yield f"{path}{name}"
            yield from undescribed(field, f"{path}{name}.")

    crd = yaml.safe_load((MANIFESTS / "crds" / f"{plural}.yaml").read_text())
    schema = crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    # The API server describes these three itself.
    assert list(undescribed(schema, "")) == ["apiVersion", "kind", "metadata"]
