"""One builder: defer, its second init step, scopes, and parents of deferred modules."""

import copy
import pickle
import resource
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers
from architectures import ARCHITECTURES
from torch import nn

import sameseed
import scoped
from digests import digest_of
from likeness import assert_alike
from programs import STORED
from sameseed.torch import check, defer, init_, manifest_of, trace


class TwoSteps(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.out = nn.Embedding(300, 64), nn.Linear(64, 300)
        self.mix = nn.Linear(64, 64, bias=False)
        self.out.weight = self.embed.weight
        self.register_buffer("ramp", torch.empty(8), persistent=False)

    def init_weights(self):
        nn.init.normal_(self.embed.weight, std=0.02)
        nn.init.zeros_(self.mix.weight)
        self.ramp = torch.arange(8.0)


def two_steps(**options):
    return defer(TwoSteps, init=TwoSteps.init_weights, **options)


def small(**options):
    return defer(lambda: nn.Sequential(nn.Linear(9, 7), nn.LayerNorm(7)), **options)


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_deferred_model_is_on_the_meta_device_and_becomes_the_traced_one(name):
    build = ARCHITECTURES[name]
    model, manifest = defer(build), trace(build)
    assert all(tensor.is_meta for tensor in (*model.parameters(), *model.buffers()))
    assert manifest_of(model) == manifest
    stock = init_(build(), manifest, seed=3)
    assert check(init_(model, seed=3), seed=3) == check(stock, manifest, seed=3)
    torch.testing.assert_close(dict(model.named_buffers()), dict(stock.named_buffers()))
    assert [(n, p.requires_grad) for n, p in model.named_parameters()] == [
        (n, p.requires_grad) for n, p in stock.named_parameters()
    ]


def test_the_second_step_is_recorded_and_ties_stay_whole():
    model = two_steps()
    assert model.out.weight is model.embed.weight
    init_(model, seed=42)
    (stock := TwoSteps()).init_weights()
    assert_alike("embed", model.embed.weight.detach(), stock.embed.weight.detach())
    assert not model.mix.weight.any() and model.ramp.tolist() == list(range(8))
    assert model.out.weight is model.embed.weight
    assert check(model, seed=42) == digest_of(dict(model.named_parameters()))


def test_llama_3_8b_takes_no_memory_and_one_call_of_its_builder():
    config = transformers.LlamaConfig(vocab_size=128256, intermediate_size=14336)
    calls = []
    defer(lambda: ARCHITECTURES["LlamaForCausalLM"]())  # For the imports.
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    defer(lambda: calls.append(1) or transformers.LlamaForCausalLM(config))
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 200_000
    assert len(calls) == 1


@pytest.mark.parametrize(
    "make",
    [
        lambda: nn.utils.weight_norm(nn.Conv1d(8, 8, 3)),
        lambda: nn.utils.parametrizations.weight_norm(nn.Conv1d(8, 8, 3)),
        lambda: nn.LSTM(5, 8),
    ],
)
@pytest.mark.filterwarnings("ignore::FutureWarning", "error::UserWarning")
def test_modules_with_tensors_of_their_own_run_as_the_stock_ones_do(make):
    ours, stock = init_(defer(make), seed=1), init_(make(), trace(make), seed=1)
    sample = torch.ones(2, 8, 5)
    torch.testing.assert_close(ours(sample), stock(sample), rtol=0, atol=0)


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_a_copy_carries_the_manifest(clone):
    model = two_steps(seed=5)
    assert check(init_(clone(model))) == manifest_of(model).digest()
    assert model.embed.weight.is_meta


@pytest.mark.parametrize(
    "hold",
    [
        torch.compile,
        lambda m: nn.ModuleDict({"student": m, "teacher": nn.Linear(3, 3)}),
        lambda m: nn.Sequential(nn.ModuleDict({"embed": m, "again": m})),
    ],
)
def test_whatever_holds_one_module_changes_no_value_and_is_left_alone(hold):
    model, alone = two_steps(), init_(two_steps(), seed=1)
    parent = hold(model)
    others = {n: p.clone() for n, p in parent.named_parameters() if not p.is_meta}
    assert check(init_(parent, seed=1), seed=1) == check(alone, seed=1)
    assert torch.equal(model.embed.weight, alone.embed.weight)
    assert all(torch.equal(parent.get_parameter(n), p) for n, p in others.items())
    assert manifest_of(parent) == manifest_of(alone)


def test_a_lock_goes_with_a_deferred_model_which_brings_its_own_buffers():
    parent = nn.ModuleDict({"inner": two_steps()})
    lock = sameseed.lock(manifest_of(parent), "m.lock", seed=9)
    assert check(init_(parent, "m.lock"), "m.lock") == check(parent, seed=9) == lock.digest()
    assert parent.inner.ramp.tolist() == list(range(8))


def test_a_manifest_of_the_whole_parent_is_still_of_the_whole_parent():
    whole = trace(lambda: nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2)), seed=1)
    parent = nn.Sequential(defer(lambda: nn.Linear(2, 2)), nn.Linear(2, 2))
    assert check(init_(parent, whole), whole) == whole.digest()


