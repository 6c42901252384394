"""Each pytest worker has one sandbox. Each test finds it as freshly installed, with no nodes."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count
from typing import Any

import pytest

from berth.sandbox import Process, Sandbox
from tests.support.harness import Cluster
from tests.support.janitor import Janitor
from tests.support.operators import Operators
from tests.support.proxy import Proxy

_serial = count(1)


@pytest.fixture(scope="session")
def sandbox() -> Iterator[Sandbox]:
    # Otherwise a scheduler would see each new node tainted for a moment, and say so in its events.
    with Sandbox(taint_new_nodes=False) as running:
        yield running


@pytest.fixture(scope="session")
def janitor(sandbox: Sandbox) -> Janitor:
    janitor = Janitor(sandbox)
    janitor.install()
    return janitor


@pytest.fixture
def cluster(sandbox: Sandbox, janitor: Janitor) -> Iterator[Cluster]:
    yield Cluster(sandbox, f"test-{next(_serial)}", janitor.resources)
    if "kube-apiserver" not in sandbox.components:
        sandbox.start_apiserver()
    sandbox.check()
    janitor.sweep()


@pytest.fixture
def berth(cluster: Cluster) -> Iterator[Operators]:
    """Call it to start the operator. It returns once that is ready."""
    operators = Operators(cluster.sandbox, may_fork=True)
    yield operators
    operators.close()


@pytest.fixture
def kube_scheduler(cluster: Cluster) -> Iterator[Callable[..., Process]]:
    """Call it as `Sandbox.start_scheduler`. The scheduler ends with the test."""
    with ExitStack() as cleanup:

        def start(*args: Any, **kwargs: Any) -> Process:
            process = cluster.sandbox.start_scheduler(*args, **kwargs)
            cleanup.callback(process.kill)
            return process

        yield start


@pytest.fixture
def metrics_service(cluster: Cluster) -> Iterator[Process]:
    """Serves `metrics.k8s.io` until the test ends. `CPU_USE` and `MEMORY_USE` annotations set the load."""
    try:
        yield cluster.sandbox.start_metrics()
    finally:
        cluster.sandbox.stop_metrics()


@pytest.fixture
def proxy(sandbox: Sandbox) -> Iterator[Proxy]:
    """For `berth(kubeconfig=proxy.kubeconfig(berth.kubeconfig))`."""
    with Proxy(sandbox) as running:
        yield running
