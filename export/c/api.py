"""This module renders what a game calls: the C header, its stream, and the bindings over both."""

from ...edge import Manifest
from ...edge.bundle import at_precision
from ...edge.framing import JITTER_SECONDS, ROUNDING_SECONDS, TIME_BITS
from ..render import render

WASM = "web/affect.wasm"
_CANNOT_STREAM = (
    "This model's features were scaled over whole sessions, so a live game can't feed it; "
    "build it from AGAIN's raw_data.csv and raw_annotation.csv"
)


def render_interface(template: str, manifest: Manifest) -> bytes:
    framing, precision = manifest.framing, manifest.native_precision
    modalities = framing.modalities or ("",) * len(framing.features)
    return render(
        f"{template}.j2",
        manifest.name,
        manifest=manifest,
        framing=framing,
        signature=f"0x{manifest.signature:08x}",
        groups=[modalities.index(name) for name in modalities],
        library=at_precision(f"{manifest.name}.so", precision).removesuffix(".so"),
        cannot_stream=_CANNOT_STREAM,
        jitter=JITTER_SECONDS,
        rounding=ROUNDING_SECONDS,
        time_bits=TIME_BITS,
    )


def c_parts(manifest: Manifest) -> dict[str, bytes]:
    """Render the header, and the stream functions that call the model's `predict`."""
    return {name: render_interface(name, manifest) for name in ("affect.h", "stream.c")}
