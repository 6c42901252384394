"""Checks safety: goes through every change that the API server stored, in etcd's order."""

from collections import Counter

from tests.soak.checker import devices, removals, workloads
from tests.soak.checker import fields as f
from tests.soak.checker.bindings import Bindings
from tests.soak.checker.checks import Check, Problem
from tests.soak.checker.past import Past
from tests.soak.checker.reclaims import Reclaims

_COUNTED_AS = {
    removals.PREEMPTED: "preempted",
    removals.TAINTED: "evicted for NoExecute",
    removals.EVICTED: "drained",
    removals.DELETED: "drained",
}


def _with_mark(old, new):
    kept = [each for each in old["status"].get("conditions", ()) if each["type"] != "DisruptionTarget"]
    return [*kept, *filter(None, [f.condition(new, "DisruptionTarget")])]


def in_order(changes):
    """Pairs of a kind and a change, in etcd's order.

    One kind's watch can trail another's. So a change is dated no later than any that was stored after it.
    """
    merged = [(kind, change) for kind, its_changes in changes.items() for change in its_changes]
    merged.sort(key=lambda pair: pair[1].version)
    dated, earliest = [], float("inf")
    for kind, change in reversed(merged):
        # Events are listed at the end, and have no time of their own.
        if kind != "Event":
            earliest = min(earliest, change.at)
        dated.append((kind, change._replace(at=earliest)))
    return dated[::-1]


class Replay:
    def __init__(self, changes, retired, calm_since):
        """`changes` are by kind, with Preempted events. `retired` has the UIDs that the soak deleted."""
        self.problems, self.counts = [], Counter()
        self._past, self._retired = Past(calm_since), retired
        self._bindings, self._removals = Bindings(self._past), removals.Removals(self._past)
        self._reclaims = Reclaims(self._past)
        for kind, change in in_order(changes):
            self._take(kind, change)
        self.problems += self._reclaims.judge()
        victims = [self._past.created[uid].object for uid in self._reclaims.victims]
        self.counts["drained before a more important pod"] = len(self._removals.passed_others)
        self.counts["reclaimed"] = len(victims)
        self.counts["reclaimed in a gang"] = sum(bool(f.gang_of(pod)) for pod in victims)

    def _take(self, kind, change):
        thing, view = change.object, self._past.view
        if kind == "Event":
            self._note(self._removals.judge_preemptor(thing), thing["involvedObject"]["name"], change)
            self._reclaims.preempted(thing)
            return
        # Berth may delete its own placeholders, and may preempt for none. One that is bound is judged.
        if kind == "Pod" and f.is_placeholder(thing) and not f.node_of(thing):
            self.counts["placeholders"] += change.type == "ADDED"
            return
        old = view.all[kind].get(f.name(thing))
        if kind == "Pod" and f.is_placeholder(thing) and not old:
            self._note([Check.FOREIGN_BOUND], f.name(thing), change)
        if (
            kind == "Pod"
            and old
            and not f.is_leaving(old)
            and (change.type == "DELETED" or f.is_leaving(thing))
        ):
            self._removed(thing, old, change)
        if kind == "Volume" and old and f.holder(thing) != f.holder(old):
            robbed = (c for c in view.every("Claim") if f.uid(c) == f.holder(old))
            if any(claim["spec"].get("volumeName") == f.name(thing) for claim in robbed):
                self._note([Check.VOLUME_TWICE], f.name(thing), change)
        self._past.take(kind, change)
        if kind == "ResourceClaim":
            for check, detail in devices.judge_change(view, old, thing):
                self.problems.append(
                    Problem(check, f.name(thing), f"{detail}, at resource version {change.version}.")
                )
        if kind == "Pod" and old and f.node_of(thing) and not f.node_of(old):
            self._bound(thing, change)

    def _bound(self, pod, change):
        self._note(self._bindings.judge(pod), f.name(pod), change)
        self.counts["bound"] += 1
        self.counts["bound in a gang"] += bool(f.gang_of(pod))
        self.counts["bound with a volume"] += bool(f.claim_of(pod))
        if claim := devices.claim_of(self._past.view, pod):
            self.counts["bound with devices"] += 1
            self.counts["bound in a gang with devices"] += bool(f.gang_of(pod))
            self.counts["bound with shared devices"] += not f.owner(claim)

    def _removed(self, pod, old, change):
        self._bindings.removed(pod)
        self._reclaims.removed(pod, change.at)
        view, how = self._past.view, None
        # A rollout deletes pods too. One of them may still bear the mark of a deletion that failed.
        is_rolled_out = workloads.is_outdated(view, pod) and removals.reason(pod) != removals.EVICTED
        if is_rolled_out:
            self.counts["rolled out"] += 1
        elif f.uid(pod) not in self._retired:
            # The mark may come in the same change as the deletion.
            before = old | {"status": old["status"] | {"conditions": _with_mark(old, pod)}}
            self._note(self._removals.judge(before, change.at), f.name(pod), change)
            how = "moved" if removals.is_move(view, pod) else _COUNTED_AS.get(removals.reason(pod), "deleted")
            self.counts[how] += 1
            self.counts["removed with devices"] += devices.wants_devices(pod)
        if how == "drained":
            self.counts["drained with a budget"] += bool(view.budgets_of(pod))
            self.counts["drained from a workload with no budget"] += bool(
                f.owner(pod) and not view.budgets_of(pod)
            )
        elif how == "moved":
            self.counts["moved under faults"] += change.at < self._past.calm_since
        else:
            self._removals.lost(old, change.at)
            self._past.lost(old, change.at, to_berth=how is not None)

    def _note(self, checks, subject, change):
        node = change.object.get("spec", {}).get("nodeName")
        where = f"At resource version {change.version}" + (f", on {node}." if node else ".")
        self.problems += [Problem(check, subject, where) for check in checks]
