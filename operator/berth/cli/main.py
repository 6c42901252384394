"""The `berth` command. Each subcommand imports what is slow to load only when it runs."""

import sys
import traceback
from importlib.metadata import version
from typing import Annotated

import typer

from berth.cli.explain import explain
from berth.cli.hand_back import hand_back
from berth.cli.manifests import manifests
from berth.cli.output import note
from berth.cli.policy import policy
from berth.cli.run import run
from berth.cli.sandbox import sandbox
from berth.cli.simulate import simulate
from berth.cli.snapshot import snapshot
from berth.cli.status import status
from berth.model.errors import BerthError

# Help in a table cuts long flags short on a narrow terminal.
app = typer.Typer(
    no_args_is_help=True, rich_markup_mode=None, add_completion=False, pretty_exceptions_enable=False
)
app.command()(run)
app.command()(status)
app.command()(explain)
app.command()(simulate)
app.command()(snapshot)
app.add_typer(policy, name="policy")
app.command()(manifests)
app.command()(hand_back)
app.command()(sandbox)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"berth {version('berth-scheduler')}")
        raise typer.Exit


@app.callback()
def _berth(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version and exit."),
    ] = False,
) -> None:
    """Berth, a secondary Kubernetes scheduler. A pod opts in with schedulerName: berth."""


def main() -> None:
    try:
        app()
    except BerthError as error:
        note(f"berth: {' '.join(str(error).split())}")
        sys.exit(2)
    except Exception:
        # Python's own status for this is 1, which here means "does not fit".
        traceback.print_exc()
        sys.exit(2)
