"""Templates are filled in here. A name from a log enters only as an identifier or a literal."""

import functools
import json
import re
import unicodedata
from collections.abc import Callable, Sequence
from itertools import chain, count
from pathlib import Path
from typing import Any

import jinja2

from ..edge.bundle import NAME

_TEMPLATES = {path.name: path for path in Path(__file__).parent.glob("*/templates/*")}
_MAX_LENGTH = 48  # C99 compilers need only tell identifiers apart by their first 63 characters


def _words(name: str) -> list[str]:
    plain = unicodedata.normalize("NFKD", name)
    plain = "".join(letter for letter in plain if not unicodedata.combining(letter))
    return re.findall(r"[A-Z]?[a-z]+\d*|[A-Z]+(?![a-z])\d*|\d+", plain[:_MAX_LENGTH], re.ASCII)


def _pascal(name: str) -> str:
    joined = "".join(word.capitalize() for word in _words(name))
    return f"_{joined}" if joined[:1].isdigit() else joined


def _identifiers(names: Sequence[str], spell: Callable[[str], str]) -> list[str]:
    """Spell each name, and number any that clash. No number takes another name's own spelling."""
    wanted = [spell(name) or spell(f"unnamed {index}") for index, name in enumerate(names)]
    found: dict[str, None] = {}
    for own in wanted:
        numbered = (other for n in count(2) if (other := f"{own}_{n}") not in wanted)
        found[next(choice for choice in chain([own], numbered) if choice not in found)] = None
    return list(found)


def _c_string(text: str) -> str:
    """Quote text as a C string. It can't end a comment or form a trigraph, so is safe in one."""
    escaped = re.sub(rb'[^ -~]|["\\?*]', lambda byte: b"\\%03o" % byte[0][0], text.encode())
    return f'"{escaped.decode()}"'


_FILTERS: dict[str, Callable[..., Any]] = {
    "macros": lambda names: _identifiers(names, lambda name: "_".join(_words(name)).upper()),
    "members": lambda names: _identifiers(names, _pascal),
    "c_string": _c_string,
    "c_float": lambda value: f"{value:.8e}f",  # nine digits name a float32 exactly
    # C# and JavaScript both read ASCII JSON. Escaped, "</script>" can't end a page's script.
    "literal": lambda value: json.dumps(value).replace("<", "\\u003c"),
}


def class_name(name: str) -> str:
    return _pascal(name) + "Model"


@functools.cache
def _environment(name: str) -> jinja2.Environment:
    spellings = {NAME: name, NAME.upper(): name.upper(), class_name(NAME): class_name(name)}
    prefix = re.compile(rf"\b(?:{NAME}|{NAME.upper()})(?=_|::)|\b{class_name(NAME)}\b")

    def source(template: str) -> str:
        text = _TEMPLATES[template].read_text(encoding="utf-8")
        return prefix.sub(lambda found: spellings[found[0]], text)

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(source),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(_FILTERS)
    environment.globals.update(name=name, zip=zip)
    return environment


def render(template: str, name: str = NAME, /, **values: Any) -> bytes:
    """Fill in a template, with `name` in place of its prefix `affect_` or `AFFECT_`."""
    return _environment(name).get_template(template).render(**values).encode()
