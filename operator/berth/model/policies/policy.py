"""The custom resources, as their owners write them. A test holds these types and the CRDs to each other."""

import re
import unicodedata
from base64 import b64decode
from binascii import Error as Base64Error
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

import msgspec
from msgspec import Meta, field

from berth.model import wire
from berth.model.errors import BerthError
from berth.model.pods.pod import Pod
from berth.model.record import Record
from berth.model.values.selector import EVERYTHING, Requirement, Selector

API_VERSION = "berth.dev/v1alpha1"
SCHEDULER_NAME = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$"
"""With at most 63 characters, this is also valid as an event's reporting controller."""

LABEL_KEY = r"^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-\w.]{0,61}[A-Za-z0-9])?$"
_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-\w.]*[A-Za-z0-9])?)?", re.ASCII)

Int32 = Annotated[int, Meta(ge=-(2**31), lt=2**31)]
Weight = Annotated[int, Meta(ge=0, lt=2**31)]
_Name = Annotated[str, Meta(min_length=1, max_length=253)]
_Verb = Annotated[str, Meta(max_length=253)]
_LabelValue = Annotated[str, Meta(max_length=63)]
_UNITS = {"ns": 1e-9, "us": 1e-6, "ms": 1e-3, "s": 1.0, "m": 60.0, "h": 3600.0}


class Written(msgspec.Struct, frozen=True, rename="camel", kw_only=True):
    """The base of the types that a policy's author writes, whose keys are in camel case."""


def refuse_repeats(names: Iterable[str], what: str) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{what} lists {name!r} twice")


class Expression(Written, frozen=True):
    """One entry of a policy selector's `matchExpressions`."""

    key: Annotated[str, Meta(min_length=1, max_length=317)]
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[_LabelValue, ...] = ()

    def __post_init__(self) -> None:
        if (self.operator in ("In", "NotIn")) != bool(self.values):
            raise ValueError("the operators In and NotIn need values; Exists and DoesNotExist take none")


class LabelSelector(Written, frozen=True):
    """A label selector in a policy."""

    match_labels: Annotated[dict[str, _LabelValue], Meta(max_length=64)] = field(default_factory=dict)
    match_expressions: Annotated[tuple[Expression, ...], Meta(max_length=64)] = ()


def selector_of(written: LabelSelector | None) -> Selector:
    """In a policy, a selector that is left out matches everything."""
    if written is None:
        return EVERYTHING
    expressions = (Requirement(e.key, e.operator, frozenset(e.values)) for e in written.match_expressions)
    return Selector.of(written.match_labels) & Selector(tuple(expressions))


class Choosing(Written, frozen=True, kw_only=True):
    """The fields with which a policy of either kind chooses its pods."""

    namespace_selector: LabelSelector | None = None
    pod_selector: LabelSelector | None = None
    priority: Int32 = 0

    def check_labels(self) -> None:
        """Raises `BerthError` if a selector has a key or a value that no label can have.

        That is a typo, and under NotIn it would match everything.
        """
        for member in msgspec.structs.fields(self):
            written = getattr(self, member.name)
            if not isinstance(written, LabelSelector):
                continue
            for requirement in selector_of(written).requirements:
                if not re.fullmatch(LABEL_KEY, requirement.key):
                    raise BerthError(
                        f"spec.{member.encode_name}: {requirement.key[:80]!r} cannot be a label's key"
                    )
                for value in requirement.values:
                    if not _LABEL_VALUE.fullmatch(value):
                        raise BerthError(f"spec.{member.encode_name}: {value!r} cannot be a label's value")


@dataclass(frozen=True)
class Choice:
    """Which pods a policy of either kind wants."""

    name: str
    priority: int = 0
    namespaces: Selector = EVERYTHING
    pods: Selector = EVERYTHING

    @staticmethod
    def of(name: str, spec: Choosing) -> "Choice":
        return Choice(
            name, spec.priority, selector_of(spec.namespace_selector), selector_of(spec.pod_selector)
        )

    @property
    def rank(self) -> tuple[int, str]:
        """Of the policies that match a pod, the lowest rank wins."""
        return -self.priority, self.name

    def matches(self, pod: Pod, namespace_labels: Mapping[str, str]) -> bool:
        return self.pods.matches(pod.labels) and self.namespaces.matches(namespace_labels)


class ChoosingByName(Choosing, frozen=True, kw_only=True):
    """The fields with which a policy chooses its pods, including by their `schedulerName`."""

    scheduler_names: (
        Annotated[
            tuple[Annotated[str, Meta(max_length=63, pattern=SCHEDULER_NAME)], ...],
            Meta(min_length=1, max_length=64),
        ]
        | None
    ) = None

    def __post_init__(self) -> None:
        refuse_repeats(self.scheduler_names or (), "schedulerNames")
        if "default-scheduler" in (self.scheduler_names or ()):
            raise ValueError("a policy cannot claim default-scheduler; only a flag of `berth run` can")


class PluginChange(Written, frozen=True):
    """One entry of a SchedulingPolicy's `plugins`. It turns a plugin on or off, or configures it."""

    name: _Name
    enabled: bool = True
    weight: Weight | None = None
    args: dict[str, Any] | None = None


