from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from berth.model.api.server import version_of
from berth.model.devices.device_claims import MOST_CONSUMERS, DeviceClaim
from berth.model.devices.devices import DeviceClass, DeviceTaintRule, ResourceSlice
from berth.model.errors import BerthError
from berth.plugins import Change, Cluster, Event, Ints, Mask, Node, Patch, Pod, Rejection, scaled
from berth.plugins.api import Fix, Kept
from berth.plugins.devices import hazards, writes
from berth.plugins.devices.allocator import Shortfall, Trouble
from berth.plugins.devices.survey import Survey
from berth.plugins.devices.wants import claim_of, claims_of, class_resources, unallocated_on
from berth.plugins.devices.wording import nearly
from berth.plugins.fixable import Distance, Fixable, Soon
from berth.plugins.preparation import PIECE, Allowance, OutOfWork, Preparing

CANNOT_ALLOCATE = "cannot allocate all claims"
ELSEWHERE = "resourceclaim not available on the node"
_SCORES_SINCE = (1, 35)
_FEW_ALTERNATIVES = 4


class DynamicResources(Fixable, Preparing):
    """Gives a pod the devices of its ResourceClaims, and the extended resources that a class serves."""

    weight, effort, counts_room = 2, 1.0, True
    wakes_on = (
        Change.DEVICES
        | Change.DEVICE_CLASSES
        | Change.NODE_LABELS
        | Change.NODE_ALLOCATABLE
        | Change.POD_REMOVED
    )

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        own = []
        for use in pod.device_claims:
            claim = claim_of(use, pod, cluster)
            like_others = (
                claim is not None and use.template and claim.allocation is None and not claim.terminating
            )
            own.append((use.entry, claim.needs if claim and like_others else use.name))
        survey = Survey(pod, cluster)
        earlier = tuple(claim.uid for claim in survey.claims if claim.for_extended_resources)
        return (tuple(own), survey.needs, earlier) if own or survey.served else None

    def admit(self, pod: Pod, cluster: Cluster) -> str | None:
        if pod.device_claims or class_resources(pod, cluster):
            for kind in (DeviceClaim, ResourceSlice, DeviceClass, DeviceTaintRule):
                if why := cluster.objects.unavailable(kind):
                    return f"Berth cannot tell which devices are free: it {why}."
        for use in (use for use in pod.device_claims if use.name != ""):
            if (claim := claim_of(use, pod, cluster)) is None and use.template:
                return Soon(
                    f"Its ResourceClaim has yet to be made from the ResourceClaimTemplate {use.template}."
                )
            if claim is None:
                return f"Its ResourceClaim {use.name} does not exist."
            if claim.terminating:
                return f"Its ResourceClaim {claim.name} is being deleted."
            if use.template and claim.owner_uid != pod.uid:
                return f"The ResourceClaim {claim.name} was not created for this pod."
            if claim.needs.unsupported and claim.allocation is None:
                return (
                    f"Berth does not implement {claim.needs.unsupported} in its ResourceClaim {claim.name}."
                )
        return Survey(pod, cluster).over_limit()

    def prepare(self, pod: Pod, cluster: Cluster) -> Iterator[None]:
        piece, key = PIECE, None
        while True:
            survey = Survey(pod, cluster, Allowance(piece))
            try:
                if survey.over_limit():
                    return
                # Any change in a pool that spans nodes starts the survey again. For a simple pod the pieces
                # then grow, or a busy pool could keep it waiting for ever.
                if key not in (None, survey.key) and _is_simple(survey):
                    piece *= 2
                key = survey.key
                survey.work_out()
            except OutOfWork:
                yield
            else:
                return

    def precheck(self, pod: Pod, cluster: Cluster) -> str | None:
        for claim in claims_of(pod, cluster):
            if len(claim.consumers) >= MOST_CONSUMERS and not claim.serves(pod.uid):
                return f'resourceclaim "{claim.name}" is in use by {MOST_CONSUMERS} pods, which is the limit'
            for wanted in (
                () if claim.allocation else (each for request in claim.needs.requests for each in request)
            ):
                if cluster.objects.get(DeviceClass, wanted.class_name) is None:
                    return f"request {wanted.name}: device class {wanted.class_name} does not exist"
        return None

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        """As upstream, a node gets one reason: from its device plugins, new claims or old ones, in turn."""
        survey, nodes = Survey(pod, cluster), cluster.nodes
        left = np.ones(len(nodes), np.bool_)
        for resource in survey.served:
            for rejection in _from_device_plugins(pod, resource, cluster):
                left &= isinstance(rejection, Kept) | ~rejection.nodes
                yield rejection
        if survey.needs and len(nodes) and survey.outcomes.min() < 0:
            short, left = left & (survey.outcomes < 0), left & (survey.outcomes >= 0)
            failed = short & survey.troubled(Trouble.ERROR)
            if failed.any() and isinstance(outcome := survey.on(nodes[int(failed.argmax())]), Shortfall):
                yield Rejection(failed, outcome.detail, is_error=True)
            yield Rejection(short & ~failed, CANNOT_ALLOCATE, ~survey.troubled(Trouble.NOT_THERE))
        for claim in survey.claims:
            if claim.allocation is not None:
                usable = nodes.matching(claim.allocation.nodes) & (
                    hazards.trouble_with(claim, cluster) is None
                )
                yield Rejection(left & ~usable, ELSEWHERE)
                left &= usable
        if not cluster.reservations.nodes():
            return
        if survey.awaited_by_nominees():
            yield Kept(left, CANNOT_ALLOCATE)
        elif survey.needs:
            yield Kept(survey.kept(), CANNOT_ALLOCATE, preemption_helps=True)

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int | None:
        if not pod.device_claims or version_of(cluster.objects.get) < _SCORES_SINCE:
            return None
        survey = Survey(pod, cluster)
        return scaled(survey.outcomes.clip(min=0), feasible) if survey.needs else None

    def reserve(self, pod: Pod, node: Node, cluster: Cluster) -> list[DeviceClaim]:
        claims = [claim for claim in claims_of(pod, cluster) if claim.allocation is not None]
        if pending := unallocated_on(node, pod, cluster):
            picks = Survey(pod, cluster).on(node)
            if isinstance(picks, Shortfall):
                raise BerthError(f"its devices on {node.name} have just been taken")
            for number, claim in enumerate(pending):
                claims.append(
                    writes.allocated(claim, [p for p in picks if p.claim == number], pod, node, cluster)
                )
        return [writes.reserved_for(pod, claim) for claim in claims]

    def pre_bind(
        self, pod: Pod, node: Node, reserved: Sequence[DeviceClaim], cluster: Cluster
    ) -> Iterator[Patch]:
        for claim in reserved:
            yield from writes.taking(claim, pod, cluster)

    def may_bind(self, pod: Pod, node: Node, reserved: Sequence[DeviceClaim], cluster: Cluster) -> bool | str:
        """Not before the watch shows the claims, and so any other claim that was written earlier."""
        ready = True
        for name in (each.name for each in reserved):
            claim = cluster.objects.get(DeviceClaim, name, pod.namespace)
            if claim is None or claim.allocation is None or not claim.serves(pod.uid):
                return f'resourceclaim "{name}" was deleted, freed or allocated by someone else'
            if not claim.allocation.nodes.matches(node.name, node.labels):
                return f'resourceclaim "{name}" is not available on {node.name}'
            if trouble := hazards.trouble_with(claim, cluster):
                return trouble
            ready = ready and pod.uid not in claim.unwritten and hazards.is_attached(claim)
        return ready

    def give_back(self, pod: Pod, cluster: Cluster) -> Iterator[Patch]:
        for claim in claims_of(pod, cluster):
            allocation = claim.allocation
            if allocation is None or claim.unwritten:
                continue
            pins = not claim.consumers and not cluster.nodes.matching(allocation.nodes).all()
            if (
                claim.serves(pod.uid)
                or pins
                or (not claim.consumers and hazards.trouble_with(claim, cluster))
            ):
                yield from writes.giving_back(claim, pod)

    def is_contested(self, pod: Pod, node: Node, rivals: Iterable[Pod], cluster: Cluster) -> bool:
        survey = Survey(pod, cluster)
        own = (
            c.allocation
            for c in survey.claims
            if c.allocation and [each.uid for each in c.consumers] == [pod.uid]
        )
        devices = [
            hazards.device_of(result, cluster) for each in own for result in each.results if not result.admin
        ]
        if survey.needs and not isinstance(picks := survey.on(node), Shortfall):
            devices += [match.device for pick in picks if not pick.wanted.admin for match in pick.matches]
        return any(devices) and hazards.could_be_taken(list(filter(None, devices)), node, rivals, cluster)

    def choices(self, pod: Pod, cluster: Cluster) -> float:
        survey, pools = Survey(pod, cluster), cluster.devices.pools.values()
        found = (
            (survey.allocator.matcher.in_pool(wanted, pool) for pool in pools)
            for wanted in survey.alternatives
        )
        return min(
            (sum(len(each) for pool in request for each in pool.values()) for request in found),
            default=np.inf,
        )

    def helped_by(self, event: Event, pod: Pod, cluster: Cluster) -> bool:
        old, new = event.old, event.new
        if isinstance(old, Pod):
            # A claim outlasts its pod by a moment, so only a reservation's end frees devices at once.
            return not old.claims_nothing and (
                not cluster.devices.used_by(old.uid) or bool(class_resources(pod, cluster))
            )
        if not isinstance(claim := new or old, DeviceClaim):
            return True
        names = [use.name for use in pod.device_claims]
        if claim.namespace == pod.namespace and (claim.name in names or claim.owner_uid == pod.uid):
            return True
        if not isinstance(old, DeviceClaim) or old.allocation is None:
            return False
        if isinstance(new, DeviceClaim) and new.allocation == old.allocation:
            return len(new.consumers) < len(old.consumers) and cluster.reservations.get(pod.uid) is not None
        survey = Survey(pod, cluster, Allowance(PIECE // 10))
        if cluster.reservations.get(pod.uid) or any(each.allocation for each in survey.claims):
            return True
        freed = filter(None, (hazards.device_of(result, cluster) for result in old.allocation.results))
        held = cluster.devices.held_in
        pools = {d.pool for d in freed if d.shareable or d.name not in held(d.pool)}
        try:
            if survey.over_limit():
                return False
            in_pool = survey.allocator.matcher.in_pool
            return any(in_pool(w, cluster.devices.pools[p]) for p in pools for w in survey.alternatives)
        except OutOfWork:
            return True

    def distance(self, pod: Pod, rejections: Sequence[Rejection], cluster: Cluster) -> Distance:
        survey = Survey(pod, cluster)
        pinned = [rejection.nodes for rejection in rejections if rejection.reason == ELSEWHERE]
        distance = self.effort + (np.maximum(-survey.outcomes, 0) ** 2 / 6000 if survey.needs else 0)
        return np.where(np.logical_or.reduce(pinned), np.inf, distance) if pinned else distance

    def remedy(self, pod: Pod, node: Node, rejection: Rejection, cluster: Cluster) -> Fix | str | None:
        survey = Survey(pod, cluster)
        if rejection.reason.startswith("Insufficient "):
            return Fix("add resources", {}, f"{node.name} needs more {rejection.reason.partition(' ')[2]}")
        if rejection.reason == ELSEWHERE:
            troubles = (hazards.trouble_with(claim, cluster) for claim in survey.claims)
            return next(filter(None, troubles), "make room on a node that reaches its claim's devices")
        if rejection.reason != CANNOT_ALLOCATE:
            return (
                "create the DeviceClass, or install its driver"
                if rejection.reason.endswith("exist")
                else None
            )
        outcome = survey.on(node)
        return (
            Fix("free devices", outcome, nearly(outcome, node, survey))
            if isinstance(outcome, Shortfall)
            else None
        )


def _is_simple(survey: Survey) -> bool:
    """Whether a node takes little work."""
    plain = not any(needs.constraints for needs in survey.needs)
    return plain and len(survey.alternatives) <= _FEW_ALTERNATIVES


def _from_device_plugins(pod: Pod, resource: str, cluster: Cluster) -> Iterator[Rejection]:
    """`NodeResourcesFit` leaves a resource alone once a class serves it, but some nodes may count it."""
    allocatable, amount = cluster.nodes.allocatable(resource), pod.requests[resource]
    free = np.where(allocatable > 0, allocatable - cluster.pods.requested(resource), amount)
    yield Rejection(free < amount, f"Insufficient {resource}", allocatable >= amount)
    if (kept := cluster.reservations.kept_from(pod, resource)) is not None:
        yield Kept(
            (allocatable > 0) & (free >= amount) & (free - kept < amount), f"Insufficient {resource}", True
        )
