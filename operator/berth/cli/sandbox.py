"""`berth sandbox`: a local cluster to try Berth on."""

import signal
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer


def sandbox(
    nodes: Annotated[
        int, typer.Option(min=0, help="Simulated nodes to create, of 4 CPUs and 16Gi, over three zones.")
    ] = 3,
    kube_scheduler: Annotated[
        bool, typer.Option("--kube-scheduler", help="Run the default scheduler too.")
    ] = False,
    kubernetes_version: Annotated[
        str | None,
        typer.Option(envvar="BERTH_SANDBOX_VERSION", help="1.31, 1.32, 1.33 or 1.34, which is the default."),
    ] = None,
    controllers: Annotated[
        str, typer.Option(help="kube-controller-manager's list, such as '*,-taint-eviction-controller'.")
    ] = "*",
) -> None:
    """Start a local cluster with simulated nodes, print its kubeconfig's path, and run until Ctrl-C."""
    from berth.model.node import ZONE
    from berth.sandbox import Sandbox
    from berth.testing import node

    # SIGINT too, because a shell starts background jobs with it ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    platform = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    chosen = [name.strip() for name in controllers.split(",") if name.strip()]
    with suppress(KeyboardInterrupt), Sandbox(version=kubernetes_version, controllers=chosen) as cluster:
        if kube_scheduler:
            cluster.components["kube-scheduler"] = cluster.start_scheduler()
        for index in range(nodes):
            manifest = node(f"node-{index + 1}", labels={ZONE: f"zone-{'abc'[index % 3]}", **platform})
            cluster.api.request("POST", "/api/v1/nodes", manifest)
        cluster.components["kubelets"].wait_until(
            lambda: (
                not any(n["spec"].get("taints") for n in cluster.api.request("GET", "/api/v1/nodes")["items"])
            )
        )
        print(cluster.kubeconfig, flush=True)
        print(
            "The sandbox runs until Ctrl-C. To use it from another terminal:\n"
            f'  export KUBECONFIG={cluster.kubeconfig} PATH="{cluster.binaries}:$PATH"',
            file=sys.stderr,
        )
        while True:
            cluster.check()
            time.sleep(0.5)
