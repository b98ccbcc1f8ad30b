"""This module makes a bundle from a Network, in every format, at float32 and int8."""

import textwrap
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ..edge import Bundle, Floats, InputError, Manifest, Network, Samples, backends
from ..edge.arrays import pack
from ..edge.backends.native import library_file
from ..edge.bundle import CHECK, NETWORK, PRECISIONS, README, at_precision
from ..edge.compact import compact, flip_saturated_inputs, sources, without_gather
from ..edge.inputs import NO_C
from ..edge.network import Scale
from ..edge.screen import ages
from .c import api, libraries, source
from .engines.bindings import bindings
from .onnx import to_onnx
from .quantise import quantise, tolerance
from .tflite import to_tflite

INT8_CCC_DROP = 0.005
_WORTHWHILE_CYCLES = 400  # a tenth of a microsecond; a smaller gain doesn't repay any rounding
_CHECK_WINDOWS, _CHECK_SCREENS = 16, 6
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
    has_library = "native" in manifest.input.backends
    if platforms and not has_library:
        raise InputError(f"{manifest.input.note}; drop --platform")
    targets = libraries.default_targets() if targets is None else targets
    targets = list(dict.fromkeys([*targets, *libraries.targets_of(platforms)]))
    models = {"float32": flip_saturated_inputs(compact(network), calibration)}
    if "int8" in precisions:
        models["int8"] = quantise(models["float32"], calibration)

    files = {CHECK: check_file(network, models, manifest, calibration)}
    files[".gitattributes"] = b"# Converted line ends would change the hashes.\n* -text\n"
    for precision, model in models.items():
        laid_out = without_gather(model, _GATHER_MULTIPLIES[precision])
        files[at_precision(NETWORK, precision)] = model.to_bytes()
        files[backends.artifact("onnx", precision)] = to_onnx(laid_out)
        files[backends.artifact("tflite", precision)] = to_tflite(laid_out)

    def with_default(int8_is_faster: bool) -> Manifest:
        if validation and int8_is_faster:
            score, labels = manifest.metric.score, validation.labels
            float32, int8 = (
                score(validation.predict_with(model), labels) for model in models.values()
            )
            if float32 - int8 <= INT8_CCC_DROP:
                return replace(manifest, native_precision="int8")
        return manifest

    if not has_library:
        return Bundle(with_default("int8" in models), files | {README: _pixel_readme(manifest)})
    arranged = {key: source.arrange(model, calibration) for key, model in models.items()}
    cycles = {key: source.cycles(*layout) for key, layout in arranged.items()}
    manifest = with_default(cycles["float32"] - cycles.get("int8", np.inf) > _WORTHWHILE_CYCLES)

    with ThreadPoolExecutor() as pool:
        compiling = {}
        for precision, (for_c, plan) in arranged.items():
            named = partial(at_precision, precision=precision)
            code = source.to_c(for_c, manifest, plan)
            for target in targets:
                if target != libraries.WEB:
                    compiling[named(library_file(target, manifest.name))] = pool.submit(
                        libraries.compile_library, code, target, precision, manifest.name
                    )
                elif precision == manifest.native_precision:
                    compiling[api.WASM] = pool.submit(libraries.compile_wasm, code, manifest.name)
            files |= {named("c/affect.c"): code["affect.c"], "c/affect.h": code["affect.h"]}
        files |= bindings(manifest, web=api.WASM in compiling)
        files |= {file: library.result() for file, library in compiling.items()}
    return Bundle(manifest, files)


def _pixel_readme(manifest: Manifest) -> bytes:
    """Write the README that tells a programmer how to feed a pixel model."""
    (frames, rows, columns), framing = manifest.screen, manifest.framing
    seconds = ages(framing.window_ticks, frames) * framing.tick_seconds
    before = ", ".join(f"{age:g}" for age in seconds)
    paragraphs = (
        f"A{NO_C[1:]}. Run a .onnx or .tflite file, or use affectedge.edge.Predictor from Python.",
        f'The input "windows" is uint8 [batch, {3 * frames}, {rows}, {columns}]: the red, green '
        f"and blue planes of {frames} frame(s), from {before} s ago. The top row comes first. Each "
        "value is the rounded mean of the screen's pixels in that cell, as a box filter gives.",
    )
    return "\n".join(textwrap.fill(paragraph, 90) + "\n" for paragraph in paragraphs).encode()


def model_sizes(bundle: Bundle) -> dict[str, int]:
    """Return the size in bytes of each file that a game could run the model from."""
    return {
        name: len(content)
        for name, content in bundle.files.items()
        if name.startswith(("network.", "model.", "lib/", api.WASM))
    }


def check_file(
    reference: Network,
    models: Mapping[str, Network],
    manifest: Manifest,
    calibration: Floats | None = None,
) -> bytes:
    if reference.pixels:
        windows = _synthetic_screens(models["float32"], calibration)
    else:
        windows = _synthetic_windows(models["float32"], manifest)
    check = {"windows": windows, "outputs": reference(windows).astype(np.float32)}
    if "int8" in models:
        check["int8_outputs"] = models["int8"](windows).astype(np.float32)
        check["int8_tolerance"] = np.array(tolerance(models["int8"], windows))
    return pack(check)


def _synthetic_screens(network: Network, calibration: Floats | None) -> Any:
    """Draw coloured squares on the game's mean colour. They show nothing that a player saw.

    Those with the most varied outputs are kept, because a clipped output would check nothing.
    """
    rng, count = np.random.default_rng(0), 8 * _CHECK_SCREENS
    planes, rows, columns = network.window_shape
    level = 128 if calibration is None else calibration.mean(axis=(0, 2, 3))[:, None, None]
    shape = (count, planes, -(-rows // 5), -(-columns // 5))
    density = np.geomspace(0.005, 1, count)[:, None, None, None]
    squares = rng.random((count, 1, *shape[2:])) < density
    coarse = level + squares * rng.normal(0, 1, shape) * rng.uniform(5, 120, (count, 1, 1, 1))
    screens: Any = coarse.clip(0, 255).astype(np.uint8).repeat(5, axis=2).repeat(5, axis=3)
    screens = screens[:, :, :rows, :columns]
    distinct = np.unique(network(screens, np.float32)[:, 0].round(3), return_index=True)[1]
    return screens[distinct[np.linspace(0, len(distinct) - 1, _CHECK_SCREENS).astype(np.intp)]]


def _synthetic_windows(network: Network, manifest: Manifest) -> Floats:
    """Draw windows that range from close to the medians to beyond the training ranges."""
    medians = np.tile(manifest.framing.medians, network.window_ticks)
    spans, scale = np.abs(medians) + 1, network.front.layers[-1]
    if isinstance(scale, Scale):
        spans[sources(network)] = 1 / np.abs(np.where(scale.gain, scale.gain, 1))
    spread = np.geomspace(0.02, 1, _CHECK_WINDOWS)[:, None] * spans
    windows = np.random.default_rng(0).normal(medians, spread).astype(np.float32)
    return windows.reshape(-1, network.window_ticks, network.features)
