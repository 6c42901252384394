"""The words in which a scene is written. A scene is a list of steps, and prints as the code that makes it.

Amounts are whole GPUs, CPUs and GiB. Times are seconds from the start.
"""

from typing import Literal

import msgspec

GPU, CPU, MEMORY = RESOURCES = "gpu", "cpu", "memory"
SYSTEM_PRIORITY = 2_000_000_000


class Step(msgspec.Struct, frozen=True, kw_only=True, repr_omit_defaults=True):
    at: int = 0


class Devices(Step, frozen=True):
    """GPUs are devices that pods claim, and not a device plugin's resource. It comes first in a scene."""


class Metrics(Step, frozen=True):
    """The cluster serves metrics from now on."""


class Node(Step, frozen=True):
    name: str
    gpus: int = 0
    cpus: int = 64
    memory: int = 64
    rack: str = "r1"
    model: str = "h100"
    avoided: bool = False
    """Whether it has a `PreferNoSchedule` taint."""


class Queue(Step, frozen=True):
    """A later one of the same name is an edit."""

    name: str
    guaranteed: dict[str, int] = {}
    limit: dict[str, int] = {}
    weight: int = 1
    min_runtime: int = 0

    @property
    def is_valid(self) -> bool:
        return all(self.limit.get(name, amount) >= amount for name, amount in self.guaranteed.items())


class Work(Step, frozen=True):
    """A workload whose pods are alike."""

    name: str
    queue: str = ""
    kind: Literal["Pods", "Deployment", "StatefulSet", "Job", "Driver"] = "Pods"
    """A Driver is one pod that makes the others once it runs. Its group's `minResources` covers them all."""
    pods: int = 1
    gpus: int = 0
    cpus: int = 0
    memory: int = 0
    priority: int = 0
    preempts: bool = True
    model: str = ""
    """The only model of node that it may use."""
    quorum: int = 0
    """With one, it is a gang."""
    same_rack: bool = False
    also_in: str = ""
    """The Queue of every second member of a gang of bare pods."""
    claim: Literal["own", "shared", "all", "other class"] = "own"
    """How it asks for GPUs that are devices. The other class selects the same devices as the usual one."""
    runs: int = 0
    """For so long, or with 0 for ever."""
    waves: int = 1
    """A Job needs this many completions for each of its `pods`."""
    backoff_limit: int = 6
    ignores_disruption: bool = False
    """Whether a Job's failure policy does."""
    grace: int = 30
    stops: int = 1
    """It takes so long to stop, within its grace period."""
    hangs: bool = False
    """Once deleted, it never goes."""
    tolerates: int = 300
    """For so long it stays on a node that has failed."""
    budget: int | None = None
    """How many of its pods may be unavailable."""
    protection: Literal["", "annotation", "training", "restarts group"] = ""
    """A reason why no move may take it."""
    prefers: Literal["", "spread", "apart", "h100"] = ""
    """Over racks, from its own pods on one node, or that model."""
    uses_cpus: int = 0
    uses_memory: int = 0
    """What each pod is measured to use, if that is not what it requests."""

    @property
    def is_service(self) -> bool:
        return self.kind in ("Deployment", "StatefulSet")

    @property
    def has_controller(self) -> bool:
        return self.is_service or self.kind == "Job"

    @property
    def shares_a_claim(self) -> bool:
        return self.claim == "shared"


class Delete(Step, frozen=True):
    work: str


class DeletePod(Step, frozen=True):
    """The owner deletes the oldest running pod of this work."""

    work: str


class Rollout(Step, frozen=True):
    """As `kubectl rollout restart`."""

    work: str


class FailNode(Step, frozen=True):
    node: str


class RemoveNode(Step, frozen=True):
    node: str


class Drain(Step, frozen=True):
    """The node gets the taint of an EvictionPolicy that has default settings."""

    node: str


class Rebalance(Step, frozen=True):
    """A RebalancePolicy."""

    goals: tuple[Literal["MakeRoom", "Repair", "Relieve", "Consolidate"], ...]
    min_age: int = 300


class Restart(Step, frozen=True):
    """Berth is killed, and starts again at once."""


Scene = list[Step]


def as_code(scene: Scene) -> str:
    return "[\n" + "".join(f"        {step!r},\n" for step in scene) + "    ]"
