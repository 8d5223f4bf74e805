"""Choosing a config's class, and building its model."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Iterator
from importlib import import_module
from typing import Any

from sameseed.errors import InputError

# The heads that pipelines use, by the names of Transformers' mappings.
_TWO_STACKS = ("SPEECH_SEQ_2_SEQ", "SEQ_TO_SEQ_CAUSAL_LM")
_HEADS = (
    "IMAGE_TEXT_TO_TEXT",
    "CAUSAL_LM",
    "MASKED_LM",
    *_TWO_STACKS,
    "CTC",
    "ZERO_SHOT_IMAGE_CLASSIFICATION",
    "IMAGE_CLASSIFICATION",
    "OBJECT_DETECTION",
    "DEPTH_ESTIMATION",
    "AUDIO_CLASSIFICATION",
    "VIDEO_CLASSIFICATION",
)


def names_for(task: str) -> dict[str, Any]:
    """By model type, the name of the class for a task such as CAUSAL_LM."""
    from transformers.models.auto import modeling_auto

    return getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES", {})


def _own_classes(config: Any) -> list[str]:
    """The models beside a config class that take it, such as a tower of a larger model."""
    import transformers

    package = import_module(type(config).__module__.rpartition(".")[0] or "transformers")
    found = []
    for name in sorted(dir(package) if package is not transformers else (), key=len):
        if name[0].isupper() and not any(part in name for part in ("Process", "Token", "Extract")):
            made = getattr(transformers, name, None)
            if "PreTrained" not in name and getattr(made, "config_class", None) is type(config):
                found.append(name)
    return found


def classes_for(config: Any) -> list[str]:
    """What a config that names no architecture may be built as. The most useful comes first."""
    from transformers.models.auto.modeling_auto import MODEL_MAPPING_NAMES

    is_masked = not getattr(config, "is_decoder", False)
    tasks = (*_TWO_STACKS * config.is_encoder_decoder, *("MASKED_LM",) * is_masked, *_HEADS)
    found = [each.get(config.model_type) for each in (*map(names_for, tasks), MODEL_MAPPING_NAMES)]
    names = [name if isinstance(name, str) else name[0] for name in found if name]
    return list(dict.fromkeys(names[:1] + names[-1:])) or _own_classes(config)


def builder(config: Any, class_name: str | None = None) -> Callable[[], Any]:
    import torch
    import transformers

    options = {}
    if transformers.__version__.startswith("4."):  # Which does not read a dtype from the config.
        given = vars(config).pop("dtype", None) or config.torch_dtype
        options = {"torch_dtype": getattr(torch, given) if isinstance(given, str) else given}
    class_name = class_name or (config.architectures or [None])[0]
    if class_name is None and type(config) in transformers.MODEL_FOR_CAUSAL_LM_MAPPING:
        make = transformers.AutoModelForCausalLM.from_config
    elif class_name is None and type(config) in transformers.MODEL_MAPPING:
        make = transformers.AutoModel.from_config
    elif (class_name := class_name or next(iter(classes_for(config)), None)) is None:
        raise InputError(f"{config.model_type}: Transformers has no model of this type on its own")
    elif hasattr(transformers, class_name):
        make = getattr(transformers, class_name)._from_config
    else:
        remote = ", and sameseed does not run remote code" if hasattr(config, "auto_map") else ""
        raise InputError(f"Transformers has no class {class_name!r}{remote}; name one with --class")

    def build() -> Any:
        try:
            return make(config, **options)
        except (InputError, ImportError):
            raise
        except Exception as error:  # Each architecture has its own ways to refuse a config.
            raise InputError(
                f"{config.model_type}: Transformers cannot build this config: {error!r}"
            ) from error

    return build


@contextlib.contextmanager
def quietly() -> Iterator[None]:
    """For trials, which leave no words on the terminal and no mark on PyTorch's generator."""
    import torch
    from transformers import logging

    level, has_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity(logging.CRITICAL)
    logging.disable_progress_bar()
    try:
        with warnings.catch_warnings(action="ignore"), torch.random.fork_rng(devices=[]):
            yield
    finally:
        logging.set_verbosity(level)
        if has_bars:
            logging.enable_progress_bar()


def sketch(config: Any, class_name: str | None, device: str = "meta") -> Any:
    """The model, without running its init code."""
    import torch
    import transformers

    is_old = transformers.__version__.startswith("4.")
    skipping = import_module(f"transformers.{'modeling_utils' if is_old else 'initialization'}")
    with torch.device(device), skipping.no_init_weights():
        model = builder(copy.deepcopy(config), class_name)()
    model.tie_weights()
    return model.eval()
