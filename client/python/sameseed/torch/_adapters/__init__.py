"""The frameworks that shard or wrap a model."""

from sameseed.torch._adapters.adapter import Adapter
from sameseed.torch._adapters.deepspeed import DeepSpeed
from sameseed.torch._adapters.fsdp1 import Fsdp1
from sameseed.torch._adapters.megatron import Megatron

ADAPTERS: tuple[Adapter, ...] = (Fsdp1(), Megatron(), DeepSpeed())
