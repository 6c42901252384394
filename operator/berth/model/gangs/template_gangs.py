"""Gangs that pods declare in their annotations, and the Jobs that say how many members have finished."""

import re
from collections.abc import Hashable
from functools import lru_cache

from msgspec import field

from berth.model import wire
from berth.model.gangs.gang import (
    PREFERRED_TOPOLOGY,
    TOPOLOGY_KEY,
    Gang,
    GroupStatus,
    PodGroup,
    Template,
    with_topology,
)
from berth.model.record import Owner, Record, owner_of
from berth.model.values.frozen import EMPTY
from berth.model.workloads.job_failures import FailureTerms

GANG_SIZE = "berth.dev/gang-size"
VOLCANO_GROUP = "scheduling.k8s.io/group-name"
JOB_SET_VERSION = "jobset.x-k8s.io/v1alpha2"
JOB_SET_NAME = "jobset.sigs.k8s.io/jobset-name"
_JOB_SET_UID = "jobset.sigs.k8s.io/jobset-uid"
_JOB_SET_ATTEMPT = "jobset.sigs.k8s.io/restart-attempt"
_SIZE = re.compile(r"[1-9][0-9]{0,5}")


def annotated_gang(metadata: wire.Metadata) -> Gang | None:
    annotations, labels = metadata.annotations or {}, metadata.labels or {}
    if name := annotations.get(VOLCANO_GROUP):
        return Gang(metadata.namespace, name, "volcano")
    if GANG_SIZE not in annotations:
        return None
    owner = owner_of(metadata) or Owner("v1", "Pod", metadata.name, metadata.uid)
    if owner.kind == "Job" and JOB_SET_NAME in labels:
        owner = Owner(JOB_SET_VERSION, "JobSet", labels[JOB_SET_NAME], labels.get(_JOB_SET_UID, ""))
    terms = tuple(annotations.get(key, "") for key in (GANG_SIZE, TOPOLOGY_KEY, PREFERRED_TOPOLOGY))
    return _shared_gang(metadata.namespace, owner, labels.get(_JOB_SET_ATTEMPT, ""), terms)


@lru_cache(maxsize=4096)
def _shared_gang(namespace: str, owner: Owner, attempt: str, terms: tuple[str, ...]) -> Gang:
    return Gang(namespace, owner.name, "template", Template(owner, attempt, terms))


def declared_group(gang: Gang, template: Template) -> PodGroup:
    size, required, preferred = template.terms
    problem = ""
    if not _SIZE.fullmatch(size):
        problem = f"{GANG_SIZE} must be a whole number from 1 to 999999, not {size!r:.60}"
    elif template.owner.kind == "Pod":
        problem = f"{GANG_SIZE} needs a controller, such as a Job; bare pods need a PodGroup"
    group = PodGroup(
        uid=f"{gang.namespace}/{gang.title}/{template.owner.uid}/{template.attempt}",
        namespace=gang.namespace,
        name=gang.name,
        min_member=1 if problem else int(size),
        min_resources=EMPTY,
        timeout=0,
        succeeded=0,
        status=GroupStatus(),
        by="template",
        template=template,
        problem=problem,
    )
    return with_topology({TOPOLOGY_KEY: required, PREFERRED_TOPOLOGY: preferred}, group)


class Job(Record, frozen=True):
    """The engine sees no finished pods, and a Job counts them even after they are deleted."""

    gang: Gang | None
    finished: int
    """Members that it will not make again."""
    scheduler_name: str = ""
    """The one that its template names."""
    is_over: bool = False
    has_disruption_rule: bool = False
    """Whether its `podFailurePolicy` says what to do about a pod that was preempted or evicted."""

    def lookups(self) -> tuple[Hashable, ...]:
        return (self.gang,) if self.gang else ()


class _TemplateSpec(wire.Wire):
    scheduler_name: str = ""


class _Template(wire.Object):
    spec: _TemplateSpec = field(default_factory=_TemplateSpec)


class _JobSpec(FailureTerms):
    template: _Template = field(default_factory=_Template)


class _JobStatus(wire.Wire):
    succeeded: int = 0
    failed: int = 0
    failed_indexes: str = ""
    conditions: tuple[wire.Condition, ...] = ()


class WireJob(wire.Object):
    spec: _JobSpec = field(default_factory=_JobSpec)
    status: _JobStatus = field(default_factory=_JobStatus)


def parse_job(job: WireJob) -> Job:
    own, template, status = job.metadata, job.spec.template.metadata, job.status
    gang = annotated_gang(
        wire.Metadata(
            namespace=own.namespace,
            labels=template.labels,
            annotations=template.annotations,
            owner_references=(wire.OwnerReference("batch/v1", "Job", own.name, own.uid, True),),
        )
    )
    over = any(each.type in ("Complete", "Failed") and each.status == "True" for each in status.conditions)
    scheduler_name, has_rule = job.spec.template.spec.scheduler_name, job.spec.has_disruption_rule
    # A PodGroup can be used again, and a Job that is over was an earlier run.
    if gang is None or (over and gang.by == "volcano"):
        return Job(own.uid, own.namespace, own.name, None, 0, scheduler_name, over, has_rule)
    spans = re.findall(r"(\d{1,9})(?:-(\d{1,9}))?", status.failed_indexes)
    given_up = sum(int(last or first) - int(first) + 1 for first, last in spans)
    finished = status.succeeded + given_up
    return Job(own.uid, own.namespace, own.name, gang, finished, scheduler_name, over, has_rule)
