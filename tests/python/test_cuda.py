"""The wheel on a real GPU, with the CPU's bytes as the oracle. scripts/gpu-check runs this."""

import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from architectures import ARCHITECTURES
from torch import nn

import sameseed
from programs import EXAMPLES, STORED, one, report, run
from sameseed.torch import check, fill_, init_, trace

pytestmark = [
    pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"),
    pytest.mark.filterwarnings("error:.*the CPU does that work"),
]
LLAMA = ARCHITECTURES["LlamaForCausalLM"]


def same_bits(ours, theirs):
    return torch.equal(*(t.cpu().contiguous().view(-1).view(torch.uint8) for t in (ours, theirs)))


def on_gpu(build):
    with torch.device("meta"):
        return build().to_empty(device="cuda")


def hold_up_the_stream():
    torch.cuda._sleep(2_000_000_000)  # Cycles: about a second.


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16", "float64", "float8_e4m3fn"])
def test_fill_follows_strides_offsets_and_slices(dtype):
    dtype, side = getattr(torch, dtype), 2112
    expected = fill_(torch.empty(side, side, dtype=dtype), "he_normal", seed=1)
    for view_of in (
        lambda room: room.view(-1)[: side**2].view(side, side),
        lambda room: room.view(-1)[3 : side**2 + 3].view(side, side),
        lambda room: room[:, ::2].t(),
    ):
        rooms = [torch.zeros(side, 2 * side, dtype=dtype, device=d) for d in ("cuda", "cpu")]
        fill_(view_of(rooms[0]), "he_normal", seed=1)
        view_of(rooms[1]).copy_(expected)
        assert same_bits(*rooms)
    for begin, end in ((9, 16), (64, 1088)):
        shard = torch.empty(side, end - begin, dtype=dtype, device="cuda")
        fill_(shard, "he_normal", seed=1, shape=(side, side), slice=f":,{begin}:{end}")
        assert same_bits(shard, expected[:, begin:end])


@pytest.mark.filterwarnings("ignore:the non-persistent buffers")
@pytest.mark.parametrize("name", ARCHITECTURES)
def test_a_model_gets_the_cpus_bytes_and_digest(name):
    build = ARCHITECTURES[name]
    manifest = trace(build, seed=42)
    expected = init_(build(), manifest)
    model = init_(build().cuda(), manifest, strict_device=True)
    for key, tensor in model.state_dict().items():
        assert same_bits(tensor, expected.state_dict()[key]), key
    assert check(model, manifest) == check(expected, manifest)


def test_check_finds_one_flipped_bit_in_gpu_memory_of_any_strides():
    def build():
        return nn.Conv2d(64, 96, 5)

    trace(build, seed=1).save("m.yaml")
    run("lock", "m.yaml", "-o", "m.lock")
    for layout in (torch.contiguous_format, torch.channels_last):
        model = init_(on_gpu(build).to(memory_format=layout), "m.yaml")
        for source in ("m.yaml", "m.lock"):
            assert check(model, source) == report("hash", "m.yaml")["digest"]
        model.weight.detach().view(torch.int32)[95, 63, 4, 3] ^= 1
        for source in ("m.yaml", "m.lock"):
            with pytest.raises(sameseed.MismatchError, match="weight: wrong values on rank 0"):
                check(model, source)


def test_init_keeps_to_the_current_stream_and_does_not_wait_for_it():
    manifest = trace(LLAMA, seed=1)
    model = init_(on_gpu(LLAMA), manifest, seed=2)
    weight = model.lm_head.weight.detach()
    earlier = weight.cpu()
    with torch.cuda.stream(stream := torch.cuda.Stream()):
        hold_up_the_stream()
        before = weight.clone()
        init_(model, manifest)
        after = weight.clone()
        assert not stream.query()
        assert check(model, manifest) == check(init_(on_gpu(LLAMA), manifest), manifest)
    assert same_bits(before, earlier) and same_bits(after, weight) and not same_bits(after, before)


@pytest.mark.parametrize("init", ["normal", "eye"])
def test_capture_in_a_graph_is_refused(init):
    tensor = fill_(torch.empty(9, 9, device="cuda"), "normal", seed=1)
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        tensor.zero_()
        with pytest.raises(sameseed.DeviceError, match="cannot be captured"):
            fill_(tensor, init, seed=1)


