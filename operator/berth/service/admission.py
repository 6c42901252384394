"""The webhook's handlers: `adopt` gives Berth a labelled namespace's pods, and `check` judges policies.

Other schedulers' webhooks take only a pod that names no scheduler yet, and the API server calls webhooks in
the order of their names. So that Berth chooses last whatever the names are, a pod passes through three calls:

    adopt ──► defer, which undoes that ──► the later webhooks ──► adopt again, if the pod is still free

The API server makes the last call because `defer` changed the pod. If `defer` fails, the pod stays adopted.

kopf turns any exception into a refusal, so each handler catches what it did not mean to raise.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import kopf
import structlog

from berth.files.documents import Document
from berth.files.policy_files import KINDS, checked_policy
from berth.kube.connection.client import Client
from berth.kube.reads.listing import Page, decode
from berth.model import wire
from berth.model.errors import BerthError
from berth.model.pods.admission import ADOPTED, DEFAULT_SCHEDULER
from berth.model.pods.adoption import LABEL, OPT_OUT
from berth.model.policies.policy import API_VERSION
from berth.model.workloads.groupings import Namespace
from berth.plugins.catalog import PluginUnavailable
from berth.service.options import Options
from berth.service.scheduling import Scheduling

log = structlog.get_logger(__name__)


def register_admission(scheduling: Scheduling, client: Client, options: Options) -> None:
    """Not at import, since kopf will not run with such handlers and no server. The ids are URL paths."""

    async def name_for(namespace: str) -> str | None:
        known = scheduling.scheduler.cluster.objects.get(Namespace, namespace)
        if known is not None and LABEL in known.labels:
            return known.labels[LABEL]
        # The API server calls only for a labelled namespace, so the watch is a moment behind.
        params = {"fieldSelector": f"metadata.name={namespace}"}
        reply = await client.request("GET", "/api/v1/namespaces", params=params, seconds=2, attempts=1)
        found = decode(reply, Page[wire.Object]).items
        return (found[0].metadata.labels or {}).get(LABEL) if found else None

    @kopf.on.mutate("v1", "pods", id="adopt", operations=["CREATE"])
    async def adopt(body: kopf.Body, patch: kopf.Patch, warnings: list[str], **_: Any) -> None:
        with _failing_open():
            namespace = body["metadata"]["namespace"]
            if not scheduling.ready or namespace in ("kube-system", options.system_namespace):
                return
            if not _is_free(body) or (name := await name_for(namespace)) in (None, OPT_OUT):
                return
            # In either case nobody would place the pod.
            if not options.engine.covers(namespace):
                warnings.append(f"Berth's --namespace leaves out {namespace}; default-scheduler gets the pod")
            elif name not in scheduling.scheduler.policies.served:
                warnings.append(f"{LABEL}: Berth serves no name {name!r}; default-scheduler gets the pod")
            else:
                patch.spec["schedulerName"] = name
                patch.metadata.annotations[ADOPTED] = name

    @kopf.on.mutate("v1", "pods", id="defer", operations=["CREATE"])
    async def defer(body: kopf.Body, patch: kopf.Patch, **_: Any) -> None:
        with _failing_open():
            if body.metadata.annotations.get(ADOPTED) == body.spec["schedulerName"]:
                patch.spec["schedulerName"] = DEFAULT_SCHEDULER
                patch.metadata.annotations[ADOPTED] = None

    @kopf.on.validate(API_VERSION, kopf.EVERYTHING, id="check", operations=["CREATE", "UPDATE"])
    async def check(body: kopf.Body, warnings: list[str], **request: Any) -> None:
        old = request["old"]
        # A policy that is invalid already must still take a label, or lose a finalizer.
        if not scheduling.ready or body["kind"] not in KINDS or (old and old.get("spec") == body.get("spec")):
            return
        with _failing_open():
            document = Document(dict(body), "", 0)
            try:
                checked_policy(document, scheduling.scheduling_policies.plugins.catalog)
            except PluginUnavailable as error:
                # Not the policy's fault, and editing a policy is what gives a slow plugin another chance.
                warnings.append(str(error))
            except BerthError as error:
                raise kopf.AdmissionError(f"{document.kind} {document.name}: {error}", code=400) from None


def _is_free(pod: Mapping[str, Any]) -> bool:
    metadata, spec = pod["metadata"], pod["spec"]
    return (
        # The API server has filled this in by now, so a pod that names it looks like one that names none.
        spec.get("schedulerName") == DEFAULT_SCHEDULER
        and not spec.get("nodeName")
        and (metadata.get("labels") or {}).get(LABEL) != OPT_OUT
        and all(owner["kind"] != "DaemonSet" for owner in metadata.get("ownerReferences") or ())
    )


@contextmanager
def _failing_open() -> Iterator[None]:
    try:
        yield
    except kopf.AdmissionError:
        raise
    except BerthError as error:
        log.warning("Admitting an object unchanged", error=str(error))
    except Exception:
        log.exception("Admitting an object unchanged")
