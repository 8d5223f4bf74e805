import pytest

from programs import Server


@pytest.fixture(scope="session")
def server():
    """One server with default settings, for tests that leave it as they found it."""
    with Server() as running:
        yield running


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
