"""Finds KubeSchedulerConfigurations, and turns their profiles into SchedulingPolicies."""

import re
from base64 import b64decode
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from berth.engine.policies.policy import compile_policy
from berth.files.documents import Document, documents_in, without_nulls
from berth.files.scheduler_plugins import Translation
from berth.files.scheduler_profiles import Point, Profile, Version, version_of
from berth.files.yaml_values import Allowance
from berth.model.errors import BerthError
from berth.model.policies.policy import API_VERSION, Written
from berth.model.values.checking import leniently, strictly
from berth.plugins.catalog import Catalog

_KIND = "KubeSchedulerConfiguration"
_DECLARED = re.compile(rb"""kind["']?\s*:\s*["']?(KubeSchedulerConfiguration|Policy)\b""")
_HOLDERS = {"ConfigMap": ("data", "binaryData"), "Secret": ("stringData", "data")}
"""The field that holds text, and the one that holds base64."""
_ELSEWHERE = {
    "percentageOfNodesToScore": "Berth scores every node",
    "leaderElection": "a matter for `berth run`",
    "clientConnection": "a matter for `berth run`",
}


def import_policies(documents: Iterable[Document], source: str) -> tuple[list[dict[str, Any]], list[str]]:
    """Returns the SchedulingPolicies for the configurations, and notes on what could not be carried over."""
    policies: dict[str, dict[str, Any]] = {}
    left_out, outdated = [], None
    for document in _unpacked(documents):
        if document.kind == "Policy" and document.value.keys() & {"predicates", "priorities", "extenders"}:
            outdated = f"{document.place}: the older format, of predicates and priorities, cannot be imported"
            left_out.append(outdated)
        elif document.kind == _KIND:
            imported = _Import(document)
            left_out += imported.left_out
            for policy in imported.policies:
                name = policy["metadata"]["name"]
                if policies.setdefault(name, policy) != policy:
                    left_out.append(f"{document.place}: an earlier profile already gave the policy {name!r}")
    if not policies:
        raise BerthError(outdated or f"found no {_KIND} in {source}, alone or in a ConfigMap or Secret")
    return list(policies.values()), list(dict.fromkeys(left_out))


def _unpacked(documents: Iterable[Document]) -> Iterator[Document]:
    allowance = Allowance()
    for document in documents:
        yield document
        for path, content in _files_in(document):
            declared = {match[1] for match in _DECLARED.finditer(content)}
            # Other programs have a kind named Policy, and their files are none of Berth's business.
            if _KIND.encode() in declared or (declared and re.search(b"predicates|priorities", content)):
                yield from documents_in(content, f"{document.place}, {path}", allowance)


def _files_in(document: Document) -> Iterator[tuple[str, bytes]]:
    for field, encoded in zip(_HOLDERS.get(document.kind, ()), (False, True), strict=False):
        files = document.value.get(field)
        if not isinstance(files, dict):
            continue
        for name, text in files.items():
            if isinstance(text, str):
                with suppress(ValueError):
                    yield f"{field}.{name[:253]}", b64decode(text) if encoded else text.encode()


class _Configuration(Written, frozen=True):
    """The part of a KubeSchedulerConfiguration that can be imported."""

    api_version: str = ""
    profiles: tuple[Profile, ...] = ()
    extenders: tuple[dict[str, Any], ...] = ()


class _Import:
    """Turns one KubeSchedulerConfiguration into policies, and notes what is left out."""

    def __init__(self, document: Document) -> None:
        self.left_out: list[str] = []
        with document.blamed():
            value = without_nulls(document.value)
            version = version_of(str(value.get("apiVersion")))
            configuration = leniently(value, _Configuration, "")
            self._note_unread(value, ("apiVersion", "kind", "profiles", "extenders"), "")
            for index, written in enumerate(value.get("profiles", ())):
                path = f"profiles[{index}]."
                self._note_unread(written, ("schedulerName", "plugins", "pluginConfig"), path)
                strictly(written.get("plugins", {}), dict[str, Point], f"{path}plugins")
            extenders = [
                self._extender(each, f"extenders[{i}]") for i, each in enumerate(configuration.extenders)
            ]
            self.policies = [
                self._policy(profile, version, extenders, f"profiles[{index}]")
                for index, profile in enumerate(configuration.profiles or [Profile()])
            ]

    def _note_unread(self, value: dict[str, Any], read: tuple[str, ...], path: str) -> None:
        for key in (key for key in value if key not in read):
            self.left_out.append(f"{path}{key}: {_ELSEWHERE.get(key, 'Berth has no such setting')}")

    def _policy(
        self, profile: Profile, version: Version, extenders: list[dict[str, Any]], path: str
    ) -> dict[str, Any]:
        name, spec = profile.scheduler_name, dict[str, Any]()
        if name == "default-scheduler":
            name = "default"
            self.left_out.append(
                f"{path}.schedulerName: a policy cannot claim default-scheduler, so the policy {name!r} "
                "applies to the names given to `berth run`"
            )
        else:
            spec["schedulerNames"] = [name]
        translation = Translation(profile, version, path)
        self.left_out += translation.left_out
        spec |= translation.spec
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

    def _extender(self, extender: dict[str, Any], path: str) -> dict[str, Any]:
        carried = {key: value for key, value in extender.items() if key != "tlsConfig"}
        if carried.get("httpTimeout") in ("0s", "0", 0):
            del carried["httpTimeout"]
        tls = leniently(extender.get("tlsConfig", {}), dict[str, Any], f"{path}.tlsConfig")
        if str(carried.get("urlPrefix")).startswith("http://"):
            # To kube-scheduler the URL's scheme decides, and the settings for TLS then have no effect.
            if carried.get("enableHTTPS"):
                del carried["enableHTTPS"]
            return carried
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
