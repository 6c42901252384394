"""Where a command's copy of the cluster comes from: files, or the API server."""

import asyncio
import gc
from collections.abc import Awaitable, Callable, Iterable
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from berth.cli.output import note
from berth.engine.settings import Settings
from berth.files.documents import Document
from berth.files.worlds import blame_quantities, read_cluster
from berth.model.errors import BerthError
from berth.model.pods.pod import Pod
from berth.plugins.catalog import Catalog
from berth.whatif.world import SOURCES, Stage, World

if TYPE_CHECKING:
    from berth.kube.connection.client import Client
    from berth.kube.connection.credentials import Credentials

T = TypeVar("T")


class Origin:
    def __init__(
        self, files: list[str] | None, kubeconfig: str | None, context: str | None, catalog: Catalog
    ) -> None:
        self.files = files or []
        self._kubeconfig, self._context = kubeconfig, context
        self._kinds = catalog.kinds
        self.workloads: list[Document] = []
        # The command ends soon, and a large cluster makes millions of objects but no garbage.
        gc.freeze()
        gc.set_threshold(1_000_000)

    @cached_property
    def credentials(self) -> "Credentials":
        from berth.kube.connection.credentials import load_credentials

        return load_credentials(self._kubeconfig, self._context)

    @property
    def namespace(self) -> str:
        return "default" if self.files else self.credentials.namespace

    @cached_property
    def world(self) -> World:
        if self.files:
            world, self.workloads = read_cluster(self.files, self._kinds)
            return world
        from berth.kube.reads.reading import read_world

        return self.ask(lambda client: read_world(client, self._kinds))

    @property
    def blind_to(self) -> str:
        """What is missing without which no answer can be trusted."""
        return " and ".join(SOURCES[kind].plural for kind in ("Node", "Pod") if kind in self.world.unread)

    def whole_world(self) -> World:
        if self.blind_to:
            raise BerthError(
                f"you may not list all {self.blind_to}, and no answer can be trusted without them; "
                "the ClusterRole berth-reader grants what is needed"
            )
        return self.world

    def ask(self, question: Callable[["Client"], Awaitable[T]]) -> T:
        from berth.kube.connection.client import Client

        async def run() -> T:
            async with Client(self.credentials) as client:
                return await question(client)

        return asyncio.run(run())

    def stage(self, catalog: Catalog, settings: Settings, newcomers: Iterable[Pod] = ()) -> Stage:
        world = self.whole_world()
        try:
            return Stage(world, catalog, settings, newcomers)
        except BerthError:
            blame_quantities(self.files)
            raise

    def say_what_was_left_out(self) -> None:
        for warning in dict.fromkeys(self.world.warnings):
            note(f"Warning: {warning}")
        for line in self.world.left_out():
            note(f"Left out: {line}")


def one_standard_input(*lists: list[str] | None) -> None:
    if sum((paths or []).count("-") for paths in lists) > 1:
        raise BerthError("standard input can be read only once")
