"""This module writes the files through which CMake, C# and JavaScript call a model's library."""

from ...edge import Manifest
from ...edge.bundle import NAME
from ..c.api import render_interface
from ..render import class_name


def bindings(manifest: Manifest, web: bool) -> dict[str, bytes]:
    """Return the bundle's files for CMake, C# and JavaScript. Each runs the default precision."""
    templates = {
        "c/CMakeLists.txt": "CMakeLists.txt",
        f"csharp/{class_name(manifest.name)}.cs": "Model.cs",
        **({f"web/{name}": name for name in ("affect.mjs", "affect.d.mts")} if web else {}),
    }
    files = {path: render_interface(template, manifest) for path, template in templates.items()}
    if manifest.name != NAME:  # with two models on the include path, "affect.h" could be either
        files[f"c/{manifest.name}_model.h"] = b'#include "affect.h"\n'
    return files
