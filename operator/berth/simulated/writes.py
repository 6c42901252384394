"""Carries out the engine's decisions on the simulated API server, as `service` does on a real one."""

from collections.abc import Callable
from functools import partial
from typing import Any

from msgspec.structs import replace

from berth.engine import decisions as asked
from berth.engine.core.spared_losses import is_spared
from berth.engine.decisions import Decision, Removal, WriteRefused
from berth.engine.drains.clock import CONDITION as TAINT_CLOCK
from berth.engine.scheduler import Scheduler
from berth.engine.stored_reasons import LAST_WAIT, conditions_for
from berth.model import wire
from berth.model.api.custom import CustomObject
from berth.model.devices.device_claims import DeviceClaim
from berth.model.pods.placeholder import PLACEHOLDER, TOP_CLASS
from berth.model.pods.pod import Pod, parse_pod
from berth.model.policies.eviction import DrainRule
from berth.model.policies.rebalance import RebalanceRule, RecordedMove
from berth.model.storage.storage import Claim, PersistentVolume
from berth.model.values.quantity import spelled
from berth.plugins import Patch
from berth.simulated.api_server import ApiServer, with_condition
from berth.simulated.controllers.budgets import Budgets
from berth.simulated.controllers.device_claims import DeviceClaims
from berth.simulated.controllers.volumes import Volumes

_TOP_PRIORITY = 1_000_000_000
"""That of the PriorityClass `TOP_CLASS`."""


