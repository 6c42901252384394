"""Follows each pod that a drain or a move evicts, until the pod that takes its place is ready.

    expected ──its controller makes a pod──► nominated to the kept room ──► bound ──► ready: it is over

Until that pod exists, a reservation keeps its room. A step that takes too long is trouble, which holds up
other evictions until it is resolved.
"""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from enum import Enum
from functools import partial
from itertools import chain, islice

from msgspec.structs import replace

from berth.engine.core.ledger import Ledger
from berth.engine.core.timers import Timers
from berth.engine.pending.pods import PendingPods
from berth.model.gangs.template_gangs import Job
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import RecordedMove
from berth.model.record import Record
from berth.model.workloads.groupings import Controller
from berth.model.workloads.successor import lineage, replacement_of
from berth.state.index import Index
from berth.state.reservations import PROMISED, Purpose, Reservation, Terms
from berth.state.store import Store

_PROMPT_KINDS = ("ReplicaSet", "ReplicationController", "StatefulSet")
_PROMPT_SECONDS, _SLOW_SECONDS = 60.0, 660.0
"""For the replacement to be made, once the old pod has gone. A Job backs off for up to ten minutes."""
_READY_SECONDS = 900.0
_SPOKEN_FOR_SECONDS = 3600.0
"""How long the room of a replacement that is late is still kept from other evictions."""
_CLOCK_SKEW = 30.0


class Trouble(Enum):
    STILL_STOPPING = "{pod} was evicted, and has not stopped"
    REFUSED = "the replacement of {pod} cannot be created: {refusal}"
    NOT_MADE = "no replacement has been created for {pod}"
    NO_NODE = "the replacement of {pod} has no node"
    NOT_READY = "the replacement of {pod} has not become ready"


@dataclass(eq=False)
class Replacement:
    record: RecordedMove
    """The old pod, and the node that is kept for the new one. That is empty if no room was found."""
    workload: str
    drain: str
    """The EvictionPolicy's name. It is empty for a move."""
    is_prompt: bool
    """Whether its controller is of a kind that makes it at once."""
    uid: str = ""
    """The new pod's, once that exists."""
    node: str = ""
    """The new pod's, once it is bound."""
    is_ready: bool = False
    """It is over once it has been so for its controller's `minReadySeconds`."""
    trouble: Trouble | None = None
    why: str = ""
    """The trouble in words."""
    is_over: bool = False
    is_written_off: bool = False
    """Whether it is so late that it is remembered only while it holds up a drain."""

    @property
    def row_uid(self) -> str:
        return f"replacement of {self.record.uid}"

    @property
    def terms(self) -> Terms:
        """A moved pod could have stayed, so its room is promised even against more important pods."""
        return Terms() if self.drain else PROMISED

    @property
    def is_missing(self) -> bool:
        return self.trouble in (Trouble.REFUSED, Trouble.NOT_MADE)


