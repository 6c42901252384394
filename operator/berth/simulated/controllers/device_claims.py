"""The resource claim controller, and how the API server takes a write to a ResourceClaim."""

from functools import partial
from itertools import count

import msgspec
from msgspec.structs import replace

from berth.model.devices import devices_wire
from berth.model.devices.device_claims import DeviceClaim, Needs, parse_allocation
from berth.model.pods.pod import DeviceClaimUse, Pod
from berth.plugins import Patch
from berth.plugins.writes import Creation, Merge
from berth.simulated.api_server import ApiServer
from berth.state.index import Index


class DeviceClaims:
    def __init__(self, api: ApiServer) -> None:
        self._api, self._serial = api, count()
        self.templates: dict[tuple[str, str], Needs] = {}
        """By namespace and name."""
        self._of_pod: Index[str, str] = Index()
        """By a pod's UID, those of the claims that it uses or owns."""
        for claim in api.all(DeviceClaim):
            self._claim_changed(None, claim)
        api.admission.append(self._with_claims_made)
        api.watch(DeviceClaim, self._claim_changed)
        api.watch(Pod, self._pod_changed)

    def write(self, patch: Patch, target: DeviceClaim) -> str | None:
        """Returns why the write is refused, if it is."""
        claim = self._api.get(DeviceClaim, target.name, target.namespace)
        if isinstance(patch, Creation):
            if claim is None:
                self._create(target.namespace, target.name, target.needs, target.owner_uid, made_by=target)
            return None
        if claim is None:
            return f'resourceclaims "{target.name}" not found'
        if not isinstance(patch, Merge) and claim.resource_version != target.resource_version:
            return f"{target.name} has been modified"
        if (status := patch.body.get("status")) is None:
            self._api.put(replace(claim, protected=True))
            return None
        consumers = msgspec.convert(status["reservedFor"] or (), tuple[devices_wire.Consumer, ...])
        if not isinstance(patch, Merge):
            self._api.put(_with_consumers(claim, consumers))
            return None
        return self._reserve(claim, consumers, status.get("allocation"))

    def _reserve(
        self, claim: DeviceClaim, new: tuple[devices_wire.Consumer, ...], written: object
    ) -> str | None:
        allocation = claim.allocation
        if written is not None:
            allocation = parse_allocation(msgspec.convert(written, devices_wire.Allocation))
        if allocation is None or claim.allocation not in (None, allocation):
            return f"the allocation of {claim.name} is missing, or cannot be changed"
        consumers = (*claim.consumers, *(each for each in new if not claim.serves(each.uid)))
        self._api.put(replace(claim, allocation=allocation, consumers=consumers))
        return None

    def _with_claims_made(self, pod: Pod) -> Pod:
        def made(use: DeviceClaimUse) -> DeviceClaimUse:
            needs = use.template and (use.needs or self.templates.get((pod.namespace, use.template)))
            if not needs:
                return use
            name = f"{pod.name}-{use.entry}-new"
            while self._api.get(DeviceClaim, name, pod.namespace):
                name += "+"
            self._create(pod.namespace, name, needs, pod.uid)
            return replace(use, name=name, needs=None)

        return replace(pod, device_claims=tuple(map(made, pod.device_claims))) if pod.device_claims else pod

    def _create(
        self, namespace: str, name: str, needs: Needs, owner_uid: str, made_by: DeviceClaim | None = None
    ) -> None:
        claim = DeviceClaim(f"claim {next(self._serial)}", namespace, name, "", needs, owner_uid)
        if made_by is not None:
            claim = replace(claim, protected=True, for_extended_resources=made_by.for_extended_resources)
        self._api.put(claim)

    def _claim_changed(self, old: DeviceClaim | None, new: DeviceClaim | None) -> None:
        for claim, file in ((old, self._of_pod.discard), (new, self._of_pod.add)):
            if claim is not None:
                for uid in filter(None, (claim.owner_uid, *(each.uid for each in claim.consumers))):
                    file(uid, claim.uid)
        # A write can land after its pod has gone.
        for consumer in new.consumers if old and new else ():
            if consumer.resource == "pods" and consumer.uid not in self._api.objects:
                self._free_soon(consumer.uid)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and not new and self._of_pod.under(old.uid):
            self._free_soon(old.uid)

    def _free_soon(self, pod_uid: str) -> None:
        self._api.clock.once_within(
            (self, pod_uid), self._api.timing.controller, partial(self._free, pod_uid)
        )

    def _free(self, pod_uid: str) -> None:
        for uid in list(self._of_pod.under(pod_uid)):
            claim = self._api.objects[uid]
            assert isinstance(claim, DeviceClaim)
            if claim.owner_uid == pod_uid:
                self._api.delete(uid)
            else:
                self._api.put(without_consumer(claim, pod_uid))


def without_consumer(claim: DeviceClaim, pod_uid: str) -> DeviceClaim:
    """The claim as it is once this pod has ended."""
    return _with_consumers(claim, tuple(each for each in claim.consumers if each.uid != pod_uid))


def _with_consumers(claim: DeviceClaim, consumers: tuple[devices_wire.Consumer, ...]) -> DeviceClaim:
    return replace(claim, consumers=consumers, allocation=claim.allocation if consumers else None)
