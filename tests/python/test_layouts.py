"""Layouts, with the converter itself as the oracle, run on real tensors."""

import json
import math
import pickle
import random
import re

import einops
import pytest
import torch
import torch.nn.functional as F
import transformers
from architectures import ARCHITECTURES, TRANSFORMERS_4
from safetensors.torch import load_file, save_file
from torch import nn

import sameseed
from programs import EXAMPLES, unsealed
from sameseed.torch import check, init_, trace, trace_layout

MANIFEST = sameseed.Manifest("""
seed: 7
tensors:
  a: {shape: [12, 10], init: normal, zero_rows: [1]}
  b: {shape: [6, 4, 5], init: uniform, parts: [{slice: ":, 1::2", then: x * 3}]}
  c: {shape: [12, 10], init: orthogonal}
""")


def tensors(manifest, **choice):
    sameseed.write(manifest, "t.safetensors", write_ties=True, **choice)
    return {name: tensor.clone() for name, tensor in load_file("t.safetensors").items()}


def assert_equal(ours, theirs):
    assert ours.keys() == theirs.keys()
    for name, tensor in theirs.items():
        assert ours[name].dtype == tensor.dtype and torch.equal(ours[name], tensor), name


def assert_converts(convert, manifest=MANIFEST):
    layout = trace_layout(convert, manifest)
    assert_equal(tensors(manifest, layout=layout, seed=7), convert(tensors(manifest, seed=7)))
    return layout


def with_new(make):
    return lambda given: {**{name: t.clone() for name, t in given.items()}, "new": make(**given)}


def any_step(dice, tensor, others):
    axis = dice.randrange(tensor.dim())
    size = tensor.shape[axis]
    begin = dice.randrange(size)
    index = (slice(None),) * axis + (
        slice(begin, dice.randint(begin + 1, size), dice.randint(1, 3)),
    )
    count = tensor.numel()
    divisor = dice.choice([n for n in range(1, 13) if count % n == 0])
    filler = dice.choice(others).flatten().repeat(math.ceil(count / 120))[:count].view(tensor.shape)

    def overwritten():
        copy = tensor.clone(memory_format=torch.contiguous_format)
        copy[index] = dice.choice([filler[index], 0.5])
        return copy

    growing = [
        lambda: torch.cat([tensor, filler[index]], axis),
        lambda: torch.stack([filler, tensor], dice.randint(0, tensor.dim())),
        lambda: tensor.repeat_interleave(2, axis),
        lambda: tensor.repeat(*(dice.randint(1, 2) for _ in tensor.shape)),
        lambda: F.pad(tensor, (dice.randint(0, 3), 1), value=dice.choice([0, -2.5])),
    ]
    keeping = [
        lambda: tensor.permute(dice.sample(range(tensor.dim()), tensor.dim())),
        lambda: tensor.transpose(0, -1).contiguous(),
        lambda: tensor.reshape(dice.choice([(divisor, -1), (-1, divisor), (-1, 1, divisor)])),
        lambda: tensor[index],
        lambda: dice.choice(tensor.chunk(3, axis)),
        lambda: torch.cat(tensor.split(begin + 1, axis)[::-1], axis),
        lambda: tensor.unsqueeze(0).select(axis + 1, begin),
        lambda: tensor.roll(begin, axis),
        overwritten,
    ]
    return dice.choice(keeping + growing * (count < 2000 and tensor.dim() < 5))()


