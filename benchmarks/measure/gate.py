"""The gate checks measured rows against budgets, and writes verdicts in formats that CI reads."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from ...edge import InputError
from ...edge.storage import from_json
from ..text import SIMULATED, as_markdown, escaped
from .rows import Row
from .tables import by_target


@dataclass(frozen=True)
class Limits:
    min_ccc: float | None = None
    min_auc: float | None = None
    max_kb: float | None = None
    max_instructions: float | None = None
    max_latency_us: float | None = None  # the tight loop's 99th percentile
    baseline: Sequence[Row] | None = None
    tolerance: float = 0.02  # the share by which a figure may be worse than the baseline's
    latency_tolerance: float = 0.5  # the same for latency, which no machine repeats closely

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"--{field.name.replace('_', '-')} takes a number, not {value}")

    def check_measurable(self, target: str, emulated: bool, has_players: bool) -> None:
        """Refuse a budget that can't be measured on this target, so that it never just passes."""
        for name, bound in (("ccc", self.min_ccc), ("auc", self.min_auc)):
            if bound is not None and not has_players:
                fix = "name the run, not its bundle"
                raise InputError(f"--min-{name} needs held-out players; {fix}")
        if self.max_latency_us is not None and emulated:
            raise InputError(
                f"--max-latency-us can't be measured on {target}, which is emulated; "
                "use --max-instructions, or a real board with --target ssh://user@host"
            )
        if self.max_instructions is not None and not emulated:
            raise InputError(
                f"--max-instructions can't be measured on {target}; use an emulated --target, "
                "such as pi4"
            )
        if self.baseline is not None and not any(row.target == target for row in self.baseline):
            raise InputError(f"the baseline has no row for {target}; save one with --json")


@dataclass(frozen=True)
class Check:
    artifact: str
    figure: str
    passed: bool
    detail: str


def read_baseline(path: Path) -> list[Row]:
    try:
        rows = [from_json(Row, row) for row in json.loads(path.read_bytes())["rows"]]
        figures = (getattr(row, name) for row in rows for name in _COMPARED)
        if all(isinstance(figure, int | float | None) for figure in figures):
            return rows
    except (AttributeError, KeyError, TypeError, ValueError):
        pass
    raise InputError(f"{path} is not a baseline; save one with `affectedge bench --json`")


_HIGHER_IS_BETTER = ("ccc", "auc")
_COMPARED = (*_HIGHER_IS_BETTER, "bytes", "instructions", "latency_p50_us")


def _bounds(row: Row, limits: Limits) -> Iterator[tuple[str, float | None, str]]:
    yield "ccc", limits.min_ccc, "--min-ccc"
    yield "auc", limits.min_auc, "--min-auc"
    yield "bytes", limits.max_kb and limits.max_kb * 1000, "--max-kb"
    yield "instructions", limits.max_instructions, "--max-instructions"
    yield "latency_p99_us", limits.max_latency_us, "--max-latency-us"
    if limits.baseline is None:
        return
    old = next((old for old in limits.baseline if old.name == row.name and not old.error), None)
    if old is None:
        raise InputError(f"the baseline has no row for {row.name}; save it again with --json")
    for figure in _COMPARED:
        if (before := getattr(old, figure)) is not None:
            share = limits.latency_tolerance if "latency" in figure else limits.tolerance
            slack = abs(before) * (-share if figure in _HIGHER_IS_BETTER else share)
            yield figure, before + slack, f"baseline {before:.6g}, tolerance {share:.0%}"


def judge(rows: Sequence[Row], budgeted: Sequence[Row], limits: Limits) -> list[Check]:
    """Check that every row ran and was right, and that the `budgeted` ones are within limits."""
    checks = []
    for row in rows:
        detail = row.error or f"{row.max_difference:.1e} from the reference"
        checks.append(Check(row.name, "answers", not row.error, detail))
        if row.error or row not in budgeted:
            continue
        for figure, bound, source in _bounds(row, limits):
            if bound is None:
                continue
            if (value := getattr(row, figure)) is None:
                raise InputError(
                    f"{figure} was not measured for {row.name}, so it can't be checked "
                    f"({source}); drop that budget, or choose a target that measures it"
                )
            passed = value >= bound if figure in _HIGHER_IS_BETTER else value <= bound
            side = "at least" if figure in _HIGHER_IS_BETTER else "at most"
            detail = f"{value:.7g}, and must be {side} {bound:.7g} ({source})"
            checks.append(Check(row.name, figure, passed, detail))
    return checks


def junit(checks: Sequence[Check], simulated: bool) -> bytes:
    failures = sum(not check.passed for check in checks)
    name = "affectedge bench (simulated players)" if simulated else "affectedge bench"
    root = Element("testsuites")
    totals = {"name": name, "tests": str(len(checks)), "failures": str(failures)}
    suite = SubElement(root, "testsuite", totals)
    for check in checks:
        detail = re.sub(r"[\x00-\x1f]", " ", check.detail)  # XML can't hold these, even escaped
        case = SubElement(suite, "testcase", classname=check.artifact, name=check.figure)
        if check.passed:
            SubElement(case, "system-out").text = detail
        else:
            SubElement(case, "failure", message=detail)
    content: bytes = tostring(root, "utf-8", xml_declaration=True)
    return content


def markdown(rows: Sequence[Row], checks: Sequence[Check], simulated: bool) -> str:
    failed = sum(not check.passed for check in checks)
    verdicts = [
        [check.artifact, check.figure, "pass" if check.passed else "FAIL", check.detail]
        for check in checks
        if check.figure != "answers" or not check.passed
    ]
    parts = [f"## affectedge bench: {f'{failed} failed' if failed else 'passed'}"]
    if simulated:
        parts.append(SIMULATED)
    if verdicts:
        parts.append(as_markdown([["artifact", "figure", "", "found"], *verdicts]))
    for title, table in by_target(rows):
        parts += [f"### {escaped(title)}", as_markdown(table)]
    return "\n\n".join(parts) + "\n"
