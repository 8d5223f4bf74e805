"""The conformance suite, the command line and the server, on the emulated GPUs."""

import subprocess
from pathlib import Path

import pytest
from emulated import PLUGINS, counts, each_api, environment, needs_emulator, ptx

from programs import BIN, ENVIRONMENT, STORED, Server, one, raw, run, wait_until

pytestmark = needs_emulator
SMALL = one("normal", [300, 1000])
# 48 MiB, in the kernel that takes the emulator the least time for a byte.
LARGE = one("uniform", [6, 1 << 20], "--dtype", "f64")
LARGE_SHIPMENTS = 3


def gen(*flags, api="cuda", **options):
    return run("gen", *flags, "-o", "-", env=environment(api), text=False, **options)


def is_serving(server):
    probe = [BIN / "sameseed-server", "--probe", server.address]
    return subprocess.run(probe, capture_output=True).returncode == 0


@pytest.mark.parametrize(
    ("api", "tests"),
    [
        ("cuda", "*/Cuda"),
        ("cuda", "*KnownAnswers/ServerWithCuda"),
        ("hip", "*KnownAnswers/Hip:*AnyAlignment/Hip"),
    ],
)
def test_the_conformance_suite(api, tests):
    suite = [BIN / "conformance_tests", f"--gtest_filter={tests}"]
    printed = subprocess.check_output(suite, env=ENVIRONMENT | environment(api), text=True)
    assert "[       OK ]" in printed and "SKIPPED" not in printed


def test_first_use_reaches_every_kernel_in_few_calls_and_leaves_nothing_behind():
    run("info", "--device", "cuda:1", env=environment())
    made = counts()
    assert made["kernels_launched"] == made["kernels"] == ptx().count(".entry")
    assert made["launches"] <= 100 and made["waits"] <= 10
    assert made["contexts"] == [1] and made["allocations"] == 0


def test_the_code_for_the_oldest_gpus_passes_the_self_test():
    Path("device.ptx").write_text(ptx(75))
    assert "cuda:0 (emulated)" in run("info", "--device", "cuda:0", env=environment()).stdout


@each_api
def test_both_gpus_write_a_released_lock_again(api):
    flags = ["-o", STORED / "model.lock", "--check", "--device", api]
    run("lock", STORED / "model.yaml", *flags, env=environment(api))
    assert counts()["contexts"] == [0, 1]


@each_api
def test_the_device_gpu_is_whichever_kind_the_machine_has(api):
    assert f"{api}:0 (emulated)" in run("info", "--device", "gpu:0", env=environment(api)).stdout


def test_bytes_for_the_host_take_one_wait_for_each_16_mib():
    run("info", "--device", "cuda:0", env=environment())
    first_use = counts()["waits"]
    expected, flags = raw(*LARGE), ["--device", "cuda:0", "--strict-device"]

    def check_waits():
        assert counts()["waits"] - first_use == LARGE_SHIPMENTS
        assert counts()["overlapped_waits"] >= LARGE_SHIPMENTS - 1

    assert gen(*LARGE, *flags, "--threads", 1).stdout == expected
    check_waits()
    with Server(*flags, "--threads", 1, env=environment()) as server:
        assert raw(*LARGE, "--server", server.address) == expected
    check_waits()


def test_a_reader_that_leaves_does_not_harm_the_next():
    with Server("--device", "cuda:0", "--strict-device", env=environment()) as server:
        command = [BIN / "sameseed", "gen", *map(str, LARGE), "--server", server.address, "-o", "-"]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as reader:
            reader.stdout.read(1)
            reader.kill()
        assert raw(*SMALL, "--server", server.address) == raw(*SMALL)
    assert counts()["allocations"] == 0


def test_a_server_outlives_a_shortage_of_memory():
    run("info", "--device", "cuda:0", env=environment())
    first_use = counts()["launches"]
    with Server("--device", "cuda:0", env=environment()) as server:
        Path("short-of-memory").touch()
        assert raw(*SMALL, "--server", server.address) == raw(*SMALL)
        assert "out of memory; this GPU stays in use" in server.log_text()
        Path("short-of-memory").unlink()
        assert raw(*SMALL, "--server", server.address) == raw(*SMALL) and is_serving(server)
    assert counts()["launches"] > first_use


def test_a_ruined_gpu_has_its_work_redone_and_its_server_stops_serving():
    with Server("--device", "cuda:0", env=environment()) as server:
        Path("ruined").touch()
        assert raw(*LARGE, "--server", server.address) == raw(*LARGE)
        assert server.log_text().count("this GPU is set aside") == 1
        wait_until(lambda: not is_serving(server))


def test_without_a_driver_no_plugin_is_loaded_and_nothing_warns():
    info = run("info", env={"LD_LIBRARY_PATH": str(PLUGINS), "LD_DEBUG": "files"})
    if "no GPU driver" not in info.stdout or "ROCm is not installed" not in info.stdout:
        pytest.skip("this machine has a driver")
    assert "libsameseed-" not in info.stderr and "WARNING" not in info.stderr
