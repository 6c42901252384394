"""`berth run`, and its flags, whose variables also configure `kopf run -m berth.operator`."""

import gc
import signal
import sys
from functools import wraps
from typing import Annotated, Any

import typer

from berth.cli.common import Context, Kubeconfig, PluginDirs, SchedulerNames, SystemNamespace, parse_names
from berth.engine.settings import Settings
from berth.model.errors import BerthError
from berth.service.options import Address, LogFormat, LogLevel, Options


def _options(
    scheduler_name: SchedulerNames = None,
    http_address: Annotated[
        str,
        typer.Option(
            envvar="BERTH_HTTP_ADDRESS", metavar="HOST:PORT", help="Where the probes and /metrics are served."
        ),
    ] = "127.0.0.1:8080",
    webhook_address: Annotated[
        str | None,
        typer.Option(
            envvar="BERTH_WEBHOOK_ADDRESS", metavar="HOST:PORT", help="Serve the admission webhook here."
        ),
    ] = None,
    leader_elect: Annotated[
        bool, typer.Option(envvar="BERTH_LEADER_ELECT", help="Write only while holding the Lease.")
    ] = True,
    lease_seconds: Annotated[
        int,
        typer.Option(
            envvar="BERTH_LEASE_SECONDS", min=2, max=3600, help="How long a silent leader keeps the Lease."
        ),
    ] = 15,
    namespace: Annotated[
        list[str] | None,
        typer.Option(
            envvar="BERTH_NAMESPACE",
            metavar="NAME",
            help="Bind, evict and preempt only in this namespace. Repeat it, or use commas, for several.",
        ),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", envvar="BERTH_DRY_RUN", help="Log decisions, and write nothing.")
    ] = False,
    contention_wait: Annotated[
        float,
        typer.Option(
            envvar="BERTH_CONTENTION_WAIT",
            metavar="SECONDS",
            min=0,
            max=300,
            help="How long a pod gives way to another scheduler's new pods. 0 never does.",
        ),
    ] = Settings.contention_wait,
    gang_wait: Annotated[
        float,
        typer.Option(
            envvar="BERTH_GANG_WAIT",
            metavar="SECONDS",
            min=0,
            help="When the first job in each Queue's line, a pod or a gang, begins to keep freed room.",
        ),
    ] = Settings.gang_wait,
    gang_repair_wait: Annotated[
        float,
        typer.Option(
            envvar="BERTH_GANG_REPAIR_WAIT",
            metavar="SECONDS",
            min=0,
            help="How long a gang may run without its quorum before it is restarted whole.",
        ),
    ] = Settings.gang_repair_wait,
    max_qps: Annotated[
        float,
        typer.Option(envvar="BERTH_MAX_QPS", min=0, help="The most API requests a second. 0 is no limit."),
    ] = 0,
    preemption: Annotated[
        bool, typer.Option(envvar="BERTH_PREEMPTION", help="Let pods displace those of lower priority.")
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
    system_namespace: SystemNamespace = Options.system_namespace,
    kubeconfig: Kubeconfig = None,
    context: Context = None,
    log_level: Annotated[
        LogLevel, typer.Option(envvar="BERTH_LOG_LEVEL", help="debug adds a line for each decision.")
    ] = LogLevel.INFO,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="BERTH_LOG_FORMAT", help="auto is text on a terminal, else JSON.")
    ] = LogFormat.AUTO,
) -> Options:
    """Schedule the cluster's pods that name Berth, until stopped."""
    webhook = parse_address(webhook_address, "--webhook-address") if webhook_address else None
    if webhook and dry_run:
        raise BerthError("--webhook-address cannot go with --dry-run: the webhook changes pods")
    if webhook and not webhook.port:
        raise BerthError("--webhook-address needs a port other than 0, for its Service to name")
    return Options(
        engine=Settings(
            scheduler_names=parse_names(scheduler_name),
            evicts=eviction,
            preempts=preemption,
            namespaces=parse_names(namespace, "--namespace") if namespace else None,
            contention_wait=contention_wait,
            placeholder_namespace="" if dry_run else system_namespace,
            gang_wait=gang_wait,
            gang_repair_wait=gang_repair_wait,
        ),
        http_address=parse_address(http_address),
        webhook_address=webhook,
        kubeconfig=kubeconfig,
        context=context,
        leader_elect=leader_elect,
        lease_seconds=lease_seconds,
        max_qps=max_qps,
        dry_run=dry_run,
        plugin_dirs=tuple(plugin_dir or ()),
        plugin_budget=plugin_budget,
        system_namespace=system_namespace,
        log_level=log_level,
        log_format=log_format,
    )


@wraps(_options, assigned=("__doc__", "__annotations__"))
def run(**flags: Any) -> None:
    options = _options(**flags)
    # The import takes a second or two, and a stop in that time is still a clean one.
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: sys.exit(0))
    # Imports leave no garbage, and the collector would spend a fifth of the start looking for some.
    gc.disable()
    from berth.service.handlers import run_operator

    gc.freeze()
    gc.enable()
    run_operator(options)


def options_from_environment() -> Options:
    """Those of `berth run` with no flags."""
    parser = typer.Typer(add_completion=False)
    parser.command()(_options)
    try:
        options: Options = parser([], standalone_mode=False)
    except typer.BadParameter as error:
        raise BerthError(error.format_message()) from None
    return options


def parse_address(text: str, flag: str = "--http-address") -> Address:
    host, colon, port = text.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise BerthError(f"{flag} {text!r} must be HOST:PORT, such as 127.0.0.1:8080")
    # As in Go, which Kubernetes' own flags follow, no host means every interface.
    return Address(host.strip("[]") or "0.0.0.0", int(port))
