"""This module writes tables for the terminal, Markdown and CSV. The first row is the header."""

import re

TextTable = list[list[str]]

SIMULATED = "Simulated players in a simulated game: these figures say nothing about real people."


def number(value: float | None, digits: int, per: float = 1) -> str:
    return "-" if value is None else f"{value / per:,.{digits}f}"


def as_text(table: TextTable) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join(
        "  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])])
        for first, *rest in table
    )


def as_cell(cell: str) -> str:
    """Quote a CSV cell that starts like a formula, because a spreadsheet would run it."""
    is_formula = re.match(r"[=+\-@\t\r]", cell) and not re.fullmatch(r"-\d+", cell)
    return f"'{cell}" if is_formula else cell


def escaped(text: str) -> str:
    """Escape text so that Markdown shows it as it is, on one line."""
    return re.sub(r"[][\\`*_<>|&#~$]", r"\\\g<0>", " ".join(text.split()))


def as_markdown(table: TextTable) -> str:
    header, *rows = ([escaped(cell) for cell in row] for row in table)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
