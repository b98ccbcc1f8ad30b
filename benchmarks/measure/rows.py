"""These records are what `bench` is asked and answers. A device needs only `edge` for them."""

from dataclasses import dataclass
from pathlib import Path

from ...edge import Bundle

PACED_FRAMES = 100


@dataclass(frozen=True)
class Request:
    bundle: Path
    holdout: Path | None = None  # without one there is no CCC
    frames: int = PACED_FRAMES
    backend: str | None = None  # all that can run, unless one is named
    precision: str | None = None  # all that the bundle has, unless one is named

    def precisions(self, opened: Bundle) -> list[str]:
        return [self.precision] if self.precision else opened.precisions


@dataclass(frozen=True)
class Board:
    model: str
    governor: str | None = None
    celsius: float | None = None  # when the measuring ended
    throttled: str | None = None  # a Raspberry Pi's flags; 0x0 means that it never was


@dataclass(frozen=True)
class Row:
    """A Row describes one artifact on one target. What was not measured is None."""

    target: str
    backend: str
    precision: str
    emulated: bool = False  # if so there is no time, and no memory of the process
    error: str | None = None  # it crashed, or answered wrongly
    ccc: float | None = None
    auc: float | None = None  # in its place, for detectors: the mean over states
    max_difference: float | None = None  # from the reference, on the check windows
    bytes: int | None = None
    peak_rss_kb: int | None = None
    load_ms: float | None = None
    latency_p50_us: float | None = None
    latency_p99_us: float | None = None
    paced_p50_us: float | None = None
    paced_p99_us: float | None = None
    instructions: int | None = None  # native: the C function; others: the whole call from Python
    static_bytes: int | None = None  # a native library's code and data, once loaded
    stack_bytes: int | None = None
    board: Board | None = None

    @property
    def name(self) -> str:
        target = f"{self.target} (emulated)" if self.emulated else self.target
        return f"{target} {self.backend} {self.precision}"
