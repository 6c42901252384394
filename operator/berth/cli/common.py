"""Flags that several commands take."""

from typing import TYPE_CHECKING, Annotated

import typer

from berth.cli.output import Format, note

if TYPE_CHECKING:
    from berth.plugins.catalog import Catalog

Kubeconfig = Annotated[
    str | None,
    typer.Option(
        "--kubeconfig",
        envvar="BERTH_KUBECONFIG",
        metavar="FILE",
        help="Left out: KUBECONFIG, then ~/.kube/config, then the pod's service account.",
    ),
]
Context = Annotated[
    str | None,
    typer.Option(
        "--context",
        envvar="BERTH_CONTEXT",
        metavar="NAME",
        help="The kubeconfig's context. Left out: its current one.",
    ),
]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print the result.")]
PluginDirs = Annotated[
    list[str] | None,
    typer.Option(
        "--plugin-dir",
        envvar="BERTH_PLUGIN_DIR",
        metavar="FOLDER",
        help="Load Python plugins from the .py files here. Repeat it for several.",
    ),
]


def load_catalog(folders: list[str] | None) -> "Catalog":
    from berth.files.plugin_sources import PluginSources, catalog_of

    sources = PluginSources(folders or ()).scan()
    for source in sources:
        if source.error:
            note(f"Cannot import {source.origin}: {source.error}")
    return catalog_of(sources)