def test_a_meta_tensor_that_nothing_initializes_is_refused():
    parent = nn.ModuleDict({"body": small(), "head": nn.Linear(2, 2, device="meta")})
    for call in (init_, check):
        with pytest.raises(sameseed.InputError, match=r"head\.weight \(and 1 more\): .*defer"):
            call(parent, seed=1)
    assert parent.body[0].weight.is_meta


def test_a_model_that_carries_no_manifest_is_refused():
    with pytest.raises(sameseed.InputError, match="no module of this model was made by"):
        init_(nn.Linear(2, 2), seed=1)
    with pytest.raises(sameseed.InputError, match="manifest_of"):
        check(init_(small(), seed=1).state_dict(), seed=1)


def test_a_scope_is_a_prefix_of_each_streams_name():
    model = init_(small(scope="critic"), seed=4)
    expected = sameseed.tensor("uniform(-1/3, 1/3)", (7, 9), seed=4, name="critic.0.weight")
    np.testing.assert_array_equal(model[0].weight.detach(), expected)
    with pytest.raises(sameseed.InputError, match="scope: is empty"):
        small(scope="")


def test_twins_need_scopes_and_then_have_the_parents_names():
    with pytest.raises(sameseed.InputError, match=r"a\.0\.weight and b\.0\.weight .*scope='b'"):
        init_(nn.ModuleDict({"a": small(), "b": small()}), seed=1)
    parent = nn.ModuleDict({"a": two_steps(scope="1"), "b": two_steps(scope="2")})
    parent["average"] = copy.deepcopy(parent.a)
    digest = check(init_(parent, seed=1), seed=1)
    assert (
        digest == digest_of(dict(parent.named_parameters())) == manifest_of(parent).digest(seed=1)
    )
    assert torch.equal(parent.a.embed.weight, init_(two_steps(scope="1"), seed=1).embed.weight)
    assert torch.equal(parent.a.embed.weight, parent.average.embed.weight)
    assert not torch.equal(parent.a.embed.weight, parent.b.embed.weight)


def test_each_of_several_modules_keeps_its_own_default_seed():
    parent = init_(nn.Sequential(small(seed=0), small(seed=2)))
    for index, seed in enumerate((0, 2)):
        assert check(parent[index]) == manifest_of(small()).digest(seed=seed)


def test_a_deferred_head_replaces_that_of_a_deferred_model():
    model = small()
    model[1] = defer(lambda: nn.Linear(7, 2, bias=False), scope="head")
    init_(model, seed=1)
    assert check(model, seed=1) == digest_of(model.state_dict())
    assert torch.equal(model[0].weight, init_(small(), seed=1)[0].weight)


