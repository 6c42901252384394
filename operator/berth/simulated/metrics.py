"""The metrics API, and the operator's polling of it."""

from collections.abc import Callable, Collection, Iterable
from functools import partial

from berth.model.api.kind import CATCHING_UP, unavailable
from berth.model.nodes.load import NODE_SAMPLES, NodeSample, sample_uid
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.policies.rebalance import PodSample, RebalanceRule, pod_sample
from berth.model.record import Record
from berth.model.values.quantity import CPU, MEMORY, exact, rounded
from berth.simulated.annotations import CPU_USE, MEMORY_USE
from berth.simulated.api_server import ApiServer

Use = tuple[int, int]
"""Millicores and bytes."""


def annotated_use(pod: Pod) -> Use:
    """What its annotations say, and otherwise what it requests."""
    keys = {CPU: CPU_USE, MEMORY: MEMORY_USE}
    stated = rounded(
        exact({name: pod.annotations[key] for name, key in keys.items() if key in pod.annotations})
    )
    return stated.get(CPU, pod.takes(CPU)), stated.get(MEMORY, pod.takes(MEMORY))


class Metrics:
    def __init__(self, api: ApiServer, to_examine: Callable[[Collection[str]], list[str]]) -> None:
        """`to_examine` is the engine's `Rebalancer.nodes_to_examine`."""
        self._api, self._to_examine = api, to_examine
        self.use_of: Callable[[Pod], Use] = annotated_use
        self.idle_use: dict[str, Use] = {}
        """By node, what it uses besides its pods."""
        self.unmeasured: set[str] = set()
        """The nodes that have no samples."""
        self._is_served = False
        self._samples: dict[type[Record], dict[str, Record]] = {NodeSample: {}, PodSample: {}}
        self._examined: set[str] = set()
        self._is_polled = any(api.all(RebalanceRule))
        api.watch(RebalanceRule, lambda *_: self._follow_the_policies())

    def poll_afresh(self) -> None:
        """A new operator knows nothing of the nodes' load."""
        self._is_polled = False
        self._follow_the_policies()

    def _follow_the_policies(self) -> None:
        """The operator polls only while there is a RebalancePolicy, and the first answer takes a moment."""
        api, was_polled = self._api, self._is_polled
        self._is_polled = any(api.all(RebalanceRule))
        notice = unavailable(NODE_SAMPLES, CATCHING_UP)
        if self._is_polled and not was_polled and api.timing.poll and notice.uid not in api.objects:
            api.put(notice)
            api.clock.after(api.timing.poll, partial(api.delete, notice.uid))

    def serve(self, every: float) -> None:
        """Measures the nodes now, and from now on."""
        self.measure()
        self._api.clock.at(self, self._api.clock.now + every, lambda: self.serve(every))

    def measure(self) -> None:
        self._is_served = True
        names = [node.name for node in self._api.all(Node) if node.name not in self.unmeasured]
        self._keep_only(NodeSample, map(self._sample_of, names))
        self._measure_pods()

    def answer_the_engine(self) -> None:
        """The operator looks each second for nodes whose pods the engine has asked about."""
        if self._is_served and not self._examined.issuperset(self._to_examine(self._examined)):
            self._api.clock.once_within((self, PodSample), 1.0, self._measure_pods)

    def _measure_pods(self) -> None:
        nodes = self._to_examine(self._examined)
        self._examined = set(nodes)
        pods = (pod for name in nodes for pod in self._api.pods_on(name))
        self._keep_only(PodSample, (pod_sample(pod, *self.use_of(pod)) for pod in pods))

    def _sample_of(self, node: str) -> NodeSample:
        uses = [self.idle_use.get(node, (0, 0)), *map(self.use_of, self._api.pods_on(node))]
        cpu, memory = map(sum, zip(*uses, strict=True))
        return NodeSample(sample_uid(node), "", node, cpu, memory, self._api.clock.now)

    def _keep_only(self, kind: type[Record], samples: Iterable[Record]) -> None:
        old, self._samples[kind] = self._samples[kind], {each.uid: each for each in samples}
        for uid in [uid for uid in old if uid not in self._samples[kind]]:
            self._api.delete(uid)
        for uid, sample in self._samples[kind].items():
            if old.get(uid) != sample:
                self._api.put(sample)
