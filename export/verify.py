"""Verification runs each artifact of a bundle in its real runtime, against the reference."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..edge import Bundle, Floats, Network, backends
from ..edge.backends import KnownAnswers
from ..edge.backends.native import host, library_file
from ..edge.bundle import NETWORK, at_precision
from .c import api, emulate, wasm
from .quantise import tolerance

_EMULATED_MULTIPLIES = 1e7  # under a second for each library


def verify(bundle: Bundle, reference: Network, windows: Floats | None = None) -> dict[str, float]:
    """Return each artifact's largest error on check windows and `windows`, or raise CheckFailed.

    `reference` is the network before any pass. int8's reference is the bundle's int8 network.
    """
    synthetic = KnownAnswers.of(bundle).windows
    windows = synthetic if windows is None else np.concatenate([synthetic, windows])
    multiplies = sum(layer.weight.size for layer in reference.dense) + windows[0].size
    count = max(len(synthetic), int(_EMULATED_MULTIPLIES / multiplies))
    errors, prefix = {}, bundle.manifest.name
    for precision in bundle.precisions:
        model = reference
        if precision == "int8":
            model = Network.from_bytes(bundle.read(at_precision(NETWORK, precision)))
        exact = loose = KnownAnswers(windows, model(windows))
        if precision == "int8":
            loose = replace(exact, tolerance=tolerance(model, windows))

        for backend in backends.NAMES:
            if (name := backends.artifact(backend, precision, prefix)) in bundle.files:
                answers = exact if backend in backends.EXACT else loose
                errors[name] = answers.check(name, backends.load(bundle, backend, precision))
        if api.WASM in bundle.files and precision == bundle.manifest.native_precision:
            run_module = wasm.load(bundle.files[api.WASM], bundle.manifest)
            errors[api.WASM] = exact.check(api.WASM, run_module)
        some = KnownAnswers(windows[:count], exact.outputs[:count])
        for target, cpus in emulate.CPUS.items():
            name = at_precision(library_file(target, prefix), precision)
            if target != host() and name in bundle.files:
                run = partial(emulate.run_library, bundle.files[name], model.outputs)
                errors[name] = max(some.check(name, partial(run, cpu)) for cpu in cpus)
    return errors
