"""Pieces of manifests, for tests to combine."""

from berth.model.nodes.node import HOSTNAME
from berth.testing import make_cluster, pod

API_VERSIONS = {
    **dict.fromkeys(["Deployment", "ReplicaSet", "StatefulSet", "DaemonSet"], "apps/v1"),
    **dict.fromkeys(
        ["StorageClass", "CSINode", "CSIDriver", "CSIStorageCapacity", "VolumeAttachment"],
        "storage.k8s.io/v1",
    ),
    **dict.fromkeys(["SchedulingPolicy", "EvictionPolicy", "RebalancePolicy"], "berth.dev/v1alpha1"),
    "PodGroup": "scheduling.x-k8s.io/v1alpha1",
    "PodDisruptionBudget": "policy/v1",
    "PriorityClass": "scheduling.k8s.io/v1",
}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def on_version(version, *manifests):
    """A cluster in memory, whose server has this version."""
    cluster = make_cluster()
    cluster.set_version(version)
    cluster.put(*manifests)
    return cluster


def container(name="main", image="pause", sidecar=False, port=None, **requests):
    return {
        "name": name,
        "image": image,
        "resources": {"requests": requests},
        **({"restartPolicy": "Always"} if sidecar else {}),
        **({"ports": [{"containerPort": port["hostPort"], **port}]} if port else {}),
    }


