"""From the choice of a node to the Binding: reserve, write, and wait until every plugin agrees."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import partial

from berth.engine.core.marks import key_of
from berth.engine.core.transaction import Transaction
from berth.engine.decisions import Bind, Nominate, PreBind, WriteRefused
from berth.engine.hooks.filtering import rejections_on
from berth.engine.mechanisms import Core
from berth.engine.pending.waiting import PodState, Waiting
from berth.engine.policies.profile import Profile
from berth.model.api.server import version_of
from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.record import Record, Writable
from berth.plugins import Patch, Plugin
from berth.plugins.api import Kept
from berth.state.reservations import Purpose

TIMEOUT = 600.0
_LOOK_AGAIN = 0.2
_FEW_WAITS, _SECONDS_PER_WAIT = 10, 0.001
"""With more pods waiting than a few, a change that concerns none in particular waits this long."""


@dataclass(slots=True, eq=False)
class Wait:
    waiting: Waiting
    bind: Bind
    profile: Profile
    reserved: dict[Plugin, list[Writable]]
    writes: PreBind | None
    awaited: Plugin | None
    """None if the Binding can be sent at once."""
    written: bool
    refusal: str = ""
    ready_since: float | None = None
    displaced: bool = False


class Binder:
    def __init__(self, core: Core, may_yet_clash: Callable[[Waiting, Node, float], bool]) -> None:
        """`may_yet_clash` is given the seconds since the pod's writes were all seen."""
        self._may_yet_clash = may_yet_clash
        self._core, self._cluster = core, core.cluster
        self._waits: dict[str, Wait] = {}
        self._by_object: dict[Hashable, dict[Wait, None]] = {}
        core.ledger.listeners.append(self._changed)

    def bind(self, waiting: Waiting, node: Node, scores: dict[str, int]) -> None:
        self.begin(self.prepare(waiting, node, scores))

    def prepare(self, waiting: Waiting, node: Node, scores: dict[str, int]) -> Wait:
        """Has the plugins reserve, and say what to write. Nothing leaves the engine before `begin`."""
        core, cluster, pod, policy = self._core, self._cluster, waiting.pod, waiting.policy
        assert policy is not None
        profile = policy.profile
        assert profile is not None
        note = f"Successfully assigned {pod.namespace}/{pod.name} to {node.name}"
        note += f" under SchedulingPolicy {policy.name}" if policy.name else ""
        extenders = profile.extenders_for(pod) if profile.extenders else ()
        binder = next((extender for extender in extenders if extender.bind_verb), None)
        bind = Bind(pod, node.name, note, scores, waiting.since, binder)
        reserved: dict[Plugin, list[Writable]] = {}
        patches: list[Patch] = []
        awaited, refusal = None, ""
        for plugin in profile.trimmed_for(pod).binders:
            taken = reserved[plugin] = list(plugin.reserve(pod, node, cluster))
            patches += (own := list(plugin.pre_bind(pod, node, taken, cluster)))
            for each in taken:
                core.ledger.mark(pod.uid, each)
            if (answer := not own and plugin.may_bind(pod, node, taken, cluster)) is not True:
                awaited, refusal = awaited or plugin, refusal or (answer and _blamed(plugin, answer)) or ""
        writes = PreBind(pod, node.name, tuple(patches)) if patches else None
        return Wait(waiting, bind, profile, reserved, writes, awaited, not patches, refusal)

    def begin(self, wait: Wait) -> None:
        if wait.refusal:
            self._core.fail(wait.waiting, wait.refusal)
        elif not self._core.unsent.holds_binding(wait.waiting, wait.bind.node, partial(self._let_go, wait)):
            self._let_go(wait)

    def _let_go(self, wait: Wait) -> None:
        if wait.awaited is None:
            self._send(wait.waiting, wait.bind)
        else:
            self._await(wait)

    def written(self, writes: PreBind, refusal: WriteRefused | None) -> None:
        unmade = writes.patches[refusal.made_before :] if refusal else ()
        self._core.ledger.writes_ended(writes.pod.uid, (patch.target for patch in unmade))
        wait = self._waits.get(writes.pod.uid)
        if wait is None or wait.writes is not writes:
            return
        wait.written = True
        if refusal is None:
            self._review(wait)
        else:
            self._give_up(wait, refusal.why)

    def call_off(self, uid: str) -> bool:
        """Whether this victim goes back to the queue and need not be deleted, as from Kubernetes 1.36."""
        wait = self._waits.get(uid)
        if wait is None or version_of(self._cluster.objects.get) < (1, 36):
            return False
        wait.displaced = True
        self._review_soon(wait)
        return True

    def end(self, uid: str) -> None:
        self._core.unsent.bindings.pop(uid, None)
        if (wait := self._waits.pop(uid, None)) is not None:
            self._core.timers.cancel(wait)
            for reserved in {key_of(each) for taken in wait.reserved.values() for each in taken}:
                del self._by_object[reserved][wait]
                if not self._by_object[reserved]:
                    del self._by_object[reserved]

    def _send(self, waiting: Waiting, bind: Bind) -> None:
        self._core.queue.move(waiting, PodState.BINDING)
        self._core.ledger.hold(waiting.pod, bind.node, Purpose.BINDING)
        self._core.outbox.append(bind)

    def _await(self, wait: Wait) -> None:
        core, pod = self._core, wait.waiting.pod
        core.queue.move(wait.waiting, PodState.RESERVED)
        core.ledger.hold(pod, wait.bind.node, Purpose.PRE_BIND)
        late = partial(self._give_up, wait, f"it was not ready within {TIMEOUT:.0f} s")
        core.ledger.expire_at(pod.uid, core.timers.now + TIMEOUT, late)
        self._waits[pod.uid] = wait
        # Before 1.35 the server would leave the nomination on the bound pod.
        if version_of(self._cluster.objects.get) >= (1, 35):
            wait.waiting.was_nominated = True
            core.outbox.append(Nominate(pod, wait.bind.node))
        for each in (each for taken in wait.reserved.values() for each in taken):
            self._by_object.setdefault(key_of(each), {})[wait] = None
        if wait.writes is None:
            self._review_soon(wait)
        else:
            core.ledger.writes_begun(pod.uid, (patch.target for patch in wait.writes.patches))
            core.outbox.append(wait.writes)

    def _changed(self, old: Record | None, new: Record | None) -> None:
        # A write can land after its pod has given up.
        for uid in new.taken_for() if isinstance(new, Writable) and old != new else ():
            self._core.queue.wake(uid)
        if not self._waits or isinstance(record := new or old, Pod) or record is None or old == new:
            return
        for wait in self._by_object.get(key_of(record), ()):
            self._review_soon(wait)
        timers, delay = self._core.timers, max(0, len(self._waits) - _FEW_WAITS) * _SECONDS_PER_WAIT
        timers.no_later(self, timers.now + delay, lambda: list(map(self._review_soon, self._waits.values())))

    def _review_soon(self, wait: Wait) -> None:
        self._core.timers.no_later(wait, self._core.timers.now, partial(self._review, wait))

    def _review(self, wait: Wait) -> None:
        try:
            outcome = self._outcome(wait)
        except Exception as error:
            self.end(wait.bind.pod.uid)
            self._core.fail(wait.waiting, error)
            return
        if isinstance(outcome, str):
            self._give_up(wait, outcome)
        elif outcome:
            self.end(wait.bind.pod.uid)
            self._send(wait.waiting, wait.bind)

    def _outcome(self, wait: Wait) -> bool | str:
        cluster, pod, name = self._cluster, wait.waiting.pod, wait.bind.node
        if (row := cluster.nodes.row(name)) is None:
            return f'node "{name}" was deleted'
        if wait.displaced:
            return f"a pod of higher priority took its room on {name}"
        if not wait.written:
            return False
        answers = {
            p: p.may_bind(pod, cluster.nodes[row], taken, cluster) for p, taken in wait.reserved.items()
        }
        if doubters := [plugin for plugin, answer in answers.items() if answer is not True]:
            wait.awaited = max(doubters, key=lambda plugin: bool(answers[plugin]))
            return answers[wait.awaited] or False
        now = self._core.timers.now
        wait.ready_since = now if wait.ready_since is None else wait.ready_since
        if self._may_yet_clash(wait.waiting, cluster.nodes[row], now - wait.ready_since):
            self._core.timers.at(wait, now + _LOOK_AGAIN, partial(self._review, wait))
            return False
        # Minutes may have passed, and what was made for the pod may not be where it was asked for.
        with Transaction(cluster) as transaction:
            transaction.lift(pod.uid)
            found = rejections_on(pod, wait.profile.node_filters, cluster, row)
        reasons = (r.reason for _, rejections in found for r in rejections if not isinstance(r, Kept))
        return next((f"the pod no longer fits {name}: {reason}" for reason in reasons), True)

    def _give_up(self, wait: Wait, cause: str) -> None:
        """The writes that were made stand."""
        self.end(wait.bind.pod.uid)
        self._core.fail(wait.waiting, _blamed(wait.awaited, cause))


def _blamed(plugin: Plugin | None, cause: str) -> str:
    return f'running PreBind plugin "{plugin.name}": {cause}' if plugin else cause
