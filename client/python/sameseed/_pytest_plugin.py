"""Test models for pytest. It loads this in every run, so it must stay light."""

import shutil
import tempfile
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pytest

import sameseed

MODELS = "sameseed-models.toml"
_CACHE = pytest.StashKey[Path]()


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    """Hugging Face's libraries read their environment when a conftest.py imports them."""
    if (early_config.rootpath / MODELS).exists():
        from sameseed.transformers import _model_ids

        patch = pytest.MonkeyPatch()
        early_config.add_cleanup(patch.undo)
        if _model_ids.inherited_cache(early_config.rootpath / MODELS) is None:
            cache = early_config.stash[_CACHE] = Path(tempfile.mkdtemp(prefix="sameseed-models-"))
            early_config.add_cleanup(lambda: shutil.rmtree(cache))
            _model_ids.point_at(cache, early_config.rootpath / MODELS, patch)
    return (yield)


@pytest.hookimpl(tryfirst=True)
def pytest_sessionstart(session: pytest.Session) -> None:
    """Before xdist starts its workers, and after a conftest.py has registered any own models."""
    if (cache := session.config.stash.get(_CACHE, None)) is not None:
        from sameseed.transformers import _model_ids

        try:
            _model_ids.fill(cache, session.config.rootpath / MODELS)
        except (sameseed.SameseedError, OSError) as error:
            raise pytest.UsageError(str(error)) from None


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> None:
    if file_path.name == MODELS and not (parent.config.rootpath / MODELS).exists():
        message = f"{file_path} is ignored; move it to pytest's root, {parent.config.rootpath}"
        parent.warn(pytest.PytestConfigWarning(message))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, Any]:
    """A model that is not listed fails as if the network were down."""
    report = yield
    is_offline = report.failed and (item.config.rootpath / MODELS).exists()
    if is_offline and "LocalEntryNotFoundError" in report.longreprtext:
        advice = f"This run is offline, and has only the ids and revisions in {MODELS}."
        report.sections.append(("sameseed", f"{advice} It cannot serve a call with cache_dir=."))
    return report


@pytest.fixture(scope="session")
def sameseed_checkpoint(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Path]:
    """A function from a model type or a Transformers config to a new checkpoint folder.

    It takes the keywords of sameseed.transformers.checkpoint, and the seed is 42 by default.
    """

    def make(config: Any, seed: int = 42, **options: Any) -> Path:
        folder = tmp_path_factory.mktemp("sameseed")
        sameseed.transformers.checkpoint(config, folder, seed, **options)
        return folder

    return make
