"""Defaults that were changed on purpose since the release. Each must be announced in the changelog."""

import re
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple

import yaml

from tests.compatibility.narrowing import Surface
from tests.support.paths import ROOT

LIST = Path(__file__).with_name("changed_defaults.yaml")


class ChangedDefault(NamedTuple):
    entry: str
    was: object
    now: object
    changelog: str


def listed_changes() -> list[ChangedDefault]:
    return [ChangedDefault(**item) for item in yaml.safe_load(LIST.read_text())]


def with_new_defaults(recorded: Surface, changes: list[ChangedDefault]) -> Surface:
    """What today's code must keep: the recorded surface, with each new default in place of the old one."""
    promised = deepcopy(recorded)
    entries = promised["commands"] | promised["schemas"]
    for change in changes:
        traits = entries.get(change.entry, {})
        if "default" not in traits or traits["default"] != change.was:
            raise ValueError(
                f"{LIST.name}: surface.yaml has no {change.entry} with the default {change.was!r}"
            )
        traits["default"] = change.now
    return promised


def unannounced(changes: list[ChangedDefault], changelog: Path = ROOT / "CHANGELOG.md") -> list[str]:
    """The entries whose words are not in the changelog, or do not name the flag or field."""

    def is_announced(change: ChangedDefault) -> bool:
        name = re.split(r"[ .]", change.entry)[-1]
        # The changelog's lines may break anywhere.
        return name in change.changelog and change.changelog in " ".join(changelog.read_text().split())

    return [change.entry for change in changes if not is_announced(change)]
