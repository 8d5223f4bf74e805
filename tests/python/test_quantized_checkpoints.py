"""Quantized folders, with Transformers' loader as the judge."""

import json
from pathlib import Path

import pytest
import torch
import transformers
from test_checkpoints import command, tensors_in

import sameseed
import sameseed.trace
from programs import report, run
from sameseed.transformers import checkpoint

quantization = pytest.importorskip("compressed_tensors.quantization")

SIZES = {"vocab_size": 256, "hidden_size": 256, "intermediate_size": 384, "dtype": "bfloat16"}
LLAMA = {"model_type": "llama", "num_hidden_layers": 1, "num_attention_heads": 2, **SIZES}
MIXTRAL = LLAMA | {
    "model_type": "mixtral",
    "num_key_value_heads": 2,
    "num_local_experts": 2,
    "num_experts_per_tok": 2,
}
FP8 = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [128, 128]}


def compressed(preset, ignore=("lm_head",), **changes):
    scheme = quantization.preset_name_to_scheme(preset, ["Linear"]).model_dump(mode="json")
    groups = {"group_0": scheme | changes}
    return {"quant_method": "compressed-tensors", "config_groups": groups, "ignore": [*ignore]}


# With the most relative error of the logits. Activations are left out, to see the weights alone.
SCHEMES = {
    "fp8": (FP8, 0.045),
    "ue8m0": (FP8 | {"scale_fmt": "ue8m0"}, 0.045),
    "tensor": (compressed("FP8", input_activations=None), 0.045),
    "row": (compressed("FP8_DYNAMIC", input_activations=None), 0.045),
    "block": (compressed("FP8_BLOCK", input_activations=None), 0.045),
    "mxfp8": (compressed("MXFP8A16"), 0.045),
    "mxfp4": (compressed("MXFP4A16"), 0.2),
    "nvfp4": (compressed("NVFP4A16"), 0.17),
    "int4": (compressed("W4A16"), 0.2),
}


def logits(folder):
    model, found = transformers.AutoModelForCausalLM.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(found.values())
    with torch.no_grad():
        return model(torch.arange(64)[None] * 3).logits.float()


def error_of(fields, settings):
    digest = checkpoint(fields | {"quantization_config": settings}, "quantized", seed=42)
    assert digest == checkpoint(fields, "plain", seed=42)
    assert report("verify", "quantized", "--lock", "quantized/sameseed.lock")["ok"]
    plain = logits("plain")
    return float((logits("quantized") - plain).norm() / plain.norm())


def saved_settings():
    return json.loads(Path("quantized/config.json").read_text())["quantization_config"]


@pytest.mark.parametrize("name", SCHEMES)
def test_a_quantized_llama_loads_near_its_plain_twin(name):
    settings, most = SCHEMES[name]
    assert 0.01 < error_of(LLAMA, settings) < most
    stored = tensors_in("quantized")
    assert sum(".weight_scale" in key for key in stored) == 7
    assert stored["lm_head.weight"].dtype == torch.bfloat16


@pytest.mark.parametrize("name", SCHEMES)
def test_an_f32_model_runs_or_is_refused(name):
    settings, most = SCHEMES[name]
    if name in ("mxfp8", "mxfp4", "nvfp4"):
        with pytest.raises(sameseed.InputError, match="set dtype to bfloat16"):
            error_of(LLAMA | {"dtype": None}, settings)
    else:
        assert 0.01 < error_of(LLAMA | {"dtype": None}, settings) < most


