"""Plugins written as a function of one pod and one node.

The function is given only what the pods of one workload have in common, so one answer serves them all,
even if they differ in labels or annotations that it never reads. It is asked again about a node only when
that Node changes.
"""

from collections.abc import Callable, Hashable, Iterator
from inspect import signature
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from berth.model.nodes.node import Node
from berth.model.pods.pod import Pod
from berth.model.record import Owner, Value
from berth.model.values.frozen import Labels
from berth.model.values.quantity import Resources
from berth.plugins.api import Args, Plugin, Rejection
from berth.plugins.custom.noticing import KeysRead
from berth.plugins.resources.arithmetic import Numbers
from berth.state.changes import Change
from berth.state.cluster import Cluster
from berth.state.table import Ints, Mask, Rows

_MOST_REASONS = 16


class PodTemplate(Value, frozen=True):
    """A pod without its name."""

    namespace: str
    labels: Labels
    annotations: Labels
    owner: Owner | None
    requests: Resources
    priority: int
    images: tuple[str, ...]


class PlainPlugin(Plugin):
    """The base of the plugins that are a function of one pod and one node, whose answers are cached."""

    wakes_on = Change.NODES
    function: ClassVar[Callable[..., Any]]
    takes_args: ClassVar[bool]

    def __init__(self, args: Args | None = None) -> None:
        super().__init__(args)
        self._labels, self._annotations = KeysRead(), KeysRead()

    def signature(self, pod: Pod, cluster: Cluster) -> Hashable:
        read = self._labels.within(pod.labels), self._annotations.within(pod.annotations)
        return pod.namespace, *read, pod.owner, pod.spec.requests, pod.spec.priority, pod.spec.images

    def answers(self, pod: Pod, cluster: Cluster, read: Callable[[Any], Any]) -> NDArray[Any]:
        """For each node, what `read` makes of the function's answer, or the error that came instead."""
        spec, function = pod.spec, type(self).function
        extra = (self.args,) if self.takes_args else ()

        def answer(template: PodTemplate, node: Node) -> Any:
            # The function may rightly count on labels that only the nodes of its policy have.
            try:
                return read(function(template, node, *extra))
            except Exception as error:
                return Failure(f"{error!r:.150}")

        def ask(rows: Rows) -> Numbers:
            noticing = self._labels.noticing(pod.labels), self._annotations.noticing(pod.annotations)
            template = PodTemplate(
                pod.namespace, *noticing, pod.owner, spec.requests, spec.priority, spec.images
            )
            return np.array([answer(template, node) for node in cluster.nodes.at(rows)], object)

        before = self.signature(pod, cluster)
        answers = cluster.nodes.by_node((self, before), ask)
        # If the function has just read a key for the first time, no pod has the old signature any more.
        after = self.signature(pod, cluster)
        return answers if after == before else cluster.nodes.by_node((self, after), answers.__getitem__)


class Failure(str):
    """The reason why the function gave no answer for a node. It takes the place of that answer."""

    __slots__ = ()


class PlainFilter(PlainPlugin):
    """A filter that is made from a function, as by `node_filter`."""

    def filter(self, pod: Pod, cluster: Cluster) -> Iterator[Rejection]:
        reasons = self.answers(pod, cluster, _reason)
        distinct = [reason for reason in dict.fromkeys(reasons.tolist()) if reason]
        # A reason that names its node would otherwise cost a mask for each node.
        if len(distinct) > _MOST_REASONS:
            failed = np.array([isinstance(reason, Failure) for reason in reasons.tolist()])
            given = [reason for reason in distinct if not isinstance(reason, Failure)]
            yield Rejection((reasons != "") & ~failed, given[0] if len(given) == 1 else _reason(False))
            yield Rejection(failed, reasons[failed.argmax()], is_error=True)
            return
        for reason in distinct:
            yield Rejection(reasons == reason, reason, is_error=isinstance(reason, Failure))


class PlainScore(PlainPlugin):
    """A score that is made from a function, as by `node_score`."""

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints:
        answers = np.where(feasible, self.answers(pod, cluster, as_score), 0)
        try:
            return answers.astype(np.int64)
        except ValueError:
            row = next(row for row, answer in enumerate(answers) if isinstance(answer, Failure))
            raise self.failed(cluster.nodes[row], answers[row]) from None

    def failed(self, node: Node, why: str) -> Exception:
        return ValueError(f"{why} on {node.name}")


def _reason(answer: object) -> str:
    if answer is True or answer is False:
        return "" if answer else "node(s) were rejected"
    if isinstance(answer, str) and answer:
        return answer
    raise TypeError(f"a node filter must return True, False or a reason, not {answer!r:.60}")


def as_score(answer: object) -> int:
    if isinstance(answer, int | float) and not isinstance(answer, bool) and 0 <= answer <= 100:
        return int(answer)
    raise TypeError(f"a node score must be a number from 0 to 100, not {answer!r:.60}")


def node_filter(function: Callable[..., bool | str]) -> type[Plugin]:
    """Makes a plugin of `function(pod, node)`, which returns True to accept, or else False or a reason.

    A third parameter, annotated with a subclass of `Args`, receives the policy's arguments.
    """
    return _plugin_of(function, PlainFilter)


def node_score(function: Callable[..., float]) -> type[Plugin]:
    """Like `node_filter`, for a function that returns a score from 0 to 100."""
    return _plugin_of(function, PlainScore)


def _plugin_of(function: Callable[..., Any], base: type[PlainPlugin]) -> type[Plugin]:
    parameters = list(signature(function, eval_str=True).parameters.values())
    kind = parameters[2].annotation if len(parameters) == 3 else Args
    if len(parameters) not in (2, 3) or not (isinstance(kind, type) and issubclass(kind, Args)):
        raise TypeError(
            f"{function.__name__} must take (pod, node) or (pod, node, args: <a subclass of Args>)"
        )
    members = {
        "function": staticmethod(function),
        "takes_args": len(parameters) == 3,
        "__annotations__": {"args": kind},
        "__module__": function.__module__,
        "__doc__": function.__doc__,
    }
    return type(function.__name__, (base,), members)
