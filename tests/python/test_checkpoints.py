"""Checkpoint folders, with from_pretrained and save_pretrained as the judges."""

import json
import sys
from pathlib import Path
from unittest import mock

import pytest
import torch
import transformers
from architectures import LLAMA, TRANSFORMERS, TRANSFORMERS_4, from_transformers
from safetensors.torch import load_file

import sameseed
import sameseed.trace
import sameseed.transformers.__main__
from programs import report, run
from sameseed.transformers import checkpoint

FIELDS = {"model_type": "llama", **LLAMA}


def tensors_in(folder):
    return {k: v for file in Path(folder).glob("*.safetensors") for k, v in load_file(file).items()}


def loaded(folder):
    name = json.loads(Path(folder, "config.json").read_text())["architectures"][0]
    model, found = getattr(transformers, name).from_pretrained(folder, output_loading_info=True)
    assert not any(found.values())
    return model


def command(*words, module=sameseed.transformers.__main__):
    with mock.patch.object(sys, "argv", ["", *words]):
        return module.main()


@pytest.mark.parametrize("name", TRANSFORMERS)
def test_a_folder_is_what_save_pretrained_writes_of_the_initialized_model(name):
    model = from_transformers(name)
    digest = checkpoint(model.config, "ours", seed=42, class_name=name)
    assert report("verify", "ours", "--lock", "ours/sameseed.lock")["ok"]
    manifest = sameseed.torch.trace(lambda: from_transformers(name), seed=42)
    assert sameseed.torch.check(loaded("ours"), manifest) == digest

    sameseed.torch.init_(model, manifest).save_pretrained("theirs")
    torch.testing.assert_close(tensors_in("ours"), tensors_in("theirs"), rtol=0, atol=0)
    assert {p.name for p in Path("theirs").glob("*config.json")} <= {
        p.name for p in Path("ours").iterdir()
    }


@pytest.mark.skipif(TRANSFORMERS_4, reason="it has no Gemma 4")
def test_computed_buffers_are_stored_too():
    config = transformers.Gemma4AudioConfig(
        hidden_size=64, num_hidden_layers=1, num_attention_heads=4
    )
    checkpoint(config, "model", seed=1)
    verdict = sameseed.verify("model", "model/sameseed.lock")
    assert verdict and verdict.unchecked
    ours, theirs = loaded("model"), transformers.Gemma4AudioModel(config)
    for name in verdict.unchecked:
        assert torch.equal(ours.get_buffer(name), theirs.get_buffer(name))


def test_the_command_shrinks_a_real_config_and_generates_offline(capsys):
    transformers.Qwen2Config(torch_dtype="bfloat16").save_pretrained("real")
    sizes = "num_hidden_layers=2 hidden_size=64 intermediate_size=96 vocab_size=300"
    sizes += " num_attention_heads=4 num_key_value_heads=2 tie_word_embeddings=True"
    settings = [word for size in sizes.split() for word in ("--set", size)]
    assert command("real", "-o", "a/tiny", "--seed", "42", "--tokenizer", *settings) == 0
    assert capsys.readouterr().out.strip() == report("hash", "a/tiny/sameseed.lock")["digest"]
    assert {t.dtype for t in tensors_in("a/tiny").values()} == {torch.bfloat16}
    assert len(loaded("a/tiny").model.layers) == 2

    generate = transformers.pipeline("text-generation", "a/tiny")
    text = "naïve  日本語\n"
    assert generate.tokenizer.decode(generate.tokenizer.encode(text)) == text
    (result,) = generate(text, max_new_tokens=4, do_sample=False)
    assert result["generated_text"].startswith(text) and len(result["generated_text"]) > len(text)


def test_a_tokenizer_keeps_the_configs_special_ids_and_can_be_copied():
    checkpoint(FIELDS, "first", seed=1, tokenizer=True)
    checkpoint("first", "second", seed=1, tokenizer="first")
    tokenizer = transformers.AutoTokenizer.from_pretrained("second")
    assert (tokenizer.pad_token_id, tokenizer.eos_token_id, tokenizer.bos_token_id) == (0, 1, 2)
    assert len(tokenizer) == 300 and len(tokenizer.encode("é!")) == 3
    for source, reason in ((True, "needs a vocab_size of 259"), ("first", "it has 300 tokens")):
        with pytest.raises(sameseed.InputError, match=reason):
            checkpoint(FIELDS, "third", seed=1, set={"vocab_size": 100}, tokenizer=source)


