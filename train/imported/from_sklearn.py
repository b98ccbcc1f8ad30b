"""This module reads a scikit-learn MLP, alone or after scalers in a pipeline."""

import warnings
from typing import Any

import numpy as np
from sklearn import preprocessing
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline

from ...edge import Floats, InputError
from .chain import Chain, unsupported

_SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "RobustScaler")


def read(model: Any, x: Floats, chain: Chain) -> Floats:
    """Add the model's layers to `chain`, and return its own outputs for `x`."""
    *scalers, mlp = [step for _, step in model.steps] if isinstance(model, Pipeline) else [model]
    scalers = [scaler for scaler in scalers if scaler not in (None, "passthrough")]
    if not isinstance(mlp, MLPRegressor | MLPClassifier):
        raise unsupported(type(mlp).__name__)
    if not hasattr(mlp, "coefs_"):
        raise InputError(f"the {type(mlp).__name__} is not fitted; call its `fit` first")
    for scaler in scalers:
        if type(scaler) not in [getattr(preprocessing, name) for name in _SCALERS]:
            raise unsupported(f"the step {type(scaler).__name__}")
    if mlp.activation != "relu":
        raise unsupported(f"the activation {mlp.activation}")
    if mlp.out_activation_ not in ("identity", "logistic"):
        raise unsupported(f"the output {mlp.out_activation_}")
    x = x.reshape(len(x), -1).astype(np.float64)
    if x.shape[1] != (inputs := len(mlp.coefs_[0])):
        raise InputError(f"the model takes {inputs} values and the data has {x.shape[1]}; check it")

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        for scaler in scalers:
            at_zero, at_one = scaler.inverse_transform(np.outer([0.0, 1.0], np.ones(inputs)))
            chain.scale(shift=-at_zero)
            chain.scale(1 / (at_one - at_zero))
            if getattr(scaler, "clip", False):
                low, high = getattr(scaler, "feature_range", (-1, 1))
                chain.clip(f"the step {type(scaler).__name__}", low, high)
        classifies = mlp.out_activation_ == "logistic"
        outputs = model.predict_proba(x)[:, -mlp.n_outputs_ :] if classifies else model.predict(x)
    for index, (weight, bias) in enumerate(zip(mlp.coefs_, mlp.intercepts_, strict=True), start=1):
        chain.linear(f"layer {index}", weight.T, bias)
        if index < len(mlp.coefs_) or classifies:
            chain.activate(f"layer {index}", "relu" if index < len(mlp.coefs_) else "sigmoid")
    return np.asarray(outputs)
