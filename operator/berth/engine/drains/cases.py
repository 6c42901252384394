"""The pods that have a reason to leave, and whose turn is next.

A pod has one case for each policy that would evict it, and one for the NoExecute contract.

    counting down ──due──► in line ──its turn──► being evicted ──► done
                            ▲   │                     │
               a change, or │   ▼                     │ refused
               a timer      └─ blocked ◄──────────────┘

Cases that wait for the same workload or budget are woken one by one, until one must go on waiting.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from itertools import count

from berth.engine.core.heap import Heap
from berth.engine.core.timers import Timers
from berth.engine.disruption.pacing import Pacing
from berth.model.nodes.taint import NO_EXECUTE
from berth.model.pods.pod import Pod
from berth.model.policies.eviction import DrainRule, Trigger
from berth.state.index import Index


class State(Enum):
    """Where a case stands on its way to an eviction, or what holds it up."""

    COUNTING = auto()
    IN_LINE = auto()
    PACED = auto()
    """It waits for an earlier pod's replacement to be ready."""
    STALLED = auto()
    """The same, when that will not happen by itself."""
    NO_BUDGET = auto()
    NO_ROOM = auto()
    REFUSED = auto()
    PAUSED = auto()
    EXEMPT = auto()
    EVICTING = auto()
    DONE = auto()

    @property
    def waiting(self) -> bool:
        return self in (State.COUNTING, State.IN_LINE, State.PACED, State.EVICTING)

    @property
    def blocked(self) -> bool:
        return not self.waiting and self is not State.DONE


_HINDERED = (State.PACED, State.STALLED, State.NO_BUDGET)
Behind = tuple[State, str]
"""A state, and the subject of the `Hindrance` that put cases in it."""


@dataclass(slots=True, eq=False)
class Case:
    """One pod's reason to leave its node."""

    pod: Pod
    trigger: Trigger
    due: float
    state: State = State.COUNTING
    told: str = ""
    """The last thing that an event said of it."""
    refusals: int = 0
    arrival: int = 0
    exempt_until: float = float("-inf")
    behind: Behind | None = None
    """What it waits for, or was woken for."""

    @property
    def rule(self) -> DrainRule | None:
        return self.trigger.rule

    @property
    def policy(self) -> str:
        """The name of the case's policy. It is empty for the NoExecute contract."""
        return self.rule.name if self.rule else ""

    @property
    def key(self) -> str:
        return f"{self.pod.uid} {self.policy}"

    @property
    def dry(self) -> bool:
        return self.rule is not None and self.rule.spec.dry_run

    @property
    def is_gentle(self) -> bool:
        """Whether it may wait for room and for replacements. A NoExecute taint says that pods must go now."""
        return self.rule is not None and self.trigger.taint.effect != NO_EXECUTE

    def after(self, seconds: int | None) -> float:
        """The moment at which the case will have waited so many seconds, or infinity for None.

        Time in which the pod could not have been evicted, as under a dry run, does not count.
        """
        began = max(self.due, self.exempt_until, self.rule.since if self.rule else self.due)
        return float("inf") if seconds is None else began + seconds


@dataclass(slots=True)
class _Line:
    """One policy's cases that are due, lowest priority first."""

    rule: DrainRule | None
    cases: Heap[tuple[int, int], Case] = field(default_factory=Heap)


class Cases:
    """All open cases, indexed by pod and by state, with one line of due cases for each policy."""

    def __init__(self, timers: Timers, pacing: Pacing) -> None:
        self.on_change: Callable[[Case], None] = lambda case: None
        self._pacing = pacing
        self._counts: Counter[tuple[str, State]] = Counter()
        """By policy."""
        self._behind: Index[Behind, Case] = Index()
        self._all: dict[str, Case] = {}
        self._by_pod: dict[str, dict[str, Case]] = {}
        self._by_state: dict[State, dict[str, Case]] = {state: {} for state in State}
        self._timers = timers
        self._lines: dict[str, _Line] = {}
        self._arrivals = count()

    def __len__(self) -> int:
        return len(self._all)

    def of(self, uid: str) -> dict[str, Case]:
        """The pod's cases, by the name of their policy."""
        return dict(self._by_pod.get(uid, ()))

    def within(self, state: State) -> list[Case]:
        return list(self._by_state[state].values())

    def count(self, state: State) -> int:
        return len(self._by_state[state])

    def counts(self, policy: str) -> Counter[State]:
        return Counter({state: self._counts[policy, state] for state in State})

    def any_behind(self, subject: str) -> bool:
        return any(self._behind.under((state, subject)) for state in _HINDERED)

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
        self._wake_first(case.behind)
        self.on_change(case)

    def move(self, case: Case, state: State, until: float = float("inf"), subject: str = "") -> None:
        """Puts the case in a new state. It goes back in line at `until`, or when `wake` names the subject."""
        self._unfile(case)
        case.state = state
        self._by_state[state][case.key] = case
        self._counts[case.policy, state] += 1
        if until < float("inf"):
            self._timers.at(case, until, partial(self.move, case, State.IN_LINE))
        if state is State.IN_LINE:
            line = self._lines.setdefault(case.policy, _Line(case.rule))
            line.rule = case.rule
            # A dry run waits for no replacement, so it hands out room by its order alone.
            line.cases.push(case, (-case.pod.priority if case.dry else case.pod.priority, case.arrival))
        else:
            before, case.behind = case.behind, (state, subject) if subject else None
            if case.behind is not None:
                self._behind.add(case.behind, case)
            if before != case.behind:
                self._wake_first(before)
        self.on_change(case)

    def wake(self, subject: str) -> None:
        """Puts the first case that waits for this workload, budget or namespace back in line.

        The subject may now allow an eviction, or hinder it for another reason.
        """
        if not self._behind:
            return
        for state in _HINDERED:
            self._wake_first((state, subject))

    def turns(self, now: float) -> Iterator[Case]:
        """The next case of each policy whose rate allows one. The caller must move it."""
        for policy, line in list(self._lines.items()):
            due = self._pacing.next_turn(line.rule) if line.rule else now
            if not line.cases.entries:
                del self._lines[policy]
            elif now >= due:
                yield line.cases.pop()
            else:
                # The timer has only to bring about a step.
                self._timers.no_later((self, policy), due, lambda: None)

    def _wake_first(self, behind: Behind | None) -> None:
        if behind is not None and (case := self._behind.first(behind)):
            self.move(case, State.IN_LINE)

    def _unfile(self, case: Case) -> None:
        if self._by_state[case.state].pop(case.key, None):
            self._counts[case.policy, case.state] -= 1
            if not self._counts[case.policy, case.state]:
                del self._counts[case.policy, case.state]
        if case.behind is not None:
            self._behind.discard(case.behind, case)
        self._timers.cancel(case)
        if line := self._lines.get(case.policy):
            line.cases.discard(case)
