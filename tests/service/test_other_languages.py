"""Clients that have nothing but the proto."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from large_models import SEPARATE_EXPERTS
from programs import EXAMPLES, ROOT, STORED, needs, output, report, run, unsealed

DEBIANS_GO_LIBRARIES = "/usr/share/gocode"


@needs("protoc-gen-go-grpc")
def test_the_go_client_streams_and_checks_a_model(server, tmp_path):
    folder = tmp_path / "src/example"
    shutil.copytree(EXAMPLES / "go", folder)
    options = "paths=source_relative,Msameseed/v1/sameseed.proto=example/sameseed/v1"
    plugins = [f"--{plugin}_out={options}:{folder}" for plugin in ("go", "go-grpc")]
    output("protoc", f"-I{ROOT}/proto", *plugins, "sameseed/v1/sameseed.proto")
    go = os.environ | {"GO111MODULE": "off", "GOPATH": f"{tmp_path}:{DEBIANS_GO_LIBRARIES}"}
    assert output("gofmt", "-l", folder / "main.go") == ""
    output("go", "build", "-o", tmp_path / "client", cwd=folder, env=go)
    Path("experts.yaml").write_text(SEPARATE_EXPERTS.format(rows=2, columns=4))
    for model in (EXAMPLES / "tiny-llama.yaml", STORED / "model.lock", "experts.yaml"):
        hashed = report("hash", model)
        expected = f"{len(hashed['tensors'])} tensors, digest {hashed['digest']}\n"
        assert output("./client", server.address, model, "m.lock") == expected
        assert Path("m.lock").read_text() == run("lock", model, "-o", "-").stdout


@needs("grpcurl")
def test_grpcurl_locks_a_model_by_reflection(server):
    request = json.dumps({"model": {"manifest": (STORED / "model.yaml").read_text()}})
    method = "sameseed.v1.Sameseed/Lock"
    answer = output("grpcurl", "-plaintext", "-d", request, server.address, method)
    last = json.loads(answer[answer.rfind("\n{") + 1 :])
    assert unsealed(last["lock"]) == (STORED / "model.lock").read_text()


def test_the_proto_passes_bufs_lint_and_breaks_no_release():
    """It guards a promise, so it fails where buf is missing."""
    output("buf", "lint", ROOT / "proto")
    for released in ROOT.glob("tests/compatibility/**/sameseed.binpb"):
        output("buf", "breaking", ROOT / "proto", "--against", released)

    shutil.copytree(ROOT / "proto", "broken")
    proto = Path("broken/sameseed/v1/sameseed.proto")
    proto.write_text(proto.read_text().replace("uint64 resume_offset = 3;", ""))
    against = ["buf", "breaking", "broken", "--against", STORED / "sameseed.binpb"]
    assert "resume_offset" in subprocess.run(against, capture_output=True, text=True).stdout
