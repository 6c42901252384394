"""Rolling updates, in which an old pod stays until enough new ones have a node.

On a full pool that order matters: the new pods would fit in the place of the old, and yet none can start.
"""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from berth.model import wire
from berth.model.pod import Pod
from berth.model.quantity import nanos
from berth.whatif.budgets import Share, scaled

_COMPARED = {
    *("containers", "initContainers", "resources", "nodeSelector", "affinity", "tolerations"),
    *("topologySpreadConstraints", "priorityClassName", "runtimeClassName", "hostNetwork", "resourceClaims"),
}
"""The fields of a pod's spec that a snapshot keeps as they were written."""


class _Limits(wire.Wire):
    max_surge: Share = None
    max_unavailable: Share = None


class Strategy(wire.Wire):
    """`spec.strategy` of a Deployment or of Argo's Rollout, or a DaemonSet's `spec.updateStrategy`."""

    type: str = ""
    rolling_update: _Limits | None = None
    canary: _Limits | None = None
    blue_green: wire.Present | None = None

    @property
    def asks_for_surge(self) -> bool:
        return self.rolling_update is not None and self.rolling_update.max_surge not in (None, 0, "0%")


class Pace(NamedTuple):
    """How far a rollout may go above and below its number of replicas."""

    surge: int
    unavailable: int
    switches_at_once: bool = False
    """True if no old pod goes until all the new ones run."""


def pace_of(strategy: Strategy, replicas: int) -> Pace | None:
    """None if all the old pods go first."""
    if strategy.type == "Recreate":
        return None
    if strategy.blue_green is not None:
        return Pace(replicas, 0, switches_at_once=True)
    limits = strategy.rolling_update or strategy.canary or _Limits()
    surge = scaled("25%" if limits.max_surge is None else limits.max_surge, replicas)
    share = "25%" if limits.max_unavailable is None else limits.max_unavailable
    unavailable = scaled(share, replicas, round_up=False)
    # The controller allows one pod to be unavailable if both limits come to zero.
    return Pace(surge, unavailable if surge or unavailable else 1)


class Rollout(NamedTuple):
    """An update of a workload that runs."""

    title: str
    pace: Pace
    new: Sequence[Pod]
    old: Sequence[Pod]
    """Those that have a node."""
    is_certain: bool
    """False if the template differs in nothing that Berth can see, so that there may be no rollout at all."""


class Rolling:
    """One rollout under way. A new pod that has a node is taken to become ready."""

    def __init__(self, rollout: Rollout, has_node: Callable[[Pod], bool]) -> None:
        self._rollout, self._has_node = rollout, has_node
        self._old = deque(sorted(rollout.old, key=lambda pod: -(pod.created or 0)))
        self.not_created = deque(rollout.new)
        self.waiting: list[Pod] = []
        """The new pods that exist and have no node."""

    def next_round(self) -> tuple[list[Pod], list[Pod]]:
        """The old pods that the controller would delete now, and the new ones that it would then create."""
        replicas, (surge, unavailable, switches_at_once) = len(self._rollout.new), self._rollout.pace
        self.waiting = [pod for pod in self.waiting if not self._has_node(pod)]
        created = replicas - len(self.not_created)
        spare = len(self._old) + created - len(self.waiting) - (replicas - unavailable)
        if switches_at_once and (self.waiting or self.not_created):
            spare = 0
        going = [self._old.popleft() for _ in range(min(spare, len(self._old)))]
        allowed = replicas + surge - len(self._old) - created
        coming = [self.not_created.popleft() for _ in range(min(allowed, len(self.not_created)))]
        self.waiting += coming
        return going, coming

    def why_stuck(self) -> str | None:
        """Once no round changes anything: why the rollout has stopped, if it has."""
        if not self._old and not self.not_created:
            return None
        surge, unavailable, _ = self._rollout.pace
        return (
            f"The rollout of {self._rollout.title} stops with {len(self._old)} old pod(s) still running, "
            f"since its maxUnavailable comes to {unavailable} and its maxSurge to {surge}."
        )


def differs(template: wire.Pod, present: wire.Pod | wire.Template, annotations: Mapping[str, str]) -> bool:
    """Whether a template surely is not the one from which a pod, or a ReplicaSet, was made.

    Admission and defaults only add to a pod, so what the template leaves out proves nothing.
    `annotations` are the running pod's.
    """
    wanted, found = (_compared(each) for each in (template, present))
    # Helm charts restart their pods through a checksum in an annotation. A snapshot has no such key.
    written = template.metadata.annotations or {}
    return not _is_part_of(wanted, found) or any(annotations.get(k, v) != v for k, v in written.items())


def _compared(template: wire.Pod | wire.Template) -> dict[str, Any]:
    spec = {key: value for key, value in msgspec.to_builtins(template.spec).items() if key in _COMPARED}
    for container in (*spec.get("containers", ()), *spec.get("initContainers", ())):
        container.pop("volumeMounts", None)
    return spec | {"labels": template.metadata.labels or {}}


def _is_part_of(wanted: Any, found: Any, is_quantity: bool = False) -> bool:
    if isinstance(wanted, dict):
        return all(_entries_are_part_of(wanted, found or {}, is_quantity))
    if isinstance(wanted, list | tuple):
        return all(any(_is_part_of(item, other) for other in found or ()) for item in wanted)
    if is_quantity and found is not None:
        # The API server rewrites 1000m as 1.
        return nanos(wanted) == nanos(found)
    return bool(wanted == found)


def _entries_are_part_of(wanted: dict[str, Any], found: dict[str, Any], is_quantity: bool) -> Iterator[bool]:
    for key, value in wanted.items():
        yield _is_part_of(value, found.get(key), is_quantity or key in ("requests", "limits"))
