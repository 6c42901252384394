"""The manifests of a scene's steps. The simulated cluster and the real one are given the same."""

from berth.model.gangs.gang import GANG_LABEL, TOPOLOGY_KEY
from berth.model.gangs.template_gangs import GANG_SIZE
from berth.simulated import annotations as behaviour
from berth.testing import node, pod
from tests.judge.scenes import CPU, GPU, MEMORY, SYSTEM_PRIORITY, Node, Queue, Rebalance, Work
from tests.support import devices, parts

WORK, QUEUE, RACK, MODEL = "work", "queue", "rack", "model"
"""Labels."""
PLUGIN_GPU, OTHER_CLASS, DRAIN_TAINT = "nvidia.com/gpu", "other", "maintenance"
_PROTECTING_LABELS = {
    "training": {"training.kubeflow.org/job-name": "train"},
    "restarts group": {"leaderworkerset.sigs.k8s.io/name": "serve"},
}
_FAILURE_TAINTS = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"


def device_classes():
    return [devices.device_class(), devices.device_class(OTHER_CLASS)]


def node_manifest(step: Node, has_devices: bool, is_drained: bool = False):
    return node(
        step.name,
        cpu=step.cpus,
        memory=f"{step.memory}Gi",
        resources={PLUGIN_GPU: step.gpus} if step.gpus and not has_devices else None,
        labels={RACK: step.rack, MODEL: step.model},
        taints=["old:PreferNoSchedule"] * step.avoided + [f"{DRAIN_TAINT}:NoSchedule"] * is_drained,
    )


def device_slices(step: Node, has_devices: bool):
    return [devices.resource_slice(step.name, devices.gpus(step.gpus))] if has_devices and step.gpus else []


def queue_manifest(step: Queue, has_devices: bool):
    gpu = f"{devices.CLASS}.deviceclass.resource.k8s.io/devices" if has_devices else PLUGIN_GPU
    _, queue = parts.team(
        step.name,
        _quantities(step.guaranteed, gpu),
        _quantities(step.limit, gpu),
        namespaceSelector={},
        podSelector={"matchLabels": {QUEUE: step.name}},
        weight=step.weight,
        minRuntimeSeconds=step.min_runtime,
    )
    return queue


def rebalance_policy(step: Rebalance):
    return parts.rebalancing(*step.goals, minAgeSeconds=step.min_age)


def preemption_policy(work: Work) -> str:
    return "PreemptLowerPriority" if work.preempts else "Never"


def priority_class_name(work: Work) -> str:
    if work.priority == SYSTEM_PRIORITY:
        return "system-cluster-critical"
    return f"priority-{work.priority}" + ("" if work.preempts else "-never")


def prerequisites(work: Work, has_devices: bool):
    """What must exist before the work's pods do."""
    if has_devices and work.gpus:
        device_class = OTHER_CLASS if work.claim == "other class" else devices.CLASS
        request = devices.request(count="All" if work.claim == "all" else work.gpus, of=device_class)
        yield (devices.resource_claim if work.shares_a_claim else devices.claim_template)(work.name, request)
    if work.kind == "Driver":
        whole = {CPU: work.cpus * work.pods, GPU: 0 if has_devices else work.gpus * work.pods}
        least = _quantities({name: amount for name, amount in whole.items() if amount}, PLUGIN_GPU)
        yield parts.pod_group(work.name, 1, minResources=least)
    elif work.quorum and work.kind == "Pods":
        yield parts.pod_group(work.name, work.quorum, RACK if work.same_rack else None)
    if work.budget is not None:
        spec = {"selector": {"matchLabels": {WORK: work.name}}, "maxUnavailable": work.budget}
        yield parts.manifest("PodDisruptionBudget", work.name, spec=spec)


