"""Traced manifests against what the models' own init code really gives."""

import functools
import math
import pickle
import resource
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import transformers
from architectures import ARCHITECTURES
from torch import nn

import sameseed
import sameseed.trace
from likeness import altered, assert_traces, holding
from programs import EXAMPLES, run


@pytest.mark.parametrize("name", ARCHITECTURES)
def test_architectures(name):
    assert_traces(ARCHITECTURES[name])


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: 0.5 - torch.randn(50, 20) / 4, "normal(mean=0.5, std=0.25)"),
        (
            lambda: nn.init.trunc_normal_(torch.zeros(999), std=0.02),
            "truncated_normal(std=0.02, low=-2, high=2)",
        ),
        (lambda: nn.init.orthogonal_(torch.empty(20, 6, 5), 2), "orthogonal(gain=2)"),
        (lambda: nn.init.orthogonal_(torch.empty(40, 30)), "orthogonal(gain=1)"),
        (lambda: nn.init.eye_(torch.empty(4, 6)), "init: eye"),
        (lambda: nn.init.dirac_(torch.empty(6, 3, 3), 2), "dirac(groups=2)"),
        (lambda: torch.arange(3.0).repeat(5, 1), "literal([0.0, 1, 2])"),
        (lambda: torch.rand(999).add(1).log(), 'then: ["log(x)"]'),
        (lambda: torch.randn(30, 40).t().contiguous(), "normal(std=1)"),
        (lambda: torch.cat([torch.rand(9, 50), torch.rand(3, 50)]), "uniform(low=0, high=1)"),
        (lambda: torch.cat([torch.rand(9, 50), torch.zeros(1, 50)]), "zero_rows: [9]"),
        (lambda: torch.randn(999) * torch.full((999,), 3.0), "normal(std=3)"),
        (lambda: torch.full((300, 300), 2.7).int().float(), "constant(2)"),
        (lambda: torch.full((300, 300), 0.1).bfloat16().float(), "constant(0.100097656)"),
        (lambda: torch.tensor([*torch.full((200, 200), 2.0)[0, :2]]), "constant(2)"),
        (lambda: pickle.loads(pickle.dumps(torch.ones(5))), "init: ones"),
        (lambda: torch.eye(3).to_sparse() @ torch.full((3, 9000), 2.0), "constant(2)"),
        (lambda: torch.zeros(20_000).apply_(lambda _: 3), "constant(3)"),
        (altered(lambda t: [part.normal_(0, 3) for part in t.data.chunk(4)]), "normal(std=3)"),
        (altered(lambda t: t[-2:].zero_(), torch.randn), "zero_rows: [38, 39]"),
        (altered(lambda t: t[:, 3].fill_(2), torch.zeros), "literal([0.0, 0.0, 0.0, 2,"),
    ],
)
def test_what_init_code_does_by_hand(make, expected):
    assert expected in assert_traces(holding(w=make)).text


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: torch.randn(9, 9).softmax(0), "softmax"),
        (lambda: torch.empty(9).exponential_(), "exponential"),
        (lambda: torch.randint(9, (9,)).float(), "randint"),
        (lambda: torch.randn(9) * torch.randn(9), "mul"),
        (lambda: torch.randn(9) + torch.arange(9), "add"),
        (lambda: torch.randn(9).repeat(2, 1), "repeat"),
        (lambda: torch.empty(9), "nothing initializes it"),
        (lambda: torch.from_numpy(np.random.rand(9)), "NumPy"),
        (lambda: torch.from_numpy(np.random.default_rng().normal(size=5)), "run to run"),
        (lambda: torch.randn(9) * np.random.rand(), "run to run"),
        (lambda: torch.Tensor([torch.rand(1), torch.rand(1)]), "read back"),
        (lambda: (w := torch.randn(9)) - w.bfloat16().float(), "sub"),
        (lambda: torch.randn(9).to(torch.float8_e4m3fn).float(), "_to_copy"),
        (lambda: nn.init.orthogonal_(torch.empty(20, 30))[:9].clone(), "part of an orthogonal"),
        (lambda: torch.randn(9).expand(2, 9).clone(), "repeats"),
        (lambda: torch.randn(9, 9).norm(p=1, dim=0), "vector_norm"),
        (lambda: (w := torch.randn(9, 9)) / w.norm(dim=1), "div"),
        (lambda: (w := torch.randn(9, 9)) / (w.norm(dim=0) + 1), "div"),
        (lambda: torch.randn(9, 9) / torch.randn(9, 9).norm(dim=0), "div"),
        (lambda: nn.functional.normalize(torch.randn(9, 9)).exp(), "after being scaled"),
        (lambda: (w := torch.randn(9, 9)) * w.t(), "mul"),
        (lambda: torch.full((9,), math.inf), "inf"),
        (altered(lambda t: torch._foreach_mul_([t], 2), torch.randn), "foreach"),
        (altered(lambda t: t[:5].normal_()), "never initialized"),
        (altered(lambda t: t[:5].zero_()), "never initialized"),
        (altered(lambda t: t[1].copy_(t[0]), torch.randn), "repeats"),
        (altered(lambda t: nn.init.sparse_(t, 0.5)), "randperm"),
    ],
)
def test_it_never_guesses(make, reason):
    with pytest.raises(sameseed.TraceError, match=rf"(?s)odd: .*{reason}.*overrides=") as raised:
        sameseed.torch.trace(holding(fine=lambda: torch.randn(3), odd=make))
    assert "fine" not in str(raised.value)
    assert "init: eye" not in sameseed.torch.trace(holding(odd=make), overrides={"o*": "ones"}).text


