"""Makes manylinux wheels of ones built in a conda environment.

conda-forge's libraries need a newer libstdc++ than old systems have, so the wheel brings its own,
which auditwheel never does. Two copies of a library in one process would bind to each other's
symbols, whatever their files are called. So every symbol of every bundled library is renamed
first, and auditwheel then bundles those private copies and checks what is left to the system.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from elftools.elf.elffile import ELFFile

# Every manylinux system has these, and a process must have only one unwinder.
FROM_THE_SYSTEM = {"libgcc_s.so.1", "libz.so.1"}
RUNTIME, PRIVATE_RUNTIME = "libstdc++.so.6", "libsameseed-c++.so.6"
# The private runtime's versions are no longer ones that the system has to provide.
PRIVATE_VERSIONS = {b"\0GLIBCXX_": b"\0OWN.CXX_", b"\0CXXABI_": b"\0OWNABI_"}
# auditwheel's own launcher looks in the interpreter's site-packages, and so misses pip's --user.
LAUNCHER = """#!python
import importlib.util, os, sys

site = os.path.dirname(os.path.dirname(importlib.util.find_spec("sameseed").origin))
program = os.path.join(site, "sameseed.scripts", "{name}")
os.execv(program, [program, *sys.argv[1:]])
"""


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True)


def is_binary(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"\x7fELF"


def libraries_of(binaries: list[Path], prefix: Path) -> dict[str, Path]:
    """The environment's libraries that the binaries need, directly or not, by soname."""
    found: dict[str, Path] = {}
    pending = list(binaries)
    while pending:
        for name in run("patchelf", "--print-needed", pending.pop()).split():
            path = prefix / "lib" / name
            if path.exists() and name not in found and name not in FROM_THE_SYSTEM:
                found[name] = path.resolve()
                pending.append(path)
    return found


def symbols_of(library: Path, arch: str) -> list[str]:
    listed = run(f"{arch}-conda-linux-gnu-nm", "-D", "--defined-only", library)
    names = re.findall(r"^\S+ [^A] ([^@\s]+)", listed, re.MULTILINE)  # A marks a version's name.
    return [name for name in names if name not in ("_init", "_fini", "_end", "_edata")]


def make_private(binary: Path, renames: Path) -> None:
    run("patchelf", "--replace-needed", RUNTIME, PRIVATE_RUNTIME, "--remove-rpath", binary)
    with binary.open("r+b") as file:
        section = ELFFile(file).get_section_by_name(".dynstr")
        strings = section.data()
        for version, private in PRIVATE_VERSIONS.items():
            strings = strings.replace(version, private)
        file.seek(section["sh_offset"])
        file.write(strings)
    run("patchelf", "--rename-dynamic-symbols", renames, binary)


def move_programs(contents: Path) -> None:
    """Into site-packages, where they share the libraries and the plug-ins of the extension."""
    for second_copy in contents.glob("*.data/data"):
        shutil.rmtree(second_copy)
    (contents / "sameseed.scripts").mkdir()
    for program in list(contents.glob("*.data/scripts/*")):
        program.rename(contents / "sameseed.scripts" / program.name)
        program.write_text(LAUNCHER.format(name=program.name))
        program.chmod(0o755)


def copy_licences(libraries: list[Path], prefix: Path, linked_in: list[Path], folder: Path) -> None:
    """Of the packages that have those libraries, and of those whose records are `linked_in`."""
    for record in (*(prefix / "conda-meta").glob("*.json"), *linked_in):
        package = json.loads(record.read_text())
        files = {prefix / file for file in package["files"]}
        if files.isdisjoint(libraries) and record not in linked_in:
            continue
        to = folder / package["name"]
        to.mkdir(parents=True)
        (to / "NOTICE").write_text(
            "{name} {version}, from conda-forge: {license}\n".format(**package)
        )
        for text in Path(package["extracted_package_dir"], "info/licenses").rglob("*"):
            if text.is_file():
                shutil.copyfile(text, to / text.name)
    for built_from_source in prefix.glob("licences/*"):
        shutil.copytree(built_from_source, folder / built_from_source.name)


def bundle(wheel: Path, options: argparse.Namespace, scratch: Path) -> None:
    arch, prefix = options.arch, options.prefix.resolve()
    strip = [f"{arch}-conda-linux-gnu-strip", "--strip-unneeded"]
    run("wheel", "unpack", "-d", scratch / "unpacked", wheel)
    (contents,) = (scratch / "unpacked").iterdir()
    move_programs(contents)
    binaries = [path for path in contents.rglob("*") if path.is_file() and is_binary(path)]
    run(*strip, *binaries)
    libraries = libraries_of(binaries, prefix)
    renames = scratch / "renames"
    symbols = {symbol for library in libraries.values() for symbol in symbols_of(library, arch)}
    renames.write_text("".join(f"{symbol} {symbol}.sameseed\n" for symbol in sorted(symbols)))

    private = scratch / "private"
    private.mkdir()
    for name, library in libraries.items():
        copy = private / (PRIVATE_RUNTIME if name == RUNTIME else name)
        run(*strip, "-o", copy, library)
        run("patchelf", "--set-soname", copy.name, copy)
    for binary in (*binaries, *private.iterdir()):
        make_private(binary, renames)
    (metadata,) = contents.glob("*.dist-info")
    copy_licences(
        list(libraries.values()), prefix, options.linked_in, metadata / "licenses/bundled"
    )

    run("wheel", "pack", "-d", scratch, contents)
    # auditwheel takes no name of another processor's platform, so it finds the oldest that fits.
    repair = ["auditwheel", "repair", "--plat", "auto", "-w", options.output, scratch / wheel.name]
    environment = {**os.environ, "AUDITWHEEL_LD_LIBRARY_PATH": str(private)}
    subprocess.run(repair, check=True, env=environment)
    (repaired,) = options.output.glob(wheel.name.replace(f"linux_{arch}", "manylinux*"))
    if min(map(int, re.findall(r"manylinux_2_(\d+)", repaired.name))) > 28:
        raise SystemExit(f"{repaired.name} needs a later glibc than 2.28")
    run("wheel", "tags", "--remove", f"--platform-tag=manylinux_2_28_{arch}", repaired)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("arch")
    parser.add_argument("prefix", type=Path, help="the environment that has the libraries")
    parser.add_argument("output", type=Path)
    parser.add_argument("wheels", type=Path, nargs="+")
    parser.add_argument("--linked-in", type=Path, nargs="*", default=[], help="conda's records")
    arguments = parser.parse_args()
    for path in arguments.wheels:
        with tempfile.TemporaryDirectory() as temporary:
            bundle(path, arguments, Path(temporary))
