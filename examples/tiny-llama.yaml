# LlamaForCausalLM, as its own code initializes it.
format: 1
seed: 42
dtype: f32
tensors:
  model.embed_tokens.weight:
    shape: [251, 64]
    init: normal(std=0.02)
  model.layers.{0..1}.self_attn.q_proj.weight:
    shape: [64, 64]
    init: normal(std=0.02)
  model.layers.{0..1}.self_attn.k_proj.weight:
    shape: [64, 64]
    init: normal(std=0.02)
  model.layers.{0..1}.self_attn.v_proj.weight:
    shape: [64, 64]
    init: normal(std=0.02)
  model.layers.{0..1}.self_attn.o_proj.weight:
    shape: [64, 64]
    init: normal(std=0.02)
  model.layers.{0..1}.mlp.gate_proj.weight:
    shape: [176, 64]
    init: normal(std=0.02)
  model.layers.{0..1}.mlp.up_proj.weight:
    shape: [176, 64]
    init: normal(std=0.02)
  model.layers.{0..1}.mlp.down_proj.weight:
    shape: [64, 176]
    init: normal(std=0.02)
  model.layers.{0..1}.input_layernorm.weight:
    shape: [64]
    init: ones
  model.layers.{0..1}.post_attention_layernorm.weight:
    shape: [64]
    init: ones
  model.norm.weight:
    shape: [64]
    init: ones
  lm_head.weight:
    same_as: model.embed_tokens.weight
