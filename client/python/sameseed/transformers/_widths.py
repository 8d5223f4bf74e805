"""Narrowing a config. Heads keep their size where they can, and inputs keep their geometry."""

import copy
import math
import re
from collections.abc import Callable
from typing import Any

from sameseed.transformers._fields import Fields, Place, sections

VOCABULARY = 512

_HIDDEN = ("hidden_size", "d_model", "n_embd", "embed_dim", "dim", "emb_dim", "hidden_dim")
_MAIN_HEADS = re.compile(r"(num_|n_|encoder_|decoder_)?(attention_)?heads?")
_HEADS = re.compile(r"(?!max_).*(heads|n_head)(_per_layer)?|num_query_groups")
_SHARED_HEADS = re.compile(r".*(key|kv|query_groups).*")
_HEAD_SIZE = re.compile(r".*(head_?dim|dim_head|d_head|head_size)|d_kv|kv_channels|rotary_dim")
_MLP = re.compile(r".*(intermediate|ffn|mlp|feed_?forward|expert).*(size|dim)(_mlp)?|d_?ff|dim_ff")
_MLP_TOO = re.compile(r"[dn]_inner|dim_feedforward|.*linear_units")
_WIDTH = re.compile(
    r".*(hidden_sizes?|_dims?|_dimension|channels?|channel_list|width|filters|_rank|_units)"
    r"(_per_stage|_global|_per_layer_input)?|.*(embed|embedding|emb|proj|projection|output|feature"
    r"|pooler_output|state|latent)_size|dim|d_model|n_embd|d_latents|.*d_ssm|upsample_groups"
    r"|adapter_input_size"
)
_GEOMETRY = re.compile(
    r"num_channels|(in|input)_(channels|dim)|feature_size|.*input_dim|.*mel_dim|model_in_dim|.*feat_dim"
    r"|(position|image)_embedding_size|.*patch_(dim|width)|patch_embed_hidden_size|image_width|bandwidth|conv_kernel_.*"
)
# The most that a number may be, by its name.
_LIMITS = {
    r"(?!.*shared)(.*_)?(num|n)_(local_|routed_)?experts|zero_expert_num": 8,
    r"(.*_)?num_experts_per_tok(en)?|moe_(top_?)?k|top_k_experts|num_selected_experts": 2,
    r"n_groups?|num_expert_group|mamba_n_?groups|o_groups": 2,
    r"topk_group": 1,
    r"sliding_window": 32,
    r"(mamba_)?chunk_size": 256,
    r"split_ngram_parts": 2,
}
_TABLES = re.compile(r".*vocab(_size)?(_base|_per_layer_input)?|codebook_size|num_embeddings")


def _each(value: Any, rule: Callable[[int], int]) -> Any:
    """Of a number, or of the numbers in a list."""
    if isinstance(value, list):
        return [_each(item, rule) for item in value]
    return rule(value) if type(value) is int and value > 0 else value


def _first(section: Fields, is_wanted: Callable[[str], object]) -> int:
    return next((v for k, v in section.items() if is_wanted(k) and type(v) is int and v > 0), 0)


def _hidden(section: Fields) -> int:
    return next((section[key] for key in _HIDDEN if type(section.get(key)) is int), 0)


def _is_mlp(key: str) -> bool:
    return bool(_MLP.fullmatch(key) or _MLP_TOO.fullmatch(key))


def _is_width(key: str) -> bool:
    is_other = _GEOMETRY.fullmatch(key) or _HEAD_SIZE.fullmatch(key) or _is_mlp(key)
    return not is_other and _WIDTH.fullmatch(key) is not None


def _limit(section: Fields, vocabulary: bool) -> None:
    """The sizes on which no others depend."""
    if section.get("model_type") == "timm_backbone" and "resnet" in str(section.get("backbone")):
        section["backbone"] = "resnet10t"
    if section.get("max_keypoints") == -1:  # With no limit, every pixel may be one.
        section["max_keypoints"] = 64
    if "width_coefficient" in section:  # EfficientNet, whose last width is 1280 times that.
        section.update(width_coefficient=0.25, depth_coefficient=1.0, hidden_dim=1280)
    for key, value in section.items():
        most = next((n for pattern, n in _LIMITS.items() if re.fullmatch(pattern, key)), None)
        if _is_mlp(key):
            most = 128 if "moe" in key or "expert" in key else 256
        elif key == "max_position_embeddings" and "original" not in str(section):
            most = 2048
        elif _TABLES.fullmatch(key) and vocabulary and type(value) is int and value > 4096:
            most = VOCABULARY
        if most is not None:
            section[key] = _each(value, lambda n, most=most: min(n, most))  # type: ignore[misc]


