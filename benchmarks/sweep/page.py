"""A sweep's report: one page that needs no other file, and its figures and tables as files."""

from __future__ import annotations

import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from ...edge import Floats
from ..report import plots
from ..report.pages import TEMPLATES
from ..text import SIMULATED, TextTable, as_markdown
from .running import Sweep


@dataclass(frozen=True)
class Mean:
    """Over seeds or folds, with half the width of its 95% interval. One value has no interval."""

    value: float
    margin: float | None

    @classmethod
    def of(cls, values: Sequence[float] | Floats) -> Mean:
        margin = (
            stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else None
        )
        return cls(float(np.mean(values)), margin and float(margin))

    def __format__(self, spec: str) -> str:
        margin = "" if self.margin is None else f" ± {self.margin:{spec.lstrip('+')}}"
        return f"{self.value:{spec}}{margin}"


@dataclass(frozen=True)
class Part:
    title: str
    text: str = ""
    figure: Figure | None = None
    table: TextTable | None = None
    folded: bool = False  # a long table opens on a click


@dataclass(frozen=True)
class Section:
    title: str
    simulated: bool
    parts: list[Part] = field(default_factory=list)


def files(title: str, sweep: Sweep, sections: Iterable[Section]) -> dict[str, bytes]:
    """Call this, and draw the figures, within `plots.style()`."""
    made: dict[str, bytes] = {}
    shown, stems = [], set[str]()
    for section in sections:
        drawings = []
        for part in section.parts:
            stem = "-".join(re.findall(r"[a-z0-9]+", f"{section.title[:99]} {part.title}".lower()))
            stems.add(stem := f"{stem}-{len(stems)}" if stem in stems else stem)
            drawings.append(_drawn(part.figure, section, f"figures/{stem}", made))
            if part.table:
                notice = f"{SIMULATED}\n\n" * section.simulated
                made[f"tables/{stem}.md"] = f"{notice}{as_markdown(part.table)}\n".encode()
        shown.append((section, list(zip(section.parts, drawings, strict=True))))
    page = TEMPLATES.get_template("sweep.html.j2").render(title=title, sweep=sweep, sections=shown)
    return made | {"report.html": page.encode()}


def _drawn(figure: Figure | None, section: Section, stem: str, made: dict[str, bytes]) -> str:
    if not figure:
        return ""
    figure.suptitle(section.title + " (simulated)" * section.simulated, x=0.01, ha="left")
    svg, pdf = plots.svg(figure), io.BytesIO()
    figure.set_layout_engine("none")  # it is laid out now
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    made |= {f"{stem}.svg": svg.encode(), f"{stem}.pdf": pdf.getvalue()}
    return svg
