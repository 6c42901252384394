"""An explanation, for people and for programs."""

from typing import Any

from berth.cli.drawing import Page, counted
from berth.cli.queue_report import show_uses, use_data
from berth.engine.reasons import NoReclaim
from berth.model.pods.pod import Pod
from berth.whatif.explanation import Explanation, NodeResult
from berth.whatif.queue_standing import QueueStanding
from berth.whatif.running_workload import RunningWorkload

_BEST_NODES = 4


def identity(pod: Pod) -> dict[str, str]:
    return {"namespace": pod.namespace, "name": pod.name}


def as_data(
    explanation: Explanation, warnings: list[str], left_out: list[str], workload: RunningWorkload | None
) -> dict[str, Any]:
    plan = explanation.preemption
    return {
        "pod": identity(explanation.pod),
        "policy": explanation.policy,
        "node": explanation.node,
        "message": explanation.message,
        "gang": explanation.gang,
        "queue": explanation.queue and _queue_data(explanation.queue),
        "noReclaim": explanation.no_reclaim and no_reclaim_data(explanation.no_reclaim),
        "workload": workload and {"running": workload.pods, "message": workload.message},
        "filters": [step._asdict() for step in explanation.steps],
        "nodes": [node._asdict() for node in explanation.nodes],
        "preemption": plan and {"node": plan.node, "victims": [identity(victim) for victim in plan.victims]},
        "remedies": [{"node": remedy.node, "message": remedy.message} for remedy in explanation.remedies],
        "warnings": warnings,
        "leftOut": left_out,
    }


def no_reclaim_data(refusal: NoReclaim) -> dict[str, Any]:
    return {
        "obstacle": refusal.obstacle,
        "amounts": refusal.amounts,
        "readyAt": refusal.ready_at or None,
        "message": str(refusal),
    }


def show(
    explanation: Explanation, about: str | None, warnings: list[str], workload: RunningWorkload | None
) -> None:
    page, pod = Page(), explanation.pod
    for warning in warnings:
        page.line(warning, "bold yellow")
    if workload is not None:
        page.line(workload.message, "bold red" if workload.broken else "bold green")
    if workload is not None and not pod.node_name:
        where = f"go to {explanation.node}." if explanation.node else f"wait. {explanation.message}"
        page.line(f"One more pod would {where}", "bold")
    else:
        _show_verdict(page, explanation)
    if explanation.no_reclaim is not None:
        page.line(str(explanation.no_reclaim), "bold yellow")
    if pod.nominated_node and not (pod.node_name or explanation.node):
        page.line(f"It is nominated to {pod.nominated_node}, where room is being made for it.")
    policy = f"SchedulingPolicy {explanation.policy}" if explanation.policy else "none, so the defaults apply"
    foreign = "" if explanation.served else f" (its scheduler, {pod.spec.scheduler_name}, is not Berth)"
    page.line(f"Policy: {policy}{foreign}")
    if queue := explanation.queue:
        place = f". {queue.place}" if queue.place and explanation.node is None else ""
        page.line(f"Queue: {queue.use.queue.name or 'none, so it has no guarantee'}{place}")
    if explanation.gang not in (None, explanation.message):
        page.line(str(explanation.gang))
    feasible = [node for node in explanation.nodes if node.feasible]
    if about is not None and explanation.nodes:
        _show_one_node(page, explanation, about, feasible)
    else:
        _show_filters(page, explanation)
        if feasible:
            page.heading(f"Best of {counted(len(feasible), 'feasible node')}")
            _show_scores(page, feasible[:_BEST_NODES])
    if queue:
        show_uses(page, [queue.use])
    reclaims = queue.reclaims if queue else []
    if reclaims:
        page.heading("Reclaim would make room by removing")
        page.some(
            (
                f"{v.namespace}/{v.name} from {v.node_name} ({f'Queue {of}' if of else 'no Queue'})"
                for v, of in reclaims
            ),
            most=4,
        )
    plan, shown = explanation.preemption, {victim.uid for victim, _ in reclaims}
    if plan and (others := [victim for victim in plan.victims if victim.uid not in shown]):
        is_for_room = any(victim.node_name == plan.node for victim in others)
        where = f"on {plan.node}" if is_for_room else "within its Queue's limit"
        page.heading(f"Preemption would make room {where} by removing")
        page.some((f"{v.namespace}/{v.name} (priority {v.priority})" for v in others), most=4)
    if explanation.remedies:
        page.heading("Remedies, nearest first")
        page.some(f"{number}. {remedy.message}" for number, remedy in enumerate(explanation.remedies, 1))


def _show_verdict(page: Page, explanation: Explanation) -> None:
    pod = explanation.pod
    name = f"{pod.namespace}/{pod.name}"
    if pod.node_name:
        again = f"would go to {explanation.node}" if explanation.node else "would fit no node"
        page.line(f"{name} runs on {pod.node_name}. Placed again now, it {again}.", "bold")
    elif explanation.node:
        page.line(f"{name} would go to {explanation.node}.", "bold green")
    elif explanation.steps and not any(node.feasible for node in explanation.nodes):
        page.line(f"{name} fits none of {counted(len(explanation.nodes), 'node')}.", "bold red")
    else:
        page.line(f"{name} cannot be placed. {explanation.message}", "bold red")


def _queue_data(standing: QueueStanding) -> dict[str, Any]:
    reclaims = [identity(v) | {"node": v.node_name, "queue": name or None} for v, name in standing.reclaims]
    return use_data(standing.use) | {"place": standing.place, "reclaims": reclaims}


def _show_filters(page: Page, explanation: Explanation) -> None:
    left, rows = len(explanation.nodes), []
    for step in explanation.steps:
        left -= step.removed
        rows.append((step.plugin, step.removed, left, "; ".join(step.reasons[:3])))
    if rows:
        page.line()
        page.table([("FILTER", "REMOVES", "LEAVES", "REASON"), *rows])


def _show_one_node(page: Page, explanation: Explanation, name: str, feasible: list[NodeResult]) -> None:
    asked = next((node for node in feasible if node.name == name), None)
    if asked is None:
        page.heading(f"{name} is ruled out")
        page.some(explanation.every_reason)
        return
    better = sum(node.total > asked.total for node in feasible)
    standing = f"is outscored by {counted(better, 'node')}" if better else "no node scores higher"
    alone = " this one pod" if explanation.gang and explanation.node is None else ""
    page.heading(f"{name} fits{alone}, and {standing}")
    _show_scores(page, [asked, feasible[0]] if better else [asked])


def _show_scores(page: Page, nodes: list[NodeResult]) -> None:
    rows = [(plugin, *(node.scores[plugin] for node in nodes)) for plugin in nodes[0].scores]
    page.table([("SCORE", *(node.name for node in nodes)), *rows, ("Total", *(node.total for node in nodes))])
