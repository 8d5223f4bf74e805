"""The manual builds, and its references are complete."""

import json
import re
import subprocess

import pytest

from programs import ROOT, STORED, output

RELEASE = STORED.with_name("1.2")


@pytest.fixture(scope="module")
def site():
    return (ROOT / output(ROOT / "scripts/build-manual").strip()).parent


def test_every_released_name_has_an_entry_and_can_be_searched_for(site):
    def page(name):
        return (site / f"docs/reference/{name}.html").read_text()

    for name in json.loads((RELEASE / "python.json").read_text()):
        assert f'id="{name}"' in page("python")
    headings = "".join(re.findall(r"<h2>(.*?)<", page("c") + page("proto") + page("cli")))
    proto = (ROOT / "proto/sameseed/v1/sameseed.proto").read_text()
    expected = re.findall(r"^(?:message|enum) (\w+)", proto, re.M)
    expected += (RELEASE / "c_symbols.txt").read_text().split()
    assert all(name in headings for name in [*expected, "sameseed verify", "sameseed-server"])
    assert "trace_layout" in (site / "searchindex.js").read_text()


@pytest.mark.parametrize("link", ["nowhere.md", "cli.md#nowhere", "../examples/nowhere.py"])
def test_a_broken_link_is_an_error(site, link, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "index.md").write_text("# Top\n```{toctree}\ndocs/cli\n```")
    build = [site.parent / "venv/bin/sphinx-build", "-qWE", "-c", ROOT / "docs/site", ".", "out"]
    for target, status in (("cli.md#commands", 0), (link, 1)):
        (tmp_path / "docs/cli.md").write_text(f"# Commands\n\n[Link]({target})")
        assert subprocess.run(build).returncode == status
