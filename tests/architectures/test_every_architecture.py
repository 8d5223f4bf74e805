"""Tracing each Transformers architecture that builds from a small config, against its own init."""

import collections
import json
from pathlib import Path

import pytest
import transformers
from small_configs import architectures, builder

import sameseed
from likeness import assert_like_its_own_init

# What tracing gave before it knew of parts, norms and computed buffers.
DIGESTS = json.loads(
    (Path(__file__).parents[1] / "compatibility" / "traced_transformers.json").read_text()
).get(transformers.__version__, {})

outcomes = collections.defaultdict(list)


@pytest.mark.parametrize("name", sorted(set(architectures().values())))
def test_it_is_traced_rightly_or_refused(name):
    if (build := builder(name)) is None:
        pytest.skip("no small config builds")
    try:
        manifest = sameseed.torch.trace(build)
    except sameseed.TraceError as error:
        assert name not in DIGESTS
        outcomes["refused"].append(name)
        pytest.xfail(" ".join(str(error).splitlines()[:2]))
    outcomes["traced"].append(name)
    model = assert_like_its_own_init(build, manifest)
    digest = sameseed.torch.check(model, manifest, seed=42)
    assert digest.startswith(DIGESTS.get(name, ""))


def test_there_are_released_digests_to_compare_with():
    assert len(DIGESTS) > 300, f"add those of Transformers {transformers.__version__}"


def test_nearly_all_are_traced():
    traced, refused = len(outcomes["traced"]), outcomes["refused"]
    assert traced >= 0.99 * (traced + len(refused)) > 300, refused
