"""What an installation chooses once, at start."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    scheduler_names: frozenset[str] = frozenset({"berth"})
    """Pods with one of these as their `schedulerName` are Berth's."""

    evicts: bool = True
    """Whether taints move Berth's pods off their nodes."""

    preempts: bool = True

    guests: frozenset[str] = frozenset()
    """Other schedulers, whose pods a simulation places too. No policy applies to them."""

    unhurried: bool = False
    """Whether every rejected pod gets its remedy at once, however many others are ready."""

    seed: int | None = None
    """Makes the choice between equally good nodes repeatable."""
