"""Random containers, with every way of asking for resources."""

from berth.testing.builders import Manifest
from tests.conformance.dice import GPU, HUGE_PAGES, IMAGES, Dice

_CPU = ("0", "100m", "250m", "0.3", "500m", "1", "1e-1", "333333u", "0.0005", "750m", "1500m")
_MEMORY = ("0", "64Mi", "200M", "0.5Gi", "1Gi", "129e6", "1500000k", "123456789123m", "2Gi", "300000Ki")


def containers(dice: Dice, large: bool) -> Manifest:
    """The fields of a pod's spec that say what runs and what it needs."""
    main = [_container(dice, f"main-{i}") for i in range(dice.pick(1, 1, 1, 2))]
    init = [
        _container(dice, f"init-{i}") | dice.maybe(0.5, {"restartPolicy": "Always"})
        for i in range(dice.pick(0, 0, 0, 0, 0, 1, 2, 3))
    ]
    spec = {"containers": main, "initContainers": init}
    if dice.chance(0.2):
        dice.choice(main + init)["ports"] = [_port(dice)]
    if dice.chance(0.1):
        spec["overhead"] = dict(dice.some([("cpu", "110500u"), ("memory", "120Mi")]))
    if dice.chance(0.1):
        spec["resources"] = {"requests": _pod_level(dice, main + init)}
    elif large:
        main[0]["resources"] = {"requests": dice.pick({"cpu": "2"}, {"cpu": "3.2"}, {"memory": "5Gi"})}
    return spec


def resize(dice: Dice, spec: Manifest) -> Manifest:
    """The status of a pod whose kubelet has granted other amounts than its spec now asks for."""

    def status(container: Manifest) -> Manifest:
        fixed = {"name": container["name"], "image": container["image"], "imageID": "", "ready": True}
        granted = dice.maybe(0.8, {"resources": {"requests": _requests(dice)}})
        return fixed | granted | dice.maybe(0.7, {"allocatedResources": _requests(dice)})

    pending = {"type": "PodResizePending", "status": "True", "reason": dice.pick("Infeasible", "Deferred")}
    return {
        "containerStatuses": [status(container) for container in spec["containers"]],
        "initContainerStatuses": [status(container) for container in spec.get("initContainers", ())],
        **dice.maybe(0.6, {"conditions": [pending]}),
    }


def _requests(dice: Dice) -> Manifest:
    return dice.maybe(0.8, {"cpu": dice.choice(_CPU)}) | dice.maybe(0.8, {"memory": dice.choice(_MEMORY)})


def _container(dice: Dice, name: str) -> Manifest:
    requests = _requests(dice) | dice.maybe(0.1, {"ephemeral-storage": dice.pick("1Gi", "6G", "0")})
    # The API server copies these into the requests.
    limits = dice.maybe(0.07, {GPU: dice.pick("0", "1", "1", "2")})
    if requests.keys() & {"cpu", "memory"}:
        limits |= dice.maybe(0.05, {HUGE_PAGES: dice.pick("32Mi", "128Mi")})
    return {"name": name, "image": dice.choice(IMAGES), "resources": {"requests": requests, "limits": limits}}


def _pod_level(dice: Dice, members: list[Manifest]) -> Manifest:
    """Shrinks the containers too, since together they may not ask for more than their pod."""
    for container in members:
        small = dice.maybe(0.5, {"cpu": "50m"}) | dice.maybe(0.5, {"memory": "32Mi"})
        container["resources"] = {"requests": small}
    return dict(dice.some([("cpu", dice.pick("400m", "1.2", "2")), ("memory", dice.pick("256Mi", "3G"))]))


def _port(dice: Dice) -> Manifest:
    return (
        {"containerPort": 80, "hostPort": dice.pick(80, 80, 80, 443)}
        | dice.maybe(0.2, {"protocol": dice.pick("TCP", "UDP")})
        | dice.maybe(0.4, {"hostIP": dice.pick("0.0.0.0", "127.0.0.1", "127.0.0.2")})
    )
