"""Small configurations of real architectures."""

import functools

import pytest
import timm
import torchvision
import transformers
from torch import nn

# Its _init_weights does not rebuild buffers, and it spells some arguments differently.
TRANSFORMERS_4 = transformers.__version__.startswith("4.")

TEXT = {"vocab_size": 300, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
BERT = {**TEXT, "intermediate_size": 96}
LLAMA = {
    **BERT,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "pad_token_id": 0,
    "eos_token_id": 1,
    "bos_token_id": 2,
}
SEQ2SEQ = {
    "vocab_size": 300,
    "d_model": 64,
    "pad_token_id": 1,
    **{
        f"{side}_{key}": value
        for side in ("encoder", "decoder")
        for key, value in (("layers", 2), ("attention_heads", 4), ("ffn_dim", 96))
    },
}
VISION = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "image_size": 32,
    "patch_size": 8,
}

TRANSFORMERS = {
    "GPT2LMHeadModel": TEXT,
    "LlamaForCausalLM": LLAMA,
    "MistralForCausalLM": LLAMA,
    "MixtralForCausalLM": {**LLAMA, "num_local_experts": 4},
    "Qwen2ForCausalLM": LLAMA,
    "Qwen3MoeForCausalLM": {**LLAMA, "num_experts": 8, "moe_intermediate_size": 32},
    "Gemma2ForCausalLM": LLAMA,
    "Phi3ForCausalLM": LLAMA,
    "GPTNeoXForCausalLM": BERT,
    "OPTForCausalLM": {**TEXT, "ffn_dim": 96, "word_embed_proj_dim": 64},
    "BloomForCausalLM": TEXT,
    "FalconForCausalLM": TEXT,
    "MambaForCausalLM": {"vocab_size": 300, "hidden_size": 128, "num_hidden_layers": 2},
    "BertForMaskedLM": BERT,
    "RobertaForMaskedLM": BERT,
    "DebertaV2Model": BERT,
    "T5ForConditionalGeneration": {
        "vocab_size": 300,
        "d_model": 64,
        "d_ff": 96,
        "num_layers": 2,
        "d_kv": 8,
    },
    "BartForConditionalGeneration": SEQ2SEQ,
    "WhisperForConditionalGeneration": {**SEQ2SEQ, "max_source_positions": 50},
    "ViTForImageClassification": {**VISION, "intermediate_size": 96},
    "Dinov2Model": VISION,
    "CLIPVisionModel": {**VISION, "intermediate_size": 96},
    "SiglipVisionModel": {**VISION, "intermediate_size": 96},
    "SwinModel": {"embed_dim": 24, "depths": [1, 2], "num_heads": [2, 4], "image_size": 56},
    "ResNetModel": {"depths": [1, 2], "hidden_sizes": [32, 64], "embedding_size": 16},
    "ConvNextModel": {"depths": [1, 2], "hidden_sizes": [16, 32], "num_stages": 2},
}


def from_transformers(name):
    if not hasattr(transformers, name):
        pytest.skip(f"Transformers {transformers.__version__} has no {name}")
    model = getattr(transformers, name)
    return model(model.config_class(**TRANSFORMERS[name]))


ARCHITECTURES = {
    **{name: functools.partial(from_transformers, name) for name in TRANSFORMERS},
    "nn.LSTM": lambda: nn.LSTM(32, 64, 2, bidirectional=True),
    "nn.Transformer": lambda: nn.Transformer(64, 4, 2, 2, 96, batch_first=True),
    "torchvision.resnet18": torchvision.models.resnet18,
    "torchvision.mobilenet_v3_small": torchvision.models.mobilenet_v3_small,
    "torchvision.vit": lambda: torchvision.models.VisionTransformer(32, 8, 2, 4, 64, 96),
    "torchvision.swin": lambda: torchvision.models.SwinTransformer(
        [4, 4], 24, [1, 2], [2, 4], [7, 7]
    ),
    "torchvision.convnext": lambda: torchvision.models.ConvNeXt(
        [
            torchvision.models.convnext.CNBlockConfig(*block)
            for block in ((16, 32, 1), (32, None, 2))
        ]
    ),
    "timm.vit": lambda: timm.models.VisionTransformer(32, 8, embed_dim=64, depth=2, num_heads=4),
    "timm.vit, as in JAX": lambda: timm.models.VisionTransformer(
        32, 8, embed_dim=64, depth=2, num_heads=4, weight_init="jax"
    ),
    "timm.convnext": lambda: timm.models.ConvNeXt(depths=(1, 1, 1, 1), dims=(16, 16, 32, 32)),
}
