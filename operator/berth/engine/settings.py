"""What an installation chooses once, at start."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    scheduler_names: frozenset[str] = frozenset({"berth"})
    """Pods with one of these as their `schedulerName` are Berth's."""

    evicts: bool = True
    """Whether taints move Berth's pods off their nodes."""

    preempts: bool = True

    namespaces: frozenset[str] | None = None
    """If given, no pod elsewhere is bound, evicted or preempted."""

    contention_wait: float = 5.0
    """Seconds for which a pod gives way to another scheduler's new pods. With 0 it never gives way."""

    placeholder_namespace: str = ""
    """Where Berth makes the pods that show kube-scheduler what room it keeps. If empty, it makes none."""

    gang_wait: float = 300.0
    """Seconds after which the first job in a line begins to keep freed room for itself."""

    gang_repair_wait: float = 600.0
    """Seconds after which a gang that runs without its quorum is restarted whole."""
    guests: frozenset[str] = frozenset()
    """Other schedulers, whose pods a simulation places too. No policy applies to them."""

    seed: int | None = None
    """Makes the choice between equally good nodes repeatable."""

    def covers(self, namespace: str) -> bool:
        return self.namespaces is None or namespace in self.namespaces
