"""A small configuration of each Transformers architecture, shrunk from its defaults."""

import copy
import re

import torch
import transformers
from transformers.models.auto import modeling_auto

MOST_ELEMENTS = 30_000_000

# The most that an integer field may be, by its name: first for depths, and then for widths.
DEPTHS = {r"(num|n)_?(hidden_|encoder_|decoder_)?layers?|(en|de)coder_layers|depth": 2}
WIDTHS = {
    r"hidden_size|d_model|n_embd|(embed|hidden|model)_dim|dim|embedding_size": 64,
    r".*(intermediate_size|ffn_dim|ffn_hidden_size|mlp_dim)|d_ff|d_inner": 96,
    r"(num|n)_(key_value_|attention_|kv_)?heads?|(en|de)coder_attention_heads": 4,
    r"(num|n)_(local_|routed_)?experts|moe_num_experts": 8,
    r"head_dim|d_kv": 16,
    r"vocab_size.*": 300,
    r"(?!decoder_start).*_token_id": 3,
}


def _shrunk(config, limits):
    """Lists with an item for each layer are cut to match."""
    config = copy.copy(config)
    depth = vars(config).get("num_hidden_layers")
    for key, value in list(vars(config).items()):
        most = next((n for pattern, n in limits.items() if re.fullmatch(pattern, key)), None)
        if isinstance(value, transformers.PretrainedConfig):
            vars(config)[key] = _shrunk(value, limits)
        elif type(value) is int and most is not None:
            vars(config)[key] = min(value, most)
        elif isinstance(value, list | tuple) and len(value) == depth and "layer" in key:
            vars(config)[key] = value[: 2 if limits.keys() >= DEPTHS.keys() else None]
    return config


def architectures():
    """By model type, the name of the class that AutoModelForCausalLM or else AutoModel picks."""
    names = modeling_auto.MODEL_MAPPING_NAMES | modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return {
        kind: name if isinstance(name, str) else name[0] for kind, name in sorted(names.items())
    }


def builder(name):
    """None if no shrunk configuration builds, or none is small enough."""
    for limits in (DEPTHS | WIDTHS, WIDTHS, DEPTHS, {}):
        try:
            model = getattr(transformers, name)
            config = _shrunk(model.config_class(), limits)
            with torch.device("meta"):
                sketch = model(copy.deepcopy(config))
        except Exception:  # Each architecture has its own ways to refuse a configuration.
            continue
        if sum(t.numel() for t in (*sketch.parameters(), *sketch.buffers())) <= MOST_ELEMENTS:
            return lambda model=model, config=config: model(copy.deepcopy(config))
    return None
