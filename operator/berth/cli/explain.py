"""`berth explain`."""

import time
from typing import TYPE_CHECKING, Annotated

import typer

from berth.cli import common
from berth.cli.output import Format, dump, note, printable
from berth.model.errors import BerthError
from berth.model.values.text import duration
from berth.service.options import Options

if TYPE_CHECKING:
    from berth.cli.sources import Origin


def explain(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="POD", callback=common.text, help="A pod's name, or a workload such as deploy/web."
        ),
    ] = None,
    filename: common.Filenames = None,
    namespace: common.Namespace = None,
    node: Annotated[str | None, typer.Option(metavar="NAME", help="Say why, or why not, this node.")] = None,
    cluster: common.ClusterFiles = None,
    output: common.Output = Format.TEXT,
    scheduler_name: common.SchedulerNames = None,
    system_namespace: common.SystemNamespace = Options.system_namespace,
    plugin_dir: common.PluginDirs = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
) -> None:
    """Say where a pod would go and why, or why nowhere and what would fix it. Exits 1 if it does not fit."""
    if (target is None) == (not filename):
        raise BerthError("name one pod or workload, or give a manifest with -f")
    from berth.cli import explain_report, inquiry, subjects
    from berth.cli.sources import Origin, one_standard_input
    from berth.engine.settings import Settings
    from berth.whatif import explanation
    from berth.whatif.adoption import as_admitted
    from berth.whatif.gaps import note_gaps
    from berth.whatif.running_workload import running_workload

    one_standard_input(filename, cluster)
    catalog = common.load_catalog(plugin_dir)
    origin = Origin(cluster, kubeconfig, context, catalog)
    namespace = namespace or origin.namespace
    if target is not None and origin.blind_to:
        raise typer.Exit(_show_recorded(origin, target, namespace, output))
    if target is None:
        pod, peers, is_new, running = subjects.file_subject(filename or [], origin, namespace, catalog)
    else:
        pod, peers, is_new, running = subjects.existing_subject(origin, target, namespace, catalog)
    stage = origin.stage(catalog, Settings(common.parse_names(scheduler_name)), [pod])
    if is_new:
        pod, peers = as_admitted(pod, stage), tuple(as_admitted(peer, stage) for peer in peers)
    note_gaps(origin.world, [pod])
    # Once a gang has members, there is no telling which of them a file describes.
    if peers and not any(other.gang == pod.gang for other in (*stage.pending, *stage.cluster.pods)):
        stage.pending += map(stage.adopted, peers)
    result = explanation.explain(pod if target else stage.adopted(pod), stage, node, time.time())
    workload = None
    if target is not None and running:
        workload = running_workload(" ".join(subjects.parse_target(target)), running, pod, stage)
    is_broken = workload is not None and workload.broken is not None
    fits = result.node is not None and not is_broken
    warnings = inquiry.about_scheduler(origin, pod, stage, system_namespace, fits)
    if target is not None:
        warnings += inquiry.about_controllers(origin, target, namespace, None if fits else pod)
    if output is Format.TEXT:
        explain_report.show(result, node, warnings, workload)
    else:
        data = explain_report.as_data(result, warnings, origin.world.left_out(), workload)
        if node is not None:
            data["nodes"] = [n | {"reasons": result.every_reason} for n in data["nodes"] if n["name"] == node]
        dump(data, output)
    origin.say_what_was_left_out()
    if workload is not None and not is_new and node is None:
        # The question was whether the workload runs, and not where one of its pods could go instead.
        raise typer.Exit(int(is_broken))
    raise typer.Exit(int(result.node is None or bool(result.every_reason)))


def _show_recorded(origin: "Origin", target: str, namespace: str, output: Format) -> int:
    """What the operator last wrote on the pod. It is never a fresh verdict, so it never says "fits"."""
    from berth.cli import inquiry
    from berth.cli.explain_report import identity, no_reclaim_data
    from berth.cli.subjects import parse_target, pod_among, visible_pods
    from berth.engine.reasons import NoReclaim
    from berth.engine.stored_reasons import last_wait
    from berth.kube.reads.reading import last_reported

    pods = visible_pods(origin, namespace)
    pod = pod_among(pods, *parse_target(target), namespace)
    warnings = inquiry.about_controllers(origin, target, namespace, pod, pods)
    condition = pod.scheduled if pod and not pod.node_name else None
    if pod is None or condition is None or not condition.message:
        for warning in warnings:
            note(warning)
        if pod is None:
            raise BerthError(f"found no unfinished pod for {target!r} in the namespace {namespace}")
        state = f"has no recorded diagnosis yet from its scheduler, {pod.spec.scheduler_name}"
        raise BerthError(
            f"{pod.name} {f'runs on {pod.node_name}' if pod.node_name else state}. "
            f"To judge it afresh you would have to list all {origin.blind_to}"
        )
    since = condition.last_transition_time.timestamp() if condition.last_transition_time else pod.created or 0
    recorded = origin.ask(lambda client: last_reported(client, pod, condition.message))
    age = max(0, int(time.time() - (recorded or since)))
    if output is Format.TEXT:
        for warning in warnings:
            print(printable(warning))
        when = f"{'' if recorded else 'at most '}{duration(age)} ago"
        print(printable(f"{pod.namespace}/{pod.name} waits. The scheduler recorded this {when}:"))
        print(printable(f"  {condition.message}"))
    else:
        why = last_wait(pod)
        remedy, facts = (why.remedy, why.facts) if why else (None, ())
        data: dict[str, object] = {
            "pod": identity(pod),
            "node": None,
            "message": condition.message,
            "noReclaim": next((no_reclaim_data(each) for each in facts if isinstance(each, NoReclaim)), None),
            "nodes": [],
            "warnings": warnings,
        }
        remedies = [{"node": None, "message": remedy.message}] if remedy else []
        dump(
            data
            | {"remedies": remedies, "recorded": {"ageSeconds": age}, "leftOut": origin.world.left_out()},
            output,
        )
    note(f"You may not list all {origin.blind_to}, so this was not worked out afresh.")
    return 1