def workload_manifests(work: Work, has_devices: bool, revision: int = 0):
    """One object, or one for each bare pod. A Driver's first pod is the driver."""
    if not work.has_controller:
        queues = [work.queue, work.also_in or work.queue]
        return [_pod(work, has_devices, f"{work.name}-{i}", queues[i % 2]) for i in range(work.pods)]
    made = _pod(work, has_devices, work.name, work.queue)
    del made["metadata"]["name"]
    made["metadata"]["annotations"]["revision"] = str(revision)
    spec = {"template": {"metadata": made["metadata"], "spec": made["spec"]}}
    if work.kind == "Job":
        return [parts.manifest("Job", work.name, spec=spec | _job_spec(work)) | {"apiVersion": "batch/v1"}]
    spec |= {"replicas": work.pods, "selector": {"matchLabels": {WORK: work.name}}}
    if work.kind == "StatefulSet":
        spec["podManagementPolicy"] = "Parallel"
    return [parts.manifest(work.kind, work.name, spec=spec)]


def _job_spec(work: Work):
    spec = {
        "parallelism": work.pods,
        "completions": work.pods * work.waves,
        "backoffLimit": work.backoff_limit,
    }
    if work.ignores_disruption:
        rule = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}
        spec["podFailurePolicy"] = {"rules": [rule]}
    return spec


def _pod(work: Work, has_devices: bool, name: str, queue: str):
    labels = {WORK: work.name, QUEUE: queue, **_PROTECTING_LABELS.get(work.protection, {})}
    if work.kind == "Driver" or (work.quorum and work.kind == "Pods"):
        labels[GANG_LABEL] = work.name
    spec = {
        "priorityClassName": priority_class_name(work),
        "preemptionPolicy": preemption_policy(work),
        "terminationGracePeriodSeconds": work.grace,
        "restartPolicy": "Always" if work.is_service else "Never",
        "tolerations": [parts.tolerating(key, work.tolerates) for key in _FAILURE_TAINTS],
        **({"nodeSelector": {MODEL: work.model}} if work.model else {}),
        **_preference(work),
    }
    if has_devices and work.gpus:
        spec |= (
            devices.claiming(work.name) if work.shares_a_claim else devices.claiming(templates=[work.name])
        )
    return pod(
        name,
        cpu=work.cpus or None,
        memory=f"{work.memory}Gi" if work.memory else None,
        resources={PLUGIN_GPU: work.gpus} if work.gpus and not has_devices else None,
        labels=labels,
        annotations=_annotations(work),
        priority=work.priority,
        spec=spec,
    )


def _annotations(work: Work):
    annotations = {behaviour.RUN_SECONDS: str(work.runs or "inf")}
    if work.stops:
        annotations[behaviour.STOP_SECONDS] = str(work.stops)
    if work.hangs:
        annotations[behaviour.HOLD_TERMINATION] = "true"
    if work.uses_cpus:
        annotations[behaviour.CPU_USE] = str(work.uses_cpus)
    if work.uses_memory:
        annotations[behaviour.MEMORY_USE] = f"{work.uses_memory}Gi"
    if work.protection == "annotation":
        annotations["karpenter.sh/do-not-disrupt"] = "true"
    if work.quorum and work.has_controller:
        annotations[GANG_SIZE] = str(work.quorum)
        if work.same_rack:
            annotations[TOPOLOGY_KEY] = RACK
    return annotations


def _preference(work: Work):
    own = {WORK: work.name}
    if work.prefers == "spread":
        return parts.spread(own, RACK, whenUnsatisfiable="ScheduleAnyway")
    if work.prefers == "apart":
        return parts.preferring("podAntiAffinity", parts.term(own))
    if work.prefers:
        term = {
            "weight": 100,
            "preference": {"matchExpressions": [parts.expression(MODEL, "In", work.prefers)]},
        }
        return {"affinity": {"nodeAffinity": {parts.PREFERRED: [term]}}}
    return {}


def _quantities(amounts, gpu: str):
    return {
        gpu if name == GPU else name: f"{n}Gi" if name == MEMORY else str(n) for name, n in amounts.items()
    }
