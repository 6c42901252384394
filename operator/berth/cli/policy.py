"""`berth policy`."""

from typing import Annotated

import typer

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
