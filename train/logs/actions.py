"""This module reads event logs, which have a row for each event and its name in a text column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ...edge import InputError, Ints
from . import columns, limits
from .roles import Layout
from .table import Columns

MAX_WORDS = 256

# For each column: its distinct texts, and each row's index into them.
TextColumns = dict[str, tuple[list[str], Ints]]


def needed(layout: Layout, features: Sequence[str] | None) -> list[str]:
    """Return the columns whose words a model counts, as the feature 'action=jump' counts 'jump'."""
    header = [name for name in layout.table.header if name not in layout.roles.values()]
    found = columns.find_each(header, features or ())
    absent = [columns.key(f) for f, column in zip(features or (), found, strict=True) if not column]
    return [name for name in header if any(f.startswith(f"{columns.key(name)}=") for f in absent)]


def event_columns(layout: Layout, read: Columns, events: Sequence[str]) -> list[str]:
    """Return the text columns that their heading or --events marks as events."""
    return [n for n in read.complaints if n in layout.table.events or columns.matches(n, events)]


def _names(column: str, texts: Sequence[str]) -> list[str | None]:
    return [f"{columns.key(column)}={columns.key(text)}" if text else None for text in texts]


def vocabulary(files: Sequence[TextColumns]) -> list[str]:
    """Name a feature for each word of each column, in any file."""
    found: dict[str, set[str]] = {}
    for words in files:
        for column, (texts, _) in words.items():
            own = found.setdefault(columns.key(column), set())
            own.update(filter(None, _names(column, texts)))
            if len(own) > MAX_WORDS:
                raise InputError(
                    f"column {column!r} names more than the limit of {MAX_WORDS} kinds of event; "
                    "merge some, or take it out of --events"
                )
    return sorted(set().union(*found.values()))


def add_one_hot(
    layout: Layout, read: Columns, words: TextColumns, features: Sequence[str]
) -> tuple[Layout, Columns]:
    """Add a one-hot feature for each word, which is 1 on that word's rows."""
    names, blocks = list(layout.candidates), [read.features]
    for column, (texts, rows) in words.items():
        own = [name for name in features if name.startswith(f"{columns.key(column)}=")]
        names += own
        limits.check_rows(len(rows), len(names))
        flags = [[name == each for each in own] for name in _names(column, texts)]
        blocks.append(np.array(flags, np.float32).reshape(len(texts), len(own))[rows])
    return replace(layout, candidates=names), replace(read, features=np.hstack(blocks))
