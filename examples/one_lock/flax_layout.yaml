# Layers are stacked, kernels are (in, out), and heads have an axis of their own.
layout: 1
tensors:
  params.embed.embedding: model.embed_tokens.weight
  params.norm.scale: model.norm.weight
  params.layers.attention_norm.scale: stack(0, model.layers.{0..1}.input_layernorm.weight)
  params.layers.mlp_norm.scale: stack(0, model.layers.{0..1}.post_attention_layernorm.weight)
  params.layers.q.kernel: stack(0, model.layers.{0..1}.self_attn.q_proj.weight | permute(1, 0) | reshape(64, 4, 16))
  params.layers.k.kernel: stack(0, model.layers.{0..1}.self_attn.k_proj.weight | permute(1, 0) | reshape(64, 2, 16))
  params.layers.v.kernel: stack(0, model.layers.{0..1}.self_attn.v_proj.weight | permute(1, 0) | reshape(64, 2, 16))
  params.layers.out.kernel: stack(0, model.layers.{0..1}.self_attn.o_proj.weight | permute(1, 0) | reshape(4, 16, 64))
  params.layers.gate.kernel: stack(0, model.layers.{0..1}.mlp.gate_proj.weight | permute(1, 0))
  params.layers.up.kernel: stack(0, model.layers.{0..1}.mlp.up_proj.weight | permute(1, 0))
  params.layers.down.kernel: stack(0, model.layers.{0..1}.mlp.down_proj.weight | permute(1, 0))
