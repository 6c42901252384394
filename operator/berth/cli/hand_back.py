"""`berth hand-back`."""

import asyncio
from typing import Annotated

import typer

from berth.cli import common
from berth.cli.output import printable
from berth.model.errors import BerthError


def hand_back(
    namespace: common.Namespace = None,
    all_namespaces: Annotated[
        bool, typer.Option("--all-namespaces", "-A", help="In every namespace.")
    ] = False,
    recreate: Annotated[
        bool,
        typer.Option("--recreate", help="Also delete each pod that has no controller, and create a copy."),
    ] = False,
    scheduler_name: common.SchedulerNames = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
) -> None:
    """Give the pods that wait for Berth to the default scheduler. Exits 1 if any must be left waiting."""
    if namespace and all_namespaces:
        raise BerthError("--namespace cannot go with --all-namespaces")
    from berth.kube.connection.client import Client
    from berth.kube.connection.credentials import load_credentials
    from berth.kube.writes.hand_back import HandBack, Outcome

    names, credentials = common.parse_names(scheduler_name), load_credentials(kubeconfig, context)
    where = "" if all_namespaces else namespace or credentials.namespace
    outcomes: list[Outcome] = []

    async def run() -> None:
        async with Client(credentials) as client:
            async for outcome in HandBack(client, names, recreate).run(where):
                verdict = "not handed back: " if outcome.still_waits else ""
                print(printable(f"{outcome.pod}: {verdict}{outcome.what_happened}"), flush=True)
                outcomes.append(outcome)

    asyncio.run(run())
    if not outcomes:
        print(printable(f"No pod waits for {' or '.join(sorted(names))} in {where or 'any namespace'}."))
    if any(outcome.still_waits for outcome in outcomes):
        raise typer.Exit(1)
