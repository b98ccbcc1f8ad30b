"""This module makes every runtime in the process believe that the CPU stops at AVX2.

They have no common switch for it, but all ask the CPUID instruction. Linux can make that fault in
this thread, and a handler then answers in its place. It must be done before they are imported.
"""

import atexit
import ctypes
import mmap
import signal
import struct
import sys
from typing import Any

_ARCH_PRCTL, _SET_CPUID, _SA_SIGINFO = 158, 0x1012, 4
_RBX, _RDX, _RAX, _RCX, _RIP = 11, 12, 13, 14, 16  # in ucontext_t's registers, 40 bytes in
# void cpuid(unsigned leaf, unsigned subleaf, unsigned answer[4])
_CPUID = bytes.fromhex("53 4989d0 89f8 89f1 0fa2 418900 41895804 41894808 4189500c 5b c3")
# (leaf, subleaf) -> the bits of eax, ebx, ecx and edx for AVX-512, AVX-VNNI, GFNI, AMX and AVX10
_HIDDEN = {(7, 0): (0, 0xDC230000, 0x5942, 0x03C0010C), (7, 1): (0x00A00030, 0, 0, 0xFFFFFFFF)}

held = False


def hide_newer_instructions() -> None:
    global held
    libc = ctypes.CDLL(None)
    code = mmap.mmap(-1, len(_CPUID), prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    code.write(_CPUID)
    signature = ctypes.CFUNCTYPE(None, ctypes.c_uint, ctypes.c_uint, ctypes.c_void_p)
    cpuid = signature(ctypes.addressof(ctypes.c_char.from_buffer(code)))

    def allow(on: bool) -> Any:
        return libc.syscall(_ARCH_PRCTL, _SET_CPUID, ctypes.c_long(on))

    def answer(number: int, info: int, context: int) -> None:
        registers = (ctypes.c_uint64 * 23).from_address(context + 40)
        if ctypes.string_at(registers[_RIP], 2) != b"\x0f\xa2":  # a real crash: let it happen
            libc.signal(signal.SIGSEGV, None)
            return
        asked = registers[_RAX] & 0xFFFFFFFF, registers[_RCX] & 0xFFFFFFFF
        found = (ctypes.c_uint * 4)()
        allow(True)
        cpuid(*asked, found)
        allow(False)
        for index, register in enumerate((_RAX, _RBX, _RCX, _RDX)):
            registers[register] = found[index] & ~_HIDDEN.get(asked, (0,) * 4)[index]
        registers[_RIP] += 2

    handler = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(answer)
    action = struct.pack("P128xi12x", ctypes.cast(handler, ctypes.c_void_p).value, _SA_SIGINFO)
    if libc.sigaction(signal.SIGSEGV, action, None) or allow(False):
        sys.exit("--avx2 needs x86-64 Linux with cpuid_fault among the flags in /proc/cpuinfo")
    atexit.register(lambda keep: allow(True), (code, handler))
    held = True
