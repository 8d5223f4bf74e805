"""What a quantization_config asks of each module, as Transformers' loader reads it."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import nn

from sameseed._plans import SHORT_NAMES
from sameseed.errors import InputError

_BROADCAST = ("compressed", "compressed:row")
_UNPACKED_TO_BF16 = ("mx:compressed", "nvfp4:compressed")
_E4M3 = ("e4m3", "e4m3fn", "float8_e4m3fn", "fp8_e4m3", "torch.float8_e4m3fn")
_USUAL_FP8 = {"fmt": _E4M3, "expert_dtype": ("fp8", *_E4M3), "modules_to_convert": ()}
_PLAIN = "for the plain model, set quantization_config to null"


class Encoding(NamedTuple):
    dtype: str
    scaling: str

    @property
    def is_packed(self) -> bool:
        return self.dtype in ("f4_e2m1fn", "i4")


class Scheme(Protocol):
    """One method of quantization, for one model."""

    skip_list: str  # The field that names the modules which stay plain.

    def encoding_of(self, name: str, module: nn.Module) -> Encoding | None:
        """What the loader expects of the weights of one of the model's modules."""

    def skips(self, saved_name: str) -> bool:
        """Whether the config leaves a module plain under the name that it has on disk."""

    def loads(self, name: str, shape: Sequence[int], encoding: Encoding, is_expert: bool) -> bool:
        """Whether the loader would decode such a matrix rightly. Raises if nothing would do."""

    def settings(self, skipped: Sequence[str]) -> dict[str, Any]:
        """The quantization_config to save, given the further modules that were left plain."""


def _refuse(what: str, advice: str = _PLAIN) -> InputError:
    return InputError(f"quantization_config: sameseed does not write {what}; {advice}")


def _refuse_static(what: str, advice: str) -> InputError:
    return _refuse(f"static scales for {what}, which need calibration data", advice)


def is_experts(name: str) -> bool:
    """Transformers keeps all of a layer's experts in one such module."""
    return name.endswith(".experts")


class FineGrainedFp8:
    """Transformers' own fp8, in blocks of 128 x 128."""

    skip_list = "modules_to_not_convert"

    def __init__(self, settings: dict[str, Any], model: Any) -> None:
        from transformers import FineGrainedFP8Config
        from transformers.quantizers.base import HfQuantizer

        settings = {self.skip_list: settings.get("ignored_layers")} | settings  # As vLLM spells it.
        self._given, self._config = settings, FineGrainedFP8Config(**settings)
        config = self._config
        if config.activation_scheme != "dynamic":
            raise _refuse_static("activations", "set activation_scheme to dynamic")
        if list(config.weight_block_size or ()) != [128, 128]:
            raise _refuse(f"a weight_block_size of {config.weight_block_size}", "use [128, 128]")
        for field, usual in _USUAL_FP8.items():
            if settings.get(field) and str(settings[field]).lower() not in usual:
                raise _refuse(f"fp8 with {field} {settings[field]!r}")
        scaling = "ue8m0:block" if config.scale_fmt == "ue8m0" else "dynamic:block"
        self._encoding = Encoding("f8_e4m3fn", scaling)
        self._skipped = HfQuantizer.get_modules_to_not_convert(
            model, config.modules_to_not_convert, model._keep_in_fp32_modules
        )

    def encoding_of(self, name: str, module: nn.Module) -> Encoding | None:
        is_grouped = isinstance(module, nn.Linear) and "GroupedLinear" in type(module).__name__
        converts = type(module) is nn.Linear or is_grouped or is_experts(name)
        return self._encoding if converts and not self.skips(name) else None

    def skips(self, saved_name: str) -> bool:
        from transformers.quantizers.quantizers_utils import should_convert_module

        return not should_convert_module(saved_name, self._skipped)

    def loads(self, name: str, shape: Sequence[int], encoding: Encoding, is_expert: bool) -> bool:
        # It takes a block's size to be the matrix's over the scales', and joins experts' scales.
        return all(size % 128 == 0 or (size < 128 and not is_expert) for size in shape)

    def settings(self, skipped: Sequence[str]) -> dict[str, Any]:
        lists = self._given.keys() & {self.skip_list, "ignored_layers"}
        return self._given | {
            "activation_scheme": "dynamic",
            "weight_block_size": [128, 128],
            **dict.fromkeys(sorted(lists), sorted({*self._skipped, *skipped})),
        }


class Mxfp4:
    """gpt-oss's own scheme, which is for its experts alone."""

    skip_list = "modules_to_not_convert"

    def __init__(self, settings: dict[str, Any], model: Any) -> None:
        if model.config.model_type != "gpt_oss":
            raise _refuse(f"mxfp4 for {model.config.model_type}, but only for gpt_oss")
        if model.dtype != torch.bfloat16:
            raise _refuse(f"mxfp4 in a model of {model.dtype}", "set dtype to bfloat16")
        self._given = settings

    def encoding_of(self, name: str, module: nn.Module) -> Encoding | None:
        is_wanted = is_experts(name) and not self.skips(name)
        return Encoding("f4_e2m1fn", "mx:blocks") if is_wanted else None

    def skips(self, saved_name: str) -> bool:
        from transformers.quantizers.quantizers_utils import should_convert_module

        return not should_convert_module(saved_name, self._given.get(self.skip_list) or [])

    def loads(self, name: str, shape: Sequence[int], encoding: Encoding, is_expert: bool) -> bool:
        return True

    def settings(self, skipped: Sequence[str]) -> dict[str, Any]:
        return self._given


