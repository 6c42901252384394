"""`berth simulate`."""

import time
from itertools import filterfalse
from typing import Annotated

import typer

from berth.cli import common
from berth.cli.output import Format, dump, note
from berth.model.errors import BerthError

_NOTHING_TO_DO = (
    "give manifests with -f, a node with --drain, a RebalancePolicy with --policy, or --include-pending"
)


def simulate(
    filename: common.Filenames = None,
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="Apply these policies first. A RebalancePolicy needs no -f."),
    ] = None,
    drain: Annotated[
        list[str] | None, typer.Option(metavar="NODE", help="Cordon it, and place its pods again.")
    ] = None,
    add_nodes: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COUNT:LIKE_NODE", help="Add copies of a node. A COUNT of auto finds how many are needed."
        ),
    ] = None,
    include_pending: Annotated[
        bool, typer.Option("--include-pending", help="Ask about the cluster's own pending pods too.")
    ] = False,
    seed: common.Seed = 0,
    namespace: common.Namespace = None,
    cluster: common.ClusterFiles = None,
    output: common.Output = Format.TEXT,
    scheduler_name: common.SchedulerNames = None,
    plugin_dir: common.PluginDirs = None,
    kubeconfig: common.Kubeconfig = None,
    context: common.Context = None,
) -> None:
    """Place workloads on a copy of the cluster. Exits 1 if a pod does not fit."""
    if not (filename or drain or include_pending or policy):
        raise BerthError(_NOTHING_TO_DO)
    from berth.cli.drawing import progress_bar
    from berth.cli.simulate_report import kinds_named, outcome_data, show_outcome
    from berth.cli.sources import Origin, one_standard_input
    from berth.engine.settings import Settings
    from berth.files.documents import read_documents
    from berth.files.policy_files import read_policies
    from berth.files.worlds import Manifests
    from berth.model.policies.eviction import belongs_to_node
    from berth.model.policies.queue import TeamQueue
    from berth.model.policies.rebalance import RebalanceRule
    from berth.whatif import simulation, updates
    from berth.whatif.adoption import as_admitted
    from berth.whatif.gaps import note_gaps
    from berth.whatif.sizing import fewest_nodes

    added, sized = _parse_additions(add_nodes or [], simulation.MOST_ADDED)
    one_standard_input(filename, policy, cluster)
    catalog = common.load_catalog(plugin_dir)
    origin = Origin(cluster, kubeconfig, context, catalog)
    documents, policies = (
        list(read_documents(filename or [])),
        read_policies(read_documents(policy), policy, catalog) if policy else [],
    )
    if not (filename or drain or include_pending or any(isinstance(p, RebalanceRule) for p in policies)):
        raise BerthError(_NOTHING_TO_DO)
    manifests = Manifests(documents, origin.whole_world(), namespace or origin.namespace, catalog)
    unexpanded = [f"{count:,} {kind}" for kind, count in manifests.unexpanded.items()]
    rules = [each for each in (*manifests.policies, *policies) if isinstance(each, RebalanceRule)]
    if filename and not (manifests.workloads or manifests.daemon_sets or drain or include_pending or rules):
        raise BerthError(
            "found no Pod, Deployment, ReplicaSet, StatefulSet, DaemonSet, Job or CronJob in "
            + ", ".join(filename)
            + (f"; Berth cannot expand {kinds_named(unexpanded)}" if unexpanded else "")
        )
    pods, daemons = manifests.pods(), manifests.daemons()
    stage = origin.stage(catalog, Settings(common.parse_names(scheduler_name), seed=seed), [*pods, *daemons])
    stage.apply([*manifests.policies, *policies])
    if rules and not scheduler_name and stage.adopt_if_unused():
        note("No pod is Berth's yet, so this takes the default scheduler's pods to be.")
    replaced = updates.superseded_by(manifests.identities, stage.cluster.pods)
    withdrawn = {pod.uid: pod for pod in updates.superseded_by(manifests.identities, stage.pending)}
    stage.pending = [pod for pod in stage.pending if pod.uid not in withdrawn]
    own = stage.pending if include_pending or rules else []
    pods = [stage.adopted(as_admitted(pod, stage)) for pod in pods]
    rollouts = manifests.rollouts(pods, replaced)
    pods = updates.in_their_places(pods, replaced)
    scenario = simulation.Scenario(
        [*own, *pods],
        drain or (),
        added,
        replaced,
        daemons=list(map(stage.adopted, daemons)),
        rebalancing=rules,
        rollouts=rollouts,
        waiting=own or stage.rivals(),
        withdrawn=list(withdrawn.values()),
        undisturbed=manifests.undisturbed(pods, replaced),
    )
    may_move = bool(rules) and origin.world.is_exported
    leaving = (pod for pod in stage.cluster.pods if may_move or pod.node_name in scenario.drained)
    unknown = note_gaps(origin.world, [*scenario.pods, *daemons], filterfalse(belongs_to_node, leaving))
    with progress_bar() as progress:
        if sized is None:
            outcome = simulation.simulate(scenario, stage, time.time(), progress)
        else:
            outcome = fewest_nodes(scenario, sized, stage, time.time(), progress)
    if output is Format.TEXT:
        unread = [f"the cluster's {origin.world.sources[kind].resource}" for kind in origin.world.unread]
        gaps = [f"any {', '.join(unknown)} that the cluster has"] if unknown else []
        show_outcome(outcome, unexpanded + unread + gaps, bool(rules))
    else:
        dump(outcome_data(outcome, origin.world.left_out()), output)
    if sized is not None and outcome.pending:
        note(f"Found no number of nodes like {sized} that places the pods that are still pending.")
    for queue in (each for each in (*manifests.policies, *policies) if isinstance(each, TeamQueue)):
        origin.world.warnings += (f"Queue {queue.name}: {warning}" for warning in queue.warnings)
    origin.say_what_was_left_out()
    # A drain that only moves the problem to other pods is no "yes".
    raise typer.Exit(int(bool(outcome.pending or (drain and outcome.preempted))))


def _parse_additions(values: list[str], most: int) -> tuple[list[tuple[int, str]], str | None]:
    """The fixed additions, and the node of the one whose count is to be found."""
    added, sized = [], None
    for value in values:
        number, _, like = value.partition(":")
        if like and number == "auto" and sized is None:
            sized = like
        elif like and number.isdecimal() and len(number) < 10:
            added.append((int(number), like))
        else:
            raise BerthError(
                f"--add-nodes {value!r} must be COUNT:LIKE_NODE, such as 3:node-1, or once auto:node-1"
            )
    if sum(number for number, _ in added) > most:
        raise BerthError(f"--add-nodes adds more than the limit of {most:,} nodes")
    return added, sized
