"""Network to a bundle in which every artifact has run, and has matched the reference."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..edge import Bundle, Manifest, Network, backends
from ..edge.arrays import Floats, pack
from ..edge.backends.native import host, library_file
from ..edge.bundle import CHECK, NETWORK
from ..edge.network import Scale, Select
from . import emulate, libraries
from .c import to_c
from .onnx import to_onnx
from .tflite import to_tflite

_CHECK_WINDOWS = 16
_EMULATED_MULTIPLIES = 2e7  # about a second for each library


def make_bundle(
    network: Network, manifest: Manifest, targets: Sequence[str] | None = None
) -> Bundle:
    """Every format of a network, as it is given. Call `compact` before, and `verify` after."""
    targets = libraries.default_targets() if targets is None else targets
    sources = to_c(network, manifest)
    windows = made_up_windows(network, manifest)
    with ThreadPoolExecutor() as pool:
        compiled = pool.map(lambda target: libraries.compile_library(sources, target), targets)
        files = {
            NETWORK: network.to_bytes(),
            CHECK: pack({"windows": windows, "outputs": network(windows).astype(np.float32)}),
            backends.get("onnx").FILE: to_onnx(network),
            backends.get("tflite").FILE: to_tflite(network),
            **{f"c/{name}": content for name, content in sources.items()},
            **dict(zip(map(library_file, targets), compiled, strict=True)),
            ".gitattributes": b"# Converted line ends would change the hashes.\n* -text\n",
        }
    return Bundle(manifest, files)


def model_sizes(bundle: Bundle) -> dict[str, int]:
    """The bytes of each file that a game could run the model from."""
    runnable = {backends.get(name).FILE for name in backends.NAMES}
    return {
        name: len(content)
        for name, content in bundle.files.items()
        if name in runnable or name.startswith("lib/")
    }


def made_up_windows(network: Network, manifest: Manifest) -> Floats:
    """Windows that range from close to the medians to beyond the training ranges."""
    medians = np.tile(manifest.framing.medians, network.window_ticks)
    spans, sources = np.abs(medians) + 1, np.arange(len(medians))
    for layer in network.front.layers:
        if isinstance(layer, Select):
            sources = sources[layer.indices]
        elif isinstance(layer, Scale):
            spans[sources] = 1 / np.where(layer.gain, layer.gain, 1)
    spread = np.geomspace(0.02, 1, _CHECK_WINDOWS)[:, None] * spans
    windows = np.random.default_rng(0).normal(medians, spread).astype(np.float32)
    return windows.reshape(-1, network.window_ticks, network.features)


def verify(bundle: Bundle, reference: Network, windows: Floats | None = None) -> dict[str, float]:
    """Run each artifact on the check windows and on `windows`. Return its largest error.

    Raises CheckFailed if an error is beyond the tolerance.
    """
    made_up = backends.check_windows(bundle)[0]
    windows = made_up if windows is None else np.concatenate([made_up, windows])
    expected = reference(windows)
    errors = {}
    for backend in map(backends.get, backends.NAMES):
        if backend.FILE in bundle.files:
            run = backend.load(bundle)
            errors[backend.FILE] = backends.check(backend.FILE, run, windows, expected)

    multiplies = sum(layer.weight.size for layer in reference.dense) + windows[0].size
    count = max(len(made_up), int(_EMULATED_MULTIPLIES / multiplies))
    for target in emulate.CPUS:
        if target != host() and (name := library_file(target)) in bundle.files:
            found = emulate.run_library(
                bundle.files[name], target, windows[:count], reference.outputs
            )
            errors[name] = backends.compare(name, found, expected[:count])
    return errors
