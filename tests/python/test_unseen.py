"""Init code that tracing could miss is followed, or else refused by name."""

import ctypes
import functools
import pickle
import random
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
import transformers
from architectures import ARCHITECTURES
from torch import nn

import sameseed
from likeness import altered, assert_like_its_own_init, holding
from sameseed.torch import check, defer, init_, manifest_of, trace

SIZES = pytest.mark.parametrize("size", [8, 200])  # Small tensors have memory, and large ones none.


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.norm = nn.Linear(40, 30), nn.LayerNorm(30)


def block_with(name, method):
    return type("Mine", (Block,), {name: method})


def shrink(self):
    nn.init.normal_(self.up.weight, std=0.001)


def shrink_one(_, module):
    if isinstance(module, nn.Linear):
        module.weight.data.normal_(std=0.001)


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("init_weights", shrink),
        ("reset_parameters", shrink),
        ("initialize_params", torch.no_grad()(shrink)),
        ("init_states", shrink),
        ("weights_init", shrink),
        ("_init_weights", shrink_one),
        ("_init_weights", staticmethod(functools.partial(shrink_one, None))),
    ],
)
def test_an_init_method_that_never_ran_is_refused_with_a_line_that_works(name, method, is_nested):
    kind = block_with(name, method)
    build = (lambda: nn.Sequential(kind(), kind())) if is_nested else kind
    for call in (trace, defer):
        with pytest.raises(
            sameseed.TraceError, match=rf"Mine\.{name} never ran.*up\.weight"
        ) as info:
            call(build)
    line = re.search(r"add init=(.*)", str(info.value))[1]
    arrays = trace(build, init=eval(line, {"Mine": kind})).arrays(seed=1)
    stds = [array.std() for key, array in arrays.items() if key.endswith("up.weight")]
    assert stds == pytest.approx([0.001] * (1 + is_nested), rel=0.1)
    assert trace(build, init=False).digest(seed=1) == trace(
        (lambda: nn.Sequential(Block(), Block())) if is_nested else Block
    ).digest(seed=1)


class Roundabout(Block):
    def __init__(self):
        super().__init__()
        self.listed, self.up.weight.is_special = [self.up], True
        self.other = nn.Linear(40, 30)
        self.register_buffer("table", torch.zeros(5))


@pytest.mark.parametrize(
    "method",
    [
        lambda self: [p.normal_() for p in self.parameters() if p.requires_grad],
        lambda self: [p.normal_() for p in self.parameters() if hasattr(p, "is_special")],
        lambda self: [layer.weight.normal_() for layer in self.listed],
        lambda self: setattr(self.other, "weight", self.up.weight),
        lambda self: self.table.copy_(torch.arange(5.0)),
        lambda self, std: None,
    ],
)
def test_a_method_is_refused_however_it_reaches_the_weights(method):
    with pytest.raises(sameseed.TraceError, match="init_model_weights never ran"):
        trace(type("Mine", (Roundabout,), {"init_model_weights": method}))


def test_a_head_that_a_checkpoint_lacks_gets_its_loaders_init():
    config = {"vocab_size": 99, "hidden_size": 64, "num_hidden_layers": 1, "intermediate_size": 8}
    sameseed.transformers.checkpoint({"model_type": "llama", **config}, "base", seed=1)
    load = transformers.LlamaForSequenceClassification.from_pretrained
    assert "normal(std=0.02)" in trace(lambda: load("base"), only="score.*").text


def test_a_method_that_takes_arguments_or_is_set_on_an_instance_is_refused_too():
    with pytest.raises(sameseed.TraceError, match=r"model\.init_weights\(depth=\.\.\.\)"):
        trace(block_with("init_weights", lambda self, depth: None))

    def build():
        model = Block()
        model.reset_parameters = functools.partial(shrink, model)
        return model

    with pytest.raises(sameseed.TraceError, match="reset_parameters never ran"):
        trace(build)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("reset_parameters", lambda self: self.up.reset_parameters()),
        ("reset_states", lambda self: setattr(self, "hidden", torch.zeros(3))),
        ("init_hidden_states", lambda self, batch: torch.zeros(batch)),
    ],
)
def test_a_method_that_would_change_no_weight_is_no_reason_to_refuse(name, method):
    assert trace(block_with(name, method)).digest(seed=1) == trace(Block).digest(seed=1)


