"""Every kernel on every instruction set, against float64 and int32 arithmetic.

Compiling is what takes the time, so each program holds all the seeded cases.
"""

import platform
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from affectedge.edge.storage import write_files
from affectedge.export.c import encodings, source
from affectedge.export.c.libraries import TARGETS, ZIG
from affectedge.export.quantise import quantise
from helpers import in_whole_numbers, needs, random_network

KERNELS = {
    "rows": encodings.rows,
    "columns": lambda weight: encodings.columns(weight, 0.5),
    "blocks": encodings.blocks,
    "lookup": encodings.lookup,
}


def make_case(seed, int8):
    """Four hidden layers, one for each kernel, in an order and of widths that the seed picks."""
    rng = np.random.default_rng(seed)
    sparsity = [0, 0.5, 0.8, 0.95, 0.99, 0.3, 0, 0.6][seed]
    network, manifest, windows = random_network(
        seed,
        ticks=5 if seed < 3 else int(rng.integers(1, 5)),
        features={0: 8, 2: 32}.get(seed, int(rng.integers(1, 80))),  # these repeat their scaling
        hidden=rng.permutation(
            [rng.integers(1, 20), rng.integers(20, 70), 129, rng.integers(257, 330)]
        ),
        outputs=int(rng.integers(1, 4)),
        sparsity=sparsity,
        select=seed % 2,
    )
    layers = list(network.dense)
    if seed == 5:  # empty rows, and a layer with no weights at all
        layers[0] = replace(layers[0], weight=layers[0].weight * 0)
        layers[2] = replace(
            layers[2], weight=layers[2].weight * (rng.random((len(layers[2].bias), 1)) < 0.2)
        )
    network = network.with_dense(layers)
    if int8:
        network = quantise(network, windows)
    if int8 and seed == 6:  # the largest products that there are, which must not saturate
        network = network.with_dense(
            replace(
                layer,
                weight=np.broadcast_to(
                    rng.choice([127, -127], (len(layer.bias), 1)), layer.weight.shape
                ),
                step=1 / 127 / layer.weight.shape[1],
            )
            for layer in network.dense
        )
    extremes = [np.full_like(windows[0], x) for x in (3e38, -3e38, 0, 1e-42, np.nan, np.inf)]
    windows = np.vstack([windows[:10], extremes])
    known = np.where(np.isfinite(windows), windows, np.float32(manifest.framing.medians))

    order = np.roll(list(KERNELS), seed)
    plan = [
        [KERNELS[name](layer.weight)]
        for name, layer in zip([*order, order[1]], network.dense, strict=True)
    ]
    if seed == 7:  # layers that change kernel part of the way through
        plan = [
            [
                KERNELS["columns"](layer.weight[:128]),
                KERNELS[parts[0].kernel.replace("columns", "rows")](layer.weight[128:]),
            ]
            if len(layer.bias) > 128
            else parts
            for layer, parts in zip(network.dense, plan, strict=True)
        ]
    expected = in_whole_numbers(network, known) if int8 else network(known)
    return (
        source.to_c(network, replace(manifest, name=f"case{8 * int8 + seed}"), plan),
        windows,
        expected,
    )


@pytest.fixture(scope="module")
def cases():
    return [make_case(seed, int8) for int8 in (False, True) for seed in range(8)]


def write_program(folder, cases):
    """A function `run` that turns each case's windows, end to end, into its scores."""
    files, declared, calls, inputs, outputs = {}, "", "", 0, 0
    for index, (code, windows, expected) in enumerate(cases):
        files |= {f"{index}/{name}": code[name] for name in ("affect.h", "affect.c")}
        declared += f'#include "{index}/affect.h"\n'
        calls += f"case{index}_predict_many(in + {inputs}, {len(windows)}, out + {outputs});\n"
        inputs, outputs = inputs + windows.size, outputs + expected.size
    files["run.c"] = f"""#include <stddef.h>
{declared}float in[{inputs}], out[{outputs}];
void run(void) {{ {calls} }}
#ifndef __wasm__
#include <stdio.h>
int main(void) {{
    if (!fread(in, sizeof in, 1, stdin)) return 1;
    run();
    return !fwrite(out, sizeof out, 1, stdout);
}}
#endif
""".encode()
    write_files(folder, files)
    return [name for name in files if name.endswith(".c")]


