"""Keeps a gang within few domains of its preferred levels. It only orders the choices, and rules none out.

A domain is named by its own label and those of the wider levels, so two blocks may each have a rack 1.
"""

from collections.abc import Sequence

import numpy as np

from berth.engine.placement import room
from berth.model.pods.pod import Pod
from berth.plugins import Cluster, Ints, Mask

_DOMAINS_TRIED = 8


def holding_all(
    levels: Sequence[str], pods: Sequence[Pod], usable: Mask, cluster: Cluster
) -> list[dict[str, str]]:
    """The labels of the last level's domains that seem to have room for all the pods, the tightest first."""
    codes = _codes_by_level(levels, cluster)[-1]
    kinds = {pod.spec: pod for pod in pods}.values()
    enough = room.slots_by_domain(codes, pods, usable, cluster) >= len(pods)
    if all(room.one_to_a_node(pod.spec) for pod in kinds):
        enough &= np.bincount(codes, usable) >= len(pods)
    largest = max(kinds, key=lambda pod: room.shares(pod, cluster))
    roominess = np.bincount(codes, _slots(largest, usable, cluster))
    tightest = sorted((code for code in enough.nonzero()[0] if code), key=lambda code: roominess[code])
    hosts = (cluster.nodes[int((codes == code).argmax())] for code in tightest[:_DOMAINS_TRIED])
    return [{key: host.labels[key] for key in levels if key in host.labels} for host in hosts]


def nearest(levels: Sequence[str], pod: Pod, left: int, feasible: Mask, cluster: Cluster) -> Mask:
    """The feasible nodes to choose among, for the first of `left` members.

    At each level those are beside its peers, or else in the tightest domain that holds all who are left, or
    else in the roomiest.
    """
    if not levels:
        return feasible
    peers = cluster.pods.holding(pod.gang) > 0 if pod.gang else feasible
    slots = _slots(pod, feasible, cluster)
    for codes in _codes_by_level(levels, cluster):
        open_domains = np.unique(codes[feasible & (codes > 0)])
        if not len(open_domains):
            continue
        occupied = np.intersect1d(open_domains, codes[peers])
        choices = occupied if len(occupied) else open_domains
        roominess = np.bincount(codes, slots)[choices]
        tightness = np.where(roominess >= left, roominess, np.inf)
        best = tightness.argmin() if roominess.max() >= left else roominess.argmax()
        feasible = feasible & (codes == choices[best])
    return feasible


def _slots(pod: Pod, usable: Mask, cluster: Cluster) -> Ints:
    slots: Ints = room.slack(pod, cluster).astype(np.int64) * usable
    return slots.clip(max=1) if room.one_to_a_node(pod.spec) else slots


def _codes_by_level(levels: Sequence[str], cluster: Cluster) -> list[Ints]:
    """Each node's domain, which is 0 if it lacks that level's label."""
    path, found = np.zeros(len(cluster.nodes), np.int64), []
    for domains in map(cluster.nodes.label, levels):
        path = np.unique(path * len(domains.values) + domains.codes, return_inverse=True)[1]
        found.append(np.where(domains.codes > 0, path + 1, 0))
    return found
