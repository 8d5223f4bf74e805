"""Tracing parts, norms, computed buffers and equal seeds, against what PyTorch really gives."""

import math
import random
import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import parametrizations

import sameseed
from likeness import altered, assert_like_its_own_init, assert_traces, holding
from sameseed.torch import check, init_, trace


def weight(make, seed=42):
    return torch.from_numpy(trace(holding(w=make)).arrays(seed=seed)["w"])


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (altered(lambda t: t[:5].mul_(2), torch.randn), '{slice: ":5", init: "normal(std=2)"}'),
        (altered(lambda t: t[:, 0].zero_(), torch.randn), '{slice: ":, 0", init: "zeros"}'),
        (altered(lambda t: t[1::2, 3:9].uniform_(), torch.zeros), "uniform(low=0, high=1)"),
        (altered(lambda t: t.fill_diagonal_(1), torch.randn), "strides: [31]"),
        (altered(lambda t: t.diagonal(3).exp_(), torch.randn), 'then: ["exp(x)"]'),
        (altered(lambda t: (t[:5].fill_(2), t[9:].normal_()), torch.zeros), "literal("),
        (altered(lambda t: t[:4, :4].copy_(torch.eye(4)), torch.randn), 'init: "eye"'),
        (altered(lambda t: (t[0].fill_(4), t.sqrt_()), torch.rand), "constant(2)"),
        (altered(lambda t: [t[n, :9].fill_(3) for n in range(0, 40, 4)], torch.rand), '"::4, :9"'),
        (altered(lambda t: [nn.init.orthogonal_(g) for g in t.chunk(4)]), "orthogonal(gain=1)"),
        (altered(lambda t: nn.init.orthogonal_(t)[3].fill_(1)), "init: orthogonal(gain=1)"),
        (altered(lambda t: nn.init.orthogonal_(t)[:, 3].mul_(5)), 'then: ["x * 5.0"]'),
        (lambda: nn.init.orthogonal_(torch.empty(20, 30)).view(30, 20), "shape: [30, 20], strides"),
        (lambda: torch.cat([torch.randn(40, 9), torch.ones(40, 2)], 1), '":, 9:"'),
        (lambda: torch.stack([torch.randn(99), torch.rand(99)], -1), '":, '),
        (lambda: torch.randn(40, 60)[:, ::2].clone(), "init: normal(std=1)"),
        (lambda: torch.eye(40) + torch.randn(40, 40) / 100, "normal(mean=1, std=0.01)"),
        (lambda: torch.randn(40, 40) * torch.ones(40, 40).tril(), "parts:"),
        (lambda: F.normalize(torch.randn(400, 30)), "normalize: [1]"),
        (lambda: (w := torch.rand(30, 400)) / w.norm(dim=0) * 3, 'to: "3"'),
        (lambda: (w := torch.randn(30, 40)) / (w**2).sum(-1, True).sqrt(), "normalize: [1]"),
        (lambda: (w := torch.randn(30, 40)) * ((w * w).sum() + 1e-8).rsqrt(), "normalize: [0, 1]"),
        (lambda: torch.randn(300, 40).norm(dim=1) + 1, "norm: {axes: [1], of: {shape: [300, 40]"),
    ],
)
def test_what_init_code_does_to_parts(make, expected):
    assert expected in assert_traces(holding(w=make)).text


def any_view(dice, tensor):
    tensor = tensor.view(dice.choice([(24, 20), (4, 6, 20), (480,), (12, 2, 2, 10)]))
    if tensor.dim() > 1 and dice.random() < 0.3:
        tensor = tensor.diagonal(dice.randint(-1, 1), 0, -1)
    ends = (sorted(dice.sample(range(size + 1), 2)) for size in tensor.shape)
    index = tuple(dice.choice([slice(None), slice(*pair, dice.randint(1, 3))]) for pair in ends)
    return tensor[index].permute(dice.sample(range(tensor.dim()), tensor.dim()))


@pytest.mark.parametrize("seed", range(100))
def test_random_writes_to_random_views_leave_each_element_its_own_word(seed):
    """The oracle is the same code on real tensors, with our own draws for PyTorch's."""

    def make(draw):
        dice = random.Random(seed)
        tensor = torch.zeros(24, 20)
        for turn in range(dice.randint(1, 6)):
            state = dice.getstate()
            view = any_view(dice, tensor) if turn else tensor

            def same_view(other, state=state, turn=turn):
                again = random.Random()
                again.setstate(state)
                return any_view(again, other) if turn else other

            action = dice.randrange(6)
            if action < 2:
                draw(view, same_view, ("normal", "uniform")[action])
            else:
                [
                    view.zero_,
                    lambda v=view: v.fill_(3),
                    view.abs_,
                    lambda v=view: v.mul_(2).add_(1),
                ][action - 2]()
        return tensor

    def ours(view, same_view, family):
        view.copy_(
            same_view(torch.from_numpy(sameseed.tensor(family, (24, 20), seed=42, name="w")))
        )

    traced = weight(lambda: make(lambda view, _, family: getattr(view, f"{family}_")()))
    torch.testing.assert_close(traced, make(ours))