@pytest.mark.parametrize("seed", range(150))
def test_random_chains_and_shards_equal_the_converters_own_results(seed, server):
    def chain(a, b, c):
        dice = random.Random(seed)
        tensor = dice.choice([a, b, c])
        for _ in range(dice.randint(1, 7)):
            tensor = any_step(dice, tensor, [a, b, c])
        return tensor

    layout = assert_converts(with_new(chain))
    dice, whole = random.Random(seed), chain(**tensors(MANIFEST))
    world, axis = dice.randint(2, 5), dice.randrange(whole.dim())
    rank, each = dice.randrange(world), -(-whole.shape[axis] // world)
    where = server.address if seed % 5 == 0 else None
    shard = tensors(MANIFEST, layout=layout, shard=(rank, world, axis), dtype="bf16", server=where)
    expected = whole[(slice(None),) * axis + (slice(rank * each, (rank + 1) * each),)]
    assert torch.equal(shard["new"], expected.bfloat16())


def interleaved(a, b, c):
    result = torch.empty(23, 10)
    result[0::2], result[1::2] = a, c[:11]
    return result


def padded_in_place(a, b, c):
    result = a.new_zeros(16, 12)
    result[:12, 2:].copy_(a)
    result.t()[0, :12] = c[:, 0]
    return result


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda a, b, c: einops.rearrange([a, c], "n (h d) i -> (h n d) i", h=3), "permute"),
        (lambda a, b, c: einops.repeat(b, "x y z -> z (x r) y", r=2), "expand"),
        (lambda a, b, c: nn.Parameter(a.data.T.detach()), '"a | permute(1, 0)"'),
        (lambda a, b, c: a.clone().transpose_(0, 1).unsqueeze_(0), "permute(1, 0) | reshape(1,"),
        (lambda a, b, c: torch.stack(b.unbind(1)[::-1]), "stack(0, b | slice(:, 3:4)"),
        (lambda a, b, c: a[torch.arange(12).view(6, 2).t().flatten()], "slice(1:12:2)"),
        (lambda a, b, c: a[[3, -1]].flip(1), "cat(1,"),
        (lambda a, b, c: F.pad(a, (-2, 1, 1, -3)), "full(0"),
        (lambda a, b, c: torch.cat([a, torch.ones(2, 10) * 2]).half(), "dtype: f16"),
        (lambda a, b, c: torch.zeros(3, dtype=torch.int64), "dtype: i64"),
        (lambda a, b, c: a[:0], "slice(0:0)"),
        (interleaved, "stack(1, a | slice(0:11), c"),
        (padded_in_place, "full(0"),
    ],
)
def test_what_converters_do(make, expected):
    assert expected in assert_converts(with_new(make)).text


@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda a, b, c: a * 2, "mul"),
        (lambda a, b, c: a[0].add_(1), "add"),
        (lambda a, b, c: a @ c.T, "mm"),
        (lambda a, b, c: a.bfloat16().float(), "cast from torch.bfloat16"),
        (lambda a, b, c: a.to(torch.int32), "cast"),
        (lambda a, b, c: a.view(torch.int32), "another dtype"),
        (lambda a, b, c: a.diagonal(), "diagonal"),
        (lambda a, b, c: torch.from_numpy(a.numpy()), "numpy"),
        (lambda a, b, c: a[0, 0].item(), "_local_scalar_dense"),
        (lambda a, b, c: torch.cat([a[0], torch.arange(3.0)]), "values of its own"),
        (lambda a, b, c: torch.randn(3), "new: .*values of its own"),
        (lambda a, b, c: torch.cat([a, torch.empty(1, 10)]), "new: .*never writes"),
        (lambda a, b, c: None, "new: .*not a tensor"),
    ],
)
def test_anything_else_is_refused_by_name(make, named):
    with pytest.raises(sameseed.TraceError, match=named):
        trace_layout(with_new(make), MANIFEST)


def test_a_converter_that_drops_elements_is_refused_unless_they_are_not_chosen():
    with pytest.raises(sameseed.InputError, match=r'10 of the 120 elements of "a".*\[11, 0\]'):
        trace_layout(lambda t: t | {"a": t["a"][:-1]}, MANIFEST)
    with pytest.raises(sameseed.InputError, match='leaves out "b"'):
        trace_layout(lambda t: {"x": t["a"].T}, MANIFEST)
    layout = trace_layout(lambda t: {"x": t["a"].T}, MANIFEST, only="a")
    assert_equal(tensors(MANIFEST, layout=layout, only="a"), {"x": tensors(MANIFEST)["a"].T})


