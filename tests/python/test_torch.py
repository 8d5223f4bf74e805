"""init_, fill_ and check in one process, and under torchrun."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from architectures import ARCHITECTURES, TRANSFORMERS_4
from torch import nn
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper

import sameseed
from programs import EXAMPLES, report, run, torchrun

GPT2 = ARCHITECTURES["GPT2LMHeadModel"]


def on_meta(build):
    with torch.device("meta"):
        return build()


def saved(build):
    """A manifest that has been through a file, and so has lost what tracing knew of buffers."""
    sameseed.torch.trace(build, seed=42).save("m.yaml")
    return "m.yaml"


def test_fill_follows_strides_and_slices():
    expected = sameseed.tensor("he_normal", (2100, 2100), seed=1, name="w")
    room = torch.zeros(2100, 4200)
    for view in (room.view(-1)[: 2100**2].view(2100, 2100), room.zero_()[:, ::2].t()):
        room.zero_()
        sameseed.torch.fill_(view, "he_normal", seed=1, name="w")
        np.testing.assert_array_equal(view, expected)
    assert not room[:, 1::2].any()
    shard = nn.Parameter(torch.empty(2100, 7))
    sameseed.torch.fill_(shard, "he_normal", seed=1, name="w", shape=(2100, 2100), slice=":,9:16")
    np.testing.assert_array_equal(shard.detach(), expected[:, 9:16])
    with pytest.raises(ValueError, match="the slice has"):
        sameseed.torch.fill_(shard, "normal", seed=1, shape=(2100, 2100))


def test_a_wrapped_meta_model_gets_memory_in_its_own_dtype_and_keeps_its_ties():
    manifest = saved(GPT2)
    model = on_meta(GPT2).to(torch.bfloat16)
    model.transformer.h[1] = checkpoint_wrapper(model.transformer.h[1])
    model.transformer.wpe.weight.requires_grad = False
    state = torch.get_rng_state()
    wrapped = sameseed.torch.init_(
        torch.compile(model), sameseed.torch.trace(GPT2, seed=42) if TRANSFORMERS_4 else manifest
    )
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
    manifest = saved(ARCHITECTURES[name])
    if TRANSFORMERS_4:
        with pytest.raises(sameseed.InputError, match="that trace returned"):
            sameseed.torch.init_(model, manifest)
        manifest = sameseed.torch.trace(ARCHITECTURES[name], seed=42)
    sameseed.torch.init_(model.to_empty(device="cpu") if emptied else model, manifest)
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


class PartlyReset(Masked):
    def reset_parameters(self):
        super().reset_parameters()
        if hasattr(self, "mask"):
            self.mask[0] = 0


def test_a_buffer_that_init_code_writes_only_in_part_is_not_trusted():
    with pytest.raises(ValueError, match=r"buffers \['mask'\]"):
        sameseed.torch.init_(on_meta(PartlyReset), saved(PartlyReset))


@pytest.mark.skipif(TRANSFORMERS_4, reason="the model's own code gives no second opinion")
def test_buffers_from_a_trace_of_another_configuration_are_refused():
    build = ARCHITECTURES["LlamaForCausalLM"]
    manifest, model = sameseed.torch.trace(build, seed=1), on_meta(build)
    sameseed.torch.init_(on_meta(build).to(torch.bfloat16), manifest)
    model.config.rope_parameters["rope_theta"] = 5e5
    with pytest.raises(ValueError, match=r"inv_freq: .*other values than the trace"):
        sameseed.torch.init_(model, manifest)
    with pytest.raises(ValueError, match="no non-persistent buffer 'typo'"):
        sameseed.torch.init_(model, manifest, buffers={"typo": torch.ones(1)})


@pytest.mark.filterwarnings("ignore:.*weight_norm")
@pytest.mark.parametrize(
    "build", [lambda: nn.LSTM(4, 4, 2), lambda: nn.utils.weight_norm(nn.Linear(4, 4))]
)
def test_modules_that_keep_references_to_their_parameters_leave_the_meta_device(build):
    overrides = {} if isinstance(build(), nn.LSTM) else {"weight_g": "ones"}
    manifest = sameseed.torch.trace(build, seed=1, overrides=overrides)
    ours, plain = (sameseed.torch.init_(model, manifest) for model in (on_meta(build), build()))
    torch.testing.assert_close(ours(torch.ones(2, 4)), plain(torch.ones(2, 4)), rtol=0, atol=0)


def test_parameters_keep_their_class_hooks_and_shared_memory():
    class Tagged(nn.Parameter):
        pass

    def build():
        model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
        model[1].weight = Tagged(model[0].weight.detach())
        return model

    manifest, model, calls = saved(build), on_meta(build), []
    model[0].bias.register_hook(calls.append)
    model[0].bias.register_post_accumulate_grad_hook(calls.append)
    with torch.inference_mode():
        sameseed.torch.init_(model, manifest)
    model(torch.ones(3)).sum().backward()
    assert len(calls) == 2 and type(model[1].weight) is Tagged
    assert model[1].weight.data_ptr() == model[0].weight.data_ptr()


def test_memory_that_is_not_there_or_overlaps_is_refused():
    manifest, model = saved(lambda: nn.Linear(3, 4)), nn.Linear(3, 4)
    model.weight.untyped_storage().resize_(0)
    for use in (sameseed.torch.init_, sameseed.torch.check):
        with pytest.raises(ValueError, match="weight: has no memory"):
            use(model, manifest)
    with FakeTensorMode(), pytest.raises(ValueError, match="has no memory"):
        sameseed.torch.fill_(torch.empty(9), "ones", seed=1)
    with pytest.raises(ValueError, match="overlap"):
        sameseed.torch.fill_(torch.zeros(6).unfold(0, 3, 1), "normal", seed=1)
    assert sameseed.torch.fill_(torch.zeros(3)._neg_view(), "ones", seed=1).sum() == 3


def test_check_finds_one_flipped_bit_in_memory_of_other_strides():
    manifest = saved(lambda: nn.Conv2d(4, 6, 3))
    model = sameseed.torch.init_(nn.Conv2d(4, 6, 3).to(memory_format=torch.channels_last), manifest)
    assert sameseed.torch.check(model, manifest) == report("hash", manifest)["digest"]
    model.weight.detach().view(torch.int32)[5, 3, 2, 1] ^= 1
    with pytest.raises(sameseed.MismatchError, match="weight: wrong values"):
        sameseed.torch.check(model, manifest)


def test_a_model_that_does_not_fit_its_manifest_is_refused():
    manifest = saved(lambda: nn.Linear(3, 4))
    with pytest.raises(ValueError, match=r"weight has shape \[4, 5\] in the model, but \[4, 3\]"):
        sameseed.torch.init_(nn.Linear(5, 4), manifest)
    with pytest.raises(ValueError, match=r"no '0\.weight'"):
        sameseed.torch.init_(nn.Sequential(nn.Linear(3, 4)), manifest)
    with pytest.raises(sameseed.MismatchError, match="bias: no rank holds it"):
        sameseed.torch.check(sameseed.torch.init_(nn.Linear(3, 4, bias=False), manifest), manifest)


@pytest.mark.skipif(torch.__version__ < "2.6", reason="its FSDP2 has no forward pass on a CPU")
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


@pytest.mark.skipif(torch.__version__ < "2.6", reason="its FSDP has no forward pass on a CPU")
def test_fsdp1_digests_and_checkpoints_on_uneven_shards():
    printed = torchrun(3, Path(__file__).with_name("on_three_ranks.py"))
    assert printed.count("all scenarios passed") == 3


@pytest.mark.skipif(torch.__version__ < "2.6", reason="its FSDP has no forward pass on a CPU")
def test_deferred_models_seeds_and_audits_on_two_ranks():
    printed = torchrun(2, Path(__file__).with_name("on_two_ranks.py"))
    assert printed.count("all scenarios passed") == 2


def test_the_gpus_of_rocms_pytorch_go_to_hip(monkeypatch):
    from sameseed._engine import engine
    from sameseed.torch._memory import _gpu_of

    for rocm, name in ((None, "cuda:99"), ("6.4", "hip:99")):
        monkeypatch.setattr(torch.version, "hip", rocm)
        with pytest.raises(sameseed.DeviceError, match=name):
            engine().check_gpu(_gpu_of(torch.device("cuda:99")))
