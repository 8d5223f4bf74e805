"""TLS, tokens and listening."""

import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

import tls_faults
from programs import BIN, ENVIRONMENT, Server, make_certificate, one, run, wait_until

HASH = ["hash", *one("normal", [9])]


def refused(*flags, status):
    result = subprocess.run(
        [BIN / "sameseed-server", *flags],
        capture_output=True,
        text=True,
        timeout=30,
        env=ENVIRONMENT,
    )
    assert result.returncode == status and "listening" not in result.stdout
    return result.stderr


def in_a_network_of_its_own(script):
    """Runs a shell script where there is nothing to reach but itself, at 192.0.2.1 too."""
    if not shutil.which("ip") or subprocess.run(["unshare", "-rn", "true"]).returncode:
        pytest.skip("no network namespaces here")
    setup = "ip link set lo up; ip address add 192.0.2.1/32 dev lo; "
    environment = {**ENVIRONMENT, "PATH": f"{BIN}:{ENVIRONMENT['PATH']}"}
    shell = ["unshare", "-rn", "sh", "-c", setup + script]
    return subprocess.run(shell, capture_output=True, text=True, timeout=60, env=environment)


def test_mutual_tls_admits_only_signed_clients(tmp_path):
    authority, other = make_certificate(tmp_path, "ca"), make_certificate(tmp_path, "other")
    cert, key = make_certificate(tmp_path, "server", authority)
    friend, stranger = (
        make_certificate(tmp_path, "a", authority),
        make_certificate(tmp_path, "b", other),
    )
    flags = ["--tls-cert", cert, "--tls-key", key, "--tls-client-ca", authority[0]]
    with Server(*flags, "--health-listen", "127.0.0.1:0") as server:
        ask = [*HASH, "--server", server.address.replace("127.0.0.1", "localhost")]
        trusting = ["--tls-ca", authority[0]]
        as_friend = ["--tls-cert", friend[0], "--tls-key", friend[1]]
        assert run(*ask, *trusting, *as_friend).stdout == run(*HASH).stdout
        as_stranger = ["--tls-cert", stranger[0], "--tls-key", stranger[1]]
        wrong = [[], trusting, [*trusting, *as_stranger], ["--tls-ca", other[0], *as_friend]]
        with ThreadPoolExecutor(len(wrong)) as pool:
            list(pool.map(lambda more: run(*ask, *more, status=3), wrong))
        assert (
            subprocess.run([BIN / "sameseed-server", "--probe", server.ready["health"]]).returncode
            == 0
        )
    assert (
        subprocess.run([BIN / "sameseed-server", "--probe", server.ready["health"]]).returncode == 3
    )


def test_certificates_reload_and_a_broken_rotation_is_ridden_out(tmp_path):
    old, new = make_certificate(tmp_path, "old"), make_certificate(tmp_path, "new")
    cert, key = make_certificate(tmp_path, "server", old)
    next_cert, next_key = make_certificate(tmp_path, "next", new)
    with Server("--tls-cert", cert, "--tls-key", key) as server:
        next_cert.replace(cert)
        wait_until(lambda: server.log("reload_failed"))
        run(*HASH, "--server", server.address, "--tls-ca", old[0])
        next_key.replace(key)
        wait_until(lambda: server.log("certificates_reloaded"))
        run(*HASH, "--server", server.address, "--tls-ca", new[0])
    assert "is not the key of" in refused("--tls-cert", cert, "--tls-key", old[1], status=2)


def test_tokens_are_required_and_never_logged(tmp_path):
    (tmp_path / "tokens").write_bytes(b"\xef\xbb\xbffirst-secret\r\n\r\n# b\r\nsecond-secret\r\n")
    (tmp_path / "right").write_text("# Ours.\nsecond-secret\n")
    (tmp_path / "wrong").write_text("# b\nsecond-secre")
    with Server("--token-file", "tokens") as server:
        run(*HASH, "--server", server.address, "--token-file", "right")
        for flags in ([], ["--token-file", "wrong"]):
            assert "bearer token" in run(*HASH, "--server", server.address, *flags, status=3).stderr
        server.stop()
        assert "secre" not in server.log_text()


def test_beyond_loopback_there_is_a_warning_and_no_token_in_the_clear(tmp_path):
    (tmp_path / "token").write_text("secret")
    result = in_a_network_of_its_own(
        "sameseed-server --listen 192.0.2.1:7 --token-file token; echo server $?; "
        "sameseed-server --listen 192.0.2.1:7 & "
        "sameseed info --server 192.0.2.1:7 --token-file token; echo client $?; "
        "sameseed info --server 192.0.2.1:7 >/dev/null; echo plain $?; kill $!; wait; "
        "sameseed-server & sameseed info --server localhost >/dev/null; kill $!; wait"
    )
    for line in ("server 2", "client 2", "plain 0", "listening on 127.0.0.1:50051"):
        assert line in result.stdout
    assert "never sent beyond loopback" in result.stderr
    assert result.stderr.count('"event":"no_tls"') == 1


def test_a_port_in_use_is_an_error(server):
    assert "already in use" in refused("--listen", server.address, status=3)
    assert "already in use" in refused(
        "--listen", "127.0.0.1:0", "--metrics-listen", server.address, status=3
    )


def test_a_failed_handshake_names_its_cause(tmp_path):
    def complaint(fault):
        with tls_faults.server_with(fault, tmp_path) as (server, authority):
            trust = ["--tls-ca", authority] if authority else []
            errors = run(*HASH, "--server", server.address, *trust, status=3).stderr
            assert bool(server.log("certificate_not_valid")) == (fault in tls_faults.DATES)
        return errors

    with ThreadPoolExecutor(len(tls_faults.CAUSES)) as pool:  # Each client tries for some seconds.
        complaints = pool.map(complaint, tls_faults.CAUSES)
    for cause, errors in zip(tls_faults.CAUSES.values(), complaints, strict=True):
        assert cause in errors


def test_grpcs_own_forms_of_address_work(server, tmp_path):
    expected = run(*HASH).stdout
    port = server.address.split(":")[1]
    for address in (f"dns:localhost:{port}", f"dns:///localhost:{port}"):
        assert run(*HASH, "--server", address).stdout == expected
    with Server(listen=f"unix:{tmp_path}/s.sock") as first:
        first.kill()  # Which leaves its socket's file behind.
        with Server(listen="unix:s.sock"):
            for address in ("unix:s.sock", f"unix://{tmp_path}/s.sock"):
                assert run(*HASH, "--server", address).stdout == expected
