"""The pass that makes pruning pay in every format: it deletes what can't affect the output."""

from dataclasses import replace

import numpy as np

from ..edge.arrays import Ints
from ..edge.network import Dense, Layer, Network, Scale, Select, activate


def compact(network: Network) -> Network:
    """The same function, without dead neurons and unused inputs."""
    dense = list(network.dense)
    for index in range(len(dense) - 1):
        dense[index + 1] = _absorb_constants(dense[index], dense[index + 1])
    for index in range(len(dense) - 1, 0, -1):
        used, before = _used(dense[index]), dense[index - 1]
        dense[index] = replace(dense[index], weight=dense[index].weight[:, used])
        dense[index - 1] = replace(before, weight=before.weight[used], bias=before.bias[used])

    sources = np.arange(network.widths()[0])  # where in the window each input comes from
    for layer in network.front.layers:
        if isinstance(layer, Select):
            sources = sources[layer.indices]
    used = _used(dense[0])
    used = used[np.argsort(sources[used], kind="stable")]  # so that the window is read in order
    dense[0] = replace(dense[0], weight=dense[0].weight[:, used])

    front: list[Layer] = []
    for layer in reversed(network.front.layers):
        if isinstance(layer, Scale):
            front.insert(0, Scale(layer.low[used], layer.gain[used]))
        elif isinstance(layer, Select):
            used = layer.indices[used]
    if not np.array_equal(used, np.arange(network.widths()[0])):
        front.insert(0, Select(used))
    return replace(network, layers=(*front, *dense))


def _absorb_constants(layer: Dense, following: Dense) -> Dense:
    """A neuron with no inputs is a constant, and so belongs in the next layer's bias."""
    constant = ~layer.weight.any(axis=1)
    values = activate(layer.bias.astype(np.float64), layer.activation) * constant
    bias = following.bias + following.weight @ values
    return replace(following, weight=following.weight * ~constant, bias=bias)


def _used(layer: Dense) -> Ints:
    """The inputs that the layer reads. At least one, because no runtime takes an empty tensor."""
    used = np.flatnonzero(layer.weight.any(axis=0))
    return used if len(used) else np.zeros(1, np.intp)
