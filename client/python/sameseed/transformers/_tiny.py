"""`tiny`: the first of several ways to shrink a config whose model runs.

The ways and their order decide digests.
"""

import contextlib
import copy
import itertools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from sameseed.errors import InputError
from sameseed.transformers._building import classes_for, quietly, sketch
from sameseed.transformers._changes import QUANTIZATIONS
from sameseed.transformers._depths import kinds_of, shallow, stacks_of
from sameseed.transformers._fields import (
    Fields,
    Place,
    at,
    fields_of,
    loaded,
    sections,
    text_place,
)
from sameseed.transformers._processor import processed_inputs
from sameseed.transformers._special_ids import fitted_ids
from sameseed.transformers._spellings import canonical
from sameseed.transformers._trial import made_up_inputs, require_runs
from sameseed.transformers._widths import narrow

MOST_PARAMETERS = 10_000_000
_MOST_BUFFER_ELEMENTS = 100_000_000
_MOST_TRIALS = 6
_MOST_TO_RUN = 300_000_000  # Which has room for the largest vocabularies.

# Whether heads become fewer; what widths are then divided by; and whether vocabularies shrink.
_WAYS = (
    (True, 1, True),
    (True, 2, True),
    (True, 4, True),
    (False, 8, True),
    (False, 4, True),
    (False, 1, True),
    (True, 1, False),
    (False, 4, False),
)


def _plain(fields: Fields) -> Any:
    """The config in f32, so that the choice of dtype cannot change the choice of sizes."""
    fields = copy.deepcopy(fields)
    for _, section in sections(fields):
        for key in (*QUANTIZATIONS, "dtype", "torch_dtype"):
            section.pop(key, None)
    return loaded(fields)


def _with_ids_fitted(
    whole: Fields, fields: Fields, config: Any, wanted: Mapping[str, int] | None = None
) -> Fields:
    fields = copy.deepcopy(fields)
    for place, changed in list(fitted_ids(whole, fields, text_place(config), wanted)):
        at(fields, place).update(changed)
    return fields


def blank_model(fields: Fields, class_name: str | None) -> Any:
    model = sketch(_plain(fields), class_name, "cpu")  # Its memory is not yet touched.
    if (count := sum(each.numel() for each in model.parameters())) > _MOST_TO_RUN:
        raise ValueError(f"it has {count:,} parameters, and so is not tiny")
    for parameter in model.parameters():
        parameter.data.zero_()
    return model


def require_model_runs(fields: Fields, class_name: str | None) -> None:
    model = blank_model(fields, class_name)

    def guesses() -> Iterator[dict[str, Any]]:
        yield from made_up_inputs(model)
        with contextlib.suppress(Exception):  # Most have no processor, or none that fits.
            yield processed_inputs(model)

    require_runs(model, guesses())


def _cannot_start(fields: Fields) -> bool:
    """T5's defaults have no token for its decoder to begin with."""
    starts = ("decoder_start_token_id", "bos_token_id")
    return all(section.get(key) is None for _, section in sections(fields) for key in starts)


def _candidates(
    whole: Fields, config: Any, name: str, fixed: set[Place], failures: list[Exception]
) -> Iterator[Fields]:
    """Those that build, are small enough and have every kind of layer."""
    tried: list[Fields] = []
    for way in _WAYS:
        narrowed = narrow(whole, text_place(config), *way)
        try:
            deep = _plain(_with_ids_fitted(whole, narrowed, config))
            stacks = stacks_of(sketch(deep, name))
        except Exception as error:  # Each architecture has its own ways to refuse a config.
            failures.append(error)
            continue
        kinds = kinds_of(fields_of(deep), stacks).keys()
        shallower = [shallow(narrowed, stacks, gaps, fixed) for gaps in (True, False)]
        for fields in (*shallower, narrowed):
            if fields in tried:
                continue
            tried.append(fields)
            try:
                small = _plain(_with_ids_fitted(whole, fields, config))
                model = sketch(small, name)
            except Exception as error:
                failures.append(error)
                continue
            count = sum(each.numel() for each in model.parameters())
            buffers = sum(each.numel() for each in model.buffers())
            if not fixed and (count >= MOST_PARAMETERS or buffers > _MOST_BUFFER_ELEMENTS):
                failures.append(ValueError(f"it still has {count:,} parameters"))
                break
            if kinds <= kinds_of(fields_of(small), stacks_of(model)).keys():
                yield fields


def tiny(
    fields: Fields,
    config: Any,
    class_name: str | None,
    fixed: set[Place],
    least_vocabulary: int,
    token_ids: Mapping[str, int] | None,
) -> Fields:
    """The user has chosen the depths at the `fixed` places. The rest is as in request_for."""
    whole = canonical(fields, config)
    names = [class_name] if class_name else (config.architectures or [])[:1] or classes_for(config)
    failures: list[Exception] = []
    with quietly():
        for name in names:
            candidates = _candidates(whole, config, name, fixed, failures)
            for small in itertools.islice(candidates, _MOST_TRIALS):
                try:
                    require_model_runs(_with_ids_fitted(whole, small, config), name)
                except Exception as error:  # Each architecture has its own ways to fail.
                    failures.append(error)
                else:
                    text, own = (at(each, text_place(config)) for each in (small, whole))
                    if least_vocabulary > (text.get("vocab_size") or least_vocabulary):
                        text["vocab_size"] = max(least_vocabulary, own["vocab_size"])
                    if small.get("is_encoder_decoder") and _cannot_start(small):
                        small["decoder_start_token_id"] = small.get("pad_token_id") or 0
                    return _with_ids_fitted(whole, small, config, token_ids or None) | {
                        "architectures": [name]
                    }
    reason = " ".join(str(failures[0]).split()) if failures else "it is only a part of another"
    raise InputError(
        f"{config.model_type}: sameseed cannot make a tiny model of this type: {reason:.300}. "
        "Leave out tiny, and choose the sizes with set"
    )


def warn_of_lost_layers(before: Any, after: Any, class_name: str | None) -> None:
    """For a config whose depth the user has changed."""

    def kinds(config: Any) -> dict[Any, str]:
        whole = fields_of(config)
        limited = _with_ids_fitted(
            whole, narrow(whole, text_place(config), False, 1, False), config
        )
        return kinds_of(whole, stacks_of(sketch(_plain(limited), class_name)))

    try:
        with quietly():
            old, new = kinds(before), kinds(after)
    except InputError:  # Building the model itself will say what is wrong, if anything is.
        return
    if lost := [name for kind, name in old.items() if kind not in new]:
        warnings.warn(
            f"set: this depth leaves no layer like {' or '.join(lost[:3])}; "
            "tiny keeps one layer of each kind",
            stacklevel=4,
        )
