"""What a pytree holds besides weights changes no value: annotations, settings and functions."""

import json

import jax
import numpy as np
import pytest
from flax import linen

import sameseed
from programs import STORED
from sameseed.jax import check, load, trace

RELEASE = STORED.with_name("1.1")
DIGESTS = json.loads((RELEASE / "traced_flax.json").read_text())
KEY, PLAIN = jax.random.key(0), linen.initializers.lecun_normal()


def dense(kernel_init):
    return lambda key: linen.Dense(8, kernel_init=kernel_init).init(key, jax.numpy.zeros((1, 4)))


@pytest.mark.parametrize("annotate", [linen.with_partitioning, linen.with_logical_partitioning])
def test_a_sharding_annotation_changes_no_value(annotate):
    boxed, manifest = dense(annotate(PLAIN, (None, "model"))), trace(dense(PLAIN))
    assert trace(boxed) == manifest
    ours = load(manifest, jax.eval_shape(boxed, KEY), seed=1)
    assert ours["params"]["kernel"].names == (None, "model")
    np.testing.assert_array_equal(
        ours["params"]["kernel"].value, manifest.arrays(seed=1)["params.kernel"]
    )
    assert check(ours, manifest, seed=1) == manifest.digest(seed=1)


def test_a_manifest_that_release_1_1_traced_through_annotations_still_loads():
    like = jax.eval_shape(dense(linen.with_partitioning(PLAIN, (None, "model"))), KEY)
    path = RELEASE / "flax_boxed.yaml"
    assert check(load(path, like, seed=42), path, seed=42) == DIGESTS["boxed"]


def test_nnx_keeps_its_released_digest():
    pytest.importorskip("flax", "0.10")
    nnx = pytest.importorskip("flax.nnx", exc_type=ImportError)
    manifest = trace(lambda key: nnx.state(nnx.Linear(4, 8, rngs=nnx.Rngs(key))))
    assert manifest.digest(seed=42) == DIGESTS["NNX"]


def test_an_equinox_model_keeps_its_functions_and_settings():
    equinox = pytest.importorskip("equinox")

    def init(key):
        return equinox.nn.MLP(3, 2, 8, 1, key=key), equinox.nn.Dropout(0.25)

    manifest = trace(init, seed=1)
    assert sorted(manifest.names()) == [
        f"0.layers.{i}.{k}" for i in (0, 1) for k in ("bias", "weight")
    ]
    model = load(manifest, equinox.filter_eval_shape(init, KEY))
    assert check(model, manifest) == manifest.digest()
    assert model[1].p == 0.25 and model[0](np.ones(3, "f4")).shape == (2,)


def test_an_equinox_model_with_no_function_keeps_its_settings_too():
    equinox = pytest.importorskip("equinox")
    manifest = trace(lambda key: equinox.nn.MultiheadAttention(2, 8, key=key), seed=1)
    model = load(manifest, equinox.nn.MultiheadAttention(2, 8, key=KEY))
    assert model.dropout.inference is False and len(manifest.names()) == 4


def test_a_number_in_a_tree_of_arrays_is_a_scalar_as_it_is_to_jax():
    def init(key):
        return {"step": 0, "w": jax.random.normal(key, (4,))}

    manifest = trace(init, seed=1)
    for like in (jax.eval_shape(init, KEY), init(KEY)):
        assert check(load(manifest, like), manifest) == manifest.digest()
    with pytest.raises(sameseed.MismatchError, match="step: wrong values"):
        check(load(manifest, like) | {"step": 1}, manifest)


def test_a_scope_is_a_prefix_of_each_streams_name():
    manifest = trace(lambda key: {"w": jax.random.normal(key, (9,))}, scope="twin", seed=1)
    expected = sameseed.tensor("normal", 9, seed=1, name="twin.w")
    np.testing.assert_array_equal(load(manifest)["w"], expected)


def test_weights_from_a_seeded_numpy_generator_are_refused():
    with pytest.raises(sameseed.TraceError, match=r"w: .*NumPy's"):
        trace(lambda _: {"w": jax.numpy.asarray(np.random.default_rng(0).normal(size=9))})