def test_a_layer_with_its_own_version_of_the_default_counts_as_a_default():
    class Layer(nn.Linear):
        def reset_parameters(self):
            nn.init.kaiming_uniform_(self.weight)

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.up = Layer(4, 4, bias=False)

        init_weights = shrink

    with pytest.raises(sameseed.TraceError, match=r"init=Model\.init_weights"):
        trace(Model)


@pytest.mark.parametrize("name", ["levit_128s", "gcvit_xxtiny", "efficientvit_m0"])
def test_timms_methods_for_initializing_again_are_no_reason_to_refuse(name):
    build = functools.partial(pytest.importorskip("timm").create_model, name)
    assert trace(build) == trace(build, init=False)


def test_a_library_that_was_told_to_skip_its_init_is_refused():
    create_model = pytest.importorskip("timm").create_model
    with pytest.raises(sameseed.TraceError, match=r"init=VisionTransformer\.init_weights"):
        trace(lambda: create_model("vit_tiny_patch16_224", weight_init="skip"))


def test_a_new_head_on_an_initialized_model_keeps_its_default():
    def build():
        model = ARCHITECTURES["LlamaForCausalLM"]()
        model.lm_head = nn.Linear(model.config.hidden_size, 3)
        return model

    assert_like_its_own_init(build, trace(build))


def inside_a_context(build):
    with torch.device("meta"):
        return build()


def by_default(build):
    torch.set_default_device("meta")
    try:
        return build()
    finally:
        torch.set_default_device(None)


@pytest.mark.parametrize("how", [inside_a_context, by_default, lambda build: build().to("meta")])
@pytest.mark.parametrize("name", ["LlamaForCausalLM", "GPT2LMHeadModel", "nn.Transformer"])
def test_the_meta_device_inside_the_builder_changes_nothing(name, how):
    build = ARCHITECTURES[name]
    assert manifest_of(defer(lambda: how(build))) == trace(lambda: how(build)) == trace(build)


def in_a_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@SIZES
@pytest.mark.parametrize(
    "work",
    [
        lambda w: in_a_thread(lambda: w.normal_(std=0.002)),
        lambda w: in_a_thread(lambda: w.mul_(0.5)),
        lambda w: in_a_thread(lambda: w[-1].zero_()),
        lambda w: in_a_thread(lambda: w.fill_(1)).mul_(2),
        lambda w: ctypes.memset(w.data_ptr(), 0, 16),
    ],
)
def test_writes_that_bypass_the_recorder_are_refused(work, size):
    def build():
        model = nn.Linear(size, size)
        work(model.weight.data)
        return model

    with pytest.raises(sameseed.TraceError, match=r"^weight: .*another thread"):
        trace(build)


@pytest.mark.parametrize("is_seeded", [False, True])
def test_a_layer_that_another_thread_builds_is_refused(is_seeded):
    def build():
        if is_seeded:
            torch.manual_seed(0)
        return in_a_thread(lambda: nn.Linear(1, 1))

    with pytest.raises(sameseed.TraceError, match=r"weight: .*another thread"):
        trace(build)


def test_an_unrelated_thread_is_no_reason_to_refuse():
    def build():
        in_a_thread(lambda: torch.randn(5))
        return Block()

    assert trace(build) == trace(Block)


@SIZES
def test_a_pickled_copy_is_refused(size):
    def build():
        layer = nn.Linear(size, size, bias=False)
        return nn.Sequential(layer, pickle.loads(pickle.dumps(layer)))

    with pytest.raises(sameseed.TraceError, match=r"pickling|read back"):
        trace(build)


