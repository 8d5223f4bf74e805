"""nginx and HAProxy in front of two replicas, on loopback."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from programs import ROOT, free_port, wait_until

# The least that each proxy needs, so that everything else is at its default.
DEFAULTS = {
    "nginx": """events {} http {
        upstream s { server 127.0.0.1:50051; server 127.0.0.1:50052; }
        server { listen 127.0.0.1:50050 http2; location / { grpc_pass grpc://s; } } }""",
    "haproxy": """listen s
        mode http
        bind 127.0.0.1:50050 proto h2
        server a 127.0.0.1:50051 proto h2
        server b 127.0.0.1:50052 proto h2\n""",
}
DEPLOYED = {"nginx": "nginx.conf", "haproxy": "haproxy.cfg"}


def installed(program):
    return shutil.which(program) or shutil.which(program, path="/usr/sbin")


def deployed(program):
    return (ROOT / "deploy/proxies" / DEPLOYED[program]).read_text()


def impatient(program):
    """The defaults, but a second of silence ends a call, where nginx would allow a minute."""
    if program == "nginx":
        return DEFAULTS[program].replace("grpc_pass", "grpc_read_timeout 1s; grpc_pass")
    return DEFAULTS[program] + "timeout server 1s\n"


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def behind(program, config, first, second):
    """Runs a proxy whose configuration names ports 50050 to 50052, and yields its address."""
    port = free_port()
    ports = {"50050": f"127.0.0.1:{port}", "50051": first, "50052": second}
    config = config.replace("127.0.0.1:5005", "@5005")
    for old, address in ports.items():
        config = config.replace(f"@{old}", address)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config")
        arguments = ["-db", "-f", path]
        if program == "nginx":
            kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
            scratch = "".join(f"{kind}_temp_path {folder}/{kind}; " for kind in kinds)
            config = config.replace("http {", f"http {{ access_log off; {scratch}")
            alone = f"daemon off; master_process off; pid {folder}/pid;"
            if os.geteuid() == 0:  # Or it looks for a group named nobody, which Debian lacks.
                alone += "user root;"
            arguments = ["-e", "stderr", "-c", path, "-g", alone]
        path.write_text(config)
        with subprocess.Popen([installed(program), *arguments]) as process:
            try:
                wait_until(lambda: process.poll() is not None or _is_listening(port))
                assert process.poll() is None
                yield ports["50050"]
            finally:
                process.kill()
