"""The schedulers that are compared. All serve the name `berth`, so that they see the very same pods."""

import sys
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from berth.sandbox import Process, Sandbox, free_port

CEILING = "ceiling"
PEER = "unthrottled"
"""The contender that ratios are taken against."""


def start_berth(sandbox: Sandbox, env: Mapping[str, str] | None = None) -> Process:
    kubeconfig = sandbox.service_account_kubeconfig("berth-system", "berth")
    command = [Path(sys.executable).with_name("berth"), "run", "--no-leader-elect"]
    command += ["--kubeconfig", kubeconfig, "--http-address", f"127.0.0.1:{free_port()}"]
    return sandbox.spawn("berth", command, env)


def start_ceiling(sandbox: Sandbox) -> Process:
    kubeconfig = sandbox.service_account_kubeconfig("berth-system", "berth")
    return sandbox.spawn(
        "ceiling", [sys.executable, "-P", Path(__file__).with_name("ceiling.py"), kubeconfig]
    )


def start_kube_scheduler(sandbox: Sandbox, **connection: int) -> Process:
    return sandbox.start_scheduler({"profiles": [{"schedulerName": "berth"}], "clientConnection": connection})


CONTENDERS: dict[str, Callable[[Sandbox], Process]] = {
    "berth": start_berth,
    PEER: partial(start_kube_scheduler, qps=5000, burst=5000),
    CEILING: start_ceiling,
    "shipped": start_kube_scheduler,
}
