"""Any edit that changes what a lock means is refused, and any respelling is not."""

import hashlib
import json
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from programs import STORED, command, report, run, unsealed

MANIFEST = """
seed: 1
tensors:
  embed: {shape: [8, 8], init: normal(std=0.5), zero_rows: [2], dtype: bf16}
  pos: {shape: [8, 8], init: orthogonal(gain=3), normalize: [1], stream_name: other}
  head: {same_as: embed}
  step: {shape: [64], init: "uniform(2, 5)", then: [x * 7], offset: 4, seed: 6}
  fused: {shape: [8, 4], init: zeros, parts: [{slice: "2:5", init: normal}]}
  gain: {shape: [8], norm: {of: pos, axes: [1]}}
  small: {shape: [4, 32], init: normal, dtype: f8_e4m3fn, scaling: "dynamic:row"}
  mask: {shape: [3], dtype: bool, computed: true}
"""


@pytest.fixture
def lock():
    Path("m.yaml").write_text(MANIFEST)
    run("lock", "m.yaml", "-o", "m.lock")
    return Path("m.lock").read_text()


def shard_of(text, **options):
    Path("other.lock").write_text(text, newline="")
    return run("hash", "other.lock", "--shard", "0/2", "--only", "fused", **options)


def test_the_seal_is_the_sha_256_of_the_other_lines(lock):
    _, *lines = lock.splitlines(keepends=True)
    sealed = "".join(line for line in lines if not line.startswith("seal:"))
    assert yaml.safe_load(lock)["seal"] == hashlib.sha256(sealed.encode()).hexdigest()


def test_no_digit_can_be_changed(lock):
    dice = random.Random(1)
    digits = [m.start() for m in re.finditer(r"\d", lock) if m.start() > lock.index("format:")]
    for at in dice.sample(digits, 150):
        digit = dice.choice("0123456789".replace(lock[at], ""))
        Path("other.lock").write_text(lock[:at] + digit + lock[at + 1 :])
        said = subprocess.run(command("hash", "other.lock", "--shard", "0/2"), capture_output=True)
        assert said.returncode in (1, 2) and not said.stdout, lock[at - 30 : at + 30]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('seed: "1"', 'seed: "2"'),
        ('same_as: "embed"', 'same_as: "pos"'),
        ('  "head": {same_as: "embed"}\n', ""),
        ("zero_rows: [2], ", ""),
        ("dtype: bool", "dtype: u8"),
        ("dynamic:row", "compressed:row"),
        ("\nseal: ", "\n# seal: "),
    ],
)
def test_an_edit_that_leaves_the_digest_is_a_mismatch_on_every_path(lock, old, new, server):
    run("gen", "m.lock", "-o", "w.safetensors")
    assert old in lock and "the seal is broken" in shard_of(lock.replace(old, new), status=1).stderr
    for words in (
        ["verify", "w.safetensors", "--lock", "other.lock", "--trust-lock"],
        ["hash", "other.lock", "--seed", "9", "--server", server.address],
        ["lock", "other.lock", "-o", "other.lock"],
        ["lock", "m.yaml", "-o", "other.lock", "--check"],
        ["diff", "other.lock", "m.lock"],
    ):
        run(*words, status=1)


def test_any_respelling_is_the_same_lock(lock):
    dice, expected = random.Random(1), shard_of(lock).stdout

    def shuffled(value):
        if not isinstance(value, dict):
            return value
        return {key: shuffled(value[key]) for key in dice.sample(list(value), len(value))}

    spellings = {
        "bf16": "bfloat16",
        "mean=0, std=0.5": "0, 1 / 2",
        'seed: "1"': "seed: 0x1  # One.",
        "x * 7": "(x)*7.0",
        'seed: "6"': 'seed: "6", stream_name: step',
    }
    for _ in range(20):
        text = lock
        for old in dice.sample(list(spellings), 3):
            assert old in text
            text = text.replace(old, spellings[old])
        tree = shuffled(yaml.safe_load(text))
        forms = [text, json.dumps(tree), yaml.safe_dump(tree, sort_keys=False)]
        assert (
            shard_of(dice.choice(forms).replace("\n", dice.choice(["\n", "\r\n"]))).stdout
            == expected
        )


@pytest.mark.parametrize("old", ["stored/model.lock", "1.1/model.lock", "locks/tiny-llama.lock"])
def test_a_released_lock_is_proved_and_sealed_in_place(old):
    shutil.copy(STORED.parent / old, "m.lock")
    before = yaml.safe_load(Path("m.lock").read_text())
    run("lock", "m.lock", "--check")
    assert (
        "would overwrite the lock"
        in run("lock", "m.lock", "-o", "m.lock", "--seed", 77, status=2).stderr
    )
    run("lock", "m.lock", "-o", "m.lock")
    after = yaml.safe_load(Path("m.lock").read_text())
    assert after == before | {"lock": 2, "seal": after["seal"]}
    assert report("hash", "m.lock")["digest"] == before["digest"]


def test_a_stored_seal_still_holds():
    path = STORED.parent / "1.2/model-of-1.1.lock"
    assert run("lock", path).stdout == path.read_text()


def test_an_edited_lock_with_no_seal_is_caught_by_hashing_unless_it_is_trusted(lock):
    edited = unsealed(lock).replace('"1"', '"2"')
    assert "but the lock says" in shard_of(edited, status=1).stderr
    run("lock", "other.lock", "-o", "other.lock", status=1)
    assert Path("other.lock").read_text() == edited
    run("hash", "other.lock", "--shard", "0/2", "--only", "fused", "--trust-lock")