def test_any_name_survives_a_file_and_pickling():
    names = ['a "b" \\', "{i}, (x) | y", "null", "é\n", "0", "cat"]
    entries = {name: {"shape": [2], "init": "normal"} for name in names}
    manifest = sameseed.Manifest(json.dumps({"tensors": entries}))
    layout = assert_converts(
        lambda t: {n: t[m] for n, m in zip(names, names[::-1], strict=True)}, manifest
    )
    layout.save("layout.yaml")
    assert sameseed.Layout.load("layout.yaml") == layout == pickle.loads(pickle.dumps(layout))


def fuse(given, groups=2):
    """As Megatron holds a Llama: q, k and v by group, gate with up, and a padded vocabulary."""
    fused = {}
    for name, tensor in given.items():
        if "q_proj" in name:
            parts = [given[name.replace("q_proj", f"{kind}_proj")] for kind in "qkv"]
            grouped = [part.view(groups, -1, part.shape[1]) for part in parts]
            fused[name.replace("q_proj", "qkv")] = torch.cat(grouped, 1).flatten(0, 1)
        elif "gate_proj" in name:
            fused[name.replace("gate_proj", "fc1")] = torch.cat(
                [tensor, given[name.replace("gate", "up")]]
            )
        elif "embed_tokens" in name:
            fused[name] = F.pad(tensor, (0, 0, 0, 20))
        elif not re.search("[kv]_proj|up_proj", name):
            fused[name] = tensor
    return fused


def module_of(state, dtype=torch.float32, device="meta"):
    root = nn.Module()
    for name, tensor in state.items():
        *path, key = name.split(".")
        module = root
        for step in path:
            if not hasattr(module, step):
                module.add_module(step, nn.Module())
            module = getattr(module, step)
        setattr(module, key, nn.Parameter(torch.zeros(tensor.shape, dtype=dtype, device=device)))
    return root


@pytest.fixture
def llama():
    manifest = trace(ARCHITECTURES["LlamaForCausalLM"], seed=7)
    return manifest, assert_converts(fuse, manifest), fuse(tensors(manifest))


def test_layers_fold_so_that_a_large_models_layout_is_short():
    layout = trace_layout(lambda given: fuse(given, 8), EXAMPLES / "llama3-8b.yaml")
    assert '"model.layers.{0..31}.self_attn.qkv.weight"' in layout.text
    assert "model.layers.{i}.self_attn.k_proj.weight | reshape(8, 128, 4096)" in layout.text
    assert layout.text.count("from:") == 9


@pytest.mark.parametrize("locked", [False, True])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_check_gives_the_digest_of_the_manifest_without_the_layout(llama, server, locked, dtype):
    manifest, layout, expected = llama
    source = sameseed.lock(manifest) if locked else manifest
    model = init_(module_of(expected, dtype), source, layout=layout)
    assert_equal(model.state_dict(), {name: t.to(dtype) for name, t in expected.items()})
    for where in (None, server.address):
        assert check(model, source, layout=layout, server=where) == manifest.digest(dtype=dtype)
    model.model.embed_tokens.weight.data[-1, 0] = 1  # In the padding.
    with pytest.raises(sameseed.MismatchError, match=r"embed_tokens\.weight: wrong values"):
        check(model, source, layout=layout)
    with pytest.raises(sameseed.InputError, match="in the manifest"):
        check(model, source)


def test_only_chooses_by_the_manifests_names_and_leaves_the_rest_alone(llama):
    manifest, layout, expected = llama
    only = "*.[qkv]_proj.*"
    model = init_(module_of(expected, device="cpu"), manifest, layout=layout, only=only)
    assert_equal(model.state_dict(), {n: t if "qkv" in n else t * 0 for n, t in expected.items()})
    assert check(model, manifest, layout=layout, only=only) == manifest.digest(only=only)
    with pytest.raises(sameseed.InputError, match=r"both .*q_proj.* and .*k_proj"):
        check(model, manifest, layout=layout, only="*q_proj*")


