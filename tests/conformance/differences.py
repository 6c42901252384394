"""The deliberate differences of docs/compatibility.md, and how often each may excuse a decision.

Each is recognised by giving Berth that one quirk of kube-scheduler's. It excuses a decision only if the two
answers then agree in full, and its safeguard finds nothing wrong with the answer that Berth really gave.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import combinations
from math import sqrt

from tests.conformance import edits, quirks, safeguards
from tests.conformance.answer import Answer
from tests.conformance.compare import alike, disagreements
from tests.conformance.question import Question

_MOST_AT_ONCE = 3


@dataclass(frozen=True)
class Excuse:
    name: str
    share: float
    """The ceiling, which is about one and a half times the measured share of decisions, or more if rare."""
    quirk: Callable[[Question], Iterator[Question]] | None = None
    safeguard: Callable[[Question, Answer, Answer], bool] | None = None
    edit: Callable[[Question, Answer], Iterator[Answer]] | None = None

    def allowance(self, decisions: int) -> int:
        """The share, and room for chance: three standard deviations, and two for a very short run."""
        expected = self.share * decisions
        return int(expected + 3 * sqrt(expected) + 2)


# Quirks are given in this order. The zone is read before the ephemeral volume loses it, and is then
# expressed in fields that must not be ignored.
EXCUSES = (
    Excuse(
        "a nominee's anti-affinity",
        0.0015,
        quirks.misses_nominees_anti_affinity,
        safeguards.only_nominated_nodes_differ,
    ),
    Excuse(
        "a nominee's ReadWriteOncePod claim",
        0.0003,
        quirks.misses_nominees_claims,
        safeguards.only_nominated_nodes_differ,
    ),
    Excuse("spread counts with victims and nominees", 0.001, quirks.miscounts_spread_in_trials),
    Excuse(
        "a volume that a node still has attached",
        0.004,
        quirks.counts_attachments_twice,
        safeguards.an_attached_volume_counts_as_a_new_one,
    ),
    Excuse(
        "matchFields in a volume's node affinity",
        0.003,
        quirks.ignores_fields_of_volumes,
        safeguards.fields_act_as_labels,
    ),
    Excuse(
        "the zone of an in-tree cloud volume",
        0.006,
        quirks.translates_zones,
        safeguards.an_in_tree_zone_acts_as_any_other,
    ),
    Excuse(
        "ephemeral volumes", 0.005, quirks.skips_ephemeral_volumes, safeguards.ephemeral_volumes_act_as_claims
    ),
    Excuse("a nomination that the pod cannot use", 0.007, edit=edits.keeps_a_useless_nomination),
    Excuse("room that is made with less loss", 0.04, edit=edits.loses_more_work),
    Excuse("the message of a nominee that names its nodes", 0.0006, edit=edits.blames_a_further_plugin),
)


def explain(question: Question, own: Answer, excuses: tuple[Excuse, ...]) -> tuple[str, ...]:
    """The fewest excuses with which Berth gives the oracle's answer and not its `own`. Empty if none do."""
    # Every excuse asks a new engine, and so would hide a fault in the state that the old one has built up.
    if own.faults or not alike(own, question.ask()):
        return ()
    relevant = [excuse for excuse in excuses if excuse.edit or any(excuse.quirk(question))]
    for size in range(1, _MOST_AT_ONCE + 1):
        for chosen in combinations(relevant, size):
            for answer in _answers(question, own, chosen):
                if not disagreements(question.pod, question.oracle, answer):
                    return tuple(excuse.name for excuse in chosen)
    return ()


def _answers(question: Question, answer: Answer, excuses: tuple[Excuse, ...]) -> Iterator[Answer]:
    """What becomes of Berth's answer to the question, with each excuse in turn."""
    if not excuses:
        yield answer
        return
    excuse, rest = excuses[0], excuses[1:]
    if excuse.edit:
        for edited in excuse.edit(question, answer):
            yield from _answers(question, edited, rest)
        return
    for altered in excuse.quirk(question):
        with_quirk = altered.ask()
        if not excuse.safeguard or excuse.safeguard(question, answer, with_quirk):
            yield from _answers(altered, with_quirk, rest)
