"""Cutting a config to fewer layers, and telling the kinds of layer apart."""

import copy
import re
from collections.abc import Container, Hashable, Iterator, Sequence
from typing import Any

from sameseed.transformers._fields import Fields, Place, sections

_DEPTH = re.compile(
    r"(?!.*(max_window|shared|dense|nextn|mtp|hash|sparse|every|feat_extract|_full_|postnet))"
    r"((.*_)?layers|n_layer|(resampler_)?depth|num_blocks|num_layers_per_stack)"
)
_PER_LAYER = re.compile(r".*(layer|pattern|_types$|sliding_windows|^intermediate_size|limit).*")
_INDICES = re.compile(r".*(layers?|layer_ids?|layers?_indices|indexes|idxs?)")
_COUNTS_FROM_FIRST = re.compile(
    r"first_k_dense_replace|max_window_layers|num_(dense|hash|sparse_.*)_layers|num_dense_blocks"
    r"|moe_layer_start_index|num_first_.*_layers|.*_layer_index_(start|end)"
)
_COUNTS_FROM_LAST = re.compile(r"num_kv_shared_layers|num_last_.*_layers")
_PERIOD = re.compile(r".*(layer|att|window|sparse).*(pattern|period|interval|n_layers|freq|step)")
_STAGES = re.compile(r"depths|depth|.*blocks_per_stage|num_block_repeats|stage_num_blocks")


def is_depth(key: str) -> bool:
    return _DEPTH.fullmatch(key) is not None


def _per_layer(section: Fields, depth: int) -> list[str]:
    """The fields that have an item for each layer."""
    return [
        key
        for key, items in section.items()
        if isinstance(items, list | str) and len(items) == depth and _PER_LAYER.fullmatch(key)
        if isinstance(items, list) or key.endswith("pattern")
    ]


def keep_layers(section: Fields, depth: int, kept: Sequence[int]) -> None:
    """In whatever has an item for each layer."""
    for key in _per_layer(section, depth):
        items = [section[key][index] for index in kept]
        section[key] = "".join(items) if isinstance(section[key], str) else items
    if isinstance(own := section.get("per_layer_config"), dict):
        by_index = {int(index): value for index, value in own.items()}
        section["per_layer_config"] = {
            str(new): by_index[old] for new, old in enumerate(kept) if old in by_index
        }


def _listed_kinds(section: Fields, depth: int) -> Iterator[list[Hashable]]:
    for key in _per_layer(section, depth):
        if len(set(items := [f"{key} {item}" for item in section[key]])) <= min(5, depth - 1):
            yield list(items)


def _kind_of(layer: Any) -> Hashable:
    """Its parts and their switches."""
    parts = set()
    for name, module in layer.named_modules():
        switches = [k for k, v in vars(module).items() if v is True or (v is None and k[0] != "_")]
        own = (*module._parameters, *switches)
        parts.add((re.sub(r"\d+", "", name), type(module).__name__, own))
    return frozenset(parts)


def stacks_of(model: Any) -> list[tuple[str, list[Hashable]]]:
    """Each outermost list of layers in a model: its name, and the kind of each layer."""
    import torch

    found: list[tuple[str, list[Hashable]]] = []
    for name, module in model.named_modules():
        is_inner = bool(found) and name.startswith(f"{found[-1][0]}.")
        if isinstance(module, torch.nn.ModuleList) and not is_inner:
            found.append((name, [None if layer is None else _kind_of(layer) for layer in module]))
    return found


def _depths_in(section: Fields) -> dict[str, int]:
    found = {key: value for key, value in section.items() if is_depth(key) and type(value) is int}
    listed = section.get("layers_block_type")
    return found or ({"layers_block_type": len(listed)} if isinstance(listed, list) else {})


