"""The plugins that a policy can name."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, field
from inspect import get_annotations
from typing import Any

from berth.model.api.kind import Kind
from berth.model.errors import BerthError
from berth.model.values.checking import nearest, strictly, suggestion
from berth.plugins.api import Args, Plugin
from berth.plugins.custom.guard import Guarded, Timer
from berth.plugins.custom.reads import kinds_read_by
from berth.plugins.defaults import DEFAULT_PLUGINS, OPTIONAL_PLUGINS

DEFAULTS = {kind.__name__: kind for kind in DEFAULT_PLUGINS}
BUILT_IN = DEFAULTS | {kind.__name__: kind for kind in OPTIONAL_PLUGINS}


class PluginUnavailable(BerthError):
    """The name is right, but the plugin cannot be used."""


@dataclass(frozen=True)
class Catalog:
    """The built-in and installed plugins, by name, and the reasons why any are set aside."""

    installed: Mapping[str, type[Plugin]] = field(default_factory=dict)
    set_aside: Mapping[str, str] = field(default_factory=dict)
    """Why, by the plugin's name."""
    timer: Timer = nullcontext

    @property
    def kinds(self) -> list[Kind]:
        """The kinds that the usable plugins read."""
        return kinds_read_by(plugin for name, plugin in self.installed.items() if name not in self.set_aside)

    def knows(self, name: str) -> bool:
        return name in BUILT_IN or name in self.installed or name in self.set_aside

    def make(self, name: str, args: dict[str, Any] | None, path: str) -> Plugin:
        """Sets up the named plugin with these arguments. Errors name `path`, the place in the policy."""
        if name not in BUILT_IN and name in self.set_aside:
            raise PluginUnavailable(f"{path}.name: the plugin {name} is set aside: {self.set_aside[name]}")
        kind = BUILT_IN.get(name) or self.installed.get(name)
        if kind is None:
            raise self.unknown(name, path)
        try:
            with self.timer(name) if name not in BUILT_IN else nullcontext():
                plugin = kind(_arguments(kind, args, f"{path}.args"))
            return plugin if name in BUILT_IN else Guarded(plugin, self.timer)
        except (BerthError, KeyboardInterrupt):
            raise
        except BaseException as error:
            raise BerthError(f"{path}: the plugin {name} could not be set up: {error!r:.300}") from error

    def unknown(self, name: str, path: str) -> BerthError:
        names = [*BUILT_IN, *self.installed, *self.set_aside]
        hint = suggestion(name, names)
        if not nearest(name, names, cutoff=0.8):
            hint += ", and a Python plugin must be installed or in --plugin-dir"
        if name == "DefaultPreemption":
            hint = "; preemption is set by spec.preemption.enabled"
        return BerthError(f"{path}.name: unknown plugin {name!r}{hint}")


def _arguments(kind: type[Plugin], given: dict[str, Any] | None, path: str) -> Args | None:
    """A plugin says what it takes by annotating `args`, or by giving it a default."""
    for base in kind.__mro__:
        if "args" in vars(base):
            return strictly(given, type(vars(base)["args"]), path) if given else None
        if "args" in get_annotations(base):
            typed: Args = strictly(given or {}, get_annotations(base, eval_str=True)["args"], path)
            return typed
    return None