def test_each_orthogonal_gate_is_orthogonal():
    for axis in (0, 1):
        gates = weight(
            altered(lambda t, axis=axis: [nn.init.orthogonal_(g) for g in t.chunk(2, axis)])
        )
        for gate in gates.chunk(2, axis):
            tall = gate if len(gate) > len(gate.T) else gate.T
            torch.testing.assert_close(tall.T @ tall, torch.eye(min(gate.shape)))


@pytest.mark.filterwarnings("ignore::FutureWarning", "error::UserWarning")
@pytest.mark.parametrize("dim", [0, 1, 2, None])
@pytest.mark.parametrize("wrap", [parametrizations.weight_norm, nn.utils.weight_norm])
def test_weight_norm_starts_as_the_plain_weight(wrap, dim):
    def build():
        return nn.Sequential(wrap(nn.Conv1d(8, 12, 3), dim=dim))

    manifest = assert_traces(build)
    model = init_(build(), manifest, seed=1)
    model(torch.ones(1, 8, 5))
    (direction,) = (p for name, p in model.named_parameters() if name.endswith(("_v", "original1")))
    torch.testing.assert_close(model[0].weight, direction.detach(), check_stride=False)
    assert check(model, sameseed.lock(manifest, seed=1)) == manifest.digest(seed=1)


def test_a_norm_of_values_that_were_drawn_again_stays_that_of_the_old_ones():
    def build():
        layer = parametrizations.weight_norm(nn.Linear(50, 400))
        nn.init.normal_(layer.parametrizations.weight.original1, std=9)
        return layer

    assert "of: {shape: [400, 50]" in assert_traces(build).text


def test_the_advice_for_spectral_norm_gives_a_norm_of_one():
    def build():
        return parametrizations.spectral_norm(nn.Linear(64, 48))

    overrides = {"*._[uv]": {"init": "normal", "normalize": [0]}}
    with pytest.raises(sameseed.TraceError, match="15 times in training mode") as raised:
        trace(build)
    assert f"overrides={overrides}" in str(raised.value) and "INIT" not in str(raised.value)
    model = init_(build(), trace(build, overrides=overrides), seed=1)
    weights = [model.weight for _ in range(15)]
    assert torch.linalg.matrix_norm(weights[-1], 2).item() == pytest.approx(1, abs=0.06)


N = 1600  # N * N is over the limit on literals.


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.eye(N) / 2,
        lambda: torch.ones(N, N).tril(),
        lambda: torch.diag(torch.arange(N) / 7),
        lambda: torch.block_diag(*[torch.ones(100, 100)] * 16),
        lambda: (torch.arange(N) / 7)[:, None].repeat(1, N),
        lambda: 2 * torch.eye(N) - torch.eye(N).roll(1, 0) - torch.eye(N).roll(-1, 0),
        lambda: nn.init.eye_(torch.empty(4100, 4100)).mul_(3),
        lambda: torch.zeros(4100, 4100).fill_diagonal_(2),
    ],
)
def test_large_structured_weights_are_short(make):
    manifest = trace(holding(w=make))
    assert len(manifest.text) < 100_000
    assert torch.equal(torch.from_numpy(manifest.arrays(seed=1)["w"]), make())


def with_buffer(make):
    def build():
        model = nn.Linear(4, 4)
        model.register_buffer("table", make())
        return model

    return build


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.ones(N, N).tril(),
        lambda: torch.ones(4100, 4100, dtype=torch.bool).triu(),
        lambda: torch.full((5, 5), -math.inf).triu(1),
        lambda: torch.tensor([1, math.nan]),
        lambda: torch.polar(torch.ones(9), torch.arange(9.0)),
        lambda: torch.arange(9, dtype=torch.int16),
    ],
)
def test_a_computed_buffer_is_filled_and_checked_but_is_in_no_digest(make):
    manifest = trace(build := with_buffer(make), seed=1)
    assert "computed: true" in manifest.text
    with torch.device("meta"):
        model = build()
    init_(model, manifest)
    torch.testing.assert_close(model.table, make(), rtol=0, atol=0, equal_nan=True)
    assert check(model, manifest) == trace(lambda: nn.Linear(4, 4)).digest(seed=1)
    model.table.view(-1)[0] = 0 if model.table.view(-1)[0] else 1
    with pytest.raises(sameseed.MismatchError, match="table: wrong values on rank 0"):
        check(model, manifest)


