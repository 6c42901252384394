"""Which changes are worth a new plan for a gang that is short of room or of quota."""

from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import Group
from berth.engine.placement import room
from berth.engine.planner.plan import Outcome, Plan
from berth.engine.planner.request import Request
from berth.engine.planner.wakeups import SHARING_WAKES_ON, Needs, Prospects
from berth.engine.sharing.limits import ask_over_limit
from berth.engine.sharing.shares import ask_of
from berth.model.pods.pod import Pod
from berth.plugins import Change, Event, Ints, Plugin
from berth.plugins.fixable import Fixable

_ONLY_FOR_NEIGHBOURS = Change.POD_PLACED | Change.POD_LABELS | Change.POD_TERMINATING
_FOR_CLAIMS = Change.STORAGE | Change.DEVICES
_FEW_MEMBERS, _SECONDS_PER_MEMBER = 16, 0.01
"""A larger gang that keeps room looks for better room only so often, or each pod's end would cost a plan."""


class GangWakeups:
    """Made once the gang holds whatever it is to hold while it waits."""

    def __init__(self, request: Request, plan: Plan, prospects: Prospects, core: Core) -> None:
        self._request, self._outcome, self._prospects, self._core = request, plan.outcome, prospects, core
        self._groups, self._cluster = core.queue.groups, core.cluster
        cluster, pods, group = core.cluster, request.job.pods, request.job.group
        sizes = room.sizes_of(request.members, cluster)
        self._needs = Needs(request.strongest, sizes, request.need, request.required, is_lone=False)
        self._awaits_victims = (
            plan.outcome in (Outcome.NOMINATE, Outcome.UNDECIDED) and not plan.is_last_resort
        )
        self._was_over_limit = self._is_over_limit()
        self._kept_on = {each.node for each in plan.placements}
        self._awaits_deadlines = any(victim.pods[0].spec.deadline for victim in plan.victims)
        self._judges = {
            plugin
            for profile in {member.profile.trimmed_for(member.pod) for member in request.members}
            for plugin in (*profile.admitters, *profile.prechecks, *profile.filters)
        }
        self._listened = _listened_to(
            self._judges, any(pod.spec.pod_terms or pod.spec.spread for pod in pods)
        )
        self._only_room_matters = not (self._listened & Change.POD_PLACED or (group and group.min_resources))
        self._fit_when_told, self._counted_at = self._fit_now(), -1

    def group(self) -> Group:
        sharing = SHARING_WAKES_ON if self._cluster.quotas.active else Change.NONE
        wakes_on = self._listened | sharing | Change.NODES | Change.POD_REMOVED
        return Group(self._request.key, wakes_on.value, self._helped_by)

    def _helped_by(self, event: Event, group: Group) -> bool:
        if event.change & _FOR_CLAIMS and not self._is_helped_with_claims(event):
            return False
        if self._awaits_victims:
            is_ready = self._fit_now() >= self._request.need or self._was_over_limit
            return not event.pods or (is_ready and event.change is not Change.POD_PLACED)
        if self._is_over_limit() != self._was_over_limit:
            return True
        if not (self._listened & event.change or self._prospects.may_matter(event, self._needs)):
            return False
        if self._outcome is Outcome.KEEP_ROOM and self._would_keep_other_room(event):
            if len(self._request.members) <= _FEW_MEMBERS:
                return True
            self._groups.wake_at(group, group.tried_at + _SECONDS_PER_MEMBER * len(self._request.members))
        if not (self._was_over_limit or (event.pods and self._only_room_matters)):
            self._groups.refresh(group)
        if self._counted_at != self._groups.changes:
            if self._prospects.could_start(self._needs):
                return True
            if not self._was_over_limit and self._fit_now() != self._fit_when_told:
                self._groups.refresh(group)
            self._counted_at = self._groups.changes
        return False

    def _is_helped_with_claims(self, event: Event) -> bool:
        judges = [plugin for plugin in self._judges if plugin.wakes_on & event.change]
        return any(p.helped_by(event, pod, self._cluster) for p in judges for pod in self._request.job.pods)

    def _is_over_limit(self) -> bool:
        pod = self._request.strongest.pod
        return ask_over_limit(ask_of(pod, self._cluster), pod, self._cluster, now=True) is not None

    def _would_keep_other_room(self, event: Event) -> bool:
        """Whether a member fits where a pod was, or the gang no longer waits for the same pods."""
        if not (event.pods and self._only_room_matters):
            return event.change is not Change.POD_PLACED
        cluster = self._cluster
        if not isinstance(event.old, Pod) or (node := cluster.nodes.get(event.old.node_name)) is None:
            return False
        if node.name in self._kept_on:
            # The time by which it will start, which decides who may use its room meanwhile, may now be known.
            return self._awaits_deadlines
        there = [
            *cluster.pods.on(node.name),
            *cluster.reservations.ahead_of(self._needs.strongest.pod, node.name),
        ]
        return any(
            all(
                n + sum(pod.takes(name) for pod in there) <= node.allocatable.get(name, 0) for name, n in size
            )
            for size, _ in self._needs.sizes
        )

    def _fit_now(self) -> int:
        def free(resource: str) -> Ints:
            return room.free(self._cluster, resource)

        return int(room.most_that_fit(self._needs.sizes, free, self._needs.levels, self._cluster).max())


def _listened_to(judges: set[Plugin], minds_neighbours: bool) -> Change:
    listened = Change.NONE
    for plugin in judges:
        is_deaf = isinstance(plugin, Fixable) and not minds_neighbours
        listened |= plugin.wakes_on & ~_ONLY_FOR_NEIGHBOURS if is_deaf else plugin.wakes_on
    return listened
