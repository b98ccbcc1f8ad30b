"""These passes turn pruned weights into savings in every format, and keep the network's outputs."""

from dataclasses import replace

import numpy as np

from .arrays import Floats, Ints
from .network import BLOCK, Dense, Layer, Network, Pixels, Scale, Select, activate, in_blocks
from .summary import Squash, Summarise


def compact(network: Network) -> Network:
    """Remove dead neurons and unused inputs. Where weights lie in blocks, blocks stay whole."""
    if network.pixels:
        return _without_dead_filters(network, network.pixels)
    block_sparse = any(map(_is_block_sparse, network.dense[:-1]))
    dense = _absorb_constants(network)
    for index in range(len(dense) - 1, 0, -1):
        used, before = _used_inputs(dense[index], BLOCK[0] if block_sparse else 1), dense[index - 1]
        if not block_sparse:  # the sparse kernel takes 16 neurons at the pace of the fullest
            used = used[np.argsort(-np.count_nonzero(before.weight[used], axis=1), kind="stable")]
        dense[index] = replace(dense[index], weight=dense[index].weight[:, used])
        dense[index - 1] = before.keep_outputs(used)

    used = _used_inputs(dense[0], BLOCK[1] if block_sparse else 1)
    if not block_sparse:  # read the window in order
        used = used[np.argsort(_selected(network)[used], kind="stable")]
    dense[0] = replace(dense[0], weight=dense[0].weight[:, used])

    front: list[Layer] = []
    for layer in reversed(network.front.layers):
        if isinstance(layer, Scale):
            front.insert(0, replace(layer, low=layer.low[used], gain=layer.gain[used]))
        elif isinstance(layer, Select):
            used = layer.indices[used]
        elif isinstance(layer, Squash | Summarise):
            front.insert(0, layer.take(used))
    if not network.summary and not np.array_equal(used, np.arange(network.widths()[0])):
        front.insert(0, Select(used))
    return replace(network, layers=(*front, *dense))


def _without_dead_filters(network: Network, pixels: Pixels) -> Network:
    """Remove unused filters and planes. Without padding, a filter with no input is a constant."""
    dense = _absorb_constants(network)
    for index in reversed(range(len(dense))):
        count = len(dense[index - 1].bias) if index else len(pixels.planes)
        read = dense[index].by_source(count).any(axis=(0, 1))
        used = np.flatnonzero(read) if read.any() else np.zeros(1, np.intp)
        dense[index] = dense[index].keep_inputs(used, count)
        if index:
            dense[index - 1] = dense[index - 1].keep_outputs(used)
    return replace(network, layers=(replace(pixels, planes=pixels.planes[used]), *dense))


def sources(network: Network) -> Ints:
    """Return where in the flattened window each input of the first Dense layer comes from.

    A statistic is placed at the latest value of its first feature.
    """
    if summary := network.summary:
        first: Ints = summary.columns[_selected(network), 0]
        return first + network.widths()[0] - network.features
    return _selected(network)


def _selected(network: Network) -> Ints:
    """Return which window value or statistic each input of the first Dense layer is."""
    found = np.arange(network.widths()[1 if network.summary else 0])
    for layer in network.front.layers:
        if isinstance(layer, Select):
            found = found[layer.indices]
    return found


def _is_block_sparse(layer: Dense) -> bool:
    """Return whether some blocks are empty, and the others almost full."""
    counts = in_blocks(layer.weight != 0).sum(axis=(2, 3))
    sizes = in_blocks(np.ones(layer.weight.shape, bool)).sum(axis=(2, 3))
    return bool(not counts.all() and counts.sum() > 0.95 * sizes[counts > 0].sum())


def _absorb_constants(network: Network) -> list[Dense]:
    """Fold each neuron that has no inputs, and so is a constant, into the next layer's bias."""
    dense = [network.dense[0]]
    for following in network.dense[1:]:
        constant = ~dense[-1].weight.any(axis=1)
        values = activate(dense[-1].bias.astype(np.float64), dense[-1].activation) * constant
        taps = following.weight.shape[1] // len(values)
        weight = following.weight * np.tile(~constant, taps)
        bias = following.bias + following.weight @ np.tile(values, taps)
        dense.append(replace(following, weight=weight, bias=bias))
    return dense


def _used_inputs(layer: Dense, group: int) -> Ints:
    """Return the inputs read, in whole groups. Keep at least one, as no tensor may be empty."""
    read = layer.weight.any(axis=0)
    groups = np.arange(layer.weight.shape[1]) // group
    used = np.flatnonzero(np.isin(groups, groups[read]))
    return used if len(used) else np.zeros(1, np.intp)


def without_gather(network: Network, most: float = np.inf) -> Network:
    """Multiply a compact network's unused inputs by zero, if that adds at most `most` weights."""
    select, scale = network.layers[:2]
    if not (isinstance(select, Select) and isinstance(scale, Scale)):
        return network
    inputs, (first, *rest) = network.widths()[0], network.dense
    if (inputs - len(select.indices)) * len(first.bias) > most:
        return network

    def by_feature(values: Floats) -> Floats:
        """Scale a used feature's unused ticks like its others, so that the constants repeat."""
        usual = np.zeros(network.features, np.float32)
        usual[select.indices % network.features] = values
        wide = np.tile(usual, network.window_ticks)
        wide[select.indices] = values
        return wide

    wide_weight = np.zeros((len(first.bias), inputs), first.weight.dtype)
    wide_weight[:, select.indices] = first.weight
    scale = replace(scale, low=by_feature(scale.low), gain=by_feature(scale.gain))
    return replace(network, layers=(scale, replace(first, weight=wide_weight), *rest))


def flip_saturated_inputs(network: Network, windows: Floats) -> Network:
    """Map x to 1 - x for the inputs that usually sit at their maximum, as kernels skip zeros."""
    *before, scale = network.front.layers
    first, *rest = network.dense
    if not isinstance(scale, Scale):
        return network
    x = network.front(windows, np.float32)
    gain = np.where(scale.gain, scale.gain, 1).astype(np.float64)
    high = (scale.low + 1 / gain).astype(np.float32)
    exact = np.abs((high.astype(np.float64) - scale.low) * gain - 1) < 1e-6
    # A feature's ticks all flip together, so that its constants can be stored once.
    feature = sources(network) % network.features
    lead = np.bincount(feature, (x > 1 - 1e-6).sum(axis=0) - (x == 0).sum(axis=0))
    flip = exact & (lead[feature] > 0)
    sign = np.where(flip, -1, 1)
    scale = Scale(np.where(flip, high, scale.low), scale.gain * sign)
    bias = first.bias + first.weight[:, flip].sum(axis=1, dtype=np.float64)
    first = replace(first, weight=first.weight * sign, bias=bias)
    return replace(network, layers=(*before, scale, first, *rest))
