import os

import pytest

from programs import Server

# A test that imports one of these is skipped without it, except in the tiers that install them all.
OPTIONAL = {
    "einops",
    "equinox",
    "flax",
    "grpc",
    "jax",
    "safetensors",
    "timm",
    "torch",
    "transformers",
    "yaml",
}


def _skip_if_optional(error):
    cause = error if isinstance(error, ModuleNotFoundError) else error.__cause__
    is_optional = isinstance(cause, ModuleNotFoundError) and cause.name in OPTIONAL
    if is_optional and "SAMESEED_STACK" not in os.environ:
        pytest.skip(f"no {cause.name}", allow_module_level=True)


class _Module(pytest.Module):
    def collect(self):
        try:
            return super().collect()
        except self.CollectError as error:
            _skip_if_optional(error)
            raise


def pytest_pycollect_makemodule(module_path, parent):
    return _Module.from_parent(parent, path=module_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    try:
        return (yield)
    except ImportError as error:
        _skip_if_optional(error)
        raise


@pytest.fixture(scope="session")
def server():
    """One server with default settings, for tests that leave it as they found it."""
    with Server() as running:
        yield running


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
