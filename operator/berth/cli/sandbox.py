"""`berth sandbox`: a local cluster to try Berth on."""

import signal
import sys
import time
from contextlib import suppress
from typing import Annotated

import typer

from berth.cli.output import note


def sandbox(
    nodes: Annotated[
        int, typer.Option(min=0, help="Simulated nodes to create, of 4 CPUs and 16Gi, over three zones.")
    ] = 3,
    run: Annotated[bool, typer.Option("--run", help="Install Berth's CRDs, and run Berth too.")] = False,
    snapshots: Annotated[
        list[str] | None,
        typer.Option("--from", metavar="SNAPSHOT", help="Load a copy of this cluster, in place of --nodes."),
    ] = None,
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
    feature_gates: Annotated[
        str, typer.Option(help="For the whole control plane, such as DRADeviceTaints=true.")
    ] = "",
    gpus: Annotated[
        int, typer.Option(min=0, max=128, help="Simulated GPUs on each node, for pods to claim.")
    ] = 0,
    metrics: Annotated[
        bool, typer.Option("--metrics", help="Serve simulated load at metrics.k8s.io.")
    ] = False,
) -> None:
    """Start a local cluster with simulated nodes, print its kubeconfig's path, and run until Ctrl-C."""
    from berth.files.worlds import read_cluster
    from berth.model.nodes.node import ZONE
    from berth.sandbox import Sandbox
    from berth.sandbox.loading import Loader
    from berth.testing import node

    world = read_cluster(snapshots)[0] if snapshots else None
    # SIGINT too, because a shell starts background jobs with it ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    platform = {"kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64"}
    chosen = [name.strip() for name in controllers.split(",") if name.strip()]
    cluster = Sandbox(version=kubernetes_version, controllers=chosen, feature_gates=_gates(feature_gates))
    with suppress(KeyboardInterrupt), cluster:
        if run or world:
            cluster.install_definitions()
        for refused in Loader(world, cluster.api).load() if world else ():
            note(f"Not copied: {refused}")
        if metrics:
            cluster.start_metrics()
        for index in range(0 if world else nodes):
            manifest = node(f"node-{index + 1}", labels={ZONE: f"zone-{'abc'[index % 3]}", **platform})
            cluster.api.request("POST", "/api/v1/nodes", manifest)
            if gpus:
                cluster.add_gpus(manifest["metadata"]["name"], gpus)
        cluster.wait_for_nodes()
        if kube_scheduler:
            cluster.components["kube-scheduler"] = cluster.start_scheduler()
        if run:
            cluster.components["berth"] = cluster.start_berth()
            note(f"Berth runs, and logs to {cluster.components['berth'].log}")
        print(cluster.kubeconfig, flush=True)
        print(
            "The sandbox runs until Ctrl-C. To use it from another terminal:\n"
            f'  export KUBECONFIG={cluster.kubeconfig} PATH="{cluster.binaries}:$PATH"',
            file=sys.stderr,
        )
        while True:
            cluster.check()
            time.sleep(0.5)


def _gates(text: str) -> dict[str, bool]:
    gates = {}
    for entry in filter(None, map(str.strip, text.split(","))):
        name, _, value = entry.partition("=")
        if not name or value not in ("true", "false"):
            raise typer.BadParameter(
                f"{entry!r} is not NAME=true or NAME=false", param_hint="--feature-gates"
            )
        gates[name] = value == "true"
    return gates
