"""What the goals ask for, and what keeps their plans out of each other's way."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

from berth.engine.core.timers import Timers
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import RebalanceRule

if TYPE_CHECKING:
    from berth.engine.rebalancing.relocation import Relocator


class Move(NamedTuple):
    pod: Pod
    target: str
    rule: RebalanceRule


@dataclass(eq=False)
class MovePlan:
    """Moves that together improve one goal's measure. No move's target is another's source."""

    relocator: "Relocator"
    moves: list[Move]
    """Those whose pods are yet to be evicted, in the order in which they were proven."""
    purpose: str
    """Ends a sentence, as in "to empty the node"."""
    is_worthwhile: Callable[["MovePlan", str], bool] = lambda plan, source: True
    """Asked before each eviction, with the node that the pod would leave."""
    nominees: dict[str, str] = field(default_factory=dict)
    """By UID, the nodes of the pods that it makes room for."""
    leaving: list[Pod] = field(default_factory=list)
    """The pods that it counts on, and that are on their way out already."""

    def __post_init__(self) -> None:
        self.sources = {pod.node_name for pod in (*(move.pod for move in self.moves), *self.leaving)}
        self.stuck_for, self.stuck_since, self.retry_at = 0.0, float("inf"), float("-inf")
        """How long it has waited for anything but the rate since its last eviction, up to `stuck_since`."""

    def message(self, move: Move) -> str:
        route = f"from {move.pod.node_name} to {move.target}"
        return f"{route} under RebalancePolicy {move.rule.name}, {self.purpose}"


class OffLimits:
    def __init__(self, timers: Timers) -> None:
        self._timers = timers
        self.sources: set[str] = set()
        """The nodes that plans are moving pods from."""
        self.resting: set[str] = set()
        """The nodes and nominees of plans that failed, and controllers whose replacements went astray."""
        self.on_release: Callable[[], None] = lambda: None

    def rest(self, key: str, seconds: float) -> None:
        def release() -> None:
            self.resting.discard(key)
            self.on_release()

        self.resting.add(key)
        self._timers.at((self, key), self._timers.now + seconds, release)
