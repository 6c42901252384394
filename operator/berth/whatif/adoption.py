"""Which scheduler a pod that does not exist yet would get from Berth's webhook."""

from msgspec.structs import replace

from berth.model import wire
from berth.model.pods.adoption import LABEL, adopter
from berth.model.pods.pod import Pod
from berth.model.workloads.successor import controller_of
from berth.whatif.world import Stage

_DEFAULT_SCHEDULER = wire.PodSpec().scheduler_name


def as_admitted(pod: Pod, stage: Stage) -> Pod:
    """The pod with the scheduler name that its namespace's label gives to new pods.

    The pod may be a copy of one that runs, and the label may have come or gone since that one was created.
    """
    if stage.world.get("Namespace", pod.namespace) is None or _written_name(pod, stage) != _DEFAULT_SCHEDULER:
        return pod
    name = _labelled_name(pod, stage) or _DEFAULT_SCHEDULER
    if name == pod.spec.scheduler_name:
        return pod
    stage.world.note(
        f"admission webhooks; going by the label {LABEL}, new pods in {pod.namespace} are taken to get {name}"
    )
    return replace(pod, spec=replace(pod.spec, scheduler_name=name))


def _written_name(pod: Pod, stage: Stage) -> str:
    """The scheduler name before admission. A pod of Berth's may have got its name from the webhook."""
    controller = controller_of(pod, stage.cluster.objects.get)
    template = controller.template() if controller and stage.serves(pod.spec.scheduler_name) else None
    return (template or pod).spec.scheduler_name


def _labelled_name(pod: Pod, stage: Stage) -> str | None:
    """The name in the namespace's label, unless the webhook would leave this pod alone."""
    is_daemon = pod.owner is not None and pod.owner.kind == "DaemonSet"
    if is_daemon or pod.namespace == "kube-system":
        return None
    name = adopter(pod.labels, stage.cluster.objects.namespace_labels(pod.namespace))
    return name if name and stage.serves(name) else None
