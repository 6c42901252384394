"""Turns the profiles of a KubeSchedulerConfiguration into SchedulingPolicies."""

from collections.abc import Iterator
from typing import Any

from msgspec import field

from berth.engine.policy import compile_policy
from berth.engine.profile import defines
from berth.files.documents import Document, without_nulls
from berth.model.checking import leniently
from berth.model.errors import BerthError
from berth.model.policy import API_VERSION, Written
from berth.plugins.catalog import DEFAULTS, Catalog
from berth.plugins.defaults import OWN_FILTERS

_PREEMPTION = "DefaultPreemption"
_ALWAYS_ON = ("PrioritySort", "SchedulingGates", "DefaultBinder")
_SCORES_EVERY_NODE = "Berth scores every node"
_ELSEWHERE = {
    "percentageOfNodesToScore": _SCORES_EVERY_NODE,
    "leaderElection": "a matter for `berth run`",
    "clientConnection": "a matter for `berth run`",
}


class _Entry(Written, frozen=True):
    name: str
    weight: int = 0
    args: dict[str, Any] = field(default_factory=dict)


class _Point(Written, frozen=True):
    enabled: tuple[_Entry, ...] = ()
    disabled: tuple[_Entry, ...] = ()

    def entry(self, name: str) -> _Entry | None:
        return next((entry for entry in self.enabled if entry.name == name), None)

    def drops(self, name: str) -> bool:
        return self.entry(name) is None and any(entry.name in (name, "*") for entry in self.disabled)


class _Profile(Written, frozen=True):
    scheduler_name: str = "default-scheduler"
    plugins: dict[str, _Point] = field(default_factory=dict)
    plugin_config: tuple[_Entry, ...] = ()

    def point(self, name: str) -> _Point:
        return self.plugins.get(name, _Point())

    def entry(self, name: str, point: str, default: int = 0) -> _Entry | None:
        """How a default plugin runs at an extension point. None if it does not."""
        if own := self.point(point).entry(name):
            return own
        if self.point(point).drops(name) or self.point("multiPoint").drops(name):
            return None
        return self.point("multiPoint").entry(name) or _Entry(name=name, weight=default)


class _Configuration(Written, frozen=True):
    profiles: tuple[_Profile, ...] = ()
    extenders: tuple[dict[str, Any], ...] = ()


class Import:
    def __init__(self, document: Document) -> None:
        self.left_out: list[str] = []
        """What could not be carried over, and why."""
        with document.blamed():
            value = without_nulls(document.value)
            configuration = leniently(value, _Configuration, "")
            self._note_unread(value, ("apiVersion", "kind", "profiles", "extenders"), "")
            for index, written in enumerate(value.get("profiles", ())):
                self._note_unread(
                    written, ("schedulerName", "plugins", "pluginConfig"), f"profiles[{index}]."
                )
            extenders = [
                self._extender(each, f"extenders[{i}]") for i, each in enumerate(configuration.extenders)
            ]
            self.policies = [
                self._policy(profile, extenders, f"profiles[{index}]")
                for index, profile in enumerate(configuration.profiles or [_Profile()])
            ]

    def _note_unread(self, value: dict[str, Any], read: tuple[str, ...], path: str) -> None:
        for key in (key for key in value if key not in read):
            self.left_out.append(f"{path}{key}: {_ELSEWHERE.get(key, 'Berth has no such setting')}")

    def _policy(self, profile: _Profile, extenders: list[dict[str, Any]], path: str) -> dict[str, Any]:
        name, spec = profile.scheduler_name, dict[str, Any]()
        if name == "default-scheduler":
            name = "default"
            self.left_out.append(
                f"{path}.schedulerName: a policy cannot claim default-scheduler, so the policy {name!r} "
                "applies to the names given to `berth run`"
            )
        else:
            spec["schedulerNames"] = [name]
        if plugins := list(self._plugins(profile, path)):
            spec["plugins"] = plugins
        if profile.entry(_PREEMPTION, "postFilter") is None:
            spec["preemption"] = {"enabled": False}
        if extenders:
            spec["extenders"] = extenders
        try:
            compile_policy(name, spec, Catalog())
        except BerthError as error:
            raise BerthError(f"{path} gives a policy that is not valid: {error}") from None
        return {
            "apiVersion": API_VERSION,
            "kind": "SchedulingPolicy",
            "metadata": {"name": name},
            "spec": spec,
        }

    def _plugins(self, profile: _Profile, path: str) -> Iterator[dict[str, Any]]:
        enabled = dict.fromkeys(entry.name for point in profile.plugins.values() for entry in point.enabled)
        for name in (name for name in enabled if name not in (*DEFAULTS, *_ALWAYS_ON, _PREEMPTION)):
            self.left_out.append(f"{path}.plugins: Berth has no plugin {name}")
        for name, point in zip(_ALWAYS_ON, ("queueSort", "preEnqueue", "bind"), strict=True):
            if profile.entry(name, point) is None:
                self.left_out.append(f"{path}.plugins: {name} cannot be disabled")
        arguments = dict(self._arguments(profile, path))
        for name, kind in DEFAULTS.items():
            change: dict[str, Any] = {"args": arguments[name]} if arguments.get(name) else {}
            if (
                defines(kind(), "filter")
                and kind not in OWN_FILTERS
                and profile.entry(name, "filter") is None
            ):
                self.left_out.append(
                    f"{path}.plugins: the filter of {name} keeps placements safe, and stays on"
                )
            if defines(kind(), "score"):
                entry = profile.entry(name, "score", kind.weight)
                # To kube-scheduler, a plugin listed with no weight has a weight of 1, whatever its default.
                weight = 0 if entry is None else entry.weight or 1
                change = ({} if weight == kind.weight else {"weight": weight}) | change
            if change:
                yield {"name": name, **change}

    def _arguments(self, profile: _Profile, path: str) -> Iterator[tuple[str, dict[str, Any]]]:
        for index, entry in enumerate(profile.plugin_config):
            args = {key: value for key, value in entry.args.items() if key not in ("apiVersion", "kind")}
            known = type(DEFAULTS[entry.name].args).__struct_encode_fields__ if entry.name in DEFAULTS else ()
            for key in (key for key in args if key not in known):
                self.left_out.append(f"{path}.pluginConfig[{index}].args.{key}: Berth has no such setting")
            yield entry.name, {key: value for key, value in args.items() if key in known}

    def _extender(self, extender: dict[str, Any], path: str) -> dict[str, Any]:
        carried = {key: value for key, value in extender.items() if key != "tlsConfig"}
        if carried.get("httpTimeout") in ("0s", "0", 0):
            del carried["httpTimeout"]
        tls = leniently(extender.get("tlsConfig", {}), dict[str, Any], f"{path}.tlsConfig")
        if tls.get("caData"):
            carried["caBundle"] = tls["caData"]
        elif carried.get("enableHTTPS") and not tls.get("caFile"):
            self.left_out.append(
                f"{path}.enableHTTPS: Berth verifies the certificate even with no CA; set caBundle"
            )
        for key in (key for key, value in tls.items() if key != "caData" and value):
            hint = "Berth always verifies the host in urlPrefix"
            if key == "caFile":
                hint = "put the file's content, in base64, in caBundle"
            elif key.startswith(("cert", "key")):
                hint = (
                    "put the certificate in a kubernetes.io/tls Secret, and name it in clientCertSecretName"
                )
            self.left_out.append(f"{path}.tlsConfig.{key}: {hint}")
        return carried
