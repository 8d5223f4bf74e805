"""A tiny model of each of Transformers' types, by its name."""

import pytest
from transformers.models.auto.configuration_auto import CONFIG_MAPPING_NAMES as TYPES

import sameseed
from sameseed.transformers import checkpoint
from tiny_models import CAUSAL, assert_works

made = set()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", sorted(TYPES))
def test_it_works_or_is_refused_by_name(kind, tmp_path):
    try:
        checkpoint(kind, "model", 42, tiny=True)
    except sameseed.InputError as error:
        assert kind in str(error) and not any(tmp_path.iterdir())
        pytest.xfail(str(error)[:160])
    assert_works("model")
    made.add(kind)
    for file in tmp_path.glob("model/*"):
        file.unlink()


def test_most_work():
    print(f"{len(made & {*CAUSAL})} of {len(CAUSAL)} causal, {len(made)} of {len(TYPES)} in all")
    assert len(made & {*CAUSAL}) >= 0.9 * len(CAUSAL)
    assert len(made) >= 0.8 * len(TYPES)
