"""Reads manifests."""

GANG = "scheduling.x-k8s.io/pod-group"
TOPOLOGY_KEY = "berth.dev/topology-key"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
PROBE = "probe"
"""The label of a pod that tests for something held: `room`, `volume` or `device`."""
REVISION = "revision"
"""The annotation that the soak counts up in a template, to start a rollout."""
OUTDATED = "outdated"
"""The label of a node that pods with node affinity must not be on."""
GROUP_SIZE = "leaderworkerset.sigs.k8s.io/size"
PROTECTIONS = (
    ("karpenter.sh/do-not-disrupt", "true"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "on-completion"),
    ("descheduler.alpha.kubernetes.io/prefer-no-eviction", ""),
)


def name(thing):
    return thing["metadata"]["name"]


def uid(thing):
    return thing["metadata"]["uid"]


def labels(thing):
    return thing["metadata"].get("labels", {})


def annotations(thing):
    return thing["metadata"].get("annotations", {})


def selects(selector, thing):
    return (selector or {}).get("matchLabels", {}).items() <= labels(thing).items()


def condition(thing, kind):
    return next((each for each in thing.get("status", {}).get("conditions", ()) if each["type"] == kind), {})


def taints(node):
    return node["spec"].get("taints", ())


def node_of(pod):
    return pod["spec"].get("nodeName")


def is_berths(pod):
    return pod["spec"]["schedulerName"] == "berth"


def is_placeholder(pod):
    """Whether Berth made it, to show another scheduler some room that is taken."""
    return "berth.dev/placeholder" in labels(pod)


def is_leaving(thing):
    return "deletionTimestamp" in thing["metadata"]


def is_finished(pod):
    return pod["status"]["phase"] in ("Succeeded", "Failed")


def is_healthy(pod):
    return condition(pod, "Ready").get("status") == "True" and not is_leaving(pod)


def priority(pod):
    return pod["spec"].get("priority", 0)


def cpu(pod):
    return int(pod["spec"]["containers"][0]["resources"].get("requests", {}).get("cpu", 0))


def capacity(node):
    return int(node["status"]["allocatable"]["cpu"])


def ports(pod):
    return {port["hostPort"] for port in pod["spec"]["containers"][0].get("ports", ())}


def gang_of(pod):
    return labels(pod).get(GANG)


def owner(pod):
    return next((each["uid"] for each in pod["metadata"].get("ownerReferences", ())), None)


def owner_kind(pod):
    return next((each["kind"] for each in pod["metadata"].get("ownerReferences", ())), None)


def revision(pod_or_template):
    return int(annotations(pod_or_template).get(REVISION, 0))


def is_protected(pod):
    return any(each in annotations(pod).items() for each in PROTECTIONS)


def has_node_affinity(pod):
    return "nodeAffinity" in pod["spec"].get("affinity", {})


def claim_of(pod):
    mounts = (volume.get("persistentVolumeClaim") for volume in pod["spec"].get("volumes", ()))
    return next((mount["claimName"] for mount in mounts if mount), None)


def host_of(volume):
    [term] = volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    return term["matchExpressions"][0]["values"][0]


def holder(volume):
    """The UID of the claim that it is promised to."""
    return volume["spec"].get("claimRef", {}).get("uid")


def tolerated_for(pod, taint):
    """Seconds, or None if it is not tolerated."""
    for each in pod["spec"].get("tolerations", ()):
        if each.get("key") in (None, taint["key"]) and each.get("effect") in (None, taint["effect"]):
            return each.get("tolerationSeconds", float("inf"))
    return None


def shuns(pod, other):
    rules = pod["spec"].get("affinity", {}).get("podAntiAffinity", {})
    terms = rules.get("requiredDuringSchedulingIgnoredDuringExecution", ())
    return any(selects(term["labelSelector"], other) for term in terms)


def acknowledged(policy):
    """The generation that Berth says is in force."""
    ready = condition(policy, "Ready")
    return ready["observedGeneration"] if ready.get("status") == "True" else 0


def may_preempt(spec):
    """By a SchedulingPolicy's spec."""
    return spec.get("preemption", {}).get("enabled", True)


def drains(spec, taint):
    """The entry for the taint in an EvictionPolicy's spec."""
    entries = (
        e for e in spec.get("taints", ()) if (e["key"], e["effect"]) == (taint["key"], taint["effect"])
    )
    return next(entries, None)


def is_exempt(pod, taint, spec):
    applies = {
        "Unmanaged": owner(pod) is None,
        "LocalStorage": any("emptyDir" in volume for volume in pod["spec"].get("volumes", ())),
        "GangMembers": gang_of(pod) is not None,
        "DoNotDisrupt": is_protected(pod),
    }
    exemptions = {kind for kind, holds in applies.items() if holds} - set(spec.get("alsoEvict", ()))
    return bool(exemptions) or tolerated_for(pod, taint) is not None
