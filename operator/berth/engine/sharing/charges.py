"""What a pod costs its Queue: the rationed resources that it holds, and the devices that it really gets.

A device counts toward every rationed class that selects it, whichever class or resource the pod asked by.
"""

from collections.abc import Iterable, Iterator

from berth.model.devices.device_claims import Alternative, DeviceClaim, Needs
from berth.model.devices.devices import DeviceClass
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.policies.queue import OF_A_CLASS, Flavor, OfFlavor, resource_of
from berth.model.values.frozen import EMPTY, shared
from berth.model.values.quantity import Resources
from berth.plugins import Cluster
from berth.plugins.devices.matching import Matcher
from berth.plugins.devices.wants import class_resources, class_serving
from berth.plugins.preparation import PIECE, Allowance, OutOfWork
from berth.state.accounts import Charge, add_to
from berth.state.devices import Pool
from berth.state.lru import Lru
from berth.state.queue_tree import QueueTree
from berth.state.quotas import Pricing


class Charges(Pricing):
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._key: tuple[QueueTree, int] | None = None

    def charge(self, pod: Pod, node: str) -> Charge:
        """With no node, it is what the pod costs wherever it lands. A flavor is then not known."""
        self._follow_the_queues()
        charge = self._plain.get(pod.load) or self._plain_charge(pod)
        if self._classes and not pod.claims_nothing:
            charge = self._with_devices(charge.own, pod, self._cluster.nodes.get(node))
        if self._flavored:
            return self._named(charge, self._cluster.nodes.get(node))
        return charge

    def depends_on_the_node(self, pod: Pod) -> bool:
        self._follow_the_queues()
        if self._flavored or not self._classes or pod.claims_nothing:
            return bool(self._flavored)
        wanted = (each for claim in self._claims(pod) if not claim[1] for each in _alternatives(claim[2]))
        classes = {
            *self._classes.values(),
            *(each.name for each in class_resources(pod, self._cluster).values()),
        }
        return len(classes) > 1 or any(
            each.count is None or each.class_name not in classes for each in wanted
        )

    def capacity(self, name: str) -> int:
        self._follow_the_queues()
        nodes, resource, rows = self._cluster.nodes, resource_of(name), slice(None)
        if isinstance(name, OfFlavor):
            flavor = self._cluster.objects.get(Flavor, name.flavor)
            rows = nodes.matching(flavor.nodes).nonzero()[0] if flavor else slice(0)  # type: ignore[assignment]
        total: int = sum(nodes.allocatable(resource)[rows].tolist())
        if device_class := _class_of(resource, self._cluster):
            counted = {"", *(node.name for node in nodes.at(rows))}
            matcher, anything = Matcher(self._cluster), _any_device(device_class)
            for pool in self._cluster.devices.pools.values():
                found = matcher.in_pool(anything, pool)
                total += sum(len(matches) for node, matches in found.items() if node in counted)
        return total

    def _follow_the_queues(self) -> None:
        cluster = self._cluster
        if (key := (cluster.quotas.tree, cluster.objects.version(DeviceClass))) == self._key:
            return
        self._key, self._rationed = key, key[0].rationed
        self._resources = list(dict.fromkeys(map(resource_of, self._rationed)))
        self._flavored = [name for name in self._rationed if isinstance(name, OfFlavor)]
        self._plain: Lru[object, Charge] = Lru(4096)
        self._classes = {each: name for each in self._resources if (name := _class_of(each, cluster))}
        """For each rationed resource that stands for devices, the name of their class."""

    def _plain_charge(self, pod: Pod) -> Charge:
        charge = Charge(shared({name: n for name in self._resources if (n := pod.takes(name))}))
        self._plain.add(pod.load, charge)
        return charge

    def _named(self, charge: Charge, node: Node | None) -> Charge:
        """Turns amounts by resource into the amounts that Queues name, with this node's flavors."""

        def applies(name: str) -> bool:
            if not isinstance(name, OfFlavor):
                return True
            flavor = self._cluster.objects.get(Flavor, name.flavor)
            return node is not None and flavor is not None and flavor.nodes.matches(node.labels)

        def named(amounts: Resources) -> Resources:
            return shared({name: n for name in names if (n := amounts.get(resource_of(name)))})

        names = list(filter(applies, self._rationed))
        return Charge(named(charge.own), tuple((claim, named(amounts)) for claim, amounts in charge.shared))

    def _with_devices(self, plain: Resources, pod: Pod, node: Node | None) -> Charge:
        own, by_claim = dict(plain), dict[str, Resources]()
        for key, allocated, needs in self._claims(pod):
            amounts = self._allocated(allocated) if allocated else self._requested(needs, node)
            if not key:
                add_to(own, amounts)
            elif amounts:
                by_claim[key] = shared(amounts)
        for resource, serving in class_resources(pod, self._cluster).items():
            wanted = Alternative("", serving.name, (), pod.requests[resource], False, (), EMPTY)
            others = self._requested(Needs(((wanted,),)), node)
            add_to(own, {name: n for name, n in others.items() if name != resource})
        return Charge(shared(own), tuple(by_claim.items()))

    def _claims(self, pod: Pod) -> Iterator[tuple[str, DeviceClaim | None, Needs]]:
        """For each claim: a key if other pods may share it, the claim if it is allocated, and its needs."""
        for use in pod.device_claims:
            claim = self._cluster.objects.get(DeviceClaim, use.name, pod.namespace) if use.name else None
            if needs := claim.needs if claim else use.needs:
                key = "" if use.template else f"{pod.namespace}/{use.name}"
                yield key, claim if claim and claim.allocation else None, needs

    def _allocated(self, claim: DeviceClaim) -> dict[str, int]:
        assert claim.allocation is not None
        asked_by = {each.name: each.class_name for each in _alternatives(claim.needs)}
        amounts: dict[str, int] = {}
        for result in (each for each in claim.allocation.results if not each.admin):
            pool = self._cluster.devices.pools.get(result.pool)
            for resource, name in self._classes.items():
                if asked_by.get(result.request) == name or (pool and result.device in self._of(name, pool)):
                    add_to(amounts, {resource: 1})
        return amounts

    def _requested(self, needs: Needs, node: Node | None) -> dict[str, int]:
        """The most that the claim could take, whichever of each request's alternatives it gets."""
        amounts: dict[str, int] = {}
        for request in needs.requests:
            for resource, name in self._classes.items():
                most = max((self._taken(each, name, node) for each in request if not each.admin), default=0)
                add_to(amounts, {resource: most})
        return amounts

    def _taken(self, wanted: Alternative, name: str, node: Node | None) -> int:
        """How many devices of the named class this request could take."""
        if wanted.class_name == name and wanted.count is not None:
            return wanted.count
        if node is not None:
            pools = Matcher(self._cluster).pools_of(node)
            return self._taken_from(pools, wanted, name, (node.name, ""))
        # Nodes are mostly alike, so one that has such devices stands for all. The limit is checked on each.
        for pool in self._cluster.devices.pools.values():
            if found := Matcher(self._cluster).in_pool(_any_device(wanted.class_name), pool):
                return self._taken_from([pool], wanted, name, list(found)[:1])
        return int(wanted.class_name == name)

    def _taken_from(self, pools: Iterable[Pool], wanted: Alternative, name: str, nodes: Iterable[str]) -> int:
        count = 0
        for pool in pools:
            try:
                found = Matcher(self._cluster, allowance=Allowance(PIECE)).in_pool(wanted, pool)
            except OutOfWork:
                # A user's own selectors may be too costly to run here. Without them it can only be more.
                found = Matcher(self._cluster).in_pool(_any_device(wanted.class_name), pool)
            of_class = self._of(name, pool)
            count += sum(match.device.name in of_class for node in nodes for match in found.get(node, ()))
        return count if wanted.count is None else min(count, wanted.count)

    def _of(self, name: str, pool: Pool) -> frozenset[str]:
        """The names of the pool's devices that this class selects."""
        matcher = Matcher(self._cluster)

        def select() -> frozenset[str]:
            found = matcher.in_pool(_any_device(name), pool).values()
            return frozenset(match.device.name for matches in found for match in matches if not match.error)

        selected: frozenset[str] = pool.remembered.remember((Charges, name, matcher.key), select)
        return selected


def _class_of(resource: str, cluster: Cluster) -> str:
    """The name of the class of devices that a resource stands for, if any."""
    if resource.endswith(OF_A_CLASS):
        return resource.removesuffix(OF_A_CLASS)
    serving = class_serving(resource, cluster) if "/" in resource else None
    return serving.name if serving else ""


def _any_device(class_name: str) -> Alternative:
    return Alternative("", class_name, (), 1, False, (), EMPTY)


def _alternatives(needs: Needs) -> Iterator[Alternative]:
    return (each for request in needs.requests for each in request)


def depends_on_the_node(pod: Pod, cluster: Cluster) -> bool:
    """Whether the pod may cost more on one node than on another."""
    quotas = cluster.quotas
    return (
        quotas.active
        and quotas.serves(pod)
        and isinstance(quotas.pricing, Charges)
        and quotas.pricing.depends_on_the_node(pod)
    )
