"""What the DaemonSet controller would do."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from berth.model.nodes.taint import NO_EXECUTE, NO_SCHEDULE
from berth.model.pods.pod import Pod
from berth.model.values.selector import EVERYTHING, NodeTerm, Selector
from berth.plugins import Cluster
from berth.whatif.world import Stage


def superseded(patterns: Sequence[Pod], cluster: Cluster) -> list[Pod]:
    """The running pods of DaemonSets with the same names. A node never has two of one DaemonSet."""
    owners = {(pod.namespace, pod.owner.kind, pod.owner.name) for pod in patterns if pod.owner}
    running = cluster.pods if owners else ()
    return [pod for pod in running if pod.owner and (pod.namespace, pod.owner.kind, pod.owner.name) in owners]


def daemon_pods(pattern: Pod, stage: Stage) -> Iterator[Pod]:
    """One for each node that the pattern chooses and tolerates, and held to that node."""
    nodes, spec = stage.cluster.nodes, pattern.spec
    tolerated = nodes.untolerated(spec.tolerations, (NO_SCHEDULE, NO_EXECUTE)) == 0
    for node in nodes.at((nodes.matching(spec.required_nodes) & tolerated).nonzero()[0]):
        only = replace(
            spec.required_nodes, terms=(NodeTerm(EVERYTHING, Selector.of({"metadata.name": node.name})),)
        )
        yield replace(
            pattern,
            uid=f"{pattern.uid}/{node.name}",
            name=f"{pattern.name}-{node.name}",
            spec=replace(spec, required_nodes=only),
        )
