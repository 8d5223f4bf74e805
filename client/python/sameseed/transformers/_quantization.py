"""Giving a checkpoint's tensors the encodings that its quantization_config asks for."""

import warnings
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import torch

from sameseed._plans import make_plan
from sameseed.errors import InputError
from sameseed.torch._convert.layout_text import Placed
from sameseed.torch._convert.moves import Cat, Full, Move, Named, joined, leaves, moved, reshaped
from sameseed.transformers._schemes import Encoding, Scheme, is_experts, scheme_for

# Inference engines multiply by each of these sets at once, and so want one global scale for it.
FUSED = (
    ("q_proj", "k_proj", "v_proj"),
    ("query", "key", "value"),
    ("wq", "wk", "wv", "weights_proj"),
    ("wq_a", "wkv", "wgate"),
    ("wq_du", "wk_dv", "wv_dv", "wr_du"),
    ("key_proj", "value_proj"),
    ("input_mix_weight_down", "block_inject_weight"),
    ("q", "k", "v"),
    ("gate_proj", "up_proj", "dense_h_to_4h"),
    ("w1", "w3"),
    ("fc1", "fc3"),
    ("c_fc_0", "c_fc_1"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
    ("in_proj_qkv", "in_proj_z"),
    ("in_proj_b", "in_proj_a"),
)
# Those that take the place of a set above, by what a model's type begins with.
FUSED_IN = (
    ("bailing", ("q_proj", "k_proj", "v_proj", "b_proj")),
    ("kimi_linear", ("q_proj", "k_proj", "v_proj", "b_proj", "f_a_proj")),
    ("kimi_linear", ("q_a_proj", "kv_a_proj_with_mqa", "g_proj")),
    ("olmo_hybrid", ("q_proj", "k_proj", "v_proj", "g_proj")),
    ("qwen4_exp", ("q_proj", "k_proj", "v_proj", "indexer.index_qk_proj")),
)


def _matrices_by_module(entries: Mapping[str, Placed]) -> dict[str, list[str]]:
    """For each module of the model, the saved tensors that hold its weights."""
    found = defaultdict(list)
    for name, entry in entries.items():
        sources = {leaf.name for leaf in leaves(entry.node) if isinstance(leaf, Named)}
        for module, _, key in (source.rpartition(".") for source in sources):
            if key == "weight" or (is_experts(module) and "bias" not in key):
                found[module].append(name)
    return found


def _wanted(scheme: Scheme, name: str, module: Any, saved: list[str]) -> dict[str, Encoding]:
    if (encoding := scheme.encoding_of(name, module)) or not is_experts(name):
        return dict.fromkeys(saved or [name], encoding) if encoding else {}
    # On disk, each expert has linear layers of its own.
    linear = torch.nn.Linear(1, 1, device="meta")
    found = {each: scheme.encoding_of(each.removesuffix(".weight"), linear) for each in saved}
    return {each: encoding for each, encoding in found.items() if encoding}


def _chosen(
    scheme: Scheme, model: Any, entries: Mapping[str, Placed]
) -> tuple[dict[str, Encoding], dict[str, bool]]:
    """The saved tensors to encode; and the modules to leave, with whether the config says so."""
    matrices = _matrices_by_module(entries)
    encodings: dict[str, Encoding] = {}
    skipped: dict[str, bool] = {}

    def loads(name: str, encoding: Encoding, is_expert: bool) -> bool:
        node = entries[name].node if name in entries else None
        if encoding.scaling == "mx:blocks":  # Which is for all of a layer's experts at once.
            return node is not None and len(node.shape) == 3
        if node is None or len(node.shape) != 2 or not name.endswith(".weight"):
            return False
        is_own = is_expert or (isinstance(node, Named) and node.name not in tied)
        return is_own and scheme.loads(name, node.shape, encoding, is_expert)

    ties = getattr(model, "all_tied_weights_keys", {})
    tied = {*ties, *ties.values()}
    for name, module in model.named_modules():
        wanted = _wanted(scheme, name, module, matrices[name])
        if any(scheme.skips(each.removesuffix(".weight")) for each in wanted):
            skipped[name] = True
        elif all(loads(each, encoding, is_experts(name)) for each, encoding in wanted.items()):
            encodings |= wanted
        else:
            skipped[name] = False
        if name in skipped and is_experts(name):  # Other loaders know them by their saved name.
            skipped |= {
                each.partition(".experts.")[0] + ".experts": True
                for each in wanted
                if not each.startswith(name)
            }
    return encodings, skipped


def _fused_with(name: str, encodings: Mapping[str, Encoding], kind: str) -> list[str]:
    for siblings in (*(names for start, names in FUSED_IN if kind.startswith(start)), *FUSED):
        for own in siblings:
            if (parent := name.removesuffix(f".{own}.weight")) != name:
                names = (f"{parent}.{each}.weight" for each in siblings)
                return [each for each in names if encodings.get(each) == encodings[name]]
    return []


def quantize(
    entries: Mapping[str, Placed], model: Any, settings: dict[str, Any]
) -> tuple[dict[str, Placed], dict[str, Any]]:
    """A plain checkpoint's entries in their encodings, and the quantization_config to save."""
    scheme = scheme_for(settings, model)
    encodings, skipped = _chosen(scheme, model, entries)
    if left := [name for name, as_asked in skipped.items() if not as_asked]:
        more = f" and {len(left) - 1} more" if left[1:] else ""
        warnings.warn(
            f"{left[0]}{more}: left plain and added to {scheme.skip_list}, since Transformers "
            "would not load the quantized weights rightly",
            stacklevel=4,
        )
    if not encodings:
        raise InputError(
            "quantization_config: none of this model's weights can be quantized so; for the plain "
            "model, set quantization_config to null"
        )
    result = dict(entries)
    for name, encoding in encodings.items():
        node, (dtype, scaling) = result.pop(name).node, encoding
        if is_blocks := scaling == "mx:blocks":
            node = moved(node, Move("permute", (0, 2, 1)))
        try:
            make_plan("zeros", node.shape, 0, name, dtype, "mx" if is_blocks else scaling, {})
        except InputError as error:
            raise InputError(
                f"{error}; change that size, or add it to {scheme.skip_list}"
            ) from None
        fused = (
            _fused_with(name, encodings, model.config.model_type)
            if scaling.startswith("nvfp4")
            else []
        )
        amax_of = joined(0, [entries[each].node for each in fused]) if fused[1:] else None
        stored = f"{name}_packed" if encoding.is_packed else name
        if is_blocks:
            stored, node = (
                f"{name}_blocks",
                reshaped(node, (*node.shape[:2], node.shape[2] // 32, 32)),
            )
        if dtype == "i4":
            result[f"{name}_shape"] = Placed(
                Cat((2,), 0, tuple(Full((1,), n) for n in node.shape)), "i64"
            )
        result[stored] = Placed(node, dtype, scaling, amax_of)
    return result, scheme.settings(list(skipped))
