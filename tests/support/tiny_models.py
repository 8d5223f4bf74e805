"""Judging a tiny model's folder with Transformers' own loaders."""

import json
from pathlib import Path

import torch
import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_CAUSAL_LM_MAPPING_NAMES as CAUSAL

from sameseed.transformers._processor import processed_inputs
from sameseed.transformers._trial import made_up_inputs, require_runs


def config_in(folder):
    return json.loads(Path(folder, "config.json").read_text())


def loaded(folder, **options):
    make = getattr(transformers, config_in(folder)["architectures"][0])
    model, found = make.from_pretrained(folder, output_loading_info=True, **options)
    assert not any(found.values())
    return model


def assert_works(folder):
    model = loaded(folder)
    assert sum(each.numel() for each in model.parameters()) < 10_000_000

    def inputs():
        yield from made_up_inputs(model)
        yield processed_inputs(model)

    require_runs(model, inputs())
    if config_in(folder)["model_type"] in CAUSAL:
        model = transformers.AutoModelForCausalLM.from_pretrained(folder)
        words = transformers.AutoTokenizer.from_pretrained(folder)
        prompt = words("Hello there", return_tensors="pt").input_ids
        with torch.no_grad():
            assert model(input_ids=prompt).logits.isfinite().any(-1).all()
        answer = model.generate(prompt, min_new_tokens=2, max_new_tokens=2, do_sample=False)
        assert answer.shape[-1] > prompt.shape[-1] and words.decode(answer[0])
