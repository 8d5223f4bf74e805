"""The 8-bit and 4-bit encodings, each against the library whose rule it follows."""

import json
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import sameseed
from programs import unsealed

FP8, FP4 = "f8_e4m3fn", "f4_e2m1fn"
SHAPE = (384, 512)
INITS = [
    {"init": "normal(std=0.02)", "zero_rows": [3]},
    {"init": "normal", "then": "x * exp(9 * x)"},
    {"init": "uniform(-1e-30, 3e-30)"},
]


def made(dtype=None, scaling=None, *, init, **options):
    arrays = sameseed.tensor(init, SHAPE, seed=5, dtype=dtype, scaling=scaling, **options)
    return [each.tobytes() for each in arrays] if scaling else torch.from_numpy(arrays)


def as_bytes(*tensors):
    return [each.reshape(-1).view(torch.uint8).numpy().tobytes() for each in tensors]


@pytest.mark.parametrize("spec", INITS)
@pytest.mark.parametrize("dtype", ["float8_e4m3fn", "float8_e5m2", "float4_e2m1fn_x2"])
@pytest.mark.parametrize(("scaling", "mode"), [("mx", "FLOOR"), ("mx:rceil", "RCEIL")])
def test_mx_is_torchaos(spec, dtype, scaling, mode):
    pytest.importorskip("torchao", minversion="0.18")
    mx = pytest.importorskip("torchao.prototype.mx_formats.mx_tensor")
    scales, values = mx.to_mx(
        made(**spec), getattr(torch, dtype), 32, mx.ScaleCalculationMode[mode]
    )
    assert made(dtype, scaling, **spec) == as_bytes(values, scales)


@pytest.mark.parametrize("spec", INITS)
def test_nvfp4_is_torchaos(spec):
    nv = pytest.importorskip("torchao.prototype.mx_formats.nvfp4_tensor")
    plain = made(**spec)
    whole = nv.per_tensor_amax_to_scale(plain.abs().max())
    scales, values = nv.nvfp4_quantize(plain, 16, whole)
    assert made(FP4, "nvfp4", **spec) == as_bytes(values, scales, whole)


@pytest.mark.parametrize("spec", INITS)
def test_power_of_two_scales_are_those_of_transformers(spec):
    fp8 = pytest.importorskip("transformers.integrations.finegrained_fp8")
    config = SimpleNamespace(weight_block_size=(128, 128), scale_fmt="ue8m0")
    quantize = fp8.Fp8Quantize(SimpleNamespace(quantization_config=config))
    values, scales = quantize.convert({"w": made(**spec)}).values()
    assert made(FP8, "ue8m0:block", **spec) == as_bytes(values, scales.float())


@pytest.mark.parametrize("spec", INITS)
@pytest.mark.parametrize(
    ("preset", "dtype", "scaling", "group"),
    [
        ("FP8", FP8, "compressed", SHAPE),
        ("FP8_DYNAMIC", FP8, "compressed:row", (1, SHAPE[1])),
        ("FP8_BLOCK", FP8, "compressed:block", (128, 128)),
        ("MXFP8", FP8, "mx:compressed", (1, 32)),
        ("MXFP4", FP4, "mx:compressed", (1, 32)),
        ("NVFP4A16", FP4, "nvfp4:compressed", (1, 16)),
    ],
)
def test_compressed_tensors_would_store_the_same(spec, preset, dtype, scaling, group):
    pytest.importorskip("compressed_tensors")
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.compressors.format import infer_module_format
    from compressed_tensors.quantization import preset_name_to_scheme, utils

    scheme = preset_name_to_scheme(preset, ["Linear"])
    state = {"weight": (plain := made(**spec))}
    whole = None
    if preset == "NVFP4A16":
        whole = state["weight_global_scale"] = utils.generate_gparam(plain.min(), plain.max())
    groups = plain.unflatten(1, (-1, group[1])).unflatten(0, (-1, group[0]))
    ends = [groups.amin((1, 3)), groups.amax((1, 3))]
    ends = [each.squeeze() for each in ends] if group == SHAPE else ends
    state["weight_scale"], _ = utils.calculate_qparams(*ends, scheme.weights, whole)
    name = infer_module_format(torch.nn.Linear, scheme).value
    theirs = BaseCompressor.get_value_from_registry(name).compress(state, scheme)

    entry = {"shape": SHAPE, "dtype": dtype, "scaling": scaling, "stream": 0, **spec}
    key = "weight_packed" if dtype == FP4 else "weight"
    text = json.dumps({"seed": 5, "tensors": {key: entry}})
    sameseed.write(sameseed.Manifest(text), "ours.safetensors")
    ours = load_file("ours.safetensors")
    assert {k: (v.dtype, v.shape, as_bytes(v)) for k, v in ours.items()} == {
        k: (v.dtype, v.shape, as_bytes(v)) for k, v in theirs.items()
    }


