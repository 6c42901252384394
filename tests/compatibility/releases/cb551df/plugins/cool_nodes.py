from berth.plugins import Args, Node, PodTemplate, node_filter


class Limit(Args, frozen=True):
    max_degrees: int = 70


@node_filter
def CoolNodes(pod: PodTemplate, node: Node, args: Limit) -> bool | str:
    return int(node.labels.get("temperature", 0)) <= args.max_degrees or "node(s) were too hot"
