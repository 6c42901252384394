"""Writes that built-in plugins need, beyond a `Patch` that is guarded by version."""

from berth.model.record import Writable
from berth.plugins.api import Patch

NOW = "the time of the write"
"""Stands for a timestamp in a `Merge`, since plugins read no clock."""


class Merge(Patch, frozen=True):
    """A strategic merge patch that is guarded by the UID alone, and can be repeated."""


class Creation(Patch, frozen=True):
    """A write that creates the target from the body, unless it exists. The target's UID is not known yet."""


class PodStatus(Writable, frozen=True):
    """The pod itself, as a target."""
