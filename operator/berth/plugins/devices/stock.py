"""A class's devices, counted as if they were a resource of each node."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from berth.model.devices.device_claims import Alternative
from berth.model.policies.queue import OF_A_CLASS
from berth.model.values.frozen import EMPTY
from berth.plugins import Cluster, Ints, Node, Pod, Rows
from berth.plugins.devices.matching import Matcher
from berth.plugins.devices.survey import Survey
from berth.plugins.devices.wants import class_serving


class Stock(NamedTuple):
    free: Ints
    in_use: Ints
    asked: int
    """By the pod."""
    sizes: Counter[int]
    """How many allocated claims hold so many."""


def stock_of(resource: str, pod: Pod, cluster: Cluster) -> Stock | None:
    """None if the resource does not stand for a class. Devices that several nodes reach are left out."""
    serving = class_serving(resource, cluster)
    if serving is None and not resource.endswith(OF_A_CLASS):
        return None
    name, survey = serving.name if serving else resource.removesuffix(OF_A_CLASS), Survey(pod, cluster)
    firsts = (request[0] for needs in survey.needs for request in needs.requests if request)
    asked = sum(each.count or 0 for each in firsts if each.class_name == name and not each.admin)
    sizes = Counter({size: n for (of, size), n in cluster.devices.sizes.items() if of == name})
    # A resource that a class serves may come from a device plugin on some nodes.
    has, used = cluster.nodes.allocatable(resource), cluster.pods.requested(resource)
    free, in_use = devices_of(name, cluster)
    return Stock(np.where(has > 0, has - used, free), np.where(has > 0, used, in_use), asked, sizes)


def devices_of(name: str, cluster: Cluster) -> tuple[Ints, Ints]:
    """How many of a class's devices are free on each node, and how many in use."""
    matcher, anything = Matcher(cluster), Alternative("", name, (), 1, False, (), EMPTY)

    def count(node: Node, free: bool) -> int:
        own = (match for match in matcher.on(node, anything) if match.device.node_name and not match.error)
        return sum(matcher.is_free(match, anything) == free for match in own)

    def column(free: bool) -> Ints:
        def compute(rows: Rows) -> Ints:
            return np.array([count(node, free) for node in cluster.nodes.at(rows)], np.int64)

        return cluster.nodes.by_load((Stock, name, matcher.key, free), compute)

    return column(True), column(False)
