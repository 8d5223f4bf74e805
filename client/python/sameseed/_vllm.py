"""`--load-format sameseed`. Only vLLM imports this, through an entry point."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from vllm.logger import init_logger
from vllm.model_executor.model_loader import register_model_loader
from vllm.model_executor.model_loader.default_loader import DefaultModelLoader

import sameseed
from sameseed._safe_open import BUFFERS, LAYOUT, LOCK, TensorSlice

_log = init_logger("vllm.sameseed")


def _opened(model_config: Any) -> sameseed.safe_open:
    """The model's lock, or else its config's own init under vLLM's seed."""
    from transformers.utils import cached_file

    from sameseed.transformers._config import request_for
    from sameseed.transformers._saved import saved_layout, traced

    options = {"revision": model_config.revision, "_raise_exceptions_for_missing_entries": False}
    if path := cached_file(model_config.model, LOCK, **options):
        for name in (LAYOUT, BUFFERS):  # A hub keeps them in one folder, once they are fetched.
            cached_file(model_config.model, name, **options)
        file = sameseed.safe_open(Path(path).parent)
        seed = next(
            task.plan.operands[0].seed for task in file._tasks.values() if task.plan.operands
        )
        digest = sameseed.Manifest.load(path)._parsed.digest
        _log.info("Making the weights of %s: seed %d, digest %s", path, seed, digest)
        return file
    _log.info("Making weights from the config's own init: seed %d", model_config.seed)
    request = request_for(model_config.hf_config, dtype=model_config.dtype)
    manifest, model = traced(request.config, model_config.seed, "own", None)
    return sameseed.safe_open(
        manifest, layout=saved_layout(model, manifest, request.quantization())
    )


class Loader(DefaultModelLoader):
    """Each rank makes only the slices that its model copies."""

    def download_model(self, model_config: Any) -> None:
        """There are no weight files."""

    def get_all_weights(self, model_config: Any, model: Any) -> Iterator[tuple[str, Any]]:
        from sameseed.torch._unmade import Unmade

        if getattr(model, "secondary_weights", ()):
            raise sameseed.InputError(
                "this model also loads another checkpoint, and sameseed cannot"
            )
        self.counter_before_loading_weights = time.perf_counter()
        with _opened(model_config) as file:
            total = 0
            for name in file.keys():  # noqa: SIM118
                stored = file.get_slice(name)
                tensor = Unmade(stored) if isinstance(stored, TensorSlice) else stored[...]
                total += tensor.numel()
                yield name, tensor
        self._counts = file, total

    def load_weights(self, model: Any, model_config: Any) -> None:
        super().load_weights(model, model_config)
        file, total = self._counts
        _log.info("This rank made %d of the model's %d elements", file.elements_made, total)


def register() -> None:
    register_model_loader("sameseed")(Loader)
