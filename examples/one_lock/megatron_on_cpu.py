"""Megatron-Core asks for a GPU even when its weights are elsewhere. It gets the CPU."""

import contextlib
from types import SimpleNamespace

import torch
from megatron.core import tensor_parallel
from megatron.core.models.common.embeddings import RotaryEmbedding


def pretend() -> None:
    torch.cuda.current_device = lambda: "cpu"
    torch.Tensor.cuda = lambda tensor: tensor
    RotaryEmbedding.forward = lambda rotary, length, *_, **__: rotary.get_emb(length)
    tracker = SimpleNamespace(fork=lambda *_: contextlib.nullcontext())
    for module in (tensor_parallel, tensor_parallel.layers):
        module.get_cuda_rng_tracker = lambda: tracker