@pytest.mark.parametrize("kind", ["qwen2", "gpt2", "phi3"])
def test_a_tokenizer_fits_when_the_config_has_no_special_ids_in_range(kind):
    sizes = {"vocab_size": 300, "hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 4}
    fields = {"model_type": kind, "num_key_value_heads": 4, "pad_token_id": None, **sizes}
    checkpoint(fields, "model", seed=1, tokenizer=True)
    generate = transformers.pipeline("text-generation", "model")
    assert len(generate.tokenizer) == 300
    results = generate(["a", "hello"], batch_size=2, max_new_tokens=2, do_sample=False)
    assert results[1][0]["generated_text"].startswith("hello")


def test_only_our_own_weights_are_replaced_and_a_failure_leaves_them():
    checkpoint(FIELDS, "model", seed=1, max_file_size="100KB")
    Path("model/notes.txt").write_text("kept")
    digest = checkpoint(FIELDS, "model", seed=2)
    files = sorted(Path("model").iterdir())
    assert len(list(Path("model").glob("*.safetensors"))) == 1 and Path("model/notes.txt") in files
    for folder in ("model", "new"):
        with pytest.raises(sameseed.InputError, match="no tensor matches"):
            checkpoint(FIELDS, folder, seed=3, overrides={"typo": "ones"})
    assert sorted(Path("model").iterdir()) == files and list(Path().iterdir()) == [Path("model")]
    assert sameseed.torch.digest(loaded("model")) == digest == report("verify", "model")["digest"]


@pytest.mark.parametrize("change", ["trained", "pickled", "no lock"])
def test_weights_that_cannot_be_made_again_are_never_replaced(change):
    checkpoint(FIELDS, "model", seed=1)
    model = loaded("model")
    if change == "trained":
        model.model.norm.weight.data[0] += 1
        model.save_pretrained("trained")
        Path("trained/model.safetensors").replace("model/model.safetensors")
    elif change == "pickled":
        torch.save(model.state_dict(), "model/pytorch_model.bin")
    else:
        Path("model/sameseed.lock").unlink()
        Path("model/sameseed.files").unlink()
    before = {path: path.read_bytes() for path in Path("model").iterdir()}
    with pytest.raises(sameseed.InputError, match="did not write this file"):
        checkpoint(FIELDS, "model", seed=2)
    assert {path: path.read_bytes() for path in Path("model").iterdir()} == before


def test_a_new_checkpoint_keeps_other_weights_and_drops_the_old_generation_config():
    checkpoint(FIELDS, "model", seed=1)
    Path("model/model_ema.safetensors").write_text("kept")
    checkpoint(FIELDS, "model", seed=1, class_name="LlamaModel")
    assert Path("model/model_ema.safetensors").read_text() == "kept"
    assert not Path("model/generation_config.json").exists()


@pytest.mark.parametrize(
    ("fields", "words", "reason"),
    [
        ({"model_type": "new", "auto_map": {}}, [], "does not run its remote code"),
        ({"architectures": ["NewForCausalLM"]}, [], "has no class 'NewForCausalLM'"),
        ({"hidden_size": "wide"}, [], "config"),
        ({}, ["--set", "num_layer=1"], "has no field 'num_layer'"),
        ({}, ["--set", "vision_config.depth=1"], "has no section 'vision_config'"),
        ({"quantization_config": {"quant_method": "gptq"}}, [], "does not write gptq quantization"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(fields, words, reason, capsys):
    Path("config.json").write_text(json.dumps(FIELDS | fields))
    assert command("config.json", "-o", "model", "--seed", "1", *words) == 2
    assert reason in capsys.readouterr().err and not Path("model").exists()


def test_quantization_is_never_dropped_in_silence(capsys):
    Path("config.json").write_text(
        json.dumps(FIELDS | {"quantization_config": {"quant_method": "awq"}})
    )
    assert command("config.json", "-o", "m.yaml", "--seed", "1", module=sameseed.trace) == 0
    assert "quantization_config asks for quantization" in capsys.readouterr().err
    assert command(".", "-o", "model", "--seed", "1", "--set", "quantization_config=null") == 0
    assert "quantization" not in Path("model/config.json").read_text()
    run("diff", "m.yaml", "model/sameseed.lock")


def test_a_server_gives_the_same_folder(server):
    digest = checkpoint(FIELDS, "there", seed=1, server=server.address)
    assert digest == checkpoint(FIELDS, "here", seed=1) and sameseed.diff("here", "there")
    assert server.metric("sent_bytes_total") > Path("here/model.safetensors").stat().st_size / 2
