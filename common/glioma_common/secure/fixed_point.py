"""A reply as one vector of integers modulo 2^64, in which masks cancel exactly."""

import math

import numpy as np

from glioma_common.arrays import Array, Arrays, ArraySpec, Layout, fault_in

MOST_SITES = 64
# Room for the sign, and for the sum of MOST_SITES values at their bound.
_VALUE_BITS = 56


def step_of(spec: ArraySpec) -> float:
    """The quantisation step: 1 for counts, otherwise a power of two that fits the bound."""
    if spec.dtype == "int64":
        return 1
    return 2.0 ** (math.ceil(math.log2(max(-spec.low, spec.high))) - _VALUE_BITS)


def size_of(layout: Layout) -> int:
    return sum(math.prod(spec.shape) for spec in layout.values())


def encode(arrays: Arrays, layout: Layout) -> Array:
    """Raises ValueError for a value out of range. Nothing is clipped."""
    if fault := fault_in(arrays, layout):
        raise ValueError(fault)
    vector = np.empty(size_of(layout), np.int64)
    for name, place in _places(layout).items():
        values, spec = arrays[name].ravel(), layout[name]
        vector[place] = values if spec.dtype == "int64" else np.rint(values / step_of(spec))
    return vector.view(np.uint64)


def decode(vector: Array, layout: Layout) -> Arrays:
    """Counts as int64, and all else as float64."""
    total = {}
    for name, place in _places(layout).items():
        values, spec = vector[place].view(np.int64), layout[name]
        total[name] = (values * step_of(spec)).reshape(spec.shape)
    return total


def _places(layout: Layout) -> dict[str, slice]:
    places, start = {}, 0
    for name in sorted(layout):
        places[name] = slice(start, start := start + math.prod(layout[name].shape))
    return places
