"""`berth run`."""

import signal
import sys
from typing import Annotated

import typer

from berth.cli.common import Context, Kubeconfig, PluginDirs, SchedulerNames, parse_names
from berth.engine.settings import Settings
from berth.model.errors import BerthError
from berth.service.options import Address, LogFormat, LogLevel, Options


def run(
    scheduler_name: SchedulerNames = None,
    http_address: Annotated[
        str,
        typer.Option(
            envvar="BERTH_HTTP_ADDRESS", metavar="HOST:PORT", help="Where /healthz and /readyz are served."
        ),
    ] = "127.0.0.1:8080",
    leader_elect: Annotated[
        bool,
        typer.Option(
            envvar="BERTH_LEADER_ELECT",
            help="This version elects no leader either way, so run one replica only. "
            "--no-leader-elect silences the warning.",
        ),
    ] = True,
    eviction: Annotated[
        bool,
        typer.Option(envvar="BERTH_EVICTION", help="Evict Berth's pods for taints and EvictionPolicies."),
    ] = True,
    plugin_dir: PluginDirs = None,
    plugin_budget: Annotated[
        float,
        typer.Option(
            envvar="BERTH_PLUGIN_BUDGET",
            metavar="SECONDS",
            min=0.001,
            max=5,
            help="How long one call of a Python plugin may take.",
        ),
    ] = 0.5,
    system_namespace: Annotated[
        str,
        typer.Option(
            envvar="BERTH_SYSTEM_NAMESPACE",
            metavar="NAME",
            help="Berth's own namespace, for extenders' Secrets.",
        ),
    ] = "berth-system",
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    log_level: Annotated[
        LogLevel, typer.Option(envvar="BERTH_LOG_LEVEL", help="debug adds a line for each decision.")
    ] = LogLevel.INFO,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="BERTH_LOG_FORMAT", help="auto is text on a terminal, else JSON.")
    ] = LogFormat.AUTO,
) -> None:
    """Schedule the cluster's pods that name Berth, until stopped."""
    options = Options(
        engine=Settings(scheduler_names=parse_names(scheduler_name), evicts=eviction),
        http_address=parse_address(http_address),
        kubeconfig=kubeconfig,
        context=context,
        leader_elect=leader_elect,
        plugin_dirs=tuple(plugin_dir or ()),
        plugin_budget=plugin_budget,
        system_namespace=system_namespace,
    )
    # The imports below take a second or two, and a stop in that time is still a clean one.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    from berth.service.logs import configure_logs
    from berth.service.operator import run_operator

    configure_logs(log_level, log_format)
    run_operator(options)


def parse_address(text: str) -> Address:
    host, colon, port = text.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise BerthError(f"--http-address {text!r} must be HOST:PORT, such as 127.0.0.1:8080")
    # As in Go, which Kubernetes' own flags follow, no host means every interface.
    return Address(host.strip("[]") or "0.0.0.0", int(port))
