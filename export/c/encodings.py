"""This module lays out weights as the C kernels read them, and chooses a layout for each layer.

Kernels work on 32-bit words: one float32, or four int8. A line is 16 words, a cache line. Costs
are cycles with the weights in the L2 cache, which delivers a line in two. Only their ratios matter.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...edge.network import in_blocks

LINE = 16
_LOOKUP_WINDOW = {1: 256, 4: 64}  # the inputs that one block can reach, by values in a word
_LOOKUP_CYCLES = {1: 14.0, 4: 4.6}

Weights = Any  # [neurons, inputs], float32 or int8
_Block = tuple[Any, ...]  # its first input, its weights, and for a lookup, its picks


@dataclass(frozen=True, eq=False)
class Encoding:
    """An Encoding holds some consecutive neurons of a layer, laid out for one kernel."""

    kernel: str
    neurons: int
    arrays: dict[str, Any]  # in the order that the kernel takes them
    cycles: float
    share_read: float = 1.0  # of the arrays, for a typical window

    @property
    def bytes(self) -> int:
        return sum(array.nbytes for array in self.arrays.values())


def _per_word(weight: Weights) -> int:
    return int(4 // weight.itemsize)


def _pad_to_lines(matrix: Weights) -> Weights:
    return np.pad(matrix, [(0, 0), (0, -matrix.shape[1] % (LINE * _per_word(matrix)))])


def rows(weight: Weights) -> Encoding:
    """Encode a row for each neuron, for dot products. This wastes nothing on a narrow layer."""
    padded = _pad_to_lines(weight)
    return Encoding("rows", len(weight), {"weight": padded}, padded.nbytes / 32 + 3 * len(weight))


def columns(weight: Weights, busy: float) -> Encoding:
    """Encode a column for each input. Only the `busy` share, whose input is not zero, is read."""
    padded = _pad_to_lines(weight.T)
    latency = 4.5 * len(padded) / _per_word(weight)  # each word waits for the one before
    cycles = busy * max(padded.nbytes / 30, latency) + 0.5 * len(padded) + 40
    return Encoding("columns", len(weight), {"weight": padded}, cycles, busy)


def blocks(weight: Weights) -> Encoding:
    """Encode as block-sparse: keep the blocks of 16 neurons by one word that are not all zero."""
    group = _per_word(weight)
    grid = in_blocks(weight, (LINE, group))
    panels = [
        [(group * word, panel[word]) for word in np.flatnonzero(panel.any(axis=(1, 2)))]
        for panel in grid
    ]
    return _panels("blocks", len(weight), panels, (0, np.zeros_like(grid[0, 0])), cycles=2.1)


def lookup(weight: Weights) -> Encoding:
    """Encode scattered weights, each with a byte that picks its input from a window of inputs."""
    group, padded = _per_word(weight), _pad_to_lines(weight)
    grid = in_blocks(padded, (LINE, padded.shape[1]))
    panels = [list(_lookup_blocks(panel[0])) for panel in grid]
    empty = (0, np.zeros((LINE, group), weight.dtype), np.zeros((LINE, group), np.uint8))
    return _panels("lookup", len(weight), panels, empty, _LOOKUP_CYCLES[group])


def _lookup_blocks(panel: Weights) -> Iterator[_Block]:
    """Pack greedily: a window starts at the first unplaced weight, and neurons take what fits."""
    group, inputs = _per_word(panel), panel.shape[1]
    window = _LOOKUP_WINDOW[group]
    waiting = np.sort(np.where(panel != 0, np.arange(inputs), inputs), axis=1)
    waiting = np.pad(waiting, [(0, 0), (0, group)], constant_values=inputs)
    neurons, placed = np.arange(LINE)[:, None], np.zeros((LINE, 1), int)
    while (upcoming := waiting[neurons, placed + np.arange(group)]).min() < inputs:
        start = max(0, min(int(upcoming.min()), inputs - window))
        taken = upcoming < min(start + window, inputs)
        picks = np.where(taken, upcoming - start, 0)
        yield start, panel[neurons, start + picks] * taken, picks.astype(np.uint8)
        placed += taken.sum(axis=1, keepdims=True)


def _panels(
    kernel: str, neurons: int, panels: Sequence[list[_Block]], empty: _Block, cycles: float
) -> Encoding:
    """Join panels of 16 neurons, each padded to an even number of blocks for two accumulators."""
    panels = [[*panel, empty] if len(panel) % 2 else panel for panel in panels]
    every = [block for panel in panels for block in panel] or [empty]  # C has no empty array
    starts, weights, *picks = map(np.array, zip(*every, strict=True))
    arrays = {"weight": weights, "picks": picks[0]} if picks else {"weight": weights}
    arrays["starts"] = starts.astype(np.uint16)
    arrays["counts"] = np.array(list(map(len, panels)), np.uint16)
    return Encoding(kernel, neurons, arrays, cycles * len(every) + 6 * len(panels))


def _best_non_column(weight: Weights, to_beat: float = np.inf) -> Encoding:
    found = [rows(weight), blocks(weight)]
    group = _per_word(weight)
    at_best = np.count_nonzero(weight) / (LINE * group) * _LOOKUP_CYCLES[group]
    if at_best < min(to_beat, *(encoding.cycles for encoding in found)):  # packing is slow
        found.append(lookup(weight))
    return min(found, key=lambda encoding: encoding.cycles)


def choose(weight: Weights, busy: float) -> list[Encoding]:
    """Choose the quickest encodings for a layer, when the share `busy` of its inputs is not zero.

    Compaction puts the fullest neurons first, so a layer may begin as columns and end otherwise.
    """
    step = LINE * _per_word(weight)
    slab_cycles = busy * weight.shape[1] * 64 / 30
    split = len(weight) + -len(weight) % step
    while split:
        slab = weight[split - step : split]
        mostly_padding = len(slab) < step / 2  # a small model should stay small
        if not mostly_padding and _best_non_column(slab, slab_cycles).cycles >= slab_cycles:
            break
        split -= step
    if not split:
        return [_best_non_column(weight)]
    mixed = [columns(weight[:split], busy)]
    if split < len(weight):
        mixed.append(_best_non_column(weight[split:]))
    cycles = sum(encoding.cycles for encoding in mixed)
    plain = _best_non_column(weight, cycles)
    return [plain] if plain.cycles <= cycles else mixed
