"""Sphinx's settings. scripts/build-manual runs it."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

project = "sameseed"
release = re.findall(r"sameseed VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())[0]
extensions = ["myst_parser"]
include_patterns = ["index.md", "CHANGELOG.md", "CONTRIBUTING.md", "docs/**", "bench/README.md"]
myst_enable_extensions = ["colon_fence"]
myst_heading_anchors = 3
smartquotes = False  # They would turn --flag into a dash.
highlight_language = "text"

maximum_signature_line_length = 90

html_theme = "furo"
html_show_copyright = False
html_copy_source = False
