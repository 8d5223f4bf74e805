"""Ties, state dicts, digests, marked shards and the checkpoint reader, in one process."""

import math
import random

import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn

import sameseed
from digests import digest_of
from programs import unsealed
from sameseed.torch import check, digest, init_, trace, trace_layout
from sameseed.torch._adapters.held import flat_boxes

pytestmark = pytest.mark.filterwarnings("ignore:torch.distributed is (disabled|unavailable)")


def tied():
    model = nn.ModuleDict({"embed": nn.Embedding(16, 8), "head": nn.Linear(8, 16)})
    model.head.weight = model.embed.weight
    return model


def untied(device="cpu"):
    with torch.device(device):
        return nn.ModuleDict({"embed": nn.Embedding(16, 8), "head": nn.Linear(8, 16)})


def emptied():
    with torch.device("meta"):
        return tied().to_empty(device="cpu")


MANIFEST = trace(tied, seed=1)


@pytest.mark.parametrize("build", [emptied, untied, lambda: untied("meta")])
def test_a_broken_tie_is_restored(build):
    model = init_(build(), MANIFEST)
    assert model.head.weight is model.embed.weight and len(list(model.parameters())) == 2
    assert check(model, MANIFEST) == MANIFEST.digest()


def test_a_broken_tie_fails_the_check_of_a_model_but_not_of_a_copied_state_dict():
    model = init_(tied(), MANIFEST)
    model.head.weight = nn.Parameter(model.embed.weight.detach().clone())
    with pytest.raises(sameseed.MismatchError, match=r"head\.weight: not tied to embed\.weight"):
        check(model, MANIFEST)
    state = torch.compile(model).state_dict() | {"head._extra_state": None}
    assert check(state, MANIFEST) == digest(state, MANIFEST) == MANIFEST.digest()
    model.head.weight.data[3, 3] = 0
    with pytest.raises(sameseed.MismatchError, match=r"head\.weight: wrong values"):
        check(state, MANIFEST)
    with pytest.raises(sameseed.MismatchError, match=r"head\.weight: it differs from embed"):
        digest(state, MANIFEST)
    with pytest.raises(sameseed.InputError, match="model: a state dict holds tensors"):
        check({"model": state}, MANIFEST)


def test_a_tie_that_cannot_be_restored_is_refused_before_anything_is_written():
    model = untied()
    model.head.to(torch.bfloat16)
    before = digest(model)
    with pytest.raises(sameseed.InputError, match="cannot tie them: they differ in dtype"):
        init_(model, MANIFEST)
    assert digest(model) == before


def test_a_tie_that_is_padded_under_both_names_stays_one():
    def pad(value):
        def convert(state):
            rows = {"embed.weight": 0, "head.weight": value}
            return state | {
                n: nn.functional.pad(state[n], (0, 0, 0, 4), value=v) for n, v in rows.items()
            }

        return trace_layout(convert, MANIFEST)

    for value, count in ((0, 2), (1, 3)):
        assert len(MANIFEST.arrays(layout=pad(value))) == count


@pytest.mark.parametrize(
    ("mark", "value"),
    [("tensor_model_parallel", True), ("allreduce", False), ("is_model_parallel", True)],
)
def test_a_tensor_that_says_that_it_is_a_shard_is_never_taken_as_whole(mark, value):
    def build():
        model = tied()
        setattr(model.head.bias, mark, value)
        return model

    for use in (
        lambda: trace(build),
        lambda: init_(build(), MANIFEST),
        lambda: check(build(), MANIFEST),
        lambda: digest(build()),
        lambda: sameseed.torch.fill_(build().head.bias, "ones", seed=1, name="head.bias"),
    ):
        with pytest.raises(sameseed.InputError, match=rf"head\.bias: its {mark}={value} says"):
            use()
    sameseed.torch.fill_(build().head.bias, "ones", seed=1, shape=32, slice="16:")


@pytest.mark.parametrize("seed", range(100))
def test_a_flat_range_is_a_few_boxes(seed):
    dice = random.Random(seed)
    shape = [dice.randint(1, 4) for _ in range(dice.randint(0, 4))]
    indices = torch.arange(math.prod(shape))
    begin = dice.randint(0, len(indices))
    padded = torch.arange(begin, begin + dice.randint(0, len(indices) + 2))
    boxes = list(flat_boxes(shape, begin, padded))
    for box, view in boxes:
        assert torch.equal(view, indices.view(shape)[tuple(slice(*ends) for ends in box)])
    assert sum(view.numel() for _, view in boxes) == len(indices[begin : begin + len(padded)])
    assert len(boxes) <= max(1, 2 * len(shape) - 1)


