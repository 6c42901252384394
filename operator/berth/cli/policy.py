"""`berth policy`."""

import time
from typing import TYPE_CHECKING, Annotated, Any

import typer

from berth.cli import common
from berth.cli.common import Output, PluginDirs, load_catalog
from berth.cli.output import Format, dump, dump_documents, note, printable
from berth.model.errors import BerthError

if TYPE_CHECKING:
    from berth.files.documents import Document
    from berth.whatif.world import AnyPolicy, Stage

policy = typer.Typer(no_args_is_help=True, help="Check, preview and import policies.")

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Files or folders; - is standard input.")]


@policy.command()
def check(
    files: Files,
    cluster: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Also warn of what this snapshot of a cluster does not have."),
    ] = None,
    plugin_dir: PluginDirs = None,
    output: Output = Format.TEXT,
) -> None:
    """Validate policies without a cluster. Objects of other kinds are skipped."""
    from berth.cli.sources import Origin, one_standard_input
    from berth.engine.settings import Settings
    from berth.files.documents import read_documents
    from berth.files.policy_files import is_policy, read_policy
    from berth.model.policies.queue import TeamQueue

    one_standard_input(files, cluster)
    catalog, results = load_catalog(plugin_dir), list[dict[str, Any]]()
    stage = Origin(cluster, None, None, catalog).stage(catalog, Settings()) if cluster else None
    valid, documents = [], list(read_documents(files))
    for document in filter(is_policy, documents):
        result: dict[str, Any] = {
            "kind": document.kind,
            "name": document.name,
            "valid": True,
            "error": None,
            "warnings": [],
        }
        try:
            valid.append((read_policy(document, catalog), result))
            results.append(result)
        except BerthError as problem:
            results.append(result | {"valid": False, "error": str(problem)})
    if stage is None:
        found = [list(read.warnings) if isinstance(read, TeamQueue) else [] for read, _ in valid]
    else:
        found = _warnings([read for read, _ in valid], documents, stage)
    for (_, result), warnings in zip(valid, found, strict=True):
        result["warnings"] = warnings
    if not results:
        raise BerthError(f"found no policy in {', '.join(files)}")
    if output is not Format.TEXT:
        dump({"policies": results}, output)
    for result in results:
        if result["error"]:
            note(f"berth: {result['error']}")
        elif output is Format.TEXT:
            print(printable(f"{result['kind']} {result['name']} is valid"))
        for warning in result["warnings"]:
            note(f"Warning: {result['kind']} {result['name']}: {warning}")
    if any(result["error"] for result in results):
        raise typer.Exit(2)


def _warnings(policies: list["AnyPolicy"], documents: list["Document"], stage: "Stage") -> list[list[str]]:
    """For each policy, what its conditions would warn of."""
    from berth.files.policy_files import labels_of_namespaces
    from berth.model.policies.queue import TeamQueue
    from berth.whatif.survey import Survey

    # Where none were read, the stage makes up namespaces, with no labels.
    survey = Survey(stage.cluster, bool(stage.world.objects["Namespace"]), labels_of_namespaces(documents))
    every = (*stage.cluster.objects.all(TeamQueue), *policies)
    short = survey.overpromised({each.name: each for each in every if isinstance(each, TeamQueue)}.values())
    return [
        survey.warnings(each)
        + [text for name, text in short.items() if isinstance(each, TeamQueue) and each.guaranteed.get(name)]
        for each in policies
    ]


@policy.command()
def diff(
    files: Files,
    cluster: common.ClusterFiles = None,
    seed: common.Seed = 0,
    output: Output = Format.TEXT,
    scheduler_name: common.SchedulerNames = None,
    plugin_dir: PluginDirs = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
) -> None:
    """Preview what applying policies would change. Exits 1 if a pod would no longer fit."""
    from berth.cli.drawing import progress_bar
    from berth.cli.simulate_report import preview_data, show_preview
    from berth.cli.sources import Origin, one_standard_input
    from berth.engine.settings import Settings
    from berth.files.documents import read_documents
    from berth.files.policy_files import labels_of_namespaces, read_policies
    from berth.model.policies.eviction import DrainRule
    from berth.model.policies.queue import TeamQueue
    from berth.model.policies.rebalance import RebalanceRule
    from berth.whatif.gaps import note_gaps
    from berth.whatif.preview import preview

    one_standard_input(files, cluster)
    catalog = load_catalog(plugin_dir)
    origin = Origin(cluster, kubeconfig, context, catalog)
    documents = list(read_documents(files))
    policies = read_policies(documents, files, catalog)
    stage = origin.stage(catalog, Settings(common.parse_names(scheduler_name), seed=seed))
    kinds: dict[type, str] = {
        DrainRule: "EvictionPolicy",
        TeamQueue: "Queue",
        RebalanceRule: "RebalancePolicy",
    }
    warnings = [
        f"{kinds.get(type(each), 'SchedulingPolicy')} {each.name}: {warning}"
        for each, own in zip(policies, _warnings(policies, documents, stage), strict=True)
        for warning in own
    ]
    with progress_bar() as progress:
        namespaces = list(stage.relabelled(labels_of_namespaces(documents)))
        result = preview(policies, stage, time.time(), progress, namespaces)
    moved = [move.pod for move in result.rebalanced.moved] if result.rebalanced else []
    if origin.world.is_exported:
        note_gaps(origin.world, [*result.chosen, *stage.pending], [*result.evicted, *moved])
    if result.queues:
        warnings += result.queues.warnings
    if output is Format.TEXT:
        show_preview(result)
    else:
        dump(preview_data(result, origin.world.left_out()) | {"warnings": warnings}, output)
    for warning in warnings:
        note(f"Warning: {warning}")
    origin.say_what_was_left_out()
    raise typer.Exit(int(result.harms))


@policy.command("import")
def import_(
    file: Annotated[
        str,
        typer.Argument(
            metavar="FILE", help="A KubeSchedulerConfiguration, or its ConfigMap; - is standard input."
        ),
    ],
    output: Output = Format.YAML,
) -> None:
    """Print a policy for each profile of a KubeSchedulerConfiguration, and list what was left out."""
    from berth.files.documents import read_documents
    from berth.files.scheduler_config import import_policies

    policies, left_out = import_policies(read_documents([file]), file)
    if output is Format.JSON:
        dump({"apiVersion": "v1", "kind": "List", "items": policies}, output)
    else:
        dump_documents(policies)
    for line in left_out:
        note(f"Not carried over: {line}")
