"""Runs the code on each page of the manual, in order, in a folder that has only `examples`.

- A `sh` or `python` block is run. A command with the comment "Exits 1." must do that.
- A block whose first line is a comment with a file's name is saved under that name.
- A `text` block is what the block before it printed, where `...` stands for anything.
- `<!-- run by FILE -->` before a block leaves it to that file; `<!-- needs a GPU -->` skips it.
- `<!-- needs MODULE -->` skips the page where that is not installed.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from programs import BIN, EXAMPLES, ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/**/*.md")), ROOT / "bench/README.md"]
BLOCK = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "PET_LOCAL_ADDR": "127.0.0.1", "HF_HUB_OFFLINE": "1"}


def end_group(leader):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def run_shell(code, cleanup):
    """What it starts in the background lasts until the page ends."""
    code = re.sub(r"^(.*\S) +# Exits (\d)\.$", r"\1 && exit 99 || test $? = \2", code, flags=re.M)
    shell = subprocess.Popen(["bash", "-e", "-o", "pipefail", "-c", code], start_new_session=True)
    cleanup.callback(end_group, shell.pid)
    assert shell.wait(600) == 0, code


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_page_runs_as_written(page, capfd, monkeypatch):
    text = page.read_text()
    for module in re.findall(r"<!-- needs (\w+) -->", text):
        pytest.importorskip(module)
    shutil.copytree(EXAMPLES, "examples")
    shutil.copytree(ROOT / "deploy", "deploy")
    folders = [BIN, Path(sys.executable).parent, os.environ["PATH"]]
    for name, value in {**ON_LOOPBACK, "PATH": os.pathsep.join(map(str, folders))}.items():
        monkeypatch.setenv(name, value)

    names = {"__name__": "snippet"}
    with contextlib.ExitStack() as cleanup:
        for mark, language, code in BLOCK.findall(text):
            if mark.startswith("run by "):
                assert (ROOT / mark.removeprefix("run by ")).exists()
            elif mark == "needs a GPU" or not language:
                assert language or not re.search(r"^(sameseed|python|scripts/)", code, re.M)
            elif file := re.match(r"# ([\w-]+\.\w+)\n", code):
                Path(file[1]).write_text(code)
            elif language == "text":
                printed = "".join(capfd.readouterr())
                for line in code.splitlines():
                    assert re.search(".*".join(map(re.escape, line.split("..."))), printed), printed
            elif language == "sh":
                run_shell(code, cleanup)
            else:
                assert language == "python", f"nothing runs this block:\n{code}"
                exec(compile(code, str(page), "exec"), names)
