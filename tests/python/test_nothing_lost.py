"""checkpoint and trace replace only what can be made again, and digest passes over no weight."""

import json
import shutil
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import pytest
import torch
from torch import nn

import sameseed
import sameseed.trace
from programs import STORED
from sameseed.transformers import checkpoint

CONFIG = {
    "model_type": "llama",
    "vocab_size": 300,
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}


def contents(folder="out"):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


@pytest.mark.parametrize("name", ["config.json", "tokenizer.json", "model.safetensors.index.json"])
def test_a_file_that_someone_has_edited_is_kept_unless_forced(name):
    first = checkpoint(CONFIG, "out", seed=1, tokenizer=True)
    assert checkpoint(CONFIG, "out", seed=2, tokenizer=True) != first
    Path("out", name).write_text(Path("out", name).read_text() + "\n")
    before = contents()
    with pytest.raises(sameseed.InputError, match=rf"{name}: sameseed did not write.*force=True"):
        checkpoint(CONFIG, "out", seed=1, tokenizer=True)
    assert contents() == before
    assert checkpoint(CONFIG, "out", seed=1, tokenizer=True, force=True) == first


def test_a_folder_that_release_1_1_wrote_may_have_been_edited_and_so_needs_force():
    shutil.copytree(STORED.with_name("1.1") / "quantized", "out")
    before = contents()
    with pytest.raises(sameseed.InputError, match=r"config\.json: sameseed did not write"):
        checkpoint(CONFIG, "out", seed=1)
    assert contents() == before
    digest = checkpoint(CONFIG, "out", seed=1, force=True)
    assert sameseed.verify("out", "out/sameseed.lock")
    assert digest == sameseed.Manifest.load("out/sameseed.lock").digest()


def test_what_a_killed_run_staged_is_cleared_by_the_next():
    killed = (
        "import os, sameseed.transformers._folder as f\n"
        "with f.staging_for('out', False) as staging:\n"
        "    (staging / 'model.safetensors').write_text('half')\n"
        "    os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", killed], check=True)
    assert list(Path().glob(".sameseed-*/new/model.safetensors"))
    checkpoint(CONFIG, "out", seed=1)
    assert [path.name for path in Path().iterdir()] == ["out"]


@pytest.mark.parametrize("flag", ["-o", "--layout"])
@pytest.mark.parametrize("name", ["config.json", "m.lock", "m.safetensors", "pytorch_model.bin"])
def test_the_trace_command_replaces_no_other_kind_of_file(name, flag, capsys):
    model = sameseed.Manifest("seed: 1\ntensors: {w: {shape: [4], init: normal}}")
    sameseed.lock(model, "m.lock")
    sameseed.write(model, "m.safetensors")
    torch.save(torch.ones(9), "pytorch_model.bin")
    Path("config.json").write_text(json.dumps(CONFIG))
    before = contents(".")
    with mock.patch.object(sys, "argv", ["trace", ".", flag, name]):
        assert sameseed.trace.main() == 2
    assert "would overwrite" in capsys.readouterr().err and contents(".") == before


def test_a_digest_refuses_weights_that_are_neither_parameters_nor_buffers():
    class Scaled(nn.Linear):
        def get_extra_state(self):
            return {"scale": torch.ones(1)}

    with warnings.catch_warnings(action="ignore"):
        plain = nn.Sequential(nn.Linear(8, 8), nn.LayerNorm(8))
        quantized = torch.ao.quantization.quantize_dynamic(plain)
    for weights in (quantized, Scaled(2, 2), Scaled(2, 2).state_dict()):
        with pytest.raises(sameseed.InputError, match=r"neither a parameter nor a buffer.*only="):
            sameseed.torch.digest(weights)
    assert sameseed.torch.digest(quantized, only="1.*") == sameseed.torch.digest(plain, only="1.*")
    manifest = sameseed.torch.trace(lambda: Scaled(2, 2), seed=1)
    model = sameseed.torch.init_(Scaled(2, 2), manifest)
    assert sameseed.torch.digest(model, manifest) == sameseed.torch.check(model, manifest)
