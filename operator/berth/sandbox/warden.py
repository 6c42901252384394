"""Cleans up after a sandbox whose owner died without doing so. It runs as a script.

The warden leads the process group that all of the sandbox's programs join. Its standard input is a pipe
that only the owner holds open, and the kernel closes that however the owner ends, `kill -9` included.
"""

import os
import shutil
import signal
import sys
import time


def main(folder: str) -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    sys.stdin.buffer.read()
    group = os.getpid()
    if os.fork():
        os.wait()  # Never returns: the child kills this process with the rest of its group.
    os.setpgid(0, 0)
    os.killpg(group, signal.SIGKILL)
    # A dying program may still finish creating a file.
    for _ in range(20):
        shutil.rmtree(folder, ignore_errors=True)
        if not os.access(folder, os.F_OK):
            return
        time.sleep(0.05)


if __name__ == "__main__":
    main(sys.argv[1])
