import gc
import json
import shutil
import subprocess
import sys
from collections import OrderedDict, defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fractions import Fraction
from types import MappingProxyType

import numpy as np
import pytest

from affectedge.edge import Bundle, CheckFailed, InputError, Predictor, backends
from affectedge.edge.backends.native import FILE as LIBRARY
from affectedge.edge.framing import frame_session
from affectedge.export.bundle import make_bundle
from affectedge.export.c.libraries import host_targets
from affectedge.pipeline import bench
from helpers import needs, python, random_network, save

NETWORK, MANIFEST, WINDOWS = random_network(ticks=4, hidden=(20,))


@pytest.fixture(scope="module")
def bundle():
    return make_bundle(NETWORK, MANIFEST, WINDOWS, targets=host_targets())


@pytest.fixture
def folder(bundle, tmp_path):
    return save(bundle, tmp_path / "bundle")


@pytest.fixture(params=backends.NAMES)
def model(request, bundle):
    return Predictor(bundle, request.param)


def frame(values):
    return dict(zip(MANIFEST.framing.features, values.tolist(), strict=True))


def test_predict_takes_any_layout_and_type(model):
    for count in (1, 5):
        windows, expected = WINDOWS[:count], NETWORK(WINDOWS[:count])
        strided = np.repeat(windows, 2, axis=2)[:, :, ::2]
        for given in (
            windows,
            strided,
            np.asfortranarray(windows),
            windows.astype(">f4"),
            windows.astype(float),
            windows.tolist(),
        ):
            scores = model.predict(given)
            assert (scores.dtype, scores.shape) == (np.float32, (count, 1))
            np.testing.assert_allclose(scores, expected, atol=1e-5)
    whole = WINDOWS[:1].astype(np.int32)
    np.testing.assert_allclose(model.predict(whole), NETWORK(whole), atol=1e-5)
    assert model.predict(WINDOWS[:0]).shape == (0, 1)


@pytest.mark.parametrize(
    "bad", [WINDOWS[0], WINDOWS[:1, 1:], WINDOWS[:1].reshape(1, 5, 4), "x", b"1234", None]
)
def test_predict_refuses_other_shapes(model, bad):
    with pytest.raises(InputError, match="predict needs"):
        model.predict(bad)


def test_non_finite_values_are_medians_in_every_backend(model):
    windows, filled = WINDOWS[:3].copy(), WINDOWS[:3].copy()
    for index, value in enumerate([np.nan, np.inf, -np.inf]):
        windows[index, :, 4 - index] = value
        filled[index, :, 4 - index] = MANIFEST.framing.medians[4 - index]
    np.testing.assert_allclose(model.predict(windows), NETWORK(filled), atol=1e-5)
    np.testing.assert_allclose(model.predict(windows[:1]), NETWORK(filled[:1]), atol=1e-5)


def test_results_are_the_callers_to_keep_even_across_threads(model):
    with ThreadPoolExecutor(4) as pool:
        scores = list(pool.map(model.predict, [window[None] for window in WINDOWS] * 20))
    np.testing.assert_allclose(np.vstack(scores), np.tile(NETWORK(WINDOWS), (20, 1)), atol=1e-5)


def test_the_native_entry_point_leaks_no_reference(bundle):
    model, one, two = Predictor(bundle, "native"), WINDOWS[:1].copy(), WINDOWS[:2].copy()
    before = [sys.getrefcount(one), sys.getrefcount(two)]
    results = [model.predict(one), model.predict(two), np.zeros(1)]
    assert [sys.getrefcount(one), sys.getrefcount(two)] == before
    assert len({sys.getrefcount(result) for result in results}) == 1


@pytest.mark.parametrize("rate", [2, 4, 30, 240])
def test_push_gives_the_offline_predictions(model, rate):
    rng = np.random.default_rng(rate)
    times = 86_400 + np.cumsum(rng.uniform(0.5, 1.5, 8 * rate) / rate)
    rows = WINDOWS[rng.integers(40, size=len(times)), 0]
    rows[rng.random(rows.shape) < 0.1] = np.nan
    windows, ticks = frame_session(MANIFEST.framing, times, rows)
    offline = dict(zip(ticks.tolist(), NETWORK(windows[:])[:, 0], strict=True))
    for time, row in zip(times, rows, strict=True):
        expected = offline.get(int((time - times[0]) / 0.25) - 1)
        assert model.push({**frame(row), "unknown": "text"}, time) == pytest.approx(
            expected, abs=1e-5
        )
    assert model.finish() == pytest.approx(offline[ticks[-1]], abs=1e-5)
    assert model.push(frame(rows[0]), 0) is None


def test_push_holds_a_name_that_stops_coming(bundle):
    full, sparse = Predictor(bundle, "numpy"), Predictor(bundle, "numpy")
    values = frame(WINDOWS[0, 0])
    for tick, given in enumerate(
        [values, {"f0": values["f0"]}, {**values, "f1": None}, {}, values]
    ):
        expected, found = full.push(values, tick / 4), sparse.push(given, tick / 4)
    assert isinstance(found, float)
    assert found == expected


