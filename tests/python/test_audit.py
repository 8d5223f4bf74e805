"""audit, with PyTorch's own draws as the oracle."""

import json
import math
import os

import pytest
import torch
from architectures import ARCHITECTURES
from safetensors.torch import save_file
from torch import nn

import sameseed
from likeness import altered, holding
from programs import run
from sameseed.torch import audit, defer, init_, trace

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
SEEDS = int(os.environ.get("AUDIT_SEEDS", "40"))


def dt_bias(size):
    step = (torch.rand(size) * math.log(100) + math.log(0.001)).exp().clamp(min=1e-4)
    return step + torch.log(-torch.expm1(-step))


def padded(size):
    return nn.Embedding(size, 20, padding_idx=1).weight.detach()


DRAWS = {
    "normal": lambda size: torch.randn(size, 20) * 0.02,
    "near_one": lambda size: torch.empty(size, 20).normal_(1, 0.02),
    "uniform": lambda size: nn.init.kaiming_uniform_(torch.empty(size, 20)),
    "positive": lambda size: torch.empty(size, 20).uniform_(1, 16),
    "truncated": lambda size: nn.init.trunc_normal_(torch.empty(size, 20), a=-1, b=2),
    "clamped": lambda size: torch.randn(size, 20).clamp(min=0),
    "stepped": dt_bias,
    "padded": padded,
    "ramp": lambda size: torch.arange(1, size + 1).to(torch.get_default_dtype()).log(),
    "orthogonal": lambda size: nn.init.orthogonal_(torch.empty(size, 20, dtype=torch.float32), 2),
    "unit_rows": lambda size: nn.functional.normalize(padded(size + 1)),
    "norms": lambda size: torch.randn(size, 20).norm(dim=1),
    "parts": lambda size: torch.cat([torch.rand(size, 9), torch.randn(size, 11) * 5], 1),
}


def in_dtype(dtype, build):
    def built():
        torch.set_default_dtype(dtype)
        try:
            return build()
        finally:
            torch.set_default_dtype(torch.float32)

    return built


def every_draw(dtype, size):
    return in_dtype(dtype, holding(**{n: lambda d=d: d(size) for n, d in DRAWS.items()}))


@DTYPES
@pytest.mark.parametrize("size", [2, 500])
def test_pytorchs_own_draws_raise_no_alarm_under_many_seeds(dtype, size):
    manifest = trace(build := every_draw(dtype, size))
    for seed in range(SEEDS):
        torch.manual_seed(seed)
        audit(build(), manifest).raise_unless_ok()


@DTYPES
@pytest.mark.parametrize(
    "name", ["normal", "near_one", "uniform", "positive", "truncated", "stepped"]
)
def test_a_generators_bias_raises_no_alarm_in_a_large_tensor(name, dtype):
    build = in_dtype(dtype, holding(w=lambda: DRAWS[name](400_000)))
    torch.manual_seed(0)
    audit(build(), trace(build)).raise_unless_ok()


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_stock_models_and_our_own_fit(name):
    build = ARCHITECTURES[name]
    torch.manual_seed(0)
    verdict = audit(build().state_dict(), trace(build))
    assert verdict.ok and verdict.matching, verdict
    audit(init_(defer(build), seed=1)).raise_unless_ok()


def repeated(axis, count):
    return lambda w: torch.cat([w.chunk(count, axis)[0]] * count, axis)


def with_nan(weight):
    weight[3, 4] = math.nan
    return weight


FAULTS = {
    "wide": (lambda w: w * 1.1, "std is off"),
    "narrow": (lambda w: w * 0.9, "std is off"),
    "shifted": (lambda w: w + w.std() / 5, "mean is off"),
    "nan": (with_nan, r"\[3, 4\] is NaN"),
    "rows": (repeated(0, 2), "repeat those"),
    "columns": (repeated(1, 2), "repeat those"),
    "zeros": (torch.zeros_like, "std is off"),
}


