"""The last release, whose promises today's code must keep."""

import subprocess
from pathlib import Path

from berth.sandbox import Sandbox
from tests.support.paths import ROOT

RELEASE = "cb551df"


def unpack_release(folder: Path) -> dict[str, str]:
    """Writes the release's files there, and returns the environment that makes `berth` run its code."""
    archive = subprocess.run(["git", "-C", ROOT, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        raise SystemExit(f"This needs a git clone that has {RELEASE}: {archive.stderr.decode().strip()}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return {"PYTHONPATH": str(folder / "operator")}


def apply_manifests(sandbox: Sandbox, tree: Path) -> None:
    """Installs or upgrades to that tree's manifests. Without a Deployment controller, no replica starts."""
    for folder in ("manifests", "manifests/podgroup"):
        sandbox.kubectl("apply", "-k", tree / folder)
    sandbox.kubectl("wait", "crd", "--all", "--for=condition=Established")
