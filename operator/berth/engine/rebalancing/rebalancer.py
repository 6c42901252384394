"""Looks for plans: for a pod or a gang at its own turn, and for the other goals in rounds of their own.

Each plan improves its goal's measure, and none worsens that of a goal above it. So moves come to an end.

    MakeRoom      the pods that wait
    Repair        the required rules that are broken
    Relieve       the measured load above the limit
    Consolidate   the nodes in use
"""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from weakref import WeakSet

from berth.engine.core.search import Search, Steps
from berth.engine.decisions import Fault
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import PodState, Waiting
from berth.engine.placement.room import Member
from berth.engine.policies.profile import Profile
from berth.engine.rebalancing.consolidate import consolidations
from berth.engine.rebalancing.dry_runs import DryRuns
from berth.engine.rebalancing.heat import Heat
from berth.engine.rebalancing.mover import Mover
from berth.engine.rebalancing.plans import Move, MovePlan, OffLimits
from berth.engine.rebalancing.relieve import reliefs
from berth.engine.rebalancing.relocation import Relocator
from berth.engine.rebalancing.repair import repairs
from berth.model.api.kind import CATCHING_UP, Unavailable
from berth.model.nodes.load import NodeSample
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import Goal, PodSample, RebalanceRule, Vacated, checked_rule
from berth.model.record import Record
from berth.model.workloads.groupings import Budget
from berth.model.workloads.resource_quota import ContainerDefaults, ResourceQuota
from berth.state.changes import event_between

_Tasks = Iterator[Steps[MovePlan | None]]
_ROUNDS: dict[Goal, Callable[[Relocator], _Tasks]] = {
    "Repair": repairs,
    "Relieve": reliefs,
    "Consolidate": consolidations,
}
_SHARE = 0.1
"""Of the time, for rounds while pods are being placed, and for one round after another in any case."""
_PAUSE, _SECONDS_PER_HOPEFUL = 1.0, 0.01
_SAMPLING_SECONDS = 5.0
_BACKLOG_MINUTES = 5
"""A policy with more than this to do at its rate makes no more room, and preemption has its turn."""
_VACATED_SECONDS = 900.0
"""An autoscaler removes a node that has been empty for ten minutes."""
_ANY_POD = checked_rule("", "", {"goals": ["MakeRoom"], "minAgeSeconds": 0})


@dataclass(eq=False)
class _Lane:
    """One goal's rounds. It has one plan at a time, and goes on when that has ended."""

    goal: Goal
    tasks: Iterator[Steps[None]] | None = None
    search: Search | None = None
    plan: MovePlan | None = None
    seconds: float = 0.0
    """What the present or last round has cost."""
    outdated: bool = False
    is_resting: bool = False

    @property
    def has_work(self) -> bool:
        return self.tasks is not None and self.plan is None and not self.is_resting


