"""A run, and the files that hold it."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from ..benchmarks.report.results import Results
from ..edge import Bundle, InputError, Manifest, Network
from ..edge.arrays import evenly
from ..edge.bundle import FORMAT, check_sum, read_verified, record, sha256
from ..edge.samples import Samples
from .config import Config
from .folder import RESULTS, TOOL

HOLDOUT = "holdout.npz"
_KEPT_CLIPS = 256  # of each; a window of pixels is 170 kB
_SAMPLES = ("calibration", "validation", "holdout")


@dataclass(frozen=True)
class Run:
    config: Config
    manifest: Manifest
    results: Results
    networks: dict[str, Network]  # "dense", and "pruned" where there is one
    calibration: Samples  # some of the training players' windows
    validation: Samples
    holdout: Samples  # the test players
    bundle: Bundle | None = None
    report: bytes | None = None

    @property
    def shipped(self) -> Network:
        return self.networks.get("pruned", self.networks["dense"])

    def stored(self, name: str) -> bytes:
        """The file of "calibration", "validation" or "holdout"."""
        samples: Samples = getattr(self, name)
        if self.manifest.screen and len(samples) > _KEPT_CLIPS:
            everyone = np.unique(samples.players, return_index=True)[1]
            samples = samples.take(np.union1d(evenly(len(samples), _KEPT_CLIPS), everyone))
        return samples.to_bytes()

    def contents(self) -> dict[str, bytes]:
        files = {"config.toml": self.config.to_toml()}
        files |= {f"{name}.npz": self.stored(name) for name in _SAMPLES}
        files |= {f"{name}.npz": network.to_bytes() for name, network in self.networks.items()}
        if self.bundle:
            files |= {f"bundle/{name}": data for name, data in self.bundle.contents().items()}
        if self.report:
            files["report.html"] = self.report
        results = {
            "tool": TOOL,
            "format": FORMAT,
            **asdict(self.results),
            "config": asdict(self.config),
            "manifest": self.manifest.to_json(),
            "checksum": self.manifest.checksum(),
            "files": {name: sha256(content) for name, content in files.items()},
        }
        return {**files, RESULTS: json.dumps(results, indent=2).encode() + b"\n"}

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Run:
        """What the later steps need of a saved run: all but its bundle and report."""
        folder = Path(path)
        if not (folder / RESULTS).is_file():
            raise InputError(
                f"{folder} has no {RESULTS}; name a folder that `train` or `build` wrote"
            )
        with record(folder / RESULTS, "build the run again") as content:

            def read(name: str) -> bytes:
                return read_verified(folder, f"{name}.npz", content["files"][f"{name}.npz"])

            samples = {name: Samples.from_bytes(read(name)) for name in _SAMPLES}
            networks = {
                name: Network.from_bytes(read(name))
                for name in ("dense", "pruned")
                if f"{name}.npz" in content["files"]
            }
            config, manifest = Config(**content["config"]), Manifest.from_json(content["manifest"])
            check_sum(content, manifest.checksum())
            results = Results.from_json(content)
            return cls(config, manifest, results, networks, **samples, bundle=None, report=None)
