"""These functions load a network into other runtimes, in every set-up that could be fastest."""

import ctypes
import logging
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from ...edge import Floats, Network
from ...edge.backends import onnx, tflite
from ...edge.compact import sources, without_gather
from ...edge.inputs import Inference
from ...edge.network import LEVELS, Scale, Select
from ...export.c.libraries import ZIG
from ...export.onnx import to_onnx
from ...export.quantise import quantise
from ...export.tflite import to_tflite
from . import avx2

SetUps = Iterator[tuple[str, str, Inference]]  # precision, set-up, a call for one window


def onnx_call(model: bytes) -> Callable[[Any], Any]:
    run = onnx.session(model).run
    return lambda windows: run(["scores"], {"windows": windows})[0]


def _sessions(precision: str, kind: str, model: bytes, window: Floats) -> SetUps:
    session, names, source = onnx.session(model), ["scores"], window.copy()
    result = session.run(names, {"windows": source})[0]
    binding = session.io_binding()
    wrap = import_module("onnxruntime").OrtValue.ortvalue_from_numpy
    binding.bind_ortvalue_input("windows", wrap(source))
    binding.bind_ortvalue_output("scores", wrap(result))

    def bound(windows: Floats) -> Floats:
        source[...] = windows
        session.run_with_iobinding(binding)
        scores: Floats = result.copy()
        return scores

    yield precision, f"{kind}run", lambda windows: session.run(names, {"windows": windows})[0]
    yield precision, f"{kind}bound buffers", bound


def onnx_runtime(real: Network, as_int8: Network, calibration: Floats) -> SetUps:
    yield from _sessions("float32", "", to_onnx(real), calibration[:1])
    yield from _sessions("int8", "static, ", to_onnx(as_int8), calibration[:1])
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch) / "model.onnx"
        path.write_bytes(to_onnx(real))
        logging.disable(logging.WARNING)
        import_module("onnxruntime.quantization").quantize_dynamic(path, path, reduce_range=True)
        logging.disable(logging.NOTSET)
        yield from _sessions("int8", "dynamic, ", path.read_bytes(), calibration[:1])


def interpreted(model: bytes, resolver: str = "AUTO") -> Inference:
    kinds = import_module("ai_edge_litert.interpreter").OpResolverType
    loaded = tflite.interpreter(model, experimental_op_resolver_type=kinds[resolver])
    source, result = loaded.get_input_details()[0]["index"], loaded.get_output_details()[0]["index"]
    put, invoke, get = loaded.set_tensor, loaded.invoke, loaded.get_tensor

    def run(windows: Floats) -> Floats:
        put(source, windows)
        invoke()
        scores: Floats = get(result)
        return scores

    return run


def litert(real: Network, as_int8: Network, calibration: Floats) -> SetUps:
    for network in (real, as_int8):
        model = to_tflite(network)
        yield network.precision, "XNNPACK", interpreted(model)
        yield network.precision, "built-in", interpreted(model, "BUILTIN_WITHOUT_DEFAULT_DELEGATES")


def _ncnn(network: Network, calibration: Floats, int8: bool, half: bool) -> Inference:
    ncnn, scale = import_module("ncnn"), network.front.layers[-1]
    assert isinstance(scale, Scale)
    layers = [("Input", ""), ("Scale", f"0={len(scale.low)} 1=1"), ("Clip", "0=0.0 1=1.0")]
    arrays = [scale.gain, -scale.low * scale.gain]
    for layer, x in zip(network.dense, network.trace(calibration), strict=False):
        quantised = int8 and layer is not network.dense[-1]
        activation = {"linear": "0", "relu": "1", "unit": "3 -23310=2,0.0,1.0"}[layer.activation]
        sizes = f"0={len(layer.bias)} 1=1 2={layer.weight.size}"
        layers.append(("InnerProduct", f"{sizes} 8={2 * quantised} 9={activation}"))
        arrays += [np.zeros(1), layer.weight, layer.bias]  # the zero marks float32 weights
        if quantised:
            ranges = np.append(np.abs(layer.weight).max(axis=1), x.max())
            arrays.append(LEVELS / np.maximum(ranges, 1e-9))
    lines = [
        f"{kind} layer{i} {f'1 1 x{i - 1}' if i else '0 1'} x{i} {options}"
        for i, (kind, options) in enumerate(layers)
    ]
    net = ncnn.Net()
    net.opt.num_threads, net.opt.use_vulkan_compute = 1, False
    net.opt.use_fp16_storage = net.opt.use_fp16_packed = half
    net.opt.use_bf16_storage = net.opt.use_bf16_packed = False
    net.load_param_mem("\n".join(["7767517", f"{len(lines)} {len(lines)}", *lines]))
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"".join(array.astype(np.float32).tobytes() for array in arrays))
        file.flush()
        net.load_model(file.name)
    picked = sources(network) if isinstance(network.layers[0], Select) else slice(None)

    def run(windows: Floats) -> Floats:
        x = windows.ravel()[picked]
        extractor = net.create_extractor()
        extractor.input(0, ncnn.Mat(x).clone())  # its layers work in place
        return np.array(extractor.extract(len(lines) - 1)[1])[None]

    return run


