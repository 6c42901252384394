"""The cluster as plugins see it."""

from berth.state.devices import Devices
from berth.state.leaving import LeavingPods
from berth.state.nodes import Nodes
from berth.state.objects import Objects
from berth.state.offers import Offers
from berth.state.placed import PlacedPods
from berth.state.quotas import Quotas
from berth.state.reservations import Reservations
from berth.state.usage import Usage


class Cluster:
    """It can only be read. Changes go through the `Store`."""

    __slots__ = (
        "devices",
        "leaving",
        "nodes",
        "objects",
        "offers",
        "pods",
        "quotas",
        "reservations",
        "usage",
    )

    def __init__(
        self,
        nodes: Nodes,
        pods: PlacedPods,
        objects: Objects,
        offers: Offers,
        reservations: Reservations,
        devices: Devices,
        quotas: Quotas,
        usage: Usage,
        leaving: LeavingPods,
    ) -> None:
        self.nodes, self.pods, self.objects, self.quotas = nodes, pods, objects, quotas
        self.offers, self.reservations, self.devices, self.usage = offers, reservations, devices, usage
        self.leaving = leaving

    @property
    def view(self) -> "Cluster":
        """For code that Berth did not write, which the type checker cannot keep from the `Store`."""
        return Cluster(
            self.nodes,
            self.pods,
            self.objects,
            self.offers,
            self.reservations,
            self.devices,
            self.quotas,
            self.usage,
            self.leaving,
        )
