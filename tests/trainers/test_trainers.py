"""The three lines under real training frameworks."""

import re
import subprocess
import sys
import warnings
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
from sameseed.torch import check, defer, digest, init_, manifest_of, trace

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


@pytest.mark.parametrize("script", ["titan_llama", "litgpt_fabric", "trainer_llama"])
def test_a_recipe_has_one_digest_and_one_loss_and_its_stock_model_fits(script):
    printed = [torchrun(ranks, EXAMPLES / f"training/{script}.py") for ranks in (1, 2)]
    one, two = (re.search(r"digest (\w{64})\nloss (\S+)\nok: ", text) for text in printed)
    assert one and two, printed
    assert one[1] == two[1] and float(one[2]) == pytest.approx(float(two[2]), abs=5e-5)


def test_litgpt_and_torchtitan_are_refused_without_their_second_step():
    import litgpt
    from torchtitan.config.parallelism import ParallelismConfig
    from torchtitan.models.llama3 import build_model_config

    with pytest.raises(sameseed.TraceError, match=r"GPT\._init_weights never ran"):
        defer(lambda: litgpt.GPT(litgpt.Config.from_name("pythia-14m")))
    config = build_model_config("debugmodel", parallelism=ParallelismConfig(), attn_backend="flex")
    with pytest.raises(sameseed.TraceError, match=r"init=Llama3Model\.init_weights"):
        defer(config.build)


def test_fairscales_hand_written_shards_are_refused():
    assert torchrun(2, HERE / "in_fairscale.py").count("all scenarios passed") == 2


def test_contexts_that_skip_init_code_change_nothing():
    def inside():
        with accelerate.init_empty_weights():
            return LlamaForCausalLM(CONFIG)

    manifest = trace(lambda: LlamaForCausalLM(CONFIG))
    with lightning_fabric.Fabric(accelerator="cpu", devices=1).init_module(empty_init=True):
        assert manifest_of(defer(lambda: LlamaForCausalLM(CONFIG))) == manifest
    assert manifest_of(defer(inside)) == manifest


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


@pytest.mark.parametrize("is_loaded", [False, True], ids=["built", "loaded"])
@pytest.mark.parametrize(
    ("settings", "is_drawn"),
    [
        ({"use_dora": True}, True),
        ({"trainable_token_indices": [1, 2]}, True),
        ({"modules_to_save": ["input_layernorm"]}, True),
        ({"init_lora_weights": "pissa"}, False),
        ({"init_lora_weights": "olora"}, False),
    ],
    ids=str,
)
def test_adapters_leave_the_logits_and_what_depends_on_loaded_weights(
    settings, is_drawn, is_loaded
):
    def adapted(base):
        return peft.get_peft_model(
            base, peft.LoraConfig(r=2, target_modules=["q_proj"], **settings)
        )

    def loaded():
        return LlamaForCausalLM.from_pretrained("base")

    base, tokens = LlamaForCausalLM(CONFIG), torch.arange(8)[None]
    with torch.no_grad():
        for parameter in base.parameters():
            parameter.normal_()
    base.save_pretrained("base")
    only = "*lora_*" if "modules_to_save" not in settings else ["*lora_*", "*modules_to_save*"]
    build = loaded if is_loaded else lambda: LlamaForCausalLM(CONFIG)
    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        manifest = trace(lambda: adapted(build()), only=only, seed=1)
    is_told = any("left as the model's own code made them" in str(w.message) for w in heard)
    assert is_told == ("trainable_token_indices" not in settings)
    model = adapted(loaded())
    before = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    assert check(init_(model, manifest), manifest) == check(model, manifest, only=only)
    changed = [name for name, t in model.state_dict().items() if not torch.equal(t, before[name])]
    assert ["lora_A" in name for name in changed] == [True] * is_drawn
    torch.testing.assert_close(model(tokens).logits, base(tokens).logits, rtol=1e-3, atol=1e-3)
