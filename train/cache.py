"""This module locates the cache, which holds scaled frames and the emulated Pis' systems."""

import os
from pathlib import Path

import platformdirs


def cache() -> Path:
    folder = os.environ.get("AFFECTEDGE_CACHE") or platformdirs.user_cache_dir("affectedge")
    return Path(folder).absolute()
