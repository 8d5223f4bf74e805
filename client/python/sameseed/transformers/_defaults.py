"""What a model type's name means beyond its defaults, where those alone describe no working model.

These fields decide digests.
"""

from typing import Any

_HEADS = {"head_dim": 128}
_ROUTER = {"num_experts_per_tok": 2, "n_group": 1, "topk_group": 1}
_MIXED = {**_ROUTER, "mlp_layer_types": ["dense"] + ["sparse"] * 31}
_QUERIES = {"image_token_index": 300}
_ROPE = {"rope_parameters": {"full_attention": {"rope_type": "default", "rope_theta": 10000.0}}}
_INDEXER = {
    "indexer_budget": 64,
    "indexer_compress_ratio": 4,
    "indexer_head_dim": 256,
    "indexer_kv_heads": 1,
    "indexer_n_heads": 4,
}
_EXPERTS = {"moe_intermediate_size": 704, "num_experts": 128, "top_k_experts": 8}
_IMAGE_TOKENS = {"vocabulary_map": {"<image>": 300, "<|extra_200|>": 301}}
_GEMMA_3 = {"vision_config": {"image_size": 896, "patch_size": 14}}

COMPLETIONS: dict[str, dict[str, Any]] = {
    "bamba": {"attn_layer_indices": [9, 18, 27]},
    "blip-2": _QUERIES,
    "chameleon": _IMAGE_TOKENS,
    "clvp": {"speech_config": {"vocab_size": 8192}},
    "cohere_compass": {"text_config": _ROPE},
    "cohere_compass_text": _ROPE,
    "dbrx": {"attn_config": {"rope_theta": 10000.0, "clip_qkv": 8.0}},
    "deepseek_ocr2": {"text_config": _MIXED},
    "deepseek_ocr2_text": _MIXED,
    "deepseek_v2": _ROUTER,
    "diffusion_gemma": {"text_config": _EXPERTS},
    "diffusion_gemma_text": _EXPERTS,
    "dots1": {"n_routed_experts": 128, "n_shared_experts": 2, "num_experts_per_tok": 6},
    "emu3": _IMAGE_TOKENS,
    "esm": {"vocab_size": 33, "pad_token_id": 1},
    "gemma3": _GEMMA_3,
    "glm4v_moe": {"text_config": _HEADS},
    "glm4v_moe_text": _HEADS,
    "granitemoehybrid": {"layer_types": ["mamba", "attention"] * 16},
    "hunyuan_v1_dense": _HEADS,
    "hunyuan_v1_moe": _HEADS,
    "idefics3": {"vision_config": {"image_size": 364, "patch_size": 14}},
    "instructblip": _QUERIES,
    "instructblipvideo": {"video_token_index": 300},
    "lfm2_moe": {"layer_types": ["conv", "conv", "full_attention", "conv"] * 8},
    "ministral": _HEADS,
    "nemotron": {"num_key_value_heads": 8},
    "qwen3_moe": {"head_dim": 64},
    "qwen4_exp": {"text_config": _INDEXER},
    "qwen4_exp_text": _INDEXER,
    "reformer": {"is_decoder": True},
    "step3p5": {"sliding_window": 512},
    "xmod": {"default_language": "en_XX"},
}