class Writes:
    scheduler: Scheduler

    def __init__(self, api: ApiServer, budgets: Budgets, devices: DeviceClaims, volumes: Volumes) -> None:
        self._api, self._budgets, self._devices, self._volumes = api, budgets, devices, volumes
        self.on_removal: list[Callable[[Removal, Pod], None]] = []
        """Told of each pod that is about to be deleted at the engine's request."""
        self.recorded_moves: dict[str, list[RecordedMove]] = {}
        self.awaited_replacements: dict[str, list[RecordedMove]] = {}
        """What the status of each RebalancePolicy has, and that of each EvictionPolicy."""
        self._by_type: dict[type[Decision], Callable[[Any], None]] = {
            asked.Bind: self._bind,
            asked.Report: self._report,
            asked.Nominate: self._nominate,
            asked.PreBind: self._pre_bind,
            asked.GiveBack: self._give_back,
            asked.Preempt: self._remove,
            asked.RestartGang: self._remove,
            asked.Evict: self._remove,
            asked.MoveOut: self._remove,
            asked.MovesChanged: self._record_moves,
            asked.DrainNews: self._record_drains,
            asked.KeepClock: self._keep_clock,
            asked.AddPlaceholder: self._add_placeholder,
            asked.RemovePlaceholder: self._remove_placeholder,
        }

    def send(self, decision: Decision) -> None:
        """It is carried out when a write's time has passed, unless Berth has been restarted by then."""
        if self._api.timing.write:
            self._api.clock.after(self._api.timing.write, partial(self._arrive, decision, self.scheduler))
        else:
            self.carry_out(decision)

    def carry_out(self, decision: Decision) -> None:
        """An event or a log line changes nothing, and there are no extenders to ask."""
        if write := self._by_type.get(type(decision)):
            write(decision)

    def refuse(self, decision: Decision, why: str, in_doubt: bool = False) -> None:
        """Answers as if the write had failed. `in_doubt` is for a reply that was lost."""
        scheduler, now = self.scheduler, self._api.clock.now
        match decision:
            case asked.Bind():
                scheduler.bind_failed(decision.pod.uid, why, now)
            case asked.PreBind():
                scheduler.pre_bind_ended(decision, WriteRefused(why), now)
            case asked.Preempt() | asked.RestartGang() | asked.Evict() | asked.MoveOut():
                for victim in decision.victims:
                    scheduler.removal_ended(decision, victim.uid, why, in_doubt, now)
            case asked.AddPlaceholder():
                scheduler.placeholder_refused(decision.name, now)

    def _arrive(self, decision: Decision, sender: Scheduler) -> None:
        if sender is self.scheduler:
            self.carry_out(decision)

    def _pending(self, uid: str) -> Pod | None:
        pod = self._api.pod(uid)
        return pod if pod and not pod.node_name else None

    def _bind(self, bind: asked.Bind) -> None:
        if pod := self._pending(bind.pod.uid):
            self._api.put(replace(pod, node_name=bind.node, nominated_node="", conditions=()))
        else:
            self.refuse(bind, "the pod has gone, or has a node")

    def _report(self, report: asked.Report) -> None:
        if pod := self._pending(report.pod.uid):
            others = (each for each in pod.conditions if each.type not in ("PodScheduled", LAST_WAIT))
            told = replace(pod, conditions=(*others, *conditions_for(report.why)))
            if report.nominated_node is not None:
                told = replace(told, nominated_node=report.nominated_node)
            if told != pod:
                self._api.put(told)

    def _nominate(self, nominee: asked.Nominate) -> None:
        if pod := self._pending(nominee.pod.uid):
            self._api.put(replace(pod, nominated_node=nominee.node))

    def _keep_clock(self, keep: asked.KeepClock) -> None:
        if pod := self._api.pod(keep.pod.uid):
            status = "True" if keep.message else ""
            self._api.put(
                with_condition(pod, wire.Condition(TAINT_CLOCK, status, "CountingDown", keep.message))
            )

    def _pre_bind(self, writes: asked.PreBind) -> None:
        self.scheduler.pre_bind_ended(writes, self._patch_in_order(writes.patches), self._api.clock.now)

    def _give_back(self, writes: asked.GiveBack) -> None:
        self._patch_in_order(writes.patches)

    def _patch_in_order(self, patches: tuple[Patch, ...]) -> WriteRefused | None:
        for made, patch in enumerate(patches):
            if refusal := self._patch(patch):
                return WriteRefused(refusal, made)
        return None

    def _patch(self, patch: Patch) -> str | None:
        match target := patch.target:
            case DeviceClaim():
                return self._devices.write(patch, target)
            case Claim() | PersistentVolume():
                return self._volumes.write(patch, target)
            case CustomObject():
                present = self._api.objects.get(target.uid)
                if (
                    not isinstance(present, CustomObject)
                    or present.resource_version != target.resource_version
                ):
                    return f"{target.name} has been modified"
                body = {key: part for key, part in patch.body.items() if patch.subresource in ("", key)}
                self._api.put(present.patched(body))
        return None

    def _remove(self, removal: Removal) -> None:
        is_eviction, reason = _manner_of(removal)
        for victim in removal.victims:
            pod = self._api.pod(victim.uid)
            # An empty refusal says that the pod had gone already.
            refusal = "" if pod is None else None
            if pod is not None and is_eviction:
                refusal = self._budgets.refusal(pod)
            self.scheduler.removal_ended(removal, victim.uid, refusal, pod is None, self._api.clock.now)
            if pod is not None and refusal is None and not pod.terminating:
                for listener in self.on_removal:
                    listener(removal, pod)
                if is_spared(removal, pod, self.scheduler.cluster.objects):
                    self._api.untracked.add(pod.uid)
                self._api.delete_pod(pod.uid, reason)

    def _record_moves(self, _: asked.MovesChanged) -> None:
        scheduler = self.scheduler
        names = [rule.name for rule in scheduler.cluster.objects.all(RebalanceRule)]
        self.recorded_moves = {name: scheduler.rebalancer.mover.under_way(name) for name in names}
        scheduler.moves_recorded(self.recorded_moves, self._api.clock.now)

    def _record_drains(self, _: asked.DrainNews) -> None:
        names = [rule.name for rule in self.scheduler.cluster.objects.all(DrainRule)]
        self.awaited_replacements = {name: self.scheduler.evictor.awaited(name) for name in names}

    def _add_placeholder(self, wanted: asked.AddPlaceholder) -> None:
        namespace = self.scheduler.settings.placeholder_namespace
        amounts = wire.Requirements({name: spelled(name, amount) for name, amount in wanted.requests.items()})
        spec = wire.PodSpec(
            priority=_TOP_PRIORITY if wanted.priority_class == TOP_CLASS else wanted.pod.priority,
            priority_class_name=wanted.priority_class,
            containers=(wire.Container(resources=amounts),),
            scheduling_gates=(wire.Named(PLACEHOLDER),),
        )
        uid = _placeholder_uid(namespace, wanted.name)
        metadata = wire.Metadata(wanted.name, namespace, uid, labels={PLACEHOLDER: "true"})
        self._api.put(parse_pod(wire.Pod(metadata, spec, wire.PodStatus(nominated_node_name=wanted.node))))

    def _remove_placeholder(self, gone: asked.RemovePlaceholder) -> None:
        self._api.delete(_placeholder_uid(self.scheduler.settings.placeholder_namespace, gone.name))


def _manner_of(removal: Removal) -> tuple[bool, str]:
    """Whether it goes through the Eviction API, and the reason of the pod's `DisruptionTarget`."""
    if isinstance(removal, asked.Preempt | asked.RestartGang):
        return False, asked.PREEMPTED
    if isinstance(removal, asked.MoveOut) or removal.respects_budgets:
        return True, "EvictionByEvictionAPI"
    return False, "DeletionByEvictionPolicy" if removal.policy else "DeletionByTaintManager"


def _placeholder_uid(namespace: str, name: str) -> str:
    """The same as a manifest of that name gets."""
    return f"Pod/{namespace}/{name}"