def test_the_digest_of_any_weights_is_format_1s_with_ties_once():
    model = tied()
    model.register_buffer("steps", torch.tensor(3))
    model.register_buffer("empty", torch.zeros(0, 2))
    model.register_buffer("unsaved", torch.ones(2), persistent=False)
    model.head.bias.data = torch.randn(32)[::2].bfloat16()
    state = {name: t for name, t in model.state_dict().items() if name != "head.weight"}
    assert digest(model) == digest(model.state_dict()) == digest_of(state)
    assert digest(model, only="*.bias") == digest_of({"head.bias": state["head.bias"]})
    with pytest.raises(sameseed.InputError, match="no tensor matches"):
        digest(model, only="typo")
    with pytest.raises(sameseed.MismatchError, match=r"head\.bias: no rank holds it"):
        digest({"head.weight": model.head.weight}, MANIFEST)


def test_a_computed_buffer_is_in_no_digest_once_a_manifest_says_so():
    def build():
        model = nn.Linear(2, 2)
        model.register_buffer("table", torch.ones(2, dtype=torch.complex64))
        return model

    manifest = trace(build, seed=1)
    model = init_(build(), manifest)
    assert digest(model, manifest) == check(model.state_dict(), manifest) == manifest.digest()
    with pytest.raises(sameseed.InputError, match=r"table: .*complex64; give a manifest"):
        digest(model)


def repeating(state):
    a, b = state["a"], state["b"]
    return {
        "padded": nn.functional.pad(a.t(), (1, 2)),
        "twice": b.view(2, 1, 3, 4).expand(2, 3, 3, 4).reshape(18, 4),
        "again": torch.cat([a[1::2, :3].flatten(), b[4]]),
    }


def test_a_digest_undoes_a_layout_ignoring_padding_and_comparing_repeats():
    manifest = sameseed.Manifest(
        "tensors: {a: {shape: 5x7, init: zeros}, b: {shape: 6x4, init: zeros}}"
    )
    layout, trained = (
        trace_layout(repeating, manifest),
        {"a": torch.randn(5, 7), "b": torch.randn(6, 4)},
    )
    state = {name: tensor.clone() for name, tensor in repeating(trained).items()}
    state["padded"][:, 0] = 9
    assert digest(state, manifest, layout) == digest_of(trained)
    for name, index in (("again", 4), ("again", 9), ("twice", 3), ("twice", [12, 15])):
        changed = state | {name: state[name].clone()}
        changed[name][index] = 5
        with pytest.raises(sameseed.MismatchError, match="though both hold"):
            digest(changed, manifest, layout)


def test_a_large_transposed_tensor_is_undone_in_slabs():
    manifest = sameseed.Manifest("seed: 1\ntensors: {a: {shape: 2100x2300, init: normal}}")
    layout = trace_layout(lambda state: {"t": state["a"].t()}, manifest)
    state = {"t": torch.from_numpy(manifest.arrays(layout=layout)["t"])}
    assert digest(state, manifest, layout) == manifest.digest()


def test_a_manifest_loads_as_a_checkpoint():
    model = untied().bfloat16()
    reader = sameseed.torch.ManifestReader(sameseed.lock(MANIFEST), prefix="model.")
    dcp.load({"model": model.state_dict()}, storage_reader=reader)
    assert check(model.state_dict(), MANIFEST) == MANIFEST.digest(dtype="bf16")
    with pytest.raises(dcp.CheckpointException, match=r"Missing key .* other\.embed"):
        dcp.load({"other": model.state_dict()}, storage_reader=reader)
    edited = sameseed.Manifest(
        unsealed(sameseed.lock(MANIFEST).text).replace('seed: "1"', 'seed: "2"')
    )
    with pytest.raises(dcp.CheckpointException, match="the lock says"):
        dcp.load(tied().state_dict(), storage_reader=sameseed.torch.ManifestReader(edited))


def test_a_tie_that_the_manifest_lacks_is_refused_however_the_model_is_filled():
    manifest, model = trace(untied, seed=1), tied()
    with pytest.raises(sameseed.InputError, match="tied in the model, but not in the manifest"):
        init_(model, manifest, only="head.*")
    with pytest.raises(dcp.CheckpointException, match="tied in the model, but not in the manifest"):
        dcp.load(model.state_dict(), storage_reader=sameseed.torch.ManifestReader(manifest))


def test_filling_nothing_gets_a_warning():
    with pytest.warns(UserWarning, match=r"the model has no 'head\.bias'"):
        init_(nn.ModuleDict({"model": tied()}), MANIFEST, only="head.bias")


def test_two_tensors_of_one_name_are_refused():
    with pytest.raises(sameseed.InputError, match="weight: two of the modules have it"):
        trace(lambda: [nn.Linear(4, 4), nn.Linear(4, 4)])
    with pytest.raises(sameseed.InputError, match="both with a wrapper and without"):
        digest({"_orig_mod.a": torch.ones(1), "a": torch.zeros(1)})
