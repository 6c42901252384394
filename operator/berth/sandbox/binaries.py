"""Finds the Kubernetes programs, and installs them from conda-forge the first time."""

import asyncio
import fcntl
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from berth.sandbox.errors import SandboxError, missing_extra

DEFAULT_VERSION = "1.34.3"
VERSIONS = ("1.31.4", "1.32.3", "1.33.4", DEFAULT_VERSION)
ETCD_VERSION = "3.4.16"
PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler", "kubectl")


def find_binaries(version: str | None = None) -> Path:
    """The folder that holds `PROGRAMS`."""
    if named := os.environ.get("BERTH_SANDBOX_BINARIES"):
        folder = Path(named).expanduser().resolve()
        if missing := [name for name in PROGRAMS if not shutil.which(folder / name)]:
            raise SandboxError(f"BERTH_SANDBOX_BINARIES names {folder}, which lacks {', '.join(missing)}")
        return folder
    pinned = _pinned(version or os.environ.get("BERTH_SANDBOX_VERSION") or DEFAULT_VERSION)
    prefix = _cache() / f"kubernetes-{pinned}-etcd-{ETCD_VERSION}"
    try:
        _ensure_installed(pinned, prefix)
    except OSError as error:
        raise SandboxError(f"cannot write to the cache (XDG_CACHE_HOME moves it): {error}") from error
    return prefix / "bin"


def _pinned(version: str) -> str:
    for known in VERSIONS:
        if version.removeprefix("v") in (known, known.rpartition(".")[0]):
            return known
    raise SandboxError(f"the sandbox has no Kubernetes {version}: choose one of {', '.join(VERSIONS)}")


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "berth"


def _ensure_installed(version: str, prefix: Path) -> None:
    # Written last, so that an interrupted download is never taken for a whole one.
    complete = prefix / ".complete"
    if complete.exists():
        return
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with (prefix.parent / "install.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if complete.exists():
            return
        shutil.rmtree(prefix, ignore_errors=True)
        print(f"Downloading Kubernetes {version} and etcd (160 MB, once) to {prefix}", file=sys.stderr)
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            asyncio.run(_install(version, prefix))
        else:
            with ThreadPoolExecutor(1) as thread:
                thread.submit(asyncio.run, _install(version, prefix)).result()
        complete.touch()


async def _install(version: str, prefix: Path) -> None:
    try:
        import rattler
    except ModuleNotFoundError as error:
        raise missing_extra(error) from error

    specs = [f"kubernetes-server =={version}", f"kubernetes-client =={version}", f"etcd =={ETCD_VERSION}"]
    downloads = prefix.parent / "downloads"
    try:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            gateway=rattler.Gateway(cache_dir=downloads / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            records, prefix, cache_dir=downloads / "packages", execute_link_scripts=False, show_progress=True
        )
    except Exception as error:  # rattler's errors share no narrower base
        raise SandboxError(
            f"cannot install Kubernetes {version} from conda-forge ({' '.join(str(error).split())}); "
            f"BERTH_SANDBOX_BINARIES can name a folder that holds {', '.join(PROGRAMS)}"
        ) from error
