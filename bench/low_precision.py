"""Each scaled encoding on one thread: beside bf16, and beside torchao's init and quantization."""

from collections.abc import Callable

import torch
from torchao.prototype.mx_formats.mx_tensor import ScaleCalculationMode, to_mx
from torchao.prototype.mx_formats.nvfp4_tensor import nvfp4_quantize, per_tensor_amax_to_scale

from engine import MEMORY, ours
from measure import heading, interleave, judge, ratio, timed

FP8, FP4 = "f8_e4m3fn", "f4_e2m1fn"
MX = ("mx", "mx:rceil", "mx:compressed")
BY_SHAPE = [
    rule + groups
    for rule in ("dynamic", "ue8m0", "compressed")
    for groups in ("", ":row", ":block")
]
ENCODINGS = [(FP8, s) for s in (*BY_SHAPE, *MX)] + [
    (FP4, s) for s in (*MX, "nvfp4", "nvfp4:compressed")
]
ENCODINGS += [("i4", "group32:bf16"), ("i4", "group128:bf16")]


def mx(dtype: torch.dtype, mode: str) -> Callable[[torch.Tensor], object]:
    return lambda values: to_mx(values, dtype, 32, ScaleCalculationMode[mode])


TORCHAO: dict[tuple[str, str], Callable[[torch.Tensor], object]] = {
    (FP8, "mx"): mx(torch.float8_e4m3fn, "FLOOR"),
    (FP8, "mx:rceil"): mx(torch.float8_e4m3fn, "RCEIL"),
    (FP4, "mx"): mx(torch.float4_e2m1fn_x2, "FLOOR"),
    (FP4, "mx:rceil"): mx(torch.float4_e2m1fn_x2, "RCEIL"),
    (FP4, "nvfp4"): lambda v: nvfp4_quantize(v, 16, per_tensor_amax_to_scale(v.abs().max())),
}


def after_init(quantize: Callable[[torch.Tensor], object]) -> Callable[[], float]:
    return timed(lambda: quantize(MEMORY.normal_()))


def main() -> None:
    torch.set_num_threads(1)
    heading("Encodings")
    for dtype, scaling in ENCODINGS:
        trials = {"bf16": ours("normal", "bf16"), "ours": ours("normal", dtype, scaling=scaling)}
        if quantize := TORCHAO.get((dtype, scaling)):
            trials["torchao"] = after_init(quantize)
        samples = interleave(trials, 9)
        judge(f"{dtype} {scaling}", ratio(samples, "bf16", "ours"), "x bf16's speed", 0.5)
        if quantize:
            judge("that", ratio(samples, "torchao", "ours"), "x torchao", 5)


if __name__ == "__main__":
    main()
