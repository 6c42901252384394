"""Which of Berth's removals do not count toward a Job's `backoffLimit`."""

from berth.engine.decisions import Ground, MoveOut, Preempt, Removal, RestartGang
from berth.model.gangs.template_gangs import Job
from berth.model.pods.pod import Pod
from berth.state.objects import Objects


def is_spared(removal: Removal, victim: Pod, objects: Objects) -> bool:
    """True if the victim's Job must not count this loss as a failure.

    A Job whose `podFailurePolicy` has a rule for disruptions decides for itself. A Job that Berth cannot
    read may have such a rule, so it is left to count the loss too.
    """
    if victim.owner is None or _kubernetes_would_cause(removal, victim):
        return False
    job = objects.get(Job, victim.owner.name, victim.namespace)
    return job is not None and job.uid == victim.owner.uid and not job.has_disruption_rule


def _kubernetes_would_cause(removal: Removal, victim: Pod) -> bool:
    if isinstance(removal, Preempt):
        return removal.grounds.get(victim.uid, Ground.PRIORITY) is Ground.PRIORITY
    return not isinstance(removal, RestartGang | MoveOut)
