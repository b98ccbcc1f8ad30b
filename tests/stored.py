"""`python tests/stored.py N` writes tests/formats/N.zip, for later versions to open."""

import contextlib
import json
import sys
import tempfile
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from pixel_helpers import pixel_network

from affectedge.edge import Framing, Manifest, Predictor
from affectedge.edge.storage import write_files
from affectedge.export.bundle import make_bundle
from affectedge.pipeline import Config, export, steps, sweep

ARCHIVES = Path(__file__).with_name("formats")
BUNDLES = ("trace/bundle", "states/bundle", "pixels")


def streamed(model):
    """Its predictions over half a minute of made-up frames."""
    medians, found = model.manifest.framing.medians, []
    for frame in range(120):
        wave = np.sin(frame / 7 + np.arange(max(3, len(medians))))
        if model.manifest.screen:
            values = np.full((36, 64, 3), 128 + 100 * wave, np.uint8)
        else:
            values = dict(zip(model.features, medians * (1 + wave / 4), strict=True))
        if (scores := model.push(values, frame / 4)) is not None and frame % 10 == 0:
            found.append(list(scores.values()) if isinstance(scores, dict) else [scores])
    return found


def write_run(folder, **options):
    config = Config(hidden=8, **options)
    run = steps.prune(*steps.train(config, steps.read(config)))
    few = {
        part: getattr(run, part).at_most(64) for part in ("calibration", "validation", "holdout")
    }
    export(replace(run, **few), folder, bench=False)


def main():
    target = ARCHIVES.resolve() / f"{sys.argv[1]}.zip"
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_run("trace", logs="simulated", events="firing")
        search = {"classifier": "logistic", "selection": "chi2", "balance": "none", "select": 4}
        labels = {"label": "first,second", "states": "bored,confused", "window": 3}
        write_run("states", logs="simulated-states", task="states", **labels, **search)
        network, windows = pixel_network((18, 32), [(8, 5, 2, 2)], outputs=1, planes=[4, 0, 2])
        screen = Manifest(Framing((), (), (), 0.25, 4), ("arousal",), {}, True, screen=(2, 18, 32))
        write_files(Path("pixels"), make_bundle(network, screen, windows).contents())
        grid = {"hidden": 4, "seeds": 1, "pruner": "cp-vr", "sparsity": 0.5}
        sweep("simulated", "sweep", recipe="paper", jobs=1, **grid)
        answers = {name: streamed(Predictor.load(name, "numpy")) for name in BUNDLES}
        Path("answers.json").write_text(json.dumps(answers))
        target.parent.mkdir(exist_ok=True)
        with zipfile.ZipFile(target, "x", zipfile.ZIP_LZMA) as archive:
            for path in sorted(Path().rglob("*")):
                archive.write(path)


if __name__ == "__main__":
    main()
