"""init_, fill_ and check in one process, and under torchrun."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import sameseed
from programs import EXAMPLES, report, run

GPT2 = ARCHITECTURES["GPT2LMHeadModel"]
no_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def on_meta(build):
    with torch.device("meta"):
        return build()


def saved(build):
    """A manifest that has been through a file, and so has lost what tracing knew of buffers."""
    sameseed.torch.trace(build, seed=42).save("m.yaml")
    return "m.yaml"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=no_gpu)])
def test_fill_follows_strides_and_slices(device):
    expected = sameseed.tensor("he_normal", (2100, 2100), seed=1, name="w")
    room = torch.zeros(2100, 4200, device=device)
    for view in (room.view(-1)[: 2100**2].view(2100, 2100), room.zero_()[:, ::2].t()):
        room.zero_()
        sameseed.torch.fill_(view, "he_normal", seed=1, name="w")
        np.testing.assert_array_equal(view.cpu(), expected)
    assert not room[:, 1::2].any()
    shard = nn.Parameter(torch.empty(2100, 7, device=device))
    sameseed.torch.fill_(shard, "he_normal", seed=1, name="w", shape=(2100, 2100), slice=":,9:16")
    np.testing.assert_array_equal(shard.detach().cpu(), expected[:, 9:16])
    with pytest.raises(ValueError, match="the slice has"):
        sameseed.torch.fill_(shard, "normal", seed=1, shape=(2100, 2100))


def test_a_wrapped_meta_model_gets_memory_in_its_own_dtype_and_keeps_its_ties():
    manifest = saved(GPT2)
    model = on_meta(GPT2).to(torch.bfloat16)
    model.transformer.h[1] = checkpoint_wrapper(model.transformer.h[1])
    model.transformer.wpe.weight.requires_grad = False
    state = torch.get_rng_state()
    wrapped = sameseed.torch.init_(torch.compile(model), manifest)
    assert torch.equal(state, torch.get_rng_state())
    assert model.lm_head.weight is model.transformer.wte.weight
    assert model.lm_head.weight.requires_grad and not model.transformer.wpe.weight.requires_grad
    assert (
        sameseed.torch.check(wrapped, manifest)
        == report("hash", manifest, "--dtype", "bf16")["digest"]
    )


@pytest.mark.parametrize("name", ["LlamaForCausalLM", "BertForMaskedLM", "Gemma2ForCausalLM"])
@pytest.mark.parametrize("emptied", [False, True])
def test_computed_buffers_come_from_the_models_own_code(name, emptied):
    model = on_meta(ARCHITECTURES[name])
    sameseed.torch.init_(
        model.to_empty(device="cpu") if emptied else model, saved(ARCHITECTURES[name])
    )
    buffers = dict(ARCHITECTURES[name]().named_buffers())
    assert buffers and all(
        torch.equal(model.get_buffer(key), value) for key, value in buffers.items()
    )


class Masked(nn.Linear):
    def __init__(self):
        super().__init__(3, 3)
        self.register_buffer("mask", torch.ones(3, 3).tril(), persistent=False)


def test_no_buffer_is_left_uninitialized_in_silence():
    model = on_meta(Masked)
    with pytest.raises(ValueError, match=r"buffers \['mask'\]"):
        sameseed.torch.init_(model, saved(Masked))
    assert model.weight.is_meta
    with pytest.warns(UserWarning, match="mask"):
        sameseed.torch.init_(on_meta(Masked).to_empty(device="cpu"), "m.yaml")
    assert sameseed.torch.init_(model, "m.yaml", buffers={"mask": torch.eye(3)}).mask.sum() == 3
    assert (
        sameseed.torch.init_(on_meta(Masked), sameseed.torch.trace(Masked), seed=1).mask.sum() == 6
    )


def test_a_model_that_does_not_fit_its_manifest_is_refused():
    manifest = saved(lambda: nn.Linear(3, 4))
    with pytest.raises(ValueError, match=r"weight has shape \[4, 5\] in the model, but \[4, 3\]"):
        sameseed.torch.init_(nn.Linear(5, 4), manifest)
    with pytest.raises(ValueError, match=r"no '0\.weight'"):
        sameseed.torch.init_(nn.Sequential(nn.Linear(3, 4)), manifest)
    with pytest.raises(sameseed.MismatchError, match="bias: no rank holds it"):
        sameseed.torch.check(sameseed.torch.init_(nn.Linear(3, 4, bias=False), manifest), manifest)


def torchrun(ranks, *arguments):
    launch = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr",
        "127.0.0.1",
    ]
    result = subprocess.run(
        [*launch, f"--nproc-per-node={ranks}", *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
    )
    assert result.returncode == 0, result.stderr[-5000:]
    return result.stdout


@pytest.mark.parametrize(("ranks", "tensor_parallel"), [(1, 1), (2, 1), (3, 1), (4, 1), (4, 2)])
def test_the_example_llama_is_the_same_on_any_mesh(ranks, tensor_parallel):
    printed = torchrun(ranks, EXAMPLES / "fsdp_llama.py", "--tensor-parallel", tensor_parallel)
    assert report("hash", EXAMPLES / "tiny-llama.yaml", "--seed", 42)["digest"] in printed
    assert float(re.search(r"loss (\S+)", printed)[1]) == pytest.approx(np.log(251), abs=0.2)


def test_every_kind_of_parallelism_and_every_kind_of_fault(server):
    manifest = saved(lambda: nn.Sequential(nn.Linear(6, 8), nn.Linear(8, 5), nn.Linear(5, 1)))
    run("lock", manifest, "-o", "m.lock")
    printed = torchrun(4, Path(__file__).with_name("on_four_ranks.py"), server.address)
    assert printed.count("all scenarios passed") == 4
