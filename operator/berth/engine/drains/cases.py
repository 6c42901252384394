"""The pods that have a reason to leave, and whose turn is next.

A pod has one case for each policy that would evict it, and one for the NoExecute contract.

    counting down ──due──► in line ──its turn──► being evicted ──► done
                            ▲   │                     │
               a change, or │   ▼                     │ refused
               a timer      └─ blocked ◄──────────────┘
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from itertools import count

from berth.engine.queue.heap import Heap
from berth.engine.queue.timers import Timers
from berth.model.eviction import DrainRule, Trigger
from berth.model.pod import Pod


class State(Enum):
    COUNTING = auto()
    IN_LINE = auto()
    NO_BUDGET = auto()
    NO_ROOM = auto()
    REFUSED = auto()
    PAUSED = auto()
    EXEMPT = auto()
    EVICTING = auto()
    DONE = auto()

    @property
    def waiting(self) -> bool:
        return self in (State.COUNTING, State.IN_LINE, State.EVICTING)

    @property
    def blocked(self) -> bool:
        return not self.waiting and self is not State.DONE


@dataclass(slots=True, eq=False)
class Case:
    pod: Pod
    trigger: Trigger
    due: float
    state: State = State.COUNTING
    told: str = ""
    """The last thing that an event said of it."""
    refusals: int = 0
    arrival: int = 0
    exempt_until: float = float("-inf")

    @property
    def rule(self) -> DrainRule | None:
        return self.trigger.rule

    @property
    def policy(self) -> str:
        """Empty for the NoExecute contract."""
        return self.rule.name if self.rule else ""

    @property
    def key(self) -> str:
        return f"{self.pod.uid} {self.policy}"

    @property
    def dry(self) -> bool:
        return self.rule is not None and self.rule.spec.dry_run

    def after(self, seconds: int | None) -> float:
        """Time in which the pod could not have been evicted, as under a dry run, is not time waited."""
        began = max(self.due, self.exempt_until, self.rule.since if self.rule else self.due)
        return float("inf") if seconds is None else began + seconds


@dataclass(slots=True)
class _Line:
    """One policy's cases that are due, lowest priority first."""

    cases: Heap[tuple[int, int], Case] = field(default_factory=Heap)
    last_turn: float = float("-inf")
    gap: float = 0.0


class Cases:
    def __init__(self, timers: Timers) -> None:
        self._all: dict[str, Case] = {}
        self._by_pod: dict[str, dict[str, Case]] = {}
        self._by_state: dict[State, dict[str, Case]] = {state: {} for state in State}
        self._timers = timers
        self._lines: dict[str, _Line] = {}
        self._arrivals = count()

    def __len__(self) -> int:
        return len(self._all)

    def of(self, uid: str) -> dict[str, Case]:
        """By the policy's name."""
        return dict(self._by_pod.get(uid, ()))

    def within(self, state: State) -> list[Case]:
        return list(self._by_state[state].values())

    def count(self, state: State) -> int:
        return len(self._by_state[state])

    def counts(self, policy: str) -> Counter[State]:
        return Counter(case.state for case in self._all.values() if case.policy == policy)

    def is_open(self, case: Case) -> bool:
        return self._all.get(case.key) is case

    def open(self, case: Case) -> None:
        case.arrival = next(self._arrivals)
        self._all[case.key] = self._by_pod.setdefault(case.pod.uid, {})[case.policy] = case

    def close(self, case: Case) -> None:
        self._unfile(case)
        del self._all[case.key], self._by_pod[case.pod.uid][case.policy]
        if not self._by_pod[case.pod.uid]:
            del self._by_pod[case.pod.uid]

    def move(self, case: Case, state: State, until: float = float("inf")) -> None:
        """By `until`, it goes back in line whatever happens."""
        self._unfile(case)
        case.state = state
        self._by_state[state][case.key] = case
        if until < float("inf"):
            self._timers.at(case, until, partial(self.move, case, State.IN_LINE))
        if state is State.IN_LINE:
            line = self._lines.setdefault(case.policy, _Line())
            # Evenly spaced, so that a restart cannot double a minute's evictions.
            line.gap = 60 / case.rule.spec.max_per_minute if case.rule else 0.0
            line.cases.push(case, (case.pod.priority, case.arrival))

    def turns(self, now: float) -> Iterator[Case]:
        """The next case of each policy whose rate allows one. The caller must move it."""
        for policy, line in list(self._lines.items()):
            if line.cases.entries and now >= line.last_turn + line.gap:
                yield line.cases.pop()
            elif line.cases.entries:
                # The timer has only to bring about a step.
                self._timers.no_later((self, policy), line.last_turn + line.gap, lambda: None)
            elif now >= line.last_turn + 60:
                del self._lines[policy]

    def spend_turn(self, case: Case, now: float) -> None:
        self._lines.setdefault(case.policy, _Line()).last_turn = now

    def refund_turn(self, case: Case) -> None:
        """Otherwise a few pods that are always refused would use up the policy's rate."""
        if line := self._lines.get(case.policy):
            line.last_turn -= line.gap

    def _unfile(self, case: Case) -> None:
        self._by_state[case.state].pop(case.key, None)
        self._timers.cancel(case)
        if line := self._lines.get(case.policy):
            line.cases.discard(case)