MODEL = sameseed.Manifest("""
seed: 3
dtype: fp4
scaling: nvfp4
tensors:
  q: {shape: [24, 96], init: normal(std=0.02)}
  k: {shape: [8, 96], init: normal(std=0.05)}
  tied: {same_as: q}
  mx: {shape: [6, 64], init: normal, dtype: f8_e4m3fn, scaling: mx}
  bias: {shape: [24], init: ones}
""")


@pytest.mark.parametrize("axis", [0, 1])
def test_shards_need_no_collective_even_if_they_cut_groups(axis):
    lock = sameseed.lock(MODEL)
    files = [f"{rank}.safetensors" for rank in range(4)]
    for rank, file in enumerate(files):
        sameseed.write(MODEL, file, shard=(rank, 4, axis))
    assert sameseed.verify(files, lock).digest == MODEL.digest() == lock.digest()
    assert sameseed.verify(files, lock, only="k").matching == 3


def test_an_edited_lock_or_scale_does_not_pass():
    lock = sameseed.lock(MODEL)
    sameseed.write(lock, "all.safetensors")
    state = load_file("all.safetensors")
    assert sameseed.torch.check(state, lock) == sameseed.torch.digest(state, lock) == MODEL.digest()
    with pytest.raises(sameseed.MismatchError, match="the seal is broken"):
        sameseed.torch.check(state, sameseed.Manifest(lock.text.replace("0.05", "0.06")))
    edited = sameseed.Manifest(unsealed(lock.text).replace("0.05", "0.06"))
    assert sameseed.torch.check(state, edited, trust_lock=True) == MODEL.digest()
    assert "was edited" in str(sameseed.verify("all.safetensors", edited))
    with pytest.raises(sameseed.MismatchError, match="was edited"):
        sameseed.torch.check(state, edited)
    save_file(state | {"k_scale_2": state["k_scale_2"] * 2}, "other.safetensors")
    assert [d.name for d in sameseed.verify("other.safetensors", lock).differences] == ["k_scale_2"]
    del state["k_scale_2"]
    for judge in (sameseed.torch.check, sameseed.torch.digest):
        with pytest.raises(sameseed.MismatchError, match="k_scale_2: no rank holds it"):
            judge(state, lock)


def test_init_fills_packed_memory_with_any_strides():
    module = torch.nn.Module()
    expected = MODEL.arrays(only="k")
    for name, array in expected.items():
        dtype = getattr(torch, array.dtype.name)
        module.register_buffer(name, torch.empty(array.shape[::-1], dtype=dtype).t())
    sameseed.torch.init_(module, MODEL, only="k")
    assert as_bytes(*module.buffers()) == [each.tobytes() for each in expected.values()]


def test_a_shared_global_scale_is_that_of_the_fused_tensor(server):
    layout = sameseed.Layout("""
layout: 1
tensors:
  q: {from: q, amax_of: "cat(0, q, k)"}
  fused: cat(0, q, k)
""")
    both = MODEL.arrays(layout=layout, only=["q", "k"])
    assert both["q_scale_2"] == both["fused_scale_2"] != MODEL.arrays()["q_scale_2"]
    assert np.array_equal(both["q"], both["fused"][:24])
    alone = sameseed.Layout(layout.text.replace("  fused: cat(0, q, k)\n", ""))
    for place in (None, server.address):
        for name, array in MODEL.arrays(layout=alone, only="q", server=place).items():
            assert array.tobytes() == both[name].tobytes()


def test_statistics_are_of_the_4_bit_values():
    stats = sameseed.stats(MODEL, only="q")["q"]
    assert (stats.count, stats.min, stats.max) == (24 * 96, -6, 6)


@pytest.mark.parametrize(
    ("shape", "options", "reason"),
    [
        ((4, 32), {"dtype": FP4, "scaling": "mx", "slice": ":, 3:8"}, "splits a byte"),
        ((4, 48), {"dtype": FP4, "scaling": "mx"}, "a last axis that is a multiple of 32"),
        ((4, 24), {"dtype": FP4, "scaling": "nvfp4"}, "a last axis that is a multiple of 16"),
        ((32,), {"dtype": FP8, "scaling": "mx"}, "needs 2 or more dimensions"),
        ((4, 32), {"dtype": FP4}, "needs an mx or nvfp4 scaling"),
        ((4, 32), {"dtype": FP8, "scaling": "nvfp4"}, "needs the dtype f4_e2m1fn"),
        ((4, 32), {"dtype": "MXFP4"}, "use the dtype f4_e2m1fn with the scaling mx"),
    ],
)
def test_what_cannot_be_stored_is_named(shape, options, reason):
    with pytest.raises(sameseed.InputError, match=reason):
        sameseed.tensor("normal", shape, seed=1, **options)


def test_a_shard_that_splits_a_byte_writes_nothing():
    with pytest.raises(sameseed.InputError, match=r"q: shard: .* splits a byte"):
        sameseed.write(MODEL, "rank.safetensors", shard=(1, 32, 1))
    assert not Path("rank.safetensors").exists()
