"""Filling and hashing an application's own GPU memory, from C and from the extension."""

import ctypes
from pathlib import Path

import pytest
from emulated import Filler, Runtime, each_api, in_a_child, needs_emulator

import sameseed
from sameseed import _core

pytestmark = needs_emulator
SIZE = 4 * 64 * 64


def manifest(init, shape=(64, 64)):
    return f"seed: 1\ntensors: {{w: {{shape: {list(shape)}, init: {init}}}}}"


def expected(text):
    return sameseed.Manifest(text).arrays()["w"].tobytes()


def tasks_of(name, **fields):
    plan = _core.Plan.create(name, [(key, [text]) for key, text in {"seed": "3", **fields}.items()])
    return plan.tasks(plan.box(""))


@each_api
@in_a_child
def test_work_keeps_to_the_callers_stream_and_reads_no_pageable_memory(api):
    gpu = Runtime(api)
    stream = gpu.new("StreamCreateWithFlags", 1)
    # The CPU makes the last two, and the eye is larger than all the pinned memory of a stream.
    texts = [manifest("normal"), manifest("orthogonal"), manifest("eye", (2500, 2500))]
    addresses = [gpu.new("Malloc", len(expected(text))) for text in texts]
    for text, address in zip(texts, addresses, strict=True):
        assert Filler(api, text)(address, stream=stream) == ""
        if text == texts[0]:
            assert ctypes.string_at(address, 4) == b"\xcd" * 4, "the call waited for the stream"
    for text, address in zip(texts, addresses, strict=True):
        assert gpu.read(address, len(expected(text)), stream) == expected(text)
    assert gpu.counts()["pageable_uploads"] == 0


@each_api
@in_a_child
def test_memory_that_is_not_on_the_named_gpu_is_refused(api):
    gpu, fill = Runtime(api), Filler(api, manifest("normal"))
    short, on_host = gpu.new("Malloc", SIZE - 1), ctypes.create_string_buffer(SIZE)
    gpu("SetDevice", 1)
    on_second = gpu.new("Malloc", SIZE)
    assert f"w: its memory is not on {api}:0" in fill(on_second, device=0)
    assert f"w: its memory is not on {api}:0" in fill(ctypes.addressof(on_host))
    assert f"w: the end of its memory is not on {api}:0" in fill(short)
    assert f"there is no {api}:2" in fill(on_second, device=2)
    assert fill(on_second, device=1) == ""
    assert gpu.read(on_second, SIZE) == expected(manifest("normal"))


@in_a_child
def test_the_callers_current_device_is_kept():
    gpu = Runtime("cuda")
    memory = gpu.new("Malloc", SIZE)
    gpu("SetDevice", 1)
    assert Filler("cuda", manifest("normal"))(memory, device=0) == ""
    assert gpu.new("GetDevice") == 1


@pytest.mark.parametrize("init", ["normal", "eye"])
@pytest.mark.parametrize("first_use", [False, True])
@in_a_child
def test_capture_is_refused_and_leaves_the_graph_as_it_was(init, first_use):
    gpu, fill = Runtime("cuda"), Filler("cuda", manifest(init))
    memory, stream = gpu.new("Malloc", SIZE), gpu.new("StreamCreateWithFlags", 1)
    assert first_use or fill(memory, stream=stream) == ""
    gpu("StreamBeginCapture", stream, 0)
    gpu("MemsetAsync", memory, 0, SIZE, stream)
    assert "cannot be captured in a graph" in fill(memory, stream=stream)
    assert gpu.new("StreamEndCapture", first=[stream]) == 1


@in_a_child
def test_a_shortage_of_memory_fails_one_call_only():
    gpu, fill = Runtime("cuda"), Filler("cuda", manifest("normal"))
    memory = gpu.new("Malloc", SIZE)
    for _ in ("while opening", "once open"):
        Path("short-of-memory").touch()
        assert "out of memory" in fill(memory)
        Path("short-of-memory").unlink()
        assert fill(memory) == ""
    assert gpu.read(memory, SIZE) == expected(manifest("normal"))


@each_api
@in_a_child
def test_the_extension_fills_a_model_without_waiting_and_hashes_it_with_one_wait(api):
    gpu, engine, first = Runtime(api), _core.Engine.create(1), _core.Gpu(0, api == "hip")
    tasks = []
    for layer in range(40):
        tasks += tasks_of(f"w{layer}", shape="[33,64]", init="normal", dtype="bf16")
        tasks += tasks_of(f"n{layer}", shape="[64]", init="ones", dtype="bf16")
    tasks += tasks_of("q", shape="[4,64]", init="normal", dtype="f4_e2m1fn", scaling="nvfp4")
    addresses = [gpu.new("Malloc", task.nbytes) for task in tasks]
    engine.check_gpu(first)
    before = gpu.counts()
    engine.fill_gpu(tasks, addresses, first, 0)
    filled = gpu.counts()
    assert filled["waits"] == before["waits"] and filled["launches"] - before["launches"] < 10
    assert engine.hash_gpu(tasks, addresses, first, 0) == engine.checksums(tasks)
    assert gpu.counts()["waits"] == before["waits"] + 1