def ncnn(real: Network, as_int8: Network, calibration: Floats) -> SetUps:
    yield "float32", "float32 weights", _ncnn(real, calibration, int8=False, half=False)
    yield "float16", "float16 weights", _ncnn(real, calibration, int8=False, half=True)
    yield "int8", "int8", _ncnn(real, calibration, int8=True, half=False)


_EMLEARN_CALLER = """
static float clip(float x) { return x < 0 ? 0 : x > 1 ? 1 : x; }
void predict(const float *window, float *score) {
    float x[sizeof low / sizeof *low];
    for (int i = 0; i < sizeof x / sizeof *x; i++)
        x[i] = clip((window[picked[i]] - low[i]) * gain[i]);
    *score = FINISH(eml_net_regress1(&net, x, sizeof x / sizeof *x));
}
"""


def emlearn(real: Network, as_int8: Network, calibration: Floats) -> SetUps:
    """Compile emlearn's network, with the scaling and the quick Python call that it lacks."""
    scale, layers = real.front.layers[-1], real.dense
    assert isinstance(scale, Scale)
    source = import_module("emlearn.net").c_generate_net_loadable(
        ["relu"] * (len(layers) - 1) + ["identity"],
        [layer.weight.T for layer in layers],
        [layer.bias for layer in layers],
        prefix="net",
    )
    constants = {"int picked": sources(real), "float low": scale.low, "float gain": scale.gain}
    for name, array in constants.items():
        source += f"\nstatic const {name}[] = {{{', '.join(map(str, array.tolist()))}}};"
    finish = "clip" if layers[-1].activation == "unit" else ""
    with tempfile.TemporaryDirectory() as scratch:
        (Path(scratch) / "net.c").write_text(source + _EMLEARN_CALLER.replace("FINISH", finish))
        flags = ["-O3", "-ffast-math", "-w", "-mcpu=haswell" if avx2.held else "-mcpu=native"]
        headers = f"-I{import_module('emlearn').includedir}"
        command = [str(ZIG), "cc", *flags, headers, "-shared", "net.c", "-o", "net.so"]
        subprocess.run(command, cwd=scratch, check=True)
        predict = ctypes.PyDLL(str(Path(scratch) / "net.so")).predict
    predict.restype, cell = None, (ctypes.c_float * 1)()
    address, copy = ctypes.byref(cell), np.asarray(cell).reshape(1, 1).copy

    def run(windows: Floats) -> Floats:
        predict(windows.tobytes(), address)
        return copy()

    yield "float32", "ctypes", run


RUNTIMES = {"ONNX Runtime": onnx_runtime, "LiteRT": litert, "ncnn": ncnn, "emlearn": emlearn}


def set_ups(network: Network, calibration: Floats) -> dict[tuple[str, str, str], Inference]:
    """Map each (runtime, precision, set-up) to a one-window call of the network as it is given."""
    layouts = {"": network}
    # A runtime may gather inputs more slowly than it multiplies them by zero, so offer both.
    if isinstance(network.layers[0], Select):
        layouts[", no gather"] = without_gather(network)
    return {
        (runtime, precision, name + layout): run
        for layout, real in layouts.items()
        for as_int8 in [quantise(real, calibration)]
        for runtime, load in RUNTIMES.items()
        for precision, name, run in load(real, as_int8, calibration)
    }
