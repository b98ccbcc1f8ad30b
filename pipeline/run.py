"""A run, and the files that hold it."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from ..benchmarks.results import Results
from ..edge import Bundle, InputError, Manifest, Network
from ..edge.bundle import FORMAT, check_format, read_verified, sha256
from ..edge.samples import Samples
from .config import Config
from .folder import RESULTS, TOOL

HOLDOUT = "holdout.npz"


@dataclass(frozen=True)
class Run:
    config: Config
    manifest: Manifest
    results: Results
    holdout: Samples  # the test players
    networks: dict[str, Network]  # "dense", and "pruned" where there is one
    bundle: Bundle | None = None
    report: bytes | None = None

    @property
    def shipped(self) -> Network:
        return self.networks.get("pruned", self.networks["dense"])

    def contents(self) -> dict[str, bytes]:
        files = {"config.toml": self.config.to_toml(), HOLDOUT: self.holdout.to_bytes()}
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
        try:
            content = json.loads((folder / RESULTS).read_bytes())
            check_format(content["format"], folder)
            hashes = content["files"]
            holdout = Samples.from_bytes(read_verified(folder, HOLDOUT, hashes[HOLDOUT]))
            networks = {
                name: Network.from_bytes(read_verified(folder, file, hashes[file]), file)
                for name in ("dense", "pruned")
                if name in content["accuracy"]
                for file in [f"{name}.npz"]
            }
            config, manifest = Config(**content["config"]), Manifest.from_json(content["manifest"])
            return cls(config, manifest, Results.from_json(content), holdout, networks)
        except InputError:
            raise
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{folder / RESULTS} is damaged; build the run again") from error
