"""Whether any scheduler will attend to a pod, which comes before where it would go.

Berth leaves two traces: its Lease, and the condition on a pod that it has tried. Neither is proof, since
it can run without a Lease and under any name, so each sentence here gives its evidence.
"""

from collections.abc import Collection
from typing import NamedTuple

from berth.engine.reasons import NOT_SERVED
from berth.model.pods.pod import Pod
from berth.model.values.checking import nearest
from berth.model.values.text import duration
from berth.whatif.world import World

_DEFAULT_SCHEDULER = "default-scheduler"
PATIENCE = 60
"""Seconds after which even a busy scheduler should have tried a pod."""


class Leadership(NamedTuple):
    lease: str
    """As namespace/name."""
    held: bool = False
    exists: bool = True
    readable: bool = True
    silent_for: float | None = None
    """Seconds, if its holder has stopped renewing it."""
    holder: str = ""
    version: str | None = None

    @property
    def evidence(self) -> str:
        """That nobody leads."""
        if self.silent_for is None:
            return f"no Berth holds the Lease {self.lease}"
        return f"the Lease {self.lease} was last renewed {duration(self.silent_for)} ago"


def not_served(pod: Pod, served: Collection[str], world: World) -> str | None:
    name = pod.spec.scheduler_name
    if name in served:
        return None
    subject = f"{pod.namespace}/{pod.name}"
    if name == _DEFAULT_SCHEDULER:
        return f"Berth will not schedule {subject}, whose schedulerName is {name}. This is what it would do."
    doubt = f"If Berth runs with --scheduler-name {name}, pass the same."
    if "SchedulingPolicy" in world.unread:
        return (
            f"Berth will not schedule {subject}, unless a SchedulingPolicy that could not be listed serves "
            f"its schedulerName, {name}. {doubt}"
        )
    if not is_unattended(pod, schedulers_seen(world)):
        return f"Berth will not schedule {subject}, whose schedulerName is {name}. {doubt}"
    return f"Nothing will schedule {subject}: {why_unattended(name, served)} {doubt}"


def schedulers_seen(world: World) -> set[str]:
    return {_DEFAULT_SCHEDULER, *(pod.spec.scheduler_name for pod in world.all("Pod") if pod.spec.node_name)}


def is_unattended(pod: Pod, seen: Collection[str]) -> bool:
    """For a pod with a name that Berth does not serve."""
    abandoned = pod.scheduled is not None and pod.scheduled.reason == NOT_SERVED
    return abandoned or not (_tried(pod) or pod.spec.scheduler_name in seen)


def why_unattended(name: str, served: Collection[str]) -> str:
    meant = nearest(name, [*served, _DEFAULT_SCHEDULER])
    return (
        f"Berth does not serve the schedulerName {name}, and there is no sign of another scheduler that "
        f"does{f'; did you mean {meant}?' if meant else '.'}"
    )


def neglect(pod: Pod, leadership: Leadership, world: World, fits: bool, now: float) -> str | None:
    """For a waiting pod with one of Berth's names. What cannot be told is noted in the world."""
    subject, lease = f"{pod.namespace}/{pod.name}", leadership.lease
    if not leadership.readable:
        world.note(f"whether Berth runs, since the Lease {lease} could not be read")
    elif not leadership.exists and _tried(pod) and not fits:
        # This is just how a healthy Berth that takes no Lease would leave things.
        world.note(f"whether Berth still runs, since there is no Lease {lease}")
    elif not leadership.held:
        return (
            f"Nothing will schedule {subject}: {leadership.evidence}. "
            "Ignore this if Berth runs with --no-leader-elect or another --system-namespace."
        )
    if pod.scheduled is None and not pod.gated and pod.created and now - pod.created > PATIENCE:
        return (
            f"No scheduler has tried {subject} in the {duration(now - pod.created)} since it was created. "
            "Check Berth's log, and its --scheduler-name and --namespace."
        )
    return None


def _tried(pod: Pod) -> bool:
    # The API server itself writes this condition on a pod with gates.
    return pod.scheduled is not None and pod.scheduled.reason != "SchedulingGated"
