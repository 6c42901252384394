"""The disruption controller, and the API server's verdict on an eviction."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec
from msgspec import Meta
from msgspec.structs import replace

from berth.model import wire
from berth.model.pods.pod import Pod
from berth.model.workloads import groupings
from berth.model.workloads.groupings import Budget
from berth.simulated.api_server import is_serving
from berth.simulated.controllers.workloads import Workload, Workloads
from berth.state.selector_index import SelectorIndex

Share = Annotated[int, Meta(ge=0)] | Annotated[str, Meta(pattern=r"^[0-9]{1,9}%$")] | None


class _Spec(wire.Wire):
    selector: wire.LabelSelector | None = None
    min_available: Share = None
    max_unavailable: Share = None
    unhealthy_pod_eviction_policy: str = ""


class _Status(wire.Wire):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    disrupted_pods: dict[str, Any] | None = None
    current_healthy: int = 0
    desired_healthy: int = 0


class WireBudget(groupings.WireBudget):
    """With what the operator leaves to the API server to judge."""

    spec: _Spec = msgspec.field(default_factory=_Spec)  # type: ignore[assignment]
    status: _Status = msgspec.field(default_factory=_Status)  # type: ignore[assignment]

    def forget_status(self) -> None:
        self.status = _Status()


@dataclass(eq=False)
class _Tally:
    """One budget's count of its pods."""

    record: Budget
    written: WireBudget
    healthy: int = 0
    modelled: Counter[Workload] = field(default_factory=Counter)
    """How many pods it covers of each workload whose controller is modelled."""
    others: int = 0
    """Any other workload is taken to want the pods that it had when the budget came."""
    healthy_at_first: int = 0

    @property
    def desired(self) -> int:
        spec, status = self.written.spec, self.written.status
        if status != _Status():
            return status.desired_healthy
        expected = self.others + sum(dict(each.scale for each in +self.modelled).values())
        if spec.max_unavailable is not None:
            return max(0, expected - scaled(spec.max_unavailable, expected))
        return expected if spec.min_available is None else scaled(spec.min_available, expected)

    @property
    def surplus(self) -> int:
        """Healthy pods beyond those desired. A status that the budget came with is believed."""
        if (status := self.written.status) == _Status():
            return self.healthy - self.desired
        stated = status.disruptions_allowed or min(0, status.current_healthy - status.desired_healthy)
        return stated + self.healthy - self.healthy_at_first

    @property
    def lets_unready_go(self) -> bool:
        always = self.written.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        return always or (self.surplus >= 0 and self.desired > 0)


class Budgets:
    def __init__(self, workloads: Workloads) -> None:
        self._workloads, self._api = workloads, workloads.api
        self._tallies: dict[str, _Tally] = {}
        self._index: SelectorIndex[_Tally] = SelectorIndex()
        self._api.watch(Pod, self._pod_changed)
        self._api.watch(Budget, self._budget_changed)

    def follow(self, budgets: Iterable[WireBudget], unseen: Iterable[Pod] = ()) -> None:
        """Keeps their status from now on. `unseen` are pending pods that the simulation leaves out."""
        added = {}
        for written in budgets:
            self._forget(written.metadata.uid)
            tally = added[written.metadata.uid] = _Tally(groupings.parse_budget(written), written)
            self._index.add(tally, tally.record.selector, tally.record.namespace)
        self._tallies |= added
        for pod in (*self._api.all(Pod), *unseen) if added else ():
            for tally in (each for each in self._covering(pod) if each.record.uid in added):
                self._count(tally, pod, +1)
                tally.others += not (pod.terminating or self._workloads.of(pod))
        for tally in added.values():
            tally.healthy_at_first = tally.healthy
            self._write_status(tally)

    def guarding(self, pod: Pod) -> list[Budget]:
        """Those that the pod's eviction must pass, each with what it allows now."""
        if pod.phase == "Pending" or pod.terminating:
            return []
        found = self._covering(pod)
        if len(found) == 1 and not pod.ready and found[0].lets_unready_go:
            return []
        return [each.record for each in found]

    def refusal(self, pod: Pod) -> str | None:
        """Why the API server would not evict the pod now."""
        budgets = self.guarding(pod)
        if len(budgets) > 1:
            names = ", ".join(sorted(each.name for each in budgets))
            return f"it has more than one PodDisruptionBudget ({names})"
        if budgets and not budgets[0].disruptions_allowed:
            return f"PodDisruptionBudget {budgets[0].name} allows no disruption now"
        return None

    def _covering(self, pod: Pod) -> list[_Tally]:
        candidates = self._index.candidates(pod.labels, pod.namespace)
        return [each for each in candidates if each.record.selector.matches(pod.labels)]

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not self._tallies:
            return
        concerned: dict[_Tally, None] = {}
        for pod, sign in ((old, -1), (new, +1)):
            if pod is not None:
                for tally in self._covering(pod):
                    self._count(tally, pod, sign)
                    concerned[tally] = None
        for tally in concerned:
            self._write_status(tally)

    def _count(self, tally: _Tally, pod: Pod, sign: int) -> None:
        tally.healthy += sign * is_serving(pod)
        if not pod.terminating and (workload := self._workloads.of(pod)):
            tally.modelled[workload] += sign

    def _write_status(self, tally: _Tally) -> None:
        tally.record = replace(tally.record, disruptions_allowed=max(0, tally.surplus))
        if self._api.objects.get(tally.record.uid) != tally.record:
            self._api.put(tally.record)

    def _budget_changed(self, old: Budget | None, new: Budget | None) -> None:
        if old and not new:
            self._forget(old.uid)

    def _forget(self, uid: str) -> None:
        if tally := self._tallies.pop(uid, None):
            self._index.remove(tally)


def scaled(share: int | str, total: int, round_up: bool = True) -> int:
    """A number of pods, which may be written as a percentage of the total."""
    if isinstance(share, int):
        return share
    hundredths = int(share.strip().removesuffix("%")) * total
    return -(-hundredths // 100) if round_up else hundredths // 100
