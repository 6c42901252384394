"""The manifests that install Berth. A wheel carries a copy of the folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from berth.files.documents import read_documents

_PACKAGE = Path(__file__).parents[1]


def _folder() -> Path:
    packaged = _PACKAGE / "manifests"
    return packaged if packaged.is_dir() else _PACKAGE.parents[1] / "manifests"


def definitions() -> list[dict[str, Any]]:
    return list(_resources(_folder() / "crds"))


def installation(image: str | None = None) -> list[dict[str, Any]]:
    """The objects that install Berth, in an order in which they can be applied.

    With no `image`, they use the one that the kustomization names.
    """
    [named] = _kustomization(_folder())["images"]
    objects = list(_resources(_folder()))
    for deployment in (each for each in objects if each["kind"] == "Deployment"):
        [container] = deployment["spec"]["template"]["spec"]["containers"]
        container["image"] = image or f"{named['newName']}:{named['newTag']}"
    return objects


def _kustomization(folder: Path) -> Any:
    return yaml.safe_load((folder / "kustomization.yaml").read_bytes())


def _resources(folder: Path) -> Iterator[dict[str, Any]]:
    for path in (folder / name for name in _kustomization(folder)["resources"]):
        if path.is_dir():
            yield from _resources(path)
        else:
            yield from (document.value for document in read_documents([str(path)]))
