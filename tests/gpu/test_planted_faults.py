"""That the emulated GPUs notice faults: each test plants one."""

import ctypes
import re
from pathlib import Path

import pytest
from emulated import (
    FAULT_STATUS,
    Filler,
    Runtime,
    environment,
    needs_emulator,
    ptx,
    status_of_child,
)

from programs import run

pytestmark = needs_emulator
MANIFEST = "seed: 1\ntensors: {w: {shape: [4096], init: normal}}"


def plant(pattern, replacement):
    planted, count = re.subn(pattern, replacement, ptx())
    assert count > 0
    Path("device.ptx").write_text(planted)


def first_use(status):
    return run("info", "--device", "cuda:0", env=environment(), status=status).stderr


@pytest.mark.parametrize(
    ("pattern", "replacement", "complaint"),
    [
        (r"bar\.sync\s+0;", "", "shared memory"),
        (r"atom\.shared\.xor\.b64\s+(\S+), (\S+), (\S+);", r"st.shared.u64 \2, \3;", "a race"),
        (r"(st\.global\.v4\.\w+\s+\[%\w+)\]", r"\1+4]", "a misaligned address"),
        (r"(st\.global\.v4\.\w+\s+\[%\w+)\]", r"\1+1073741824]", "an address"),
        (r"(\.shared .*)\[\d+\];", r"\1[64];", "an address out of bounds"),
        (r"fma\.rn\.f32", "fma.rn.ftz.f32", "unknown instruction"),
        (r"mul\.rn\.f32", "mul.f32", "unknown instruction"),
    ],
)
def test_a_faulty_kernel_stops_the_process(pattern, replacement, complaint):
    plant(pattern, replacement)
    assert complaint in first_use(FAULT_STATUS)


def test_a_swapped_operand_fails_the_self_test():
    plant(r"(cvt\.rn\.bf16x2\.f32 \S+), (\S+), (\S+);", r"\1, \3, \2;")
    assert "FAILED its self-test" in first_use(3)


def test_a_use_after_free_stops_the_process(capfd):
    def fill_what_is_about_to_be_freed():
        gpu = Runtime("cuda")
        pool = gpu.new("MemPoolCreate", ctypes.create_string_buffer(256))
        memory = gpu.new("MallocFromPoolAsync", 4 * 4096, pool, None)
        gpu("FreeAsync", memory, None)
        assert Filler("cuda", MANIFEST)(memory) == ""
        gpu("StreamSynchronize", None)

    assert status_of_child(fill_what_is_about_to_be_freed) == FAULT_STATUS
    assert "has been freed" in capfd.readouterr().err


def test_a_copy_reads_pageable_memory_late():
    def change_the_source_after_the_call():
        gpu, source = Runtime("cuda"), ctypes.create_string_buffer(b"early")
        memory = gpu.new("Malloc", 5)
        gpu("MemcpyAsync", memory, source, 5, 4, None)
        source.value = b"later"
        assert gpu.read(memory, 5) == b"later" and gpu.counts()["pageable_uploads"] == 1

    assert status_of_child(change_the_source_after_the_call) == 0
