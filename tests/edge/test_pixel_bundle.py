"""A pixel model's bundle, from the game's side."""

import json
from dataclasses import replace

import numpy as np
import pytest
from pixel_helpers import pixel_network

from affectedge.edge import Bundle, Framing, InputError, Manifest, Predictor, backends
from affectedge.edge.backends import KnownAnswers
from affectedge.edge.inputs import Screens
from affectedge.edge.screen import scale
from affectedge.export.bundle import make_bundle
from affectedge.export.verify import verify
from affectedge.pipeline import bench
from helpers import needs, save
from sentis import assert_sentis_accepts

MANIFEST = Manifest(Framing((), (), (), 0.25, 4), ("arousal",), {}, False, screen=(2, 18, 32))


@pytest.fixture(scope="module")
def model():
    return pixel_network((18, 32), [(8, 5, 2, 2), (5, 2, 1, 2)], outputs=1, planes=[4, 0, 2, 3])


@pytest.fixture(scope="module")
def folder(model, tmp_path_factory):
    return save(make_bundle(model[0], MANIFEST, model[1]), tmp_path_factory.mktemp("pixels"))


def test_it_has_no_c_and_says_so(model, folder):
    bundle = Bundle.open(folder)
    assert len(verify(bundle, *model)) == 6
    assert_sentis_accepts(bundle.read("model.onnx"))
    assert not [name for name in bundle.files if "/" in name]
    assert "no C export" in json.loads((folder / "manifest.json").read_text())["note"]
    assert "no C export" in " ".join((folder / "README.txt").read_text().split())
    with pytest.raises(InputError, match="no C export"):
        Predictor.load(folder, "native")
    with pytest.raises(InputError, match="drop --platform"):
        make_bundle(model[0], MANIFEST, model[1], platforms=["windows"])
    assert len(np.unique(KnownAnswers.of(bundle).outputs)) == 6


@pytest.mark.parametrize("backend", Screens.backends)
def test_push_takes_screens_of_any_size(model, folder, backend):
    rng, predictor = np.random.default_rng(0), Predictor.load(folder, backend)
    screens = [
        rng.integers(
            40 * tick + 9, size=(20 + 31 * tick, 150 - 23 * tick, 3 + tick % 2), dtype="u1"
        )
        for tick in range(6)
    ]
    found = [predictor.push(screen, 7 + tick / 4) for tick, screen in enumerate(screens)]
    frames = [scale(screen, (18, 32)) for screen in screens]
    expected = model[0](
        np.array([np.vstack(frames[tick - 2 : tick + 1 : 2]) for tick in (3, 4, 5)])
    )
    assert found[:3] == [None] * 3
    np.testing.assert_allclose(found[3:], expected[:, 0], atol=1e-4)
    assert predictor.push(screens[0], 8.3) == predictor.finish() == found[-1]
    assert predictor.push(screens[0], 8.5) is None
    with pytest.raises(InputError, match="reads pixels"):
        predictor.push({"speed": 1}, 9)
    with pytest.raises(InputError, match=r"uint8 \[n, 6, 18, 32\]"):
        predictor.predict(model[1] / 255)
    np.testing.assert_allclose(predictor.predict(model[1]), model[0](model[1]), atol=1e-4)
    assert predictor.predict(model[1][:0]).shape == (0, 1)


def test_the_default_is_an_installed_runtime_that_passes(folder, tmp_path, monkeypatch):
    assert Predictor.load(folder).backend == "onnx"
    bundle = Bundle.open(folder)
    other, windows = pixel_network((18, 32), [(3, 5, 2, 2)], outputs=1)
    wrong = {"model.onnx": make_bundle(other, MANIFEST, windows).files["model.onnx"]}
    save(replace(bundle, files={**bundle.files, **wrong}), tmp_path)
    with pytest.warns(UserWarning, match="falling back on the tflite backend"):
        assert Predictor.load(tmp_path).backend == "tflite"
    monkeypatch.setattr(backends, "find_spec", lambda module: None)
    assert Predictor.load(folder).backend == "numpy"


@pytest.mark.slow
@needs("qemu-aarch64", "qemu-arm")
@pytest.mark.parametrize("target", ["pi2", "pi5"])
def test_the_arm_runtimes_give_the_right_answers(folder, target):
    found = bench(folder, [target])
    assert not found.failed
    runtimes = ["tflite"] if target == "pi2" else ["onnx", "tflite"]
    assert [row.backend for row in found.rows[::2]] == runtimes
    assert all(row.instructions > 10_000 for row in found.rows)
