"""Writes the manual's reference pages from the source: references.py PROGRAMS_FOLDER OUTPUT"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import griffe

ROOT = Path(__file__).resolve().parents[2]


def fenced(language: str, text: str) -> str:
    return f"```{language}\n{text.strip()}\n```"


def docstring(item: Any) -> str:
    text = item.docstring.value + "\n" if item.docstring else ""
    return re.sub(
        r"(^(>>>|\.\.\.) .*\n)+", lambda m: fenced("pycon", m[0]) + "\n", text, flags=re.M
    )


def described(item: Any, kind: str, depth: int = 4) -> str:
    """A function, a class or a member as a Sphinx directive, which makes it searchable."""
    is_callable = item.is_function or (item.is_class and item.parameters)
    signature = (
        re.sub(r"\bself(, )?|\bcls(, )?", "", item.signature()) if is_callable else item.name
    )
    paragraphs = [docstring(item)]
    if item.is_class:
        paragraphs += [
            described(member, "method" if member.is_function else "attribute", depth - 1)
            for name, member in item.all_members.items()
            if not name.startswith("_") and member.docstring
        ]
    text = "\n\n".join(paragraphs)
    # A docstring's "Args:" and the like, with their indented lines, become a list.
    text = re.sub(r"^    (\w[\w, *]*):", r"- `\1`:", text, flags=re.M)
    return f"{':' * depth}{{py:{kind}}} {signature}\n\n{text}\n{':' * depth}"


def python() -> Iterator[str]:
    package = griffe.load("sameseed", search_paths=[ROOT / "client/python"])
    yield "# Python reference"
    for module in (package, *(package[name] for name in ("torch", "jax", "transformers"))):
        yield from (f"## {module.path}", fenced(f"{{py:module}} {module.path}", ""))
        yield docstring(module)
        for name in sorted(module.exports, key=lambda name: name[0].isupper()):
            item = module[name]
            yield described(item, "data" if item.is_attribute else item.kind.value)


def cli(programs: Path) -> Iterator[str]:
    def help_of(program: str, *command: str) -> str:
        text = subprocess.check_output([programs / program, *command, "--help"], text=True)
        return re.sub(r"\n{3,}", "\n\n", text.replace(f"{programs}/", ""))

    yield "# Command-line reference"
    overview = help_of("sameseed")
    yield fenced("text", overview)
    commands = re.split("subcommands:", overview, flags=re.IGNORECASE)[1].split("Examples:")[0]
    for command in re.findall(r"^  (\w+) ", commands, re.MULTILINE):
        yield from (f"## sameseed {command}", fenced("text", help_of("sameseed", command)))
    yield from ("## sameseed-server", fenced("text", help_of("sameseed-server")))


def c() -> Iterator[str]:
    """Each paragraph of the header, under the names that it declares."""
    header = (ROOT / "client/c/sameseed.h").read_text()
    yield "# C reference"
    for comment, code in re.findall(r"^(?:/\*(.*?)\*/\n)?(\S.*?)\n\n", header, re.M | re.S):
        names = re.findall(r"(sameseed_\w+)(?=\(|;$)|define (SAMESEED_\w+) ", code, re.M)
        if names:
            yield "## " + ", ".join(map("".join, names))
            yield fenced("c", code)
        yield re.sub(r"^ \* ?", "", comment, flags=re.M).strip()


def proto() -> Iterator[str]:
    """Each top-level definition, under the comment that precedes it."""

    def prose(comment: str) -> str:
        paragraphs = re.sub(r"^// ?", "", comment, flags=re.M).split("\n\n")
        return "\n\n".join(fenced("text", p) if "\n  " in p else p for p in paragraphs)

    text = (ROOT / "proto/sameseed/v1/sameseed.proto").read_text()
    yield from ("# gRPC reference", prose(text.partition("syntax =")[0]))
    definition = r"^((?://[^\n]*\n)*)((?:service|message|enum) (\w+) \{(?:\}|.*?\n\}))"
    for comment, code, name in re.findall(definition, text, re.M | re.S):
        yield from (f"## {name}", prose(comment), fenced("protobuf", code))


def main() -> None:
    programs, folder = map(Path, sys.argv[1:])
    folder.mkdir(parents=True)
    pages = {"python": python(), "cli": cli(programs), "c": c(), "proto": proto()}
    for name, paragraphs in pages.items():
        (folder / f"{name}.md").write_text("\n\n".join(filter(None, paragraphs)) + "\n")


if __name__ == "__main__":
    main()