def _int4_for(weights: Any, dtype: torch.dtype) -> Encoding | None:
    """Reordering by activations moves the groups, unless it is that of the weights alone."""
    kind = (weights.type, weights.num_bits, weights.strategy, weights.symmetric, weights.dynamic)
    is_plain = weights.scale_dtype in (None, dtype) and weights.actorder not in ("group", "dynamic")
    if (
        kind != ("int", 4, "group", True, False)
        or weights.group_size not in (32, 128)
        or not is_plain
    ):
        return None
    return Encoding(
        "i4", f"group{weights.group_size}:{SHORT_NAMES[str(dtype).removeprefix('torch.')]}"
    )


def _encoding_for(weights: Any, dtype: torch.dtype) -> Encoding:
    if int4 := _int4_for(weights, dtype):
        return int4
    size = weights.group_size if "group" in weights.strategy else weights.block_structure
    scales = str(weights.scale_dtype).removeprefix("torch.") if size in (16, 32) else None
    known = {
        (8, "tensor", "None", None): "compressed",
        (8, "channel", "None", None): "compressed:row",
        (8, "block", "[128, 128]", None): "compressed:block",
        (8, "group", "32", "uint8"): "mx:compressed",
        (4, "group", "32", "uint8"): "mx:compressed",
        (4, "group", "32", "None"): "mx:compressed",
        (4, "tensor_group", "16", "float8_e4m3fn"): "nvfp4:compressed",
        (4, "tensor_group", "16", "None"): "nvfp4:compressed",
    }
    scaling = known.get((weights.num_bits, weights.strategy, str(size), scales))
    if scaling is None or weights.type != "float" or not weights.symmetric or weights.dynamic:
        shown = "type num_bits strategy group_size block_structure scale_dtype symmetric dynamic"
        shown += " actorder"
        raise _refuse(
            "weights with " + ", ".join(f"{key} {getattr(weights, key)}" for key in shown.split())
        )
    return Encoding("f8_e4m3fn" if weights.num_bits == 8 else "f4_e2m1fn", scaling)


class CompressedTensors:
    """The schemes of the compressed-tensors package."""

    skip_list = "ignore"

    def __init__(self, settings: dict[str, Any], model: Any) -> None:
        from compressed_tensors.compressors.format import infer_module_format
        from compressed_tensors.quantization import QuantizationConfig

        for field in ("sparsity_config", "transform_config"):
            if settings.get(field) and settings[field].get("format") != "dense":
                raise _refuse(f"a {field}")
        self._given = {k: v for k, v in settings.items() if k in QuantizationConfig.model_fields}
        self._given["quant_method"] = "compressed-tensors"
        self._config = QuantizationConfig.model_validate(self._given)
        if self._config.kv_cache_scheme is not None:
            raise _refuse_static("the KV cache", "set kv_cache_scheme to null")
        self._targets: dict[str, Encoding | None] = {}
        for group in self._config.config_groups.values():
            for field in ("input_activations", "output_activations"):
                if getattr(getattr(group, field), "dynamic", True) is not True:
                    raise _refuse_static("activations", f"set {field} to null")
            encoding = group.weights and _encoding_for(group.weights, model.dtype)
            if encoding and encoding.scaling in _UNPACKED_TO_BF16 and model.dtype != torch.bfloat16:
                raise _refuse(
                    f"MX or NVFP4 weights in a model of {model.dtype}, since Transformers would "
                    "unpack them to bfloat16",
                    "set dtype to bfloat16",
                )
            group.format = group.format or infer_module_format(nn.Linear, group).value
            self._targets |= dict.fromkeys(group.targets, encoding)

    def encoding_of(self, name: str, module: nn.Module) -> Encoding | None:
        from compressed_tensors.utils import is_match, match_targets

        if not isinstance(module, nn.Linear | nn.Embedding):
            return None
        if not is_match(name, module, self._targets, self._config.ignore or ()):
            return None
        return self._targets[match_targets(name, module, self._targets)[0]]

    def skips(self, saved_name: str) -> bool:
        from compressed_tensors.utils import match_name

        return any(match_name(saved_name, each) for each in self._config.ignore or ())

    def loads(self, name: str, shape: Sequence[int], encoding: Encoding, is_expert: bool) -> bool:
        if is_expert and encoding.scaling == "nvfp4:compressed":
            raise _refuse(
                f"NVFP4 for experts, as in {name}, since Transformers would load them without "
                "their global scales",
                "use MXFP4 or fp8",
            )
        # It unpacks 4-bit experts, but only broadcasts the scales of 8-bit ones.
        return not is_expert or encoding.is_packed or encoding.scaling in _BROADCAST

    def settings(self, skipped: Sequence[str]) -> dict[str, Any]:
        settings = self._config.model_dump(mode="json")
        names = [rf"re:{re.escape(name)}\." if is_experts(name) else name for name in skipped]
        formats = {group["format"] for group in settings["config_groups"].values()} - {"dense"}
        return settings | {
            "format": formats.pop() if len(formats) == 1 else "mixed-precision",
            "quantization_status": "compressed",
            self.skip_list: [*(self._config.ignore or ()), *names],
        }


def scheme_for(settings: dict[str, Any], model: Any) -> Scheme:
    methods: dict[str, Any] = {
        "fp8": FineGrainedFp8,
        "compressed-tensors": CompressedTensors,
        "mxfp4": Mxfp4,
    }
    method = str(settings.get("quant_method") or "unnamed").lower().replace("_", "-")
    if method not in methods:
        raise _refuse(f"{method} quantization, only fp8, mxfp4 and compressed-tensors")
    try:
        return methods[method](settings, model)
    except ImportError as error:
        needed = "pip install compressed-tensors" if "-" in method else "Transformers 5"
        raise ImportError(f"{method} quantization needs {needed}: {error}") from None
    except InputError:
        raise
    except (ValueError, TypeError, KeyError) as error:
        raise InputError(f"quantization_config: {' '.join(str(error).split())}") from None
