"""Keeps a cluster changing, as an autoscaler and a rolling upgrade would."""

import asyncio
import time
from itertools import count

from berth.kube.connection.client import Client
from berth.testing import pod
from tests.benchmarks.copies import node_name
from tests.benchmarks.seed import path_of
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


async def change_a_pod(client: Client) -> None:
    """Lets the server's cache of pods show that it is current. The pod is gated, so nobody places it."""
    gated = {"schedulerName": "nobody", "schedulingGates": [{"name": "example.com/never"}]}
    made = pod(f"lively-{time.time_ns()}", spec=gated)
    await client.request("POST", path_of(made), made)
    for turn in count():
        change = {"metadata": {"annotations": {"turn": str(turn)}}}
        await client.request("PATCH", f"{path_of(made)}/{made['metadata']['name']}", change)
        await asyncio.sleep(0.5)
