"""Bounds and stds against torch.nn.init and jax.nn.initializers, and scaling against torchao."""

import itertools
import math
import re
from unittest import mock

import jax
import numpy as np
import pytest
import torch
from torchao.float8.float8_utils import tensor_to_scale, to_fp8_saturated

import sameseed
from programs import one, run

SHAPES = [(7, 6, 5, 4, 3)[:rank] for rank in range(6)]
NONLINEARITIES = [
    "leaky_relu",
    "relu",
    "tanh",
    "selu",
    "sigmoid",
    "linear",
    "conv2d",
    "conv_transpose3d",
]


def resolved(name, keywords, shape):
    """The numbers of the distribution that ours resolves to, or None if it is refused."""
    text = f"{name}({', '.join(f'{key}={value!r}' for key, value in keywords.items())})"
    lock = run("lock", *one(text, shape), status=None)
    return (
        [float(n) for n in re.findall(r"=([-\d.e]+)", lock.stdout)]
        if lock.returncode == 0
        else None
    )


TORCH_CASES = [(f"xavier_{family}", {"gain": 1.7}) for family in ("uniform", "normal")] + [
    (f"kaiming_{family}", {"a": 0.3, "mode": mode, "nonlinearity": nonlinearity})
    for family, mode, nonlinearity in itertools.product(
        ("uniform", "normal"), ("fan_in", "fan_out"), NONLINEARITIES
    )
]


@pytest.mark.parametrize(("name", "keywords"), TORCH_CASES)
def test_torch_initializers_draw_from_the_same_distribution(name, keywords):
    for shape in SHAPES:
        # PyTorch's own code runs; this only listens to the numbers that it passes to its generator.
        with mock.patch.object(torch.Tensor, name.split("_")[1] + "_") as draw:
            try:
                getattr(torch.nn.init, name + "_")(torch.empty(shape), **keywords)
                theirs = pytest.approx(list(draw.call_args.args), rel=1e-14)
            except ValueError:
                theirs = None
        assert resolved(name, keywords, shape) == theirs, shape


JAX_CASES = [
    (f"{who}_{family}", {}) for who in ("lecun", "he", "glorot") for family in ("uniform", "normal")
] + [
    ("variance_scaling", {"scale": 0.7, "mode": mode, "distribution": distribution})
    for mode in ("fan_in", "fan_out", "fan_avg", "fan_geo_avg")
    for distribution in ("uniform", "normal", "truncated_normal")
]


@pytest.mark.parametrize(("name", "keywords"), JAX_CASES)
def test_jax_initializers_scale_the_same(name, keywords):
    if keywords.get("mode") == "fan_geo_avg" and jax.__version_info__ < (0, 5):
        pytest.skip("this JAX has no fan_geo_avg")
    layouts = [(shape, {"in_axis": -2, "out_axis": -1}) for shape in SHAPES]
    for shape, axes in [*layouts, (SHAPES[5], {"in_axis": (1, 2), "out_axis": 4, "batch_axis": 0})]:
        ours = resolved(name, keywords | axes, shape)
        key = jax.random.key(0)
        try:
            values = getattr(jax.nn.initializers, name)(**keywords, **axes)(key, shape)
        except (ValueError, IndexError):
            assert ours is None
            continue
        if len(ours) == 4:
            unit = jax.random.truncated_normal(key, -2, 2, shape)
            assert ours[2:] == pytest.approx([-2 * ours[1], 2 * ours[1]])
        else:
            unit = (
                jax.random.uniform(key, shape, minval=-1)
                if ours[0]
                else jax.random.normal(key, shape)
            )
        np.testing.assert_allclose(values, unit * ours[1], rtol=1e-6)


@pytest.mark.parametrize("shape", [*SHAPES, (6, 2, 4), (4, 9, 2, 3)])
@pytest.mark.parametrize(("name", "arguments"), [("eye", ()), ("dirac", (1,)), ("dirac", (2,))])
def test_structured_fills_equal_torchs(name, arguments, shape):
    text = f"{name}({', '.join(map(str, arguments))})"
    try:
        theirs = getattr(torch.nn.init, name + "_")(torch.empty(shape), *arguments)
    except ValueError:
        with pytest.raises(sameseed.InputError):
            sameseed.tensor(text, shape, seed=0)
    else:
        np.testing.assert_array_equal(sameseed.tensor(text, shape, seed=0), theirs)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16, torch.float64])
def test_other_dtypes_are_torchs_cast_of_f32(dtype):
    def filled(dtype):
        return sameseed.torch.fill_(torch.empty(100_000, dtype=dtype), "normal(std=0.001)", seed=1)

    assert torch.equal(filled(dtype), filled(torch.float32).to(dtype))


@pytest.mark.parametrize("dtype", ["e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz"])
@pytest.mark.parametrize(
    ("scaling", "group"),
    [("dynamic", (200, 300)), ("dynamic:row", (1, 300)), ("dynamic:block", (128, 128))],
)
def test_scaling_equals_torchaos(dtype, scaling, group):
    dtype = getattr(torch, f"float8_{dtype}")
    model = torch.from_numpy(sameseed.tensor("normal(std=0.02)", (200, 300), seed=1))
    values, scales = sameseed.tensor(
        "normal(std=0.02)", (200, 300), seed=1, dtype=dtype, scaling=scaling
    )
    grid = [math.ceil(size / span) for size, span in zip(model.shape, group, strict=True)]
    for i, j in np.ndindex(*grid):
        part = np.s_[i * group[0] : (i + 1) * group[0], j * group[1] : (j + 1) * group[1]]
        scale = tensor_to_scale(model[part], dtype)
        theirs = to_fp8_saturated(model[part] * scale, dtype)
        np.testing.assert_array_equal(values[part].view("u1"), theirs.view(torch.uint8))
        assert scales.reshape(grid)[i, j] == scale.reciprocal().item()


def test_orthogonal_is_haar_distributed():
    matrices = np.stack([sameseed.tensor("orthogonal", (4, 4), seed=seed) for seed in range(4000)])
    traces = np.trace(matrices, axis1=1, axis2=2)
    assert abs(matrices.mean(axis=0)).max() < 0.04
    assert traces.var() == pytest.approx(1, abs=0.1)
    assert (np.linalg.det(matrices) > 0).mean() == pytest.approx(0.5, abs=0.04)