@pytest.mark.parametrize(("strategy", "size"), [("group", 32), ("tensor_group", 16)])
def test_four_bit_weights_need_no_scale_dtype(strategy, size):
    weights = {"type": "float", "num_bits": 4, "strategy": strategy, "group_size": size}
    assert 0.01 < error_of(LLAMA, compressed("MXFP4A16", weights=weights, format=None)) < 0.2


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize("size", [32, 128])
def test_int4_has_the_bytes_of_compressed_tensors(size, dtype):
    from compressed_tensors.compressors import pack_to_int32
    from compressed_tensors.quantization.lifecycle.forward import quantize
    from compressed_tensors.quantization.utils import calculate_qparams

    weights = {"type": "int", "num_bits": 4, "strategy": "group", "group_size": size}
    settings = compressed("W4A16", weights=weights)
    checkpoint(LLAMA | {"quantization_config": settings}, "quantized", seed=42, dtype=dtype)
    checkpoint(LLAMA, "plain", seed=42, dtype="f32")
    name, stored = "model.layers.0.mlp.down_proj.weight", tensors_in("quantized")
    values, arguments = tensors_in("plain")[name], quantization.QuantizationArgs(**weights)
    scales, _ = calculate_qparams(*values.unflatten(1, (-1, size)).aminmax(dim=2), arguments)
    scales = scales.to(getattr(torch, dtype))
    codes = quantize(values, scales.float(), None, arguments, dtype=torch.int8)
    torch.testing.assert_close(stored[f"{name}_scale"], scales, rtol=0, atol=0)
    torch.testing.assert_close(stored[f"{name}_packed"], pack_to_int32(codes, 4), rtol=0, atol=0)
    assert stored[f"{name}_shape"].tolist() == [256, 384]


def test_gpt_oss_stores_its_experts_as_blocks_and_scales():
    fields = MIXTRAL | {"model_type": "gpt_oss", "num_hidden_layers": 2, "head_dim": 64}
    settings = {"quant_method": "mxfp4", "modules_to_not_convert": ["model.layers.*.self_attn"]}
    assert 0.01 < error_of(fields, settings) < 0.2
    stored, name = tensors_in("quantized"), "model.layers.1.mlp.experts.down_proj"
    assert stored[f"{name}_blocks"].shape == (2, 256, 12, 16)
    assert stored[f"{name}_scales"].shape == (2, 256, 12)


@pytest.mark.parametrize(
    ("usual", "other"),
    [
        (FP8, FP8 | {"fmt": "float8_e4m3fn"}),
        (FP8 | {"modules_to_not_convert": ["lm_head"]}, FP8 | {"ignored_layers": ["lm_head"]}),
        (compressed("W4A16"), compressed("W4A16") | {"sparsity_config": {"format": "dense"}}),
    ],
)
def test_other_spellings_give_the_same_weights(usual, other):
    for folder, settings in (("usual", usual), ("other", other)):
        checkpoint(LLAMA | {"quantization_config": settings}, folder, seed=1)
    assert sameseed.diff("usual", "other")


def test_qwen_3_5s_fused_projections_share_a_global_scale():
    changes = {"quantization_config": SCHEMES["nvfp4"][0]}
    checkpoint("qwen3_5_text", "model", seed=1, tiny=True, dtype="bf16", set=changes)
    stored = tensors_in("model").items()
    scales = {k.split(".")[-2]: float(v) for k, v in stored if k.endswith("global_scale")}
    assert (
        scales["in_proj_qkv"] == scales["in_proj_z"] != scales["in_proj_b"] == scales["in_proj_a"]
    )


def scaled_experts():
    return sum("experts" in key and ".weight_scale" in key for key in tensors_in("quantized"))


@pytest.mark.parametrize("name", ["fp8", "ue8m0", "tensor", "row", "mxfp4", "int4"])
def test_experts_are_quantized_too(name):
    settings, most = SCHEMES[name]
    assert 0.01 < error_of(MIXTRAL, settings) < most and scaled_experts() == 6


@pytest.mark.parametrize("name", ["block", "mxfp8"])
def test_experts_that_the_loader_cannot_decode_stay_plain(name):
    with pytest.warns(UserWarning, match="experts: left plain"):
        assert error_of(MIXTRAL, SCHEMES[name][0]) < 0.045 and scaled_experts() == 0


@pytest.mark.parametrize("name", ["FP8_DYNAMIC", "FP8_BLOCK", "MXFP8"])
def test_dynamic_activations_need_nothing_stored(name):
    assert error_of(LLAMA, compressed(name)) < 0.08


