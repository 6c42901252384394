"""`berth status`."""

import gc
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import typer

from berth.cli import common
from berth.cli.output import Format, dump, note
from berth.model.errors import BerthError
from berth.service.options import Options

_WATCH_SECONDS = 2.0
_PAUSE_PER_SECOND = 4
"""Each look lists the whole cluster, so a large one gets fewer."""


def status(
    watch: Annotated[bool, typer.Option("--watch", "-w", help="Show it again whenever it changes.")] = False,
    pool_label: Annotated[
        str | None,
        typer.Option(
            callback=common.text,
            metavar="KEY",
            help="The node label that names pools. Left out: the cloud's.",
        ),
    ] = None,
    cluster: common.ClusterFiles = None,
    output: common.Output = Format.TEXT,
    scheduler_name: common.SchedulerNames = None,
    system_namespace: common.SystemNamespace = Options.system_namespace,
    plugin_dir: common.PluginDirs = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
) -> None:
    """Show the leader, waiting pods, queues, drains, moves and free room. Exits 1 if any needs attention."""
    if watch and cluster:
        raise BerthError("--watch needs a live cluster, so it cannot go with --cluster")
    from berth.cli.sources import Origin, one_standard_input
    from berth.cli.status_report import overview_data, show_overview
    from berth.engine.settings import Settings
    from berth.kube.election.leadership import read_leadership
    from berth.whatif.overview import overview

    one_standard_input(cluster)
    catalog, settings = common.load_catalog(plugin_dir), Settings(common.parse_names(scheduler_name))

    def show(unless: object = None) -> dict[str, Any]:
        origin = Origin(cluster, kubeconfig, context, catalog)
        stage, now = origin.stage(catalog, settings), origin.world.taken or time.time()
        lease = None if cluster else origin.ask(lambda client: read_leadership(client, system_namespace, now))
        seen = overview(stage, lease, pool_label, now)
        if (data := overview_data(seen, origin.world.left_out())) != unless:
            if output is Format.YAML and watch:
                print("---")
            show_overview(seen, now, afresh=watch) if output is Format.TEXT else dump(data, output)
            sys.stdout.flush()
            origin.say_what_was_left_out()
        return data

    if watch:
        _watch(show)
    elif show()["attention"]:
        raise typer.Exit(1)


def _watch(show: Callable[[object], dict[str, Any]]) -> None:
    """Until Ctrl-C."""
    began, interrupted = time.monotonic(), False

    def interrupt(*_: object) -> None:
        # The exception alone would be lost if it met a finalizer.
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
    with suppress(KeyboardInterrupt):
        last, outdated = show(None), False
        while not interrupted:
            # A command takes itself to be short-lived, and sets the collector aside.
            gc.unfreeze()
            gc.collect()
            time.sleep(max(_WATCH_SECONDS, _PAUSE_PER_SECOND * (time.monotonic() - began)))
            began = time.monotonic()
            try:
                last, outdated = show(None if outdated else last), False
            except BerthError as error:
                note(f"berth: {error}; will try again")
                began, outdated = time.monotonic(), True