class Rebalancer:
    def __init__(self, core: Core, profile_of: Callable[[Pod], Profile | None]) -> None:
        self._core, self._cluster, self._timers = core, core.cluster, core.timers
        self.heat, self.dry_runs, off_limits = Heat(core), DryRuns(core), OffLimits(core.timers)
        self.mover = Mover(core, off_limits, self._ended)
        self.relocator = Relocator(core, profile_of, off_limits, self.heat, self._look_again_at)
        self._lanes = [_Lane(goal) for goal in _ROUNDS]
        self._rules: list[RebalanceRule] = []
        self.makes_room = False
        self._hopeful: WeakSet[Waiting] = WeakSet()
        """Waiting pods that moves could help, were the cluster a little different."""
        self._patient: WeakSet[Waiting] = WeakSet()
        """Those whose plan was too long to wait for. If one asks again, preemption has not helped it."""
        self._held_off: WeakSet[Waiting] = WeakSet()
        """Those that have waited once already for what the pods in their way use to be read."""
        self._busy_until, self._pod_samples_seen, self._nodes_measured = 0.0, 0, 0
        off_limits.on_release = self._outdate
        core.ledger.listeners.append(self._changed)
        self._take_rules()

    def step(self, idle: bool) -> bool:
        """Does a slice of a round, and returns whether there was one to do."""
        if not self._rules or not (idle or self._timers.now >= self._busy_until):
            return False
        lane = next((lane for lane in self._lanes if lane.has_work), None)
        if lane is None:
            return False
        began = self._core.stopwatch()
        self._advance(lane)
        spent = self._core.stopwatch() - began
        lane.seconds, self._busy_until = lane.seconds + spent, self._timers.now + spent / _SHARE
        # So that no goal waits for another's whole round.
        self._lanes.append(self._lanes.pop(self._lanes.index(lane)))
        return True

    @property
    def may_move_more_later(self) -> bool:
        """Whether a pod was passed over for its age, or for a protection that ends."""
        return bool(self._rules) and self._timers.due((self, "age")) is not None

    def nodes_to_examine(self, examined: Collection[str]) -> list[str]:
        """Those whose pods should be measured one by one. `examined` are those whose pods have been."""
        being_left = self.relocator.off_limits.sources.intersection(examined)
        return list(dict.fromkeys((*self.heat.hot, *sorted(self.heat.asked), *sorted(being_left))))

    def make_room(
        self,
        asker: Waiting,
        members: Sequence[Member],
        find: Callable[[Relocator], Steps[MovePlan | None]],
    ) -> Steps[MovePlan | None]:
        """`find` looks for moves under some policies. The caller must `begin` the plan."""
        if self.relocator.profile_of(asker.pod) is None:
            return None
        self._hopeful.add(asker)
        if any(member.pod.uid in self.relocator.off_limits.resting for member in members):
            return None
        if self._awaits_samples():
            if asker not in self._held_off:
                # Consolidate would otherwise fill the very node that this pod is about to have cleared.
                self._rest(self._lane_of("Consolidate"), _SAMPLING_SECONDS + _PAUSE)
            self._hold_off(asker, members)
            return None
        asks = self.heat.asks
        for relocator, dry in self._relocators("MakeRoom"):
            if self._is_backed_up(relocator.rules):
                continue
            plan = yield from find(relocator)
            if plan is not None and all(each in self._rules for each in relocator.rules):
                if dry:
                    self.dry_runs.tell(plan)
                elif asker in self._patient or not self._is_backed_up(relocator.rules, plan.moves):
                    return plan
                else:
                    self._patient.add(asker)
                    self._outdate()
                    break
            elif self.heat.asks != asks and not dry:
                self._hold_off(asker, members)
        return None

    def _awaits_samples(self) -> bool:
        """Whether the first samples of the nodes are being read. Until then every node looks idle."""
        return self._cluster.objects.cause_of_doubt(NodeSample) == CATCHING_UP

    def _hold_off(self, asker: Waiting, members: Sequence[Member]) -> None:
        """Preemption waits a moment, since moves may do once the samples have been read."""
        if asker in self._held_off:
            return
        self._held_off.add(asker)
        uids = [member.pod.uid for member in members]
        self.mover.making_room.update(uids)
        alike = asker.group

        def go_on() -> None:
            self.mover.making_room.difference_update(uids)
            # A pod that is woken alone would trust the others of its group to have searched.
            for group in (alike, asker.group):
                if group is not None and group.members:
                    self._core.queue.groups.wake(group)

        self._timers.at((self, asker), self._timers.now + _SAMPLING_SECONDS, go_on)

    def _is_backed_up(self, rules: Sequence[RebalanceRule], more: Sequence[Move] = ()) -> bool:
        planned = self.mover.planned() + Counter(move.rule.name for move in more)
        return any(planned[rule.name] > _BACKLOG_MINUTES * rule.spec.max_per_minute for rule in rules)

    def relocator_for_any_pod(self, is_hurried: bool) -> Relocator:
        """Moves pods as if a policy with the goal MakeRoom chose them all. It is for advice only."""
        return replace(self.relocator, rules=[_ANY_POD], is_hurried=is_hurried)

    def begin(self, plan: MovePlan) -> bool:
        """False if another plan has begun on one of its nodes while this one was being made."""
        taken, nodes = self.relocator.off_limits.sources, plan.sources | {move.target for move in plan.moves}
        if taken & nodes or any(m.target in plan.sources for other in self.mover.plans for m in other.moves):
            return False
        self.mover.begin(plan)
        return True

    def _relocators(self, goal: Goal) -> Iterator[tuple[Relocator, bool]]:
        """For the policies in force, and then as if the dry runs were too."""
        for dry in (False, True):
            rules = [rule for rule in self._rules if dry or not rule.spec.dry_run]
            if any(goal in rule.spec.goals and rule.spec.dry_run == dry for rule in rules):
                yield replace(self.relocator, goal=goal, rules=rules, rehearsed=set()), dry

    def _advance(self, lane: _Lane) -> None:
        assert lane.tasks is not None
        if lane.search is None and (task := next(lane.tasks, None)) is not None:
            lane.search = Search(task, self._cluster, 0)
        if lane.search is None:
            lane.tasks = None
            if lane.outdated:
                self._start_soon(lane)
            return
        search, lane.search = lane.search, None
        try:
            lane.search = None if search.advance(self._core.stopwatch) else search
        except Exception as error:  # One node or pod fails alone.
            self._core.outbox.append(Fault(None, error))

    def _round(self, lane: _Lane) -> Iterator[Steps[None]]:
        if self._awaits_samples():
            return
        for relocator, dry in self._relocators(lane.goal):
            for task in _ROUNDS[lane.goal](relocator):
                yield self._try(lane, task, dry)

    def _try(self, lane: _Lane, task: Steps[MovePlan | None], dry: bool) -> Steps[None]:
        if (plan := (yield from task)) is None:
            return
        if dry:
            plan.relocator.rehearsed.update(plan.sources, (move.target for move in plan.moves))
            self.dry_runs.tell(plan)
        elif self.begin(plan):
            lane.plan = plan
            for node in plan.sources if lane.goal == "Consolidate" else ():
                self._timers.cancel(vacated := _vacated(node))
                self._core.ledger.put(vacated)

    def _ended(self, plan: MovePlan) -> None:
        for lane in (lane for lane in self._lanes if lane.plan is plan):
            lane.plan = None
            # Until budgets and controllers have counted its last pod, other pods seem unable to move.
            self._rest(lane, _PAUSE)
        for vacated in map(_vacated, plan.sources if plan.relocator.goal == "Consolidate" else ()):
            due = self._timers.now + _VACATED_SECONDS * (not plan.moves)
            self._timers.at(vacated, due, partial(self._core.ledger.delete, vacated.uid))
        self._outdate()

    def _changed(self, old: Record | None, new: Record | None) -> None:
        if isinstance(new or old, RebalanceRule):
            self._timers.at((self, RebalanceRule), self._timers.now, self._take_rules)
        elif self._rules:
            self.mover.look_soon()
            if new is None and isinstance(old, Pod):
                self.dry_runs.forget(old.uid)
            got_ready = isinstance(old, Pod) and isinstance(new, Pod) and new.ready > old.ready
            may_allow_more = isinstance(new or old, Budget | Unavailable | ResourceQuota | ContainerDefaults)
            if got_ready or may_allow_more or event_between(old, new).change:
                self._outdate()

    def _take_rules(self) -> None:
        """Every plan was made under the old ones."""
        rules = sorted(self._cluster.objects.all(RebalanceRule), key=lambda rule: rule.choice.rank)
        if rules == self._rules:
            return
        self._rules, self.makes_room = rules, any("MakeRoom" in rule.spec.goals for rule in rules)
        self.mover.give_up_all()
        self.dry_runs.clear()
        for lane in self._lanes:
            if lane.search is not None:
                lane.search.steps.close()
            lane.search = None
            self._start(lane)
        for group in self._core.queue.groups.by_key.values() if self.makes_room else ():
            if group.state is PodState.PARKED:
                self._core.queue.groups.wake(group)
        self._watch_the_heat()

    def _watch_the_heat(self) -> None:
        """Samples come unannounced."""
        rules = [rule for rule in self._rules if "Relieve" in rule.spec.goals]
        if self._rules:
            self._timers.at((self, Heat), self._timers.now + _PAUSE, self._watch_the_heat)
        seen, self._pod_samples_seen = self._pod_samples_seen, self._cluster.objects.version(PodSample)
        measured = int(self._cluster.usage.sampled.sum())
        if (seen != self._pod_samples_seen and self.heat.asked) or measured > self._nodes_measured:
            self._outdate()
        self._nodes_measured = measured
        if self.heat.observe(rules) and self.heat.hot:
            self._start_soon(self._lane_of("Relieve"))

    def _look_again_at(self, moment: float) -> None:
        self._timers.no_later((self, "age"), moment, self._outdate)

    def _outdate(self) -> None:
        for lane in self._lanes:
            if not lane.outdated:
                self._start_soon(lane)
        if self._hopeful:
            pause = max(_PAUSE, _SECONDS_PER_HOPEFUL * len(self._hopeful))
            self._timers.no_later((self, Waiting), self._after(pause), self._wake_the_hopeful)

    def _lane_of(self, goal: Goal) -> _Lane:
        return next(lane for lane in self._lanes if lane.goal == goal)

    def _rest(self, lane: _Lane, seconds: float) -> None:
        lane.is_resting = True
        self._timers.at((lane, "rest"), self._after(seconds), partial(setattr, lane, "is_resting", False))

    def _start_soon(self, lane: _Lane) -> None:
        lane.outdated = True
        if lane.tasks is None:
            self._timers.no_later(
                lane, self._after(max(_PAUSE, lane.seconds / _SHARE)), partial(self._start, lane)
            )

    def _start(self, lane: _Lane) -> None:
        self._timers.cancel(lane)
        lane.tasks, lane.seconds, lane.outdated = self._round(lane), 0.0, False

    def _wake_the_hopeful(self) -> None:
        hopeful, self._hopeful = self._hopeful, WeakSet()
        for waiting in sorted(hopeful, key=lambda waiting: waiting.arrival):
            if waiting.group is not None and waiting.pod.uid not in self.mover.making_room:
                self._core.queue.groups.wake(waiting.group)

    def _after(self, seconds: float) -> float:
        return self._timers.now + seconds


def _vacated(node: str) -> Vacated:
    return Vacated(f"Vacated//{node}", "", node)
