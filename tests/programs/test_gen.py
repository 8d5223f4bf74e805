"""gen, hash, stats and info: their outputs, read back by the libraries that own the formats."""

import functools
import hashlib
import io
import json
import lzma
import operator
import os
import pty
import resource
import signal
import struct
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors import deserialize
from safetensors.numpy import load_file

from programs import BIN, EXAMPLES, SLOW, STORED, command, one, raw, report, run, start, wait_until

MODEL = STORED / "model.yaml"


def xz_crc(data):
    packed = lzma.compress(data, check=lzma.CHECK_CRC64, preset=0)
    index_size = (struct.unpack("<I", packed[-8:-4])[0] + 1) * 4
    return packed[-20 - index_size : -12 - index_size][::-1].hex()


def test_gpt2_from_a_server_is_the_local_file(server):
    run("gen", EXAMPLES / "gpt2.yaml", "--server", server.address, "-o", "remote.safetensors")
    run("gen", EXAMPLES / "gpt2.yaml", "--threads", 3, "-o", "local.safetensors")
    assert subprocess.run(["cmp", "remote.safetensors", "local.safetensors"]).returncode == 0
    weights = load_file("remote.safetensors")
    assert sum(array.size for array in weights.values()) == 124_439_808
    assert weights["transformer.wpe.weight"].std() == pytest.approx(0.02, rel=0.01)
    os.remove("remote.safetensors")
    os.remove("local.safetensors")


def test_checksums_and_digest_follow_their_definitions():
    printed = report("gen", MODEL, "-o", "m.safetensors")
    stored = dict(deserialize(Path("m.safetensors").read_bytes()))
    message = b"sameseed-digest-1\n"
    for tensor in sorted(printed["tensors"], key=lambda t: t["name"].encode()):
        assert tensor["crc64"] == tensor["share"] == xz_crc(bytes(stored[tensor["name"]]["data"]))
        for text in (tensor["name"], tensor["dtype"]):
            message += struct.pack("<Q", len(text)) + text.encode()
        numbers = [len(tensor["shape"]), *tensor["shape"], int(tensor["crc64"], 16)]
        message += struct.pack(f"<{len(numbers)}Q", *numbers)
    assert printed["digest"] == hashlib.sha256(message).hexdigest()
    assert printed == report("hash", MODEL)


def test_tensors_are_aligned_to_their_element_size():
    run("gen", MODEL, "-o", "m.safetensors")
    data = Path("m.safetensors").read_bytes()
    length = struct.unpack("<Q", data[:8])[0]
    header = json.loads(data[8 : 8 + length])
    assert header.pop("__metadata__") == {"format": "pt"}
    for entry in header.values():
        size = {"I64": 8, "F32": 4, "BF16": 2, "F16": 2, "F8_E4M3": 1}[entry["dtype"]]
        assert (8 + length + entry["data_offsets"][0]) % size == 0


@pytest.mark.parametrize("shape", [[], [5], [3, 0], [12, 345]])
def test_npy_is_what_numpy_writes(shape):
    run("gen", *one("normal", shape), "-o", "w.npy")
    expected = io.BytesIO()
    np.save(expected, np.frombuffer(raw(*one("normal", shape)), "<f4").reshape(shape))
    assert Path("w.npy").read_bytes() == expected.getvalue()


@pytest.mark.parametrize("name", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "bfloat16", "float16"])
def test_rounding_equals_ml_dtypes_at_every_boundary(name):
    name = name if "float" in name else f"float8_{name}"
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    with np.errstate(invalid="ignore"):
        codes = np.arange(256**dtype.itemsize).astype(f"u{dtype.itemsize}").view(dtype).astype("f8")
    held = np.unique(codes[np.isfinite(codes)])
    points = np.concatenate([held[1:-1], (held[1:] + held[:-1]) / 2]).astype("f4")
    values = np.concatenate([np.nextafter(points, -np.inf), points, np.nextafter(points, np.inf)])
    tensor = {
        "shape": [len(values)],
        "init": f"literal({values.astype('f8').tolist()})",
        "dtype": name,
    }
    Path("m.json").write_text(json.dumps({"seed": 0, "tensors": {"w": tensor}}))
    assert raw("m.json") == values.astype(dtype).tobytes()


@pytest.mark.parametrize("axis", [0, 1])
def test_shares_of_shards_add_up_to_the_whole(axis, server):
    whole = report("hash", MODEL)["tensors"]
    shards = [
        report("hash", MODEL, "--shard", f"{r}/4@{axis}", "--server", server.address)
        for r in range(4)
    ]
    assert shards[0]["digest"] is None
    for index, tensor in enumerate(whole):
        shares = [int(shard["tensors"][index]["share"], 16) for shard in shards]
        assert functools.reduce(operator.xor, shares) == int(tensor["crc64"], 16)


def test_a_slice_of_a_vast_tensor_costs_its_own_size():
    vast = one("bits", [2**30, 2**30], "--slice", "1073741823:,1073741820:")
    assert raw(*vast) == raw(*one("bits", [4], "--offset", 2**60 - 4))


