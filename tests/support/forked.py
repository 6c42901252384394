"""Starts `berth` by forking a process that has imported it already.

The imports take over a second of CPU, and the end-to-end tests start some two hundred operators. A fork is
still a process of its own, with its own signals and exit status.
"""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from berth.cli.main import main
from berth.sandbox import Process, Sandbox

_FORK_SERVER = multiprocessing.get_context("forkserver")
_FORK_SERVER.set_forkserver_preload(["berth.cli.main", "berth.service.handlers", "berth.sandbox"])


def fork_berth(sandbox: Sandbox, args: Sequence[str | Path], env: Mapping[str, str]) -> Process:
    """Like `sandbox.spawn`, except that variables which Python reads as it starts have no effect."""
    with tempfile.NamedTemporaryFile(
        dir=sandbox.folder, prefix="berth-", suffix=".log", delete=False
    ) as file:
        log = Path(file.name)
    # Whatever is in the process group of the sandbox's programs ends with them.
    group = os.getpgid(sandbox.components["etcd"].pid)
    env = {**env, "TMPDIR": str(sandbox.folder)}
    child = _FORK_SERVER.Process(target=_run, args=(list(map(str, args)), env, log, group), daemon=True)
    child.start()
    return Process("berth", _AsPopen(child), log)


def _run(args: list[str], env: dict[str, str], log: Path, group: int) -> None:
    os.setpgid(0, group)
    with log.open("ab") as sink:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(sink.fileno(), stream.fileno())
    os.environ.clear()
    os.environ.update(env)
    sys.argv = ["berth", *args]
    main()


class _AsPopen:
    """The part of `subprocess.Popen` that `Process` uses."""

    def __init__(self, child: multiprocessing.process.BaseProcess) -> None:
        self._child, self.pid = child, child.pid

    def poll(self) -> int | None:
        return self._child.exitcode

    def wait(self, timeout: float | None = None) -> int:
        self._child.join(timeout)
        if self._child.exitcode is None:
            raise subprocess.TimeoutExpired("berth", timeout)
        return self._child.exitcode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self) -> None:
        self.send_signal(signal.SIGTERM)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
