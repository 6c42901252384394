"""Taints and tolerations."""

import re
from collections.abc import Iterable

from berth.model.record import Value

NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE = "NoSchedule", "PreferNoSchedule", "NoExecute"
_PLAIN_DECIMAL = re.compile(r"0|-?[1-9][0-9]{0,18}")


class Taint(Value, frozen=True):
    """A taint of a node or a device."""

    key: str
    value: str
    effect: str


CORDON = Taint("node.kubernetes.io/unschedulable", "", NO_SCHEDULE)


class Toleration(Value, frozen=True):
    """A toleration of a pod or of a device request."""

    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    seconds: int | None = None

    @property
    def readable(self) -> bool:
        """Whether Berth knows the operator. It must not guess the meaning of one from a newer Kubernetes."""
        return self.operator in ("Equal", "Exists", "Gt", "Lt")

    def concerns(self, taint: Taint) -> bool:
        return self.effect in ("", taint.effect) and self.key in ("", taint.key)

    def tolerates(self, taint: Taint) -> bool:
        return self.concerns(taint) and (
            self.operator == "Exists"
            or (self.value == taint.value if self.operator == "Equal" else self._bounds(taint))
        )

    def _bounds(self, taint: Taint) -> bool:
        """Whether the taint's value is greater than the toleration's under `Gt`, or less under `Lt`."""
        value, bound = _int64(taint.value), _int64(self.value)
        if value is None or bound is None:
            return False
        return (self.operator == "Gt" and value > bound) or (self.operator == "Lt" and value < bound)


def _int64(text: str) -> int | None:
    return int(text) if _PLAIN_DECIMAL.fullmatch(text) and -(2**63) <= int(text) < 2**63 else None


def untolerated(
    taints: Iterable[Taint], tolerations: tuple[Toleration, ...], effects: tuple[str, ...]
) -> list[Taint]:
    return [
        taint
        for taint in taints
        if taint.effect in effects and not any(toleration.tolerates(taint) for toleration in tolerations)
    ]