def assert_right(cases, command, folder):
    source = b"".join(windows.tobytes() for _, windows, _ in cases)
    done = subprocess.run(command, input=source, cwd=folder, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr
    found = np.frombuffer(done.stdout, np.float32)
    for index, (_, _, expected) in enumerate(cases):
        scores, found = found[: expected.size], found[expected.size :]
        exact = expected.dtype == np.float32  # int8
        np.testing.assert_allclose(
            scores, expected.ravel(), 0, 0 if exact else 2e-5, err_msg=f"case {index}"
        )


WARNINGS = ("-Wall", "-Wextra", "-Wpedantic", "-Werror")
SANITISED = ("-std=c99", "-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
slow = pytest.mark.slow
on_x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")


@needs("gcc", "clang")
@pytest.mark.parametrize(
    "compiler",
    [
        pytest.param(("gcc", *SANITISED, "-DAFFECT_PORTABLE"), id="plain C99", marks=slow),
        pytest.param(("clang", *SANITISED, "-march=native"), id="the host's best", marks=slow),
        pytest.param(("gcc", "-std=c99", "-O2", "-march=native"), id="the host's best, gcc"),
        pytest.param(("gcc", *SANITISED, "-mavx2", "-mfma"), id="AVX2", marks=[on_x86, slow]),
        pytest.param(("clang", "-std=c99", "-O2"), id="the compiler's default"),
    ],
)
def test_on_the_host(cases, tmp_path, compiler):
    subprocess.run(
        [*compiler, *WARNINGS, *write_program(tmp_path, cases)], cwd=tmp_path, check=True
    )
    assert_right(cases, ["./a.out"], tmp_path)


@slow
@needs("qemu-aarch64", "qemu-arm")
@pytest.mark.parametrize(
    ("target", "variant", "qemu", "cpu"),
    [
        ("linux-aarch64", "baseline", "qemu-aarch64", "cortex-a53"),
        ("linux-aarch64", "dotprod", "qemu-aarch64", "cortex-a76"),
        ("linux-armv7", "baseline", "qemu-arm", "cortex-a7"),
    ],
)
def test_on_emulated_arm(cases, tmp_path, target, variant, qemu, cpu):
    triple, features = TARGETS[target].triple, TARGETS[target].variants[variant]
    flags = ("-O2", "-g0", "-target", triple, f"-mcpu={features}", *WARNINGS)
    subprocess.run(
        [ZIG, "cc", *flags, *write_program(tmp_path, cases), "-o", "a.out"],
        cwd=tmp_path,
        check=True,
    )
    assert_right(cases, [qemu, "-cpu", cpu, "-L", f"/usr/{triple}", "./a.out"], tmp_path)


@slow
@needs("node")
def test_in_webassembly(cases, tmp_path):
    flags = (
        "-O2",
        "-g0",
        "-target",
        "wasm32-freestanding",
        "-msimd128",
        "-nostdlib",
        "-fno-builtin",
        *WARNINGS,
    )
    exports = ("-Wl,--no-entry", *(f"-Wl,--export={name}" for name in ("run", "in", "out")))
    subprocess.run(
        [ZIG, "cc", *flags, *exports, *write_program(tmp_path, cases), "-o", "a.wasm"],
        cwd=tmp_path,
        check=True,
    )
    scores = sum(expected.size for *_, expected in cases)
    script = f"""
const fs = require("fs");
const wasm = new WebAssembly.Instance(new WebAssembly.Module(fs.readFileSync("a.wasm"))).exports;
new Uint8Array(wasm.memory.buffer, wasm.in.value).set(fs.readFileSync(0));
wasm.run();
fs.writeSync(1, new Uint8Array(wasm.memory.buffer, wasm.out.value, {4 * scores}));
"""
    assert_right(cases, ["node", "-e", script], tmp_path)


def decoded(part, inputs):
    """The weights that an encoding stands for, read as its kernel's comment says."""
    weight = part.arrays["weight"]
    if part.kernel in ("rows", "columns"):
        return (weight if part.kernel == "rows" else weight.T)[: part.neurons, :inputs]
    found = np.zeros((part.neurons + 16, inputs + 64))
    picks = part.arrays.get("picks", np.broadcast_to(np.arange(weight.shape[2]), weight.shape))
    panels = np.repeat(np.arange(len(part.arrays["counts"])), part.arrays["counts"])
    for panel, start, block, pick in zip(
        panels, part.arrays["starts"], weight, picks, strict=False
    ):
        np.add.at(
            found, (16 * panel + np.arange(16)[:, None], int(start) + pick.astype(int)), block
        )
    return found[: part.neurons, :inputs]


@given(
    st.integers(1, 200),
    st.integers(1, 400),
    st.floats(0, 1),
    st.floats(0, 1),
    st.sampled_from(["i1", "f4"]),
)
def test_the_chosen_encodings_hold_the_weights_and_cost_no_more_than_dense(
    rows, inputs, density, busy, kind
):
    rng = np.random.default_rng(rows)
    full = rng.integers(1, 127, (rows, inputs)).astype(kind)
    weight = full * (rng.random(full.shape) < density * np.linspace(1, 0, rows)[:, None] ** 2)
    parts = encodings.choose(weight, busy)
    np.testing.assert_array_equal(np.vstack([decoded(part, inputs) for part in parts]), weight)
    assert (
        sum(p.cycles for p in parts)
        <= 1.1 * sum(p.cycles for p in encodings.choose(full, busy)) + 20
    )


@pytest.mark.parametrize(
    ("kernel", "shape"),
    [
        ("rows", {"hidden": (3,)}),
        ("columns", {"hidden": (256,)}),
        ("blocks", {"hidden": (256,), "sparsity": 0.9, "block": (16, 4)}),
        ("lookup", {"hidden": (256,), "sparsity": 0.97}),
    ],
)
@pytest.mark.parametrize("int8", [False, True])
def test_each_kernel_is_chosen_where_it_suits(kernel, shape, int8):
    network, _, windows = random_network(ticks=12, features=32, **shape)
    network = quantise(network, windows) if int8 else network
    assert [part.kernel for part in source.plan(network, windows)[0]] == [kernel]
