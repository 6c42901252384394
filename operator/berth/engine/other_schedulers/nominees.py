"""Two schedulers that preempt at the same moment may choose the same victim.

Each then finds the other's nominee in its way, and just one of them must preempt again. kube-scheduler does
not while a victim is stopping on its nominee's node, so Berth does it then. Once they have all gone,
kube-scheduler does it whatever Berth does, so Berth waits.
"""

from berth.engine.other_schedulers.pending import OtherSchedulers
from berth.engine.other_schedulers.placeholders import Placeholders
from berth.model.pods.placeholder import DEFAULT_SCHEDULER
from berth.model.pods.pod import Pod
from berth.state.reservations import Purpose
from berth.state.store import Store


def yielding_nominees(
    pod: Pod, cluster: Store, others: OtherSchedulers, placeholders: Placeholders
) -> list[Pod]:
    """kube-scheduler's nominees on this pod's nominated node, which the pod's placeholder keeps out."""
    table, own = cluster.reservations, placeholders.by_holder.get(pod.uid)
    ahead = table.ahead_of(pod, table.node_of(pod.uid, Purpose.NOMINATION))
    rivals = [each for each in ahead if each.uid in others.pending]
    heeding = (each for each in rivals if each.spec.scheduler_name == DEFAULT_SCHEDULER)
    return [each for each in heeding if own and own.pod and each.priority <= own.pod.priority]
