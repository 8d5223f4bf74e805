"""How the package's modules import each other, and its libraries beside the frameworks'."""

import ast
import graphlib
import importlib
import subprocess
import sys

import pytest

from programs import ROOT


@pytest.mark.parametrize("order", ["sameseed, grpc, jax, torch", "torch, jax, grpc, sameseed"])
def test_the_import_order_does_not_matter(order, server):
    for name in ("grpc", "jax", "torch"):
        importlib.import_module(name)  # The test is skipped without them.
    code = f"""import {order}
a = sameseed.torch.fill_(torch.empty(10**6), "normal", seed=1)
b = sameseed.jax.tensor("normal", 10**6, seed=1, server="{server.address}")
print(bool((a.numpy() == b).all()))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"


def test_no_module_is_part_of_an_import_cycle():
    package = ROOT / "client/python"
    paths = {
        ".".join(path.relative_to(package).with_suffix("").parts).removesuffix(".__init__"): path
        for path in package.rglob("*.py")
    }
    graph = graphlib.TopologicalSorter()
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                names = [f"{node.module}.{alias.name}" for alias in node.names]
                modules = [name if name in paths else node.module for name in names]
                graph.add(
                    module,
                    *(m for n, m in zip(names, modules, strict=True) if n != "sameseed._core"),
                )
            elif isinstance(node, ast.Import):
                graph.add(module, *(alias.name for alias in node.names))
    assert "sameseed._client" in graph.static_order()  # Which raises if there is a cycle.
