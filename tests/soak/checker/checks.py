"""Every check. Each value says what is wrong when it trips."""

from enum import Enum, unique
from typing import NamedTuple


@unique
class Check(Enum):
    # At each Binding.
    FOREIGN_BOUND = "it was bound, and is another scheduler's"
    OVERCOMMIT = "it overcommitted its node"
    NODE_SELECTOR = "its node selector fails"
    TAINT = "it does not tolerate its node's taint"
    PORT = "its host port was taken"
    ANTI_AFFINITY = "anti-affinity fails"
    POLICY_NODES = "it is outside its policy's nodes"
    CLAIM_UNBOUND = "it was bound before its claim"
    VOLUME_NODE = "its volume is on another node"
    VOLUME_TWICE = "it was taken from one claim for another"
    GANG_IN_PART = "it was bound while its gang's quorum could not be"
    GANG_ROOM = "it took the room that a partly bound gang needed"
    GANG_DOMAIN = "it is outside its gang's domain"
    OVER_LIMIT = "it took its Queue over the limit"
    DEVICE_UNRESERVED = "it was bound without its devices"

    # At each change of a ResourceClaim.
    DEVICE_TWICE = "it was given a device that another claim holds"
    DEVICE_UNFIT = "it was given what it did not ask for"
    DEVICE_TAKEN_BACK = "it was taken from a pod that runs"

    # At each removal.
    UNMARKED = "it was deleted with no DisruptionTarget"
    PREEMPTED_FOR_NOBODY = "it was preempted while no pod of higher priority or of another Queue waited"
    PREEMPTOR_RANK = "its preemptor did not outrank it"
    PREEMPTOR_FORBIDDEN = "its preemptor's policy forbids preemption"
    PREEMPTOR_MISFIT = "its preemptor could not have used the node even if it were empty"
    GUARANTEE_TAKEN = "it was reclaimed, though its Queue's guarantee had room for its whole job"
    GANG_LEFT_IN_PART = "it was reclaimed in part, and the rest runs with no quorum"
    FOREIGN_EVICTED = "it was evicted, and is another scheduler's"
    UNTAINTED = "it was evicted from a node with no taint that evicts, and was not listed as a move"
    STILL_TOLERATED = "it was evicted while it tolerated the taint"
    DRAINED_EARLY = "it was drained before afterSeconds"
    DRY_RUN = "it was drained in a dry run"
    EXEMPT = "it was drained, and is exempt"
    BUDGET_UNASKED = "it has a budget, and was drained without the Eviction API"
    BUDGET_BROKEN = "it was drained below its budget"
    NO_REPLACEMENT = "it was drained with no room for its replacement"
    TOO_MANY_DOWN = "it was drained, which left over a quarter of a workload with no budget down"
    ROOM_TO_THE_LESSER = "it was drained, and its replacement takes room that a more important pod needs"
    MOVED_LAST_READY = "it was moved, and was its workload's last ready pod"
    MOVED_IN_ROLLOUT = "it was moved in the middle of a rollout"
    MOVED_JOB = "it was moved, and belongs to a Job or a training operator"
    MOVED_CRITICAL = "it was moved, and is critical"
    MOVED_FROM_A_GROUP = "it was moved, and its whole group restarts with it"
    MOVED_PROTECTED = "it was moved, and an annotation protects it"

    # Once the faults have stopped.
    UNANSWERED = "it is neither bound nor told why"
    STRANDED = "it fits, and is still pending"
    GANG_STRANDED = "its quorum fits, and is still pending"
    DEVICE_STRANDED = "it fits with its devices, and is still pending"
    DEVICE_IDLE = "it is allocated, and no bound pod uses it"
    NOT_PREEMPTING = "it could preempt, and is still pending"
    GANG_NOT_PREEMPTING = "its quorum could preempt, and is still pending"
    NOT_RECLAIMING = "it is within its guarantee and could reclaim, and is still pending"
    NOT_RECLAIMING_GANG = "it is within its guarantee and could reclaim a whole gang, and is still pending"
    NOT_EVICTED = "it is due for a NoExecute taint, and still there"
    NOT_DRAINED = "it is due for a drain, and still there"
    POLICY_IGNORED = "its last edit is not reported as in force"
    ROOM_HELD = "this probe fits, so its room is held for nobody"
    VOLUME_HELD = "this probe fits, so a volume is held for nobody"
    DEVICE_HELD = "this probe fits, so a device is held for nobody"

    # Of the processes.
    NO_LEADER = "no replica leads"
    CRASH = "it crashed"
    ENGINE_ERROR = "it logged an error in deciding for a pod"
    MEMORY = "its memory grew"


class Problem(NamedTuple):
    check: Check
    subject: str
    detail: str = ""

    def __str__(self) -> str:
        return f"{self.check.name} {self.subject}: {self.check.value}. {self.detail}".strip()
