"""This module reads a torch module, by following its `forward` with torch.fx."""

from operator import attrgetter
from typing import Any

import torch
from torch import fx, nn

from ...edge import Floats, InputError
from .chain import ARITHMETIC, Chain, unsupported

_RESHAPES = ("flatten", "squeeze", "unsqueeze", "view", "reshape")
_NO_CHANGE = ("identity", "contiguous", "float", *_RESHAPES)


def _array(value: Any) -> Any:
    return value.detach().cpu().double().numpy() if isinstance(value, torch.Tensor) else value


def read(model: Any, x: Floats, chain: Chain) -> Floats:
    """Add the model's layers to `chain`, and return its own outputs for `x`."""
    modes = {module: module.training for module in model.modules()}
    root = nn.Sequential(model).eval()  # tracing may leave constants on the root
    try:
        with torch.no_grad():
            like = next(model.parameters(), torch.zeros(()))
            outputs = model(torch.tensor(x).to(like))
            graph = fx.Tracer().trace(root)
    except Exception as error:
        raise InputError(
            f"the {type(model).__name__} can't be run and traced on rows of shape {x.shape[1:]} "
            f"({error}); give the inputs that it takes, and a `forward` that doesn't branch on them"
        ) from error
    finally:
        for module, training in modes.items():
            module.training = training

    current, *nodes = graph.nodes
    for node in nodes:
        name = getattr(node.target, "__name__", node.target)
        if node.op == "get_attr" or _is_a_size(node):
            continue
        module = root.get_submodule(node.target) if node.op == "call_module" else None
        if module is not None:
            name = f"{type(module).__name__} {node.target.removeprefix('0.')!r}"
        values = [n for n in node.all_input_nodes if n.op != "get_attr" and not _is_a_size(n)]
        if values != [current] or node.args.count(current) > 1:
            raise unsupported(f"the layer {name}", "joins two paths")
        if module is not None:
            _add_module(chain, f"the layer {name}", module)
        elif node.op != "output":
            _add_call(chain, name, node, root)
        current = node
    if not isinstance(outputs, torch.Tensor):
        raise unsupported(f"a model that returns a {type(outputs).__name__}")
    found: Floats = _array(outputs)
    return found


def _is_a_size(node: fx.Node) -> bool:
    name, inputs = getattr(node.target, "__name__", node.target), node.all_input_nodes
    asked = name == "size" or (name == "getattr" and node.args[1] == "shape")
    return node.op != "call_module" and (asked or (bool(inputs) and all(map(_is_a_size, inputs))))


def _add_module(chain: Chain, name: str, module: nn.Module) -> None:
    kind = type(module).__name__.lower()
    if isinstance(module, nn.Linear):
        chain.linear(name, _array(module.weight), 0 if module.bias is None else _array(module.bias))
    elif isinstance(module, nn.BatchNorm1d):
        if module.running_var is None:
            raise unsupported(name, "keeps no running statistics")
        gain = 1 if module.weight is None else _array(module.weight)
        shift = 0 if module.bias is None else _array(module.bias)
        mean, variance = _array(module.running_mean), _array(module.running_var)
        chain.normalise(mean, variance + module.eps, gain, shift)
    elif isinstance(module, nn.Hardtanh):
        chain.clip(name, module.min_val, module.max_val)
    else:
        _add_plain(chain, name, kind)


def _add_call(chain: Chain, function: str, node: fx.Node, root: nn.Module) -> None:
    def constant(value: Any) -> Any:
        if isinstance(value, fx.Node):
            return _array(attrgetter(str(value.target))(root)) if value.op == "get_attr" else None
        return value

    name, kind = f"the function {function}", function.strip("_").replace("truediv", "div")
    given, named = list(map(constant, node.args)), {k: constant(v) for k, v in node.kwargs.items()}
    if kind in ARITHMETIC and len(given) == 2:
        chain.arithmetic(name, kind, *given)
    elif kind in ("linear", "matmul") and given[1:] and given[1] is not None:
        bias = next((b for b in (*given[2:], named.get("bias")) if b is not None), 0)
        chain.linear(name, given[1] if kind == "linear" else given[1].T, bias)
    elif kind in ("clamp", "clip"):
        limits = dict(zip(("min", "max"), given[1:], strict=False)) | named
        chain.clip(name, limits.get("min"), limits.get("max"))
    else:
        _add_plain(chain, name, kind)


def _add_plain(chain: Chain, name: str, kind: str) -> None:
    if kind in ("relu", "sigmoid"):
        chain.activate(name, "relu" if kind == "relu" else "sigmoid")
    elif kind not in _NO_CHANGE and "dropout" not in kind:
        raise unsupported(name)
