"""safe_open and folders without weights, with safetensors' own reader as the judge."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
import safetensors
import torch
import transformers
from architectures import TRANSFORMERS_4
from safetensors.torch import load_file, save_file

import sameseed
from programs import run, unsealed
from sameseed.torch._unmade import Unmade
from sameseed.transformers import checkpoint

MANIFEST = """\
seed: 42
tensors:
  cube: {shape: [5, 6, 7], init: normal, dtype: bf16}
  scalar: {shape: [], init: uniform}
  none: {shape: [0, 3], init: normal}
  tie: {same_as: cube}
  fp8: {shape: [130, 260], init: normal, dtype: f8_e4m3fn, scaling: "dynamic:block"}
  fp4: {shape: [4, 64], init: normal, dtype: f4_e2m1fn, scaling: nvfp4}
  int_packed: {shape: [6, 256], init: normal, dtype: i4, scaling: "group128:bf16"}
  mx_blocks: {shape: [2, 3, 2, 32], init: normal, dtype: f4_e2m1fn, scaling: "mx:blocks"}
"""


@pytest.fixture
def stored():
    sameseed.lock(sameseed.Manifest(MANIFEST), "m.lock")
    run("gen", "m.lock", "-o", "m.safetensors")
    return load_file("m.safetensors")


def assert_same(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    bits = (
        each.reshape(-1).clone(memory_format=torch.contiguous_format) for each in (ours, theirs)
    )
    assert torch.equal(*(each.view(torch.uint8) for each in bits))


def any_index(dice, shape):
    def item(size):
        ends = [dice.choice([None, dice.randint(-size - 1, size + 1)]) for _ in "ab"]
        whole = size and dice.random() < 0.2
        return dice.randrange(-size, size) if whole else slice(*ends, dice.choice([None, 1, 3]))

    items = [item(size) for size in shape]
    cut = dice.randint(0, len(shape))
    return dice.choice([tuple(items[:cut]), (..., *items[cut:])])


@pytest.mark.parametrize("where", ["here", "on a server"])
def test_every_tensor_and_any_slice_is_that_of_the_file(stored, where, server):
    dice, address = random.Random(0), None if where == "here" else server.address
    with (
        sameseed.safe_open("m.lock", "pt", server=address) as ours,
        safetensors.safe_open("m.safetensors", "pt") as theirs,
    ):
        assert ours.keys() == theirs.keys()
        for name, whole in stored.items():
            assert_same(ours.get_tensor(name), whole)
            mine, other = ours.get_slice(name), theirs.get_slice(name)
            assert (mine.get_shape(), mine.get_dtype()) == (other.get_shape(), other.get_dtype())
            for index in (any_index(dice, whole.shape) for _ in range(20)):
                assert_same(mine[index], whole[index])


def test_a_slice_costs_its_own_size_in_numpy_and_under_another_seed():
    huge = sameseed.Manifest("tensors: {w: {shape: [1000000, 1000000], init: normal}}")
    file = sameseed.safe_open(huge, "np", seed=7)
    wanted = sameseed.tensor("normal", [10**6] * 2, seed=7, name="w", slice="5:7,999990:")
    assert np.array_equal(file.get_slice("w")[5:7, -10:], wanted) and file.elements_made == 20


@pytest.mark.parametrize("index", [5, (0, 0, 0, 0), slice(None, None, -1), [0], (..., ...)])
def test_an_index_that_does_not_fit_is_refused(stored, index):
    with pytest.raises(sameseed.InputError, match=r"cube: .* shape \[5, 6, 7\]"):
        sameseed.safe_open("m.lock").get_slice("cube")[index]


def test_a_whole_tensor_is_held_to_the_lock():
    checkpoint("gpt2", "model", 42, tiny=True, weights=False)
    lock = Path("model/sameseed.lock")
    lock.write_text(re.sub(r"std=0.02\b", "std=0.03", unsealed(lock.read_text())))
    with pytest.raises(sameseed.MismatchError, match="but the lock says"):
        sameseed.safe_open("model").get_tensor("transformer.wte.weight")


def test_a_loaders_views_make_only_what_is_copied(stored):
    file, whole = sameseed.safe_open("m.lock"), stored["cube"]
    for view in (
        lambda t: t.narrow(1, 2, 3),
        lambda t: t.unsqueeze(0).unbind()[0].to("cpu").narrow(2, 1, 2),
        lambda t: t[1:4].transpose(0, 2).chunk(2)[1],
        lambda t: t.data[2].t()[:, 1:3],
        lambda t: t.unbind(1)[4][..., None],
    ):
        before, target = file.elements_made, torch.empty(view(whole).shape, dtype=whole.dtype)
        assert_same(target.copy_(view(Unmade(file.get_slice("cube")))), view(whole))
        assert file.elements_made - before == target.numel()
    for other in (lambda t: t[::2].float() + 1, lambda t: t.reshape(-1)[[3, 1]], torch.clone):
        assert_same(other(Unmade(file.get_slice("cube"))), other(whole))
    lazy = Unmade(file.get_slice("cube"))
    lazy[1].zero_()
    assert not torch.empty(6, 7).copy_(lazy[1]).any()


def config_with_buffers():
    return transformers.Gemma4AudioConfig(
        hidden_size=64, num_hidden_layers=1, num_attention_heads=4
    )


@pytest.mark.parametrize("buffers", [False, True])
def test_a_folder_without_weights_is_read_and_completed(buffers):
    if buffers and TRANSFORMERS_4:
        pytest.skip("it has no Gemma 4")
    config, tiny = (config_with_buffers(), False) if buffers else ("mixtral", True)
    digest = checkpoint(config, "whole", 1, tiny=tiny)
    assert checkpoint(config, "lock", 1, tiny=tiny, weights=False) == digest
    assert not any(Path("lock").glob("model*"))
    whole = {k: v for f in Path("whole").glob("*.safetensors") for k, v in load_file(f).items()}
    for folder in ("lock", "whole"):
        file = sameseed.safe_open(folder)
        assert file.keys() == sorted(whole)
        for name, tensor in whole.items():
            assert_same(file.get_tensor(name), tensor)

    assert "add -o" in run("gen", "lock", "--seed", 2, status=2).stderr
    for _ in range(2):
        run("gen", "lock")
        for each in {*Path("whole").iterdir()} - {Path("whole/sameseed.files")}:
            assert each.read_bytes() == Path("lock", each.name).read_bytes()
    checkpoint(config, "whole", 2, tiny=tiny, weights=False)
    assert not any(Path("whole").glob("model*"))


def test_a_trained_folder_is_neither_read_nor_completed():
    checkpoint("gpt2", "model", 1, tiny=True)
    trained = {name: tensor + 1 for name, tensor in load_file("model/model.safetensors").items()}
    save_file(trained, "model/model.safetensors")
    with pytest.raises(sameseed.MismatchError, match="holds weights other than its lock's"):
        sameseed.safe_open("model")
    assert "did not write this file" in run("gen", "model", status=2).stderr


def test_gguf_is_refused_with_the_way_to_make_one(stored):
    assert "convert_hf_to_gguf.py" in run("gen", "m.lock", "-o", "m.gguf", status=2).stderr
