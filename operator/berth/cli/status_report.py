"""The overview, for people and for programs."""

from collections.abc import Iterable, Iterator
from typing import Any

from rich.text import Text

from berth.cli.drawing import Page, counted, rough
from berth.cli.explain_report import identity
from berth.cli.output import printable
from berth.cli.queue_report import show_uses, use_data
from berth.model.values.text import duration
from berth.whatif.attendance import Leadership
from berth.whatif.backlog import Cause
from berth.whatif.overview import Draining, Overview
from berth.whatif.pools import Pool

_MOST_CAUSES, _MOST_POOLS, _MOST_NAMED = 8, 12, 20


def overview_data(seen: Overview, left_out: list[str]) -> dict[str, Any]:
    lease = seen.leadership
    return {
        "attention": list(seen.attention()),
        "leader": {"identity": lease.holder, "version": lease.version} if lease and lease.held else None,
        "notReady": [each._asdict() for each in seen.not_ready],
        "waiting": [
            cause.told._asdict()
            | {"count": len(cause.pods), "pods": list(map(identity, cause.pods[:_MOST_NAMED]))}
            | {"needsAttention": cause.is_trouble}
            for cause in seen.waiting
        ],
        "brokenGangs": [
            {"namespace": each.gang.namespace, "name": each.gang.name}
            | {"running": each.running, "missing": each.missing}
            for each in seen.broken_gangs
        ],
        "queues": [use_data(use) | {"waiting": seen.waiting_by_queue[use.queue.name]} for use in seen.queues],
        "drains": [each._asdict() for each in seen.drains],
        "moves": [
            {"policy": each.policy, "dryRun": each.dry_run, "planned": each.planned, "moved": each.moved}
            | {
                "underWay": [
                    {"namespace": m.namespace, "name": m.name, "from": m.source, "to": m.target}
                    for m in each.under_way
                ]
            }
            for each in seen.moves
        ],
        "poolLabel": seen.pool_label,
        "pools": list(map(_pool_data, seen.pools)),
        "leftOut": left_out,
    }


def _pool_data(pool: Pool) -> dict[str, Any]:
    resources = {
        name: {"allocatable": room.allocatable, "free": room.free, "mostOnOneNode": room.most_on_one_node}
        for name, room in pool.room.items()
    }
    return {"name": pool.name, "nodes": pool.nodes, "cordoned": pool.cordoned, "resources": resources}


def show_overview(seen: Overview, now: float, afresh: bool) -> None:
    page, attention = Page(), list(seen.attention())
    if afresh:
        page.clear()
    if attention:
        page.line(f"Needs attention: {_few(attention, '; ')}.", "bold red")
    else:
        page.line("Nothing needs attention.", "bold green")
    if seen.leadership:
        page.line(_leader(seen.leadership))
    _section(page, "Not ready", (f"{each.kind} {each.name}: {each.message}" for each in seen.not_ready))
    _section(page, "Broken gangs", (f"{each.gang.namespace}: {each.message}" for each in seen.broken_gangs))
    _show_waiting(page, seen.waiting, now)
    show_uses(page, seen.queues)
    if queued := [f"{n:,} in {name}" for name, n in seen.waiting_by_queue.most_common() if name]:
        page.line(f"  Waiting: {_few(queued)}")
    _section(page, "Drains", (line for each in seen.drains for line in _drain_lines(each)))
    moves = []
    for each in seen.moves:
        moves.append(
            f"{each.policy}{' (dry run)' * each.dry_run}: {each.planned:,} planned, {each.moved:,} moved"
        )
        moves += (f"  {m.namespace}/{m.name} is going from {m.source} to {m.target}" for m in each.under_way)
    _section(page, "Moves", moves)
    _show_pools(page, seen)


def _drain_lines(drain: Draining) -> Iterator[str]:
    nodes = _few(drain.nodes) or "no node"
    yield f"{drain.policy} drains {nodes}: {drain.waiting:,} waiting, {drain.blocked:,} blocked"
    if drain.message and (drain.blocked or drain.unreplaced):
        yield f"  {drain.message}"
    if drain.stranded:
        yield f"  Other schedulers' pods: {drain.stranded:,}. Berth does not evict those; kubectl drain does."
    if drain.blocked > drain.stranded:
        yield "  For each pod: kubectl get events -A | grep -E 'Eviction(Blocked|Skipped)'"


def _leader(lease: Leadership) -> str:
    if lease.held:
        return f"Leader: {lease.holder}" + (f", version {lease.version}" if lease.version else "")
    if not lease.readable:
        return f"Leader: unknown, since you may not read the Lease {lease.lease}"
    return f"Leader: none, since {lease.evidence}"


def _show_waiting(page: Page, causes: list[Cause], now: float) -> None:
    if causes:
        page.heading(f"Waiting: {counted(sum(len(cause.pods) for cause in causes), 'pod')}")
    for cause in causes[:_MOST_CAUSES]:
        first, more = cause.pods[0], len(cause.pods) - 1
        who = f"{first.namespace}/{first.name}" + f" and {more:,} more" * bool(more)
        age = f", for {duration(max(0, now - first.created))}" if first.created else ""
        page.line(f"  {cause.told.reason}: {who}{age}", "red" if cause.is_trouble else "")
        page.line(f"    {cause.told.message}")
        if cause.told.remedy:
            page.line(f"    Remedy: {cause.told.remedy}")
    if len(causes) > _MOST_CAUSES:
        page.line(f"  and {counted(len(causes) - _MOST_CAUSES, 'more cause')}; -o json lists them all", "dim")


def _show_pools(page: Page, seen: Overview) -> None:
    page.heading("Room" + (f", by {seen.pool_label}" if seen.pool_label else ""))
    width = max((len(name) for pool in seen.pools for name in pool.room), default=0)
    for pool in seen.pools[:_MOST_POOLS]:
        name = f"{'(none)' if pool.name is None else pool.name}: " * bool(seen.pool_label)
        page.line(
            f"  {name}{counted(pool.nodes, 'node')}" + f", {pool.cordoned:,} cordoned" * bool(pool.cordoned)
        )
        for resource, room in pool.room.items():
            has, free, most = (rough(resource, amount) for amount in room)
            page.print(
                Text(printable(f"    {resource:{width}}  "))
                + page.bar(1 - room.free / room.allocatable)
                + Text(f"  {free} of {has} free, at most {most} on one node")
            )
    if len(seen.pools) > _MOST_POOLS:
        page.line(
            f"  and {counted(len(seen.pools) - _MOST_POOLS, 'more pool')}; -o json lists them all", "dim"
        )


def _section(page: Page, title: str, lines: Iterable[str]) -> None:
    if listed := list(lines):
        page.heading(title)
        page.some(listed)


def _few(items: list[str], separator: str = ", ", most: int = 4) -> str:
    return separator.join(items[:most]) + (f" and {len(items) - most:,} more" if len(items) > most else "")
