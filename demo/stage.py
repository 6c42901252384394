"""What a scene can do: narrate, run commands in view, and insist on an outcome."""

import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import Any

from rich.console import Console

from berth.model.errors import BerthError
from berth.sandbox import Process, Sandbox, free_port
from berth.testing.builders import Manifest

ROOT = Path(__file__).parents[1]
PATIENCE_SECONDS = 60


class Stage:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        self.berth: Process | None = None

    def say(self, text: str) -> None:
        self.console.print(text)

    def kubectl(self, line: str) -> None:
        """Shows a command and what the real kubectl prints for it."""
        self._prompt(f"kubectl {line}")
        with chdir(ROOT):
            self.say(self.sandbox.kubectl(*shlex.split(line)).rstrip())

    def berth_command(self, line: str, status: int) -> None:
        """Shows one of Berth's commands, run through kubectl as its plugin."""
        self._prompt(f"kubectl berth {line}")
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
        env = os.environ | {"KUBECONFIG": str(self.sandbox.kubeconfig), "PATH": path}
        command = [self.sandbox.binaries / "kubectl", "berth", *shlex.split(line)]
        if (got := subprocess.run(command, env=env, cwd=ROOT, check=False).returncode) != status:
            raise BerthError(f"expected `kubectl berth {line}` to exit with {status}, not {got}")

    def start_berth(self) -> None:
        """Runs the operator with only the rights of the shipped ServiceAccount."""
        self._prompt("berth run --no-leader-elect &")
        kubeconfig = self.sandbox.service_account_kubeconfig("berth-system", "berth")
        command = [Path(sys.executable).with_name("berth"), "run", "--no-leader-elect"]
        command += ["--kubeconfig", kubeconfig, "--http-address", f"127.0.0.1:{free_port()}"]
        self.berth = self.sandbox.spawn("berth", command)

    def add_node(self, node: Manifest) -> None:
        self.sandbox.api.request("POST", "/api/v1/nodes", node)

    def nodes(self) -> list[Manifest]:
        return self._list("/api/v1/nodes")

    def running(self, app: str) -> list[str]:
        """The node of each running pod of the app."""
        pods = self._list(f"/api/v1/namespaces/default/pods?labelSelector=app={app}")
        return [pod["spec"]["nodeName"] for pod in pods if pod["status"]["phase"] == "Running"]

    def notes(self, reason: str) -> list[str]:
        """What the events with this reason say."""
        events = self._list(f"/api/v1/namespaces/default/events?fieldSelector=reason={reason}")
        return [event["message"] for event in events]

    def expect(self, what: str, happened: Callable[[], object]) -> None:
        """Waits for `what`, and fails the demo if it does not come."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not happened():
            self.sandbox.check()
            if self.berth:
                self.berth.check()
            if time.monotonic() > deadline:
                hint = f"; Berth's last words: {self.berth.last_words()}" if self.berth else ""
                raise BerthError(f"expected {what} within {PATIENCE_SECONDS} s{hint}")
            time.sleep(0.1)

    def _list(self, path: str) -> Any:
        return self.sandbox.api.request("GET", path)["items"]

    def _prompt(self, line: str) -> None:
        self.console.print(f"\n$ {line}", style="cyan")
