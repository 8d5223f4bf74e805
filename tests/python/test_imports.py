"""The wheel's own copies of its libraries beside those of the frameworks."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize("order", ["sameseed, grpc, jax, torch", "torch, jax, grpc, sameseed"])
def test_the_import_order_does_not_matter(order, server):
    code = f"""import {order}
a = sameseed.torch.fill_(torch.empty(10**6), "normal", seed=1)
b = sameseed.jax.tensor("normal", 10**6, seed=1, server="{server.address}")
print(bool((a.numpy() == b).all()))"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"
