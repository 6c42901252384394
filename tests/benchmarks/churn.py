"""Keeps nodes changing, as an autoscaler and a rolling upgrade would."""

import asyncio
import time
from itertools import count

from berth.kube.client import Client
from tests.benchmarks.copies import node_name
from tests.benchmarks.workloads import Size, machine

CHANGES_A_SECOND = 5
_NODES = "/api/v1/nodes"


async def change_nodes(client: Client, size: Size) -> None:
    """Runs until cancelled. Each round, a node joins and leaves, and one is relabelled and cordoned."""
    due = time.monotonic()
    for number in count():
        old, new = node_name(number % size.nodes), size.nodes + number
        for request in (
            ("POST", _NODES, machine(new)),
            ("PATCH", f"{_NODES}/{old}", {"metadata": {"labels": {"upgrade": str(number)}}}),
            ("PATCH", f"{_NODES}/{old}", {"spec": {"unschedulable": True}}),
            ("PATCH", f"{_NODES}/{old}", {"spec": {"unschedulable": False}}),
            ("DELETE", f"{_NODES}/{node_name(new)}"),
        ):
            await client.request(*request)
            due += 1 / CHANGES_A_SECOND
            await asyncio.sleep(due - time.monotonic())
