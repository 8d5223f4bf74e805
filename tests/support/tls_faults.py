"""Each way for a TLS connection to go wrong, with the words that must explain it."""

import contextlib
import subprocess

from programs import Server, make_certificate

CAUSES = {
    "expired": "its certificate expired at",
    "early": "its certificate is not valid until",
    "authority": "unknown authority",
    "name": "not for the host name 127.0.0.1, but for DNS:elsewhere.test",
    "client certificate": "requires a client certificate",
    "plaintext client": "it uses TLS",
    "plaintext server": "it does not use TLS",
}
DATES = {
    "expired": ("20200101000000Z", "20210101000000Z"),
    "early": ("20980101000000Z", "20990101000000Z"),
}


def _redate(cert, signer, start, end):
    """Only openssl's `ca` command can choose a certificate's first day."""
    cert.with_name("index").touch()
    cert.with_name("ca.conf").write_text(
        "[ca]\ndefault_ca=c\n[c]\ndatabase=index\nnew_certs_dir=.\nrand_serial=yes\n"
        "default_md=sha256\npolicy=p\ncopy_extensions=copy\n[p]\ncommonName=supplied\n"
    )
    key, name = cert.with_suffix(".key"), "subjectAltName=IP:127.0.0.1"
    sign = ["-cert", signer[0], "-keyfile", signer[1], "-startdate", start, "-enddate", end]
    for command in (
        ["req", "-new", "-key", key, "-subj", "/CN=server", "-addext", name, "-out", "csr"],
        ["ca", "-batch", "-notext", "-config", "ca.conf", *sign, "-in", "csr", "-out", cert],
    ):
        subprocess.run(["openssl", *command], check=True, capture_output=True, cwd=cert.parent)


@contextlib.contextmanager
def server_with(fault, folder):
    """Yields the server, and the authority for its client to trust, or None for plaintext."""
    here = folder / fault
    here.mkdir()
    authority = make_certificate(here, "ca")
    names = "DNS:elsewhere.test" if fault == "name" else "IP:127.0.0.1"
    signer = make_certificate(here, "other") if fault == "authority" else authority
    cert, key = make_certificate(here, "server", signer, names)
    if fault in DATES:
        _redate(cert, signer, *DATES[fault])
    flags = [] if fault == "plaintext server" else ["--tls-cert", cert, "--tls-key", key]
    if fault == "client certificate":
        flags += ["--tls-client-ca", authority[0]]
    with Server(*flags) as server:
        yield server, None if fault == "plaintext client" else authority[0]
