"""Running the programs, the C interface and the extension on the emulated GPUs."""

import ctypes
import functools
import json
import multiprocessing
import os
from pathlib import Path

import pytest

from programs import BIN, ROOT

BUILD = Path(os.environ.get("SAMESEED_GPU_BUILD", ROOT / "build/gpu"))
PLUGINS = BUILD / "lib/sameseed"
FAULT_STATUS = 99  # With which the emulator ends a process.
needs_emulator = pytest.mark.skipif(not PLUGINS.exists(), reason="scripts/test gpu builds it")
each_api = pytest.mark.parametrize("api", ["cuda", "hip"])


def environment(api="cuda"):
    """For a program that should see two GPUs. The current folder steers them: see machine.h."""
    folders = f"{BUILD}/emulated/{api}:{PLUGINS}"
    return {"LD_LIBRARY_PATH": folders, "EMULATED_GPU_FOLDER": os.getcwd()}


def counts():
    """Of the process that ended last."""
    return json.loads(Path("report.json").read_text())


def ptx(architecture=90):
    return (BUILD / f"emulated/sm_{architecture}.ptx").read_text()


def status_of_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
    return child.exitcode


def in_a_child(test):
    """Gives a test a machine of its own, whose faults end only that test."""

    @functools.wraps(test)
    def run(**fixtures):
        assert status_of_child(lambda: test(**fixtures)) == 0

    return run


class Runtime:
    """Loads the emulated runtime into this process, and calls it as an application would."""

    def __init__(self, api):
        os.environ.update(environment(api))
        folder = BUILD / "emulated" / api
        self.api = api
        self._library = ctypes.CDLL(next(folder.glob("lib*.so.[17]")), ctypes.RTLD_GLOBAL)
        ctypes.CDLL(next((folder if api == "cuda" else PLUGINS).glob(f"libsameseed-{api}-*")))

    def __call__(self, name, *arguments):
        words = [ctypes.c_void_p(a) if a is None or isinstance(a, int) else a for a in arguments]
        assert getattr(self._library, self.api + name)(*words) == 0, name

    def new(self, name, *arguments, first=()):
        """Calls a function that has one output, which comes after `first`."""
        made = ctypes.c_void_p()
        self(name, *first, ctypes.byref(made), *arguments)
        return made.value

    def read(self, address, size, stream=None):
        bytes_ = ctypes.create_string_buffer(size)
        self("MemcpyAsync", bytes_, address, size, 4, stream)
        self("StreamSynchronize", stream)
        return bytes_.raw

    def counts(self):
        self._library.emulator_report()
        return counts()


class _Buffer(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("size", ctypes.c_uint64),
        ("memory", ctypes.c_int32),
        ("device", ctypes.c_int32),
        ("stream", ctypes.c_void_p),
    )


class Filler:
    """Fills GPU memory with a manifest's first tensor, through the C interface."""

    def __init__(self, api, manifest):
        self._c = ctypes.CDLL(BIN.parent / "lib/libsameseed.so")
        self._c.sameseed_last_error.restype = ctypes.c_char_p
        self._memory = {"cuda": 1, "hip": 2}[api]
        self._engine, self._model = ctypes.c_void_p(), ctypes.c_void_p()
        text = manifest.encode()
        assert self._c.sameseed_engine_new(None, 1, ctypes.byref(self._engine)) == 0
        size = ctypes.c_size_t(len(text))
        assert self._c.sameseed_model_parse(text, size, None, ctypes.byref(self._model)) == 0

    def __call__(self, address, device=0, stream=None):
        """Returns the error, which is empty for success."""
        buffer = ctypes.byref(_Buffer(address, 1 << 40, self._memory, device, stream))
        self._c.sameseed_fill(self._engine, self._model, None, None, None, buffer)
        return self._c.sameseed_last_error().decode()