@SIZES
@pytest.mark.parametrize("take", [torch.clone, lambda tensor: tensor])
@pytest.mark.parametrize("kind", ["functools", "warm functools", "dict"])
def test_a_cached_draw_is_followed_each_time_and_has_values_afterwards(kind, take, size):
    def draw():
        return torch.randn(size, size) * 3

    kept = {}
    cached = functools.cache(draw)
    if kind == "warm functools":
        cached()
    get = cached if kind != "dict" else lambda: kept[0] if kept else kept.setdefault(0, draw())
    for _ in range(3):
        assert trace(holding(w=lambda: take(get()))) == trace(holding(w=draw))
    assert 2 < get().std() < 4


def seeded_globally():
    np.random.seed(0)
    return np.random.normal(size=9)


@pytest.mark.parametrize(
    "draw",
    [
        seeded_globally,
        lambda: np.random.default_rng(0).normal(size=9),
        lambda: np.random.RandomState(0).choice([-1.0, 1.0], size=9),
        lambda: np.random.Generator(np.random.Philox(1)).random(9),
        lambda: (lambda own: np.array([own.gauss() for _ in range(9)]))(random.Random(0)),
        functools.cache(lambda: np.random.default_rng(0).normal(size=9)),
    ],
)
def test_weights_from_other_generators_are_refused_whatever_ran_before(draw):
    build = holding(w=lambda: torch.tensor(draw()))
    for _ in range(2):
        build()
        with pytest.raises(sameseed.TraceError, match=r"w: .*NumPy's or Python's"):
            trace(build)


@pytest.mark.parametrize("own", [np.random.default_rng(0), random.Random(0), random.SystemRandom()])
def test_a_std_that_is_drawn_from_a_private_generator_is_refused(own):
    with pytest.raises(sameseed.TraceError, match=r"w: .*run to run"):
        trace(holding(w=lambda: torch.randn(9) * own.random()))


@pytest.mark.parametrize(
    "seed",
    [np.random.seed, random.seed, torch.manual_seed, np.random.default_rng, np.random.RandomState],
)
def test_seeding_without_drawing_changes_nothing_here_or_for_the_caller(seed):
    def ramp():
        return torch.arange(1.0, 9.0).log()

    states = random.getstate(), pickle.dumps(np.random.get_state())
    for _ in range(2):
        assert trace(holding(w=lambda: (seed(0), ramp())[1])) == trace(holding(w=ramp))
    assert states == (random.getstate(), pickle.dumps(np.random.get_state()))


def test_traces_may_overlap():
    meeting = threading.Barrier(2, timeout=60)

    def build(meet=meeting.wait):
        return nn.Sequential(*((meet(), nn.Linear(3, 3))[1] for _ in range(4)))

    state = torch.get_rng_state()
    with ThreadPoolExecutor(2) as pool:
        manifests = list(pool.map(trace, [build] * 2))
    assert manifests == [trace(lambda: build(int))] * 2
    assert torch.equal(state, torch.get_rng_state())


def test_with_several_ranks_a_part_of_a_larger_draw_is_refused(monkeypatch):
    def fused():
        return nn.ParameterList(part.clone() for part in torch.randn(6, 4).chunk(3))

    shard = holding(w=lambda: torch.randn(8, 4)[:4].clone())
    padded = holding(w=altered(lambda t: t[0].zero_(), torch.randn))
    alone = [trace(build) for build in (shard, fused, padded)]
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(sameseed.TraceError, match=r"^w: keeps only part of a larger draw"):
        trace(shard)
    assert [trace(shard, overrides={"w": "normal(std=1)"}), trace(fused), trace(padded)] == alone


class Features(nn.Linear):
    def __init__(self, basis=lambda: torch.randn(16, 8) * 2):
        super().__init__(16, 8)
        self.register_buffer("basis", basis(), persistent=False)


