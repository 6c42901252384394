"""Which events last as long as what they say is true."""

from berth.kube.writes.events import FAILED_SCHEDULING, News, Recorder
from berth.kube.writes.reminders import Reminders
from berth.service.feed import Feed


def lasting_events(events: Recorder, feed: Feed) -> Reminders:
    def waits_for_a_node(news: News) -> bool:
        return news.subject.uid in feed.unbound

    def waits_to_leave(news: News) -> bool:
        cases = feed.scheduler.evictor.cases.of(news.subject.uid)
        return any(case.told == news.note for case in cases.values())

    reminders = Reminders(
        events,
        {
            FAILED_SCHEDULING.reason: waits_for_a_node,
            **dict.fromkeys(("EvictionPlanned", "EvictionBlocked", "EvictionSkipped"), waits_to_leave),
        },
    )
    feed.on_deleted = reminders.forget
    return reminders
