"""Our folders under llama.cpp and MLX, with no patch to either."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

from engines import PROMPT, log_probabilities, serving
from sameseed.transformers import checkpoint


def made(kind):
    checkpoint(kind, "model", 42, tiny=True, values="sensitive", set={"rope_theta": 500000.0})
    return "model"


@pytest.mark.parametrize("kind", ["llama", "qwen3", "mixtral"])
def test_llama_cpp(kind):
    folder = made(kind)
    converter = Path(os.environ["LLAMA_CPP_SOURCE"], "convert_hf_to_gguf.py")
    command = [sys.executable, converter, folder, "--outtype", "f32", "--outfile", "model.gguf"]
    subprocess.run(command, check=True)
    command = ["llama-server", "--offline", "-m", "model.gguf", "-c", 128, "-fa", "off"]
    with serving([*command, "-ctk", "f32", "-ctv", "f32"], "llama.log") as post:
        request = {"prompt": PROMPT, "n_predict": 1, "n_probs": 512, "temperature": 0}
        request["logit_bias"] = [
            [65, 100]
        ]  # A whole character, which the server does not hold back.
        (found,) = post("/completion", request)["completion_probabilities"]
        text = "naïve words\n"
        ids = post("/tokenize", {"content": text})["tokens"]
    ours = torch.tensor(
        [e["logprob"] for e in sorted(found["top_logprobs"], key=lambda e: e["id"])]
    )
    torch.testing.assert_close(ours, log_probabilities(folder)[-1], atol=1e-3, rtol=0)
    theirs = transformers.AutoTokenizer.from_pretrained(folder).encode(text)
    assert ids[-len(theirs) :] == theirs


@pytest.mark.parametrize("kind", ["llama", "qwen3_moe"])
def test_mlx(kind):
    import mlx.core
    import mlx_lm

    model, _ = mlx_lm.load(folder := made(kind))
    ours = torch.tensor(np.array(model(mlx.core.array([PROMPT]))[0])).log_softmax(-1)
    torch.testing.assert_close(ours, log_probabilities(folder), atol=1e-3, rtol=0)