@DTYPES
@pytest.mark.parametrize("family", ["normal_", "uniform_"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_in_10000_elements_is_caught_under_every_seed(fault, family, dtype):
    change, cause = FAULTS[fault]

    def draw():
        return getattr(torch.empty(100, 100, dtype=dtype), family)(
            *(0, 0.02) if family == "normal_" else (-1, 1)
        )

    manifest = trace(holding(fine=draw, odd=draw))
    for seed in range(SEEDS):
        torch.manual_seed(seed)
        verdict = audit({"fine": draw(), "odd": change(draw())}, manifest)
        assert [each.name for each in verdict.differences] == ["odd"]
        with pytest.raises(sameseed.MismatchError, match=cause):
            verdict.raise_unless_ok()


@DTYPES
def test_another_distribution_with_the_right_std_is_caught(dtype):
    draws = [torch.randn, lambda *shape: (torch.rand(*shape) * 2 - 1) * math.sqrt(3)]
    for meant, drawn in (draws, draws[::-1]):
        manifest = trace(holding(w=lambda meant=meant: meant(100, 100)))
        for seed in range(SEEDS):
            torch.manual_seed(seed)
            assert not audit({"w": drawn(100, 100).to(dtype)}, manifest)


def test_the_verdict_has_what_was_expected_and_what_was_found():
    torch.manual_seed(0)
    weight = torch.randn(200, 200)
    manifest = sameseed.Manifest("tensors: {w: {shape: [200, 200], init: normal(std=0.02)}}")
    (difference,) = audit({"w": weight}, manifest).differences
    assert difference.fields["std"][0] == "0.02"
    assert float(difference.fields["std"][1]) == pytest.approx(weight.std().item(), rel=1e-3)


@pytest.mark.parametrize(
    ("meant", "found", "cause"),
    [
        (lambda: torch.ones(9), lambda: torch.ones(9) + 2e-7, "9 of 9 elements differ"),
        (lambda: torch.arange(9.0).exp(), lambda: torch.arange(9.0).exp() * 1.001, "differ"),
        (lambda: padded(50), lambda: torch.randn(50, 20), r"first is element 20 at \[1, 0\]"),
        (lambda: torch.rand(9), lambda: torch.tensor([0.5] * 8 + [1.5]), "stays within"),
        (lambda: DRAWS["orthogonal"](20), lambda: torch.randn(20, 20) / 5**0.5, "norm is off"),
        (
            altered(lambda t: t[20:].mul_(0.1), torch.randn),
            lambda: torch.randn(40, 30),
            r"part that begins at \[20, 0\]",
        ),
        (lambda: torch.rand(9), lambda: torch.rand(3, 3), r"shape: \[9\] -> \[3, 3\]"),
    ],
)
def test_constants_parts_and_bounds(meant, found, cause):
    torch.manual_seed(0)
    with pytest.raises(sameseed.MismatchError, match=cause):
        audit({"w": found()}, trace(holding(w=meant))).raise_unless_ok()


def test_layers_may_be_equal_only_where_the_manifest_says_so():
    def copied():
        return nn.ParameterDict({"a": (weight := torch.randn(30, 30)), "b": weight.clone()})

    independent = trace(holding(a=lambda: torch.randn(30, 30), b=lambda: torch.randn(30, 30)))
    assert audit(copied(), trace(copied))
    assert "repeat those at [" in str(audit(copied(), independent))
    assert audit(copied(), independent, only="a")


def test_missing_and_extra_tensors_and_broken_ties_are_named():
    def tied():
        model = nn.Sequential(nn.Embedding(9, 9), nn.Linear(9, 9))
        model[1].weight = model[0].weight
        return model

    state = {"0.weight": torch.randn(9, 9), "1.weight": torch.randn(9, 9), "other": torch.ones(1)}
    kinds = {each.name: each.kind for each in audit(state, trace(tied)).differences}
    assert kinds == {"0.weight": "changed", "1.bias": "missing", "other": "extra"}
    with pytest.raises(sameseed.InputError, match="still on the meta device"):
        audit(defer(tied))


def test_a_layout_that_transposes_joins_and_repeats_is_followed():
    def convert(state):
        return {"joined": torch.cat([state["a"].t(), state["b"]], 1).repeat(2, 1).contiguous()}

    build = holding(a=lambda: torch.randn(70, 90), b=lambda: torch.rand(90, 50))
    manifest, state = trace(build), build().state_dict()
    layout = sameseed.torch.trace_layout(convert, manifest)
    assert audit(convert(state), manifest, layout=layout)
    assert not audit(convert(state | {"b": state["b"] * 1.2}), manifest, layout=layout)


@DTYPES
def test_files_get_the_same_verdict_from_the_command_and_from_python(dtype):
    build = holding(w=lambda: torch.randn(300, 300), gain=lambda: torch.ones(7))
    trace(build).save("m.yaml")
    sameseed.lock("m.yaml", "m.lock", seed=3)
    state = {name: tensor.to(dtype) for name, tensor in build().state_dict().items()}
    save_file(state, "good.safetensors")
    save_file(state | {"w": state["w"] * 1.1}, "bad.safetensors")
    assert run("audit", "good.safetensors", "--manifest", "m.lock").stdout.startswith("ok: ")
    printed = run("audit", "bad.safetensors", "--manifest", "m.yaml", "--json", status=1).stdout
    verdict = sameseed.audit("bad.safetensors", "m.yaml")
    assert [each["name"] for each in json.loads(printed)["differences"]] == ["w"]
    assert verdict.differences == audit(state | {"w": state["w"] * 1.1}, "m.yaml").differences
    assert sameseed.audit("bad.safetensors", "m.yaml", only="gain")