def test_plain_attributes_keep_their_values_or_are_drawn():
    def build():
        model = nn.Linear(2, 2)
        model.table, model.noise = torch.full((300, 300), 2.0), [torch.randn(50)]
        return model

    with pytest.warns(UserWarning, match="noise"):
        models = [init_(defer(build), seed=seed) for seed in (1, 1, 2)]
    assert models[0].table.eq(2).all()
    expected = sameseed.tensor("normal", 50, seed=1, name="noise.0")
    assert [np.array_equal(model.noise[0], expected) for model in models] == [True, True, False]
    models[0].noise[0][3] += 1
    with pytest.raises(sameseed.MismatchError, match=r"noise\.0: wrong values"):
        check(models[0], seed=1)


@pytest.mark.filterwarnings("ignore:.*neither parameters nor buffers")
@pytest.mark.parametrize(
    ("value", "complaint"),
    [
        (lambda model: model.weight.T, "extra: is a view of weight"),
        (lambda _: torch.randperm(9), "extra: .*randperm"),
        (lambda _: (lambda noise: lambda: noise)(torch.randn(3)), "keeps a random tensor outside"),
        (lambda _: torch.from_numpy(np.random.rand(4)), "extra: .*run to run"),
        (lambda _: defer(nn.ReLU), "calls defer itself"),
    ],
)
def test_what_init_could_not_reach_is_refused(value, complaint):
    def build():
        model = nn.Linear(2, 2)
        model.extra = value(model)
        return model

    with pytest.raises(sameseed.TraceError, match=complaint):
        defer(build)


@pytest.mark.parametrize("clone", [lambda model: model, copy.deepcopy])
def test_init_code_that_runs_after_defer_is_refused(clone):
    written, replaced = clone(small()), clone(small())
    nn.init.zeros_(written[0].weight)
    replaced[0] = nn.Linear(9, 7)
    for model, what in ((written, "written to"), (replaced, "put into the model")):
        with pytest.raises(sameseed.InputError, match=rf"0\.weight: was {what} after defer"):
            init_(clone(model), seed=1)


def test_a_write_through_data_after_defer_is_refused_and_a_cast_is_not():
    in_place, assigned, cast = small(), small(), small()
    in_place[0].weight.data.zero_()
    assigned[0].weight.data = assigned[0].weight.data * 0.5
    for model in (in_place, assigned):
        with pytest.raises(sameseed.InputError, match=r"0\.weight: was written to after defer"):
            init_(model, seed=1)
    check(init_(cast.to(torch.bfloat16).to("meta"), seed=1), seed=1)


def test_weights_that_were_loaded_after_defer_are_never_overwritten():
    model, loaded = small(), torch.ones(7, 9)
    model.load_state_dict({"0.weight": loaded}, strict=False, assign=True)
    for only in (None, "0.*"):
        with pytest.raises(sameseed.InputError, match=r"0\.weight: was replaced.* only="):
            init_(model, seed=1, only=only)
    init_(model, seed=1, only=[name for name in model.state_dict() if name != "0.weight"])
    assert torch.equal(model[0].weight, torch.ones(7, 9))


def test_a_model_can_be_filled_a_tensor_at_a_time():
    check(init_(init_(small(), seed=1, only="0.weight"), seed=1), seed=1)


def test_parameters_are_as_they_were_once_no_model_waits():
    code = """import sameseed, torch
model = sameseed.torch.defer(lambda: torch.nn.Linear(2, 2))
assert "data" in vars(torch.nn.Parameter)
sameseed.torch.init_(model, seed=1)
assert "data" not in vars(torch.nn.Parameter)"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_scoped_twins_have_the_manifest_that_release_1_2_pinned():
    pinned = sameseed.Manifest.load(STORED.with_name("1.2") / "scoped.yaml")
    assert check(init_(scoped.deferred(), seed=42), seed=42) == pinned.digest(seed=42)


def test_a_loaded_module_that_the_builder_only_holds_keeps_its_weights():
    loaded = nn.Linear(4, 4)
    before = loaded.weight.clone()
    model = defer(lambda: nn.Sequential(loaded, nn.Linear(4, 4)))
    assert torch.equal(loaded.weight, before)
    assert torch.equal(init_(model, seed=1)[0].weight, before)
