"""The chart and the Job against a real kube-apiserver on loopback. With no kubelet, no pod runs."""

import json
import shutil
import subprocess

import pytest
import yaml

from programs import BIN, ROOT, STORED, Server, free_port, make_certificate, run, wait_until

pytestmark = pytest.mark.skipif(
    not all(map(shutil.which, ["etcd", "kube-apiserver", "kubectl", "helm"])),
    reason="no Kubernetes programs",
)
CHART = ROOT / "deploy/helm/sameseed"
JOB = ROOT / "deploy/shards-job.yaml"
ON_A_GPU = ["hash", STORED / "model.yaml", "--device", "cuda"]
EVERYTHING = (
    "autoscaling.enabled=true,gpus=2,tokenSecretName=k,"
    "tls.secretName=t,tls.requireClientCertificates=true"
)


@pytest.fixture(scope="module")
def apply(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    cert, key = make_certificate(folder, "api", make_certificate(folder, "ca"))
    (folder / "tokens").write_text("token,admin,1,system:masters\n")
    store, peer, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    etcd = [
        "etcd",
        f"--data-dir={folder}/etcd",
        f"--listen-client-urls={store}",
        f"--advertise-client-urls={store}",
    ]
    etcd += [
        f"--listen-peer-urls={peer}",
        f"--initial-advertise-peer-urls={peer}",
        f"--initial-cluster=default={peer}",
    ]
    api = [
        "kube-apiserver",
        f"--etcd-servers={store}",
        "--bind-address=127.0.0.1",
        f"--secure-port={port}",
    ]
    api += [
        "--advertise-address=127.0.0.1",
        "--endpoint-reconciler-type=none",
        f"--token-auth-file={folder}/tokens",
    ]
    api += [
        f"--tls-cert-file={cert}",
        f"--tls-private-key-file={key}",
        "--service-account-issuer=test",
    ]
    api += [f"--service-account-key-file={cert}", f"--service-account-signing-key-file={key}"]
    kubectl = [
        "kubectl",
        f"--server=https://127.0.0.1:{port}",
        f"--certificate-authority={folder}/ca.crt",
    ]
    kubectl += ["--token=token", "--kubeconfig=/dev/null", f"--cache-dir={folder}/cache"]

    def apply_text(text):
        command = [
            *kubectl,
            "create",
            "--validate=strict",
            "--warnings-as-errors",
            "-f",
            "-",
            "-o",
            "jsonpath={@}{'\\n'}",
        ]
        lines = subprocess.check_output(command, input=text, text=True).splitlines()
        return {item["kind"]: item for item in map(json.loads, lines)}

    with (folder / "log").open("w") as log:
        processes = [subprocess.Popen(command, stdout=log, stderr=log) for command in (etcd, api)]
    try:
        label = [
            *kubectl,
            "label",
            "namespace",
            "default",
            "pod-security.kubernetes.io/warn=restricted",
        ]
        wait_until(lambda: subprocess.run(label, capture_output=True).returncode == 0, 120)
        yield apply_text
    finally:
        for process in processes:
            process.kill()
            process.wait()


def render(name, *settings):
    return subprocess.check_output(
        ["helm", "template", name, CHART, "--kube-version=1.30.0", *settings], text=True
    )


def test_the_default_chart_is_accepted(apply):
    made = apply(render("plain"))
    assert made.keys() == {"Deployment", "Service", "PodDisruptionBudget"}
    assert (
        made["Service"]["spec"]["clusterIP"] == "None"
        and made["Deployment"]["spec"]["replicas"] == 3
    )
    with pytest.raises(subprocess.CalledProcessError):
        apply(render("broken").replace("readinessProbe", "readynessProbe"))


def test_with_everything_on_the_probes_work_under_tls(apply, tmp_path):
    made = apply(render("full", "--set", EVERYTHING, "--set", "runtimeClassName=nvidia"))
    assert made["Deployment"]["spec"]["template"]["spec"]["runtimeClassName"] == "nvidia"
    assert "HorizontalPodAutoscaler" in made
    (container,) = made["Deployment"]["spec"]["template"]["spec"]["containers"]
    assert container["resources"]["limits"]["nvidia.com/gpu"] == "2" and container[
        "image"
    ].endswith("-cuda")
    settings = {variable["name"]: variable["value"] for variable in container["env"]}
    assert settings["SAMESEED_HEALTH_LISTEN"].endswith(
        f":{container['readinessProbe']['grpc']['port']}"
    )

    # The real server, with the chart's own environment moved to loopback and to this folder.
    for mount in container["volumeMounts"]:
        (tmp_path / mount["mountPath"].lstrip("/")).mkdir(parents=True)
    authority = make_certificate(tmp_path / "secrets/tls", "ca")
    make_certificate(tmp_path / "secrets/tls", "tls", authority)
    (tmp_path / "secrets/tokens/tokens").write_text("secret")
    local = {
        name: "127.0.0.1:0" if "LISTEN" in name else value.lstrip("/")
        for name, value in settings.items()
    }
    if subprocess.run([BIN / "sameseed", *ON_A_GPU], capture_output=True).returncode != 0:
        failed = subprocess.run(
            [BIN / "sameseed-server"], env=local, capture_output=True, timeout=30
        )
        assert failed.returncode == 3 and b"listening" not in failed.stdout
        local["SAMESEED_DEVICE"] = "cpu"
    with Server(env=local) as server:
        probe = [ROOT / "build/bin/sameseed-server", "--probe", server.ready["health"]]
        assert subprocess.run(probe).returncode == 0


def test_the_indexed_job_is_accepted_and_its_pods_arguments_make_the_model(apply, tmp_path):
    spec = apply(JOB.read_text())["Job"]["spec"]
    assert spec["completionMode"] == "Indexed"
    template = " ".join(
        yaml.safe_load(JOB.read_text())["spec"]["template"]["spec"]["containers"][0]["args"]
    )
    for rank in range(spec["completions"]):
        arguments = template.replace("$(RANK)", str(rank)).replace("/weights/", "").split()
        run(*[STORED / "model.yaml" if word.startswith("/model") else word for word in arguments])
    run("verify", *tmp_path.glob("rank-*.safetensors"), "--lock", STORED / "model.lock")