@pytest.mark.parametrize("scope", [None, "twin"])
def test_a_random_non_persistent_buffer_comes_from_the_seed_and_is_in_no_digest(scope):
    model = defer(Features, scope=scope)
    lock = sameseed.lock(manifest_of(model), seed=7)
    init_(model, lock)
    name = f"{scope}.basis" if scope else "basis"
    expected = sameseed.tensor("normal(std=2)", (16, 8), seed=7, name=name)
    np.testing.assert_array_equal(model.basis, expected)
    assert check(model, seed=7) == trace(lambda: nn.Linear(16, 8), scope=scope).digest(seed=7)
    assert "basis" not in lock.text
    model.basis[0, 0] = model.basis[0, 0].nextafter(torch.tensor(99.0))
    with pytest.raises(sameseed.MismatchError, match="basis: wrong values"):
        check(model, lock)


@pytest.mark.parametrize(
    "basis", [lambda: torch.randperm(5), lambda: torch.tensor(np.random.rand(5))]
)
def test_a_random_buffer_that_cannot_be_drawn_must_be_given(basis):
    build = functools.partial(Features, basis)
    manifest = trace(build, seed=1)
    with pytest.raises(sameseed.InputError, match=r"basis: is a random buffer.*buffers="):
        init_(build(), manifest)
    model = init_(defer(build), seed=1, buffers={"basis": torch.arange(5)})
    assert check(model, seed=1) == manifest.digest() and model.basis.tolist() == [0, 1, 2, 3, 4]


def test_check_compares_rotary_frequencies_with_what_init_wrote():
    build, name = ARCHITECTURES["LlamaForCausalLM"], "model.rotary_emb.inv_freq"
    model = init_(defer(build, seed=1))
    right = model.get_buffer(name).clone()
    model.get_buffer(name).fill_(torch.nan)
    with pytest.raises(sameseed.MismatchError, match=f"{name}: wrong values"):
        check(model)
    assert check(init_(model, buffers={name: right / 2})) == manifest_of(model).digest()
    with pytest.raises(sameseed.MismatchError, match=f"{name}: wrong values"):
        check(model, buffers={name: right})


@pytest.mark.parametrize(("dtype", "word"), [(torch.bfloat16, "bf16"), (torch.float16, "f16")])
def test_a_cast_of_the_right_weights_is_named(dtype, word):
    model = init_(defer(Block).to(dtype), seed=1).float()
    with pytest.raises(sameseed.MismatchError, match=f"up.weight: .* {word} values, cast to f32"):
        check(model, seed=1)
    with pytest.raises(sameseed.MismatchError) as info:
        check(model, seed=2)
    assert "cast" not in str(info.value)


def test_only_describes_its_own_tensors_and_leaves_what_is_made_from_the_others():
    def build():
        base, adapter = torch.randn(9, 9).softmax(0), torch.randn(9, 2)
        gain = torch.ones(9)
        made = {
            "base": base,
            "gain": gain,
            "new_own": adapter,
            "new_zeros": torch.zeros(2, 9),
            "new_norm": (base + adapter.sum()).norm(dim=1),
            "new_gain": gain.clone(),
            "other_norm": adapter.sum(0),
        }
        return nn.ParameterDict(made)

    with pytest.warns(UserWarning, match=r"new_\w+, new_\w+: made from tensors that only="):
        manifest = trace(build, only="new_*", seed=1)
    assert sorted(manifest.names()) == ["new_own", "new_zeros"]
    for only in (None, "new_*", ["new_own", "new_zeros", "new_norm"]):
        model = build()
        before = {name: tensor.clone() for name, tensor in model.items()}
        assert check(init_(model, manifest, only=only), manifest, only=only) == manifest.digest()
        assert [n for n in model if not torch.equal(model[n], before[n])] == ["new_own"]
    with pytest.raises(sameseed.InputError, match=r"only: no tensor of the model matches 'old"):
        trace(build, only="old_*")
