"""Says why a gang waits in one event on its group or controller, where its owner looks first."""

import asyncio
import time
from collections.abc import Iterator
from typing import NoReturn

from berth.engine.gangs.roster import WaitingGang
from berth.engine.scheduler import Scheduler
from berth.kube.writes.events import FAILED_SCHEDULING, News, Recorder, Subject
from berth.kube.writes.reminders import PERIOD
from berth.model.gangs import gang, upstream_gangs, volcano
from berth.model.gangs.gang import PodGroup

_LOOK_SECONDS = 1.0


def subject_of(group: PodGroup) -> Subject:
    if group.template is not None:
        owner = group.template.owner
        return Subject(owner.api_version, owner.kind, group.namespace, owner.name, owner.uid)
    if group.by == "workloadRef":
        name, uid = group.name.partition("/")[0], group.uid.removesuffix(f"/{group.name}")
        return Subject(f"{upstream_gangs.GROUP}/v1alpha1", "Workload", group.namespace, name, uid)
    if isinstance(group, upstream_gangs.UpstreamGroup):
        version = f"{upstream_gangs.GROUP}/{group.version}"
    else:
        version = volcano.API_VERSION if group.by == "volcano" else gang.API_VERSION
    return Subject(version, "PodGroup", group.namespace, group.name, group.uid)


async def announce_waiting_gangs(scheduler: Scheduler, events: Recorder) -> NoReturn:
    """For the leader alone. It tells only of gangs seen twice, since all wait while their pods are made."""
    seen: set[Subject] = set()
    due: dict[News, float] = {}
    while True:
        now, present = time.monotonic(), set(_news(scheduler.waiting_gangs()))
        due = {news: moment for news, moment in due.items() if news in present and now < moment}
        for news in present - due.keys():
            if news.subject in seen:
                events.record(*news)
                due[news] = now + PERIOD
        seen = {news.subject for news in present}
        await asyncio.sleep(_LOOK_SECONDS)


def _news(gangs: list[WaitingGang]) -> Iterator[News]:
    for each in gangs:
        # A bare pod has said it already.
        if each.group is not None and (subject := subject_of(each.group)).kind != "Pod":
            yield News(subject, FAILED_SCHEDULING, each.message, each.scheduler_name)