def expression(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def node_affinity(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def term(labels, key=HOSTNAME, **fields):
    return {"labelSelector": {"matchLabels": labels}, "topologyKey": key, **fields}


def near(*terms):
    return {"affinity": {"podAffinity": {REQUIRED: list(terms)}}}


def apart(*terms):
    return {"affinity": {"podAntiAffinity": {REQUIRED: list(terms)}}}


def preferring(kind, term):
    """`kind` is podAffinity or podAntiAffinity."""
    return {"affinity": {kind: {PREFERRED: [{"weight": 100, "podAffinityTerm": term}]}}}


def spread(labels, key=HOSTNAME, **fields):
    constraint = {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **term(labels, key), **fields}
    return {"topologySpreadConstraints": [constraint]}


def manifest(kind, name, labels=None, annotations=None, namespace=None, **fields):
    metadata = {"name": name, "labels": labels, "annotations": annotations, "namespace": namespace}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": API_VERSIONS.get(kind, "v1"), "kind": kind, "metadata": metadata, **fields}


def workload(kind, name, replicas, pod, **fields):
    """A Deployment or the like, whose pods are labelled `app: <name>`."""
    labels = {"app": name}
    template = {"metadata": pod["metadata"] | {"labels": labels}, "spec": pod["spec"]}
    del template["metadata"]["name"]
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return manifest(kind, name, spec=spec | fields)


def resource_quota(name, hard, used):
    return manifest("ResourceQuota", name) | {"status": {"hard": hard, "used": used}}


def budget(name, labels, allowed):
    spec = {"selector": {"matchLabels": labels}}
    return manifest("PodDisruptionBudget", name, spec=spec, status={"disruptionsAllowed": allowed})


def terminating(pod):
    return {**pod, "metadata": {**pod["metadata"], "deletionTimestamp": "2030-01-01T00:00:00Z"}}


def started(second):
    return {"startTime": f"2030-01-01T00:00:{second:02}Z"}


def storage_class(name="disk", provisioner="csi.example.com", mode="WaitForFirstConsumer", **fields):
    return manifest("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)


def claim(name, size="1Gi", bound_to=None, mode="ReadWriteOnce", annotations=None, **fields):
    spec = {"storageClassName": "disk", "accessModes": [mode], "resources": {"requests": {"storage": size}}}
    if bound_to:
        spec["volumeName"], annotations = bound_to, {"pv.kubernetes.io/bind-completed": "yes"}
    return manifest("PersistentVolumeClaim", name, annotations=annotations, spec=spec | fields)


def volume(name, size="1Gi", on=None, labels=None, **fields):
    spec = {
        "storageClassName": "disk",
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": size},
        "csi": {"driver": "csi.example.com", "volumeHandle": name},
    }
    if on:
        terms = [{"matchExpressions": [expression(HOSTNAME, "In", on)]}]
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": terms}}
    return manifest("PersistentVolume", name, labels, spec=spec | fields, status={"phase": "Available"})


def attach_limit(node, count):
    return manifest(
        "CSINode",
        node,
        spec={"drivers": [{"name": "csi.example.com", "nodeID": node, "allocatable": {"count": count}}]},
    )


def mounting(*claims):
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def drain(name="drain", key="maintenance", effect="NoSchedule", after=0, **spec):
    """An EvictionPolicy for one taint."""
    taints = [{"key": key, "effect": effect, "afterSeconds": after}]
    return manifest("EvictionPolicy", name, spec={"taints": taints, **spec})


def rebalancing(*goals, name="tidy", **spec):
    """A RebalancePolicy for which no pod is too young."""
    return manifest("RebalancePolicy", name, spec={"goals": list(goals), "minAgeSeconds": 0, **spec})


def tolerating(key, seconds=None, effect="NoExecute", **fields):
    limit = {} if seconds is None else {"tolerationSeconds": seconds}
    return {"key": key, "operator": "Exists", "effect": effect, **limit, **fields}


def owned(pod, owner="web", kind="ReplicaSet"):
    reference = {"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner, "controller": True}
    return {**pod, "metadata": {**pod["metadata"], "ownerReferences": [reference]}}


def pod_group(name, least, topology=None, **spec):
    annotations = topology and {"berth.dev/topology-key": topology}
    return manifest("PodGroup", name, annotations=annotations, spec={"minMember": least, **spec})


def members(gang, *cpus, **fields):
    labels = {"scheduling.x-k8s.io/pod-group": gang}
    return [pod(f"{gang}{index}", cpu=cpu, labels=labels, **fields) for index, cpu in enumerate(cpus)]


def sized_job(name, parallelism, annotations, **fields):
    """A Job whose pods take 4 cpu each."""
    spec = pod(name, cpu=4, spec={"restartPolicy": "Never"})["spec"]
    template = {"metadata": {"annotations": annotations}, "spec": spec}
    made = manifest("Job", name, spec={"parallelism": parallelism, "template": template, **fields})
    return made | {"apiVersion": "batch/v1"}


def volcano_group(name, least, **spec):
    return pod_group(name, least, **spec) | {"apiVersion": "scheduling.volcano.sh/v1beta1"}


def upstream_group(name, least=None, version="v1beta1", **spec):
    """A PodGroup of Kubernetes' own. With no quorum, its policy is `basic`."""
    policy = {"gang": {"minCount": least}} if least else {"basic": {}}
    made = manifest("PodGroup", name, spec={"schedulingPolicy": policy, **spec})
    return made | {"apiVersion": f"scheduling.k8s.io/{version}"}


def grouped(group, *cpus, **fields):
    spec = {"schedulingGroup": {"podGroupName": group}}
    return [pod(f"{group}{index}", cpu=cpu, spec=spec, **fields) for index, cpu in enumerate(cpus)]


def promised(writes):
    """The volume that a `PreBind` promises to each claim."""
    refs = ((patch.body.get("spec", {}).get("claimRef"), patch.target) for patch in writes.patches)
    return {ref["name"]: volume.name for ref, volume in refs if ref}


def team(name, guaranteed=None, limit=None, **spec):
    """A Namespace, and the Queue of the same name that chooses it."""
    amounts = {
        key: {k: str(v) for k, v in given.items()}
        for key, given in (("guaranteed", guaranteed), ("limit", limit))
        if given
    }
    spec = {"namespaceSelector": {"matchLabels": {"team": name}}, **amounts, **spec}
    queue = {"apiVersion": "berth.dev/v1alpha1", "kind": "Queue", "metadata": {"name": name}, "spec": spec}
    return {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": name, "labels": {"team": name}},
    }, queue
