"""Which evictions the API server would grant, as disruption budgets stand."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
from typing import Annotated, Any

from msgspec import Meta, field

from berth.model import groupings, wire
from berth.model.groupings import Budget
from berth.model.pod import Pod
from berth.plugins import Cluster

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

    spec: _Spec = field(default_factory=_Spec)  # type: ignore[assignment]
    status: _Status = field(default_factory=_Status)  # type: ignore[assignment]

    def forget_status(self) -> None:
        self.status = _Status()


@dataclass
class Allowance:
    name: str
    disruptions: int
    lets_unready_go: bool


class Budgets:
    def __init__(
        self, written: Mapping[tuple[str, str], WireBudget], cluster: Cluster, pending: list[Pod]
    ) -> None:
        self._written, self._cluster, self._pending = written, cluster, pending
        self._allowances: dict[str, Allowance] = {}

    def over(self, pod: Pod) -> list[Allowance]:
        """Those that the pod's eviction must pass. With more than one, the API server refuses it."""
        if pod.phase == "Pending":
            return []
        found = [
            self.allowance(b) for b in self._cluster.objects.selecting(Budget, pod.namespace, pod.labels)
        ]
        return [] if len(found) == 1 and not pod.ready and found[0].lets_unready_go else found

    def allowance(self, budget: Budget) -> Allowance:
        if budget.uid not in self._allowances:
            written = self._written[budget.namespace, budget.name]
            spec, status = written.spec, written.status
            if status == _Status():
                status = _worked_out(budget, spec, chain(self._cluster.pods, self._pending))
            always = spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            met = status.current_healthy >= status.desired_healthy > 0
            self._allowances[budget.uid] = Allowance(budget.name, status.disruptions_allowed, always or met)
        return self._allowances[budget.uid]


def _worked_out(budget: Budget, spec: _Spec, pods: Iterable[Pod]) -> _Status:
    """As the disruption controller would, taking each workload to have as many pods as it wants."""
    covered = [
        pod
        for pod in pods
        if pod.namespace == budget.namespace and not pod.terminating and budget.selector.matches(pod.labels)
    ]
    healthy, expected = sum(pod.ready for pod in covered), len(covered)
    if spec.max_unavailable is not None:
        desired = max(0, expected - scaled(spec.max_unavailable, expected))
    elif spec.min_available is not None:
        desired = scaled(spec.min_available, expected)
    else:
        return _Status()
    return _Status(1, max(0, healthy - desired), None, healthy, desired)


def scaled(share: int | str, total: int, round_up: bool = True) -> int:
    """A number of pods, which may be written as a percentage of the total."""
    if isinstance(share, int):
        return share
    hundredths = int(share.strip().removesuffix("%")) * total
    return -(-hundredths // 100) if round_up else hundredths // 100
