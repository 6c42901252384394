"""Whether, and with which devices, one node could serve some claims together."""

from collections.abc import Hashable, Sequence
from enum import IntEnum
from typing import NamedTuple

from berth.model.devices.device_claims import MOST_DEVICES, Alternative, Needs
from berth.model.devices.devices import Device, qualified
from berth.plugins import Cluster, Node
from berth.plugins.devices.matching import Match, Matcher
from berth.plugins.devices.solver import Failure, Option, Problem, Way, solve
from berth.plugins.preparation import Allowance

_OPTION, _VALUE, _MOST_POSING = 700, 350, 2_000_000
"""The work of posing one device for one alternative, of each constraint on it, and the most for a node."""


class Trouble(IntEnum):
    """From the nearest to fitting to the farthest."""

    NOT_TOGETHER, GAVE_UP, NOT_FREE, NOT_THERE, ERROR = range(5)


class Shortfall(NamedTuple):
    trouble: Trouble
    claim: int = 0
    wanted: Alternative | None = None
    has: int = 0
    needs: int = 0
    detail: str = ""


class Pick(NamedTuple):
    claim: int
    preference: int
    """The alternative's place in `firstAvailable`."""
    wanted: Alternative
    matches: list[Match]


class Allocator:
    """Valid until the cluster next changes."""

    def __init__(
        self, cluster: Cluster, besides: Sequence[Match] = (), allowance: Allowance | None = None
    ) -> None:
        self.matcher = Matcher(cluster, besides, allowance)

    def allocate(self, claims: Sequence[Needs], node: Node) -> list[Pick] | Shortfall:
        """Counts first, which settles most cases, and searches only if the choices bear on each other."""
        requests: list[list[Pick]] = []
        shortfalls = []
        for claim, needs in enumerate(claims):
            for alternatives in needs.requests:
                counted = [self._count(claim, place, each, node) for place, each in enumerate(alternatives)]
                requests.append([each for each in counted if isinstance(each, Pick)])
                failed = sorted((each for each in counted if isinstance(each, Shortfall)), key=_nearness)
                shortfalls += [each for each in failed if each.trouble is Trouble.ERROR] or failed[
                    : not requests[-1]
                ]
        if shortfalls:
            return max(shortfalls, key=_nearness)
        if len(requests) == 1 and not any(needs.constraints for needs in claims):
            first = requests[0][0]
            chosen = first.matches[: _wanted(first)]
            if not any(match.device.counters or match.device.shareable for match in chosen):
                return [first._replace(matches=chosen)]
        return self._search(claims, requests)

    def _count(self, claim: int, preference: int, wanted: Alternative, node: Node) -> Pick | Shortfall:
        matches = self.matcher.on(node, wanted)
        free = [match for match in matches if self.matcher.is_free(match, wanted)]
        if error := next((match.error for match in free if match.error), ""):
            return Shortfall(Trouble.ERROR, detail=error)
        matches = [match for match in matches if not match.error]
        usable, needs = [match for match in matches if not match.obstacle], wanted.count or len(matches) or 1
        detail = next((match.obstacle for match in matches if match.obstacle), "")
        if needs > MOST_DEVICES:
            return Shortfall(
                Trouble.NOT_THERE, claim, wanted, MOST_DEVICES, needs, f"a claim holds at most {MOST_DEVICES}"
            )
        if wanted.count is None and not self.matcher.knows_all_on(node):
            return Shortfall(
                Trouble.NOT_THERE, claim, wanted, 0, needs, "a driver is still publishing a pool there"
            )
        for trouble, found in ((Trouble.NOT_THERE, usable), (Trouble.NOT_FREE, free)):
            if len(found) < needs and not (wanted.count and any(match.device.shareable for match in found)):
                return Shortfall(trouble, claim, wanted, len(found), needs, detail)
        return Pick(claim, preference, wanted, free)

    def _search(self, claims: Sequence[Needs], requests: list[list[Pick]]) -> list[Pick] | Shortfall:
        posing, allowance = _Posing(claims, self.matcher), self.matcher.allowance
        weight = _OPTION + _VALUE * sum(len(needs.constraints) for needs in claims)
        whole, requests = requests, _shortlisted(requests, _MOST_POSING // weight)
        allowance.charge(weight * sum(len(pick.matches) for picks in requests for pick in picks))
        posed = tuple((picks[0].claim, tuple(map(posing.way, picks))) for picks in requests)
        solution = solve(Problem(posed, tuple(posing.amounts), frozenset(posing.distinct)), allowance)
        if isinstance(solution, Failure):
            is_certain = solution is Failure.IMPOSSIBLE and requests is whole
            return Shortfall(Trouble.NOT_TOGETHER if is_certain else Trouble.GAVE_UP)
        chosen = []
        for picks, (way, numbers) in zip(requests, solution, strict=True):
            by_number = {posing.number(match.device): match for match in picks[way].matches}
            chosen.append(picks[way]._replace(matches=[by_number[number] for number in numbers]))
        return chosen


class _Posing:
    """Turns devices, stocks, constraints and their values into numbers, in order of appearance."""

    def __init__(self, claims: Sequence[Needs], matcher: Matcher) -> None:
        self._claims, self._matcher = claims, matcher
        self._numbers: dict[Hashable, int] = {}
        self._stocks: dict[Hashable, int] = {}
        self._counters: dict[Hashable, dict[tuple[str, str], int]] = {}
        self.amounts: list[int] = []
        self.distinct: set[int] = set()

    def number(self, device: Device) -> int:
        return self._number(device.pool, device.name)

    def way(self, pick: Pick) -> Way:
        return Way(_wanted(pick), tuple(filter(None, (self._option(pick, match) for match in pick.matches))))

    def _option(self, pick: Pick, match: Match) -> Option | None:
        device, needs, values = match.device, self._claims[pick.claim], []
        for place, constraint in enumerate(needs.constraints):
            if pick.wanted.is_among(constraint.requests):
                if (value := device.attributes.get(qualified(constraint.attribute, device.pool[0]))) is None:
                    return None
                values.append((self._number(pick.claim, place), self._number(type(value).__name__, value)))
                self.distinct.update(values[-1][:1] * constraint.distinct)
        number, draws, counters = self.number(device), [], []
        if not device.shareable:
            draws.append((self._stock((number, pick.claim), 1), 1))
        if not pick.wanted.admin:
            left = self._matcher.capacity_left(device) if device.shareable else None
            draws += (
                [(self._stock((number, name), left[name]), n) for name, n in match.takes]
                if left is not None
                else [(self._stock(number, 1), 1)]
            )
            if device.counters and not self._matcher.is_held(device):
                if device.pool not in self._counters:
                    self._counters[device.pool] = self._matcher.counters_left(device)
                pool = self._counters[device.pool]
                counters = [(self._stock((device.pool, name), pool[name]), n) for name, n in device.counters]
        repeats = device.shareable and pick.wanted.count is not None
        return Option(number, tuple(draws), tuple(counters), tuple(values), repeats)

    def _number(self, *key: Hashable) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _stock(self, key: Hashable, amount: int) -> int:
        if key not in self._stocks:
            self._stocks[key] = len(self.amounts)
            self.amounts.append(amount)
        return self._stocks[key]


def _shortlisted(requests: list[list[Pick]], most: int) -> list[list[Pick]]:
    """The same list if it has at most so many matches. Otherwise each alternative keeps its first ones."""
    picks = [pick for request in requests for pick in request]
    if sum(len(pick.matches) for pick in picks) <= most:
        return requests
    share = most // len(picks)
    return [
        [pick._replace(matches=pick.matches[: max(share, _wanted(pick))]) for pick in request]
        for request in requests
    ]


def _wanted(pick: Pick) -> int:
    return pick.wanted.count or len(pick.matches)


def _nearness(shortfall: Shortfall) -> tuple[int, int]:
    return shortfall.trouble, shortfall.needs - shortfall.has
