"""pip install from source. Each case that succeeds builds everything again."""

import os
import subprocess
import sys
from pathlib import Path

from installing import assert_works, install, output
from programs import ROOT


def test_pip_installs_from_a_git_url():
    install(sys.executable, f"git+file://{ROOT}")
    assert_works()


def test_pip_installs_the_sdist():
    output(sys.executable, "-m", "venv", "builder")
    subprocess.run(["builder/bin/pip", "install", "-q", "build"], check=True)
    subprocess.run(["builder/bin/python", "-m", "build", "--sdist", "-o", ".", ROOT], check=True)
    (sdist,) = Path().glob("sameseed-*.tar.gz")
    assert sdist.stat().st_size < 2 << 20
    install(sys.executable, sdist)
    assert_works()


def test_on_windows_the_build_says_so_at_once():
    output(sys.executable, "-m", "venv", "builder")
    subprocess.run(["builder/bin/pip", "install", "-q", "scikit-build-core"], check=True)
    code = "import sys, scikit_build_core.build as b; sys.platform = 'win32'; b.build_wheel('.')"
    builder = Path("builder/bin/python").absolute()
    result = subprocess.run([builder, "-c", code], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode != 0 and "does not support Windows" in result.stdout + result.stderr


def test_everything_that_is_missing_is_named_before_anything_is_compiled():
    hidden = {"PKG_CONFIG_LIBDIR": "/nowhere", "CMAKE_ARGS": "-DCMAKE_DISABLE_FIND_PACKAGE_TBB=ON"}
    result = subprocess.run(
        [sys.executable, "-m", "pip", "wheel", "--no-deps", f"git+file://{ROOT}"],
        capture_output=True,
        text=True,
        env=os.environ | hidden,
    )
    said = result.stdout + result.stderr
    assert result.returncode != 0 and "Building CXX" not in said
    assert "needs: TBB, libhwy, libisal, yaml-0.1, grpc++, protobuf, prometheus-cpp-pull\n" in said
    assert "apt-get install g++" in said and "scripts/build-wheel" in said
