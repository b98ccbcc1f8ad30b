"""A Run holds all that a build has made so far, and is saved as a folder of files."""

import json
import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Self

import numpy as np

from ..benchmarks.report.results import Results
from ..edge import Bundle, InputError, Manifest, Network, Samples
from ..edge.arrays import spaced_indices
from ..edge.storage import Format, Record, from_json, read_verified, sha256
from ..train.findings import Score
from ..train.traces.scoring import score_network
from .config import Config

RESULTS = "results.json"
HOLDOUT = "holdout.npz"
TOOL = "affectedge"  # results.json's "tool"; its "files" lists what else in the folder is ours
_SAMPLES = ("calibration", "validation", "holdout")


def _from_format_1(record: Record) -> Record:
    """Add `imported`. Format 1 marked a user's own model by leaving the fingerprint empty."""
    return {**record, "imported": not record["fingerprint"]}


FORMAT = Format(
    checksummed=lambda record: json.dumps(record["manifest"], sort_keys=True),
    fix="build the run again",
    migrations=(_from_format_1,),
)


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

    def score(self, network: Network) -> Score:
        """Score a network as `Fitted.score` does, on the samples that the run keeps."""
        if study := self.results.study:
            from ..train.states import scores  # it needs scikit-learn, which a device lacks

            return scores.score_network(network, self.holdout, self.manifest.framing, study)
        return score_network(network, self.validation, self.holdout)

    def stored(self, name: str) -> Samples:
        """Return what is saved of "calibration", "validation" or "holdout". No player is lost."""
        samples: Samples = getattr(self, name)
        everyone = np.unique(samples.players, return_index=True)[1]
        kept = spaced_indices(len(samples), self.manifest.input.stored_windows)
        return samples.take(np.union1d(kept, everyone))

    def contents(self) -> dict[str, bytes]:
        files = {"config.toml": self.config.to_toml()}
        files |= {f"{name}.npz": self.stored(name).to_bytes() for name in _SAMPLES}
        files |= {f"{name}.npz": network.to_bytes() for name, network in self.networks.items()}
        if self.bundle:
            files |= {f"bundle/{name}": data for name, data in self.bundle.contents().items()}
        if self.report:
            files["report.html"] = self.report
        results = {
            "tool": TOOL,
            **asdict(self.results),
            "config": asdict(self.config),
            "manifest": self.manifest.to_json(),
            "files": {name: sha256(content) for name, content in files.items()},
        }
        return {**files, RESULTS: json.dumps(FORMAT.seal(results), indent=2).encode() + b"\n"}

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        """Read what the later steps need of a saved run, which is all but its bundle and report."""
        folder = Path(path)
        if not (folder / RESULTS).is_file():
            fix = "name a folder that `train` or `build` wrote"
            raise InputError(f"{folder} has no {RESULTS}; {fix}")
        with FORMAT.read(folder / RESULTS) as content:

            def read(name: str) -> bytes:
                return read_verified(folder, f"{name}.npz", content["files"][f"{name}.npz"])

            samples = {name: Samples.from_bytes(read(name)) for name in _SAMPLES}
            networks = {
                name: Network.from_bytes(read(name))
                for name in ("dense", "pruned")
                if f"{name}.npz" in content["files"]
            }
            config, manifest = Config(**content["config"]), Manifest.from_json(content["manifest"])
            known = content.keys() & {field.name for field in fields(Results)}
            results = from_json(Results, {name: content[name] for name in known})
            return cls(config, manifest, results, networks, **samples, bundle=None, report=None)