@pytest.mark.parametrize(
    "read", [lambda t: t.sum().item(), lambda t: t.tolist()[0], lambda t: t.numpy()[0]]
)
def test_reading_random_values_back_is_refused(read):
    with pytest.raises(sameseed.TraceError, match="reads random"):
        sameseed.torch.trace(holding(w=lambda: torch.full((2,), float(read(torch.randn(3))))))


def test_the_callers_default_device_makes_no_difference():
    build = ARCHITECTURES["LlamaForCausalLM"]
    with torch.device("meta"):
        inside = sameseed.torch.trace(build)
    assert inside.text == sameseed.torch.trace(build).text


@pytest.mark.parametrize("size", [100, 100_000])
def test_constants_that_init_code_caches_are_real_afterwards(size):
    cached = functools.cache(lambda: torch.full((size,), 7.5))
    sameseed.torch.trace(holding(w=lambda: (cached(), torch.randn(3))[1]))
    assert cached().tolist() == [7.5] * size


def test_a_negated_copy_and_statistics_of_random_values_are_refused():
    def mirrored():
        return nn.ParameterList([w := torch.randn(9), -w])

    def warmed_up():
        (norm := nn.BatchNorm1d(4))(torch.randn(8, 4))
        return norm

    for build, complaint in ((mirrored, "1: .*negates"), (warmed_up, "running_mean: .*batch_norm")):
        with pytest.raises(sameseed.TraceError, match=complaint):
            sameseed.torch.trace(build)


def test_init_code_that_seeds_the_generator_leaves_the_callers_alone():
    state = torch.get_rng_state()
    sameseed.torch.trace(lambda: (torch.manual_seed(99), nn.Linear(2, 2))[1])
    assert torch.equal(state, torch.get_rng_state())


def test_copies_keep_equal_values_and_layers_fold():
    manifest = sameseed.torch.trace(ARCHITECTURES["nn.Transformer"], seed=1)
    arrays = manifest.arrays()
    np.testing.assert_array_equal(
        arrays["encoder.layers.0.linear1.bias"], arrays["encoder.layers.1.linear1.bias"]
    )
    assert "encoder.layers.{0..1}.linear1.weight:" in manifest.text


def trace_command(*arguments):
    with mock.patch.object(sys, "argv", ["trace", *arguments]):
        return sameseed.trace.main()


def test_a_config_is_read_as_transformers_wrote_it_in_any_encoding_and_dtype(capsys):
    config = transformers.Mamba2Config(
        vocab_size=99, hidden_size=64, num_heads=2, num_hidden_layers=1, n_groups=1
    )
    config.save_pretrained(".")
    text = Path("config.json").read_text()
    assert "Infinity" in text
    Path("config.json").write_text(text, encoding="utf-16")
    assert trace_command(".", "--dtype", "half", "-o", "m.yaml") == 0
    assert "\ndtype: f16\n" in sameseed.Manifest.load("m.yaml").text
    Path("config.json").write_text('{"model_type": "unheard_of", "auto_map": {}}')
    assert trace_command(".") == 2 and "no model_type that" in capsys.readouterr().err


def test_llama_3_8b_is_traced_without_memory_into_the_example():
    transformers.LlamaConfig(
        vocab_size=128256, intermediate_size=14336, num_key_value_heads=8, torch_dtype="bfloat16"
    ).save_pretrained(".")
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    assert trace_command("config.json", "--seed", "42", "-o", "m.yaml") == 0
    assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before < 500_000
    run("diff", "m.yaml", EXAMPLES / "llama3-8b.yaml", "--only", "model.layers.31.*")


def test_gpt2_from_its_config_loads_with_from_pretrained():
    transformers.GPT2Config(architectures=["GPT2LMHeadModel"]).save_pretrained("gpt2")
    subprocess.run(
        [sys.executable, "-m", "sameseed.trace", "gpt2/config.json", "-o", "m.yaml"], check=True
    )
    run("gen", EXAMPLES / "gpt2.yaml", "--max-file-size", "200MB", "-o", "gpt2")
    assert len(list(Path("gpt2").glob("model-*-of-*.safetensors"))) > 1
    model, found = transformers.GPT2LMHeadModel.from_pretrained("gpt2", output_loading_info=True)
    assert not any(found.values())
    assert (
        sameseed.torch.check(model, "m.yaml", seed=42)
        == sameseed.Manifest.load(EXAMPLES / "gpt2.yaml").digest()
    )
