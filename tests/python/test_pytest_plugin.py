"""The fixture and the file of model ids, in a user's own pytest run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import transformers
from architectures import LLAMA

import sameseed

MODELS = """\
"org/tiny-llama" = "llama"

["org/other.model"]
config = "configs/llama"
seed = 7
revision = ["v1.0", "refs/pr/3", "0123456789abcdef0123456789abcdef01234567"]
set = { num_hidden_layers = 1 }

["org/llava"]
config = "llava"
set = { text_config.vocab_size = 300 }
"""


def pytest_run(*words):
    own = {"HF_HOME": str(Path("home").absolute()), "HF_HUB_OFFLINE": "1"}
    command = [sys.executable, "-m", "pytest", "-q", "--rootdir=.", *words]
    return subprocess.run(command, env=os.environ | own, capture_output=True, text=True)


def test_the_fixture_gives_a_new_folder_each_time(sameseed_checkpoint):
    first = sameseed_checkpoint("gpt2", tiny=True)
    (first / "model.safetensors").write_bytes(b"damaged")
    second = sameseed_checkpoint("gpt2", tiny=True)
    assert sameseed.verify(second, second / "sameseed.lock")


def test_a_suite_finds_its_ids_offline_in_every_worker():
    pytest.importorskip("xdist")
    transformers.LlamaConfig(**LLAMA).save_pretrained("configs/llama")
    Path("sameseed-models.toml").write_text("\ufeff" + MODELS, newline="\r\n")
    Path("test_user.py").write_text("""
import os, pathlib, transformers

def test_it():
    assert transformers.pipeline("text-generation", "org/tiny-llama")("Hi", max_new_tokens=1)
    for revision in ("main", "v1.0", "refs/pr/3", "0123456789abcdef0123456789abcdef01234567"):
        model = transformers.AutoModel.from_pretrained("org/other.model", revision=revision)
        assert len(model.layers) == 1
    assert transformers.AutoConfig.from_pretrained("org/llava").text_config.hidden_size < 1000
    pathlib.Path("cache").write_text(os.environ["HF_HUB_CACHE"])
""")
    result = pytest_run("-n1")
    assert result.returncode == 0, result.stdout + result.stderr
    assert not Path("home/hub").exists() and not Path(Path("cache").read_text()).exists()


def test_an_id_that_is_not_listed_points_to_the_file():
    Path("sameseed-models.toml").touch()
    Path("test_user.py").write_text(
        "import transformers\ndef test_it(): transformers.AutoConfig.from_pretrained('org/model')"
    )
    assert "only the ids and revisions in sameseed-models.toml" in pytest_run().stdout


def test_a_file_in_the_wrong_folder_is_pointed_out():
    Path("tests").mkdir()
    Path("tests/sameseed-models.toml").touch()
    assert "is ignored; move it to pytest's root" in pytest_run().stdout


def test_without_the_file_nothing_happens():
    Path("test_user.py").write_text("""
import os, sys

def test_it():
    assert "HF_HUB_CACHE" not in os.environ and "transformers" not in sys.modules
""")
    assert pytest_run().returncode == 0


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("org/model = 'llama'", "is not TOML"),
        ("'../model' = 'llama'", "is not a model id"),
        ("['org/model']\nconfig = 'gpt2'\nrevision = '../a'", "is not a commit"),
        ("['org/model']\ntiny = true", "needs a config"),
        ("['org/model']\nconfig = 'llama'\nsed = 1", "has no option 'sed'"),
    ],
)
def test_a_bad_file_is_refused_by_name(text, reason):
    Path("sameseed-models.toml").write_text(text)
    result = pytest_run()
    assert result.returncode == 4 and reason in result.stderr and ".toml" in result.stderr
