"""Moves that are under way, from their record in the policy's status until the replacement is ready."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from berth.engine.decisions import MovesChanged
from berth.engine.disruption.replacements import Replacement, Trouble
from berth.engine.hooks.promises import ties
from berth.engine.mechanisms import Core
from berth.engine.rebalancing.plans import Move, MovePlan
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import RecordedMove

_FAILURES = (Trouble.NOT_MADE, Trouble.NO_NODE, Trouble.NOT_READY)


@dataclass(eq=False)
class MoveInProgress:
    record: RecordedMove
    policy: str
    plan: MovePlan | None = None
    """None if an earlier leader began it. So is `move`."""
    move: Move | None = None
    replacement: Replacement | None = None
    """None until the eviction is asked for."""
    awaits_answer: bool = False
    """The pod may go at any moment, so the move stays in the status even if no replacement is due."""

    @property
    def is_evicting(self) -> bool:
        return self.replacement is not None


class MovesInProgress:
    def __init__(self, core: Core, on_end: Callable[[MoveInProgress, bool], None]) -> None:
        """`on_end` is told of each move that is over, and whether its replacement went astray."""
        self._core, self._cluster, self._on_end = core, core.cluster, on_end
        self._by_uid: dict[str, MoveInProgress] = {}
        self._just_forgotten: list[RecordedMove] = []
        core.replacements.listeners.append(self._replacement_changed)

    def __iter__(self) -> Iterator[MoveInProgress]:
        return iter(list(self._by_uid.values()))

    def of(self, pod: Pod) -> MoveInProgress | None:
        return self._by_uid.get(pod.uid)

    def add(self, begun: MoveInProgress) -> None:
        self._by_uid[begun.record.uid] = begun
        self._core.outbox.append(MovesChanged())

    def forget(self, begun: MoveInProgress) -> None:
        del self._by_uid[begun.record.uid]
        second = int(self._core.timers.now)
        self._just_forgotten = [
            each for each in (*self._just_forgotten, begun.record) if each.since == second
        ]
        self._core.outbox.append(MovesChanged())

    def earliest_start(self, pod: Pod) -> float:
        """When a new move of the pod may be recorded.

        A record's time is in whole seconds. One that equalled a forgotten record would seem to be in the
        policy's status already, while the write that removes it was still on its way.
        """
        return max((each.since + 1 for each in self._just_forgotten if each.uid == pod.uid), default=0)

    def holds_up(self, move: Move) -> bool:
        """Whether another pod is on its way that has the same workload, or shares a required rule."""
        pod, cluster = move.pod, self._cluster
        if self._core.replacements.of_workload(cluster.workloads.key_of(pod)):
            return True
        for other in (each.move.pod for each in self if each.move and each.move is not move):
            same_controller = pod.owner is not None and pod.owner == other.owner
            if same_controller or any(ties(pod, other, cluster)) or any(ties(other, pod, cluster)):
                return True
        return False

    def resume(self, recorded: Mapping[str, list[RecordedMove]]) -> None:
        """Takes over from an earlier leader. What that had not evicted yet is planned afresh."""
        for policy, records in recorded.items():
            for record in records:
                replacement = self._core.replacements.resume(record)
                if replacement is not None and not replacement.is_over:
                    self._by_uid[record.uid] = MoveInProgress(record, policy, replacement=replacement)
        if any(recorded.values()):
            self._core.outbox.append(MovesChanged())

    def eviction_answered(self, pod: Pod) -> None:
        if (begun := self.of(pod)) and begun.replacement:
            begun.awaits_answer = False
            self._replacement_changed(begun.replacement)

    def _replacement_changed(self, replacement: Replacement) -> None:
        begun = self._by_uid.get(replacement.record.uid)
        if begun is None or not begun.is_evicting or begun.awaits_answer:
            return
        has_failed = replacement.trouble in _FAILURES and not replacement.is_over
        if replacement.is_over or has_failed:
            self.forget(begun)
            # An earlier leader may have seen its move through, and had no time to say so.
            is_to_blame = has_failed and bool(replacement.uid or begun.plan)
            self._on_end(begun, is_to_blame or replacement.node not in ("", begun.record.target))
