"""What keeps a pod from running other than its nodes: no scheduler, or a controller that cannot create it."""

from collections.abc import Iterable
from time import time

from berth.cli.sources import Origin
from berth.cli.subjects import parse_target
from berth.model import wire
from berth.model.pods.pod import Pod
from berth.whatif.attendance import neglect, not_served
from berth.whatif.world import Stage


def about_scheduler(origin: Origin, pod: Pod, stage: Stage, system_namespace: str, fits: bool) -> list[str]:
    if pod.node_name:
        return []
    served = stage.settings.scheduler_names.union(*(p.scheduler_names or () for p in stage.policies.values()))
    warning = not_served(pod, served, origin.world)
    if warning is None and not origin.files:
        from berth.kube.election.leadership import read_leadership

        leadership = origin.ask(lambda client: read_leadership(client, system_namespace, time()))
        warning = neglect(pod, leadership, origin.world, fits, time())
    return [warning] if warning else []


def about_controllers(
    origin: Origin, target: str, namespace: str, stuck: Pod | None, pods: Iterable[wire.Pod] = ()
) -> list[str]:
    """Those of the workload that was named, and those of the gang of a pod that cannot be placed."""
    kind, name = parse_target(target)
    gang = stuck.gang.name if stuck and stuck.gang else None
    if origin.files or (kind == "Pod" and gang is None):
        return []
    from berth.kube.reads.creation import Refusals, Workload

    if kind == "Pod" and stuck and stuck.owner:
        kind, name = stuck.owner.kind, stuck.owner.name
    refusals = Refusals(namespace, Workload(kind, name), gang)
    origin.ask(lambda client: refusals.read(client, pods or origin.world.all("Pod")))
    for line in refusals.unseen:
        origin.world.note(line)
    return refusals.found
