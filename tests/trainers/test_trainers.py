"""The three lines under real training frameworks."""

import subprocess
import sys
from pathlib import Path

import accelerate
import lightning_fabric
import peft
import pytest
import torch
from torch import nn
from transformers import LlamaConfig, LlamaForCausalLM

import sameseed
from programs import EXAMPLES, report, torchrun
from sameseed.torch import check, digest, init_, trace

HERE = Path(__file__).parent
CONFIG = LlamaConfig(
    vocab_size=32,
    hidden_size=16,
    intermediate_size=24,
    num_hidden_layers=1,
    num_attention_heads=2,
    tie_word_embeddings=True,
)


def test_one_lock_gives_one_digest_and_one_function_in_five_frameworks():
    printed = subprocess.check_output([sys.executable, EXAMPLES / "one_lock/run.py"], text=True)
    assert printed.count(report("hash", "llama.lock")["digest"] + " logits within") == 5


def test_megatron_has_one_manifest_and_one_model_on_any_mesh():
    for ranks in (1, 4):
        assert torchrun(ranks, HERE / "in_megatron.py").count("all scenarios passed") == ranks


def test_a_step_of_deepspeed_keeps_the_weights():
    assert torchrun(3, HERE / "in_deepspeed.py").count("all scenarios passed") == 3


def test_fabric_and_accelerate_on_two_ranks():
    assert torchrun(2, HERE / "in_wrappers.py").count("all scenarios passed") == 2


def test_fabric_alone():
    manifest = trace(lambda: nn.Linear(4, 4), seed=1)
    model = lightning_fabric.Fabric(accelerator="cpu", devices=1).setup(nn.Linear(4, 4))
    assert check(init_(model, manifest), manifest) == digest(model) == manifest.digest()


def test_the_tie_that_init_empty_weights_breaks_is_restored():
    manifest = trace(lambda: LlamaForCausalLM(CONFIG), seed=1)
    with accelerate.init_empty_weights():
        model = LlamaForCausalLM(CONFIG)
    assert model.lm_head.weight is not model.model.embed_tokens.weight
    assert check(init_(model, manifest), manifest) == manifest.digest()
    assert model.lm_head.weight is model.model.embed_tokens.weight


def test_weights_that_accelerate_has_offloaded_are_refused():
    model = accelerate.cpu_offload(nn.Linear(4, 4), execution_device="cpu")
    with pytest.raises(sameseed.InputError, match="call init_ before offloading"):
        init_(model, trace(lambda: nn.Linear(4, 4)), seed=1)


def test_only_the_adapters_of_a_peft_model_are_filled():
    def adapted(base):
        return peft.get_peft_model(base, peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"]))

    manifest, only = trace(lambda: adapted(LlamaForCausalLM(CONFIG)), seed=1), "*lora_*"
    model = adapted(LlamaForCausalLM(CONFIG))
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    assert check(init_(model, manifest, only=only), manifest, only=only) == manifest.digest(
        only=only
    )
    changed = [name for name, t in model.state_dict().items() if not torch.equal(t, before[name])]
    assert len(changed) == 2 and all("lora_A" in name for name in changed)
    with pytest.raises(sameseed.MismatchError, match="wrong values"):
        check(model, manifest)
