import numpy as np

from berth.model.api.server import version_of
from berth.plugins import MAX_SCORE, Cluster, Ints, Mask, Plugin, Pod

_MIB = 2**20
_NEGLIGIBLE, _PLENTY = 23 * _MIB, 1000 * _MIB


class ImageLocality(Plugin):
    """Prefers nodes that already have the pod's images.

    An image counts for less when few nodes have it, or its pods would all crowd onto those.
    """

    def score(self, pod: Pod, cluster: Cluster, feasible: Mask) -> Ints | int:
        images = counted = pod.spec.images
        if pod.volumes.images and (version := version_of(cluster.objects.get)) >= (1, 36):
            images += pod.volumes.images
            # Mounted images add to the sum from Kubernetes 1.36, and to what is plenty from 1.37.
            counted = images if version >= (1, 37) else counted
        scores: Ints | int = cluster.nodes.by_images(
            (self, images, len(counted)), lambda: _score(images, _PLENTY * len(counted), cluster)
        )
        return scores


def _score(images: tuple[str, ...], plenty: int, cluster: Cluster) -> Ints | int:
    nodes = cluster.nodes
    cached = [(image, size) for image in images if (size := nodes.image_size(image))]
    if not cached:
        return 0
    total = np.zeros(len(nodes), np.int64)
    for image, size in cached:
        having = nodes.with_image(image)
        total += having * int(size * (np.count_nonzero(having) / len(nodes)))
    scores: Ints = MAX_SCORE * (total.clip(_NEGLIGIBLE, plenty) - _NEGLIGIBLE) // (plenty - _NEGLIGIBLE)
    return scores
