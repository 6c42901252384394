"""The `berth` fixture: `berth run` as a subprocess, with only the shipped ServiceAccount's rights."""

import http.client
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, Self

from berth.sandbox import Process, Sandbox, free_port
from tests.support.forked import fork_berth
from tests.support.waiting import wait_for

BERTH = Path(sys.executable).with_name("berth")


class Operator:
    """One replica. `process` has its id, exit status and signals."""

    process: Process

    def __init__(
        self,
        sandbox: Sandbox,
        args: list[str | Path],
        env: Mapping[str, str],
        program: Sequence[str | Path] = (BERTH,),
    ) -> None:
        self._sandbox = sandbox
        self._program = program
        self._args = args
        self._env = {name: value for name, value in os.environ.items() if not name.startswith("BERTH_")} | env
        self.runs: list[Process] = []

    def start(self, wait: bool = True) -> Self:
        self.port = free_port()
        self.process = self._spawn(f"127.0.0.1:{self.port}")
        self.runs.append(self.process)
        if wait:
            self.wait_ready()
        return self

    def _spawn(self, address: str) -> Process:
        return self._sandbox.spawn(
            "berth", [*self._program, "run", "--http-address", address, *self._args], self._env
        )

    def wait_ready(self) -> None:
        self.process.wait_until(lambda: self.http("/readyz")[0] == 200, timeout=60)

    def http(self, path: str, timeout: float = 10) -> tuple[int, str]:
        """The status and body. The status is 0 if nothing answers."""
        try:
            with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=timeout)) as connection:
                connection.request("GET", path)
                response = connection.getresponse()
                return response.status, response.read().decode()
        except (OSError, http.client.HTTPException) as error:
            return 0, str(error)

    def metric(self, name: str) -> float:
        """The sum of the samples that start with this name, and with these labels if it has any."""
        lines = [
            line
            for line in self.http("/metrics")[1].splitlines()
            if line.startswith((f"{name} ", f"{name}{{"))
        ]
        assert lines, f"no metric {name}"
        return sum(float(line.rpartition(" ")[2]) for line in lines)

    def logs(self) -> str:
        """Everything that the present run has printed."""
        return self.process.output()

    def records(self) -> list[dict[str, Any]]:
        return self.process.records()

    def wait_log(self, text: str) -> None:
        wait_for(lambda: text in self.logs(), f"berth to log {text!r}")

    def stop(self) -> int:
        """Sends SIGTERM and returns the exit status."""
        return self.process.stop()

    def kill(self) -> int:
        return self.process.kill()

    def restart(self) -> Self:
        """Stops it, unless it is dead already, and starts it with the same arguments."""
        self.stop()
        return self.start()


class Forked(Operator):
    def _spawn(self, address: str) -> Process:
        return fork_berth(self._sandbox, ["run", "--http-address", address, *self._args], self._env)


class UnderKopf(Operator):
    def _spawn(self, address: str) -> Process:
        command = [*self._program, "run", "-m", "berth.operator", *self._args]
        return self._sandbox.spawn("berth", command, self._env | {"BERTH_HTTP_ADDRESS": address})


class Operators:
    """Call it to start a replica: `berth("--scheduler-name", "pack")`."""

    def __init__(self, sandbox: Sandbox, may_fork: bool = False) -> None:
        """A fork starts a second sooner, but is no use for measuring memory or a start."""
        self._sandbox, self._may_fork = sandbox, may_fork
        self.kubeconfig = sandbox.service_account_kubeconfig("berth-system", "berth")
        self.started: list[Operator] = []

    def __call__(
        self,
        *args: str | Path,
        wait: bool = True,
        leader_elect: bool = False,
        kubeconfig: Path | None = None,
        env: Mapping[str, str] | None = None,
        program: Sequence[str | Path] = (BERTH,),
    ) -> Operator:
        """`program` stands in for the `berth` command."""
        election = [] if leader_elect else ["--no-leader-elect"]
        flags = ["--kubeconfig", kubeconfig or self.kubeconfig, *election, *args]
        kind = Forked if self._may_fork and not env and program == (BERTH,) else Operator
        self.started.append(kind(self._sandbox, flags, env or {}, program))
        return self.started[-1].start(wait)

    def under_kopf(self, *args: str, wait: bool = True, **variables: str) -> Operator:
        """Starts a replica with `kopf run`, which gets the arguments."""
        env = {"BERTH_KUBECONFIG": str(self.kubeconfig), **variables}
        self.started.append(UnderKopf(self._sandbox, list(args), env, [BERTH.with_name("kopf")]))
        return self.started[-1].start(wait)

    def close(self) -> None:
        for run in (run for operator in self.started for run in operator.runs):
            run.kill()
            # pytest shows this if the test failed.
            print(f"berth, process {run.pid}:", *run.output().splitlines()[-60:], sep="\n")
