"""Quirks that no question can give Berth, so that its answer is edited instead.

An edit could hide anything that it overwrites. So each first checks that part of the answer in another way,
and yields nothing unless it is right.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from math import inf

from berth.testing.builders import Manifest
from tests.conformance.answer import Answer
from tests.conformance.coverage import plugins_named_in
from tests.conformance.question import Question, named, selects

_FURTHER_PLUGIN = re.compile(r"plugin\(s\) \[(?:(\w+) NodeAffinity|NodeAffinity (\w+))\]")
_COUNTS_NODES = re.compile(r"0/\d+ nodes are available: \d")


def keeps_a_useless_nomination(question: Question, answer: Answer) -> Iterator[Answer]:
    pod, said = question.pod, question.oracle.message or ""
    node = pod["status"].get("nominatedNodeName")
    if not (node and said and answer.message):
        return
    if pod["spec"].get("preemptionPolicy") == "Never" or not _COUNTS_NODES.match(said):
        if answer.nominated is None:
            yield replace(answer, nominated=node)
    elif "terminating pod on the nominated node" in said and _could_never_fit(question, node):
        # Having cleared the nomination, Berth must preempt as for a pod that never had one.
        afresh = question._replace(pod=pod | {"status": {}}).ask()
        if (answer.nominated, answer.victims) == (afresh.nominated, afresh.victims):
            yield replace(answer, nominated=node, victims=[])


def blames_a_further_plugin(question: Question, answer: Answer) -> Iterator[Answer]:
    blamed = _FURTHER_PLUGIN.search(question.oracle.message or "")
    reasons = answer.reasons.get(question.pod["status"].get("nominatedNodeName"), ())
    if blamed and answer.message and (blamed[1] or blamed[2]) in plugins_named_in(" ".join(reasons)):
        yield replace(answer, message=answer.message.replace("plugin(s) [NodeAffinity]", blamed[0]))


def loses_more_work(question: Question, answer: Answer) -> Iterator[Answer]:
    """kube-scheduler takes a terminating pod for a victim like any other, and tries one order of victims."""
    oracle, node = question.oracle, answer.nominated
    if not node or question.pod["spec"].get("preemptionPolicy") == "Never":
        return
    placed = [each for each in question.all("Pod") if "nodeName" in each["spec"]]
    leaving = [each for each in placed if "deletionTimestamp" in each["metadata"]]
    staying = [each for each in placed if each not in leaving]
    ours, theirs = ([each for each in staying if named(each) in a.victims] for a in (answer, oracle))
    is_about_leaving = any(each["spec"]["nodeName"] in (node, oracle.nominated) for each in leaving)
    if len(ours) != len(answer.victims) or not (is_about_leaving or len(ours) < len(theirs)):
        return
    if any(each["spec"]["priority"] >= question.pod["spec"]["priority"] for each in ours):
        return
    had_a_way = oracle.nominated is not None
    if had_a_way and _loss(question, ours) > _loss(question, theirs):
        return
    going = [each for each in leaving if each["spec"]["nodeName"] == node]

    def fits_without(victims: list[Manifest]) -> bool:
        return node in question.without([*going, *victims]).ask().feasible

    spared_in_turn = ([each for each in ours if each is not spared] for spared in ours)
    if fits_without(ours) and not any(map(fits_without, spared_in_turn)):
        yield replace(answer, nominated=oracle.nominated, victims=oracle.victims)


def _loss(question: Question, victims: list[Manifest]) -> tuple[bool, float, int]:
    """Whether a budget is broken, the highest priority, and the number of pods."""

    def is_broken(budget: Manifest) -> bool:
        beside = (
            each for each in victims if each["metadata"]["namespace"] == budget["metadata"]["namespace"]
        )
        taken = sum(selects(budget["spec"].get("selector"), each) for each in beside)
        return taken > budget.get("status", {}).get("disruptionsAllowed", 0)

    top = max((each["spec"]["priority"] for each in victims), default=-inf)
    return any(map(is_broken, question.all("PodDisruptionBudget"))), top, len(victims)


def _could_never_fit(question: Question, node: str) -> bool:
    """Neither with the node to itself, nor beside the pods that it cannot displace, which it may need."""
    there = [
        other
        for other in question.all("Pod")
        if node == (other["spec"].get("nodeName") or other["status"].get("nominatedNodeName"))
    ]
    lower = [other for other in there if other["spec"]["priority"] < question.pod["spec"]["priority"]]
    return all(node not in question.without(gone).ask().feasible for gone in (there, lower))