class Rule(Written, frozen=True):
    """One entry of a SchedulingPolicy's `rules`: a filter or a score in CEL."""

    filter: Annotated[str, Meta(max_length=4096)] = ""
    score: Annotated[str, Meta(max_length=4096)] = ""
    message: Annotated[str, Meta(max_length=200)] = ""
    weight: Weight | None = None

    def __post_init__(self) -> None:
        if bool(self.filter) == bool(self.score):
            raise ValueError("a rule needs either a filter or a score")
        if self.filter and self.weight is not None:
            raise ValueError("only a score has a weight")
        if self.score and self.message:
            raise ValueError("only a filter has a message")
        if any(unicodedata.category(each) in ("Cc", "Cs") for each in "".join(self.message.split())):
            raise ValueError("a message cannot have control characters")


class Preemption(Written, frozen=True):
    """A SchedulingPolicy's `preemption`."""

    enabled: bool = True


class ManagedResource(Written, frozen=True):
    """An extended resource that an extender manages."""

    name: Annotated[str, Meta(max_length=317, pattern="^[^/]+/[^/]+$")]
    ignored_by_scheduler: bool = False


class Extender(Written, frozen=True):
    """One entry of a SchedulingPolicy's `extenders`: an HTTP service, and the verbs that it serves."""

    url_prefix: Annotated[str, Meta(max_length=2048, pattern=r"^https?://[^\s/]\S*$")]
    filter_verb: _Verb = ""
    prioritize_verb: _Verb = ""
    preempt_verb: _Verb = ""
    bind_verb: _Verb = ""
    weight: Weight = 0
    http_timeout: Annotated[str, Meta(max_length=32, pattern=r"^([0-9]+(\.[0-9]+)?(ns|us|ms|s|m|h))+$")] = (
        "5s"
    )
    node_cache_capable: bool = False
    ignorable: bool = False
    managed_resources: Annotated[tuple[ManagedResource, ...], Meta(max_length=64)] = ()
    enable_https: bool = field(default=False, name="enableHTTPS")
    ca_bundle: str = ""
    client_cert_secret_name: _Name | None = None

    def __post_init__(self) -> None:
        refuse_repeats((resource.name for resource in self.managed_resources), "managedResources")
        if self.prioritize_verb and not self.weight:
            raise ValueError("an extender with a prioritizeVerb needs a positive weight")
        if (self.enable_https or self.ca_bundle or self.client_cert_secret_name) and self.url_prefix[
            4
        ] != "s":
            raise ValueError("enableHTTPS, caBundle and clientCertSecretName need an https:// urlPrefix")
        if not self.timeout:
            raise ValueError("httpTimeout must be longer than zero")
        if not urlsplit(self.url_prefix).hostname or urlsplit(self.url_prefix).port == 0:
            raise ValueError("urlPrefix needs a host, and a port other than 0")
        try:
            b64decode(self.ca_bundle, validate=True)
        except Base64Error:
            raise ValueError("caBundle must be base64") from None

    @property
    def timeout(self) -> float:
        return sum(float(n) * _UNITS[unit] for n, unit in re.findall(r"([0-9.]+)([a-z]+)", self.http_timeout))

    @property
    def label(self) -> str:
        """Names the extender in events, without the password or token that its URL may hold."""
        return f"extender {urlsplit(self.url_prefix).netloc.rpartition('@')[2]}"


class SchedulingSpec(ChoosingByName, frozen=True, kw_only=True):
    """The spec of a SchedulingPolicy."""

    node_selector: LabelSelector | None = None
    plugins: Annotated[tuple[PluginChange, ...], Meta(max_length=64)] = ()
    rules: Annotated[tuple[Rule, ...], Meta(max_length=16)] = ()
    preemption: Preemption = Preemption()
    extenders: Annotated[tuple[Extender, ...], Meta(max_length=16)] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        refuse_repeats((plugin.name for plugin in self.plugins), "plugins")
        if sum(bool(extender.bind_verb) for extender in self.extenders) > 1:
            raise ValueError("only one extender can have a bindVerb")


class LastGood(Written, frozen=True):
    """The last valid spec of a policy, with its generation, as the policy's status keeps it."""

    generation: int
    spec: dict[str, Any]


class StoredPolicy(Record, frozen=True):
    """A policy of either kind as the API server holds it, valid or not."""

    generation: int
    spec: dict[str, Any]
    status: dict[str, Any]

    @property
    def ready(self) -> dict[str, Any]:
        return self.condition("Ready")

    def condition(self, kind: str) -> dict[str, Any]:
        """The operator's condition for the present generation. Empty if there is none yet."""
        listed = self.status.get("conditions")
        conditions = (each for each in listed if isinstance(each, dict)) if isinstance(listed, list) else ()
        wanted = kind, self.generation
        return next((c for c in conditions if (c.get("type"), c.get("observedGeneration")) == wanted), {})

    @property
    def last_good(self) -> LastGood | None:
        try:
            return msgspec.convert(self.status.get("lastGood"), LastGood)
        except msgspec.ValidationError:
            return None


class WirePolicy(wire.Object):
    """A policy of any kind as the API server sends it, before its spec is checked."""

    spec: dict[str, Any] | None = None
    status: dict[str, Any] | None = None


def parse_policy(policy: WirePolicy) -> StoredPolicy:
    metadata = policy.metadata
    return StoredPolicy(
        metadata.uid, "", metadata.name, metadata.generation, policy.spec or {}, policy.status or {}
    )
