"""Init functions are recorded as calls, so a digest does not depend on the libraries' releases."""

import inspect
import json
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import timm.layers.weight_init
import torch
from init_calls import CALLS, calling
from test_trace import assert_traces
from torch import nn
from torch.nn import init
from traced_digests import BUILDERS, digest_of, key_of

import sameseed
from programs import STORED

RELEASED = json.loads((STORED.parent / "traced.json").read_text())


@pytest.mark.parametrize("name", BUILDERS)
def test_the_digest_is_that_of_release_1_0(name):
    if key_of(name) not in RELEASED and key_of(name) != name:
        pytest.skip(f"no digest was recorded for {key_of(name)}")
    assert digest_of(name) == RELEASED[key_of(name)]


@pytest.mark.parametrize("name", CALLS)
def test_each_definition_draws_what_the_library_does(name):
    assert_traces(calling(name))


@pytest.mark.parametrize("name", CALLS)
def test_a_change_inside_the_functions_changes_nothing(name, monkeypatch):
    def changed(*args, **kwargs):
        raise AssertionError("the library's own code ran")

    for helper in ("_no_grad_uniform_", "_no_grad_normal_", "_no_grad_fill_", "_no_grad_zero_"):
        monkeypatch.setattr(init, helper, changed)
    monkeypatch.setattr(init, "_no_grad_trunc_normal_", changed)
    monkeypatch.setattr(timm.layers.weight_init, "_trunc_normal_", changed)
    assert digest_of(name) == RELEASED[name]


def test_a_program_that_replaces_the_fans_or_the_gains_is_followed(monkeypatch):
    monkeypatch.setattr(init, "_calculate_fan_in_and_fan_out", lambda tensor: (4, 4))
    monkeypatch.setattr(init, "calculate_gain", lambda nonlinearity, param=None: 3)
    assert "normal(std=1.5)" in sameseed.torch.trace(calling("kaiming_normal_")).text
    assert "normal(std=1.5)" in sameseed.torch.trace(calling("xavier_normal_")).text


def test_init_code_that_inspects_a_function_sees_the_real_one():
    def build():
        seen.append((inspect.signature(init.normal_), inspect.getsource(init.normal_)))
        return nn.ReLU()

    seen = []
    sameseed.torch.trace(build)
    build()
    assert seen[0] == seen[1]


def test_a_library_that_is_first_imported_by_the_init_code_is_intercepted():
    Path("timm").mkdir()
    Path("timm/__init__.py").write_text(
        "def trunc_normal_(tensor, mean=0.0, std=1.0, a=-2.0, b=2.0, antithetic=False):\n"
        "    while tensor.normal_(mean, std).abs().max() > b: pass\n"
    )
    code = """import sameseed, torch
def build(**more):
    import timm
    timm.trunc_normal_(weight := torch.empty(9), std=0.5, **more)
    return torch.nn.ParameterList([weight])
print(sameseed.torch.trace(build))
sameseed.torch.trace(lambda: build(antithetic=True))"""
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "truncated_normal(std=0.5, low=-2, high=2)" in result.stdout
    assert "TraceError: tracing does not know what antithetic= does" in result.stderr


def test_other_threads_and_later_code_get_the_librarys_own_functions():
    def draw():
        generator = torch.Generator().manual_seed(1)
        drawn.append(init.trunc_normal_(torch.empty(99), generator=generator))

    def build():
        inner = threading.Thread(target=lambda: (sameseed.torch.trace(nn.ReLU), draw()))
        inner.start()
        inner.join()
        exchanged.append(init.trunc_normal_.__code__ is not code)  # Still, after the inner trace.
        raise KeyError

    drawn, exchanged, code = [], [], init.trunc_normal_.__code__
    with pytest.raises(KeyError):
        sameseed.torch.trace(build)
    draw()
    assert torch.equal(*drawn) and exchanged == [True] and init.trunc_normal_.__code__ is code


def test_a_mode_that_skips_init_functions_still_does():
    class Skipping(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            skipped = getattr(func, "__module__", "") == "torch.nn.init"
            return kwargs["tensor"] if skipped else func(*args, **(kwargs or {}))

    def build():
        with Skipping():
            return nn.Linear(3, 3)

    with pytest.raises(sameseed.TraceError, match="weight: nothing initializes it"):
        sameseed.torch.trace(build)


@pytest.mark.parametrize(
    "call",
    [
        lambda: init.xavier_uniform_(torch.empty(3)),
        lambda: init.kaiming_normal_(torch.empty(3, 3), mode="fan_avg"),
        lambda: init.calculate_gain("gelu"),
        lambda: init.eye_(torch.empty(3, 3, 3)),
        lambda: init.dirac_(torch.empty(3, 3, 3), groups=2),
    ],
)
def test_what_pytorch_refuses_is_refused_in_a_trace(call):
    for attempt in (call, lambda: sameseed.torch.trace(call)):
        with pytest.raises(ValueError) as raised:
            attempt()
        assert raised.type is ValueError