def kinds_of(fields: Fields, stacks: Sequence[tuple[str, list[Hashable]]]) -> dict[Hashable, str]:
    """Every kind of layer, and what to call the first of that kind."""
    kinds: dict[Hashable, str] = {}
    for name, layers in stacks:
        for index, kind in enumerate(layers):
            kinds.setdefault((name, kind), f"{name}.{index}")
    for place, section in sections(fields):
        for key, items in section.items():
            if isinstance(items, list) and re.search(r"layer.*types?$", key):
                kinds |= {(place, key, str(item)): str(item) for item in items}
    return kinds


def _renumber(section: Fields, depth: int, kept: Sequence[int]) -> None:
    """Whatever counts or points at layers."""

    def before(index: int) -> int:
        return sum(each < index for each in kept)

    per_layer = _per_layer(section, depth)
    listing = [key for key in per_layer if section[key] == list(range(depth))]
    for key, value in section.items():
        if type(value) is int and _COUNTS_FROM_FIRST.fullmatch(key):
            section[key] = before(value)
        elif type(value) is int and _COUNTS_FROM_LAST.fullmatch(key):
            section[key] = len(kept) - before(depth - value)
        elif type(value) is int and value > 0 and re.search(r"layer_(end_index|id)$|_layer$", key):
            section[key] = value if is_depth(key) else max(before(value + 1) - 1, 0)
        elif key not in per_layer and _is_index_list(key, value, depth):
            section[key] = [kept.index(index) for index in value if index in kept]
    keep_layers(section, depth, kept)
    section.update({key: list(range(len(kept))) for key in listing})
    if "stage_names" in section and len(section["stage_names"]) == depth + 1:
        taps = [before(index) for index in section.get("out_indices") or ()]
        section.pop("stage_names")
        section.pop("out_features", None)
        section["out_indices"] = taps or None


def _is_index_list(key: str, value: Any, depth: int) -> bool:
    is_numbers = isinstance(value, list) and all(type(i) is int and 0 <= i < depth for i in value)
    return is_numbers and _INDICES.fullmatch(key) is not None


def _firsts(section: Fields, depth: int, stacks: Sequence[tuple[str, list[Hashable]]]) -> list[int]:
    """The first layer of each kind, and at least two layers."""
    columns = [layers for _, layers in stacks if len(layers) == depth]
    columns += _listed_kinds(section, depth)
    firsts = {tuple(column[index] for column in columns): index for index in range(depth)[::-1]}
    kept = set(firsts.values())
    for key, value in section.items():
        if key not in _per_layer(section, depth) and _is_index_list(key, value, depth):
            kept.update(value if len(value) <= 5 and "att" not in key else value[:1])
    if len(section.get("stage_names") or ()) == depth + 1:  # A backbone, whose stages are layers.
        kept.update(index - 1 for index in section.get("out_indices") or () if index > 0)
    return sorted(kept if kept - {0} else {0, 1})


def shallow(
    fields: Fields,
    stacks: Sequence[tuple[str, list[Hashable]]],
    gaps: bool,
    fixed: Container[Place],
) -> Fields:
    """With `gaps`, only the first layer of each kind is kept, and otherwise all up to the last.

    The depths at the `fixed` places stay.
    """
    fields = copy.deepcopy(fields)
    for place, section in sections(fields):
        depths = _depths_in(section)
        kept_whole = {value for key, value in depths.items() if (*place, key) in fixed}
        for depth in sorted({n for n in depths.values() if n > 2} - kept_whole, reverse=True):
            kept = _firsts(section, depth, stacks)
            periods = {
                key: value
                for key, value in section.items()
                if _PERIOD.fullmatch(key) and type(value) is int and 1 < value <= depth
            }
            if gaps and len(kept) == 2 and {*periods.values()} == {kept[1] + 1}:
                section.update(dict.fromkeys(periods, 2))
            elif periods or not gaps:
                kept = list(range(kept[-1] + 1))
            _renumber(section, depth, kept)
            section.update({k: len(kept) for k, v in depths.items() if v == depth and is_depth(k)})
        for key, value in section.items():
            is_stages = _STAGES.fullmatch(key) and isinstance(value, list)
            if gaps and is_stages and "global_attention_blocks" not in section:
                section[key] = [min(each, 2) if type(each) is int else each for each in value]
    return fields
