"""Tiny models by name, and from real configs."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from architectures import TRANSFORMERS_4

import sameseed
from programs import STORED
from sameseed.transformers import checkpoint
from tiny_models import assert_works, config_in, loaded

new = pytest.mark.skipif(TRANSFORMERS_4, reason="it needs Transformers 5")
COMMON = ["llama", "gpt2", "mixtral", "qwen2_moe", "gemma2", "mamba", "bert", "t5", "vit"]
NEWER = ["qwen3_moe", "gpt_oss", "qwen3_next", "jamba", "nemotron_h", "llama4_text", "gemma4_text"]
NEWER += ["swin"]  # Transformers 4 cannot build it on the meta device.


@pytest.mark.parametrize("kind", [*COMMON, *(pytest.param(each, marks=new) for each in NEWER)])
def test_a_type_by_name_loads_and_runs(kind):
    checkpoint(kind, "model", 42, tiny=True)
    assert_works("model")
    assert sameseed.verify("model", "model/sameseed.lock")


def test_the_rules_give_the_digests_that_they_gave():
    pinned = json.loads((STORED.parent / "1.2" / "test_models.json").read_text())
    if transformers.__version__ not in pinned:
        pytest.skip("a type's defaults belong to a release of Transformers")
    for name, digest in pinned[transformers.__version__].items():
        kind, values = name.split()
        assert checkpoint(kind, kind, 42, tiny=True, values=values) == digest, name


def test_making_one_leaves_pytorchs_generator_alone():
    state = torch.get_rng_state()
    checkpoint("GPT-NeoX", "model", 42, tiny=True)
    assert torch.equal(state, torch.get_rng_state())


@new
def test_every_kind_of_layer_is_kept():
    checkpoint("deepseek_v3", "deepseek", 42, tiny=True)
    kinds = [type(layer.mlp).__name__ for layer in loaded("deepseek").model.layers]
    assert kinds == ["DeepseekV3MLP", "DeepseekV3MoE"]

    real = {"model_type": "gemma3_text", "num_hidden_layers": 26, "sliding_window_pattern": 6}
    checkpoint(real, "gemma", 42, tiny=True)
    assert [each.self_attn.is_sliding for each in loaded("gemma").model.layers] == [True, False]
    assert config_in("gemma")["sliding_window_pattern"] == 2


@new
@pytest.mark.parametrize("depth", [2, 4])
def test_a_depth_that_is_set_is_obeyed_with_a_warning_if_a_kind_is_lost(depth):
    with warnings.catch_warnings(record=True, action="always") as caught:
        checkpoint("deepseek_v3", "model", 42, tiny=True, set={"num_hidden_layers": depth})
    assert len(loaded("model").model.layers) == depth
    assert any("no layer like model.layers.3" in str(w.message) for w in caught) == (depth == 2)


@pytest.mark.parametrize(
    ("kind", "changes", "reason"),
    [
        ("lama", {}, "lama: is neither a file.*closest types are llama"),
        ("rag", {}, "rag: "),
        ("llama", {"num_key_value_heads": 7}, "with these changes, the model does not run"),
    ],
)
def test_what_would_not_work_is_refused(kind, changes, reason):
    with pytest.raises(sameseed.InputError, match=reason):
        checkpoint(kind, "model", 42, tiny=True, set=changes)
    assert not Path("model").exists()


def test_a_tiny_model_makes_room_for_a_real_tokenizer():
    checkpoint("gpt2", "first", 1, tiny=True, set={"vocab_size": 5000})
    checkpoint("gpt2", "second", 1, tiny=True, tokenizer="first")
    assert len(transformers.AutoTokenizer.from_pretrained("second")) == 5000
    assert config_in("second")["vocab_size"] >= 5000


@new
@pytest.mark.parametrize(
    ("kind", "task"),
    [
        ("vit", "image-classification"),
        ("resnet", "image-classification"),
        ("clip", "zero-shot-image-classification"),
        ("llava", "image-text-to-text"),
        ("qwen2_5_vl", "image-text-to-text"),
        ("qwen3_vl", "image-text-to-text"),
        ("gemma3", "image-text-to-text"),
        ("whisper", "automatic-speech-recognition"),
        ("wav2vec2", "automatic-speech-recognition"),
        ("bert", "fill-mask"),
    ],
)
def test_its_pipeline_runs(kind, task):
    from PIL import Image

    checkpoint(kind, "model", 42, tiny=True)
    run = transformers.pipeline(task, "model")
    picture = Image.new("RGB", (80, 60), "teal")
    content = [{"type": "image", "image": picture}, {"type": "text", "text": "What is it?"}]
    if task == "image-text-to-text":
        assert run(text=[{"role": "user", "content": content}], max_new_tokens=2)
    elif task == "automatic-speech-recognition":
        options = {"generate_kwargs": {"max_new_tokens": 2}} if kind == "whisper" else {}
        assert "text" in run(np.sin(np.arange(16000, dtype=np.float32)), **options)
    elif task == "fill-mask":
        assert run(f"A {run.tokenizer.mask_token} sat.")
    else:
        assert run(picture, **({"candidate_labels": ["sea", "sky"]} if kind == "clip" else {}))


@new
def test_fields_that_are_derived_follow_a_change():
    checkpoint("t5", "t5", 42, tiny=True, set={"feed_forward_proj": "gated-gelu"})
    assert any("wi_1" in name for name in loaded("t5").state_dict())
    changes = {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1}
    checkpoint("qwen3", "qwen", 42, tiny=True, set=changes)
    assert config_in("qwen")["layer_types"] == ["full_attention", "sliding_attention"]


@new
def test_one_depth_that_is_set_leaves_the_others_to_be_cut():
    checkpoint("llava", "model", 42, tiny=True, set={"vision_config.num_hidden_layers": 3})
    depths = [
        config_in("model")[f"{part}_config"]["num_hidden_layers"] for part in ("text", "vision")
    ]
    assert depths == [2, 3]


def test_a_folder_that_is_named_after_its_type_can_be_made_again():
    checkpoint("llama", "llama", 42, tiny=True, dtype="bf16")
    assert checkpoint("llama", "llama", 42, tiny=True) == checkpoint("llama", "b", 42, tiny=True)


def test_a_copied_tokenizer_gives_its_ids_and_leaves_nothing_of_ours():
    checkpoint("llama", "first", 1, tiny=True)
    Path("first/tokenizer.model").unlink()
    checkpoint("gpt2", "second", 1, tiny=True)
    checkpoint("gpt2", "second", 1, tiny=True, tokenizer="first")
    assert config_in("second")["eos_token_id"] == 2 and not Path("second/tokenizer.model").exists()
