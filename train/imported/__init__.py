"""This package converts users' torch modules, scikit-learn MLPs and ONNX files into Networks."""

import os
from typing import Any

import numpy as np

from ...edge import Floats, InputError, Network
from .chain import Chain

_TOLERANCE = 1e-3  # of the outputs' size; a layer that was misread is off by far more


def to_network(model: Any, x: Floats) -> Network:
    """Return a Network with the same function as `model`, which is left as it was.

    `x` is some of its inputs, [n, features] or [n, ticks, features], to check that on.
    """
    if isinstance(model, str | os.PathLike):
        from .from_onnx import read
    elif hasattr(model, "state_dict"):
        from .from_torch import read
    elif hasattr(model, "get_params"):
        from .from_sklearn import read
    else:
        raise InputError(
            f"a {type(model).__name__} can't be pruned; give a torch module, a scikit-learn MLP "
            "or the path of an ONNX file"
        )
    chain = Chain(*(1, *x.shape[1:])[-2:])
    theirs = np.asarray(read(model, x, chain), np.float64).ravel()
    network = chain.network()
    ours = network(x).ravel()
    tolerance = _TOLERANCE * np.abs(ours).max()
    if theirs.size != ours.size or not np.allclose(theirs, ours, rtol=0, atol=tolerance):
        raise InputError(
            "the model's answers differ from those of its layers run in order, so it does "
            "something else too, such as a hook or a layer across ticks; give a plain chain"
        )
    return network
