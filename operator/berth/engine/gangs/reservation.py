"""The room that is kept for one starving gang.

Stand-ins hold it. A nomination on the members themselves would stop autoscalers.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from berth.engine.ledger import Ledger
from berth.model.gang import Gang
from berth.model.pod import Pod
from berth.plugins import Cluster


class Reservation:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.gang: Gang | None = None
        self.stand_ins: dict[str, Pod] = {}

    def keep(self, gang: Gang, places: Iterable[tuple[Pod, str]]) -> None:
        """Takes the place of whatever was kept before."""
        stand_ins = (replace(pod, uid=f"room for {pod.uid}", node_name=node) for pod, node in places)
        self._replace(gang, {pod.uid: pod for pod in stand_ins})

    def release(self, gang: Gang) -> None:
        if self.gang == gang:
            self._replace(None, {})

    def _replace(self, gang: Gang | None, stand_ins: dict[str, Pod]) -> None:
        # Only those that go, since each withdrawal wakes other pods.
        for uid in self.stand_ins.keys() - stand_ins.keys():
            self._ledger.withdraw(uid)
        self.gang, self.stand_ins = gang, stand_ins
        for pod in stand_ins.values():
            self._ledger.nominate(pod, pod.node_name)


@contextmanager
def without_nominees(cluster: Cluster, uids: Iterable[str]) -> Iterator[None]:
    nominations = cluster.nominations
    dropped = [pod for pod in map(nominations.drop, uids) if pod is not None]
    try:
        yield
    finally:
        for pod in dropped:
            nominations.add(pod, pod.node_name)
