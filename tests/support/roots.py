"""Fresh Debian systems in folders. All of this needs root."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}


def fresh_debian(root, release):
    """From this machine's own mirror, and set up to reach that as this machine does."""
    listed = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Release: bookworm"]
    mirror = subprocess.check_output(listed, text=True).split()[0]
    bootstrap = ["debootstrap", "--variant=minbase", "--include=ca-certificates"]
    subprocess.run([*bootstrap, release, root, mirror], check=True, stdout=subprocess.DEVNULL)
    shutil.copytree("/etc/apt/apt.conf.d", root / "etc/apt/apt.conf.d", dirs_exist_ok=True)
    for file in ("etc/hosts", "etc/resolv.conf", "etc/ssl/certs/ca-certificates.crt"):
        shutil.copy(f"/{file}", root / file)


def inside(root, *command, user="0:0"):
    """The mounts live in a namespace of their own, and so end with the command."""
    script = (
        'mount -t proc proc "$0/proc" && '
        'mount -t devpts -o newinstance,ptmxmode=666 devpts "$0/dev/pts" && '
        'exec chroot --userspec "$@"'
    )
    return ["unshare", "--mount", "sh", "-c", script, root, user, root, *command]


needs_root = pytest.mark.skipif(
    os.geteuid() != 0 or "bookworm" not in Path("/etc/os-release").read_text(),
    reason="needs root on Debian 12",
)
