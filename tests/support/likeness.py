"""Whether a traced manifest gives what a model's own init code really does."""

import collections
import math

import pytest
import torch
from torch import nn

import sameseed


def assert_alike(name, ours, theirs):
    """A two-sample Kolmogorov-Smirnov test, and moments and range within their sampling errors."""
    every = 1 + ours.numel() // 100_000 * 2
    ours, theirs = (tensor.flatten()[::every].double().sort().values for tensor in (ours, theirs))
    count, std = len(ours), theirs.std(correction=0).item()
    gap = (
        (
            torch.searchsorted(ours, theirs, right=True)
            - torch.searchsorted(theirs, theirs, right=True)
        )
        .abs()
        .max()
    )
    assert gap / count < 3.5 * math.sqrt(1 / count), name
    if count >= 200:
        assert abs(ours.mean() - theirs.mean()) < 8 * std / math.sqrt(count), name
        assert ours.std().item() == pytest.approx(std, rel=8 / math.sqrt(count)), name
        for end, inward in ((0, 20), (-1, -21)):
            spread = (theirs[end] - theirs[inward]).abs() + (ours[end] - ours[inward]).abs()
            assert (ours[end] - theirs[end]).abs() <= 2 * spread, name


def _equal_sets(state, names):
    groups = collections.defaultdict(set)
    for name in names:
        groups[state[name].shape, *state[name].flatten()[-64:].tolist()].add(name)
    return {frozenset(group) for group in groups.values()}


def assert_like_its_own_init(build, manifest):
    """What two real builds agree on must be exact, and the rest alike, and equal where they are."""
    torch.manual_seed(1)
    real = build()
    torch.manual_seed(2)
    model = build()
    first, second = real.state_dict(), {k: v.clone() for k, v in model.state_dict().items()}
    assert set(manifest.names()) == first.keys()
    with torch.no_grad():
        for tensor in (*model.parameters(), *model.buffers()):
            tensor.fill_(1 if tensor.dtype == torch.bool else 77)
    ours = sameseed.torch.init_(model, manifest, seed=42).state_dict()
    random = []
    for name, theirs in first.items():
        fixed = (theirs == second[name]) | (theirs != theirs)
        wrong = int((ours[name][fixed] != theirs[fixed]).sum() - (theirs != theirs).sum())
        if fixed.all():
            assert not wrong, name
            continue
        # Two draws agree now and then by chance, and often in a narrow dtype.
        assert wrong <= 2 + theirs.numel() * torch.finfo(theirs.dtype).eps * 4, name
        assert_alike(name, ours[name][~fixed], theirs[~fixed])
        random += [name] if not fixed.flatten()[-64:].all() and theirs.numel() > 1 else []
    assert _equal_sets(ours, random) == _equal_sets(first, random)
    for name, buffer in real.named_buffers():
        assert name in ours or torch.equal(model.get_buffer(name), buffer), name
    return model


def assert_traces(build):
    state = torch.get_rng_state()
    manifest = sameseed.torch.trace(build)
    assert torch.equal(state, torch.get_rng_state())
    assert sameseed.torch.trace(build).text == manifest.text
    assert_like_its_own_init(build, manifest)
    return manifest


def holding(**makers):
    """A builder of a module whose parameters these functions make."""
    return lambda: nn.ParameterDict({name: nn.Parameter(make()) for name, make in makers.items()})


def altered(change, make=torch.empty):
    def build():
        tensor = make(40, 30)
        change(tensor)
        return tensor

    return build
