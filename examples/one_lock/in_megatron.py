"""Megatron-Core on two tensor ranks and two pipeline stages, with a padded vocabulary."""

import llama
import megatron_on_cpu
import torch
import torch.distributed as dist
from megatron.core import parallel_state
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.transformer import TransformerConfig
from torch.nn import functional

import sameseed

PADDED = 256
RENAMED = {
    "input_layernorm": "input_layernorm",
    "pre_mlp_layernorm": "post_attention_layernorm",
    "self_attention.linear_proj": "self_attn.o_proj",
    "mlp.linear_fc2": "mlp.down_proj",
}


def convert(state: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
    """To the tensors of the unsharded model. sameseed finds each rank's part of them."""
    padding = (0, 0, 0, PADDED - llama.VOCABULARY)
    made = {
        "embedding.word_embeddings": functional.pad(state["model.embed_tokens.weight"], padding),
        "decoder.final_layernorm": state["model.norm.weight"],
    }
    for layer in range(llama.LAYERS):
        old, new = f"model.layers.{layer}.", f"decoder.layers.{layer}."
        made |= {new + ours: state[f"{old}{theirs}.weight"] for ours, theirs in RENAMED.items()}
        qkv = [state[f"{old}self_attn.{name}_proj.weight"] for name in "qkv"]
        grouped = [matrix.view(llama.GROUPS, -1, llama.WIDTH) for matrix in qkv]
        made[new + "self_attention.linear_qkv"] = torch.cat(grouped, 1).flatten(0, 1)
        gated = [state[f"{old}mlp.{name}_proj.weight"] for name in ("gate", "up")]
        made[new + "mlp.linear_fc1"] = torch.cat(gated)
    return {f"{name}.weight": tensor for name, tensor in made.items()}


megatron_on_cpu.pretend()
dist.init_process_group("gloo")
parallel_state.initialize_model_parallel(2, 2)
is_first = parallel_state.is_pipeline_first_stage()
config = TransformerConfig(
    num_layers=llama.LAYERS,
    hidden_size=llama.WIDTH,
    ffn_hidden_size=llama.HIDDEN,
    num_attention_heads=llama.HEADS,
    num_query_groups=llama.GROUPS,
    gated_linear_unit=True,
    activation_func=functional.silu,
    normalization="RMSNorm",
    layernorm_epsilon=llama.EPSILON,
    add_bias_linear=False,
    tensor_model_parallel_size=2,
    pipeline_model_parallel_size=2,
    pipeline_dtype=torch.float32,
    use_cpu_initialization=True,
)
model = GPTModel(
    config,
    get_gpt_layer_local_spec(normalization="RMSNorm"),
    vocab_size=PADDED,
    max_sequence_length=len(llama.TOKENS),
    pre_process=is_first,
    post_process=not is_first,
    parallel_output=False,
    share_embeddings_and_output_weights=True,
    position_embedding_type="rope",
    rotary_base=llama.THETA,
).eval()

layout = sameseed.torch.trace_layout(convert, llama.LOCK)
sameseed.torch.init_(model, llama.LOCK, layout=layout)
digest = sameseed.torch.check(model, llama.LOCK, layout=layout)

length = len(llama.TOKENS)
mask = torch.ones(1, 1, length, length, dtype=torch.bool).triu(1)
inputs = torch.tensor([llama.TOKENS]), torch.arange(length)[None], mask
with torch.no_grad():
    if is_first:
        dist.send(model(*inputs), parallel_state.get_pipeline_model_parallel_next_rank())
    else:
        hidden = torch.empty(length, 1, llama.WIDTH)
        dist.recv(hidden, parallel_state.get_pipeline_model_parallel_prev_rank())
        model.set_input_tensor(hidden)
        llama.report("Megatron-Core, tensor and pipeline", digest, model(*inputs)[0], rank=3)
dist.barrier()
dist.destroy_process_group()
