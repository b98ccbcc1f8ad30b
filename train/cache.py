"""Where what is slow to make again is kept: scaled frames, and the emulated Pis' systems."""

import os
from pathlib import Path

import platformdirs


def cache() -> Path:
    folder = os.environ.get("AFFECTEDGE_CACHE") or platformdirs.user_cache_dir("affectedge")
    return Path(folder).absolute()
