"""Taints and tolerations."""

from collections.abc import Iterable

from berth.model.record import Value

NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE = "NoSchedule", "PreferNoSchedule", "NoExecute"


class Taint(Value, frozen=True):
    key: str
    value: str
    effect: str


CORDON = Taint("node.kubernetes.io/unschedulable", "", NO_SCHEDULE)


class Toleration(Value, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""
    seconds: int | None = None

    @property
    def readable(self) -> bool:
        """False for an operator from a newer Kubernetes, whose meaning Berth must not guess."""
        return self.operator in ("Equal", "Exists")

    def concerns(self, taint: Taint) -> bool:
        return self.effect in ("", taint.effect) and self.key in ("", taint.key)

    def tolerates(self, taint: Taint) -> bool:
        return self.concerns(taint) and (
            self.operator == "Exists" or (self.operator == "Equal" and self.value == taint.value)
        )


def untolerated(
    taints: Iterable[Taint], tolerations: tuple[Toleration, ...], effects: tuple[str, ...]
) -> list[Taint]:
    return [
        taint
        for taint in taints
        if taint.effect in effects and not any(toleration.tolerates(taint) for toleration in tolerations)
    ]
