"""torchtitan under its own FSDP2 and tensor parallelism. Its own converter gives the layout."""

import llama
import torch
import torch.distributed as dist
from torchtitan.config import TrainingConfig
from torchtitan.config.parallelism import ParallelismConfig
from torchtitan.distributed import parallelism_context
from torchtitan.models.common import ComplexRoPE
from torchtitan.models.llama3 import build_model_config
from torchtitan.models.llama3.flavors import _build_llama3_layers
from torchtitan.models.llama3.state_dict_adapter import Llama3StateDictAdapter

import sameseed

dist.init_process_group("gloo")
parallelism_context.device_type = "cpu"
parallelism = ParallelismConfig(data_parallel_shard_degree=2, tensor_parallel_degree=2)
config = build_model_config("debugmodel", parallelism=parallelism, attn_backend="flex")
config.dim = config.norm.normalized_shape = llama.WIDTH
config.tok_embeddings.embedding_dim = config.lm_head.in_features = llama.WIDTH
config.vocab_size = llama.VOCABULARY
config.tok_embeddings.num_embeddings = config.lm_head.out_features = llama.VOCABULARY
config.enable_weight_tying = True
config.layers = _build_llama3_layers(
    n_layers=llama.LAYERS,
    dim=llama.WIDTH,
    n_heads=llama.HEADS,
    n_kv_heads=llama.GROUPS,
    hidden_dim=llama.HIDDEN,
    rope=ComplexRoPE.Config(dim=llama.HEAD, max_context_length=128, theta=llama.THETA),
    attn_backend="flex",
    enable_sp=parallelism.enable_sequence_parallel,
)
topology = parallelism_context.DistributedTopology(dist.get_world_size())
context = parallelism_context.ParallelismContext.from_config(parallelism, topology, dump_folder=".")
with torch.device("meta"):
    model, whole = config.build(), config.build()
model.parallelize(
    parallelism_context=context,
    training=TrainingConfig(),
    parallelism=parallelism,
    local_compile_regions=[],
    activation_remat=None,
    dump_folder=".",
)

layout = sameseed.torch.trace_layout(Llama3StateDictAdapter(config, None).from_hf, llama.LOCK)
sameseed.torch.init_(model, llama.LOCK, layout=layout)
digest = sameseed.torch.check(model, llama.LOCK, layout=layout)

# The shards are gathered, so that one rank can make a forward pass.
gathered = {name: tensor.full_tensor() for name, tensor in model.state_dict().items()}
if dist.get_rank() == 0:
    whole.load_state_dict(gathered, assign=True)
    for name, buffer in model.named_buffers():
        owner, _, key = name.rpartition(".")
        setattr(whole.get_submodule(owner), key, buffer)
    positions = torch.arange(len(llama.TOKENS))
    with torch.no_grad(), torch.compiler.set_stance("force_eager"):
        logits = whole(
            torch.tensor(llama.TOKENS), positions, whole._get_attention_metadata(positions)
        )
    llama.report("torchtitan, FSDP2 and tensor", digest, logits)
dist.destroy_process_group()
