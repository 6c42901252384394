"""Chooses devices for all of a pod's requests at once: first fit, with backtracking.

A problem is made of numbers and names no device. So nodes that stand alike pose the same one, which is solved
once. Everything that can run out is a stock: a device, a share of its capacity, or a counter of its pool.
"""

from collections import Counter
from collections.abc import Hashable
from enum import Enum
from typing import NamedTuple

from berth.model.devices.device_claims import MOST_DEVICES
from berth.plugins.preparation import Allowance
from berth.state.lru import Lru

Draws = tuple[tuple[int, int], ...]
"""Stocks, each with an amount."""
MOST_STEPS = 5000
"""Each choice that replaces a failed one costs a step for each of its options. First choices are free."""
MOST_WORK = 3_000_000
"""For one problem. Unlike the steps it counts first choices too, and how much there is to each option."""
_OPTION, _PART = 100, 15
"""The work of looking at an option, and at each of its draws, counters and values."""


class Option(NamedTuple):
    """One device for one alternative."""

    device: int
    draws: Draws
    counters: Draws
    """Drawn once, however often the device is shared."""
    values: tuple[tuple[int, int], ...]
    """For each constraint that applies, the device's value."""
    repeats: bool

    @property
    def work(self) -> int:
        return _OPTION + _PART * (len(self.values) + len(self.draws) + len(self.counters))


class Way(NamedTuple):
    """One alternative of a request."""

    wanted: int
    options: tuple[Option, ...]


class Problem(NamedTuple):
    requests: tuple[tuple[int, tuple[Way, ...]], ...]
    """Each with the number of its claim."""
    stocks: tuple[int, ...]
    distinct: frozenset[int]
    """The constraints whose values must all differ. Those of the others must all agree."""


Solution = tuple[tuple[int, tuple[int, ...]], ...]
"""For each request, which of its ways, and the devices."""


class Failure(Enum):
    IMPOSSIBLE = "impossible"
    GAVE_UP = "gave up"


_SOLVED: Lru[Problem, Solution | Failure] = Lru(4096)


def solve(problem: Problem, allowance: Allowance) -> Solution | Failure:
    if (outcome := _SOLVED.use(problem)) is None:
        search = _Search(problem)
        if search.request(0):
            outcome = tuple((way, tuple(devices)) for way, devices in search.chosen)
        else:
            outcome = Failure.GAVE_UP if search.is_exhausted else Failure.IMPOSSIBLE
        allowance.charge(search.work)
        _SOLVED.add(problem, outcome)
    return outcome


class _Search:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._left, self.steps = problem, list(problem.stocks), 0
        self._uses: Counter[int] = Counter()
        self._drawers: Counter[int] = Counter()
        """The uses that need the device's counters. Admin access does not."""
        self._sizes: Counter[int] = Counter()
        self._values: dict[int, list[int]] = {}
        self._roles = _roles(problem)
        self.chosen: list[tuple[int, list[int]]] = []
        self.work = 0

    @property
    def is_exhausted(self) -> bool:
        return self.steps > MOST_STEPS or self.work > MOST_WORK

    def request(self, index: int) -> bool:
        if index == len(self._problem.requests):
            return True
        claim, ways = self._problem.requests[index]
        for number, way in enumerate(ways):
            if self.work > MOST_WORK:
                return False
            self.steps += len(way.options) if number else 0
            self._sizes[claim] += way.wanted
            self.chosen.append((number, []))
            if (
                way.options
                and self._sizes[claim] <= MOST_DEVICES
                and self._devices(index, way.options, way.wanted)
            ):
                return True
            self.chosen.pop()
            self._sizes[claim] -= way.wanted
        return False

    def _devices(self, index: int, options: tuple[Option, ...], wanted: int) -> bool:
        if not wanted:
            return self.request(index + 1)
        options, tried = tuple(filter(self._is_open, options)), set[Hashable]()
        repeats = any(option.repeats for option in options)
        for place, option in enumerate(options):
            if self.is_exhausted or (len(options) - place < wanted and not repeats):
                return False
            # Where one untouched device has failed, another just like it would too.
            role = (option.device,) if self._uses[option.device] else self._roles[option.device]
            if role not in tried:
                self.steps += len(options) if tried else 0
                tried.add(role)
                self._take(option, +1)
                self.chosen[index][1].append(option.device)
                if self._devices(index, options[place + (not option.repeats) :], wanted - 1):
                    return True
                self.chosen[index][1].pop()
                self._take(option, -1)
        return False

    def _is_open(self, option: Option) -> bool:
        self.work += option.work
        for constraint, value in option.values:
            if (taken := self._values.get(constraint)) and (value in taken) == (
                constraint in self._problem.distinct
            ):
                return False
        draws = option.draws if self._drawers[option.device] else option.draws + option.counters
        return all(amount <= self._left[stock] for stock, amount in draws)

    def _take(self, option: Option, sign: int) -> None:
        self.work += option.work
        self._uses[option.device] += sign
        self._drawers[option.device] += sign * bool(option.counters)
        first_or_last = self._drawers[option.device] == (sign > 0)
        for stock, amount in option.draws + option.counters * first_or_last:
            self._left[stock] -= sign * amount
        for constraint, value in option.values:
            taken = self._values.setdefault(constraint, [])
            taken.append(value) if sign > 0 else taken.pop()


def _roles(problem: Problem) -> dict[int, Hashable]:
    """Equal for devices that could change places in any solution."""
    roles: dict[int, list[Hashable]] = {}
    for number, way in enumerate(way for _, ways in problem.requests for way in ways):
        for option in way.options:
            own = tuple((problem.stocks[stock], amount) for stock, amount in option.draws)
            roles.setdefault(option.device, []).append((number, own, option.counters, option.values))
    return {device: tuple(role) for device, role in roles.items()}
