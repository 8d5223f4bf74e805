"""Flax with scanned layers, on four devices. Its layout is a file, so it needs no PyTorch."""

from pathlib import Path

import flax.linen as nn
import jax
import jax.numpy as jnp
import llama
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import sameseed


def rotated(x: jax.Array) -> jax.Array:
    rates = llama.THETA ** -(jnp.arange(0, llama.HEAD, 2) / llama.HEAD)
    angles = (jnp.arange(len(x))[:, None] * rates)[:, None]
    a, b = jnp.split(x, 2, -1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


class Block(nn.Module):
    @nn.compact
    def __call__(self, x: jax.Array, _: None) -> tuple[jax.Array, None]:
        h = nn.RMSNorm(llama.EPSILON, name="attention_norm")(x)
        q, k, v = (
            nn.DenseGeneral((heads, llama.HEAD), use_bias=False, name=name)(h)
            for name, heads in (("q", llama.HEADS), ("k", llama.GROUPS), ("v", llama.GROUPS))
        )
        h = jax.nn.dot_product_attention(rotated(q), rotated(k), v, is_causal=True)
        x += nn.DenseGeneral(llama.WIDTH, (-2, -1), use_bias=False, name="out")(h)
        h = nn.RMSNorm(llama.EPSILON, name="mlp_norm")(x)
        gate, up = (nn.Dense(llama.HIDDEN, use_bias=False, name=name)(h) for name in ("gate", "up"))
        return x + nn.Dense(llama.WIDTH, use_bias=False, name="down")(nn.silu(gate) * up), None


class Llama(nn.Module):
    @nn.compact
    def __call__(self, tokens: jax.Array) -> jax.Array:
        embed = nn.Embed(llama.VOCABULARY, llama.WIDTH, name="embed")
        layers = nn.scan(
            Block, variable_axes={"params": 0}, split_rngs={"params": True}, length=llama.LAYERS
        )
        x, _ = layers(name="layers")(embed(tokens), None)
        return embed.attend(nn.RMSNorm(llama.EPSILON, name="norm")(x))


model, tokens = Llama(), jnp.array(llama.TOKENS)
like = jax.eval_shape(model.init, jax.random.key(0), tokens)
mesh = Mesh(np.array(jax.devices()), ["model"])
last_axis = jax.tree.map(
    lambda leaf: NamedSharding(mesh, PartitionSpec(*[None] * (leaf.ndim - 1), "model")), like
)

layout = Path(__file__).with_name("flax_layout.yaml")
params = sameseed.jax.load(llama.LOCK, like, layout=layout, sharding=last_axis)
digest = sameseed.jax.check(params, llama.LOCK, layout=layout)

llama.report("Flax, scanned", digest, jax.jit(model.apply)(params, tokens))