streams = pytest.mark.parametrize("backend", ["native", "numpy"])


@streams
def test_push_names_a_feature_that_never_came(bundle, backend):
    model, values = Predictor(bundle, backend), frame(WINDOWS[0, 0])
    values["f22"] = values.pop("f2")
    assert [model.push(values, tick / 4) for tick in range(4)] == [None] * 4
    with pytest.raises(InputError, match=r"never given 'f2'.*'f22'"):
        model.push(values, 1.0)
    model.reset()
    assert model.push({"F0": 1}, 0) is None
    with pytest.raises(InputError, match="never given 'f0', 'f1'"):  # though no window ever fills
        model.push({"F0": 1}, 1.0)


@streams
def test_only_a_whole_modality_may_be_absent(bundle, backend):
    framing = replace(MANIFEST.framing, modalities=("game", "game", "game", "skin", "skin"))
    manifest = replace(MANIFEST, framing=framing, task="states")
    model, row = Predictor(replace(bundle, manifest=manifest), backend), WINDOWS[0, 0].copy()
    values, row[3:] = frame(row), framing.medians[3:]
    del values["f3"]
    with pytest.raises(InputError, match="never given 'f3';"):
        [model.push(values, tick / 4) for tick in range(5)]
    del values["f4"]
    model.reset()
    *_, found = [model.push(values, tick / 4) for tick in range(5)]
    assert found == {"out0": pytest.approx(NETWORK(np.tile(row, (1, 4, 1))).item(), abs=1e-5)}


@streams
def test_push_takes_any_mapping_of_any_numbers(bundle, backend):
    values = {"f0": -1.0, "f1": 3.0, "f2": 1.0, "f3": 0.5, "f4": np.inf}
    other = {"f0": -1, "f1": np.int8(3), "f2": True, "f3": Fraction(1, 2), "f4": 1e300}
    scores = []
    for given in (values, other, MappingProxyType(other), OrderedDict(other)):
        model = Predictor(bundle, backend)
        scores.append([model.push(values=given, t=Fraction(tick, 4)) for tick in range(-4, 1)][-1])
    assert isinstance(scores[0], float)
    assert len(set(scores)) == 1


