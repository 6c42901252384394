"""The one search for who must go.

All the candidates are taken off. If the job then fits, they are put back one by one, the one with the best
claim to stay first. Those that no longer leave it room are the victims. A trial says whether it fits.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Transaction
from berth.engine.core.victims import Victim
from berth.model.gangs.gang import Gang
from berth.model.pods.pod import Pod


class Trial(Protocol):
    def fits_without(self, lineup: Sequence[Victim]) -> Steps[bool]:
        """Takes them all off."""

    def can_stay(self, victim: Victim) -> Steps[bool]:
        """Puts the victim back if the job still fits beside it."""


def who_must_go(lineup: Sequence[Victim], trial: Trial) -> Steps[list[Victim] | None]:
    """`lineup` has the first to go first, and a gang after its spare members. None if all are too few."""
    if not (yield from trial.fits_without(lineup)):
        return None
    victims, lost_gangs = list[Victim](), set[Gang | None]()
    for victim in reversed(lineup):
        # The spare members of a gang that goes whole go with it.
        if victim.gang in lost_gangs or (yield from trial.can_stay(victim)):
            continue
        victims.append(victim)
        if victim.is_whole_gang:
            lost_gangs.add(victim.gang)
    return victims


class ByArithmetic:
    """For a node on which only resources matter. It is many times faster than asking the filters."""

    def __init__(self, spare: dict[str, int]) -> None:
        """`spare` is what the node would have left with the member on it and no one gone."""
        self._spare = spare.copy()

    def fits_without(self, lineup: Sequence[Victim]) -> Steps[bool]:
        self._shift((pod for victim in lineup for pod in victim.in_the_way), +1)
        yield from ()
        return min(self._spare.values()) >= 0

    def can_stay(self, victim: Victim) -> Steps[bool]:
        self._shift(victim.in_the_way, -1)
        if not (fits := min(self._spare.values()) >= 0):
            self._shift(victim.in_the_way, +1)
        yield from ()
        return fits

    def _shift(self, pods: Iterable[Pod], sign: int) -> None:
        spare = self._spare
        for pod in pods:
            for resource in spare:
                spare[resource] += sign * pod.takes(resource)


class InTransaction:
    """Really takes the pods off, and asks after each change."""

    def __init__(
        self, transaction: Transaction, fits: Callable[[Victim | None], Steps[bool]], keeps_turn: bool = False
    ) -> None:
        """`fits` is given the victim that was just put back, if any."""
        self._transaction, self._fits, self._keeps_turn = transaction, fits, keeps_turn

    def fits_without(self, lineup: Sequence[Victim]) -> Steps[bool]:
        for victim in lineup:
            for pod in victim.in_the_way:
                self._transaction.remove(pod.uid)
        return (yield from self._fits(None))

    def can_stay(self, victim: Victim) -> Steps[bool]:
        yield self._keeps_turn
        checkpoint = self._transaction.checkpoint()
        for pod in victim.in_the_way:
            self._transaction.put_back(pod)
        if not (fits := (yield from self._fits(victim))):
            self._transaction.rollback(checkpoint)
        return fits
