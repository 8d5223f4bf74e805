"""A checkpoint's folder describes the model that was asked for."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from architectures import LLAMA, TRANSFORMERS_4

import sameseed
from sameseed.transformers import checkpoint
from tiny_models import config_in, loaded

FIELDS = {"model_type": "llama", **LLAMA}
LINEAR = {"rope_type": "linear", "factor": 2.0}
TOWER = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
LLAVA = {
    "model_type": "llava",
    "architectures": ["LlavaForConditionalGeneration"],
    "text_config": FIELDS,
    "vision_config": {"model_type": "clip_vision_model", "num_attention_heads": 2, **TOWER},
}


def source(fields, **files):
    Path("source").mkdir()
    for name, content in {"config": fields, **files}.items():
        Path("source", f"{name}.json").write_text(json.dumps(content))
    return "source"


@pytest.mark.parametrize("tiny", [False, True])
def test_the_users_fields_and_spellings_are_kept_and_false_ones_go(tiny):
    own = {"rope_theta": 5000.0, "rope_scaling": LINEAR, "torch_dtype": "bfloat16", "mine": [1]}
    checkpoint(FIELDS | own | {"auto_map": {"AutoConfig": "own.Config"}}, "model", 1, tiny=tiny)
    saved = config_in("model")
    assert own.items() <= saved.items() and "auto_map" not in saved
    assert saved.get("rope_parameters", LINEAR | own).items() >= {"rope_theta": 5000.0}.items()


@pytest.mark.skipif(TRANSFORMERS_4, reason="it has one spelling")
@pytest.mark.parametrize(
    "given",
    [
        {"rope_theta": 5000.0, "rope_scaling": LINEAR},
        {"rope_parameters": LINEAR | {"rope_theta": 5000.0}},
        {"rope_parameters": LINEAR | {"rope_theta": 5000.0}, "rope_theta": 5000.0},
    ],
)
@pytest.mark.parametrize(
    ("changes", "theta", "factor"),
    [
        ({}, 5000, 2),
        ({"rope_theta": 7.0}, 7, 2),
        ({"rope_parameters.rope_theta": 7.0}, 7, 2),
        ({"rope_scaling": LINEAR | {"factor": 3.0}}, 5000, 3),
        ({"rope_scaling.factor": 3.0}, 5000, 3),
    ],
)
def test_two_spellings_agree_whichever_is_set(given, changes, theta, factor):
    checkpoint(FIELDS | given, "model", 1, set=changes)
    saved = config_in("model")
    assert (saved["rope_theta"], saved["rope_scaling"]["factor"]) == (theta, factor)
    for rope in (saved["rope_parameters"], loaded("model").config.rope_parameters):
        assert (rope["rope_theta"], rope["factor"]) == (theta, factor)


@pytest.mark.parametrize("kind", ["whisper", "bart"])
def test_a_depth_with_two_names_is_set_under_both(kind):
    sizes = {"d_model": 48, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "decoder_layers": 1}
    fields = {"model_type": kind, "encoder_layers": 3, "num_hidden_layers": 3, **sizes}
    name = f"{kind.title()}Model"
    checkpoint(fields, "model", 1, set={"num_hidden_layers": 1}, class_name=name)
    assert len(loaded("model").encoder.layers) == 1
    assert config_in("model")["encoder_layers"] == config_in("model")["num_hidden_layers"] == 1


@pytest.mark.skipif(TRANSFORMERS_4, reason="it has no Qwen3")
def test_a_change_that_the_config_overrules_is_refused():
    with pytest.raises(sameseed.InputError, match=r"sliding_window is to be 8, but .* None"):
        checkpoint("qwen3", "model", 1, tiny=True, set={"sliding_window": 8})


def test_special_ids_follow_a_smaller_vocabulary_and_agree():
    sizes = {"n_layer": 1, "n_embd": 24, "vocab_size": 300, "n_positions": 64}
    checkpoint(transformers.GPT2Config(), "model", 1, tokenizer=True, set=sizes)
    words = transformers.AutoTokenizer.from_pretrained("model")
    for each in (loaded("model").config, loaded("model").generation_config, words):
        assert each.eos_token_id == each.bos_token_id == 0
    assert words.encode("!a") == [1, 65]  # As in release 1.1.
    assert len(words("a" * 200, truncation=True).input_ids) == 64

    chat = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes"}]
    whole = words.apply_chat_template(chat, return_dict=True, return_assistant_tokens_mask=True)
    prompt = words.apply_chat_template(chat[:1], tokenize=False, add_generation_prompt=True)
    assert words.decode(whole["input_ids"]) == prompt + "Yes<|eos|>\n"
    assert sum(whole["assistant_masks"]) == 4


def test_a_sections_dtype_is_honoured_or_refused():
    fields = LLAVA | {"text_config": FIELDS | {"torch_dtype": "bfloat16"}}
    checkpoint(fields, "model", 1)
    assert loaded("model", torch_dtype="auto").dtype == torch.bfloat16
    with pytest.raises(sameseed.InputError, match=r"text_config\.torch_dtype is bfloat16.*--dtype"):
        checkpoint(fields | {"torch_dtype": "float16"}, "model", 1)
    checkpoint(fields | {"torch_dtype": "float16"}, "model", 1, dtype="f32")
    assert config_in("model")["text_config"]["torch_dtype"] == "float32"


@pytest.mark.parametrize("place", ["text_config", "vision_config", "hf_quant_config"])
def test_a_quantization_elsewhere_is_refused_and_the_advice_works(place):
    scheme = {"quantization_config": {"quant_method": "gptq"}}
    is_file = place not in LLAVA
    folder = (
        source(LLAVA, **{place: scheme})
        if is_file
        else source(LLAVA | {place: LLAVA[place] | scheme})
    )
    reason = "gptq" if place == "text_config" else place
    with pytest.raises(sameseed.InputError, match=f"{reason}.*set quantization_config to null"):
        checkpoint(folder, "model", 1)
    checkpoint(folder, "model", 1, set={"quantization_config": None})
    assert "quant" not in Path("model/config.json").read_text()


def test_a_source_folders_other_files_are_carried_over():
    ids = {"vocab_size": 9000, "eos_token_id": 8000, "bos_token_id": 8001}
    generation = {"eos_token_id": [8000, 8002, 7], "bos_token_id": 8001, "repetition_penalty": 1.1}
    generation["suppress_tokens"] = [5, 8500]
    processor = {"image_processor_type": "CLIPImageProcessor", "size": 7}
    folder = source(FIELDS | ids, generation_config=generation, preprocessor_config=processor)
    checkpoint(folder, "model", 1, set={"vocab_size": 300}, tokenizer=True)
    assert json.loads(Path("model/preprocessor_config.json").read_text()) == processor
    words, ours = (
        transformers.AutoTokenizer.from_pretrained("model"),
        loaded("model").generation_config,
    )
    assert (ours.repetition_penalty, ours.suppress_tokens) == (1.1, [5])
    assert ours.eos_token_id[::2] == [words.eos_token_id, 7] and max(ours.eos_token_id) < 300
    assert ours.bos_token_id == words.bos_token_id != ours.eos_token_id[1]


def test_the_generation_config_follows_an_id_that_is_set():
    ids = {"bos_token_id": 9, "eos_token_id": 9}
    checkpoint(source(FIELDS | ids, generation_config=ids), "model", 1, set={"eos_token_id": 5})
    generation = loaded("model").generation_config
    assert (generation.bos_token_id, generation.eos_token_id) == (9, 5)


@pytest.mark.skipif(TRANSFORMERS_4, reason="it has no Gemma 3")
def test_changes_that_go_together_are_taken_together():
    checkpoint("gemma3_text", "first", 1, tiny=True, set={"rope_local_base_freq": 7.0})
    changes = {
        "num_hidden_layers": 3,
        "layer_types": ["sliding_attention"] * 2 + ["full_attention"],
    }
    checkpoint("first", "second", 1, set=changes | {"rope_scaling": LINEAR})
    ropes = loaded("second").config.rope_parameters
    assert (ropes["sliding_attention"]["rope_theta"], ropes["full_attention"]["factor"]) == (7, 2)
    changes = {"rope_theta": 9.0, "rope_scaling.factor": 4.0}
    checkpoint(FIELDS | {"rope_scaling": LINEAR, "rope_theta": 5.0}, "third", 1, set=changes)
    assert loaded("third").config.rope_parameters["rope_theta"] == 9


@pytest.mark.skipif(TRANSFORMERS_4, reason="its Qwen2-VL has no text_config")
def test_an_older_configs_outer_fields_follow_its_text_section():
    flat = {
        "model_type": "qwen2_vl",
        "vocab_size": 9000,
        "eos_token_id": 8000,
        "num_hidden_layers": 5,
    }
    checkpoint(flat, "model", 1, tiny=True, set={"text_config.num_hidden_layers": 3})
    saved = config_in("model")
    for key in ("vocab_size", "eos_token_id", "num_hidden_layers"):
        assert saved.get(key, saved["text_config"][key]) == saved["text_config"][key] != flat[key]


@pytest.mark.skipif(TRANSFORMERS_4, reason="it has one spelling")
def test_a_partial_rotation_survives_beside_a_scaling():
    rope = LINEAR | {"rope_theta": 5.0, "partial_rotary_factor": 0.25}
    checkpoint(FIELDS | {"model_type": "phi", "rope_parameters": rope}, "model", 1)
    assert loaded("model").config.rope_parameters == rope
    assert config_in("model")["partial_rotary_factor"] == 0.25