def test_native_push_reads_dicts_whose_keys_keep_changing(bundle):
    native, reference = Predictor(bundle, "native"), Predictor(bundle, "numpy")
    rng, scores = np.random.default_rng(0), []
    for stretch in range(24):
        keys = rng.permutation([*MANIFEST.framing.features, *"abcdefghi"[: stretch % 9]]).tolist()
        keys = keys[: len(keys) - stretch % 3]
        for step in range(300):
            values = {
                **frame(WINDOWS[(stretch + step // 20) % 40, 0]),
                keys[0]: [None, -1][step % 2],
            }
            given = {key: values.get(key, "text") for key in keys[: len(keys) - (step % 7 == 6)]}
            given = [given, defaultdict(float, given), {}][(step % 50 == 9) + 2 * (step == 100)]
            scores.append([m.push(given, stretch * 5 + step / 60) for m in (native, reference)])
    np.testing.assert_allclose(*np.array(scores, float).T, atol=1e-5)
    assert len(np.unique(scores[60:])) > 100


@streams
def test_push_refuses_bad_frames_and_carries_on(bundle, backend):
    model, values = Predictor(bundle, backend), frame(WINDOWS[0, 0])
    for tick in range(5):
        score = model.push(values, tick / 4)
    with pytest.raises(InputError, match="number for 'f1'"):
        model.push({**values, "f1": "fast"}, 1.1)
    with pytest.raises(InputError, match="mapping"):
        model.push([1, 2, 3, 4, 5], 1.1)
    for time in (np.nan, np.inf, None, "soon", 1.7e12):
        with pytest.raises(InputError, match="finite time"):
            model.push(values, time)
    assert model.push(values, 1.25) == score
    assert model.push(values, 0.0) is None  # a clock that starts again starts a session


@pytest.mark.parametrize(("backend", "pushes"), [("native", 1_000_000), ("numpy", 50_000)])
def test_pushes_do_not_grow_the_memory(bundle, backend, pushes):
    model, values = Predictor(bundle, backend), frame(WINDOWS[0, 0])
    frames = [values] * 99 + [{**values, "f1": None}]

    def blocks_after(start, stop):
        for index in range(start, stop):
            model.push(frames[index % 100], index / 240)
        gc.collect()
        return sys.getallocatedblocks(), sys.getrefcount(values), sys.getrefcount(values["f0"])

    before, after = blocks_after(0, 6000), blocks_after(6000, 6000 + pushes)
    assert after[0] - before[0] < 20
    assert after[1:] == before[1:]


def test_the_default_is_native_and_else_numpy(bundle, folder, tmp_path):
    assert Predictor.load(folder).backend == Predictor.load(tmp_path).backend == "native"
    files = {name: content for name, content in bundle.files.items() if name != LIBRARY}
    assert Predictor.load(save(replace(bundle, files=files), tmp_path / "a")).backend == "numpy"


def test_a_library_that_answers_wrongly_is_never_used(bundle, tmp_path):
    other = make_bundle(
        random_network(seed=1, ticks=4)[0], MANIFEST, WINDOWS, targets=host_targets()
    )
    save(replace(bundle, files={**bundle.files, LIBRARY: other.files[LIBRARY]}), tmp_path)
    with pytest.warns(UserWarning, match="falling back"):
        assert Predictor.load(tmp_path).backend == "numpy"
    with pytest.raises(CheckFailed, match="differs"):
        Predictor.load(tmp_path, "native")


@needs("gcc")
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tries the library in a child")
def test_a_library_that_crashes_is_never_the_default(bundle, tmp_path):
    source = "void *affect_python_api[16]; void affect_predict_many(void) {}\n"
    source += "void affect_python_push(void) {}\n"
    source += "void affect_python_predict(void) { __builtin_trap(); }"
    command = ["gcc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "crash.so"]
    subprocess.run(command, input=source, text=True, check=True)
    files = {**bundle.files, LIBRARY: (tmp_path / "crash.so").read_bytes()}
    folder = save(replace(bundle, files=files), tmp_path / "bundle")
    with pytest.warns(UserWarning, match="crashes"):
        assert Predictor.load(folder).backend == "numpy"
    (row,) = bench(folder, backend="native", precision="float32").rows
    assert "crashed with status -" in row.error


def test_a_rebuilt_bundle_loads_afresh_beside_the_old_one(folder):
    old = Predictor.load(folder)
    shutil.rmtree(folder)
    network, manifest, windows = random_network(seed=2)
    new = Predictor.load(
        save(make_bundle(network, manifest, windows, targets=host_targets()), folder), "native"
    )
    np.testing.assert_allclose(new.predict(windows), network(windows), atol=1e-5)
    np.testing.assert_allclose(old.predict(WINDOWS), NETWORK(WINDOWS), atol=1e-5)


def test_damage_to_any_file_is_refused(folder):
    rng = np.random.default_rng(0)
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        content = path.read_bytes()
        flipped = [bytearray(content) for _ in range(60 if path.suffix == ".json" else 2)]
        for damaged in flipped:
            damaged[rng.integers(len(content))] ^= 0x10
        for damaged in (*flipped, content[: len(content) // 2], b""):
            path.write_bytes(damaged)
            with pytest.raises(InputError):
                Predictor.load(folder)
        path.unlink()
        with pytest.raises(InputError, match=path.name):
            Predictor.load(folder)
        path.write_bytes(content)


def test_a_manifest_from_the_future_or_with_outside_files_is_refused(folder, tmp_path):
    manifest = json.loads((folder / "manifest.json").read_text())
    shutil.copy(folder / "check.npz", tmp_path)
    outside = {"files": {"../check.npz": manifest["files"]["check.npz"]}}
    for change, message in (({"format": 99}, "upgrade affectedge"), (outside, "lies outside")):
        (folder / "manifest.json").write_text(json.dumps(manifest | change))
        with pytest.raises(InputError, match=message):
            Bundle.open(folder)


def test_unknown_backends_and_precisions_are_refused(folder):
    with pytest.raises(InputError, match="no backend 'cuda'"):
        Predictor.load(folder, "cuda")
    with pytest.raises(InputError, match="float16"):
        Predictor.load(folder, precision="float16")


def test_no_other_runtime_is_imported(folder):
    script = (
        f"import sys, affectedge.edge as e; e.Predictor.load({str(folder)!r}); print(*sys.modules)"
    )
    modules = set(python("-c", script).stdout.split())
    assert "numpy" in modules
    assert not modules & {"torch", "onnxruntime", "ai_edge_litert", "duckdb"}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("backend", backends.NAMES)
def test_no_other_thread_does_any_work(tmp_path, backend):
    network, manifest, windows = random_network(ticks=12, features=32, hidden=(256,))
    save(
        make_bundle(
            network, manifest, windows, targets=host_targets() if backend == "native" else []
        ),
        tmp_path,
    )
    script = f"""
import os, pathlib, time, numpy
from affectedge.edge import Predictor
def others():
    tasks = [t for t in pathlib.Path("/proc/self/task").iterdir() if t.name != str(os.getpid())]
    return sum(int(n) for t in tasks for n in (t / "stat").read_text().split()[13:15])
model = Predictor.load(".", {backend!r}, "float32")
before = None
while before != others():  # BLAS's workers spin for a moment when NumPy is imported
    before = others()
    time.sleep(0.2)
for count in [1, 200] * 30:
    model.predict(numpy.ones((count, 12, 32), "f4"))
    time.sleep(0.005)
print(others() - before)
"""
    assert int(python("-c", script, cwd=tmp_path).stdout) == 0
