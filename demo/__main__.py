"""Plays the scenes in order. The exit status is 0 only if each went as it says."""

import signal
import sys

from berth.model.errors import BerthError
from berth.sandbox import Sandbox
from demo.scenes import SCENES
from demo.stage import Stage


def play() -> None:
    with Sandbox() as sandbox:
        stage = Stage(sandbox)
        for number, (title, scene) in enumerate(SCENES.items(), 1):
            stage.console.print(f"\n== {number}. {title}", style="bold")
            scene(stage)


def main() -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print("Starting etcd, kube-apiserver and kube-controller-manager on loopback, with simulated kubelets.")
    try:
        play()
    except BerthError as error:
        print(f"The demo failed: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
    print("\nThe cluster is gone. For one that stays, run: .venv/bin/berth sandbox")
    return 0


if __name__ == "__main__":
    sys.exit(main())
