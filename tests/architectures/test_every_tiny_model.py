"""A tiny model of each of Transformers' types, by its name."""

import json
import shutil

import pytest
from transformers.models.auto.configuration_auto import CONFIG_MAPPING_NAMES as TYPES
from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

import sameseed
from sameseed.transformers import checkpoint
from sameseed.transformers._fields import at, fields_of, loaded, sections, source_of
from sameseed.transformers._spellings import saved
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
    shutil.rmtree("model")


@pytest.mark.parametrize("kind", sorted(TYPES))
def test_our_config_loads_as_the_one_that_transformers_would_save(kind):
    fields = source_of(kind).fields
    try:
        config = loaded(fields)
        theirs = fields_of(loaded(json.loads(config.to_json_string())))
    except sameseed.InputError:
        pytest.skip("its defaults are no config")
    ours = fields_of(loaded(saved(fields, fields, config)))
    for place, section in sections(theirs):
        for key, value in section.items():
            is_other = key == "_name_or_path" or (isinstance(value, dict) and "model_type" in value)
            assert is_other or at(ours, (*place, key)) == value, (place, key)


def test_most_work():
    print(f"{len(made & {*CAUSAL})} of {len(CAUSAL)} causal, {len(made)} of {len(TYPES)} in all")
    assert len(made & {*CAUSAL}) >= 0.9 * len(CAUSAL)
    whole = {*CAUSAL, *MODEL_MAPPING_NAMES}  # Many of the others are only a section of a config.
    assert len(made & whole) >= 0.8 * len(whole)