def test_ties_change_no_checksum():
    plain = report("hash", MODEL)
    with_ties = report("gen", MODEL, "--write-ties", "-o", "m.safetensors")
    assert with_ties["digest"] == plain["digest"]
    assert len(with_ties["tensors"]) == len(plain["tensors"]) + 1
    assert raw(MODEL, "--only", "head.weight") == raw(MODEL, "--only", "embed.*")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ([*one("normal", [2], "--dtype", "bf16"), "-o", "w.npy"], ".safetensors"),
        ([MODEL, "-o", "w.bin"], "holds one tensor"),
        (one("normal", [2], seed=2**64), "--seed"),
        (one("normal", [2], seed=-1), "--seed"),
        (["--init", "normal", "--shape", "2"], "no default seed"),
        (
            one("normal", [2], "--dtype", "f8_e5m2", "--scaling", "static"),
            "Only supports dynamic scaling",
        ),
        (
            [*one("normal", [9], "--name", "w", "--then", "log(x)"), "-o", "w.npy"],
            "w: then: at element",
        ),
        (one("normal", [2], "--slice", "0:3"), "overruns"),
        (one("normal", [2], "--threads", "0"), "--threads"),
        ([MODEL, "--only", "embed.wieght"], 'did you mean "embed.weight"?'),
        ([MODEL, "--sead", "1"], 'did you mean "--seed"?'),
        (["absent.yaml"], "absent.yaml: no such file"),
        ([STORED / "model.safetensors"], "only verify and diff read weights"),
        (one("語" * 50, [2]), '語"...'),
    ],
)
def test_bad_input_exits_2_and_writes_nothing(arguments, complaint):
    assert complaint in run("gen", *arguments, status=2).stderr
    assert not os.listdir()


class TestAnExistingFileSurvives:
    @pytest.fixture(autouse=True)
    def _existing(self, _in_a_scratch_folder):
        Path("w.bin").write_text("precious")
        yield
        assert os.listdir() == ["w.bin"]
        assert Path("w.bin").read_text() == "precious"

    @pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
    def test_a_signal(self, stop):
        process = start("gen", *one("normal", [10**8], *SLOW), "-o", "w.bin")
        wait_until(lambda: int(Path(f"/proc/{process.pid}/io").read_text().split()[3]) > 0)
        process.send_signal(stop)
        process.communicate()
        assert process.returncode == -stop
        if stop == signal.SIGKILL and BIN.name == "portable":  # The next run clears what is left.
            run("gen", *one("normal", [1]), "-o", "next.bin")
            os.unlink("next.bin")

    def test_a_write_that_fails(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

        result = run("gen", *one("normal", [10**6]), "-o", "w.bin", status=3, preexec_fn=limit)
        assert "cannot write w.bin" in result.stderr

    def test_too_little_disk_space(self):
        assert "disk space" in run("gen", *one("normal", [2**50]), "-o", "w.bin", status=3).stderr


def test_a_full_disk_and_a_closed_pipe_exit_3():
    assert "No space" in run("gen", *one("normal", [9]), "-o", "/dev/full", status=3).stderr
    process = start("gen", *one("normal", [2**40]), "-o", "-")
    process.stdout.close()
    assert b"Broken pipe" in process.stderr.read()
    assert process.wait() == 3


def on_a_terminal(*arguments, until=None):
    ours, theirs = pty.openpty()
    process = subprocess.Popen(command(*arguments), stdout=theirs, stderr=theirs)
    os.close(theirs)
    text = b""
    try:
        while until is None or until.encode() not in text:
            text += os.read(ours, 4096)
    except OSError:
        pass  # The program has ended.
    process.kill()
    process.wait()
    os.close(ours)
    return text.decode()


def test_a_terminal_gets_progress_and_a_histogram():
    assert "B/s" in on_a_terminal("hash", *one("normal", [2**45]), until=" left")
    assert "|#####" in on_a_terminal("stats", *one("normal", [9999]))
    assert run("hash", *one("normal", [10**9])).stderr == ""


def test_statistics_equal_numpys_here_and_on_a_server(server):
    request = one("truncated_normal(5, 2)", [700, 500], "--dtype", "f16")
    values = np.frombuffer(raw(*request), "f2").astype("f8")
    printed = report("stats", *request, "--bins", 7)
    assert printed == report("stats", *request, "--bins", 7, "--server", server.address)
    (stats,) = printed["tensors"]
    assert (stats["min"], stats["max"], stats["amax"]) == (values.min(), values.max(), values.max())
    assert stats["mean"] == pytest.approx(values.mean(), rel=1e-14)
    assert stats["std"] == pytest.approx(values.std(), rel=1e-13)
    assert stats["expected_std"] == pytest.approx(2 * 0.87962566103423978, rel=1e-8)
    assert stats["histogram"] == np.histogram(values, 7)[0].tolist()


@pytest.mark.parametrize("shape", [(70, 40), (40, 70), (33, 5, 9)])
def test_orthogonal_is_the_qr_of_the_tensors_own_normals(shape):
    def matrix(init):
        values = np.frombuffer(raw(*one(init, shape)), "f4").reshape(shape[0], -1).astype("f8")
        return values.T if values.shape[0] < values.shape[1] else values

    q, r = np.linalg.qr(matrix("normal"))
    np.testing.assert_allclose(matrix("orthogonal(gain=2)"), 2 * q * np.sign(np.diag(r)), atol=2e-5)


def test_cuda_without_a_gpu_says_why_and_auto_falls_back():
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    assert (
        "cannot use CUDA: " in run("hash", MODEL, "--device", "cuda", status=3, env=hidden).stderr
    )
    assert "cpu:" in run("info", "--device", "auto", env=hidden).stdout
    assert {"name": "cpu:scalar", "result": "passed"}.items() <= next(
        backend for backend in report("selftest")["backends"] if backend["name"] == "cpu:scalar"
    ).items()
