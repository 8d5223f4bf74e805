"""sameseed.jax.trace, against what the init code really does."""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch
from jax import random

import sameseed
from likeness import assert_alike

I = jax.nn.initializers  # noqa: E741
SHAPE = (48, 80)
OLD = jax.__version_info__ < (0, 12)
NO_VMAP = "under its vmap, a call no longer says which function it is of"


def flat(tree):
    leaves = jax.tree_util.tree_leaves_with_path(tree)
    return {jax.tree_util.keystr(k): torch.tensor(np.asarray(v, "f8")) for k, v in leaves}


def assert_traces(init):
    """What two real runs agree on must be exact, and each layer's other values alike."""
    manifest = sameseed.jax.trace(init)
    loaded = sameseed.jax.load(manifest, jax.eval_shape(init, random.key(0)), seed=1)
    assert sameseed.jax.check(loaded, manifest, seed=1) == manifest.digest(seed=1)
    ours, first, second = flat(loaded), flat(init(random.key(1))), flat(init(random.key(2)))
    for name, theirs in first.items():
        fixed = theirs == second[name]
        if fixed.float().mean() > 0.01:
            assert torch.equal(ours[name][fixed], theirs[fixed]), name
        for layer in range(len(theirs)) if theirs.dim() > 2 else [...]:
            if (varies := ~fixed[layer]).any():
                assert_alike(name, ours[name][layer][varies], theirs[layer][varies])
    return manifest, ours


def deep(key):
    def layer(depth, key):
        return depth + 1, I.normal(0.02)(key, SHAPE) / jnp.sqrt(2.0 * depth)

    return jax.lax.scan(layer, 1, random.split(key, 4), reverse=True)[1]


def mamba_dt(key):
    dt = jnp.exp(random.uniform(key, SHAPE, minval=np.log(1e-3), maxval=np.log(0.1))).clip(1e-4)
    return dt + jnp.log(-jnp.expm1(-dt))


@jax.jit
def _normal(key):
    """It has the name of JAX's own."""
    return 3 * random.normal(key, SHAPE)


NAMED = (
    "normal uniform truncated_normal he_normal he_uniform lecun_normal glorot_normal glorot_uniform"
)
MAKERS = {
    **{name: lambda key, name=name: getattr(I, name)()(key, SHAPE) for name in NAMED.split()},
    "conv": lambda key: I.he_normal()(key, (3, 3, 16, 32)),
    "constant": lambda key: I.constant(0.3)(key, SHAPE),
    "eye": lambda key: jnp.eye(7),
    "table": lambda key: jnp.log(jnp.arange(1.0, 9.0)) * jnp.ones((3, 1)),
    "counter": lambda key: jnp.zeros((), jnp.int32),
    "scan": deep,
    "vmap": lambda key: jax.vmap(lambda k, s: s * random.normal(k, SHAPE))(
        random.split(key, 3), jnp.array([1.0, 5.0, 0.1])
    ),
    "steps": mamba_dt,
    "padding": lambda key: random.normal(key, SHAPE).at[0].set(0).at[5:9, 2:].set(1),
    "pad": lambda key: jnp.pad(random.normal(key, SHAPE), ((0, 3), (2, 1))),
    "where": lambda key: jnp.where(
        (jnp.arange(48) % 5 == 0)[:, None], 0, random.normal(key, SHAPE)
    ),
    "gumbel": lambda key: random.gumbel(key, SHAPE),
    "stack": lambda key: jnp.stack([random.normal(key, SHAPE[::-1]).T, jnp.ones(SHAPE)]),
    "split": lambda key: jnp.split(random.uniform(key, SHAPE), 2, 1)[1].reshape(-1),
    "raw key": lambda key: random.normal(random.fold_in(random.key_data(key), 3), SHAPE),
    "own name": _normal,
    "remat": jax.checkpoint(lambda key: random.normal(key, SHAPE) + 2),
}


@pytest.mark.parametrize("name", MAKERS)
def test_initializers(name):
    if OLD and name == "vmap":
        pytest.skip(NO_VMAP)
    assert_traces(lambda key: {"w": MAKERS[name](key)})


@pytest.mark.skipif(OLD, reason=NO_VMAP)
def test_plain_draws_read_as_one_would_write_them():
    def init(key):
        layers = jax.vmap(lambda k: I.normal(0.02)(k, SHAPE))(random.split(random.fold_in(key, 1)))
        return {"w": I.normal(0.02)(key, (1 << 20, 1 << 20)), "layers": layers}

    assert sameseed.jax.trace(init).text.count("init: normal(std=0.02)\n") == 2
    huge = sameseed.jax.trace(lambda key: {"w": jnp.ones((1 << 20, 1 << 20), jnp.bfloat16) / 2})
    assert "init: constant(0.5)\n" in huge.text and "dtype: bf16" in huge.text


