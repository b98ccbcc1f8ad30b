"""Network to bundle: every format, in float32 and int8."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np

from ..edge import Bundle, Manifest, Network, backends
from ..edge.arrays import Floats, pack
from ..edge.backends.native import library_file
from ..edge.bundle import CHECK, NETWORK, PRECISIONS, at_precision
from ..edge.metrics import ccc
from ..edge.network import Scale
from ..edge.samples import Samples
from . import api, c, libraries
from .compact import compact, rest_at_zero, sources, without_gather
from .onnx import to_onnx
from .quantise import quantise, tolerance
from .tflite import to_tflite

INT8_CCC_DROP = 0.005
_WORTHWHILE_CYCLES = 400  # a tenth of a microsecond; a smaller gain doesn't repay any rounding
_CHECK_WINDOWS = 16
# Gathering inputs takes ONNX Runtime and LiteRT about as long as this many multiply-adds.
_GATHER_MULTIPLIES = {"float32": 40_000, "int8": 150_000}


def make_bundle(
    network: Network,
    manifest: Manifest,
    calibration: Floats,
    validation: Samples | None = None,
    targets: Sequence[str] | None = None,
    precisions: Sequence[str] = PRECISIONS,
    name: str | None = None,
    platforms: Sequence[str] = (),
) -> Bundle:
    """Compact, quantise and write a network. Pass the result to `verify` before it is used.

    `calibration` is windows of training players. With `validation`, int8 may become the default.
    `name` and `platforms` are the options of those names: the libraries are `targets` and those.
    """
    manifest = manifest if name is None else replace(manifest, name=name)
    libraries.check_name(manifest.name)
    targets = libraries.default_targets() if targets is None else targets
    targets = list(dict.fromkeys([*targets, *libraries.targets_of(platforms)]))
    models = {"float32": rest_at_zero(compact(network), calibration)}
    if "int8" in precisions:
        models["int8"] = quantise(models["float32"], calibration)

    files = {
        CHECK: check_file(network, models, manifest),
        ".gitattributes": b"# Converted line ends would change the hashes.\n* -text\n",
    }
    arranged = {precision: c.arrange(model, calibration) for precision, model in models.items()}
    cycles = {precision: c.cycles(*found) for precision, found in arranged.items()}
    if validation and cycles["float32"] - cycles.get("int8", np.inf) > _WORTHWHILE_CYCLES:
        real, whole = (ccc(validation.through(m), validation.labels) for m in models.values())
        if real - whole <= INT8_CCC_DROP:
            manifest = replace(manifest, native_precision="int8")

    with ThreadPoolExecutor() as pool:
        compiling = {}
        for precision, model in models.items():
            named = partial(at_precision, precision=precision)
            for_c, plan = arranged[precision]
            code = c.to_c(for_c, manifest, plan)
            for target in targets:
                if target != libraries.WEB:
                    compiling[named(library_file(target, manifest.name))] = pool.submit(
                        libraries.compile_library, code, target, precision, manifest.name
                    )
                elif precision == manifest.native_precision:
                    compiling[api.WASM] = pool.submit(libraries.compile_wasm, code, manifest.name)
            laid_out = without_gather(model, _GATHER_MULTIPLIES[precision])
            files |= {
                named(NETWORK): model.to_bytes(),
                backends.artifact("onnx", precision): to_onnx(laid_out),
                backends.artifact("tflite", precision): to_tflite(laid_out),
                named("c/affect.c"): code["affect.c"],
                "c/affect.h": code["affect.h"],
            }
        files |= api.bindings(manifest, web=api.WASM in compiling)
        files |= {file: library.result() for file, library in compiling.items()}
    return Bundle(manifest, files)


def model_sizes(bundle: Bundle) -> dict[str, int]:
    """The bytes of each file that a game could run the model from."""
    return {
        name: len(content)
        for name, content in bundle.files.items()
        if name.startswith(("network.", "model.", "lib/", api.WASM))
    }


def check_file(reference: Network, models: Mapping[str, Network], manifest: Manifest) -> bytes:
    windows = _made_up_windows(models["float32"], manifest)
    check = {"windows": windows, "outputs": reference(windows).astype(np.float32)}
    if "int8" in models:
        check["int8_outputs"] = models["int8"](windows).astype(np.float32)
        check["int8_tolerance"] = np.array(tolerance(models["int8"], windows))
    return pack(check)


def _made_up_windows(network: Network, manifest: Manifest) -> Floats:
    """Windows that range from close to the medians to beyond the training ranges."""
    medians = np.tile(manifest.framing.medians, network.window_ticks)
    spans, scale = np.abs(medians) + 1, network.front.layers[-1]
    if isinstance(scale, Scale):
        spans[sources(network)] = 1 / np.abs(np.where(scale.gain, scale.gain, 1))
    spread = np.geomspace(0.02, 1, _CHECK_WINDOWS)[:, None] * spans
    windows = np.random.default_rng(0).normal(medians, spread).astype(np.float32)
    return windows.reshape(-1, network.window_ticks, network.features)
