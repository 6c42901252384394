"""A workload is all the pods of one controller. A Deployment's ReplicaSets are one workload together."""

from tests.soak.checker import fields as f


def controller_of(view, thing):
    """The owner of a pod or a ReplicaSet. None if it has none, or one of a kind that is not recorded."""
    references = thing["metadata"].get("ownerReferences", ())
    return next((view.all[each["kind"]].get(each["name"]) for each in references), None)


def top_of(view, pod):
    """The object that the pod's user wrote."""
    controller = controller_of(view, pod)
    return controller and (controller_of(view, controller) or controller)


def key_of(view, pod):
    top = top_of(view, pod)
    return f.uid(top) if top else f.owner(pod) or f.uid(pod)


def pods_of(view, pod):
    """The pod's workload, with the pod itself."""
    key = key_of(view, pod)
    return [
        other
        for other in view.every("Pod")
        if other is pod or (f.owner(other) and key_of(view, other) == key)
    ]


def wanted(view, pod):
    """How many pods its workload should have."""
    if top := top_of(view, pod):
        return top["spec"]["parallelism" if f.owner_kind(pod) == "Job" else "replicas"]
    return len(pods_of(view, pod))


def down(view, pod):
    return wanted(view, pod) - sum(map(f.is_healthy, pods_of(view, pod)))


def most_down(view, pod):
    """What a drain may take from a workload that has no budget."""
    return max(1, wanted(view, pod) // 4)


def is_outdated(view, pod):
    """Whether its workload has a newer template, so that a rollout will delete the pod."""
    top = top_of(view, pod)
    return bool(top) and f.revision(pod) < f.revision(top["spec"]["template"])
