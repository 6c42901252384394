"""Flags that every command which reaches a cluster takes."""

from typing import Annotated

import typer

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
