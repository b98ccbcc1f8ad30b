"""An ARM library's own machine code runs here on an emulated CPU, so any host can verify it."""

import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import unicorn
from elftools.elf.elffile import ELFFile
from unicorn import arm64_const, arm_const

from ...edge import CheckFailed, Floats

_STACK_BYTES = 1 << 20
_PAGE = 1 << 16


def _arm64(model: int) -> tuple[Any, list[int]]:
    cpu = unicorn.Uc(unicorn.UC_ARCH_ARM64, unicorn.UC_MODE_ARM)
    cpu.ctl_set_cpu_model(model)
    names = ("X0", "X1", "X2", "SP", "LR")
    return cpu, [getattr(arm64_const, f"UC_ARM64_REG_{name}") for name in names]


def _cortex_a7() -> tuple[Any, list[int]]:
    cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_ARM)
    cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_A7)
    cpu.reg_write(arm_const.UC_ARM_REG_FPEXC, 1 << 30)  # turns floating point on, as Linux does
    names = ("R0", "R1", "R2", "SP", "LR")
    return cpu, [getattr(arm_const, f"UC_ARM_REG_{name}") for name in names]


Cpu = Callable[[], tuple[Any, list[int]]]  # a CPU; its 3 argument, stack and return registers

# Each variant in each library gets a CPU, starting with the oldest that the library is meant for.
CPUS: dict[str, list[Cpu]] = {
    "linux-aarch64": [
        partial(_arm64, arm64_const.UC_CPU_ARM64_A53),
        partial(_arm64, arm64_const.UC_CPU_ARM64_MAX),
    ],
    "linux-armv7": [_cortex_a7],
}


@dataclass(frozen=True)
class Cost:
    instructions: int  # the mean for one window
    static_bytes: int  # code and data, once loaded
    stack_bytes: int


def profile(library: bytes, outputs: int, make_cpu: Cpu, windows: Floats) -> Cost:
    """Measure a library's instructions and memory exactly, by watching every block that runs."""
    counts: list[int] = []
    pointers: set[int] = set()

    def watch(cpu: Any, stack: int) -> None:
        def on_block(cpu: Any, address: int, size: int, _: None) -> None:
            counts[-1] += size // 4
            pointers.add(cpu.reg_read(stack))

        counts.append(0)
        pointers.clear()
        cpu.hook_add(unicorn.UC_HOOK_BLOCK, on_block)

    for some in (windows[:0], windows):  # the first is what a call costs, whatever it is given
        run_library(library, outputs, make_cpu, some, watch)
    elf: Any = ELFFile(io.BytesIO(library))
    return Cost(
        round((counts[1] - counts[0]) / len(windows)),
        sum(segment["p_memsz"] for segment in elf.iter_segments("PT_LOAD")),
        max(pointers) - min(pointers),
    )


def run_library(
    library: bytes,
    outputs: int,
    make_cpu: Cpu,
    windows: Floats,
    watch: Callable[[Any, int], None] | None = None,
) -> Floats:
    """Call affect_predict_many. The library imports nothing, so loading it is copying it."""
    elf: Any = ELFFile(io.BytesIO(library))
    segments = list(elf.iter_segments("PT_LOAD"))
    symbols = elf.get_section_by_name(".dynsym").iter_symbols()
    (symbol,) = (symbol for symbol in symbols if symbol.name.endswith("_predict_many"))

    def next_page(address: int, size: int) -> int:
        return address + size + -size % _PAGE

    source = np.ascontiguousarray(windows, np.float32).tobytes()
    result_bytes = 4 * outputs * len(windows)
    base = _PAGE  # address 0 stays unmapped, so that a null pointer faults
    source_at = next_page(base, max(part["p_vaddr"] + part["p_memsz"] for part in segments))
    result_at = next_page(source_at, len(source))
    top = next_page(result_at, result_bytes) + _STACK_BYTES

    cpu, registers = make_cpu()
    cpu.mem_map(base, top - base + _PAGE)
    for segment in segments:
        cpu.mem_write(base + segment["p_vaddr"], segment.data())
    cpu.mem_write(source_at, source)
    values = (source_at, len(windows), result_at, top, top)
    for register, value in zip(registers, values, strict=True):
        cpu.reg_write(register, value)
    if watch:
        watch(cpu, registers[3])
    try:
        cpu.emu_start(base + symbol["st_value"], until=top)
    except unicorn.UcError as error:
        raise CheckFailed(f"an ARM library crashed under emulation: {error}") from error
    return np.frombuffer(cpu.mem_read(result_at, result_bytes), np.float32).reshape(-1, outputs)