@pytest.mark.skipif(OLD, reason="its orthogonal is not one call")
@pytest.mark.parametrize("shape", [(6, 9), (9, 6), (2, 3, 4)])
def test_each_layers_matrix_is_orthogonal(shape):
    def init(key):
        return {"w": jax.vmap(lambda k: I.orthogonal(2.0)(k, shape))(random.split(key, 3))}

    for layer in assert_traces(init)[1]["['w']"]:
        singular = torch.linalg.svdvals(layer.flatten(0, -2))
        torch.testing.assert_close(singular, torch.full_like(singular, 2), atol=1e-5, rtol=0)


def test_a_key_that_is_used_twice_gives_equal_values():
    def init(key):
        keys = {"a": key, "b": key, "c": random.fold_in(key, 1)}
        narrow = {"d": random.normal(key, SHAPE, jnp.bfloat16)}
        return narrow | {name: random.normal(each, SHAPE) for name, each in keys.items()}

    a, b, c, d = assert_traces(init)[1].values()
    assert (a - d).std() > 1
    assert torch.equal(a, b) and not torch.equal(a, c)


class Block(nn.Module):
    @nn.compact
    def __call__(self, x, _):
        x = nn.MultiHeadDotProductAttention(4)(nn.LayerNorm()(x))
        experts = nn.vmap(nn.Dense, variable_axes={"params": 0}, split_rngs={"params": True})
        kernel = nn.with_partitioning(I.normal(0.3), (None, "model"))
        return nn.Dense(32, kernel_init=kernel)(experts(32)(x)), None


class Linen(nn.Module):
    @nn.compact
    def __call__(self, tokens):
        x = nn.BatchNorm(use_running_average=False)(nn.Conv(32, 3)(nn.Embed(50, 16)(tokens)))
        layers = nn.scan(
            nn.remat(Block),
            variable_axes={"params": 0},
            split_rngs={"params": True},
            length=3,
            metadata_params={nn.PARTITION_NAME: None},
        )
        return layers()(x, None)[0]


@pytest.mark.skipif(OLD, reason=NO_VMAP)
def test_a_linen_model_with_scan_vmap_and_remat():
    manifest, _ = assert_traces(lambda key: Linen().init(key, jnp.zeros((2, 5), int)))
    assert "batch_stats.BatchNorm_0.var" in manifest.names()


@pytest.mark.skipif(OLD, reason="its NNX has another vmap")
def test_an_nnx_model_with_vmap():
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)  # A new JAX can break it.

    class Model(nnx.Module):
        def __init__(self, rngs):
            self.embed, self.drop = nnx.Embed(50, 32, rngs=rngs), nnx.Dropout(0.1, rngs=rngs)
            self.cell = nnx.LSTMCell(32, 32, rngs=rngs)
            make = nnx.vmap(lambda key: nnx.Linear(32, 32, rngs=nnx.Rngs(key)))
            self.layers = make(random.split(rngs(), 3))

    assert_traces(lambda key: nnx.state(Model(nnx.Rngs(key)), nnx.Not(nnx.RngState)))
    with pytest.raises(sameseed.TraceError, match=r"is a random key.*nnx\.Not"):
        sameseed.jax.trace(lambda key: Model(nnx.Rngs(key)))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda k: random.normal(k, (4, 4)) @ random.normal(k, (4, 4)), "dot_general"),
        (lambda k: random.normal(k, (4,)) + random.uniform(k, (4,)), "operation add"),
        (lambda k: (x := random.normal(k, (4, 4))) + x.T, "operation add"),
        (lambda k: (x := random.normal(k, (4,))) / jnp.linalg.norm(x), "reduce_sum"),
        (lambda k: random.randint(k, (4,), 0, 9), "a random function other than"),
        (lambda k: random.gamma(k, 2.0, (4,)), "operation"),
        (lambda k: random.bernoulli(k, 0.5, (4,)), "operation lt"),
        (lambda k: random.key_data(k), "holds a random key"),
        (lambda k: random.normal(k, (4,)) * jnp.ones((3, 1)), "repeats"),
        (lambda k: jax.vmap(lambda _: random.normal(k, (4,)))(jnp.arange(2)), "repeats"),
        (lambda k: jnp.asarray(np.random.default_rng().random(4)), "from run to run"),
        (lambda k: jnp.full(4, -jnp.inf), "inf or NaN"),
    ],
)
def test_what_a_manifest_cannot_say_is_refused_by_name_and_can_be_overridden(make, reason):
    with pytest.raises(sameseed.TraceError, match=f"w: .*{reason}"):
        sameseed.jax.trace(lambda key: {"w": make(key)})
    assert (
        "zeros" in sameseed.jax.trace(lambda key: {"w": make(key)}, overrides={"w": "zeros"}).text
    )


def test_init_code_that_reads_a_draw_back_is_refused():
    with pytest.raises(sameseed.TraceError, match="reads traced values back"):
        sameseed.jax.trace(lambda key: {"w": jnp.ones(3) * float(random.normal(key))})
