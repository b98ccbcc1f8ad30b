"""A sweep's report is one self-contained page, with its figures and tables also as files."""

import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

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
    """A Mean is over seeds or folds, with half its 95% interval's width if there are several."""

    value: float
    margin: float | None

    @classmethod
    def of(cls, values: Sequence[float] | Floats) -> Self:
        count = len(values)
        margin = float(stats.t.ppf(0.975, count - 1) * stats.sem(values)) if count > 1 else None
        return cls(float(np.mean(values)), margin)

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
    parts: list[Part]


def files(title: str, sweep: Sweep, sections: Iterable[Section]) -> dict[str, bytes]:
    """Return the report's files. Call this, and draw the figures, within `plots.style()`."""
    made: dict[str, bytes] = {}
    shown, stems = [], set[str]()
    for section in sections:
        drawings = []
        for part in section.parts:
            stem = "-".join(re.findall(r"[a-z0-9]+", f"{section.title[:99]} {part.title}".lower()))
            stems.add(stem := f"{stem}-{len(stems)}" if stem in stems else stem)
            drawings.append(_save_figure(part.figure, section, f"figures/{stem}", made))
            if part.table:
                notice = f"{SIMULATED}\n\n" if section.simulated else ""
                made[f"tables/{stem}.md"] = f"{notice}{as_markdown(part.table)}\n".encode()
        shown.append((section, list(zip(section.parts, drawings, strict=True))))
    page = TEMPLATES.get_template("sweep.html.j2").render(title=title, sweep=sweep, sections=shown)
    return made | {"report.html": page.encode()}


def _save_figure(figure: Figure | None, section: Section, stem: str, made: dict[str, bytes]) -> str:
    if not figure:
        return ""
    title = f"{section.title} (simulated)" if section.simulated else section.title
    figure.suptitle(title, x=0.01, ha="left")
    svg, pdf = plots.svg(figure), io.BytesIO()
    figure.set_layout_engine("none")  # it is laid out now
    figure.savefig(pdf, format="pdf", metadata={"CreationDate": None})
    made |= {f"{stem}.svg": svg.encode(), f"{stem}.pdf": pdf.getvalue()}
    return svg