def test_a_narrow_computed_buffer_may_not_be_three_percent_off():
    manifest = trace(build := with_buffer(lambda: torch.arange(-1.0, 8).abs().log()), seed=1)
    model = init_(build().bfloat16(), manifest)
    check(model, manifest)
    model.table *= 1.03
    with pytest.raises(sameseed.MismatchError, match="table: wrong values on rank 0"):
        check(model, manifest)


def test_a_computed_buffer_without_its_trace_needs_values_from_elsewhere():
    class Masked(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("table", torch.tensor([0, -math.inf]))

    class Resettable(Masked):
        def reset_parameters(self):
            self.table.copy_(torch.tensor([0, -math.inf]))

    lock = sameseed.lock(trace(Masked), seed=1)
    with torch.device("meta"):
        model, resettable = Masked(), Resettable()
    with pytest.raises(sameseed.InputError, match=r"nothing initializes .*'table'.*buffers="):
        init_(model, lock)
    assert torch.equal(init_(resettable, lock).table, Masked().table)
    assert torch.equal(init_(model, lock, buffers={"table": Masked().table}).table, Masked().table)
    with pytest.warns(UserWarning, match=r"\['table'\] are not checked"):
        check(model, lock)
    with pytest.raises(sameseed.MismatchError, match="table: wrong values"):
        check(model, lock, buffers={"table": torch.zeros(2)})
    with pytest.raises(sameseed.MismatchError, match="table: no rank holds it"):
        check(nn.Module(), lock)


@pytest.mark.parametrize(
    "make",
    [
        altered(lambda t: t[:5].fill_(math.inf)),
        lambda: torch.empty(9, dtype=torch.complex64),
        lambda: torch.randn(9, dtype=torch.complex64),
        lambda: torch.tensor([math.inf, random.SystemRandom().random()]),
    ],
)
def test_a_buffer_that_is_not_the_same_each_time_is_not_computed(make):
    with pytest.raises(sameseed.TraceError, match="table: "):
        trace(with_buffer(make))


def test_draws_after_equal_seeds_are_equal_only_where_pytorchs_are_the_same_draw():
    def seeded(seed, *makers):
        torch.manual_seed(seed)
        return [make() for make in makers][-1]

    def own_generator():
        return torch.randn(40, 9, generator=torch.Generator().manual_seed(5))

    def plain():
        return torch.randn(40, 9)

    makers = {
        "a": lambda: seeded(5, plain),
        "a_again": lambda: seeded(5, plain),
        "a_by_its_own_generator": own_generator,
        "second": lambda: seeded(5, plain, plain),
        "second_again": lambda: seeded(5, plain, plain),
        "after_another_draw": lambda: seeded(5, lambda: torch.rand(99), plain),
        "other_seed": lambda: seeded(6, plain),
        "other_shape": lambda: seeded(5, lambda: torch.randn(9, 40)),
        "other_std": lambda: seeded(5, plain) * 2,
    }
    torch.manual_seed(5)
    arrays = trace(holding(unseeded=plain, **makers)).arrays(seed=1)
    for name, array in arrays.items():
        owner = {"a_again": "a", "a_by_its_own_generator": "a", "second_again": "second"}.get(
            name, name
        )
        init = "normal(std=2)" if name == "other_std" else "normal"
        assert (array == sameseed.tensor(init, array.shape, seed=1, name=owner)).all(), name
    with pytest.raises(sameseed.TraceError, match="equal seeds"):
        trace(holding(w=lambda: torch.stack([seeded(5, plain), seeded(5, plain)])))


def test_a_random_plain_attribute_gets_a_warning_that_names_it():
    def build():
        inner = nn.LSTM(4, 4)
        inner.projection, inner.several = torch.randn(4, 4).sin(), {"a": torch.rand(3)}
        inner.fixed, inner.alias = torch.arange(3.0), inner.bias_hh_l0.data
        return nn.Sequential(inner)

    with warnings.catch_warnings(record=True) as heard:
        warnings.simplefilter("always")
        manifest = trace(build)
    assert [str(w.message).split(" hold")[0] for w in heard] == ["['0.projection', '0.several']"]
    assert_like_its_own_init(build, manifest)
