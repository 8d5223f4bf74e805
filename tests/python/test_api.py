"""sameseed.tensor and Manifest, in this process and from servers."""

import os
import pickle
import signal
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import sameseed
import tls_faults
from faults import odd_replica, proxy
from programs import STORED, Server, make_certificate, one, raw, report

TOP = 2**64 - 1


def test_tensors_are_the_clis():
    array = sameseed.tensor(
        "normal(std=0.02)", (30, 70), seed=TOP, offset=TOP, name="w", dtype="bf16"
    )
    assert array.dtype == ml_dtypes.bfloat16 and array.shape == (30, 70)
    flags = one(
        "normal(std=0.02)", [30, 70], "--offset", TOP, "--name", "w", "--dtype", "bf16", seed=TOP
    )
    assert array.tobytes() == raw(*flags)


def test_arguments_may_be_spelt_as_numpy_spells_them():
    whole = sameseed.tensor("uniform", np.array([6, 8]), seed=np.uint64(3), dtype=np.float16)
    part = sameseed.tensor("uniform", "6x8", seed=3, dtype="half", slice=np.s_[2:, :5])
    np.testing.assert_array_equal(part, whole[2:, :5])
    assert sameseed.tensor("ones", (), seed=0).shape == ()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({"seed": TOP + 1}, "seed"),
        ({"seed": -1}, "seed"),
        ({"seed": None}, "seed: must be an integer"),
        ({"seed": 1, "dtype": "complex64"}, "unknown dtype"),
        ({"seed": 1, "slice": np.s_[::2]}, "step"),
        ({"seed": 1, "zero_rows": "12"}, "list of indices"),
        ({"seed": 1, "zero_rows": [True, False]}, "list of indices"),
        ({"seed": 1, "then": [3]}, "must be text"),
        ({"seed": 1, "then": "log(x)", "name": "w"}, "w: then: at element"),
    ],
)
def test_bad_input_is_a_value_error(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        sameseed.tensor("normal", 99, **arguments)


def test_manifests_load_save_and_pickle(server):
    manifest = sameseed.Manifest.load(STORED / "model.yaml")
    manifest.save("copy.yaml")
    assert pickle.loads(pickle.dumps(manifest)) == sameseed.Manifest.load(Path("copy.yaml"))
    assert manifest.digest(seed=5) == report("hash", "copy.yaml", "--seed", 5)["digest"]
    assert manifest.digest(server=server.address) == manifest.digest()
    remote = manifest.arrays(server=server.address)
    assert {k: v.tobytes() for k, v in manifest.arrays().items()} == {
        k: v.tobytes() for k, v in remote.items()
    }
    with pytest.raises(sameseed.InputError, match="<manifest>:2: w: shape: is missing"):
        sameseed.Manifest("tensors:\n  w: {init: ones}")


def test_the_gil_is_released_and_ctrl_c_is_heard():
    endless = sameseed.Manifest("seed: 1\ntensors: {w: {shape: 1000000x100000000, init: normal}}")
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()  # Needs the GIL to fire.
    with pytest.raises(KeyboardInterrupt):
        endless.digest()


def fetch(server, rows=1500):
    return sameseed.tensor("normal", (rows, 1000), seed=1, server=server)


def test_a_broken_stream_resumes(server):
    before = server.metric("sent_bytes_total")
    # Far more than gRPC buffers, since what it has not yet delivered is lost with the connection.
    whole, cut = 60_000_000, 50_000_000
    with proxy(server.address, "cut", cut) as (address, struck):
        np.testing.assert_array_equal(fetch(address, 15_000), fetch(None, 15_000))
    assert struck.is_set() and server.metric("sent_bytes_total") - before < cut + whole - 1_000_000


def test_damage_faults_and_other_formats_are_caught(server):
    with (
        proxy(server.address, "flip", 3_000_000) as (address, _),
        pytest.raises(sameseed.DataLossError),
    ):
        fetch(address)
    with odd_replica(server.address, seed_error=1) as faulty, pytest.raises(sameseed.DataLossError):
        fetch(sameseed.Server(faulty, confirm=True))
    with odd_replica(server.address, formats=[2], seed_error=1) as later:
        for _ in range(4):
            np.testing.assert_array_equal(fetch([later, server.address]), fetch(None))
        with pytest.raises(sameseed.ServerError, match="does not serve format 1"):
            fetch(later)


def test_tls_tokens_and_a_server_that_is_gone(tmp_path):
    authority = make_certificate(tmp_path, "ca")
    cert, key = make_certificate(tmp_path, "server", authority)
    Path("token").write_text("secret\n")
    with Server("--tls-cert", cert, "--tls-key", key, "--token-file", "token") as server:
        secure = sameseed.Server(
            server.address, tls_ca=authority[0], token_file="token", patience=0.3
        )
        np.testing.assert_array_equal(fetch(secure), fetch(None))
        with pytest.raises(ConnectionError, match="bearer token"):
            fetch(sameseed.Server(server.address, tls_ca=authority[0]))
    with pytest.raises(ConnectionError, match=server.address):
        fetch(secure)


@pytest.mark.parametrize(("fault", "cause"), tls_faults.CAUSES.items())
def test_a_failed_handshake_names_its_cause(fault, cause, tmp_path):
    with (
        tls_faults.server_with(fault, tmp_path) as (server, authority),
        pytest.raises(sameseed.ServerError, match=cause),
    ):
        fetch(sameseed.Server(server.address, tls_ca=authority, patience=0.3))


def test_a_unix_socket_and_a_frozen_replica(tmp_path):
    with Server(listen=f"unix:{tmp_path}/s") as local, Server() as frozen:
        frozen.process.send_signal(signal.SIGSTOP)
        np.testing.assert_array_equal(fetch([frozen.address, local.address]), fetch(None))