class Replacements:
    def __init__(self, cluster: Store, ledger: Ledger, timers: Timers) -> None:
        self._cluster, self._ledger, self._timers = cluster, ledger, timers
        self.listeners: list[Callable[[Replacement], None]] = []
        """Told when one takes a step, is over, or gets into trouble or out of it."""
        self.holds_up_a_drain: Callable[[str], bool] = lambda workload: False
        self._by_old_uid: dict[str, Replacement] = {}
        self._by_new_uid: dict[str, Replacement] = {}
        self._by_workload: Index[str, Replacement] = Index()
        self._unbound: Index[str, Replacement] = Index()
        """By workload, like the next."""
        self._troubled: Index[str, Replacement] = Index()
        self._unmade: Index[str, Replacement] = Index()
        """Those with no new pod yet, both by the old pod's lineage and by its name."""
        self._owed: Index[str, Replacement] = Index()
        """By namespace, those whose controller is known to want the pod that it has not made yet."""
        self._missing: Index[str, Replacement] = Index()
        """The same, once that is trouble."""
        self._by_row_uid: dict[str, Replacement] = {}
        self._pending: dict[Replacement, None] = {}
        """Those whose new pod exists, and is not bound."""

    def of(self, old_uid: str) -> Replacement | None:
        return self._by_old_uid.get(old_uid)

    def of_workload(self, workload: str) -> Collection[Replacement]:
        return self._by_workload.under(workload)

    def count_unbound(self, workload: str) -> int:
        return len(self._unbound.under(workload))

    def troubled_in(self, workload: str) -> Collection[Replacement]:
        return self._troubled.under(workload)

    def holding(self, row: Reservation) -> Replacement | None:
        """The one that this room is kept for."""
        return self._by_row_uid.get(row.uid) or self._by_new_uid.get(row.uid)

    def pending(self) -> Collection[Replacement]:
        return self._pending

    def to_record(self, drain: str, most: int) -> list[RecordedMove]:
        """This drain's that have no node yet: those in trouble, and then the latest."""
        troubled = (each for workload in self._troubled for each in self._troubled.under(workload))
        candidates = chain(self.missing(), troubled, reversed(self._by_old_uid.values()))
        own = (
            each for each in candidates if each.drain == drain and each.record.controller and not each.node
        )
        return [each.record for each in dict.fromkeys(islice(own, most))]

    def owed_in(self, namespace: str) -> Replacement | None:
        return self._owed.first(namespace)

    def missing_in(self, namespace: str) -> Replacement | None:
        return self._missing.first(namespace)

    def missing(self) -> Iterator[Replacement]:
        return (each for namespace in self._missing for each in self._missing.under(namespace))

    def latest_rows(self, workload: str, most: int) -> list[Reservation]:
        """The room that is kept for this workload's latest evictions."""
        latest = islice(self._unbound.newest_first(workload), most)
        return [row for each in latest if (row := self._cluster.reservations.get(each.row_uid))]

    def expect(self, record: RecordedMove, coming: Pod, drain: str = "") -> Replacement:
        """Keeps room for `coming`. Call `start_clock` once the eviction has happened, or may have."""
        self.cancel(record.uid)
        controller = self._controller(record)
        workload = controller.workload if controller else record.controller or record.uid
        is_prompt = controller is not None or (
            coming.owner is not None and coming.owner.kind in _PROMPT_KINDS
        )
        replacement = self._by_old_uid[record.uid] = Replacement(record, workload, drain, is_prompt)
        self._by_workload.add(workload, replacement)
        self._unbound.add(workload, replacement)
        self._by_row_uid[replacement.row_uid] = replacement
        if controller is not None:
            self._owed.add(record.namespace, replacement)
        for key in _keys(record):
            self._unmade.add(key, replacement)
        if record.target:
            coming = replace(coming, uid=replacement.row_uid)
            # Nothing replaces a pod with no controller, so its room is kept only from other evictions.
            if record.controller:
                self._ledger.hold(coming, record.target, Purpose.REPLACEMENT, replacement.terms)
            else:
                self._ledger.hold(coming, record.target, Purpose.SPOKEN_FOR)
        return replacement

    def resume(self, record: RecordedMove, drain: str = "") -> Replacement | None:
        """Takes over one that an earlier leader recorded. None if its pod was never evicted."""
        cluster, old = self._cluster, self._cluster.get(record.uid)
        if isinstance(old, Pod) and not old.terminating:
            return None
        coming = replacement_of(old, cluster.objects.get) if isinstance(old, Pod) else record.stand_in()
        replacement = self.expect(record, coming, drain)
        self.start_clock(record.uid)
        unclaimed = (pod for pod in cluster.pods.on(record.target) if pod.uid not in self._by_new_uid)
        if new := next(filter(record.is_followed_by, unclaimed), None):
            self._identify(replacement, new)
        elif controller := self._controller(record):
            self._controller_changed(controller, is_gone=False)
        is_overdue = old is None and self._timers.now > record.since + _READY_SECONDS
        if is_overdue and drain and not (replacement.uid or replacement.is_over):
            self._not_made_yet(replacement)
        return replacement

    def steer(self, queue: PendingPods) -> None:
        """After a start, finds the replacements among the waiting pods. An older pod was waiting anyway."""
        for waiting in sorted(queue if self._unmade else (), key=lambda each: -(each.pod.created or 0)):
            if not waiting.pod.gated and (row := self.room_for(waiting.pod)):
                waiting.tried = True
                self._ledger.hold(waiting.pod, row.node, row.purpose, row.terms)

    def drop_written_off(self, workload: str) -> None:
        if not self.holds_up_a_drain(workload):
            for each in [each for each in self._troubled.under(workload) if each.is_written_off]:
                self._end(each)

    def cancel(self, old_uid: str) -> None:
        """The pod stays after all."""
        if replacement := self.of(old_uid):
            self._end(replacement)

    def start_clock(self, old_uid: str) -> None:
        if (replacement := self.of(old_uid)) and not replacement.uid:
            is_slow = not replacement.is_prompt and replacement.record.controller
            self._after(_SLOW_SECONDS if is_slow else _PROMPT_SECONDS, self._not_made_yet, replacement)

    def room_for(self, pod: Pod, may_be_old: bool = False) -> Reservation | None:
        """Takes a pod that has just appeared to be a replacement, if one like it is expected."""
        if not self._unmade or pod.uid in self._by_new_uid or not (replacement := self._expecting(pod)):
            return None
        if may_be_old and pod.created is not None and pod.created < replacement.record.since - _CLOCK_SKEW:
            return None
        kept = "" if replacement.trouble is Trouble.NOT_MADE else replacement.record.target
        self._identify(replacement, pod)
        return Reservation(pod.on(kept), Purpose.NOMINATION, replacement.terms) if kept else None

    def _identify(self, replacement: Replacement, pod: Pod) -> None:
        """This is the new pod."""
        self._pending[replacement], replacement.is_written_off = None, False
        self._stop_expecting(replacement)
        replacement.uid, self._by_new_uid[pod.uid] = pod.uid, replacement
        self._set_trouble(replacement, None)
        self._after(_PROMPT_SECONDS, self._not_bound_yet, replacement)
        if pod.node_name:
            self._follow(replacement, pod)
        else:
            self._tell(replacement)

    def changed(self, old: Record | None, new: Record | None) -> None:
        """For what the watch shows of bound pods and of other objects."""
        if not self._by_old_uid:
            return
        if isinstance(new, Pod):
            if replacement := self._by_new_uid.get(new.uid):
                self._follow(replacement, new)
            elif old is None and not new.terminating:
                self.room_for(new, may_be_old=True)
        elif isinstance(controller := new or old, Controller):
            self._controller_changed(controller, is_gone=new is None)
        elif isinstance(job := new or old, Job) and (new is None or job.is_over):
            for each in list(self.of_workload(job.uid)):
                self._end(each)

    def gone(self, uid: str) -> None:
        if replacement := self._by_new_uid.get(uid):
            self._end(replacement)
        if (replacement := self.of(uid)) and replacement.trouble is Trouble.STILL_STOPPING:
            self._set_trouble(replacement, None)
        self.start_clock(uid)

    def _expecting(self, pod: Pod) -> Replacement | None:
        """A namesake if there is one, since an operator's pods differ. Otherwise the earliest of its size."""
        if namesake := self._unmade.first(f"{pod.namespace}/{pod.name}"):
            return namesake if namesake.record.uid != pod.uid else None
        siblings = self._unmade.under(lineage(pod))
        size = RecordedMove.of(pod, "", 0).requests if siblings else None
        return next((each for each in siblings if each.record.requests == size), next(iter(siblings), None))

    def _follow(self, replacement: Replacement, pod: Pod) -> None:
        is_newly_bound, replacement.node = not replacement.node, pod.node_name
        self._unbound.discard(replacement.workload, replacement)
        self._pending.pop(replacement, None)
        was_ready, replacement.is_ready = replacement.is_ready, pod.ready
        controller = self._controller(replacement.record)
        proof = controller.min_ready_seconds if controller else 0
        if pod.terminating or (pod.ready and not proof):
            self._end(replacement)
        elif is_newly_bound or pod.ready != was_ready:
            if pod.ready:
                self._after(proof, self._end, replacement)
            else:
                self._after(
                    _READY_SECONDS, partial(self._set_trouble, trouble=Trouble.NOT_READY), replacement
                )
            self._set_trouble(replacement, None)
            self._tell(replacement)

    def _controller_changed(self, controller: Controller, is_gone: bool) -> None:
        is_content = is_gone or not self._cluster.workloads.lacks_pods(controller)
        if not (is_content or controller.refusal):
            return
        for each in list(self.of_workload(controller.workload)):
            if each.record.controller != controller.uid or each.uid:
                continue
            if is_content:
                self._end(each)
            elif each.trouble is None:
                self._set_trouble(each, Trouble.REFUSED)

    def _not_made_yet(self, replacement: Replacement) -> None:
        old = self._cluster.get(replacement.record.uid)
        if isinstance(old, Pod) and old in self._cluster.leaving:
            # The clock starts again when it has gone.
            self._after(_READY_SECONDS, self._still_stopping, replacement)
        elif old is not None or not replacement.record.controller or self._is_unwanted(replacement):
            self._end(replacement)
        else:
            self._let_other_pods_in(replacement)
            self._after(_SPOKEN_FOR_SECONDS, self._never_made, replacement)
            self._set_trouble(replacement, Trouble.NOT_MADE)

    def _still_stopping(self, replacement: Replacement) -> None:
        # On a node that has died, a pod never stops. A moved pod will, so it keeps its room.
        if replacement.drain:
            self._let_other_pods_in(replacement)
        self._set_trouble(replacement, replacement.trouble or Trouble.STILL_STOPPING)

    def _let_other_pods_in(self, replacement: Replacement) -> None:
        if row := self._cluster.reservations.get(replacement.row_uid):
            self._ledger.hold(row.pod, row.node, Purpose.SPOKEN_FOR)

    def _never_made(self, replacement: Replacement) -> None:
        """A controller that Berth does not read may have been scaled down, so it is given up on."""
        self._ledger.release(replacement.row_uid)
        replacement.record = replace(replacement.record, target="")
        replacement.is_written_off = self._controller(replacement.record) is None
        if self._is_unwanted(replacement):
            self._end(replacement)
        self.drop_written_off(replacement.workload)

    def _not_bound_yet(self, replacement: Replacement) -> None:
        if self._cluster.reservations.get(replacement.uid) is not None:
            # It waits for its volumes, or for pods that are leaving its node.
            self._after(_READY_SECONDS, partial(self._set_trouble, trouble=Trouble.NO_NODE), replacement)
        else:
            self._set_trouble(replacement, Trouble.NO_NODE)

    def _is_unwanted(self, replacement: Replacement) -> bool:
        controller = self._controller(replacement.record)
        return controller is not None and not self._cluster.workloads.lacks_pods(controller)

    def _controller(self, record: RecordedMove) -> Controller | None:
        return found if isinstance(found := self._cluster.get(record.controller), Controller) else None

    def _after(self, seconds: float, action: Callable[[Replacement], None], replacement: Replacement) -> None:
        self._timers.at(replacement, self._timers.now + seconds, partial(action, replacement))

    def _set_trouble(self, replacement: Replacement, trouble: Trouble | None) -> None:
        if trouble is replacement.trouble:
            return
        record, controller = replacement.record, self._controller(replacement.record)
        refusal = controller.refusal.rstrip(".") if controller else ""
        worded = Trouble.REFUSED if refusal and trouble is Trouble.NOT_MADE else trouble
        replacement.trouble = trouble
        replacement.why = worded.value.format(pod=f"pod {record.name}", refusal=refusal) if worded else ""
        if trouble is None:
            self._troubled.discard(replacement.workload, replacement)
        else:
            self._troubled.add(replacement.workload, replacement)
        if replacement.is_missing and controller:
            self._missing.add(record.namespace, replacement)
        else:
            self._missing.discard(record.namespace, replacement)
        self._tell(replacement)

    def _stop_expecting(self, replacement: Replacement) -> None:
        for key in _keys(replacement.record):
            self._unmade.discard(key, replacement)
        self._owed.discard(replacement.record.namespace, replacement)
        self._by_row_uid.pop(replacement.row_uid, None)
        self._ledger.release(replacement.row_uid)

    def _end(self, replacement: Replacement) -> None:
        if replacement.is_over:
            return
        self._pending.pop(replacement, None)
        replacement.is_over = True
        self._timers.cancel(replacement)
        self._stop_expecting(replacement)
        del self._by_old_uid[replacement.record.uid]
        self._by_new_uid.pop(replacement.uid, None)
        for index in (self._by_workload, self._unbound, self._troubled):
            index.discard(replacement.workload, replacement)
        self._missing.discard(replacement.record.namespace, replacement)
        self._tell(replacement)

    def _tell(self, replacement: Replacement) -> None:
        for listener in self.listeners:
            listener(replacement)


def _keys(record: RecordedMove) -> set[str]:
    return {record.lineage, f"{record.namespace}/{record.name}"}