def test_a_model_takes_a_few_launches():
    def build():
        return nn.Sequential(*(nn.Linear(64, 64) for _ in range(300)), nn.LayerNorm(64))

    manifest = trace(build, seed=1)
    model = init_(on_gpu(build), manifest)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        init_(model, manifest)
        torch.cuda.synchronize()
    assert sum("RunKernel" in event.name for event in profile.events()) == 2


def test_scales_and_steps_stay_on_the_gpu():
    manifest = sameseed.Manifest("""
        seed: 5
        tensors:
          w: {shape: [300, 512], init: normal, dtype: f8_e4m3fn, scaling: "dynamic:block"}
          a: {shape: [999], init: uniform, then: ["log(x + 1)", "expm1(x)"], zero_rows: [7]}
    """)
    model = nn.Module()
    model.register_buffer("w", torch.empty(300, 512, dtype=torch.float8_e4m3fn))
    model.register_buffer("w_scale_inv", torch.empty(3, 4))
    model.register_buffer("a", torch.empty(999))
    init_(model.cuda(), manifest, strict_device=True)
    for name, array in manifest.arrays().items():
        assert same_bits(model.get_buffer(name), torch.from_numpy(array.view("u1"))), name
    assert check(model, manifest) == manifest.digest()
    with pytest.raises(sameseed.InputError, match=r"at element \d+ .*gives NaN"):
        fill_(model.a, "normal", seed=1, then="log(x)")


def test_work_that_goes_to_the_cpu_is_announced_or_refused():
    tensor = torch.zeros(40, 30, device="cuda")
    with pytest.raises(sameseed.DeviceError, match="w: the GPU has no kernel for orthogonal"):
        fill_(tensor, "orthogonal", seed=1, name="w", strict_device=True)
    assert not tensor.any()
    with pytest.warns(UserWarning, match="no kernel for orthogonal"):
        fill_(tensor, "orthogonal", seed=1)
    assert same_bits(tensor, fill_(torch.empty(40, 30), "orthogonal", seed=1))
    flags = [*one("orthogonal", [9, 9]), "--device", "cuda:0"]
    assert "so the CPU makes this" in run("hash", *flags).stderr
    assert "rules out the CPU" in run("hash", *flags, "--strict-device", status=3).stderr


def test_a_tensor_of_over_16_gib_crosses_every_32_bit_limit():
    size = 2**33 + 2**27 + 5
    if torch.cuda.mem_get_info()[0] < 2.1 * size:
        pytest.skip("the GPU has too little memory")
    manifest = sameseed.Manifest(
        f"tensors: {{w: {{shape: [{size}], init: normal, dtype: bf16, offset: {2**34 - 2**20}}}}}"
    )
    model = nn.Module()
    model.register_buffer("w", torch.empty(size, dtype=torch.bfloat16, device="cuda"))
    assert check(init_(model, manifest, seed=3), manifest, seed=3) == manifest.digest(seed=3)


def test_a_sharded_model_with_buffers_under_nccl(monkeypatch):
    from torch.distributed.fsdp import fully_shard

    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    manifest = trace(LLAMA, seed=1)
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    try:
        with torch.device("meta"):
            model = LLAMA()
        init_(fully_shard(model), manifest)
        assert model.lm_head.weight.is_cuda and check(model, manifest) == manifest.digest()
        expected = dict(LLAMA().named_buffers())
        for name, buffer in model.named_buffers():
            assert buffer.is_cuda and same_bits(buffer, expected.pop(name)), name
        assert not expected
        assert model(torch.zeros(1, 4, dtype=torch.long, device="cuda")).logits.isfinite().all()
    finally:
        dist.destroy_process_group()


@pytest.mark.parametrize("name", ["gpt2", "resnet50", "llama3-8b", "deepseek-v3"])
def test_the_cli_gives_the_released_locks_on_the_gpu(name):
    lock = STORED.parent / f"locks/{name}.lock"
    flags = ["--device", "cuda:0", "--strict-device"]
    run("lock", EXAMPLES / f"{name}.yaml", "-o", lock, "--check", *flags)


def test_the_gpu_is_not_touched_until_it_is_asked_for():
    code = """import sameseed
sameseed.tensor("normal", 10**7, seed=1)
assert "libcuda" not in open("/proc/self/maps").read()"""
    subprocess.run([sys.executable, "-c", code], check=True)
