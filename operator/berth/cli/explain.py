"""`berth explain`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from berth.cli import common
from berth.cli.output import Format, dump, note, printable
from berth.model.errors import BerthError

if TYPE_CHECKING:
    from berth.cli.sources import Origin


def explain(
    target: Annotated[
        str | None, typer.Argument(metavar="POD", help="A pod's name, or a workload such as deploy/web.")
    ] = None,
    filename: common.Filenames = None,
    namespace: common.Namespace = None,
    node: Annotated[str | None, typer.Option(metavar="NAME", help="Say why, or why not, this node.")] = None,
    cluster: common.ClusterFiles = None,
    output: common.Output = Format.TEXT,
    scheduler_name: common.SchedulerNames = None,
    plugin_dir: common.PluginDirs = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
) -> None:
    """Say where a pod would go and why, or why nowhere and what would fix it. Exits 1 if it does not fit."""
    if (target is None) == (not filename):
        raise BerthError("name one pod or workload, or give a manifest with -f")
    from berth.cli import explain_report, subjects
    from berth.cli.sources import Origin, one_standard_input
    from berth.engine.settings import Settings
    from berth.whatif import explanation

    one_standard_input(filename, cluster)
    origin, catalog = Origin(cluster, kubeconfig, context), common.load_catalog(plugin_dir)
    namespace = namespace or origin.namespace
    if target is not None and origin.blind_to:
        raise typer.Exit(_show_recorded(origin, target, namespace, output))
    if target is None:
        pod, peers = subjects.file_subject(filename or [], origin, namespace, catalog)
    else:
        pod, peers = subjects.existing_subject(origin, target, namespace, catalog)
    stage = origin.stage(catalog, Settings(common.parse_names(scheduler_name)), [pod])
    # Once a gang has members, there is no telling which of them a file describes.
    if peers and not any(other.gang == pod.gang for other in (*stage.pending, *stage.cluster.pods)):
        stage.pending += map(stage.adopted, peers)
    result = explanation.explain(pod if target else stage.adopted(pod), stage, node, time.time())
    if output is Format.TEXT:
        explain_report.show(result, node)
    else:
        data = explain_report.as_data(result, origin.world.left_out())
        if node is not None:
            data["nodes"] = [n | {"reasons": result.every_reason} for n in data["nodes"] if n["name"] == node]
        dump(data, output)
    origin.say_what_was_left_out()
    raise typer.Exit(int(result.node is None or bool(result.every_reason)))


def _show_recorded(origin: "Origin", target: str, namespace: str, output: Format) -> int:
    """What the operator last wrote on the pod. It is never a fresh verdict, so it never says "fits"."""
    from berth.cli.explain_report import identity
    from berth.cli.subjects import visible_pod
    from berth.kube.reading import last_reported

    pod = visible_pod(origin, target, namespace)
    condition = pod.scheduled
    if pod.node_name or condition is None or not condition.message:
        state = f"runs on {pod.node_name}" if pod.node_name else "has no recorded diagnosis yet"
        raise BerthError(
            f"{pod.name} {state}. To judge it afresh you would have to list all {origin.blind_to}"
        )
    since = condition.last_transition_time.timestamp() if condition.last_transition_time else pod.created or 0
    recorded = origin.ask(lambda client: last_reported(client, pod, condition.message))
    age = max(0, int(time.time() - (recorded or since)))
    if output is Format.TEXT:
        when = f"{'' if recorded else 'at most '}{_duration(age)} ago"
        print(printable(f"{pod.namespace}/{pod.name} waits. The scheduler recorded this {when}:"))
        print(printable(f"  {condition.message}"))
    else:
        _, _, remedy = condition.message.partition(" Nearest: ")
        data: dict[str, object] = {
            "pod": identity(pod),
            "node": None,
            "message": condition.message,
            "nodes": [],
        }
        remedies = [{"node": None, "message": remedy.removesuffix(".")}] if remedy else []
        dump(
            data
            | {"remedies": remedies, "recorded": {"ageSeconds": age}, "leftOut": origin.world.left_out()},
            output,
        )
    note(f"You may not list all {origin.blind_to}, so this was not worked out afresh.")
    return 1


def _duration(seconds: int) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{seconds // size}{unit}"
    return f"{seconds}s"
