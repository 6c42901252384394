"""`berth policy`."""

import time
from typing import Annotated

import typer

from berth.cli import common
from berth.cli.common import Output, PluginDirs, load_catalog
from berth.cli.output import Format, dump, dump_documents, note, printable
from berth.model.errors import BerthError

policy = typer.Typer(no_args_is_help=True, help="Check, preview and import policies.")

Files = Annotated[list[str], typer.Argument(metavar="FILE...", help="Files or folders; - is standard input.")]


@policy.command()
def check(files: Files, plugin_dir: PluginDirs = None, output: Output = Format.TEXT) -> None:
    """Validate policies without a cluster. Objects of other kinds are skipped."""
    from berth.files.documents import read_documents
    from berth.files.policy_files import is_policy, read_policy

    catalog, results = load_catalog(plugin_dir), []
    for document in filter(is_policy, read_documents(files)):
        try:
            read_policy(document, catalog)
            error = None
        except BerthError as problem:
            error = str(problem)
        results.append({"kind": document.kind, "name": document.name, "valid": not error, "error": error})
    if not results:
        raise BerthError(f"found no policy in {', '.join(files)}")
    if output is not Format.TEXT:
        dump({"policies": results}, output)
    for result in results:
        if result["error"]:
            note(f"berth: {result['error']}")
        elif output is Format.TEXT:
            print(printable(f"{result['kind']} {result['name']} is valid"))
    if any(result["error"] for result in results):
        raise typer.Exit(2)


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
    from berth.files.policy_files import read_policies
    from berth.whatif.preview import preview

    one_standard_input(files, cluster)
    origin, catalog = Origin(cluster, kubeconfig, context), load_catalog(plugin_dir)
    policies = read_policies(files, catalog)
    stage = origin.stage(catalog, Settings(common.parse_names(scheduler_name), seed=seed))
    with progress_bar() as progress:
        result = preview(policies, stage, time.time(), progress)
    if output is Format.TEXT:
        show_preview(result)
    else:
        dump(preview_data(result, origin.world.left_out()), output)
    origin.say_what_was_left_out()
    raise typer.Exit(int(any(move.after is None for move in result.moves)))


@policy.command("import")
def import_(
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="A KubeSchedulerConfiguration; - is standard input.")
    ],
    output: Output = Format.YAML,
) -> None:
    """Print a policy for each profile of a KubeSchedulerConfiguration, and list what was left out."""
    from berth.files.documents import read_documents
    from berth.files.scheduler_config import Import

    imports = [Import(each) for each in read_documents([file]) if each.kind == "KubeSchedulerConfiguration"]
    if not imports:
        raise BerthError(f"found no KubeSchedulerConfiguration in {file}")
    policies = [each for imported in imports for each in imported.policies]
    if output is Format.JSON:
        dump({"apiVersion": "v1", "kind": "List", "items": policies}, output)
    else:
        dump_documents(policies)
    for line in (line for imported in imports for line in imported.left_out):
        note(f"Not carried over: {line}")
