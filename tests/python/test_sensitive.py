"""With values="sensitive", the mistakes that a loader or a port makes show in the logits."""

import copy
import functools
import re

import pytest
import torch
import transformers
from architectures import TRANSFORMERS_4

import sameseed
from sameseed.transformers import checkpoint
from tiny_models import loaded

pytestmark = pytest.mark.skipif(TRANSFORMERS_4, reason="it needs Transformers 5")

DENSE = ["llama", "qwen2", "qwen3", "phi", "gpt_neox"]
TIED = ["gpt2", "gemma2", "gemma3_text"]
EXPERTS = ["mixtral", "qwen3_moe", "deepseek_v3", "gpt_oss"]
STATE_SPACE = ["mamba", "mamba2"]
PARAGRAPH = (
    "A seed goes in at one end, and a model comes out at the other. Nobody has to keep the 16 GB "
    "of weights, because anyone (on any machine!) can make them again, quickly and exactly."
)


@pytest.fixture(scope="module", params=DENSE + TIED + EXPERTS + STATE_SPACE)
def folder(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    checkpoint(request.param, folder, 42, tiny=True, values="sensitive")
    checkpoint(request.param, folder / "own", 42, tiny=True)
    return folder


@pytest.fixture(autouse=True)
def _without_gradients():
    with torch.no_grad():
        yield


@functools.cache
def tokens(folder):
    return transformers.AutoTokenizer.from_pretrained(folder)(
        PARAGRAPH, return_tensors="pt"
    ).input_ids


def test_resetting_any_one_tensor_moves_the_logits(folder):
    model, own, prompt = loaded(folder), loaded(folder / "own").state_dict(), tokens(folder)[:, :40]
    logits = model(prompt).logits
    for name, tensor in model.state_dict().items():
        kept = tensor.clone()
        tensor.copy_(own[name])
        assert (model(prompt).logits - logits).abs().max() > 0.001, name
        tensor.copy_(kept)


def test_common_mistakes_move_the_logits_much_more_than_bf16_does(folder):
    model, own = loaded(folder), loaded(folder / "own").state_dict()
    logits = model(tokens(folder)).logits

    def distance(other):
        return (other(tokens(folder)).logits.float() - logits).abs().mean()

    mistakes = {
        r"\.bias$|proj_bias$": lambda name, t: t.zero_(),
        r"(norm\w*|ln_\w+)\.weight$": lambda name, t: t.copy_(own[name]),
        r"inv_freq$": lambda name, t: t.zero_(),
        r"(inv_freq)$": lambda name, t: t.mul_(50 ** -(torch.arange(len(t)) / len(t))),
        r"\.experts\.": lambda name, t: t.copy_(t.roll(1, 0)),
    }
    rounding, made = distance(loaded(folder, dtype=torch.bfloat16)), 0
    for pattern, mistake in mistakes.items():
        wrong = copy.deepcopy(model)
        tensors = [*wrong.named_parameters(), *wrong.named_buffers()]
        if [mistake(name, tensor) for name, tensor in tensors if re.search(pattern, name)]:
            assert distance(wrong) > 5 * rounding, pattern
            made += 1
    assert made >= 2 + 2 * (model.config.model_type in EXPERTS)


def test_greedy_text_varies_and_a_paragraph_reaches_the_experts(folder):
    model, chosen = loaded(folder), []
    answer = model.generate(tokens(folder)[:, :20], min_new_tokens=20, max_new_tokens=20)
    assert len(answer[0, 20:].unique()) > 2
    for name, module in model.named_modules():
        if name.endswith(".experts"):
            module.register_forward_pre_hook(lambda _, inputs: chosen.append(inputs[1].unique()))
    model(tokens(folder))
    assert bool(chosen) == (model.config.model_type in EXPERTS)
    assert all(len(each) >= 7 for each in chosen)  # Of 8.


def test_ranges_padding_and_overrides_are_kept():
    checkpoint("mamba2", "own", 42, tiny=True)
    checkpoint("mamba2", "ours", 42, tiny=True, values="sensitive", overrides={"*.D": "zeros"})
    own, ours = (loaded(each).backbone.layers[0].mixer for each in ("own", "ours"))
    assert own.A_log.min() <= ours.A_log.min() < ours.A_log.max() <= own.A_log.max()
    assert not ours.D.any()
    checkpoint("bert", "bert", 42, tiny=True, values="sensitive")
    assert not loaded("bert").get_input_embeddings().weight[0].any()
    with pytest.raises(sameseed.InputError, match="must be 'own' or 'sensitive'"):
        checkpoint("bert", "bert", 42, tiny=True, values="loud")
