"""What a rejected pod is told: upstream's count of reasons, and then the nearest remedy."""

from berth.engine.filtering import Verdict
from berth.engine.ledger import Ledger
from berth.engine.profile import Profile
from berth.engine.queue import Waiting
from berth.engine.remedies import Remedy, find_remedies
from berth.model.text import NOTE_BYTES, capped

_KEPT_SECONDS = 60.0
"""A remedy is kept this long while the reasons stay the same, so that the event is not rewritten."""
_BUSY_GAP = 0.02
"""While other pods are ready, at most one remedy is worked out in this time."""


def with_remedy(message: str, remedy: Remedy | None) -> str:
    """An event is cut at the end, so a long list of reasons gives way to the remedy."""
    if remedy is None:
        return message
    ending = f" Nearest: {capped(remedy.message, NOTE_BYTES // 2)}{'.' * (not remedy.message.endswith('?'))}"
    return capped(message, NOTE_BYTES - len(ending.encode())) + ending


class Diagnoses:
    def __init__(self, ledger: Ledger, unhurried: bool) -> None:
        self._ledger, self._unhurried = ledger, unhurried
        self._last = float("-inf")

    def message(self, waiting: Waiting, profile: Profile, verdict: Verdict, now: float) -> str:
        """For a pod that was just parked. Pods that are alike share one remedy."""
        cluster, lot = self._ledger.cluster, waiting.lot
        if lot is None or cluster.nominations.node_of(waiting.pod.uid):
            return verdict.message()
        stale = (
            lot.remedy is not None
            and lot.remedy.node is not None
            and cluster.nodes.get(lot.remedy.node) is None
        )
        if stale or now - lot.remedied_at >= _KEPT_SECONDS:
            if self._ledger.queue.has_ready and now - self._last < _BUSY_GAP and not self._unhurried:
                self._ledger.queue.revisit(waiting)
                return verdict.message()
            found = find_remedies(waiting.pod, profile, cluster, verdict, limit=1)
            lot.remedy, lot.remedied_at, self._last = found[0] if found else None, now, now
        return with_remedy(verdict.message(), lot.remedy)