def test_blocks_that_the_loader_would_misread_stay_plain():
    with pytest.warns(UserWarning, match="gate_proj and 2 more: left plain"):
        assert error_of(LLAMA | {"intermediate_size": 192}, FP8) < 0.045
    assert "model.layers.0.mlp.up_proj" in saved_settings()["modules_to_not_convert"]


def test_compressed_tensors_takes_blocks_that_are_cut_short():
    assert error_of(LLAMA | {"intermediate_size": 192}, SCHEMES["block"][0]) < 0.045
    assert tensors_in("quantized")["model.layers.0.mlp.up_proj.weight_scale"].shape == (2, 2)


def test_a_tied_head_stays_plain():
    with pytest.warns(UserWarning, match="lm_head: left plain"):
        assert error_of(LLAMA | {"tie_word_embeddings": True}, compressed("MXFP8A16", [])) < 0.045


@pytest.mark.parametrize(
    "settings",
    [
        FP8 | {"modules_to_not_convert": ["model.layers.0.mlp", "lm_head"]},
        compressed("MXFP4A16", ["re:.*mlp.*", "lm_head"]),
    ],
)
def test_ignore_lists_are_kept(settings):
    error_of(LLAMA, settings)
    scaled = [key for key in tensors_in("quantized") if ".weight_scale" in key]
    assert len(scaled) == 4 and all("self_attn" in key for key in scaled)


def test_fused_projections_share_a_global_scale_even_when_chosen_alone():
    checkpoint(LLAMA | {"quantization_config": SCHEMES["nvfp4"][0]}, "model", seed=42)
    stored = tensors_in("model").items()
    scales = {k.split(".")[4]: float(v) for k, v in stored if k.endswith("global_scale")}
    assert scales["q_proj"] == scales["k_proj"] == scales["v_proj"] != scales["o_proj"]
    assert scales["gate_proj"] == scales["up_proj"] != scales["down_proj"]
    assert sameseed.verify("model", "model/sameseed.lock", only="*k_proj*").matching == 3


def test_the_trace_command_writes_the_same_tensors(capsys):
    Path("config.json").write_text(json.dumps(LLAMA | {"quantization_config": FP8}))
    assert command(".", "-o", "m.yaml", module=sameseed.trace) == 0
    assert "--layout FILE writes the quantized tensors" in capsys.readouterr().err
    assert command(".", "-o", "m.yaml", "--layout", "l.yaml", module=sameseed.trace) == 0
    checkpoint(".", "model", seed=7)
    run("gen", "m.yaml", "--layout", "l.yaml", "--seed", "7", "-o", "model.safetensors")
    run("diff", "model.safetensors", "model")


@pytest.mark.parametrize(
    ("fields", "settings", "reason"),
    [
        ({}, FP8 | {"activation_scheme": "static"}, "need calibration data"),
        ({}, FP8 | {"weight_block_size": [64, 64]}, r"weight_block_size of \[64, 64\]"),
        ({}, FP8 | {"scale_fmt": "other"}, "scale_fmt must be"),
        ({}, compressed("FP8"), "set input_activations to null"),
        ({}, compressed("NVFP4"), "set input_activations to null"),
        (MIXTRAL, compressed("NVFP4A16"), "NVFP4 for experts"),
        ({}, compressed("W8A16"), "weights with type int, num_bits 8"),
        ({}, compressed("W4A16_ASYM"), "symmetric False"),
        ({}, {"quant_method": "mxfp4"}, "only for gpt_oss"),
        ({}, {"quant_method": "awq"}, "does not write awq"),
        ({}, compressed("MXFP8A16", ["re:.*"]), "none of this model's weights"),
        ({"intermediate_size": 48}, compressed("MXFP4A16"), "down_proj.*multiple of 32.*ignore"),
    ],
)
def test_what_cannot_be_followed_is_refused(fields, settings, reason):
    with pytest.raises(sameseed.InputError, match=reason):
        checkpoint(LLAMA | fields | {"quantization_config": settings}, "model", seed=1)
    assert not Path("model").exists()
