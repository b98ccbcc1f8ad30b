"""A device needs only these source files of the package in order to be measured."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]
_MODULES = ("__init__.py", "edge/**/*.py", "benchmarks/__init__.py")
_HARNESS = [f"benchmarks/measure/{name}.py" for name in ("__init__", "harness", "host", "rows")]


def package_files() -> dict[str, bytes]:
    return {
        f"affectedge/{path.relative_to(_PACKAGE).as_posix()}": path.read_bytes()
        for pattern in (*_MODULES, *_HARNESS)
        for path in _PACKAGE.glob(pattern)
    }
