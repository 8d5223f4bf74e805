"""vllm serve, from a folder that has no weights."""

import ast
import re
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest
import torch
from compressed_tensors.quantization import preset_name_to_scheme

from engines import PROMPT, log_probabilities, vllm_serving
from sameseed.transformers import checkpoint
from sameseed.transformers._quantization import FUSED, FUSED_IN


def quantized(preset):
    groups = {"group_0": preset_name_to_scheme(preset, ["Linear"]).model_dump(mode="json")}
    settings = {
        "quant_method": "compressed-tensors",
        "config_groups": groups,
        "ignore": ["lm_head"],
    }
    return {"quantization_config": settings}


MODELS = {
    "dense": ("llama", {}),
    "experts": ("qwen3_moe", {}),
    "fp8": ("llama", quantized("FP8_DYNAMIC")),
    "int4": ("llama", quantized("W4A16")),
}


def make_folders(name):
    kind, changes = MODELS[name]
    options = {"tiny": True, "values": "sensitive", "dtype": "bf16", "set": changes}
    checkpoint(kind, "whole", 42, **options)
    return checkpoint(kind, "lock", 42, weights=False, **options)


def asked(folder, *flags):
    """The log-probability of each of the prompt's tokens but the first, and the server's log."""
    with vllm_serving(folder, *flags) as post:
        chat = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 4}
        assert post("/v1/chat/completions", chat)["usage"]["completion_tokens"] > 0
        request = {"prompt": PROMPT, "max_tokens": 1, "prompt_logprobs": 0}
        found = post("/v1/completions", request)["choices"][0]["prompt_logprobs"]
    pairs = zip(found[1:], PROMPT[1:], strict=True)
    return [each[str(token)]["logprob"] for each, token in pairs], Path("vllm.log").read_text()


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("name", MODELS)
def test_a_lock_serves_as_its_checkpoint_does(name, ranks):
    if name == "int4" and "avx512" not in Path("/proc/cpuinfo").read_text():
        pytest.skip("vLLM multiplies by int4 weights only with AVX-512")
    digest = make_folders(name)
    ours, log = asked("lock", "-tp", ranks, "--load-format", "sameseed")
    assert ours == asked("whole", "-tp", ranks)[0]
    assert f"seed 42, digest {digest}" in log

    theirs = log_probabilities("whole")[range(len(ours)), PROMPT[1:]]
    assert (torch.tensor(ours) - theirs).abs().median() < 0.05 * theirs.std()
    counts = re.findall(r"This rank made (\d+) of the model's (\d+)", log)
    assert counts and all(int(made) <= int(total) for made, total in counts)
    if ranks == 2 and name in ("dense", "experts"):
        assert all(int(made) < 0.6 * int(total) for made, total in counts)


def test_each_rank_holds_the_int4_weights_that_it_would_from_the_checkpoint(monkeypatch):
    monkeypatch.setenv("VLLM_SERVER_DEV_MODE", "1")
    make_folders("int4")
    held = []
    for folder, *flags in (("lock", "--load-format", "sameseed"), ("whole",)):
        Path(path := f"{folder}-held").mkdir()
        with vllm_serving(folder, "-tp", 2, *flags) as post:
            post("/collective_rpc", {"method": "save_sharded_state", "kwargs": {"path": path}})
        held.append([file.read_bytes() for file in sorted(Path(path).iterdir())])
    assert held[0] == held[1] and len({*held[0]}) == 2 and b"weight_packed" in held[0][0]


def test_a_config_alone_gets_its_own_init_under_vllms_seed():
    checkpoint("qwen3", "whole", 7, tiny=True, dtype="bf16")
    shutil.copytree("whole", "config", ignore=shutil.ignore_patterns("model*", "sameseed*"))
    ours, log = asked("config", "--load-format", "sameseed", "--seed", 7)
    assert ours == asked("whole")[0] and "seed 7" in log


def test_we_know_every_set_of_projections_that_vllm_fuses():
    fused = set()
    for file in Path(find_spec("vllm").origin).parent.rglob("model*/**/*.py"):
        if "packed_modules_mapping" not in (text := file.read_text()):
            continue
        for node in ast.walk(ast.parse(text)):
            is_assignment = isinstance(node, ast.Assign | ast.AnnAssign)
            if is_assignment and "packed_modules_mapping" in ast.unparse(node).split("=")[0]:
                lists = (each.elts for each in ast.walk(node) if isinstance(each, ast.List))
                fused |= {
                    frozenset(item.value.rpartition(".")[2] for item in items)
                    for items in lists
                    if items[1:] and all(isinstance(item, ast.Constant) for item in items)
                }
    ours = [
        {name.rpartition(".")[2] for name in each} for each in (*FUSED, *(s for _, s in FUSED_IN))
    ]
    matrices = [
        {name for name in each if not name.endswith(("conv1d", "_padding"))} for each in fused
    ]
    assert len(fused) > 10
    assert not [each for each in matrices if not any(each <= known for known in ours)]