def _divide(section: Fields, by: int, known: dict[int, int]) -> None:
    """Every width, so that all ratios stay. The heads become smaller, and no fewer."""

    def divided(width: int) -> int:
        return known.get(width, width // by if width % (2 * by) == 0 else width)

    new: dict[int, int] = {}
    if "num_groups" in section and "depths" in section and type(section["num_groups"]) is int:
        section["num_groups"] = max(section["num_groups"] // by, 1)
    for key, value in section.items():
        if _is_width(key) or _HEAD_SIZE.fullmatch(key):
            section[key] = _each(value, lambda n: new.setdefault(n, divided(n)))
        elif isinstance(value, dict) and "mrope_section" in value:
            rest = [each // by for each in value["mrope_section"][1:]]
            value["mrope_section"] = [sum(value["mrope_section"]) // by - sum(rest), *rest]
    known.update({old: width for old, width in new.items() if old > 256})


def _fewer_heads(section: Fields, known: dict[int, int]) -> None:
    """`known` has the hidden size of each section so far, since others refer to it."""
    hidden, heads = _hidden(section), _first(section, _MAIN_HEADS.fullmatch)
    text_hidden = next(iter(known.values()), 0)
    outputs = ["out_hidden_size", "text_hidden_size"]
    if "spatial_merge_size" in section and "embed_dim" in section:  # Qwen2-VL's own spelling.
        hidden, outputs = section["embed_dim"], ["hidden_size"]
    shared = _first(section, lambda k: _HEADS.fullmatch(k) and k.startswith(("num_k", "n_kv")))
    new_heads = min(heads, 4 if 1 < shared < heads else 2)
    if hidden in known and heads * known[hidden] % hidden == 0 and shared in (0, heads):
        new_heads = heads * known[hidden] // hidden
    new_hidden = known.get(hidden, min(hidden, 256))
    if heads and hidden:
        new_hidden, rest = divmod(hidden * new_heads, heads)
        size = _first(section, lambda key: key in ("head_dim", "d_kv", "kv_channels", "v_head_dim"))
        if size and size * heads != hidden and (rest or new_hidden % 64 or new_hidden > 256):
            new_hidden = min(hidden, 256)
    if hidden <= 256:  # Detectors share it between many parts.
        new_hidden, new_heads = hidden, heads
    if hidden:
        known.setdefault(hidden, new_hidden)

    def count(key: str, old: int) -> int:
        if "mamba" in key and old * new_hidden % max(hidden, 1) == 0:
            return old * new_hidden // hidden if hidden else old
        if old == heads or new_heads == heads:
            return new_heads if old == heads else old
        if _SHARED_HEADS.fullmatch(key):
            return min(old, max(new_heads // 2, 1))
        return old * new_heads // heads if old * new_heads % heads == 0 else min(old, new_heads)

    def width(key: str, old: int) -> int:
        if old == hidden or "ssm" in key:
            return old * new_hidden // hidden if hidden and "state" not in key else old
        if key.endswith("rank"):
            return min(old, 64)
        factors = [base for base in known if base > 256 and old % base == 0 and old <= 16 * base]
        base = hidden if hidden in factors else max(factors, default=0)
        return old // base * known[base] if base else min(old, 256)

    for key, value in section.items():
        if _HEADS.fullmatch(key):
            section[key] = _each(value, lambda n, key=key: count(key, n))  # type: ignore[misc]
        elif _is_width(key):
            section[key] = _each(value, lambda n, key=key: width(key, n))  # type: ignore[misc]
        elif key == "per_layer_config" and value:
            for own in value.values():
                own.update({k: count(k, v) for k, v in own.items() if _HEADS.fullmatch(k)})
    # Many a type's defaults are from two models of different sizes.
    section.update({key: text_hidden for key in outputs if section.get(key) and text_hidden})
    if groups := section.get("n_groups"):
        section["n_groups"] = math.gcd(groups, section.get("mamba_num_heads", new_heads))


def _has_stages(section: Fields) -> bool:
    stages = ("depths", "hidden_sizes", "num_heads", "stage_out_channels", "embed_dim_per_stage")
    return any(isinstance(section.get(key), list) for key in (*stages, "num_block_repeats"))


def narrow(fields: Fields, text: Place, heads: bool, by: int, vocabulary: bool) -> Fields:
    """With `heads`, they become fewer first. Then every width is divided `by` a number."""
    fields = copy.deepcopy(fields)
    known: dict[int, int] = {}
    # A section that joins others comes after them.
    ordered = sorted(sections(fields), key=lambda s: (not text or s[0] != text, -len(s[0])))
    for place, section in ordered:
        _limit(section, vocabulary)
        if vocabulary and place == text and type(section.get("vocab_size")) is int:
            section["vocab_size"] = VOCABULARY
        if heads and _has_stages(section):
            _divide(section, 4, known)
        elif heads:
            _fewer_heads(section, known)
        if by > 1:
            _divide(section, by, {})
    return fields
