"""What a game calls: the C header, the stream behind it, and the bindings over both."""

import json
import zlib

from ..edge import Manifest
from ..edge.framing import JITTER_SECONDS, ROUNDING_SECONDS, TIME_BITS
from .render import render


def _render(template: str, manifest: Manifest) -> bytes:
    framing = manifest.framing
    layout = json.dumps([framing.features, manifest.outputs, framing.window_ticks])
    return render(
        template,
        manifest.name,
        manifest=manifest,
        framing=framing,
        signature=f"0x{zlib.crc32(layout.encode()):08x}",
        jitter=JITTER_SECONDS,
        rounding=ROUNDING_SECONDS,
        time_bits=TIME_BITS,
    )


def c_parts(manifest: Manifest) -> dict[str, bytes]:
    """The header, and the stream functions, which call the model's `predict`."""
    return {name: _render(f"{name}.j2", manifest) for name in ("affect.h", "stream.c")}