def test_an_edited_lock_is_caught_through_a_layout(llama):
    manifest, layout, expected = llama
    edited = sameseed.Manifest(
        unsealed(sameseed.lock(manifest).text).replace('seed: "7"', 'seed: "8"')
    )
    model = init_(module_of(expected), manifest, seed=8, layout=layout)
    save_file(model.state_dict(), "model.safetensors")
    assert not sameseed.verify("model.safetensors", edited, layout=layout)
    for use in (
        lambda: check(model, edited, layout=layout),
        lambda: init_(model, edited, layout=layout),
        lambda: edited.digest(layout=layout),
        lambda: sameseed.write(edited, "out.safetensors", layout=layout),
    ):
        with pytest.raises(sameseed.MismatchError, match="the lock"):
            use()


def test_ties_stay_ties_and_computed_buffers_are_renamed():
    def build():
        model = nn.ModuleDict({"embed": nn.Embedding(9, 4), "head": nn.Linear(4, 9, bias=False)})
        model["head"].weight = model["embed"].weight
        model.register_buffer("mask", torch.tensor([0, -math.inf]))
        return model

    manifest = trace(build, seed=1)
    layout = trace_layout(lambda t: {f"inner.{name}": t[name] for name in t}, manifest)
    with torch.device("meta"):
        model = nn.ModuleDict({"inner": build()})
    assert (
        check(init_(model, manifest, layout=layout), manifest, layout=layout) == manifest.digest()
    )
    assert torch.equal(model["inner"].mask, build().mask)
    written = sameseed.write(manifest, "m.safetensors", layout=layout)
    assert (list(written.checksums), written.left_out) == (["inner.embed.weight"], ("inner.mask",))
    for only in ("head.*", "embed.*"):
        assert check(model, manifest, layout=layout, only=only) == manifest.digest(only=only)


@pytest.mark.skipif(
    TRANSFORMERS_4, reason="its conversions are not data, and experts are not stacked"
)
@pytest.mark.parametrize("name", ["MixtralForCausalLM", "Qwen3MoeForCausalLM"])
def test_transformers_own_conversion_of_experts(name):
    from transformers.core_model_loading import revert_weight_conversion

    manifest = trace(ARCHITECTURES[name], seed=7)
    model = init_(ARCHITECTURES[name](), manifest)
    layout = trace_layout(lambda given: revert_weight_conversion(model, given), manifest)
    assert "experts.{0.." in layout.text
    model.save_pretrained("theirs")
    sameseed.verify("theirs", sameseed.lock(manifest), layout=layout).raise_unless_ok()

    sameseed.write(manifest, "ours", max_file_size="1GB", layout=layout)
    model.config.save_pretrained("ours")
    loaded, found = getattr(transformers, name).from_pretrained("ours", output_loading_info=True)
    assert not any(found.values()) and check(loaded, manifest) == manifest.digest()


def test_experts_that_are_stacked_fold_into_one_range():
    manifest = sameseed.Manifest("""
tensors:
  layers.{0..2}.experts.{0..4}.gate: {shape: [6, 4], init: normal}
  layers.{0..2}.experts.{0..4}.up: {shape: [6, 4], init: normal}
""")

    def stack(given):
        def of(layer, kind):
            return torch.stack([given[f"layers.{layer}.experts.{e}.{kind}"].T for e in range(5)])

        return {
            f"h.{n + 1}.w": torch.stack([of(n, "gate"), of(n, "up")], -1).flatten(2)
            for n in range(3)
        }

    text = assert_converts(stack, manifest).text
    assert "stack(0, layers.{i - 1}.experts.{0..4}.gate | permute(1, 0))" in text
