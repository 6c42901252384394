"""What a way to make room must answer."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from berth.engine.core.search import Steps
from berth.engine.core.transaction import Placement, Transaction
from berth.engine.core.victims import Rank, Victim
from berth.engine.placement.room import Member
from berth.plugins import Ints


class Level(NamedTuple):
    """Some of the pods that a way could remove."""

    rank: Rank
    """No victim among them has a lower one."""
    most: Callable[[str], Ints]
    """For a resource, at least all that they hold on each node. For `pods`, it is 0 where there are none."""


@dataclass(slots=True)
class Site:
    """Where a member needs room: on a node, or within its Queue's limit."""

    member: Member
    node: str
    """Empty for the limit."""
    lacking: frozenset[str]
    """The resources that the member is short of there, and the names of the amounts made of those."""


class WayToMakeRoom:
    takes_whole_jobs = True
    """Whether the rest of a gang goes with a member of its quorum."""
    may_fail = False
    """Whether `vacate` can turn down victims that `candidate` offered."""

    @property
    def has_one_priority(self) -> bool:
        """Whether it is known that priority does not tell its victims apart."""
        return False

    def levels(self) -> Iterator[Level]:
        """The cheapest first. These prune the search, and decide which changes wake a job."""
        raise NotImplementedError

    def candidate(self, victim: Victim, site: Site) -> bool:
        """Whether these pods may go in this way. If so, it fills in their fate and their rank."""
        raise NotImplementedError

    def note(self, placement: Placement) -> None:
        """Is told what another member of the job has taken."""

    def forget(self) -> None:
        """Is told that the placements it has noted were taken back."""

    def order(self, candidates: Sequence[Victim]) -> None:
        """Sets the `order` of one site's candidates, which come with the least important first."""

    def affordable(self, lineup: list[Victim], site: Site) -> list[Victim]:
        """Leaves out those that may not go together with the ones before them."""
        return lineup

    def cost(self, victims: Sequence[Victim]) -> float:
        """Tells apart sets of victims that have the same rank. Lower is better."""
        return 0.0

    def vacate(self, victims: Sequence[Victim], site: Site, transaction: Transaction) -> Steps[bool]:
        """Takes the victims off their nodes in the transaction."""
        for victim in victims:
            for pod in victim.pods:
                transaction.remove(pod.uid)
        yield from ()
        return True
