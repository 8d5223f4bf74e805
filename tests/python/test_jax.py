import os
import subprocess
import sys
from pathlib import Path

import flax.linen
import jax
import numpy as np
import pytest
import torch

import sameseed
from programs import EXAMPLES, free_port, report

MANIFEST = EXAMPLES / "tiny-llama.yaml"


def python(devices, *arguments):
    environment = {**os.environ, "XLA_FLAGS": f"--xla_force_host_platform_device_count={devices}"}
    return subprocess.check_output([sys.executable, *arguments], text=True, env=environment)


@pytest.mark.parametrize("devices", [1, 8])
def test_the_example_llama_is_the_same_on_any_number_of_devices(devices):
    assert f"on {devices} devices" in python(
        devices, EXAMPLES / "jax_llama.py", "llama.safetensors"
    )
    verdict = report("verify", "llama.safetensors", "--manifest", MANIFEST, "--seed", 42)
    assert verdict["digest"] == report("hash", MANIFEST, "--seed", 42)["digest"]


def test_each_device_holds_its_own_slice_of_a_transposed_tensor():
    code = """
import jax, numpy as np, sameseed
mesh = jax.sharding.Mesh(np.array(jax.devices()).reshape(2, 4), ["a", "b"])
sharding = jax.NamedSharding(mesh, jax.sharding.PartitionSpec("b", None, "a"))
whole = sameseed.tensor("normal", (6, 8, 3), seed=1, name="w")
manifest = sameseed.Manifest("tensors: {w: {shape: 6x8x3, init: normal}}")
like = {"k": jax.ShapeDtypeStruct((8, 3, 6), "float32", sharding=sharding)}
loaded = sameseed.jax.load(manifest, like, seed=1, names={"k": ("w", (1, 2, 0))})["k"]
grid = jax.NamedSharding(mesh, jax.sharding.PartitionSpec("a", "b"))
plain = sameseed.jax.tensor("normal", (6, 8, 3), seed=1, name="w", sharding=grid)
print((loaded == whole.transpose(1, 2, 0)).all(), (plain == whole).all(), end=" ")
print(loaded.addressable_shards[5].data.shape)
"""
    assert python(8, "-c", code) == "True True (2, 3, 3)\n"


def test_a_flax_model_gets_the_weights_of_its_pytorch_twin():
    def twin():
        return torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.Tanh(), torch.nn.Linear(7, 3))

    manifest = sameseed.torch.trace(twin, seed=42)
    model = flax.linen.Sequential([flax.linen.Dense(7), jax.numpy.tanh, flax.linen.Dense(3)])
    inputs = np.linspace(-1, 1, 10, dtype="f4").reshape(2, 5)
    like = jax.eval_shape(model.init, jax.random.key(0), inputs)
    names = {"params.layers_*.kernel": ("*.weight", (1, 0)), "params.layers_*.bias": "*.bias"}
    outputs = model.apply(sameseed.jax.load(manifest, like, names=names), inputs)
    expected = sameseed.torch.init_(twin(), manifest)(torch.from_numpy(inputs))
    np.testing.assert_allclose(outputs, expected.detach(), atol=1e-6)
    params = sameseed.jax.load(manifest, like, names=names)
    for source in (manifest, sameseed.lock(manifest)):
        assert sameseed.jax.check(params, source, names=names) == manifest.digest()
    assert sameseed.jax.check(params, manifest, names=names, only="2.*") == manifest.digest(
        only="2.*"
    )
    params["params"]["layers_2"]["kernel"] *= -1
    with pytest.raises(sameseed.MismatchError, match=r"layers_2\.kernel: wrong values"):
        sameseed.jax.check(params, manifest, names=names)
    with pytest.raises(ValueError, match="give an axis order"):
        sameseed.jax.load(manifest, like, names={**names, "params.layers_*.kernel": "*.weight"})
    with pytest.raises(ValueError, match="give an axis order"):
        sameseed.jax.load(manifest, {"0.weight": jax.ShapeDtypeStruct((5, 7, 1), "float32")})
    with pytest.raises(ValueError, match="jax_enable_x64"):
        sameseed.jax.tensor("normal", 3, seed=1, dtype="f64")


def test_a_square_kernel_needs_an_axis_order():
    manifest = sameseed.Manifest("seed: 1\ntensors: {q.weight: {shape: 8x8, init: normal}}")
    like = {"kernel": jax.ShapeDtypeStruct((8, 8), "float32")}
    kept = sameseed.jax.load(manifest, like, names={"kernel": ("q.weight", (0, 1))})
    assert (kept["kernel"] == manifest.arrays()["q.weight"]).all()
    with pytest.raises(sameseed.InputError, match=r"kernel would take q\.weight as it is"):
        sameseed.jax.load(manifest, like, names={"kernel": "q.weight"})


def test_the_example_flax_model_has_the_logits_of_transformers():
    if not hasattr(jax.nn, "dot_product_attention"):
        pytest.skip("this JAX has no dot_product_attention")
    lock, flax_model = python(4, EXAMPLES / "one_lock/run.py", "flax").splitlines()
    assert lock.split()[-1] in flax_model and "logits within" in flax_model


def test_check_works_across_processes():
    script, port = Path(__file__).with_name("on_two_jax_processes.py"), str(free_port())
    environment = {**os.environ, "XLA_FLAGS": "--xla_force_host_platform_device_count=2"}
    processes = [
        subprocess.Popen([sys.executable, script, port, index], env=environment) for index in "01"
    ]
    try:
        assert [process.wait(200) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()
