"""Run by test_trainers.py on one rank, which saves the unsharded models, and then on four.

The oracle for positions is Megatron's own checkpoint code, loading what the one rank saved.
"""

import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from megatron.core import dist_checkpointing, parallel_state
from megatron.core.models.gpt import GPTModel
from megatron.core.models.gpt.gpt_layer_specs import get_gpt_layer_local_spec
from megatron.core.tensor_parallel import ColumnParallelLinear
from megatron.core.transformer import TransformerConfig
from megatron.core.transformer.module import Float16Module

import sameseed
from programs import EXAMPLES
from sameseed.torch import audit, check, defer, digest, init_, manifest_of, trace

sys.path.append(str(EXAMPLES / "one_lock"))
import megatron_on_cpu

megatron_on_cpu.pretend()
torch.cuda.synchronize = torch.cuda.Stream = lambda: None
dist.init_process_group("gloo")

KINDS = {
    "dense": {"gated_linear_unit": True, "num_query_groups": 4},
    "experts": {"gated_linear_unit": True, "num_moe_experts": 4, "add_bias_linear": False},
    # Here Megatron gives the initializer only this rank's shard.
    "local draws": {"use_cpu_initialization": False},
}
# Tensor, pipeline, virtual pipeline and expert ranks.
MESHES = {
    "dense": [(4, 1, None, 1), (2, 2, None, 1), (1, 2, 2, 1), (1, 1, None, 1)],
    "experts": [(1, 1, None, 4), (2, 1, None, 2), (1, 2, None, 2)],
    "local draws": [(2, 2, None, 1)],
}


def builder(kind, tensor=1, pipeline=1, virtual=None, expert=1, with_head=False, **more):
    parallel_state.destroy_model_parallel()
    parallel_state.initialize_model_parallel(
        tensor, pipeline, virtual, expert_model_parallel_size=expert
    )
    settings = {"use_cpu_initialization": True, "init_method": torch.nn.init.xavier_uniform_}
    config = TransformerConfig(
        num_layers=4,
        hidden_size=32,
        ffn_hidden_size=24,
        num_attention_heads=8,
        tensor_model_parallel_size=tensor,
        pipeline_model_parallel_size=pipeline,
        virtual_pipeline_model_parallel_size=virtual,
        expert_model_parallel_size=expert,
        pipeline_dtype=torch.float32,
        **settings | KINDS[kind] | more,
    )

    def chunk(stage):
        model = GPTModel(
            config,
            get_gpt_layer_local_spec(config.num_moe_experts),
            vocab_size=40,
            max_sequence_length=8,
            pre_process=parallel_state.is_pipeline_first_stage(not virtual, stage),
            post_process=parallel_state.is_pipeline_last_stage(not virtual, stage),
            share_embeddings_and_output_weights=kind != "experts",
            vp_stage=stage,
        )
        if with_head:
            head = ColumnParallelLinear(32, 64, config=config, init_method=config.init_method)
            model.value_head = torch.nn.Sequential(head)
        return model

    return lambda: [chunk(stage) for stage in range(virtual)] if virtual else chunk(None)


def save_unsharded():
    for kind in KINDS:
        build = builder(kind)
        manifest = trace(build, seed=1)
        assert set(manifest.names()) == dict(build().named_parameters()).keys()
        manifest.save(f"{kind}.yaml")
        Path(kind).mkdir()
        dist_checkpointing.save(init_(build(), manifest).sharded_state_dict(), kind)

    # Release 1.0 traced this wrapper's own name too.
    def wrapped():
        return Float16Module((model := build()).config, model)

    build = builder("dense", bf16=True)
    manifest = trace(wrapped, seed=1)
    assert all(name.startswith("module.") for name in manifest.names())
    assert check(init_(wrapped(), manifest), manifest) == manifest.digest()


def compare_with_unsharded(kind, mesh):
    build, whole = builder(kind, *mesh), sameseed.Manifest.load(f"{kind}.yaml")
    assert trace(build, seed=1).text == whole.text, (kind, mesh)
    model = init_(defer(build, seed=1))
    assert manifest_of(model) == whole and check(model) == whole.digest()
    assert audit(model)
    assert (
        check(init_(build(), whole), whole) == check(model, sameseed.lock(whole)) == whole.digest()
    )
    assert digest(model) == whole.digest()
    chunks, others = (each if mesh[2] else [each] for each in (model, build()))
    request = {index: other.sharded_state_dict() for index, other in enumerate(others)}
    loaded = dist_checkpointing.load(request, kind)
    for index, chunk in enumerate(chunks):
        for name, parameter in chunk.named_parameters():
            assert torch.equal(parameter, loaded[index][name]), (kind, mesh, name)


def faults():
    build, whole = builder("dense", 2, 2, bf16=True), sameseed.Manifest.load("dense.yaml")
    model = init_(Float16Module((inner := build()).config, inner), whole)
    assert check(model, whole) == whole.digest(dtype="bf16")
    wrapped = Float16Module((deferred := defer(build)).config, deferred)
    assert check(init_(wrapped, seed=1), seed=1) == whole.digest(dtype="bf16")
    if dist.get_rank() == 3:
        inner.output_layer.weight.data[0, 0] = 1
    with pytest.raises(
        sameseed.MismatchError, match=r"embeddings\.weight: wrong values on rank 3$"
    ):
        check(model, whole)
    weight = inner.decoder.layers[0].mlp.linear_fc1.weight
    with pytest.raises(sameseed.InputError, match="says that it is a shard"):
        sameseed.torch.fill_(weight, "normal", seed=1)
    weight.main_param = weight.float() + 1  # As its optimizers do, which need a GPU.
    with pytest.raises(sameseed.MismatchError, match="its optimizer would restore other values"):
        check(model, whole)
    with pytest.raises(sameseed.InputError, match="call init_ before making the optimizer"):
        init_(model, whole)

    # Megatron's own state dict calls a layer in a plain container replicated.
    build = builder("dense", 4, with_head=True)
    model = init_(build(), manifest := trace(build, seed=1))
    expected = torch.from_numpy(manifest.arrays(only="value_head.*")["value_head.0.weight"])
    assert expected.shape == (64, 32)
    assert torch.equal(model.value_head[0].weight, expected.chunk(4)[dist.get_rank()])

    build = builder("dense", 2, 2, output_layer_init_method=torch.nn.init.orthogonal_)
    with pytest.raises(sameseed.TraceError, match=r"layers\.3\..*trace the model on one rank"):
        trace(build)
    overrides = {"*linear_proj.weight": "orthogonal", "*fc2.weight": "orthogonal"}
    manifest = trace(build, seed=1, overrides=overrides | {"decoder.final*": "ones"})
    assert check(init_(build(), manifest), manifest) == manifest.digest()


if dist.get_world_size() == 1:
    save_unsharded()
else:
    for kind, meshes in MESHES.items():
        for mesh in meshes:
            compare_with_unsharded(kind, mesh)
    faults()
print("all scenarios passed")
dist.barrier()
