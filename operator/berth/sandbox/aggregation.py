"""Registers the metrics service with the API server's aggregation layer."""

from typing import Any

from berth.model.nodes.load import NODE_SAMPLES
from berth.sandbox.api import Api

ROOT = f"/apis/{NODE_SAMPLES.api_version}"
_NAMESPACE, _NAME = "kube-system", "sandbox-metrics"
HOST = f"{_NAME}.{_NAMESPACE}.svc"
"""What the API server expects in the service's certificate."""
_SERVICES = f"/api/v1/namespaces/{_NAMESPACE}/services"
_API_SERVICES = "/apis/apiregistration.k8s.io/v1/apiservices"
_API_SERVICE = f"{NODE_SAMPLES.version}.{NODE_SAMPLES.group}"
_AGGREGATED = {"Accept": "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"}


def register(api: Api, port: int, ca_bundle: str) -> None:
    # Nothing routes a cluster IP here, and an endpoint may not be on loopback.
    loopback = {"type": "ExternalName", "externalName": "127.0.0.1"}
    api.request("POST", _SERVICES, {"metadata": {"name": _NAME}, "spec": loopback})
    spec = {
        "group": NODE_SAMPLES.group,
        "version": NODE_SAMPLES.version,
        "service": {"namespace": _NAMESPACE, "name": _NAME, "port": port},
        "caBundle": ca_bundle,
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
    }
    api.request("POST", _API_SERVICES, {"metadata": {"name": _API_SERVICE}, "spec": spec})


def unregister(api: Api) -> None:
    api.request("DELETE", f"{_API_SERVICES}/{_API_SERVICE}")
    api.request("DELETE", f"{_SERVICES}/{_NAME}")


def is_served(api: Api) -> bool:
    return api.answers(ROOT) and any(version.get("resources") for version in _discovered(api))


def is_gone(api: Api) -> bool:
    groups = api.request("GET", "/apis")["groups"]
    return not _discovered(api) and all(group["name"] != NODE_SAMPLES.group for group in groups)


def _discovered(api: Api) -> list[dict[str, Any]]:
    """As kubectl and the controllers see the group, which trails the registration."""
    groups = api.request("GET", "/apis", headers=_AGGREGATED)["items"]
    own = (group for group in groups if group["metadata"]["name"] == NODE_SAMPLES.group)
    return [version for group in own for version in group["versions"]]
